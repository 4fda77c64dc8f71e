//! A trace that xprof runs itself.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use xprof_core::{Accept, Capture, Failure, Nanos, Pid, Profile, Progress, Request};
use xprof_host::{process, signals, waiting};
use xprof_script_driver::{Ending, Event, Tracer};

use crate::reader::{Ledger, Reader};
use crate::selection::Selection;
use crate::{Os, abilities, requirements, script};

/// Reading the kernel's types and compiling are slow on a machine in trouble.
const TO_START: Duration = Duration::from_secs(180);
/// A running script prints at each tick.
const SILENCE: Duration = Duration::from_secs(20);
const STEP: Duration = Duration::from_millis(20);
/// The script is armed once any thread has resumed, which dtrace itself does at each tick.
const TICKS_TO_ARM: u64 = 8;

pub struct DtraceCapture {
    request: Request,
    tracer: Tracer,
    reader: Reader,
    ending: Option<Ending>,
    started: Instant,
    /// Processes that matched at the start.
    matched: u64,
    /// The processes of a `--pid` tree that may be alive.
    members: Option<VecDeque<Pid>>,
    /// The tick at which none was. Word of a child may still be on its way then.
    empty_since: Option<u64>,
}

impl DtraceCapture {
    pub fn start(request: Request) -> Result<Self, Failure> {
        let selection = Selection::here(&request.target);
        let (program, text) =
            (requirements::tracer()?, script::write(&request, &selection, Os::THIS)?);
        let tracer = Tracer::start(&program, &["-s"], &text, TO_START).map_err(|error| {
            Failure::new(
                format!(
                    "cannot run {} on a script in a temporary file: {error}",
                    program.display()
                ),
                "check that it is executable, and that TMPDIR or /tmp is writable and has room",
            )
        })?;
        let mut capture = Self {
            request,
            tracer,
            reader: Reader::default(),
            ending: None,
            started: Instant::now(),
            matched: 0,
            members: None,
            empty_since: None,
        };
        capture.await_arming()?;
        capture.look_at_processes(&selection);
        Ok(capture)
    }

    fn await_arming(&mut self) -> Result<(), Failure> {
        while !self.reader.is_armed() {
            if self.ending.is_some() || self.ticks() >= TICKS_TO_ARM {
                return Err(self.failure());
            }
            if signals::hurry_requested() {
                self.tracer.abandon();
            }
            self.take(STEP);
        }
        self.tracer.is_armed(SILENCE);
        self.started = Instant::now();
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
        let Some(ledger) = self.reader.ledger.as_mut() else { return };
        if script::follows_switches(&self.request.plan) {
            for process in matching {
                waiting::threads_of(process.pid)
                    .into_iter()
                    .for_each(|it| ledger.found(&process, it));
            }
        }
    }

    /// False if nothing came.
    fn take(&mut self, timeout: Duration) -> bool {
        match self.tracer.next(timeout) {
            Event::Stdout(line) => self.reader.line(&line),
            Event::Stderr(line) => self.reader.complaints.hear(&line),
            Event::Quiet => return false,
            Event::Ended(ending) => {
                self.ending = Some(ending);
                return false;
            }
        }
        true
    }

    fn ticks(&self) -> u64 {
        self.reader.ledger.as_ref().map_or(0, Ledger::ticks)
    }

    fn tree_has_ended(&mut self) -> bool {
        let Some((members, ledger)) = self.members.as_mut().zip(self.reader.ledger.as_mut()) else {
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
        match self.ending {
            Some(Ending::Hung(silence)) => Failure::new(
                format!("dtrace printed nothing for {} s, so xprof ended it", silence.as_secs()),
                "narrow the target, or give it more CPU: nice -n -10 xprof ...",
            ),
            Some(Ending::Abandoned) => Failure::new(
                "dtrace was ended before it was done, because of a second interrupt",
                "interrupt once, and wait",
            ),
            Some(Ending::Exited(status)) if let Some(signal) = status.signal() => Failure::new(
                format!("dtrace was killed by signal {signal}"),
                "if nobody killed it, see whether the machine ran out of memory: dmesg",
            ),
            _ => self.reader.failure(Some(Os::THIS)),
        }
    }
}

impl Capture for DtraceCapture {
    fn poll(&mut self, timeout: Duration) -> Progress {
        let deadline = Instant::now() + timeout;
        while self.take(deadline.saturating_duration_since(Instant::now()))
            && Instant::now() < deadline
        {}
        let done = self.ending.is_some() || self.tree_has_ended();
        let (threads, stacks) = self.reader.ledger.as_ref().map_or((0, 0), Ledger::counts);
        Progress {
            elapsed: self.started.elapsed().into(),
            threads: threads.max(self.matched),
            stacks,
            lost: self.reader.complaints.lost(),
            done,
        }
    }

    fn events(&mut self) -> Vec<Accept> {
        self.reader.ledger.as_mut().map(Ledger::take_accepts).unwrap_or_default()
    }

    /// dtrace names frames as it prints them, so the target is needed until it is done.
    fn stop(&mut self, hurry: &dyn Fn() -> bool) -> Result<(), Failure> {
        self.tracer.interrupt();
        // It may be far behind with its printing, so its own ticks tell whether it has stopped.
        let last_tick =
            Nanos::from(self.started.elapsed() + SILENCE).0 / script::TICK.0 + TICKS_TO_ARM;
        while self.ending.is_none() {
            if hurry() {
                self.tracer.abandon();
            } else if self.ticks() > last_tick {
                self.tracer.abandon();
                let cause = "dtrace did not stop at SIGINT, so xprof ended it";
                return Err(Failure::new(cause, "give -d, with which the script stops by itself"));
            }
            self.take(STEP);
        }
        if self.reader.is_complete() { Ok(()) } else { Err(self.failure()) }
    }

    fn finish(self: Box<Self>, _: &dyn Fn() -> bool) -> Profile {
        let Self { request, mut reader, .. } = *self;
        let ledger = reader
            .ledger
            .take()
            .unwrap_or_else(|| Ledger::new(script::Header::of(&request, Os::THIS)));
        let notices = abilities::notices_for(&request, Os::THIS);
        let mut profile = reader.finish(ledger, notices);
        profile.run.host = request.host;
        profile
    }
}
