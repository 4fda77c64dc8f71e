//! `xprof report`.

use std::path::{Path, PathBuf};

use crate::input::{Loaded, Reader};
use crate::output::Outputs;
use crate::{Error, args, message};

/// More files than this are not written out in a suggested command.
const MOST_NAMED_FILES: usize = 2;

pub fn run(args::Report { files, tags, reading, output }: &args::Report) -> Result<u8, Error> {
    let mut outputs = Outputs::for_report(output)?;
    outputs.check()?;
    let paths = Vec::from_iter(files.iter().map(PathBuf::as_path));
    let Loaded { profile, flaws, intervals, .. } =
        Reader::new(&paths, reading, tags)?.load(&paths)?;
    if let Some(note) = outputs.view.check_with(&profile)? {
        message::line(&format!("note: {note}"));
    }
    let name = |path: &&Path| match path.to_string_lossy() {
        name if name == "-" => "FILE".into(),
        name if name.starts_with('-') => message::quoted(&format!("./{name}")),
        name => message::quoted(&name),
    };
    let names = Vec::from_iter(paths.iter().map(name));
    outputs.view.saved_as =
        Some(if names.len() > MOST_NAMED_FILES { "FILE..".into() } else { names.join(" ") });
    outputs.view.intervals = intervals;
    outputs.write(&profile, &[])?;
    message::all_but_last(flaws)?;
    Ok(0)
}
