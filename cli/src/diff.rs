//! `xprof diff`.

use xprof_formats::Comparison;

use crate::input::Reader;
use crate::output::Outputs;
use crate::{Error, args, message};

const GREW_TOO_MUCH: u8 = 3;

pub fn run(options: &args::Diff) -> Result<u8, Error> {
    let outputs = Outputs::for_diff(&options.output)?;
    outputs.check()?;
    let paths = [&*options.before, &*options.after];
    let mut reader = Reader::new(&paths, &options.reading, &Default::default())?;
    let loaded = [reader.load(&paths[..1])?, reader.load(&paths[1..])?];
    let (names, profiles) =
        ([0, 1].map(|at| &*loaded[at].name), [0, 1].map(|at| &loaded[at].profile));
    let [one, two] = profiles.map(|profile| outputs.view.check_with(profile));
    if let Some(note) = one?.or(two?) {
        message::line(&format!("note: {note}"));
    }
    let comparison = Comparison::new(names, profiles, options.normalize, &outputs.view)?;
    outputs.write_comparison(&comparison)?;
    let growth =
        options.fail_above.and_then(|limit| Some((comparison.growth_above(limit)?, limit)));
    if let Some((growth, limit)) = &growth {
        message::line(&format!("xprof: {growth}, which is above {limit}%"));
    }
    message::all_but_last(loaded.iter().flat_map(|it| it.flaws.clone()).collect())?;
    Ok(growth.map_or(0, |_| GREW_TOO_MUCH))
}
