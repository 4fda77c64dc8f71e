//! Turns the accounts of accept queues into samples and listeners, and shares out the blame.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use xprof_core::{
    Context, Label, Listener, LossKind, Marker, Nanos, ProfileBuilder, SampleId, Subject, Tally,
    Waker, divide,
};

use super::frames::Frames;
use crate::abi;
use crate::glossary::Account;
use crate::listeners::{Listeners, Socket};
use crate::threads::Threads;

type Entry = (Account, Tally);

pub struct Queues<'a> {
    pub listeners: &'a Listeners,
    pub threads: &'a mut Threads,
    pub frames: &'a Frames<'a>,
    pub profile: &'a mut ProfileBuilder,
}

impl Queues<'_> {
    /// Gives the sample and the count of each account that has not been divided.
    pub fn add(mut self, accounts: Vec<Entry>) -> HashMap<Account, (SampleId, u64)> {
        let mut by_socket: BTreeMap<u64, Vec<Entry>> =
            self.listeners.sockets.keys().map(|&id| (id, Vec::new())).collect();
        for entry in accounts {
            by_socket.entry(entry.0.listener).or_default().push(entry);
        }
        let mut unknown = Socket::default();
        (unknown.name, unknown.is_wanted) = ("?".into(), true);
        let (mut by_name, mut samples) = (BTreeMap::<&str, Listener>::new(), HashMap::new());
        for (id, entries) in by_socket {
            let socket = self.listeners.sockets.get(&id).unwrap_or(&unknown);
            if socket.is_wanted {
                let named = || Listener { name: socket.name.clone(), ..Listener::default() };
                let listener = by_name.entry(&socket.name).or_insert_with(named);
                self.add_socket(socket, entries, listener, &mut samples);
            }
        }
        let is_full =
            |listener: &Listener| listener.backlog.is_some_and(|most| listener.peak_depth > most);
        let full: Vec<&str> =
            by_name.iter().filter(|pair| is_full(pair.1)).map(|pair| *pair.0).collect();
        for (name, count) in self.listeners.overflows(&full) {
            by_name.entry(name).and_modify(|listener| listener.overflows += count);
        }
        by_name.into_values().for_each(|listener| self.profile.add_listener(listener));
        samples
    }

    fn add_socket(
        &mut self,
        socket: &Socket,
        entries: Vec<Entry>,
        listener: &mut Listener,
        samples: &mut HashMap<Account, (SampleId, u64)>,
    ) {
        let (charges, connections): (Vec<Entry>, _) =
            entries.into_iter().partition(|entry| abi::is_charge(entry.0.state));
        let blame = self.blame(socket, &charges);
        let mut never_accepted = 0;
        for (account, mut tally) in connections {
            match account.state {
                abi::STATE_LEFT_UNSEEN => {
                    self.profile.lose(LossKind::UnseenAccept, tally.total_ns.0, Nanos::ZERO);
                    continue;
                }
                abi::STATE_ARRIVED_UNSEEN => {
                    self.profile.lose(LossKind::UnseenArrival, tally.count, Nanos::ZERO);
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
            never_accepted += u64::from(context.never_accepted) * tally.count;
            listener.queued_before_start += u64::from(context.queued_before_start) * tally.count;
            let stack = self.frames.join(account.user_stack, account.kernel_stack, self.profile);
            let subject = Subject {
                thread: self.threads.intern(account.thread, self.profile),
                stack: self.profile.stack(stack.frames),
                label: Label::Listener(socket.name.clone()),
                context,
            };
            if blame.is_empty() {
                let sample = super::add(self.profile, (subject, stack.flaw), &tally);
                samples.insert(account, (sample, tally.count));
            } else {
                self.add_divided(&subject, stack.flaw, &tally, &blame);
            }
        }
        listener.never_accepted += never_accepted;
        listener.overflows += socket.drops;
        let peak = socket.peak_depth.max(never_accepted);
        if peak > listener.peak_depth || listener.backlog.is_none() {
            (listener.peak_depth, listener.backlog) =
                (peak.max(listener.peak_depth), socket.backlog);
        }
    }

    fn add_divided(
        &mut self,
        subject: &Subject,
        flaw: Option<LossKind>,
        tally: &Tally,
        blame: &IndexMap<Waker, u64>,
    ) {
        let weights: Vec<u64> = blame.values().copied().collect();
        let parts =
            divide(Nanos(tally.count), &weights).into_iter().zip(divide(tally.total_ns, &weights));
        for (waker, (count, time)) in blame.keys().zip(parts) {
            if count.max(time) > Nanos::ZERO {
                let mut subject = subject.clone();
                subject.context.waker = Some(waker.clone());
                super::add(self.profile, (subject, flaw), &Tally::untimed(count.0, time));
            }
        }
    }

    /// The stacks of the socket's acceptors, each with the time that connections waited meanwhile.
    /// If no thread accepted, all that could have are blamed.
    fn blame(&mut self, socket: &Socket, charges: &[Entry]) -> IndexMap<Waker, u64> {
        let acceptors: HashSet<_> =
            socket.acceptors.iter().filter_map(|&id| Some(self.threads.get(id)?.tid)).collect();
        let mut blame = IndexMap::<Waker, u64>::new();
        // For each process name, the charge for running and the samples to divide it among.
        let mut running = BTreeMap::<&str, (Nanos, IndexMap<Waker, u64>)>::new();
        for (account, tally) in charges {
            let thread = self.threads.get(account.thread);
            let Some(thread) =
                thread.filter(|thread| acceptors.is_empty() || acceptors.contains(&thread.tid))
            else {
                continue;
            };
            let weights = match account.state {
                abi::STATE_CHARGE_WAITING => &mut blame,
                abi::STATE_CHARGE_SAMPLE => &mut running.entry(&thread.process).or_default().1,
                _ => {
                    running.entry(&thread.process).or_default().0 += tally.total_ns;
                    continue;
                }
            };
            let frames =
                self.frames.join(account.user_stack, account.kernel_stack, self.profile).frames;
            let waker = Waker {
                process: thread.process.clone(),
                pid: None,
                stack: self.profile.stack(frames),
            };
            *weights.entry(waker).or_default() += tally.total_ns.0;
        }
        for (process, (time, mut samples)) in running {
            if samples.is_empty() {
                let marker = self.profile.marker(Marker::Unsampled);
                let stack = self.profile.stack(vec![marker]);
                samples.insert(Waker { process: process.into(), pid: None, stack }, 1);
            }
            let parts = divide(time, &samples.values().copied().collect::<Vec<_>>());
            for (waker, part) in samples.into_keys().zip(parts) {
                *blame.entry(waker).or_default() += part.0;
            }
        }
        blame.retain(|_, weight| *weight > 0);
        blame
    }
}
