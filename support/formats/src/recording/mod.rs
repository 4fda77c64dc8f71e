//! The JSON recording, from which every other format can be made. docs/formats.md describes it.
//!
//! Every released version must stay readable. The types in `tables` and `run` are the format, so the
//! profile can change without it. A change to them needs a new version, a migration in `read`, and a fixture
//! of the old form in `tests/fixtures`. A new field or table that readers may ignore needs none.

mod kinds;
mod reading;
mod run;
mod tables;
mod writing;

use std::io::{self, BufReader, Read, Write};

use serde::de::{DeserializeOwned, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use xprof_core::{Failure, Profile};

use crate::input::{Input, unreadable};

const FORMAT: &str = "xprof";
/// Each version only adds to the one before. So an older one migrates by taking each new field's default.
const VERSION: u64 = 3;

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<serde_json::Number>,
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(
        &mut *out,
        &writing::Written { format: FORMAT, version: VERSION, profile },
    )?;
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
fn parse<T: DeserializeOwned>(text: impl Read) -> serde_json::Result<T> {
    let mut values = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, text));
    let value = T::deserialize(&mut values)?;
    let mut has_second = false;
    drop(values.deserialize_any(NoteObject(&mut has_second)));
    let second = "a second object follows the first; give each recording as a file";
    if has_second { Err(serde_json::Error::custom(second)) } else { Ok(value) }
}

/// Notes that an object begins, and reads no further.
struct NoteObject<'a>(&'a mut bool);

impl<'de> Visitor<'de> for NoteObject<'_> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<(), A::Error> {
        *self.0 = true;
        Ok(())
    }
}

/// Whether the text begins as xprof writes it, and with a version that is known. Then nothing need be read twice.
fn is_as_written(text: &[u8]) -> bool {
    (1..=VERSION).any(|version| {
        text.starts_with(format!(r#"{{"format":"{FORMAT}","version":{version},"#).as_bytes())
    })
}

/// None if it is some other JSON. `name` is for messages.
pub fn read(input: Input, name: &str) -> Result<Option<Profile>, Failure> {
    let refuse = |why: String, fix: &str| Failure::new(format!("{name} {why}"), fix);
    let damaged =
        |why: String| refuse(format!("is damaged: {why}"), "copy it again, or record anew");

    let Some(beginning) = beginning(input.start()) else { return Ok(None) };
    // A recording names its format near its start, so other JSON is never parsed, and never called damaged.
    let compact =
        String::from_iter(String::from_utf8_lossy(input.start()).split_ascii_whitespace());
    if !compact.contains(&format!(r#""format":"{FORMAT}""#)) {
        return Ok(None);
    }
    let misread = |error: serde_json::Error| match error.is_io() {
        true => unreadable(name, &error.into()),
        false => damaged(error.to_string()),
    };
    let finish = |recording: tables::Recording| {
        let profile = Profile::from(recording);
        profile.validate().map(|()| Some(profile)).map_err(damaged)
    };
    let is_as_written = is_as_written(&input.start()[beginning..]);
    let mut text = input.into_utf8(beginning);
    if is_as_written {
        return finish(parse(text).map_err(misread)?);
    }
    let mut bytes = Vec::new();
    text.read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    let header: Header = parse(&bytes[..]).map_err(misread)?;
    if header.format.as_deref() != Some(FORMAT) {
        return Ok(None);
    }
    match header.version {
        Some(known) if known.as_u64().is_some_and(|it| (1..=VERSION).contains(&it)) => {}
        Some(newer) if newer.as_f64().is_some_and(|it| it > VERSION as f64) => {
            let why = format!(
                "is from a newer xprof: it has format version {newer}, and this one reads up to {VERSION}"
            );
            return Err(refuse(why, "upgrade xprof"));
        }
        _ => return Err(damaged("it has no valid version".into())),
    }
    finish(parse(&bytes[..]).map_err(misread)?)
}
