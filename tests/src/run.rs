//! Running xprof, and what came of it.

use std::collections::HashMap;
use std::ops::Deref;

use serde_json::Value;

use crate::{Bracket, Folded, Process, Sandbox, Truth};

/// A recording's start is cut to microseconds, and an f64 keeps a time since 1970 to a quarter of one.
pub const START_PRECISION_NS: f64 = 2000.0;

pub struct Outcome {
    /// Negative if a signal killed it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stderr:\n{}", self.stderr);
        self
    }

    /// Asserts one message that names `cause` and gives a fix, from a run that never began.
    #[track_caller]
    pub fn expect_refusal(self, status: i32, cause: &str) -> Self {
        crate::assert_contains(&self.stderr, cause);
        assert_eq!(self.stderr.matches("\n  fix: ").count(), 1, "{}", self.stderr);
        assert!(!self.stderr.lines().any(|line| line.starts_with("tracing")), "{}", self.stderr);
        self.expect_status(status)
    }
}

/// A running xprof that has said `tracing`.
pub struct Trace<'a> {
    pub process: Process,
    sandbox: &'a Sandbox,
    stem: String,
}

/// A finished trace. It derefs to its folded text, in nanoseconds.
pub struct Report {
    pub folded: Folded,
    pub recording: Value,
    pub recording_file: String,
    /// What a launched workload printed.
    pub truth: Truth,
    pub stderr: String,
}

impl Sandbox {
    /// The words of an xprof command. XPROF_TEST_BACKEND chooses the backend under test.
    pub fn xprof_words(&self, arguments: &[&str]) -> Vec<String> {
        let mut words: Vec<String> = arguments.iter().map(|&word| word.into()).collect();
        let is_open =
            !matches!(arguments, ["report" | "diff", ..]) && !arguments.contains(&"--backend");
        if let Some(backend) = std::env::var("XPROF_TEST_BACKEND").ok().filter(|_| is_open) {
            words.insert(1, format!("--backend={backend}"));
            if backend == "systemtap" && arguments[0] != "doctor" {
                words.splice(1..1, self.unwind_options());
            }
        }
        words.insert(0, self.xprof_path());
        words
    }

    /// The nanoseconds that `perf lock contention` finds in perf.data for a kind of lock.
    pub fn perf_lock_total(&self, kind: &str) -> f64 {
        let words = ["unshare", "--mount", "perf", "lock", "contention", "-i", "perf.data"];
        let table = self.spawn(&words).finish().expect_status(0).stderr;
        let units = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)];
        let time = |row: &str| {
            let row: Vec<&str> = row.split_whitespace().collect();
            row[1].parse::<f64>().unwrap() * units.iter().find(|unit| unit.0 == row[2]).unwrap().1
        };
        table.lines().filter(|row| row.contains(kind)).map(time).sum()
    }

    /// The same for the writers of rwsems, from perf's events. Its table gives all the waits of one caller the kind of the first.
    pub fn perf_writers_total(&self) -> f64 {
        let script = "perf script -i perf.data --ns -G -F tid,time,trace";
        let events = self.run(&["unshare", "--mount", "sh", "-c", script]);
        let (mut began, mut total) = (HashMap::new(), 0.0);
        for line in events.lines() {
            let [tid, time, lock, detail] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let seconds: f64 = time.trim_end_matches(':').parse().unwrap();
            if detail == "(flags=WRITE)" {
                began.entry((tid, lock)).or_insert(seconds);
            } else if detail.starts_with("(ret=") {
                total += began.remove(&(tid, lock)).map_or(0.0, |start| seconds - start);
            }
        }
        total * 1e9
    }

    pub fn spawn_xprof(&self, arguments: &[&str]) -> Process {
        Process::spawn(self.command(&self.xprof_words(arguments)))
    }

    pub fn xprof(&self, arguments: &[&str]) -> Outcome {
        self.spawn_xprof(arguments).finish()
    }

    /// Starts `xprof ARGUMENTS` by way of the command `wrapper`.
    pub fn wrapped(&self, wrapper: &[&str], arguments: &[&str]) -> Process {
        let wrapper = wrapper.iter().map(|&word| word.to_owned());
        Process::spawn(
            self.command(&wrapper.chain(self.xprof_words(arguments)).collect::<Vec<_>>()),
        )
    }

    pub fn start(&self, arguments: &[&str]) -> Trace<'_> {
        self.start_wrapped(&[], arguments)
    }

    pub fn start_wrapped(&self, wrapper: &[&str], arguments: &[&str]) -> Trace<'_> {
        let stem = self.unique_name();
        let (folded, json) = (format!("{stem}.folded"), format!("{stem}.json"));
        let outputs = ["-v", "--unit", "ns", "-o", &folded, "-o", &json];
        let process = self.wrapped(wrapper, &[&arguments[..1], &outputs, &arguments[1..]].concat());
        process.await_stderr("tracing ");
        Trace { process, sandbox: self, stem }
    }

    /// Traces a workload that is ready, from `go` until it says `done`.
    pub fn trace_until_done(&self, arguments: &[&str], workload: &mut Process) -> Report {
        self.start(&[arguments, &["--pid", &workload.pid()]].concat()).interrupt_after(workload)
    }

    /// A trace that ends by itself.
    pub fn trace(&self, arguments: &[&str]) -> Report {
        self.start(arguments).finish()
    }
}

impl Trace<'_> {
    pub fn finish(self) -> Report {
        self.finish_with(0)
    }

    pub fn finish_with(self, status: i32) -> Report {
        let Outcome { stdout, stderr, .. } = self.process.finish().expect_status(status);
        let recording_file = format!("{}.json", self.stem);
        Report {
            folded: Folded::parse(&self.sandbox.read(&format!("{}.folded", self.stem))),
            recording: serde_json::from_str(&self.sandbox.read(&recording_file)).unwrap(),
            recording_file,
            truth: Truth(stdout),
            stderr,
        }
    }

    /// Lets the traced workload run to its end, and keeps what it told.
    pub fn finish_after(self, workload: Process) -> Report {
        let truth = workload.run_on();
        Report { truth, ..self.finish() }
    }

    /// Lets the traced workload run until it says `done`, ends the trace, and keeps what it told.
    pub fn interrupt_after(self, workload: &mut Process) -> Report {
        workload.go();
        let truth = workload.await_stdout("done");
        Report { truth, ..self.interrupt() }
    }

    pub fn interrupt(self) -> Report {
        self.process.signal(libc::SIGINT);
        self.finish()
    }
}

impl Deref for Report {
    type Target = Folded;
    fn deref(&self) -> &Folded {
        &self.folded
    }
}

impl Report {
    pub fn number(&self, pointer: &str) -> f64 {
        self.recording
            .pointer(pointer)
            .and_then(Value::as_f64)
            .unwrap_or_else(|| panic!("no {pointer}"))
    }

    pub fn window(&self) -> f64 {
        self.number("/run/window/length_ns")
    }

    /// From the window's start until a time since 1970.
    pub fn since_start(&self, time: Bracket) -> Bracket {
        let start = Bracket::exactly(1000.0 * self.number("/run/window/start_unix_us"));
        time - start.give_or_take(START_PRECISION_NS)
    }

    /// The part of the window before a moment that the workload told.
    #[track_caller]
    pub fn before(&self, moment: &str) -> Bracket {
        self.since_start(self.truth.bracket(moment))
    }

    /// The rest of the window.
    #[track_caller]
    pub fn after(&self, moment: &str) -> Bracket {
        Bracket::exactly(self.window()) - self.before(moment)
    }

    /// Asserts that the time under `stack` is what the workload told as `name`.
    #[track_caller]
    pub fn assert_waited(&self, stack: &str, name: &str) {
        self.truth.bracket(name).assert_holds(stack, self.under(stack));
    }

    /// Likewise, for the naps under `stack`.
    #[track_caller]
    pub fn assert_napped(&self, stack: &str, name: &str) {
        self.truth.bracket(name).assert_holds(stack, self.napping(stack));
    }

    pub fn counts(&self, sandbox: &Sandbox) -> Folded {
        self.again(sandbox, &["--unit", "count"])
    }

    /// The rest needed a copy of their stack. Only the eBPF backend has both ways.
    #[track_caller]
    pub fn assert_walked_in_kernel(&self, percent: f64) {
        if crate::backend() == "ebpf" {
            let [inside, copied] =
                ["in_kernel", "copied"].map(|way| self.number(&format!("/run/walks/{way}")));
            crate::assert_share("walked in the kernel", inside, inside + copied, percent);
        }
    }

    /// The time of each loss, by its kind.
    pub fn losses(&self) -> Vec<(&str, f64)> {
        let losses = self.recording["losses"].as_array().unwrap().iter();
        losses
            .map(|loss| (loss["kind"].as_str().unwrap(), loss["total_ns"].as_f64().unwrap()))
            .collect()
    }

    pub fn loss(&self, kind: &str) -> f64 {
        self.losses().iter().filter(|loss| loss.0 == kind).map(|loss| loss.1).sum()
    }

    /// Asserts that the losses account for all that is under `[truncated]` or `[lost]`.
    #[track_caller]
    pub fn assert_truncation_is_announced(&self) {
        let (broken, losses) = (self.broken(), self.losses());
        let lost: f64 = losses.iter().map(|loss| loss.1).sum();
        assert_eq!(broken.total(), lost, "{losses:?}\n{broken:?}");
    }

    /// The same trace in a format that is not folded text. A summary has all its details, on one line.
    pub fn text(&self, sandbox: &Sandbox, format: &str) -> String {
        let words = ["report", &self.recording_file, "--format", format, "-v"];
        let text = sandbox.xprof(&words).expect_status(0).stdout;
        if format == "summary" { crate::unwrapped(&text) } else { text }
    }

    /// The members of each deadlock, or else of each queue behind a holder.
    pub fn standstills(&self, deadlocks: bool) -> Vec<&[Value]> {
        let all = self.recording["standstills"].as_array().into_iter().flatten();
        all.filter(|it| it["deadlock"] == deadlocks)
            .map(|it| &it["members"].as_array().unwrap()[..])
            .collect()
    }

    /// The frames of each stack, root first.
    pub fn stacks(&self) -> Vec<Vec<&Value>> {
        let frame = |index: &Value| &self.recording["frames"][index.as_u64().unwrap() as usize];
        let stacks = self.recording["stacks"].as_array().unwrap().iter();
        stacks.map(|stack| stack.as_array().unwrap().iter().map(frame).collect()).collect()
    }

    /// Asserts that `percent` of the time is on whole stacks, in which all generated code has names.
    #[track_caller]
    pub fn assert_whole_and_named(&self, percent: f64) {
        let flaws = ["[truncated]", "[lost]", "[unknown]", "[jit]*"];
        let flawed = self.select(|line| flaws.iter().any(|it| line.has(it)));
        crate::assert_share(
            &format!("whole and named, unlike\n{flawed:?}{:?}", self.losses()),
            self.total() - flawed.total(),
            self.total(),
            percent,
        );
    }

    /// The names on the stack of a waker in the recording, root first, with `;` between them.
    pub fn stack_of(&self, waker: &Value) -> String {
        let at =
            |table: &str, index: &Value| &self.recording[table][index.as_u64().unwrap() as usize];
        let frames = at("stacks", &waker["stack"]).as_array().unwrap().iter();
        Vec::from_iter(frames.map(|frame| at("frames", frame)["name"].as_str().unwrap())).join(";")
    }

    /// The same trace through `xprof report` with other options.
    pub fn again(&self, sandbox: &Sandbox, options: &[&str]) -> Folded {
        let arguments = [&["report", &self.recording_file], options].concat();
        Folded::parse(&sandbox.xprof(&arguments).expect_status(0).stdout)
    }
}
