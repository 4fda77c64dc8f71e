//! Turns the accounts of accept queues into samples and listeners.

use std::collections::BTreeMap;

use foldhash::HashMap;
use xprof_analysis::Aggregate;
use xprof_core::{Context, Label, Listener, LossKind, Nanos, SampleId, Subject, Tally, divide};

use super::acceptors::{self, Blame};
use super::frames::Frames;
use crate::abi;
use crate::glossary::Account;
use crate::listeners::{Listeners, Socket};
use crate::threads::Threads;

type Entry = (Account, Tally);

pub struct Queues<'a> {
    pub blames: bool,
    pub listeners: &'a Listeners,
    pub threads: &'a Threads,
    pub frames: &'a Frames<'a>,
    pub all: &'a mut Aggregate,
}

impl Queues<'_> {
    /// Gives the sample of each account that has not been divided.
    pub fn add(mut self, accounts: Vec<Entry>) -> HashMap<Account, SampleId> {
        let mut by_socket: BTreeMap<u64, Vec<Entry>> =
            self.listeners.sockets.keys().map(|&id| (id, Vec::new())).collect();
        for entry in accounts {
            by_socket.entry(entry.0.listener).or_default().push(entry);
        }
        let mut unknown = Socket::default();
        (unknown.name, unknown.is_wanted) = ("?".into(), true);
        let (mut by_name, mut samples) = (BTreeMap::<&str, Listener>::new(), HashMap::default());
        for (id, entries) in by_socket {
            let socket = self.listeners.sockets.get(&id).unwrap_or(&unknown);
            if socket.is_wanted {
                let named = || Listener { name: socket.name.clone(), ..Listener::default() };
                let listener = by_name.entry(&socket.name).or_insert_with(named);
                self.add_socket(socket, entries, listener, &mut samples);
            }
        }
        for (name, count) in self.listeners.overflows() {
            by_name
                .entry(name)
                .and_modify(|listener| *listener.overflows.get_or_insert(0) += count);
        }
        by_name.into_values().for_each(|listener| self.all.profile.add_listener(listener));
        samples
    }

    fn add_socket(
        &mut self,
        socket: &Socket,
        entries: Vec<Entry>,
        listener: &mut Listener,
        samples: &mut HashMap<Account, SampleId>,
    ) {
        let (charges, connections): (Vec<Entry>, Vec<Entry>) =
            entries.into_iter().partition(|entry| abi::is_charge(entry.0.state));
        let blame =
            if self.blames { self.blame(socket, &charges, &connections) } else { Blame::new() };
        for (account, mut tally) in connections {
            match account.state {
                abi::STATE_LEFT_UNSEEN => {
                    self.all.profile.lose(LossKind::UnseenAccept, tally.total_ns.0, Nanos::ZERO);
                    continue;
                }
                abi::STATE_ARRIVED_UNSEEN => {
                    self.all.profile.lose(LossKind::UnseenArrival, tally.count, Nanos::ZERO);
                    tally = Tally::untimed(tally.count, Nanos::ZERO);
                }
                _ => {}
            }
            let context = Context {
                never_accepted: abi::is_unaccepted(account.state),
                queued_before_start: abi::is_old(account.state),
                ..Context::default()
            };
            listener.tally.merge(&tally);
            listener.never_accepted += u64::from(context.never_accepted) * tally.count;
            listener.queued_before_start += u64::from(context.queued_before_start) * tally.count;
            let stack =
                self.frames.join(account.user_stack, account.kernel_stack, &mut self.all.profile);
            let subject = Subject {
                thread: self.threads.intern(account.thread, &mut self.all.profile),
                stack: self.all.profile.stack(&stack.frames),
                label: Label::Listener(socket.name.clone()),
                context,
            };
            if blame.is_empty() {
                samples.insert(account, self.all.add_waits((subject, stack.flaw), &tally));
            } else {
                self.add_divided(&subject, stack.flaw, &tally, &blame);
            }
        }
        *listener.overflows.get_or_insert(0) += socket.drops;
        (listener.peak_depth, listener.backlog) =
            socket.peak.max((listener.peak_depth, listener.backlog));
    }

    fn blame(&mut self, socket: &Socket, charges: &[Entry], connections: &[Entry]) -> Blame {
        let mut measured = Tally::default();
        let timed = connections.iter().filter(|entry| entry.0.state != abi::STATE_LEFT_UNSEEN);
        timed.for_each(|entry| measured.merge(&entry.1));
        acceptors::blame(
            charges,
            &measured,
            &socket.acceptors,
            self.threads,
            self.frames,
            &mut self.all.profile,
        )
    }

    fn add_divided(
        &mut self,
        subject: &Subject,
        flaw: Option<LossKind>,
        tally: &Tally,
        blame: &Blame,
    ) {
        let weights: Vec<u64> = blame.values().copied().collect();
        let parts =
            divide(Nanos(tally.count), &weights).into_iter().zip(divide(tally.total_ns, &weights));
        for (waker, (count, time)) in blame.keys().zip(parts) {
            if count.max(time) > Nanos::ZERO {
                let mut subject = subject.clone();
                subject.context.waker = Some(Box::new(waker.clone()));
                self.all.profile.add((subject, flaw), &Tally::untimed(count.0, time));
            }
        }
    }
}
