//! `xprof report`.

use std::path::PathBuf;

use xprof_analysis::Merger;
use xprof_host::memory;

use crate::input::Loaded;
use crate::output::Outputs;
use crate::{Error, args, input, message};

pub fn run(args::Report { files, tags, reading, output }: &args::Report) -> Result<u8, Error> {
    let outputs = Outputs::for_report(output)?;
    outputs.check()?;
    let paths = Vec::from_iter(files.iter().map(PathBuf::as_path));
    let (mut merger, mut flaws) = (None::<Merger>, Vec::new());
    for loaded in input::load(&paths, reading, tags)? {
        let Loaded { name, profile, flaw } = loaded?;
        flaws.extend(flaw);
        match &mut merger {
            Some(merger) => merger.add(&name, &profile)?,
            None => merger = Some(Merger::new(&name, profile, memory::budget().profile())),
        }
    }
    let profile =
        merger.ok_or_else(|| Error::usage("there is nothing to report", "name a file"))?.finish();
    if let Some(note) = outputs.view.check_with(&profile)? {
        message::line(&format!("note: {note}"));
    }
    outputs.write(&profile, &[])?;
    message::all_but_last(flaws)?;
    Ok(0)
}
