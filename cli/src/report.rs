//! `xprof report`.

use std::path::{Path, PathBuf};

use crate::input::{Capture, Loaded, Reader};
use crate::output::Outputs;
use crate::output::push::{Destination, Push};
use crate::{Error, args, message};

/// More files than this are not written out in a suggested command.
const MOST_NAMED_FILES: usize = 2;

/// Each file is a profile of its own, so that intervals keep their times. The first that does not arrive ends it.
fn push_each(mut reader: Reader, paths: &[&Path], push: Push) -> Result<u8, Error> {
    let mut flaws = Vec::new();
    reader.each(paths, &mut |Capture { name, profile, flaw }| {
        flaws.extend(flaw);
        profile.notices.iter().for_each(|notice| message::line(&format!("note: {name}: {notice}")));
        push.add(&profile).and_then(|()| push.drain()).map(drop).map_err(|it| it.about(&name))
    })?;
    push.finish()?;
    message::all_but_last(flaws)?;
    Ok(0)
}

pub fn run(
    args::Report { files, push, tags, reading, output }: &args::Report,
) -> Result<u8, Error> {
    let paths = Vec::from_iter(files.iter().map(PathBuf::as_path));
    if let Some(store) = Destination::of(push)? {
        return push_each(Reader::new(&paths, reading, tags)?, &paths, store.start()?);
    }
    let mut outputs = Outputs::for_report(output)?;
    outputs.check()?;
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
