//! From the files and folders that the user names to one profile: read, narrowed, merged and filtered.

mod converter;
mod file;
mod filter;
mod period;

use std::path::{Path, PathBuf};

pub use file::Capture;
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

type Take<'a> = &'a mut dyn FnMut(Capture) -> Result<(), Failure>;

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

    /// Gives `take` each file's profile, narrowed in time and named. Returns a name for them all.
    fn visit(&mut self, paths: &[&Path], take: Take) -> Result<String, Failure> {
        let listed = Vec::from_iter(paths.iter().map(|&path| recordings_in(path).ok_or(path)));
        let has_folder = listed.iter().any(Result::is_ok);
        let files = Vec::from_iter(
            listed.into_iter().flat_map(|it| it.unwrap_or_else(|path| vec![path.into()])),
        );
        let is_on_clock = self.filter.from.or(self.filter.to).is_some()
            && (has_folder || self.options.range.is_none());
        let range = self.options.range.take_if(|_| is_on_clock);
        let name = self.visit_files(paths, &files, is_on_clock, take);
        self.options.range = self.options.range.or(range);
        name
    }

    /// A file is read only when its turn comes, apart from the last where a clock time needs its date.
    fn visit_files(
        &mut self,
        paths: &[&Path],
        files: &[PathBuf],
        is_on_clock: bool,
        take: Take,
    ) -> Result<String, Failure> {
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
        let mut has_any = false;
        for (at, path) in files.iter().enumerate() {
            let ready = first.take().or_else(|| last.take_if(|_| at + 1 == files.len()));
            let Capture { name, profile, flaw } = ready.map_or_else(|| read(path), Ok)?;
            let part = match &period {
                Some(period) => period.part_of(profile).map_err(|failure| failure.about(&name))?,
                None => Some(profile),
            };
            let Some(profile) = part.map(|it| self.finisher.finish(it)) else { continue };
            take(Capture { name, profile, flaw })?;
            has_any = true;
        }
        match period.filter(|_| !has_any) {
            Some(period) => Err(period.is_empty_in(&name)),
            None => Ok(name),
        }
    }

    /// Gives `take` each file's profile, filtered.
    pub fn each(&mut self, paths: &[&Path], take: Take) -> Result<(), Failure> {
        let filter = self.filter;
        let filtered = &mut |Capture { name, profile, flaw }| {
            let whole = profile.total();
            let mut profile = filter::apply(profile, &name, filter)?;
            profile.notices.extend(filter::notice(&profile, whole, &name, filter));
            let profile = long_waits(profile, &name, filter)?;
            take(Capture { name, profile, flaw })
        };
        self.visit(paths, filtered).map(drop)
    }

    /// All the files as one profile.
    pub fn load(&mut self, paths: &[&Path]) -> Result<Loaded, Failure> {
        let (mut merger, mut flaws, mut intervals) = (None::<Merger>, Vec::new(), Vec::new());
        let (mut whole, filter) = (Nanos::ZERO, self.filter);
        let has_several = paths.len() > 1 || paths.iter().any(|it| it.is_dir());
        let name = self.visit(paths, &mut |Capture { name, profile, flaw }| {
            flaws.extend(flaw);
            whole += profile.total();
            let profile = filter::apply(profile, &name, filter)?;
            intervals.extend(has_several.then(|| Interval::of(&profile)));
            match &mut merger {
                Some(merger) => merger.add(&name, profile)?,
                None => merger = Some(Merger::new(&name, profile, memory::budget().profile())),
            }
            Ok(())
        })?;
        let mut profile = merger.expect("a visit that succeeds has given a profile").finish();
        profile.notices.extend(filter::notice(&profile, whole, &name, filter));
        let profile = long_waits(profile, &name, filter)?;
        let intervals =
            Option::<Vec<_>>::from_iter(intervals).filter(|it| it.len() > 1).unwrap_or_default();
        Ok(Loaded { name, profile, flaws, intervals })
    }
}

fn long_waits(profile: Profile, name: &str, filter: &Filter) -> Result<Profile, Failure> {
    match filter.min {
        Some(min) => xprof_analysis::at_least(profile, min).map_err(|failure| failure.about(name)),
        None => Ok(profile),
    }
}
