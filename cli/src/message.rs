//! Words for the user, on stderr. If stderr has gone, the report must still be written, so errors
//! are ignored here.

use std::io::{self, Write};

use xprof_core::Failure;
use xprof_formats::printable;

pub fn raw(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub fn line(text: &str) {
    raw(&(printable(text) + "\n"));
}

pub fn failure(failure: &Failure) {
    format!("xprof: {failure}").lines().for_each(line);
}

/// Tells of each failure but the last, which is the caller's to end with.
pub fn all_but_last(mut failures: Vec<Failure>) -> Result<(), Failure> {
    let last = failures.pop();
    failures.iter().for_each(failure);
    last.map_or(Ok(()), Err)
}

/// A word as a shell would need it.
pub fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
