//! Launching commands, stopping, and exit statuses.

use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::Duration;

use xprof_tests::{
    Folded, MS, NOBODY, Sandbox, Truth, assert_contains, await_asleep, await_that, by_system,
    cases, is_emulated, stub,
};

cases![
    Root:
        a_failing_command_keeps_its_report_and_its_status,
        a_command_that_cannot_run_gives_126_or_127,
        arguments_arrive_intact,
        the_duration_ends_the_command_with_status_0;
    Linux, Root: the_command_inherits_nothing_of_xprof;
    Root, Able(Unwinding):
        the_commands_output_stays_out_of_the_report,
        repeated_interrupts_leave_no_partial_file,
        under_sudo_the_user_runs_the_command_and_owns_the_output;
    Root, Able(EarlierStacks):
        a_signal_reaches_the_command_after_the_window_closes,
        each_stop_signal_gives_the_report;
    Root, Able(EarlierStacks), Able(NoCompiler): an_interrupt_at_any_moment_gives_a_whole_report
];

fn a_failing_command_keeps_its_report_and_its_status(sandbox: &Sandbox) {
    for (ending, status) in [("exit 7", 7), ("kill -KILL $$", 137)] {
        let script = format!("sleep 0.05; {ending}");
        sandbox
            .start(&["offcpu", "--", "sh", "-c", &script])
            .finish_with(status)
            .under("sleep;..;[sleep]");
    }
}

fn a_command_that_cannot_run_gives_126_or_127(sandbox: &Sandbox) {
    for (command, status) in [("no-such-command", 127), ("/etc/passwd", 126)] {
        let outcome =
            sandbox.xprof(&["wall", "-o", "out.svg", "--", command]).expect_status(status);
        assert_contains(&outcome.stderr, &format!("cannot run {command}"));
        assert_eq!(sandbox.files(), [""; 0]);
    }
}

fn arguments_arrive_intact(sandbox: &Sandbox) {
    let report = sandbox.trace(&["oncpu", "--", "printf", "<%s>", "a b", "", "'\"$x*", "--", "-o"]);
    assert_eq!(report.truth.0, "<a b><><'\"$x*><--><-o>");
}

fn the_command_inherits_nothing_of_xprof(sandbox: &Sandbox) {
    let script = "trap '' INT; ulimit -Sn 200; exec \"$@\"";
    let look = [
        "sh",
        "-c",
        "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n; umask; env",
    ];
    let wrapper = ["sh", "-c", script, "sh"];
    let traced = sandbox.start_wrapped(&wrapper, &[&["wall", "--"][..], &look].concat()).finish();
    assert_eq!(traced.truth.0, sandbox.run(&[&wrapper[..], &look].concat()));
}

fn the_commands_output_stays_out_of_the_report(sandbox: &Sandbox) {
    let outcome =
        sandbox.xprof(&["offcpu", "--", &sandbox.workload("chain"), "200"]).expect_status(0);
    let folded = Folded::parse(&outcome.stdout);
    let slept = Truth(outcome.stderr.clone()).bracket("slept").in_microseconds(folded.0.len());
    slept.assert_holds("microseconds", folded.napping("inner"));
    assert_eq!(outcome.stderr.lines().filter(|line| line.starts_with("tracing")).count(), 1);
}

fn the_duration_ends_the_command_with_status_0(sandbox: &Sandbox) {
    let script = "trap 'echo terminated; kill $!; exit 9' TERM; sleep 600 & wait";
    let report = sandbox.trace(&["offcpu", "-d", "1", "--", "sh", "-c", script]);
    assert_eq!((report.truth.0.as_str(), report.window()), ("terminated\n", 1000.0 * MS));
}

fn a_signal_reaches_the_command_after_the_window_closes(sandbox: &Sandbox) {
    let trace = sandbox.start(&["offcpu", "--", &sandbox.workload("chain"), "1", "wait"]);
    let pid = trace.process.await_stdout("\n").sum("ready").to_string();
    await_asleep(&pid);
    trace.process.signal(libc::SIGTERM);
    trace.finish_with(128 + libc::SIGTERM).under(&format!("main;{}", stub("read")));
}

fn each_stop_signal_gives_the_report(sandbox: &Sandbox) {
    let hung = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let trace = sandbox.start_wrapped(
            &["env", by_system("--default-signal", "--")],
            &["offcpu", "--pid", &hung.pid()],
        );
        trace.process.signal(signal);
        let report = trace.finish();
        assert_eq!(report.under(&format!("main;{}", stub("read"))), report.window());
    }
}

/// Until a program has installed its handlers, nothing can protect it.
fn await_handler(process: &xprof_tests::Process) {
    let caught = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() >> (libc::SIGINT - 1) & 1 == 1
    };
    await_that("it handles SIGINT", caught);
}

fn an_interrupt_at_any_moment_gives_a_whole_report(sandbox: &Sandbox) {
    let hung = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    for delay in [0, 20, 60, 120, 200, 280, 350] {
        let name = format!("{delay}.json");
        let xprof =
            sandbox.spawn_xprof(&["wall", "--pid", &hung.pid(), "-d", "100ms", "-o", &name]);
        await_handler(&xprof);
        sleep(Duration::from_millis(delay));
        xprof.signal(libc::SIGINT);
        xprof.finish().expect_status(0);
        Folded::parse(&sandbox.xprof(&["report", &name, "--unit", "ns"]).stdout)
            .under(&format!("main;{}", stub("read")));
    }
}

fn repeated_interrupts_leave_no_partial_file(sandbox: &Sandbox) {
    let paths = sandbox.workload("paths");
    for (interrupts, must_exist) in [(2, true), (6, false)] {
        let name = format!("{interrupts}.svg");
        let xprof = sandbox.spawn_xprof(&["offcpu", "--exec", &paths.name, "-o", &name]);
        xprof.await_stderr("tracing");
        // Enough stacks that the report takes a while. An emulated SystemTap unwinds about 60 a second.
        sandbox.run(&[&paths, if is_emulated() { "1500" } else { "15000" }]);
        for _ in 0..interrupts {
            xprof.signal(libc::SIGINT);
            sleep(Duration::from_millis(260));
        }
        xprof.finish();
        if must_exist || sandbox.path(&name).exists() {
            assert!(sandbox.read(&name).trim_end().ends_with("</svg>"));
        }
        assert!(sandbox.files().iter().all(|file| !file.starts_with('.')), "{:?}", sandbox.files());
    }
}

fn under_sudo_the_user_runs_the_command_and_owns_the_output(sandbox: &Sandbox) {
    let sudo = ["env", &format!("SUDO_UID={NOBODY}"), &format!("SUDO_GID={NOBODY}")];
    let who = ["--", "sh", "-c", "id -u; id -g; id -G; sleep 0.05"];
    let report = sandbox.start_wrapped(&sudo, &[&["offcpu"][..], &who].concat()).finish();
    // FreeBSD 15 does not list the effective group among the others.
    let ids =
        Vec::from_iter(report.truth.0.split_whitespace().map(|id| id.parse::<u32>().unwrap()));
    let may_omit = cfg!(target_os = "freebsd");
    assert!(ids == [NOBODY; 3] || may_omit && ids == [NOBODY; 2], "{ids:?}");
    report.under("sleep;_start");
    let file = sandbox.path(&report.recording_file).metadata().unwrap();
    assert_eq!((file.uid(), file.gid(), file.mode() & 0o600), (NOBODY, NOBODY, 0o600));
    let report =
        sandbox.start_wrapped(&sudo, &[&["offcpu", "--as-root"][..], &who].concat()).finish();
    assert!(report.truth.0.starts_with("0\n"));
}
