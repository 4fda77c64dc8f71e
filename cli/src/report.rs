//! `xprof report`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use xprof_core::Failure;
use xprof_formats::recording;

use crate::output::Outputs;
use crate::{Error, args};

pub fn run(path: &Path, options: &args::Output) -> Result<u8, Error> {
    let outputs = Outputs::for_report(options)?;
    outputs.check()?;
    let profile = if path == "-" {
        if io::stdin().is_terminal() {
            return Err(Failure::new(
                "standard input is a terminal",
                "pipe a recording in, or name its file",
            )
            .into());
        }
        recording::read(io::stdin(), "standard input")?
    } else {
        let name = path.display().to_string();
        let cannot_open = |error| {
            Failure::new(
                format!("cannot open {name}: {error}"),
                "check the path and its permissions",
            )
        };
        recording::read(File::open(path).map_err(cannot_open)?, &name)?
    };
    outputs.suit(&profile.run.plan, profile.run.detail)?;
    outputs.write(&profile, &[])?;
    Ok(0)
}
