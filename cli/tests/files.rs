//! The files that `xprof report` writes, and its memory.

#[cfg(target_os = "linux")]
mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

fn many_stacks(count: usize) -> String {
    (0..count).map(|at| format!("app;main;a{};b{};c{at} 5\n", at % 7, at % 100)).collect()
}

/// `xprof report`, after a line of the shell.
fn report_after(setting: &str, folder: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!(r#"{setting} && exec "$@""#),
        "-",
        env!("CARGO_BIN_EXE_xprof"),
        "report",
    ]);
    command.current_dir(folder).stderr(Stdio::null()).env_remove("DEBUGINFOD_URLS");
    command
}

#[test]
fn a_file_that_is_replaced_gets_no_more_readers() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.svg");
    fs::write(folder.path().join("in"), many_stacks(1)).unwrap();
    for (before, after) in
        [(None, 0o644), (Some(0o600), 0o600), (Some(0o640), 0o640), (Some(0o777), 0o644)]
    {
        before
            .iter()
            .for_each(|&mode| fs::set_permissions(&output, Permissions::from_mode(mode)).unwrap());
        let mut report = report_after("unset SUDO_UID; umask 022", folder.path());
        assert!(report.args(["in", "-o", "out.svg"]).status().unwrap().success());
        assert_eq!(output.metadata().unwrap().mode() & 0o777, after);
    }
}

#[test]
fn an_interrupted_report_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), many_stacks(30_000)).unwrap();
    let files = || Vec::from_iter(fs::read_dir(folder.path()).unwrap().flatten());
    let words = ["in", "-o", "out.trace.json"];
    // The kernel sends SIGXFSZ in the middle of the write.
    let status =
        report_after("ulimit -c 0 && ulimit -f 8", folder.path()).args(words).status().unwrap();
    assert_eq!((status.signal(), files().len()), (Some(libc::SIGXFSZ), 1));

    let mut report = report_after(":", folder.path()).args(words).spawn().unwrap();
    while files().len() == 1 {
        assert!(report.try_wait().unwrap().is_none());
    }
    // SAFETY: no memory is passed, and the child has not been reaped.
    unsafe { libc::kill(report.id() as i32, libc::SIGTERM) };
    assert_eq!((report.wait().unwrap().signal(), files().len()), (Some(libc::SIGTERM), 1));
}

#[cfg(target_os = "linux")]
#[test]
fn many_files_need_no_more_memory_than_their_stacks() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("r"),
        common::report_of(&many_stacks(10_000), &["--format", "json"]),
    )
    .unwrap();
    let output = report_after("ulimit -v 150000", folder.path()).args(["r"; 50]).output().unwrap();
    let folded = String::from_utf8(output.stdout).unwrap();
    assert_eq!((folded.lines().count(), common::total(&folded)), (10_000, 50 * 50_000));
}
