//! From the files and folders that the user names to one profile: read, narrowed, merged and filtered.

mod ctf;
mod file;
mod filter;
mod period;

use std::path::{Path, PathBuf};

use period::Period;
use xprof_analysis::Merger;
use xprof_core::{Failure, Nanos, Profile};
use xprof_formats::Interval;
use xprof_host::memory;
use xprof_import::Options;

use crate::Error;
use crate::args::{Filter, Reading, Tags};
use crate::naming::Finisher;

pub struct Loaded {
    /// For messages.
    pub name: String,
    pub profile: Profile,
    /// Why it is not whole. The command then writes its report, and fails.
    pub flaws: Vec<Failure>,
    /// One for each file, if there are several and all have clock times.
    pub intervals: Vec<Interval>,
}

pub struct Reader<'a> {
    options: Options,
    filter: &'a Filter,
    finisher: Finisher,
}

/// The recordings in a folder, in the order of their names, which for intervals is that of their times.
/// None for anything else, such as a CTF trace.
fn recordings_in(folder: &Path) -> Option<Vec<PathBuf>> {
    let is_recording = |path: &PathBuf| crate::output::is_recording(path) && path.is_file();
    let entries = folder.read_dir().ok().filter(|_| !folder.join("metadata").exists())?;
    let mut files =
        Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(is_recording));
    files.sort();
    (!files.is_empty()).then_some(files)
}

impl<'a> Reader<'a> {
    /// `paths` are all that it will be given.
    pub fn new(
        paths: &[&Path],
        Reading { names, import, filter }: &'a Reading,
        tags: &Tags,
    ) -> Result<Self, Error> {
        if paths.iter().filter(|&&path| path == "-").count() > 1 {
            return Err(Error::usage(
                "standard input can be read only once",
                "name the other files",
            ));
        }
        let options = Options {
            event: import.event.clone(),
            unit: import.input_unit,
            range: period::within_each_file(filter)?,
            kallsyms: import.kallsyms.as_deref().map(file::kallsyms).transpose()?,
            blame: import.blame,
        };
        Ok(Self { options, filter, finisher: Finisher::new(names, tags, filter.no_idle)? })
    }

    /// A file is read only when its turn comes, apart from the last where a clock time needs its date.
    pub fn load(&mut self, paths: &[&Path]) -> Result<Loaded, Failure> {
        let listed = Vec::from_iter(paths.iter().map(|&path| recordings_in(path).ok_or(path)));
        let has_folder = listed.iter().any(Result::is_ok);
        let files = Vec::from_iter(
            listed.into_iter().flat_map(|it| it.unwrap_or_else(|path| vec![path.into()])),
        );
        let is_on_clock = self.filter.from.or(self.filter.to).is_some()
            && (has_folder || self.options.range.is_none());
        let range = self.options.range.take_if(|_| is_on_clock);
        let loaded = self.merge(paths, &files, is_on_clock);
        self.options.range = self.options.range.or(range);
        loaded
    }

    fn merge(
        &mut self,
        paths: &[&Path],
        files: &[PathBuf],
        is_on_clock: bool,
    ) -> Result<Loaded, Failure> {
        let read = |path: &PathBuf| file::load(path, &self.options);
        let (mut first, mut last, mut period) = (Some(read(&files[0])?), None, None);
        let name = match paths {
            [folder] if *folder != files[0] => folder.display().to_string(),
            [_] => first.as_ref().map(|it| it.name.clone()).unwrap_or_default(),
            _ => format!("{} files", files.len()),
        };
        if let Some(first) = first.as_ref().filter(|_| is_on_clock) {
            last = files[1..].last().map(read).transpose()?;
            period = Some(Period::new(self.filter, first, last.as_ref().unwrap_or(first))?);
        }
        let (mut merger, mut flaws, mut intervals) = (None::<Merger>, Vec::new(), Vec::new());
        let mut whole = Nanos::ZERO;
        for (at, path) in files.iter().enumerate() {
            let ready = first.take().or_else(|| last.take_if(|_| at + 1 == files.len()));
            let file::Capture { name, profile, flaw } = ready.map_or_else(|| read(path), Ok)?;
            let part = match &period {
                Some(period) => period.part_of(profile).map_err(|failure| failure.about(&name))?,
                None => Some(profile),
            };
            let Some(profile) = part.map(|it| self.finisher.finish(it)) else { continue };
            flaws.extend(flaw);
            whole += profile.total();
            let profile = filter::apply(profile, &name, self.filter)?;
            intervals.extend((files.len() > 1).then(|| Interval::of(&profile)));
            match &mut merger {
                Some(merger) => merger.add(&name, profile)?,
                None => merger = Some(Merger::new(&name, profile, memory::budget().profile())),
            }
        }
        let nothing = || {
            period.as_ref().map(|it| it.is_empty_in(&name)).expect("only a period leaves files out")
        };
        let mut profile = merger.ok_or_else(nothing)?.finish();
        profile.notices.extend(filter::notice(&profile, whole, &name, self.filter));
        if let Some(min) = self.filter.min {
            profile =
                xprof_analysis::at_least(profile, min).map_err(|failure| failure.about(&name))?;
        }
        let intervals =
            Option::<Vec<_>>::from_iter(intervals).filter(|it| it.len() > 1).unwrap_or_default();
        Ok(Loaded { name, profile, flaws, intervals })
    }
}
