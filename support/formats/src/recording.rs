//! The JSON recording, from which every other format can be made. docs/recording.md describes it.
//!
//! Every released version must stay readable. A change to the profile's serialised form needs a new
//! `VERSION`, a migration in `read`, and a fixture of the old form in `tests/fixtures`.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use xprof_core::{Failure, Profile};

use crate::input::{Input, unreadable};

const FORMAT: &str = "xprof";
const VERSION: u64 = 1;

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

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, &Recording { format: FORMAT, version: VERSION, profile })?;
    writeln!(out)
}

/// `name` is for messages.
pub fn read(input: Input<impl Read>, name: &str) -> Result<Profile, Failure> {
    let refuse = |why: String, fix: &str| Failure::new(format!("{name} {why}"), fix);
    let foreign = |why: &str| {
        refuse(
            why.into(),
            "give a file that xprof wrote with -o FILE.json, or the output of an xprof script",
        )
    };
    let damaged =
        |why: String| refuse(format!("is damaged: {why}"), "copy it again, or record anew");

    match input.start().trim_ascii_start() {
        [] => return Err(foreign("is empty")),
        [0x1f, 0x8b, ..] => {
            return Err(refuse("is compressed".into(), "zcat FILE | xprof report -"));
        }
        [b'{', ..] => {}
        _ => return Err(foreign("is not an xprof recording")),
    }
    let mut bytes = Vec::new();
    input.into_text().read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    let text = String::from_utf8_lossy(&bytes);

    let header: Header = serde_json::from_str(&text).map_err(|error| damaged(error.to_string()))?;
    match (header.format.as_deref(), header.version) {
        (Some(FORMAT), Some(VERSION)) => {}
        (Some(FORMAT), Some(newer)) if newer > VERSION => {
            let why = format!("has format version {newer}, and this xprof reads up to {VERSION}");
            return Err(refuse(why, "upgrade xprof"));
        }
        (Some(FORMAT), _) => return Err(damaged("it has no valid version".into())),
        _ => return Err(foreign("is JSON, but not an xprof recording")),
    }
    let profile: Profile =
        serde_json::from_str(&text).map_err(|error| damaged(error.to_string()))?;
    profile.validate().map_err(damaged)?;
    Ok(profile)
}
