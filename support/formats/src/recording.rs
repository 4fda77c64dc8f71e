//! The JSON recording, from which every other format can be made. docs/recording.md describes it.
//!
//! Every released version must stay readable. A change to the profile's serialised form needs a new
//! version, a migration in `read`, and a fixture of the old form in `tests/fixtures`.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xprof_core::{Failure, LossKind, Profile};

use crate::input::{Input, unreadable};

const FORMAT: &str = "xprof";
/// Version 2 only adds to version 1.
const NEWEST: u64 = 2;

#[derive(Serialize)]
struct Recording<'a> {
    format: &'a str,
    version: u64,
    #[serde(flatten)]
    profile: &'a Profile,
}

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

/// In the oldest version that can hold it, which more readers know.
pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let is_cut = profile.losses.iter().any(|loss| loss.kind == LossKind::Timeless);
    let version = if profile.run.source.is_import() || is_cut { 2 } else { 1 };
    serde_json::to_writer(&mut *out, &Recording { format: FORMAT, version, profile })?;
    writeln!(out)
}

/// Where a JSON object begins, below what a shell or a person may have put above it.
fn beginning(start: &[u8]) -> Option<usize> {
    const MOST_LINES_ABOVE: usize = 20;
    let lines = start.split_inclusive(|&byte| byte == b'\n');
    let starts = lines.scan(0, |at, line| Some(std::mem::replace(at, *at + line.len())));
    starts.take(MOST_LINES_ABOVE).find(|&at| {
        let inside = start[at..].trim_ascii_start().strip_prefix(b"{");
        inside.is_some_and(|it| matches!(it.trim_ascii_start(), [] | [b'"' | b'}', ..]))
    })
}

pub fn recognises(start: &[u8]) -> bool {
    beginning(start).is_some()
}

/// What follows the object is a shell's too, unless it is another object.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().ok_or("it is empty")?.map_err(|error| error.to_string())?;
    match text[values.byte_offset()..].trim_start().starts_with('{') {
        true => Err("a second object follows the first; give each recording as a file".into()),
        false => Ok(value),
    }
}

/// None if it is some other JSON. `name` is for messages.
pub fn read(input: Input, name: &str) -> Result<Option<Profile>, Failure> {
    let refuse = |why: String, fix: &str| Failure::new(format!("{name} {why}"), fix);
    let damaged =
        |why: String| refuse(format!("is damaged: {why}"), "copy it again, or record anew");

    let Some(beginning) = beginning(input.start()) else { return Ok(None) };
    // A recording names its format first, so other JSON need not be read to its end.
    if !input.is_all_in_start() && !String::from_utf8_lossy(input.start()).contains(FORMAT) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    input.into_text().read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    let text = String::from_utf8_lossy(&bytes[beginning..]);

    let header: Header = parse(&text).map_err(damaged)?;
    match (header.format.as_deref(), header.version) {
        (Some(FORMAT), Some(1..=NEWEST)) => {}
        (Some(FORMAT), Some(newer @ 1..)) => {
            let why = format!("has format version {newer}, and this xprof reads up to {NEWEST}");
            return Err(refuse(why, "upgrade xprof"));
        }
        (Some(FORMAT), _) => return Err(damaged("it has no valid version".into())),
        _ => return Ok(None),
    }
    let profile: Profile = parse(&text).map_err(damaged)?;
    profile.validate().map_err(damaged)?;
    Ok(Some(profile))
}
