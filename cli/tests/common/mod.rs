//! Running xprof without privileges.

#![allow(dead_code, reason = "each test program uses some of these")]

use std::io::Write;
use std::process::{Command, Stdio};

/// The status, stdout and stderr.
pub fn xprof(arguments: &[&str], input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xprof"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.env_remove("DEBUGINFOD_URLS").spawn().unwrap();
    // xprof may refuse the input before it has read all of it.
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub fn report_of(recording: &str, options: &[&str]) -> String {
    let (status, stdout, stderr) =
        xprof(&[&["report", "-"], options].concat(), recording.as_bytes());
    assert_eq!(status, 0, "{stderr}");
    stdout
}

/// What is said on stderr beside the report.
pub fn notes_on(input: &str, options: &[&str]) -> String {
    let (status, _, stderr) = xprof(&[&["report", "-"], options].concat(), input.as_bytes());
    assert_eq!(status, 0, "{stderr}");
    stderr
}

#[track_caller]
pub fn assert_refused(input: impl AsRef<[u8]>, options: &[&str], cause: &str) {
    let (status, stdout, stderr) = xprof(&[&["report", "-"], options].concat(), input.as_ref());
    let is_explained = stderr.contains(cause) && stderr.contains("fix: ");
    assert!(status == 1 && stdout.is_empty() && is_explained, "{status}: {stderr}");
}

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

/// Of whole weights.
pub fn total(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// Runs `xprof COMMAND FILE.. OPTION..` on files named a, b and so on that hold `texts`.
pub fn on_files(command: &str, texts: &[&str], options: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let save = |(text, name): (&&str, char)| {
        let path = folder.path().join(name.to_string());
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let paths: Vec<String> = texts.iter().zip('a'..).map(save).collect();
    let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    let (status, stdout, stderr) = xprof(&[&[command], &paths[..], options].concat(), b"");
    let short = |text: String| text.replace(&format!("{}/", folder.path().display()), "");
    (status, short(stdout), short(stderr))
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("{part} is not next in:\n{text}")).1
    });
}

/// The same for text that is wrapped, or laid out in columns: any run of white space is one space.
#[track_caller]
pub fn assert_reads(text: &str, parts: &[&str]) {
    assert_in_order(&Vec::from_iter(text.split_whitespace()).join(" "), parts);
}

/// A script's output gives the same report after what mail does to any text, and as each of `others`.
pub fn assert_survives_mail(capture: &str, others: &[String]) {
    let expected = report_of(capture, &[]);
    let utf16 = format!("\u{feff}{capture}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let usual = [
        capture.replace('\n', "\r\n").into_bytes(),
        capture.replace('\n', " \n\n    ").into(),
        capture.trim_end().into(),
        utf16,
    ];
    for changed in usual.iter().map(Vec::as_slice).chain(others.iter().map(String::as_bytes)) {
        let (status, stdout, stderr) = xprof(&["report", "-"], changed);
        assert_eq!((status, stdout.as_str()), (0, expected.as_str()), "{stderr}");
        assert!(!stderr.contains("could not be read") && !stderr.contains(" said: "), "{stderr}");
    }
}
