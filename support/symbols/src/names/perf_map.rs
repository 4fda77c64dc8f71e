//! `/tmp/perf-PID.map`, in which a JIT names its code: lines of `START SIZE name`, in hex.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use xprof_core::{Frame, FrameKind, Nanos, Tid};
use xprof_host::loaders::{Lane, Loaders};
use xprof_host::root::Root;
use xprof_host::{machine, patience, process};

use crate::Moment;
use crate::allowance::{self, Claim};
use crate::files::root_of;

const LARGEST_MAP: u64 = 256 << 20;
const LONGEST_LINE: usize = 4096;
/// Beside its name.
const ENTRY_BYTES: usize = 96;
/// File times and process start times both come from coarse clocks.
const CLOCK_SLACK: Duration = Duration::from_secs(1);
/// While new generated code is seen, the map is read this often.
const FOLLOW_EVERY: Duration = Duration::from_millis(20);
/// If this many bytes at the end of the copy are still in the file, the file has only grown.
const OVERLAP: usize = 256;
/// Of forks of forks.
const MOST_GENERATIONS: u8 = 4;

/// What tells the process's own map from others.
#[derive(Clone)]
struct Whose {
    path: PathBuf,
    /// None if the process had gone.
    owner: Option<u32>,
    started: SystemTime,
    /// The identity of its root, if that is not xprof's.
    foreign_root: Option<(u64, u64)>,
    /// The map of the parent whose code it has inherited.
    inherited: Option<PerfMapFile>,
}

/// A part of a map's text.
struct Piece {
    text: Vec<u8>,
    _claim: Claim,
}

#[derive(Default)]
struct Followed {
    whose: Option<Whose>,
    pieces: Vec<Arc<Piece>>,
    is_reading: bool,
    last_read: Option<Instant>,
}

/// A process's map. xprof keeps a copy, since the file or its container may go with the process. A JIT
/// names its code before it runs it, so the copy is extended whenever new code has been seen.
#[derive(Clone)]
pub struct PerfMapFile {
    moment: Moment,
    since: Nanos,
    /// How many forks lie between this process and the one whose frames are to be named.
    generation: u8,
    followed: Arc<Mutex<Followed>>,
    is_stale: Arc<AtomicBool>,
}

impl Whose {
    fn of(&PerfMapFile { moment, since, generation, .. }: &PerfMapFile) -> Self {
        let parent = process::forked_from(moment.pid).filter(|_| generation < MOST_GENERATIONS);
        let inherited = parent.map(|pid| PerfMapFile {
            generation: generation + 1,
            ..PerfMapFile::new(Moment { pid, tid: Tid(pid.0), ..moment }, Nanos::ZERO)
        });
        let status = process::status(moment.tid);
        let pid = status.as_ref().map_or(moment.pid, |status| status.inner_pid);
        let started = process::start_time(moment.pid);
        let started = started.or((since > Nanos::ZERO).then(|| machine::unix_time(since)));
        let identity = |root: Option<Root>| root?.identity().ok();
        Self {
            path: format!("/tmp/perf-{pid}.map").into(),
            owner: status.map(|status| status.effective_uid),
            started: SystemTime::UNIX_EPOCH + started.unwrap_or_default().into(),
            foreign_root: identity(root_of(moment).ok())
                .filter(|&it| Some(it) != identity(Root::own().ok())),
            inherited,
        }
    }

    /// Not a file that another user planted, or that an earlier holder of the pid left behind. If the
    /// process's user is not known, only root's file is trusted.
    fn open(&self, moment: Moment) -> Option<File> {
        let root = match self.foreign_root {
            None => Root::own().ok()?,
            wanted => root_of(moment).ok().filter(|root| root.identity().ok() == wanted)?,
        };
        let file = root.open_directly(&self.path).ok()?;
        let meta = file.metadata().ok()?;
        let is_trusted = meta.uid() == 0 || self.owner == Some(meta.uid());
        (is_trusted && meta.modified().ok()? + CLOCK_SLACK >= self.started).then_some(file)
    }
}

/// Adds what the file has gained to `pieces`, or starts them afresh if it has been rewritten.
fn extend(pieces: &mut Vec<Arc<Piece>>, mut file: File) -> Option<()> {
    let length = |pieces: &[Arc<Piece>]| pieces.iter().map(|it| it.text.len() as u64).sum::<u64>();
    let is_continued = pieces.last().is_some_and(|last| {
        let end = &last.text[last.text.len().saturating_sub(OVERLAP)..];
        let mut now = vec![0; end.len()];
        file.read_exact_at(&mut now, length(pieces) - end.len() as u64).is_ok() && now == end
    });
    if !is_continued {
        pieces.clear();
    }
    let (from, claim) = (length(pieces), Claim::default());
    // The rest of the budget is for its entries, and for other files.
    let most = LARGEST_MAP.saturating_sub(from).min(allowance::left() as u64 / 4);
    let wanted = file.metadata().ok()?.len().saturating_sub(from).min(most);
    claim.grow(wanted).then_some(())?;
    let mut text = Vec::with_capacity(wanted as usize);
    // What was read before an error is still good.
    let _ = file.seek(SeekFrom::Start(from)).and_then(|_| file.take(wanted).read_to_end(&mut text));
    pieces.extend((!text.is_empty()).then(|| Arc::new(Piece { text, _claim: claim })));
    Some(())
}

impl PerfMapFile {
    /// `since` is when the process began its present program, or zero.
    pub fn new(moment: Moment, since: Nanos) -> Self {
        Self {
            moment,
            since,
            generation: 0,
            followed: Arc::default(),
            is_stale: Arc::new(true.into()),
        }
    }

    fn followed(&self) -> MutexGuard<'_, Followed> {
        self.followed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Code of the process has been seen, whose name the copy may lack.
    pub fn note_use(&self) {
        self.is_stale.store(true, Relaxed);
    }

    /// Has a loader extend the copy, if it is stale.
    pub fn follow(&self, loaders: &Loaders) {
        if !self.is_stale.load(Relaxed) {
            return;
        }
        let mut followed = self.followed();
        if !followed.is_reading && followed.last_read.is_none_or(|it| it.elapsed() >= FOLLOW_EVERY)
        {
            self.is_stale.store(false, Relaxed);
            followed.is_reading = true;
            let map = self.clone();
            loaders.start(Lane::PerfMap(self.moment.pid), move || {
                map.refresh();
                map.followed().is_reading = false;
            });
        }
    }

    fn refresh(&self) {
        let (whose, mut pieces) = {
            let followed = self.followed();
            (followed.whose.clone(), followed.pieces.clone())
        };
        let whose = whose.unwrap_or_else(|| Whose::of(self));
        let whose = self.followed().whose.get_or_insert(whose).clone();
        whose.inherited.iter().for_each(Self::refresh);
        let is_read = whose.open(self.moment).and_then(|file| extend(&mut pieces, file)).is_some();
        let mut followed = self.followed();
        followed.last_read = Some(Instant::now());
        if is_read {
            followed.pieces = pieces;
        }
    }

    /// The inherited ones come first, so that the process's own lines win.
    fn all_pieces(&self) -> Vec<Arc<Piece>> {
        let followed = self.followed();
        let inherited =
            followed.whose.iter().flat_map(|it| &it.inherited).flat_map(Self::all_pieces);
        let line_end = Arc::new(Piece { text: b"\n".into(), _claim: Claim::default() });
        let mut pieces = Vec::from_iter(inherited);
        pieces.extend((!pieces.is_empty()).then_some(line_end));
        pieces.extend(followed.pieces.iter().cloned());
        pieces
    }

    /// As the file is now, or else as it was last seen.
    pub fn read(&self) -> PerfMap {
        let map = self.clone();
        let refresh = move || {
            map.refresh();
            Ok(())
        };
        let _ = patience::within(patience::LONG, refresh);
        let pieces = self.all_pieces();
        match &pieces[..] {
            [only] => PerfMap::parse(&only.text),
            _ => PerfMap::parse(&Vec::from_iter(pieces.iter().map(|it| &it.text[..])).concat()),
        }
    }
}

/// From each start to its end and name.
#[derive(Default)]
pub struct PerfMap {
    entries: BTreeMap<u64, (u64, String)>,
    _claim: Claim,
}

impl PerfMap {
    /// A JIT reuses addresses, so a later line replaces those that it overlaps.
    pub(crate) fn parse(text: &[u8]) -> Self {
        let mut map = BTreeMap::<u64, (u64, String)>::new();
        let claim = Claim::default();
        for (start, end, name) in text.split(|&byte| byte == b'\n').filter_map(parse_line) {
            while let Some((&old, _)) = map.range(..end).next_back().filter(|old| old.1.0 > start) {
                map.remove(&old);
            }
            if claim.grow((ENTRY_BYTES + name.len()) as u64) {
                map.insert(start, (end, name));
            }
        }
        Self { entries: map, _claim: claim }
    }

    pub fn frame(&self, (address, offset): (u64, u64)) -> Frame {
        match self.entries.range(..=address).next_back() {
            Some((_, (end, name))) if address < *end => Frame::new(name, FrameKind::User),
            _ => Frame::new(format!("[jit]+{offset:#x}"), FrameKind::Unnamed),
        }
    }
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, String)> {
    let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST_LINE)]);
    let hex = |text: &str| u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok();
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let (start, size) = (hex(start)?, hex(size).filter(|&size| size > 0)?);
    Some((start, start.checked_add(size)?, name.trim_start().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_lines_win_and_bad_ones_are_skipped() {
        let map = PerfMap::parse(
            b"10 8 first\n100 20 old\nnonsense\n0x110 0x20  JS:*new a.js:1\r\n\
              ffffffffffffffff 9 wraps\n200 10 caf\xe9\n300 1",
        );
        let names = [0x10, 0x100, 0x12f, 0x130, 0x200, 0x300].map(|at| map.frame((at, 7)).name);
        let unnamed = "[jit]+0x7";
        assert_eq!(names, ["first", unnamed, "JS:*new a.js:1", unnamed, "caf\u{fffd}", unnamed]);
    }
}
