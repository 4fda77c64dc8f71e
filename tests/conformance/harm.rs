//! A traced program and its neighbours fare as they do untraced, and nothing of theirs leaks.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use xprof_tests::{NOBODY, Sandbox, assert_contains, cases};

cases![
    Linux, Root: the_command_inherits_ignored_signals_and_no_others;
    Root: secrets_are_masked_and_files_are_private;
    Ebpf, Root:
        deleted_programs_free_their_space_and_keep_their_names,
        a_file_system_can_be_unmounted_during_the_trace,
        the_file_of_binary_is_not_held,
        a_perf_map_is_not_trusted_if_its_process_has_gone,
        reused_pids_are_other_processes
];

const NAMED: &str = "main;outer;middle;inner;inlined_helper";

/// Runs xprof with a small file system on `small`.
const WITH_SMALL_DISK: [&str; 6] = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    r#"mkdir small && mount -t tmpfs -o size=8m none small && exec "$@""#,
    "-",
];

fn deleted_programs_free_their_space_and_keep_their_names(sandbox: &Sandbox) {
    let mut bytes = fs::read(sandbox.built("chain-debug")).unwrap();
    bytes.resize(3 << 20, 0);
    sandbox.write_program("fat", bytes);
    let job = "for n in 1 2 3 4 5 6; do cp fat small/t$n && small/t$n 200 && rm small/t$n || exit 1; done";
    let report =
        sandbox.start_wrapped(&WITH_SMALL_DISK, &["offcpu", "--", "sh", "-c", job]).finish();
    for (number, slept) in (1..).zip(report.truth.brackets("slept")) {
        slept.assert_holds("its nap", report.napping(&format!("t{number};_start;..;{NAMED}")));
    }
}

fn a_file_system_can_be_unmounted_during_the_trace(sandbox: &Sandbox) {
    sandbox.copy_as(&sandbox.built("chain-static"), "static");
    let job = "cp static small/ && chroot small /static 200 && umount small";
    let report =
        sandbox.start_wrapped(&WITH_SMALL_DISK, &["offcpu", "--", "sh", "-c", job]).finish();
    report.assert_napped("static;_start;..;main;outer;middle;inner", "slept");
}

fn the_file_of_binary_is_not_held(sandbox: &Sandbox) {
    sandbox.copy_as(&sandbox.built("chain-static"), "static");
    let fill = ["sh", "-c", r#"cp static small/ && exec "$@""#, "sh"];
    let job = "small/static 200 && ./static 100 >/dev/null && umount small";
    let words = ["offcpu", "--binary", "small/static", "--", "sh", "-c", job];
    let report = sandbox.start_wrapped(&[&WITH_SMALL_DISK[..], &fill].concat(), &words).finish();
    report.assert_napped("main;outer;middle;inner", "slept");
}

fn the_command_inherits_ignored_signals_and_no_others(sandbox: &Sandbox) {
    let show = ["grep", "^Sig[IB]", "/proc/self/status"];
    for traps in [":", "trap '' PIPE", "trap '' INT HUP TERM XFSZ"] {
        let script = format!(r#"{traps}; exec "$@""#);
        let wrapper = ["sh", "-c", &script, "sh"];
        let traced = sandbox.start_wrapped(&wrapper, &[&["offcpu", "--"][..], &show].concat());
        assert_eq!(
            traced.finish().truth.0,
            sandbox.run(&[&wrapper[..], &show].concat()),
            "{traps}"
        );
    }
}

fn secrets_are_masked_and_files_are_private(sandbox: &Sandbox) {
    let names =
        ["a.json", "a.html", "a.svg", "a.csv", "a.speedscope.json", "a.trace.json", "a.pb.gz"];
    let outputs = names.into_iter().flat_map(|name| ["-o", name]);
    let command = ["--", "env", "PGPASSWORD=hunter2", "URL=https://me:hunter2@db", "sleep", "0.05"];
    let words = Vec::from_iter(["offcpu"].into_iter().chain(outputs).chain(command));
    let permissive = ["sh", "-c", r#"umask 0 && exec "$@""#, "sh"];
    let said = sandbox.wrapped(&permissive, &words).finish().expect_status(0).stderr;
    assert_contains(&said, "env 'PGPASSWORD=***' 'URL=https://me:***@db' sleep 0.05");
    for name in names {
        assert_eq!(sandbox.path(name).metadata().unwrap().mode() & 0o777, 0o600, "{name}");
    }
    let texts = names[..6].iter().map(|name| sandbox.read(name)).chain([said]);
    assert_eq!(texts.filter(|text| text.contains("hunter2")).count(), 0);
}

/// Its user is then unknown, so anybody could have planted the file.
fn a_perf_map_is_not_trusted_if_its_process_has_gone(sandbox: &Sandbox) {
    let script = format!("echo begun; read line; {} jit 0", &*sandbox.workload("shapes"));
    for (owner, frame) in [(0, "JS:*compiled app.js:7"), (NOBODY, "[jit]+*")] {
        let mut trace = sandbox.start(&[
            "offcpu",
            "--",
            "sh",
            "-c",
            &format!("{script}; echo gone; read line"),
        ]);
        trace.process.await_stdout("begun");
        trace.process.signal(libc::SIGSTOP);
        trace.process.go();
        let map = format!("/tmp/perf-{}.map", trace.process.await_stdout("gone").sum("pid"));
        chown(&map, Some(owner), None).unwrap();
        fs::set_permissions(&map, Permissions::from_mode(0o644)).unwrap();
        trace.process.signal(libc::SIGCONT);
        trace.process.go();
        let report = trace.finish();
        fs::remove_file(map).unwrap();
        report.under(&format!("main;enter_jit;{frame};doze"));
    }
}

fn reused_pids_are_other_processes(sandbox: &Sandbox) {
    let own_pids = ["unshare", "--pid", "--fork", "--mount-proc"];
    let job = "for n in 1 2 3 4 5 6 7 8 9; do echo 999 >/proc/sys/kernel/ns_last_pid; sleep 0.01; done; :";
    let report = sandbox.start_wrapped(&own_pids, &["offcpu", "--", "sh", "-c", job]).finish();
    assert_contains(&report.stderr, "from 10 threads in 10 processes");
    // xprof's own threads may take that pid first.
    assert!(report.again(sandbox, &["--group-by", "pid"]).roots().len() < 10);
}
