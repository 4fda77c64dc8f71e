//! When tracing cannot work: one message with the fix, and a launched command is never run.

use std::os::unix::process::CommandExt;

use xprof_tests::{NOBODY, Process, Sandbox, assert_contains, cases};

cases![
    Root: doctor_finds_this_machine_ready, an_unwritable_output_is_refused_first;
    Ebpf, Root:
        without_privileges,
        without_btf,
        on_an_old_kernel,
        an_old_version_number_alone_is_no_obstacle,
        under_lockdown,
        when_arming_fails_halfway,
        a_wrong_target_is_refused
];

const LAUNCH: [&str; 4] = ["wall", "--", "touch", "ran"];

fn doctor_finds_this_machine_ready(sandbox: &Sandbox) {
    assert_contains(&sandbox.xprof(&["doctor"]).expect_status(0).stdout, "ok      probes");
}

/// `run` starts xprof on a machine that has the fault `cause`.
#[track_caller]
fn assert_explained(sandbox: &Sandbox, cause: &str, run: impl Fn(&[&str]) -> Process) {
    run(&LAUNCH).finish().expect_refusal(125, cause);
    assert!(!sandbox.path("ran").exists());
    run(&["offcpu", "--exec", &sandbox.unique_name()]).finish().expect_refusal(1, cause);
    let doctor = run(&["doctor"]).finish().expect_status(1).stdout;
    assert_contains(&doctor, cause);
    assert_contains(&doctor, "fix: ");
}

fn without_privileges(sandbox: &Sandbox) {
    let xprof = sandbox.copy(sandbox.xprof_path());
    assert_explained(sandbox, "needs root privileges", |arguments| {
        let mut command = sandbox.command(&[&[&*xprof], arguments].concat());
        command.uid(NOBODY).gid(NOBODY);
        Process::spawn(command)
    });
}

fn without_btf(sandbox: &Sandbox) {
    assert_explained(sandbox, "(BTF) is missing", |arguments| {
        sandbox.wrapped(&Sandbox::WITHOUT_BTF, arguments)
    });
}

fn on_an_old_kernel(sandbox: &Sandbox) {
    let mut types = std::fs::read("/sys/kernel/btf/vmlinux").unwrap();
    let name = b"\0bpf_mem_alloc\0";
    let at = types.windows(name.len()).position(|it| it == name).unwrap();
    types[at + 1] = b'x';
    std::fs::write(sandbox.path("types"), types).unwrap();
    let script = r#"mount --bind types /sys/kernel/btf/vmlinux && exec "$@""#;
    assert_explained(
        sandbox,
        "too old for the eBPF backend: it lacks BPF's own allocator",
        |arguments| sandbox.wrapped(&["unshare", "--mount", "sh", "-c", script, "sh"], arguments),
    );
}

/// As on RHEL 9.
fn an_old_version_number_alone_is_no_obstacle(sandbox: &Sandbox) {
    let words = ["offcpu", "--", &sandbox.workload("chain"), "50"];
    let report = sandbox.start_wrapped(&["setarch", "--uname-2.6"], &words).finish();
    report.assert_napped("main;outer;middle;inner", "slept");
}

fn under_lockdown(sandbox: &Sandbox) {
    let script = r#"cd /sys/kernel && mount -t tmpfs none security &&
        echo 'none integrity [confidentiality]' >security/lockdown && cd "$OLDPWD" && exec "$@""#;
    assert_explained(sandbox, "locked down", |arguments| {
        sandbox.wrapped(&["unshare", "--mount", "sh", "-c", script, "sh"], arguments)
    });
}

/// Each limit on open files lets start-up get a little further, with the command already held.
fn when_arming_fails_halfway(sandbox: &Sandbox) {
    for limit in [12, 20, 24, 28] {
        let outcome = sandbox.wrapped(&["prlimit", &format!("--nofile={limit}")], &LAUNCH).finish();
        assert_contains(&outcome.expect_refusal(125, "could not").stderr, "ulimit -n");
        assert_eq!(sandbox.files(), [""; 0]);
    }
}

fn an_unwritable_output_is_refused_first(sandbox: &Sandbox) {
    std::fs::create_dir(sandbox.path("folder.svg")).unwrap();
    let too_long = format!("{}.svg", "x".repeat(300));
    let takes_no_files = if cfg!(target_os = "freebsd") { "/dev/out.svg" } else { "/proc/out.svg" };
    for output in ["missing/out.svg", "folder.svg", takes_no_files, &too_long] {
        sandbox
            .xprof(&["wall", "-o", output, "--", "touch", "ran"])
            .expect_refusal(125, "cannot write");
    }
    assert_eq!(sandbox.files(), ["folder.svg"]);
}

fn a_wrong_target_is_refused(sandbox: &Sandbox) {
    std::fs::write(sandbox.path("script"), "#!/bin/sh\n").unwrap();
    let crowd = sandbox.ready(&[&sandbox.workload("states"), "crowd", "1"]);
    let tasks = std::fs::read_dir(format!("/proc/{}/task", crowd.pid())).unwrap();
    let thread = tasks.last().unwrap().unwrap().file_name().into_string().unwrap();
    for (option, value, status, cause) in [
        ("--pid", "2147483647", 1, "no process with pid"),
        ("--pid", &thread, 1, "is a thread of process"),
        ("--binary", "no-such-program", 1, "nothing on PATH"),
        ("--binary", "./no-such-file", 1, "No such file"),
        ("--binary", "./script", 1, "not an ELF executable"),
        ("--cgroup", "/no/such/cgroup", 1, "not a version 2 cgroup"),
        ("--exec", "/usr/bin/no-such", 2, "not a path"),
    ] {
        sandbox.xprof(&["offcpu", option, value]).expect_refusal(status, cause);
    }
}
