//! A trace that xprof runs itself.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use xprof_core::{Accept, Capture, Failure, Nanos, Pid, Profile, Progress, Request};
use xprof_host::{memory, process, signals, waiting};
use xprof_script_driver::{Ending, Event, Tracer};

use crate::reader::{Dialect, Reader};
use crate::{Header, Os, Selection};

/// The time between two of a script's `#tick`s.
pub const TICK: Nanos = Nanos(250_000_000);
/// A running script prints at each tick.
const SILENCE: Duration = Duration::from_secs(20);
/// How often the size of the profile is checked.
const FIT_EVERY: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(20);

pub struct ScriptCapture<D> {
    request: Request,
    tracer: Tracer,
    reader: Reader<D>,
    notices: Vec<String>,
    ending: Option<Ending>,
    /// When it was armed, and its ticks until then.
    started: (Instant, u64),
    /// Processes that matched at the start.
    matched: u64,
    /// The processes of a `--pid` tree that may be alive.
    members: Option<VecDeque<Pid>>,
    /// The tick at which none was. Word of a child may still be on its way then.
    empty_since: Option<u64>,
    last_fit: Instant,
}

impl<D: Dialect> ScriptCapture<D> {
    /// Returns once the script that `tracer` runs is armed. The report repeats `notices`.
    pub fn arm(
        request: Request,
        selection: &Selection,
        (tracer, dialect): (Tracer, D),
        notices: Vec<String>,
    ) -> Result<Self, Failure> {
        let mut capture = Self {
            reader: Reader::new(dialect, Header::of(&request, Os::THIS)),
            request,
            tracer,
            notices,
            ending: None,
            started: (Instant::now(), 0),
            matched: 0,
            members: None,
            empty_since: None,
            last_fit: Instant::now(),
        };
        capture.await_arming()?;
        capture.look_at_processes(selection);
        capture.reader.dialect.has_looked();
        Ok(capture)
    }

    fn await_arming(&mut self) -> Result<(), Failure> {
        while !self.reader.ledger.is_armed() {
            if self.ending.is_some() {
                return Err(self.failure());
            }
            if let Some(failure) = self.reader.dialect.cannot_arm(self.ticks(), Os::THIS) {
                return Err(failure);
            }
            if signals::hurry_requested() {
                self.tracer.abandon();
            }
            self.take(STEP);
        }
        self.tracer.is_armed(SILENCE);
        self.started = (Instant::now(), self.ticks());
        Ok(())
    }

    /// A thread that fires no probe during the trace is still in the wait that it is in now.
    fn look_at_processes(&mut self, selection: &Selection) {
        if selection.tree.as_ref().is_some_and(|tree| tree.held) {
            return;
        }
        let mut all = process::all();
        all.retain(|it| it.pid.0 != self.tracer.pid());
        self.members = selection.in_tree(&all).map(VecDeque::from_iter);
        let matching = selection.among(all);
        self.matched = matching.len() as u64;
        let ledger = &mut self.reader.ledger;
        if self.request.plan.times_waits() && !D::LISTS_SLEEPERS {
            for process in matching {
                waiting::threads_of(process.pid)
                    .into_iter()
                    .for_each(|it| ledger.found(&process, it));
            }
        }
    }

    /// False if nothing came.
    fn take(&mut self, timeout: Duration) -> bool {
        if self.last_fit.elapsed() >= FIT_EVERY {
            self.reader.ledger.fit(memory::budget().profile());
            self.last_fit = Instant::now();
        }
        match self.tracer.next(timeout) {
            Event::Stdout(line) => self.reader.line(&line),
            Event::Stderr(line) => self.reader.dialect.hear(&line),
            Event::Quiet => return false,
            Event::Ended(ending) => {
                self.ending = Some(ending);
                return false;
            }
        }
        true
    }

    fn ticks(&self) -> u64 {
        self.reader.ledger.ticks()
    }

    fn tree_has_ended(&mut self) -> bool {
        let (Some(members), ledger) = (&mut self.members, &mut self.reader.ledger) else {
            return false;
        };
        members.extend(ledger.take_joined());
        // One that lives is enough. It goes to the back, so that the dead behind it are found too.
        let alive =
            std::iter::from_fn(|| members.pop_front()).find(|&pid| process::is_running(pid));
        members.extend(alive);
        let ticks = ledger.ticks();
        self.empty_since = members.is_empty().then(|| self.empty_since.unwrap_or(ticks));
        self.empty_since.is_some_and(|since| ticks >= since + 2)
    }

    /// Why the script did not run to its end.
    fn failure(&self) -> Failure {
        let program = D::PROGRAM;
        match self.ending {
            Some(Ending::Hung(silence)) => Failure::new(
                format!("{program} printed nothing for {} s, so xprof ended it", silence.as_secs()),
                "narrow the target, or give it more CPU: nice -n -10 xprof ...",
            ),
            Some(Ending::Abandoned) => Failure::new(
                format!("{program} was ended before it was done, because of a second interrupt"),
                "interrupt once, and wait",
            ),
            Some(Ending::Exited(status)) if let Some(signal) = status.signal() => Failure::new(
                format!("{program} was killed by signal {signal}"),
                "if nobody killed it, see whether the machine ran out of memory: dmesg",
            ),
            _ => self.reader.failure(),
        }
    }
}

impl<D: Dialect> Capture for ScriptCapture<D> {
    fn poll(&mut self, timeout: Duration) -> Progress {
        let deadline = Instant::now() + timeout;
        while self.take(deadline.saturating_duration_since(Instant::now()))
            && Instant::now() < deadline
        {}
        let done = self.ending.is_some() || self.tree_has_ended();
        let (threads, stacks) = self.reader.ledger.counts();
        Progress {
            elapsed: self.started.0.elapsed().into(),
            threads: threads.max(self.matched),
            stacks,
            lost: self.reader.dialect.lost(),
            done,
        }
    }

    fn events(&mut self) -> Vec<Accept> {
        self.reader.ledger.take_accepts()
    }

    /// A tracer may name frames as it prints them, so the target is needed until it is done.
    fn stop(&mut self, hurry: &dyn Fn() -> bool) -> Result<(), Failure> {
        if !self.reader.dialect.stop() {
            self.tracer.interrupt();
        }
        // It may be far behind with its printing, so its own ticks tell whether it has stopped.
        let last_tick = Nanos::from(self.started.0.elapsed() + SILENCE).0 / TICK.0 + self.started.1;
        while self.ending.is_none() {
            if hurry() {
                self.tracer.abandon();
            } else if self.ticks() > last_tick {
                self.tracer.abandon();
                let cause = format!("{} did not stop when told to, so xprof ended it", D::PROGRAM);
                return Err(Failure::new(cause, "give -d, with which the script stops by itself"));
            }
            self.take(STEP);
        }
        if self.reader.is_complete() { Ok(()) } else { Err(self.failure()) }
    }

    fn finish(self: Box<Self>, _: &dyn Fn() -> bool) -> Profile {
        let Self { request, reader, notices, .. } = *self;
        let mut profile = reader.finish(notices);
        profile.run.host = request.host;
        profile
    }
}
