//! The intervals of `--every`. A thread writes them, so that neither a disk nor a debuginfod server
//! holds up the trace.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, UNIX_EPOCH};

use xprof_analysis::Merger;
use xprof_core::{Failure, Profile};
use xprof_formats::{Format, summary};
use xprof_host::memory;

use super::file::Manner;
use super::push::Push;
use super::sink::{cannot_write, how_to_draw, render};
use super::{Outputs, Place, ending_of, file};
use crate::message;
use crate::naming::Finisher;

/// With this many waiting to be written, further intervals are merged into one.
const MOST_UNWRITTEN: usize = 8;
/// Some notices hold numbers, so a long run can have ever more of them.
const MOST_TOLD: usize = 1000;
const MERGED: &str = "Writing fell behind, so this report covers several intervals.";

pub struct Intervals {
    /// Each with its size in bytes.
    profiles: Sender<(Profile, usize)>,
    unwritten: Arc<Unwritten>,
    /// The intervals for which the writer has had no room.
    held_back: Option<Merger>,
    writer: JoinHandle<Result<(), Failure>>,
}

#[derive(Default)]
struct Unwritten {
    profiles: AtomicUsize,
    bytes: AtomicUsize,
}

struct Writer {
    outputs: Outputs,
    finisher: Finisher,
    push: Option<Push>,
    keep: Option<usize>,
    /// The files of each interval, oldest first.
    written: VecDeque<Vec<PathBuf>>,
    told: Vec<String>,
    seen: u64,
    failed: u64,
}

/// With the interval's start, in UTC, before the format's ending.
fn stamped(path: &Path, start_unix_us: u64) -> PathBuf {
    let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_micros(start_unix_us));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, ending) = name.split_at(name.len() - ending_of(path).map_or(0, |it| it.1));
    path.with_file_name(format!("{stem}-{}{ending}", time.to_string().replace(['-', ':'], "")))
}

impl Outputs {
    fn files(&self) -> impl Iterator<Item = (&PathBuf, Format)> {
        self.list.iter().filter_map(|(place, format)| match place {
            Place::File(path) => Some((path, *format)),
            Place::Stdout | Place::DefaultRecording => None,
        })
    }

    /// Like `check`, for the longer names.
    pub fn check_intervals(&self) -> Result<(), Failure> {
        self.check()?;
        let check = |(path, _): (&PathBuf, _)| {
            file::check(&stamped(path, 0)).map_err(|it| cannot_write(path, &it))
        };
        self.files().try_for_each(check)
    }
}

impl Intervals {
    /// `told` are the notices that the user has seen.
    pub fn start(
        outputs: Outputs,
        finisher: Finisher,
        push: Option<Push>,
        keep: Option<u32>,
        told: Vec<String>,
    ) -> io::Result<Self> {
        let (profiles, to_write) = mpsc::channel();
        let unwritten = Arc::new(Unwritten::default());
        let left = unwritten.clone();
        let (keep, written) = (keep.map(|keep| keep as usize), VecDeque::new());
        let mut writer =
            Writer { outputs, finisher, push, keep, written, told, seen: 0, failed: 0 };
        let write_all = move || {
            for (profile, bytes) in to_write {
                writer.write(profile);
                left.bytes.fetch_sub(bytes, SeqCst);
                left.profiles.fetch_sub(1, SeqCst);
            }
            let failures = [writer.verdict().err(), writer.push.and_then(|it| it.finish().err())];
            message::all_but_last(failures.into_iter().flatten().collect())
        };
        Ok(Self {
            profiles,
            unwritten,
            held_back: None,
            writer: thread::Builder::new().spawn(write_all)?,
        })
    }

    /// It never waits.
    pub fn add(&mut self, mut profile: Profile) {
        let most_bytes = memory::budget().profile() / 2;
        let has_room = self.unwritten.profiles.load(SeqCst) < MOST_UNWRITTEN
            && self.unwritten.bytes.load(SeqCst) < most_bytes;
        match &mut self.held_back {
            Some(merger) => {
                profile.notices.push(MERGED.into());
                // Intervals of one trace can always be added.
                let _ = merger.add("", profile);
            }
            None if has_room => self.send(profile),
            None => self.held_back = Some(Merger::new("", profile, most_bytes)),
        }
        if has_room {
            self.send_held_back();
        }
    }

    fn send_held_back(&mut self) {
        self.held_back.take().into_iter().for_each(|merger| self.send(merger.finish()));
    }

    fn send(&self, profile: Profile) {
        let bytes = profile.bytes();
        self.unwritten.profiles.fetch_add(1, SeqCst);
        self.unwritten.bytes.fetch_add(bytes, SeqCst);
        // If the writer has ended, `finish` says so.
        let _ = self.profiles.send((profile, bytes));
    }

    pub fn finish(mut self) -> Result<(), Failure> {
        self.send_held_back();
        drop(self.profiles);
        self.writer
            .join()
            .unwrap_or_else(|_| Err(Failure::new("intervals were not written", "report this")))
    }
}

impl Writer {
    /// An interval that cannot be written does not end the trace: there may be room for the next.
    fn write(&mut self, profile: Profile) {
        let (profile, view) = (&self.finisher.finish(profile), &self.outputs.view);
        let (mut files, mut is_whole) = (Vec::new(), true);
        for (path, format) in self.outputs.files() {
            let path = stamped(path, profile.run.window.start_unix_us);
            let manner = Manner { readers: self.outputs.readers(), keeps_old: false };
            match file::write(&path, manner, |out| render(profile, format, view, out)) {
                Ok(()) => files.push(path),
                Err(error) => {
                    message::failure(&cannot_write(&path, &error));
                    is_whole = false;
                }
            }
        }
        if let Some(Err(failure)) = self.push.as_ref().map(|it| it.add(profile)) {
            message::failure(&failure);
        }
        self.seen += 1;
        self.failed += u64::from(!is_whole);
        // To rescue each would only fill another disk.
        if !is_whole && self.failed == 1 {
            let rescued = file::rescue(|out| Format::Recording.write(profile, view, out));
            rescued.iter().for_each(|path| message::line(&how_to_draw(path)));
        }
        if !files.is_empty() {
            let names = Vec::from_iter(files.iter().map(|path| path.display().to_string()));
            message::line(&format!(
                "wrote {}: {}",
                names.join(", "),
                summary::in_one_line(profile)
            ));
            self.written.push_back(files);
        }
        for notice in &profile.notices {
            if !self.told.contains(notice) {
                message::line(&format!("note: {notice}"));
                self.told.push(notice.clone());
            }
        }
        self.told.drain(..self.told.len().saturating_sub(MOST_TOLD));
        self.remove_oldest();
    }

    fn remove_oldest(&mut self) {
        let surplus = self.written.len().saturating_sub(self.keep.unwrap_or(0));
        for path in self.written.drain(..surplus).flatten().filter(|_| self.keep.is_some()) {
            // Another program may have carried it off.
            if let Some(error) =
                file::remove(&path).err().filter(|it| it.kind() != io::ErrorKind::NotFound)
            {
                message::line(&format!("note: cannot remove {}: {error}", path.display()));
            }
        }
    }

    fn verdict(&self) -> Result<(), Failure> {
        match self.failed {
            0 => Ok(()),
            failed => Err(Failure::new(
                format!(
                    "files are missing for {failed} of {}, as listed above",
                    xprof_core::counted(self.seen, "interval", "intervals")
                ),
                "make room, or lower --keep",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_goes_before_the_whole_ending() {
        for (path, expected) in [
            ("a.b/cpu.pb.gz", "a.b/cpu-19700102T000000.250Z.pb.gz"),
            ("é.Trace.JSON", "é-19700102T000000.250Z.Trace.JSON"),
            ("plain", "plain-19700102T000000.250Z"),
        ] {
            assert_eq!(stamped(path.as_ref(), 86_400_250_000), Path::new(expected));
        }
    }
}
