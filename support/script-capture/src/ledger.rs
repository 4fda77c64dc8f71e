//! Follows a capture's records from the opening of the window to its close.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;

use xprof_analysis::FrameIds;
use xprof_core::{
    Accept, Host, Nanos, Pid, Plan, Profile, ProfileBuilder, Run, Source, Thread, Tid, Window,
};
use xprof_host::process::Listed;
use xprof_host::waiting::Waiting;

use crate::books::Books;
use crate::judge::Judge;
use crate::threads::{Began, Last, Threads};
use crate::{Ended, Header, Joined, Kind, Queue, Record, Stacks, earlier, queues};

/// One CPU's records may come this much later than another's.
const LAG: Nanos = Nanos(30_000_000_000);
const SETTLE_EVERY_TICKS: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Starting,
    Armed,
    Finished,
}

pub struct Ledger {
    books: Books,
    threads: Threads,
    stage: Stage,
    opened: Nanos,
    opened_unix: Nanos,
    /// The last tick, until the close is known.
    until: Nanos,
    is_closed: bool,
    ticks: u64,
    stacks: u64,
    /// Threads that were seen to switch.
    seen: HashSet<Tid>,
    /// Threads that were seen to exit.
    gone: HashSet<Tid>,
    /// Threads that were sampled, and have not been seen to switch.
    unswitched: BTreeMap<Tid, Thread>,
    /// Threads that were waiting at the start.
    waiting: BTreeMap<Tid, Began>,
    /// For each kind, the time that records told of, and the time that the script measured.
    sums: BTreeMap<Kind, (Nanos, Nanos)>,
    /// Likewise for samples.
    samples: (u64, u64),
    queues: Vec<Queue>,
    joined: Vec<Pid>,
    accepts: Vec<Accept>,
}

impl Ledger {
    pub fn new(header: Header) -> Self {
        Self {
            books: Books::new(Judge::new(header)),
            threads: Threads::default(),
            stage: Stage::Starting,
            opened: Nanos::ZERO,
            opened_unix: Nanos::ZERO,
            until: Nanos::ZERO,
            is_closed: false,
            ticks: 0,
            stacks: 0,
            seen: HashSet::new(),
            gone: HashSet::new(),
            unswitched: BTreeMap::new(),
            waiting: BTreeMap::new(),
            sums: BTreeMap::new(),
            samples: (0, 0),
            queues: Vec::new(),
            joined: Vec::new(),
            accepts: Vec::new(),
        }
    }

    pub fn header(&self) -> &Header {
        &self.books.judge.header
    }

    /// What a parser needs.
    pub fn context(&mut self) -> (&Header, &mut ProfileBuilder) {
        (&self.books.judge.header, &mut self.books.all.profile)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn is_armed(&self) -> bool {
        self.stage >= Stage::Armed && self.opened > Nanos::ZERO
    }

    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished && self.is_closed
    }

    pub fn ticks(&self) -> u64 {
        self.ticks
    }

    /// Threads and stacks so far.
    pub fn counts(&self) -> (u64, u64) {
        ((self.seen.len() + self.unswitched.len()) as u64, self.stacks)
    }

    /// Keeps the profile within `most_bytes`. The dialects remember the ids of frames.
    pub fn fit(&mut self, most_bytes: usize) {
        let Self { books, threads, gone, .. } = self;
        let has_ended = |it: &Thread| gone.contains(&it.tid) && !threads.is_followed(it.tid);
        books.all.fit(most_bytes, &has_ended, FrameIds::Stay);
    }

    pub fn take_joined(&mut self) -> Vec<Pid> {
        take(&mut self.joined)
    }

    pub fn take_accepts(&mut self) -> Vec<Accept> {
        take(&mut self.accepts)
    }

    pub fn found(&mut self, process: &Listed, waiting: Waiting) {
        let (thread, reason, stacks) = earlier::wait(self.books.plan(), process, waiting);
        self.waiting.insert(thread.tid, Began { thread, reason, stacks: stacks.into() });
    }

    fn told(&mut self, kind: Kind, time: Nanos) {
        self.sums.entry(kind).or_default().0 += time;
    }

    fn told_of(&mut self, wait: &Ended, kind: Kind) {
        let split = self.books.split(wait);
        self.told(kind, split - wait.start);
        self.told(Kind::Runnable, wait.end - split);
    }

    pub fn add(&mut self, record: Record) {
        match &record {
            Record::Gone(tid, _)
            | Record::Running(Thread { tid, .. }, _)
            | Record::Ran(Thread { tid, .. }, _)
            | Record::Began(Thread { tid, .. }, ..)
            | Record::Waits(Thread { tid, .. }, ..)
            | Record::Wait(Joined { wait: Ended { thread: Thread { tid, .. }, .. }, .. }, _)
            | Record::Ended(Ended { thread: Thread { tid, .. }, .. }) => {
                self.seen.insert(*tid);
                // `#ready` may have been dropped.
                if matches!(record, Record::Ended(_) | Record::Waits(..)) {
                    self.stage = self.stage.max(Stage::Armed);
                }
                self.unswitched.remove(tid);
            }
            Record::Sample(thread, ..) if !self.seen.contains(&thread.tid) => {
                self.unswitched.insert(thread.tid, thread.clone());
            }
            _ => {}
        }
        match record {
            Record::Opened { time, unix_time } => {
                (self.opened, self.opened_unix, self.threads.now) = (time, unix_time, time)
            }
            Record::Ready => self.stage = self.stage.max(Stage::Armed),
            Record::Finished if self.is_armed() => self.stage = Stage::Finished,
            Record::Finished => {}
            Record::Tick(time) => self.tick(time),
            Record::Closed(time) => (self.until, self.is_closed) = (time, true),
            Record::Joined(pid) => self.joined.push(pid),
            Record::Gone(tid, time) => {
                self.gone.insert(tid);
                self.threads.gone(tid, time)
            }
            Record::Running(thread, time) => self.threads.running(thread, time),
            Record::Ran(thread, time) => {
                self.told(Kind::OnCpu, time);
                self.books.ran(thread, time);
            }
            Record::Sample(thread, stacks, count) => {
                self.stacks = self.stacks.saturating_add(count);
                self.samples.0 = self.samples.0.saturating_add(count);
                self.books.samples(Some(&thread), Some(&stacks), count);
            }
            Record::Began(thread, reason, stacks, start) => {
                self.stacks = self.stacks.saturating_add(1);
                self.threads.began(thread, reason, stacks, start)
            }
            Record::Asleep(tid, reason, stacks) => {
                if let Some(listed) = self.waiting.get_mut(&tid) {
                    earlier::complete(listed, reason, &stacks);
                }
            }
            Record::Waker { waker, woken, stacks, time } => {
                self.threads.woken(woken, waker, stacks, time)
            }
            Record::Ended(wait) => {
                self.told_of(&wait, wait.reason.kind);
                self.threads.ended(wait);
            }
            Record::Wait(joined, kind) => {
                self.stacks = self.stacks.saturating_add(1);
                self.told_of(&joined.wait, kind);
                self.accept(&joined.wait);
                self.books.single(joined);
            }
            Record::Waits(thread, reason, stacks, tally) => {
                self.stacks = self.stacks.saturating_add(tally.count);
                self.told(reason.kind, tally.total_ns);
                self.books.waits(Some(&thread), &reason, &stacks, &tally, None);
            }
            Record::Short(reason, tally) => {
                self.told(reason.kind, tally.total_ns);
                self.books.too_short(&reason, &Stacks::default(), &tally);
            }
            Record::Accept(accept) => self.accept(&accept),
            Record::All(kind, time) => self.sums.entry(kind).or_default().1 += time,
            Record::AllSamples(count) => self.samples.1 = self.samples.1.saturating_add(count),
            Record::Queue(queue) => self.queues.push(queue),
        }
    }

    fn tick(&mut self, time: Nanos) {
        self.ticks += 1;
        self.threads.now = time;
        if !self.is_closed {
            self.until = self.until.max(time);
        }
        if self.ticks.is_multiple_of(SETTLE_EVERY_TICKS) {
            self.settle(time - LAG);
        }
    }

    fn settle(&mut self, horizon: Nanos) {
        self.threads.settle(horizon).into_iter().for_each(|wait| self.books.single(wait));
    }

    fn accept(&mut self, &Ended { ref thread, ref reason, start, end, .. }: &Ended) {
        let plan = self.books.plan();
        let Some(listener) = queues::name(plan, reason).filter(|_| end - start >= plan.min())
        else {
            return;
        };
        self.accepts.push(Accept {
            time_unix_us: (self.opened_unix + (end - self.opened)).0 / 1000,
            process: thread.process.clone(),
            pid: thread.pid,
            tid: thread.tid,
            latency_ns: Some(end - start),
            listener,
            queued_before_start: queues::is_earlier(reason),
        });
    }

    /// Counts what was going on as the window closed.
    fn close_threads(&mut self) {
        let (opened, closed) = (self.opened, self.until.max(self.opened));
        let measures_cpu = matches!(self.books.plan(), Plan::Wall { .. });
        self.settle(Nanos::MAX);
        let is_silent = |tid| !self.seen.contains(&tid) && !self.unswitched.contains_key(&tid);
        let silent =
            take(&mut self.waiting).into_values().filter(|waiting| is_silent(waiting.thread.tid));
        let silent = silent.map(|Began { thread, reason, stacks }| {
            let wait = Ended { thread, reason, start: opened, ready: closed, end: closed };
            Last::Waiting(Box::new(Joined { wait, stacks: Some(stacks), waker: None }))
        });
        let busy = self.unswitched.values().map(|thread| Last::Running(thread.clone(), opened));
        for last in take(&mut self.threads).into_last(closed).chain(silent).chain(busy) {
            match last {
                Last::Waiting(wait) => self.books.single(*wait),
                Last::Running(thread, since) if measures_cpu => {
                    self.books.ran(thread, closed - since)
                }
                Last::Running(..) => {}
            }
        }
    }

    pub fn finish(mut self, backend: &str) -> Profile {
        self.close_threads();
        if self.is_finished() && self.sums.values().any(|(told, measured)| told > measured) {
            let notice =
                "The records hold more time than the script summed: some may be there twice.";
            self.books.all.profile.notice(notice);
        }
        for (kind, (told, measured)) in self.sums.into_iter().filter(|(_, sum)| sum.0 < sum.1) {
            self.books.missing(kind, measured - told);
        }
        let Header { os, plan, detail, target, .. } = self.books.judge.header.clone();
        // In `wall` the time of a dropped sample goes to its thread's other samples.
        if self.samples.0 < self.samples.1 && matches!(plan, Plan::OnCpu { .. }) {
            self.books.samples(None, None, self.samples.1 - self.samples.0);
        }
        let length_ns = self.until - self.opened;
        self.queues.iter().for_each(|queue| self.books.queue(queue));
        let run = Run {
            target,
            backend: backend.into(),
            host: Host { os: format!("{os:?}"), ..Host::default() },
            window: Window {
                start_unix_us: self.opened_unix.0 / 1000,
                length_ns,
                ..Window::default()
            },
            ..Run::new(Source::Plan(plan), detail)
        };
        self.books.close(run, self.opened)
    }
}
