//! Running xprof without privileges.

use std::io::Write;
use std::process::{Command, Stdio};

/// The status, stdout and stderr.
pub fn xprof(arguments: &[&str], input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xprof"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // xprof may refuse the input before it has read all of it.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub fn report_of(recording: &str, options: &[&str]) -> String {
    let (status, stdout, stderr) =
        xprof(&[&["report", "-"], options].concat(), recording.as_bytes());
    assert_eq!(status, 0, "{stderr}");
    stdout
}

pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("{part} is not next in:\n{text}")).1
    });
}
