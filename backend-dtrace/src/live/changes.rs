//! Follows what code each process has mapped, from the script's reports of forks, execs and mappings.
//!
//! The script numbers each state of a process's code, its *image*, and gives that number with every
//! stack. Image 0 is the state at the start. A report also has the number before it, so a dropped report
//! is noticed, and leaves frames without names rather than with wrong ones.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use xprof_core::{Nanos, Pid};
use xprof_host::machine;
use xprof_host::process::{self, CodeRegion};
use xprof_script_capture::Fields;
use xprof_symbols::{Mapping, Mappings, Source};

/// The numbers of a process's images go round after this.
pub const IMAGES: u32 = (1 << 15) - 1;
/// The script reports this many parts of a path below its mount point.
pub const PATH_PARTS: usize = 16;
/// The script's time of day is that of the last clock tick, and so may be earlier than a new file's.
const CLOCK_SLACK: Nanos = Nanos(20_000_000);
/// No stack comes later than this after its process has changed.
const REMEMBERED: Nanos = Nanos(60_000_000_000);

enum Action {
    /// The process is a new child of this one.
    Fork(Pid),
    Exec,
    Map {
        start: u64,
        length: u64,
        offset: u64,
        source: Source,
    },
    Exit,
}

pub struct Change {
    pid: Pid,
    /// The image that this follows, which for a fork is the parent's, and the new one.
    images: (u32, u32),
    unix_time: Nanos,
    action: Action,
}

/// A process's mappings as the kernel listed them, when the last applied change was that of `after`.
pub struct Snapshot {
    pid: Pid,
    after: Nanos,
    regions: Vec<CodeRegion>,
}

/// From a mount point and the names below it, last first. Without a mount point the path is not whole, and
/// stays relative so that nothing opens it.
fn path(fields: &mut Fields) -> Option<PathBuf> {
    let mut parts = Vec::from_iter(std::iter::from_fn(|| fields.bytes().map(OsString::from_vec)));
    parts.get_mut(1..)?.reverse();
    Some(parts.into_iter().filter(|part| !part.is_empty()).collect())
}

impl Change {
    pub fn parse(word: &str, mut fields: Fields) -> Option<Self> {
        let pid = Pid(fields.number()?);
        if word == "exit" {
            return Some(Self {
                pid,
                images: (0, 0),
                unix_time: Nanos::ZERO,
                action: Action::Exit,
            });
        }
        let (images, unix_time) = ((fields.number()?, fields.number()?), fields.time()?);
        let action = match word {
            "fork" => Action::Fork(Pid(fields.number()?)),
            "exec" => Action::Exec,
            _ => {
                let (start, length) = (fields.hex()?, fields.hex()?);
                let (offset, source) = match word {
                    "code" => (0, Source::Anonymous),
                    _ => {
                        let (offset, number) = (fields.hex()?, fields.hex()?);
                        (offset, Source::by_path(path(&mut fields)?, number))
                    }
                };
                Action::Map { start, length, offset, source }
            }
        };
        Some(Self { pid, images, unix_time, action })
    }

    fn starts_anew(&self) -> bool {
        matches!(self.action, Action::Fork(_) | Action::Exec)
    }

    fn hides(&self, region: &CodeRegion) -> bool {
        matches!(self.action, Action::Map { start, length, .. }
            if start < region.addresses.end && region.addresses.start < start.saturating_add(length))
    }
}

#[derive(Default)]
struct History {
    /// Each image, and the time in `Mappings` from which it holds. Oldest first.
    images: Vec<(u32, Nanos)>,
    exited: Option<Nanos>,
}

#[derive(Default)]
pub struct Changes {
    /// They wait so that a snapshot can be checked against them, and be inherited by the children in them.
    queued: Vec<Change>,
    histories: HashMap<Pid, History>,
    /// The time of the last one that was applied. No two have the same.
    latest: Nanos,
}

impl Changes {
    pub fn queue(&mut self, change: Change) {
        self.queued.push(change);
    }

    fn renewed(&self) -> HashSet<Pid> {
        self.queued.iter().filter(|it| it.starts_anew()).map(|it| it.pid).collect()
    }

    /// Reads the mappings of those processes whose start was not reported.
    pub fn snapshots(
        &self,
        pids: impl IntoIterator<Item = Pid>,
        mappings: &mut Mappings,
        read: impl Fn(Pid) -> Option<Vec<CodeRegion>>,
    ) -> Vec<Snapshot> {
        let (renewed, after) = (self.renewed(), self.latest);
        let wanted = |pid: &Pid| !renewed.contains(pid) && mappings.wants_snapshot(*pid, after);
        let snapshot = |pid| Some(Snapshot { pid, after, regions: read(pid)? });
        pids.into_iter().filter(wanted).filter_map(snapshot).collect()
    }

    /// All changes up to the reading of `snapshots` must have been queued.
    pub fn apply(&mut self, snapshots: Vec<Snapshot>, mappings: &mut Mappings) {
        let renewed = self.renewed();
        for Snapshot { pid, after, mut regions } in snapshots {
            let own = Vec::from_iter(self.queued.iter().filter(|it| it.pid == pid));
            regions.retain(|region| !own.iter().any(|change| change.hides(region)));
            if !renewed.contains(&pid) {
                mappings.add_regions(pid, after, &regions);
            }
        }
        let (now, unix_now) = (machine::now(), machine::unix_time(machine::now()));
        for change in std::mem::take(&mut self.queued) {
            let time = self.next_time(change.unix_time + CLOCK_SLACK + now - unix_now);
            self.apply_one(change, time, mappings);
        }
        self.forget_before(self.latest - REMEMBERED, mappings);
    }

    fn next_time(&mut self, earliest: Nanos) -> Nanos {
        self.latest = earliest.max(self.latest + Nanos(1));
        self.latest
    }

    fn image_of(&self, pid: Pid) -> u32 {
        self.histories.get(&pid).and_then(|it| it.images.last()).map_or(0, |last| last.0)
    }

    fn apply_one(&mut self, change: Change, time: Nanos, mappings: &mut Mappings) {
        let Change { pid, images: (before, image), action, .. } = change;
        // The script may have had no room to keep the new number.
        let is_numbered = image != 0;
        match action {
            Action::Exit => {
                self.histories.entry(pid).or_default().exited = Some(time);
                return mappings.main_thread_exited(pid);
            }
            Action::Fork(parent) if is_numbered && before == self.image_of(parent) => {
                mappings.fork(parent, pid, time)
            }
            Action::Exec if is_numbered => mappings.exec(pid, time),
            Action::Map { start, length, offset, source }
                if is_numbered && before == self.image_of(pid) =>
            {
                mappings.map(pid, Mapping::new(start, length, offset, source, time));
            }
            _ => mappings.lose_track_of(pid, time),
        }
        let history = self.histories.entry(pid).or_default();
        history.images.push((image, time));
        history.exited = None;
    }

    fn forget_before(&mut self, horizon: Nanos, mappings: &mut Mappings) {
        self.histories.retain(|_, History { images, exited }| {
            images.drain(..images.iter().rposition(|it| it.1 <= horizon).unwrap_or(0));
            exited.is_none_or(|exited| exited > horizon)
        });
        mappings.prune(horizon, horizon + REMEMBERED, process::is_running);
    }

    /// The time at which `mappings` has this image. An exiting process has lost its number.
    pub fn time_of(
        &mut self,
        pid: Pid,
        image: u32,
        is_exiting: bool,
        mappings: &mut Mappings,
    ) -> Nanos {
        let image = if is_exiting && image == 0 { self.image_of(pid) } else { image };
        let known =
            self.histories.get(&pid).and_then(|it| it.images.iter().rfind(|it| it.0 == image));
        if known.is_some() || image == 0 {
            return known.map_or(Nanos::ZERO, |known| known.1);
        }
        // Its report was dropped. A snapshot will serve the stacks that are still to come.
        let time = self.next_time(Nanos::ZERO);
        mappings.lose_track_of(pid, time);
        self.histories.entry(pid).or_default().images.push((image, time));
        time
    }
}
