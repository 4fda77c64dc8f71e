//! Where the report goes. The formats themselves are tested on a fixture, in cli/tests.

use std::os::unix::fs::{FileTypeExt, symlink};

use xprof_tests::{Folded, Process, Sandbox, assert_contains, cases};

cases![
    Linux, Root, Able(Unwinding):
        devices_are_written_to_and_links_are_not_followed;
    Root, Able(Unwinding):
        a_recording_gives_the_same_outputs_later,
        a_recording_is_rescued_when_its_output_fails;
    Linux, Root, Able(EarlierStacks):
        a_terminal_gets_a_status_line_a_summary_and_a_recording,
        ctrl_c_on_a_terminal_ends_the_trace_and_the_command;
    Ebpf, Root: the_status_line_is_erased_before_other_lines;
    Root: a_slower_command_fails_the_comparison;
    Root: an_empty_trace_still_writes_every_format
];

fn a_recording_gives_the_same_outputs_later(sandbox: &Sandbox) {
    let outputs = ["-o", "live.svg", "-o", "live.folded", "-o", "live.json"];
    sandbox
        .xprof(&[&["wall"][..], &outputs, &["--", &sandbox.workload("shapes"), "signal"]].concat())
        .expect_status(0);
    sandbox
        .xprof(&[
            "report",
            "live.json",
            "-o",
            "later.svg",
            "-o",
            "later.folded",
            "-o",
            "later.json",
        ])
        .expect_status(0);
    for ending in ["svg", "folded", "json"] {
        assert!(
            sandbox.read(&format!("live.{ending}")) == sandbox.read(&format!("later.{ending}")),
            "{ending}"
        );
    }
    assert_contains(&sandbox.read("live.svg"), "<title>on_signal (");
}

/// script(1) provides the terminal, and copies what appears on it to stdout.
fn on_terminal(sandbox: &Sandbox, arguments: &[&str]) -> Process {
    let line = format!("stty cols 200 rows 50; exec {}", sandbox.xprof_words(arguments).join(" "));
    sandbox.spawn(&[
        "env",
        "--default-signal",
        "SHELL=/bin/sh",
        "script",
        "-qec",
        &line,
        "/dev/null",
    ])
}

fn a_terminal_gets_a_status_line_a_summary_and_a_recording(sandbox: &Sandbox) {
    let hung = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    std::fs::write(sandbox.path("xprof.json"), "older").unwrap();
    let screen = on_terminal(sandbox, &["offcpu", "--pid", &hung.pid(), "-d", "1s"])
        .finish()
        .expect_status(0)
        .stdout;
    for part in [
        " s, threads 1, stacks 0, lost 0",
        "1.00 s of off-CPU time in a window of 1.00 s, from 1 thread in 1 process.",
        "  sleep         1.00 s  100.0%          1     1.00 s",
        "user: read < main < ",
        "Whole stacks: 100.0% of the time. Nothing was lost.",
        "saved xprof.json",
        "Next: xprof ",
    ] {
        assert_contains(&screen, part);
    }
    assert_eq!(sandbox.read("xprof.json.old"), "older");
    Folded::parse(&sandbox.xprof(&["report", "xprof.json"]).stdout).under("main;read");
}

fn ctrl_c_on_a_terminal_ends_the_trace_and_the_command(sandbox: &Sandbox) {
    let mut terminal =
        on_terminal(sandbox, &["wall", "--", &sandbox.workload("chain"), "1", "wait"]);
    terminal.await_stdout("ready");
    terminal.await_stdout("threads 1");
    terminal.type_in("\x03");
    assert_contains(&terminal.finish().expect_status(128 + libc::SIGINT).stdout, "Whole stacks");
}

fn the_status_line_is_erased_before_other_lines(sandbox: &Sandbox) {
    let hung = sandbox.ready(&[&sandbox.workload("chain"), "1", "wait"]);
    let mut terminal =
        on_terminal(sandbox, &["wall", "--pid", &hung.pid(), "--every", "1s", "-d", "60s"]);
    terminal.await_stdout("wrote ");
    terminal.type_in("\x03");
    let screen = terminal.finish().expect_status(0).stdout;
    for line in screen.lines().filter_map(|line| Some(line.split_once("wrote ")?.0)) {
        let since_status = line.rsplit_once(", lost ").map(|it| it.1);
        assert!(since_status.is_none_or(|it| it.contains("\x1b[K")), "{screen:?}");
    }
    assert_contains(&screen, ", lost 0");
}

fn a_slower_command_fails_the_comparison(sandbox: &Sandbox) {
    for (file, seconds) in [("a.json", "0.1"), ("b.json", "2")] {
        sandbox.xprof(&["offcpu", "-o", file, "--", "sleep", seconds]).expect_status(0);
    }
    let said = sandbox.xprof(&["diff", "a.json", "b.json", "--fail-above", "50"]).expect_status(3);
    assert_contains(&said.stdout, "The total went from");
}

fn an_empty_trace_still_writes_every_format(sandbox: &Sandbox) {
    let report =
        sandbox.trace(&["wall", "--exec", &sandbox.unique_name(), "-d", "50ms", "-o", "out.svg"]);
    assert_eq!(report.total(), 0.0);
    assert_contains(&report.stderr, "No wall time was recorded");
    assert_contains(&sandbox.read("out.svg"), "Nothing was recorded");
}

fn a_recording_is_rescued_when_its_output_fails(sandbox: &Sandbox) {
    std::fs::create_dir(sandbox.path("doomed")).unwrap();
    let outcome = sandbox.xprof(&[
        "offcpu",
        "-o",
        "doomed/out.svg",
        "--",
        "sh",
        "-c",
        "rmdir doomed; sleep 0.05",
    ]);
    assert_contains(&outcome.expect_status(125).stderr, "cannot write doomed/out.svg");
    let [rescued] = &sandbox.files()[..] else { panic!("{:?}", sandbox.files()) };
    Folded::parse(&sandbox.xprof(&["report", rescued]).stdout).under("sleep;_start");
}

fn devices_are_written_to_and_links_are_not_followed(sandbox: &Sandbox) {
    std::fs::write(sandbox.path("precious"), "untouched").unwrap();
    symlink("precious", sandbox.path("out.folded")).unwrap();
    sandbox.run(&["mknod", "null", "c", "1", "3"]);
    sandbox
        .xprof(&["offcpu", "-o", "out.folded", "-o", "null", "--", "sleep", "0.05"])
        .expect_status(0);
    assert_eq!(sandbox.read("precious"), "untouched");
    Folded::parse(&sandbox.read("out.folded")).under("sleep;_start");
    assert!(sandbox.path("null").metadata().unwrap().file_type().is_char_device());
}
