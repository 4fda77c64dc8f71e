//! Writes each output, and saves the recording elsewhere if one fails or stalls.

use std::io;
use std::path::PathBuf;

use xprof_core::{Failure, Profile};
use xprof_formats::{Comparison, Format, View, summary};

use super::file::{self, Manner};
use super::push::Push;
use super::sink::{FileSink, Sink, Stdout, cannot_write, how_to_draw, render};
use super::watch::Watch;
use super::{DEFAULT_RECORDING, Outputs, Place};
use crate::message;

/// What has come of writing so far.
#[derive(Default)]
struct Outcome<'a> {
    news: Vec<String>,
    failures: Vec<(&'a Place, Failure)>,
    /// The file that has the recording, as a shell needs it.
    recording: Option<String>,
}

impl Outputs {
    /// Refuses, before any work is done, an `-o` that could not be written.
    pub fn check(&self) -> Result<(), Failure> {
        self.list.iter().try_for_each(|(place, _)| match place {
            Place::File(path) => file::check(path).map_err(|error| cannot_write(path, &error)),
            Place::Stdout | Place::DefaultRecording => Ok(()),
        })
    }

    fn sink(&self, place: &Place) -> Box<dyn Sink> {
        let manner = |keeps_old| Manner { readers: self.readers(), keeps_old };
        match place {
            Place::Stdout => Box::new(Stdout),
            Place::File(path) => Box::new(FileSink { path: path.clone(), manner: manner(false) }),
            Place::DefaultRecording => {
                Box::new(FileSink { path: DEFAULT_RECORDING.into(), manner: manner(true) })
            }
        }
    }

    /// Writes the outputs that `may_stall`, or the others. A recording goes first: it takes no more memory,
    /// and all the rest can be made from it.
    fn write_some<'a>(
        &'a self,
        profile: &Profile,
        may_stall: bool,
        watch: &Watch,
        outcome: &mut Outcome<'a>,
    ) {
        let (recordings, others): (Vec<_>, Vec<_>) =
            self.list.iter().partition(|it| it.1 == Format::Recording);
        for (place, format) in recordings.into_iter().chain(others) {
            let Some(sink) = Some(self.sink(place)).filter(|it| it.may_stall() == may_stall) else {
                continue;
            };
            let view = View {
                saved_as: outcome.recording.clone().or(self.view.saved_as.clone()),
                ..self.view.clone()
            };
            match sink.take(
                &|width, out| render(profile, *format, &View { width, ..view.clone() }, out),
                watch,
            ) {
                Ok(said) => {
                    let file = place.path().filter(|_| *format == Format::Recording);
                    outcome.recording = file
                        .map(|it| message::quoted(&it.to_string_lossy()))
                        .or(outcome.recording.take());
                    outcome.news.extend(said);
                }
                Err(failure) => outcome.failures.push((place, failure)),
            }
        }
    }

    fn rescue(&self, profile: &Profile) -> io::Result<PathBuf> {
        file::rescue(|out| Format::Recording.write(profile, &self.view, out))
    }

    /// Writes every output that it can. `told` are the notices that the user has seen.
    pub fn write(&self, profile: &Profile, told: &[String]) -> Result<(), Failure> {
        let (mut outcome, watch) = (Outcome::default(), Watch::default());
        let rescue = || self.rescue(profile);
        self.write_some(profile, false, &watch, &mut outcome);
        let is_unsaved = self.is_trace && outcome.recording.is_none();
        // The summary's last line says what to do next, so nothing should follow it.
        if self.shows_summary() {
            outcome.news.drain(..).for_each(|line| message::line(&line));
        }
        let save = || is_unsaved.then(rescue)?.ok();
        watch.guard(save, || self.write_some(profile, true, &watch, &mut outcome));
        let Outcome { mut news, mut failures, recording } = outcome;
        if !self.shows_summary() {
            message::raw(&summary::brief(profile, &self.view, told));
        }
        let used =
            Format::ALL.iter().filter(|it| self.list.iter().any(|(_, format)| *format == it.0));
        let caveats = used.filter_map(|it| it.0.caveat(profile, &self.view));
        let caveats = caveats.chain(self.view.lacks_objects(profile).map(String::from));
        news.extend(caveats.map(|caveat| format!("note: {caveat}")));
        if !failures.is_empty() && recording.is_none() && self.is_trace {
            match rescue() {
                Ok(path) => {
                    news.push(how_to_draw(&path));
                    failures.retain(|(place, _)| **place != Place::DefaultRecording);
                }
                Err(error) => {
                    news.push(format!("the recording could not be saved elsewhere either: {error}"))
                }
            }
        }
        news.iter().for_each(|line| message::line(line));
        message::all_but_last(failures.into_iter().map(|(_, failure)| failure).collect())
    }

    /// After `write`. A trace that reaches no store, and has no recording among its outputs, is saved.
    pub fn push(&self, profile: &Profile, push: Push) -> Result<(), Failure> {
        push.add(profile).and_then(|()| push.finish()).inspect_err(|_| {
            if self.list.iter().all(|it| it.1 != Format::Recording) {
                self.rescue(profile).iter().for_each(|path| message::line(&how_to_draw(path)));
            }
        })
    }

    pub fn write_comparison(&self, comparison: &Comparison) -> Result<(), Failure> {
        if !self.shows_summary() {
            message::raw(&comparison.brief());
        }
        let mut failures = Vec::new();
        for (place, format) in &self.list {
            match self
                .sink(place)
                .take(&|width, out| comparison.write(*format, width, out), &Watch::default())
            {
                Ok(said) => said.iter().for_each(|line| message::line(line)),
                Err(failure) => failures.push(failure),
            }
        }
        message::all_but_last(failures)
    }
}
