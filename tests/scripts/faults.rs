//! Each way in which dtrace fails gives its cause and its fix, and keeps what had been read.

use std::os::unix::process::CommandExt;
use std::thread::sleep;
use std::time::Duration;

use xprof_tests::{Folded, NOBODY, Outcome, Process, Sandbox, assert_contains, cases};

cases![Root:
    without_dtrace,
    without_privileges,
    each_refusal_of_dtrace_is_explained_and_the_command_is_not_run,
    a_resume_probe_that_never_fires_is_no_empty_success,
    output_that_is_cut_short_keeps_its_whole_records,
    drops_and_probe_errors_are_losses,
    a_hung_tracer_is_ended,
    a_second_interrupt_does_not_wait_for_it,
    a_tracer_that_does_not_stop_is_ended
];

/// Shell that prints the header of the script in `$2`, and the opening of the window.
const OPEN: &str =
    r##"sed -n 's/^	printf("\(#xprof.*\)\\n");/\1/p' "$2" | tr -d '\\'; echo '#opened 1000 1'"##;
/// One wait of 5 µs.
const WAIT: &str = r##"printf '%s\n' '#ready' '#began 700000007 "a\0" "a\0" 2 "\0"' 'kernel`nap+0x1' '#user' \
    'a`main' '#value 1 2000' '#ended 700000007 "a\0" "a\0" 2 "\0" 2000 7000 7000' '#tick 9000'"##;
const WAITED: &str = "a;main;nap_[k];[sleep] 5\n";

/// Runs xprof with the shell script `body` for its dtrace.
fn with_tracer(sandbox: &Sandbox, body: &str, arguments: &[&str]) -> Process {
    sandbox.write_program("dtrace", format!("#!/bin/sh\necho $$ >pid\n{body}\n"));
    let path = format!("PATH={}:/usr/bin:/bin", sandbox.path("").display());
    sandbox.wrapped(&["env", &path], &[&["offcpu", "--backend", "dtrace"], arguments].concat())
}

fn by_name(sandbox: &Sandbox, body: &str) -> Process {
    with_tracer(sandbox, body, &["--exec", &sandbox.unique_name()])
}

#[track_caller]
fn assert_failed_after_the_wait(sandbox: &Sandbox, outcome: Outcome, cause: &str) {
    let Outcome { stdout, stderr, .. } = outcome.expect_status(1);
    assert_eq!(stdout, WAITED);
    assert_contains(&stderr, &format!("xprof: {cause}\n  fix: "));
    assert_contains(&stderr, "the window ends at its last print");
    assert_eq!(sandbox.spawn(&["ps", "-p", sandbox.read("pid").trim()]).finish().status, 1);
}

fn without_dtrace(sandbox: &Sandbox) {
    let run = |words| sandbox.wrapped(&["env", "PATH=/nowhere"], words).finish();
    run(&["oncpu", "--backend", "dtrace", "--exec", "x"]).expect_refusal(1, "no dtrace on PATH");
    let doctor = run(&["doctor", "--backend", "dtrace"]).expect_status(1).stdout;
    assert_contains(&doctor, "FAILED  dtrace          there is no dtrace on PATH");
}

fn without_privileges(sandbox: &Sandbox) {
    let xprof = sandbox.copy(sandbox.xprof_path());
    sandbox.copy_as("/bin/sh".as_ref(), "dtrace");
    let mut command = sandbox.command(&[&*xprof, "oncpu", "--backend", "dtrace", "--exec", "x"]);
    command.uid(NOBODY).gid(NOBODY).env("PATH", sandbox.path(""));
    Process::spawn(command).finish().expect_refusal(1, "needs root privileges");
}

fn each_refusal_of_dtrace_is_explained_and_the_command_is_not_run(sandbox: &Sandbox) {
    let (start, compile) =
        ("dtrace: failed to initialize dtrace:", "dtrace: failed to compile script x: line 9:");
    for (said, cause) in [
        (format!("{start} DTrace device not available on system"), "modules are not loaded"),
        (format!("{start} DTrace requires additional privileges"), "needs root privileges"),
        (format!("{compile} probe description a:::b does not match any probes"), "is missing"),
        (format!("{compile} x is not a member of struct thread"), "does not accept the script"),
        ("dtrace: could not enable tracing: No space".into(), "could not enable tracing: No space"),
        ("Usage /usr/bin/dtrace [--help]".into(), "not SystemTap's script"),
        (String::new(), "ended without a word"),
    ] {
        let xprof =
            with_tracer(sandbox, &format!("echo '{said}' >&2; exit 1"), &["--", "touch", "ran"]);
        assert_contains(
            &xprof.finish().expect_refusal(125, cause).stderr,
            said.trim_start_matches("dtrace: "),
        );
        assert_eq!(sandbox.files(), ["dtrace", "pid"]);
    }
}

fn a_resume_probe_that_never_fires_is_no_empty_success(sandbox: &Sandbox) {
    let xprof = by_name(sandbox, &format!("{OPEN}; while echo '#tick 2000'; do sleep 0.01; done"));
    xprof.finish().expect_refusal(1, "sched:::on-cpu never fires");
}

fn output_that_is_cut_short_keeps_its_whole_records(sandbox: &Sandbox) {
    let cut = r#"printf '#ended 800000008 "b\\0" "b\\0" 2 "\\0" 2000 3000 30'"#;
    let xprof = by_name(sandbox, &format!("{OPEN}; {WAIT}; {cut}"));
    assert_failed_after_the_wait(sandbox, xprof.finish(), "dtrace's output is cut short");
    let abort = "processing aborted: Abort due to systemic unresponsiveness";
    let xprof = by_name(sandbox, &format!("{OPEN}; {WAIT}; echo dtrace: {abort} >&2; exit 1"));
    let cause = format!("DTrace gave up because the machine was too busy: {abort}");
    assert_failed_after_the_wait(sandbox, xprof.finish(), &cause);
}

fn drops_and_probe_errors_are_losses(sandbox: &Sandbox) {
    let error =
        "error on enabled probe ID 3 (ID 7: sched:::off-cpu): invalid address (0x0) in action #2";
    let said = format!(
        "printf 'dtrace: %s\\n' '1 drop on CPU 0' '20 aggregation drops on CPU 1' \
         '300 dynamic variable drops with non-empty dirty list' '{error}' '{error}' \
         'aggregation size lowered to 2m' >&2"
    );
    let end = "printf '%s\\n' '#closed 20000' '#all 2 8000' '#finished'";
    let outcome =
        by_name(sandbox, &format!("{OPEN}; {WAIT}; {said}; {end}")).finish().expect_status(0);
    assert_eq!(Folded::parse(&outcome.stdout).under("[lost];[sleep]"), 3.0);
    for part in
        ["321 records or variables", "2 times a probe failed", error, "lowered to 2m", "ran out of"]
    {
        assert_contains(&outcome.stderr, part);
    }
}

fn a_hung_tracer_is_ended(sandbox: &Sandbox) {
    let xprof = by_name(sandbox, &format!("{OPEN}; {WAIT}; kill -STOP $$; sleep 600"));
    let cause = "dtrace printed nothing for 20 s, so xprof ended it";
    assert_failed_after_the_wait(sandbox, xprof.finish(), cause);
}

fn a_second_interrupt_does_not_wait_for_it(sandbox: &Sandbox) {
    let xprof = by_name(sandbox, &format!("trap '' INT; {OPEN}; {WAIT}; sleep 600"));
    xprof.await_stderr("tracing");
    for _ in 0..2 {
        sleep(Duration::from_millis(400));
        xprof.signal(libc::SIGINT);
    }
    let cause = "dtrace was ended before it was done, because of a second interrupt";
    assert_failed_after_the_wait(sandbox, xprof.finish(), cause);
}

fn a_tracer_that_does_not_stop_is_ended(sandbox: &Sandbox) {
    let ticks = "until [ $told ]; do sleep 0.01; done; while echo '#tick 9000'; do :; done";
    let xprof = by_name(sandbox, &format!("trap told=1 INT; {OPEN}; {WAIT}; {ticks}"));
    xprof.await_stderr("tracing");
    xprof.signal(libc::SIGINT);
    let cause = "dtrace did not stop when told to, so xprof ended it";
    assert_failed_after_the_wait(sandbox, xprof.finish(), cause);
}
