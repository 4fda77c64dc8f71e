//! Nothing that hangs holds up a trace, and when it answers again the trace recovers.

use std::fs;

use serde_json::Value;
use xprof_tests::{Folded, Process, Sandbox, assert_contains, await_that, cases};

cases![
    Ebpf, Root:
        another_processes_mappings_do_not_void_the_targets,
        a_wait_that_began_at_a_full_buffer_gets_its_stack,
        many_libraries_need_few_open_files,
    running_out_of_files_is_named, running_out_of_files_passes,
        an_unread_log_loses_no_recording,
        an_unread_report_is_saved_elsewhere_and_a_signal_ends_it;
    Ebpf, Root, Fuse:
        a_slow_file_spoils_only_its_own_stacks_and_only_meanwhile,
        a_held_memory_lock_spoils_stacks_only_meanwhile
];

/// A trace under `--every`, whose intervals are read as they come.
struct Intervals<'a> {
    sandbox: &'a Sandbox,
    xprof: Process,
}

impl<'a> Intervals<'a> {
    fn start(sandbox: &'a Sandbox, wrapper: &[&str], target: &[&str]) -> Self {
        let words = ["offcpu", "--every", "300ms", "-o", "i.json"];
        let xprof = sandbox.wrapped(wrapper, &[&words, target].concat());
        xprof.await_stderr("tracing ");
        Self { sandbox, xprof }
    }

    /// Waits for an interval that has `stack`, and gives it with the kinds of its losses.
    fn await_one_with(&self, stack: &str) -> (Folded, Vec<String>) {
        let mut found = None;
        await_that(&format!("an interval has {stack}"), || {
            let newest = self.sandbox.files().into_iter().rfind(|name| name.starts_with("i-"));
            found = newest.map(|name| {
                let folded = Folded::parse(&self.sandbox.xprof(&["report", &name]).stdout);
                let recording: Value = serde_json::from_str(&self.sandbox.read(&name)).unwrap();
                let losses = recording["losses"].as_array().unwrap().iter();
                (folded, losses.map(|loss| loss["kind"].as_str().unwrap().into()).collect())
            });
            found.as_ref().is_some_and(|(folded, _)| !folded.with(stack).0.is_empty())
        });
        found.unwrap()
    }
}

/// The file system of stalling.c, on `slow` in a mount namespace of its own.
struct Stalling(Process);

impl Stalling {
    fn serve(sandbox: &Sandbox, workload: &str) -> Self {
        fs::create_dir(sandbox.path("slow")).unwrap();
        let file = sandbox.built(workload);
        Self(sandbox.ready(&[
            "unshare",
            "--mount",
            &sandbox.workload("stalling"),
            file.to_str().unwrap(),
            "slow",
        ]))
    }

    /// Starts a workload that sees it.
    fn ready(&self, sandbox: &Sandbox, words: &[&str]) -> Process {
        sandbox.ready(&[&["nsenter", "--mount", "--wd", "--target", &self.0.pid()], words].concat())
    }
}

fn a_slow_file_spoils_only_its_own_stacks_and_only_meanwhile(sandbox: &Sandbox) {
    let server = Stalling::serve(sandbox, "chain");
    let slow = server.ready(sandbox, &["slow/slow", "1", "wait"]);
    let other = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    fs::write(sandbox.path("stall"), "").unwrap();
    let trace =
        Intervals::start(sandbox, &[], &["--pid", &format!("{},{}", slow.pid(), other.pid())]);
    let (meanwhile, losses) = trace.await_one_with("slow;[truncated];slow+0x*;..;read");
    assert_eq!(losses, ["slow-file"]);
    meanwhile.under("xp*;_start;..;main;..;read");
    fs::remove_file(sandbox.path("stall")).unwrap();
    assert_eq!(trace.await_one_with("slow;_start;..;main;..;read").1, [""; 0]);
    // Its last request must have an answer before the server goes.
    drop((trace, slow));
}

fn a_held_memory_lock_spoils_stacks_only_meanwhile(sandbox: &Sandbox) {
    let server = Stalling::serve(sandbox, "chain");
    let mut holder = server.ready(sandbox, &[&sandbox.workload("strain"), "hold", "slow/file"]);
    fs::write(sandbox.path("stall"), "").unwrap();
    holder.go();
    server.0.await_stdout("stalled");
    let trace = Intervals::start(sandbox, &[], &["--pid", &holder.pid()]);
    let (meanwhile, losses) = trace.await_one_with("[truncated];..;*fuse*");
    assert_eq!((losses, meanwhile.0.len()), (vec!["slow-process".to_owned()], 1));
    fs::remove_file(sandbox.path("stall")).unwrap();
    trace.await_one_with("_start;..;main;hold_memory_lock;under_large_frame;..;[sleep]");
    drop((trace, holder));
}

/// xprof is stopped throughout, so the target has gone before its mappings could be read again.
fn another_processes_mappings_do_not_void_the_targets(sandbox: &Sandbox) {
    let strain = sandbox.workload("strain");
    let target = sandbox.ready(&[&strain, "late"]);
    let trace = sandbox.start(&["offcpu", "--pid", &target.pid()]);
    trace.process.signal(libc::SIGSTOP);
    sandbox.run(&[&strain, "mappings", "30000"]);
    let truth = target.run_on();
    trace.process.signal(libc::SIGCONT);
    let report = trace.finish();
    assert_contains(&report.stderr, "of mapped code");
    truth
        .bracket("napped")
        .assert_holds("its naps", report.napping("_start;..;main;late;last_naps"));
}

fn a_wait_that_began_at_a_full_buffer_gets_its_stack(sandbox: &Sandbox) {
    let mut target = sandbox.ready(&[&sandbox.workload("strain"), "flood"]);
    let trace = sandbox.start(&["offcpu", "--pid", &target.pid()]);
    trace.process.signal(libc::SIGSTOP);
    target.go();
    target.await_stdout("waiting");
    xprof_tests::await_asleep(&target.pid());
    trace.process.signal(libc::SIGCONT);
    let report = trace.interrupt();
    assert!(report.loss("copy-skipped") > 0.0, "the ring never filled");
    assert_eq!(report.under("_start;..;main;flood;long_wait;pause"), report.under("*pause_[k]"));
}

fn many_libraries_need_few_open_files(sandbox: &Sandbox) {
    let copy =
        |number| sandbox.copy_as(&sandbox.built("apple.so"), &format!("{number}.so")).to_owned();
    let (strain, libraries) = (sandbox.workload("strain"), Vec::from_iter((0..150).map(copy)));
    let words = ["offcpu", "--", &strain, "libraries"]
        .into_iter()
        .chain(libraries.iter().map(String::as_str));
    let few_files = ["sh", "-c", r#"ulimit -n $((100 + 2 * $(nproc --all))) && exec "$@""#, "sh"];
    let report = sandbox.start_wrapped(&few_files, &Vec::from_iter(words)).finish();
    assert_eq!(
        report.counts(sandbox).under("_start;..;main;libraries;run;in_apple;..;[sleep]"),
        1500.0
    );
}

fn limit_files(sandbox: &Sandbox, xprof: &Process, files: u32) {
    sandbox.run(&["prlimit", "--pid", &xprof.pid(), &format!("--nofile={files}:")]);
}

/// A shell that starts a new program when it is told to go.
fn about_to_exec(sandbox: &Sandbox) -> Process {
    let script = format!("read line; exec {} 1 wait", sandbox.built("chain").display());
    sandbox.spawn(&["sh", "-c", &script])
}

fn exec_without_files(sandbox: &Sandbox, target: &mut Process, xprof: &Process) {
    limit_files(sandbox, xprof, 3);
    target.go();
    target.await_stdout("ready");
    xprof_tests::await_asleep(&target.pid());
}

fn running_out_of_files_is_named(sandbox: &Sandbox) {
    let mut target = about_to_exec(sandbox);
    let xprof = sandbox.spawn_xprof(&["offcpu", "--pid", &target.pid()]);
    xprof.await_stderr("tracing ");
    exec_without_files(sandbox, &mut target, &xprof);
    xprof.signal(libc::SIGINT);
    let said = xprof.finish().expect_status(0).stderr;
    xprof_tests::assert_contains(&said, "xprof had reached its limit on open files");
    assert!(!said.contains("deleted or changed"), "{said}");
}

fn running_out_of_files_passes(sandbox: &Sandbox) {
    let mut target = about_to_exec(sandbox);
    let intervals = Intervals::start(sandbox, &[], &["--pid", &target.pid()]);
    exec_without_files(sandbox, &mut target, &intervals.xprof);
    intervals.xprof.await_stderr(".json: Too many open files");
    limit_files(sandbox, &intervals.xprof, 1000);
    intervals.await_one_with("chain;_start;..;main;..;read");
}

/// Makes the pipe `full`, which takes nothing more, and runs xprof with `redirection`.
fn with_full_pipe(redirection: &str) -> String {
    let fill = "dd if=/dev/zero of=full bs=4096 oflag=nonblock 2>/dev/null";
    format!(r#"mkfifo full && exec 3<>full && {{ {fill}; exec "$@" {redirection}; }}"#)
}

fn an_unread_log_loses_no_recording(sandbox: &Sandbox) {
    let words = ["offcpu", "-o", "out.folded", "--", "sleep", "0.05"];
    sandbox
        .wrapped(&["sh", "-c", &with_full_pipe("2>full"), "sh"], &words)
        .finish()
        .expect_status(0);
    Folded::parse(&sandbox.read("out.folded")).under("sleep;_start");
}

fn an_unread_report_is_saved_elsewhere_and_a_signal_ends_it(sandbox: &Sandbox) {
    let words = ["offcpu", "--", "sleep", "0.05"];
    let xprof = sandbox.wrapped(&["sh", "-c", &with_full_pipe(">full"), "sh"], &words);
    let saved = || sandbox.files().into_iter().find(|name| name.starts_with("xprof-"));
    await_that("the recording is saved", || saved().is_some());
    xprof.signal(libc::SIGTERM);
    assert_contains(&xprof.finish().expect_status(128 + libc::SIGTERM).stderr, "draw it with");
    Folded::parse(&sandbox.xprof(&["report", &saved().unwrap()]).stdout).under("sleep;_start");
}
