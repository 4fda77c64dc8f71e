//! Enters waits and samples in the profile, and checks them against the script's own sums.

use std::collections::BTreeMap;

use xprof_analysis::Aggregate;
use xprof_core::{
    Label, Listener, LossKind, Marker, Nanos, Plan, Profile, ProfileBuilder, Run, SampleId, State,
    Tally, Thread, Wait, Waker,
};

use crate::judge::{Judge, Omitted};
use crate::{Ended, Joined, Kind, Queue, Reason, Stacks, queues, those_that_hold};

pub struct Books {
    pub judge: Judge,
    pub all: Aggregate,
    listeners: BTreeMap<String, Listener>,
}

fn dropped() -> Stacks {
    Stacks::missing(LossKind::Dropped)
}

impl Books {
    pub fn new(judge: Judge) -> Self {
        let all = Aggregate::new(judge.header.plan.clone(), judge.header.detail.timeline);
        Self { judge, all, listeners: BTreeMap::new() }
    }

    pub fn plan(&self) -> &Plan {
        &self.judge.header.plan
    }

    /// Whether the time after a wake-up is `[runnable]`, rather than part of the wait.
    fn splits(&self) -> bool {
        !self.plan().states().is_empty()
    }

    /// Where the wait's own part ends, and any `[runnable]` part begins.
    pub fn split(&self, wait: &Ended) -> Nanos {
        if self.splits() { wait.ready } else { wait.end }
    }

    pub fn samples(&mut self, thread: Option<&Thread>, stacks: Option<&Stacks>, count: u64) {
        let subject = self.judge.subject(
            thread,
            stacks.unwrap_or(&dropped()),
            Label::OnCpu,
            &mut self.all.profile,
        );
        self.all.add_samples(subject, count);
    }

    pub fn ran(&mut self, thread: Thread, time: Nanos) {
        let thread = self.all.profile.thread(thread);
        self.all.add_cpu_time(Some(thread), time);
    }

    pub fn waits(
        &mut self,
        thread: Option<&Thread>,
        reason: &Reason,
        stacks: &Stacks,
        tally: &Tally,
        waker: Option<Waker>,
    ) -> Option<SampleId> {
        let (mut subject, flaw) =
            match self.judge.wait(thread, reason, stacks, &mut self.all.profile) {
                Ok(subject) => subject,
                Err(omitted) => {
                    if let Omitted::As(kind) = omitted {
                        self.all.profile.lose(kind, tally.count, tally.total_ns);
                    }
                    return None;
                }
            };
        if let Label::Listener(name) = &subject.label {
            let listener = listener(&mut self.listeners, name);
            listener.tally.merge(tally);
            listener.queued_before_start = listener
                .queued_before_start
                .saturating_add(tally.count * u64::from(subject.context.queued_before_start));
        }
        subject.context.waker = waker.map(Box::new);
        Some(self.all.add_waits((subject, flaw), tally))
    }

    /// It counts only if it would have been reported, which is judged without touching the profile.
    pub fn too_short(&mut self, reason: &Reason, stacks: &Stacks, tally: &Tally) {
        if self.judge.wait(None, reason, stacks, &mut ProfileBuilder::default()).is_ok() {
            self.all.profile.lose(LossKind::BelowMinimum, tally.count, tally.total_ns);
        }
    }

    pub fn single(&mut self, Joined { wait, stacks, waker }: Joined) {
        let split = self.split(&wait);
        let Ended { thread, reason, start, ready, end } = wait;
        let stacks = stacks.unwrap_or_else(|| dropped().into());
        let is_blamed = self.judge.header.detail.blame && ready < end;
        let waker = is_blamed.then(|| match waker {
            Some((thread, stacks)) => self.judge.waker(&thread, &stacks, &mut self.all.profile),
            None => {
                let stack = self.all.profile.stack(&[]);
                Waker::new(Marker::Lost.name(), None, stack)
            }
        });
        for (reason, start, length, waker) in [
            (reason, start, split - start, waker),
            (Reason::plain(Kind::Runnable), split, end - split, None),
        ] {
            let tally = Tally::of(length);
            if length == Nanos::ZERO && !reason.kind.is_queue() {
                continue;
            } else if length < self.plan().min() {
                self.too_short(&reason, &stacks, &tally);
            } else if let Some(account) = self.waits(Some(&thread), &reason, &stacks, &tally, waker)
                && self.judge.header.detail.timeline
            {
                self.all.add_to_timeline(Wait { length, start, account });
            }
        }
    }

    /// Time that the script measured, and whose records never came.
    pub fn missing(&mut self, kind: Kind, time: Nanos) {
        let (reason, tally) = (Reason::plain(kind), Tally::untimed(0, time));
        if kind.is_queue() || kind == Kind::OnCpu {
            let label = if kind.is_queue() { Label::Listener("?".into()) } else { Label::OnCpu };
            let subject = self.judge.subject(None, &dropped(), label, &mut self.all.profile);
            self.all.profile.add(subject, &tally);
        } else if self.waits(None, &reason, &dropped(), &tally, None).is_none() {
            // Only the record could have told whether this was a wait of the kind asked for.
            let may_be_io = kind == Kind::Blocked && self.plan().states().contains(&State::Io);
            if may_be_io || !self.splits() {
                self.all.profile.lose(LossKind::Unjudged, 0, time);
            }
        }
    }

    /// After all accepts, which tell whose listener it is.
    pub fn queue(&mut self, queue: &Queue) {
        let is_selected =
            self.judge.header.whole_machine || queues::is_selected(self.plan(), &queue.listener);
        let name = queues::name(self.plan(), &queue.listener);
        let Some(name) = name.filter(|name| is_selected || self.listeners.contains_key(name))
        else {
            return;
        };
        let listener = listener(&mut self.listeners, &name);
        (listener.peak_depth, listener.backlog) = (queue.peak_depth, Some(queue.backlog));
        let Queue { unaccepted: tally, too_short, .. } = queue;
        self.all.profile.lose(LossKind::BelowMinimum, too_short.count, too_short.total_ns);
        if tally.count == 0 || tally.max_ns < self.judge.header.plan.min() {
            return self.all.profile.lose(LossKind::BelowMinimum, tally.count, tally.total_ns);
        }
        listener.tally.merge(tally);
        listener.never_accepted = tally.count;
        // The script does not know the listener's process.
        let nobody = Thread { process: "[unknown]".into(), ..Thread::default() };
        let (mut subject, flaw) = self.judge.subject(
            Some(&nobody),
            &Stacks::default(),
            Label::Listener(name),
            &mut self.all.profile,
        );
        subject.context.never_accepted = true;
        self.all.profile.add((subject, flaw), tally);
    }

    pub fn close(mut self, run: Run, opened: Nanos) -> Profile {
        self.listeners.into_values().for_each(|listener| self.all.profile.add_listener(listener));
        let is_blamed = run.detail.blame;
        let mut profile = self.all.finish(run, opened);
        xprof_analysis::mark_idle(&mut profile);
        let mut lock_waits = profile
            .samples
            .iter()
            .filter(|it| matches!(it.label, Label::Lock(_)) && !it.context.is_idle);
        let is_hung = lock_waits.any(|it| it.tally.max_ns >= profile.run.window.length_ns);
        profile.notices.extend(those_that_hold([
            (is_blamed && !profile.samples.is_empty(), "This tracer blames a whole wait on whoever ended it, who may only have passed a lock on. It does not tell who had the CPU."),
            (is_hung, "A lock wait lasted through the whole trace. This tracer cannot tell who holds the lock, or whether that is a deadlock."),
        ]));
        profile
    }
}

fn listener<'a>(all: &'a mut BTreeMap<String, Listener>, name: &str) -> &'a mut Listener {
    all.entry(name.into()).or_insert_with(|| Listener { name: name.into(), ..Listener::default() })
}
