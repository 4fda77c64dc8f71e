//! `xprof report`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use xprof_core::{Failure, Profile};
use xprof_formats::{Input, recording};

use crate::output::Outputs;
use crate::{Error, args};

pub fn run(path: &Path, options: &args::Output) -> Result<u8, Error> {
    let outputs = Outputs::for_report(options)?;
    outputs.check()?;
    let (profile, flaw) = if path == "-" {
        if io::stdin().is_terminal() {
            return Err(Failure::new(
                "standard input is a terminal",
                "pipe a recording in, or name its file",
            )
            .into());
        }
        read(io::stdin(), "standard input")?
    } else {
        let name = path.display().to_string();
        let cannot_open = |error| {
            Failure::new(
                format!("cannot open {name}: {error}"),
                "check the path and its permissions",
            )
        };
        read(File::open(path).map_err(cannot_open)?, &name)?
    };
    outputs.suit(&profile.run.plan, profile.run.detail)?;
    outputs.write(&profile, &[])?;
    flaw.map_or(Ok(0), |failure| Err(failure.into()))
}

/// The profile, and why it is not whole if it is not.
fn read(input: impl Read, name: &str) -> Result<(Profile, Option<Failure>), Failure> {
    let input = Input::open(input, name)?;
    if xprof_dtrace::recognises(input.start()) {
        return xprof_dtrace::read(input.into_text(), name);
    }
    if xprof_systemtap::recognises(input.start()) {
        return xprof_systemtap::read(input.into_text(), name);
    }
    Ok((recording::read(input, name)?, None))
}
