//! What code each process had mapped, at any moment. Stacks are handled some time after they were
//! taken, when the process may have unmapped a library, run another program or exited.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;
use xprof_core::{Nanos, Pid};
use xprof_host::binary::without_deleted;
use xprof_host::process::CodeRegion;

/// Stands for the path of a deleted file, which FreeBSD forgets.
const DELETED: &str = "[deleted]";
/// The paths that the kernel gives shared memory and huge pages.
const ANONYMOUS: [&str; 2] = ["/dev/zero", "/anon_hugepage"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub path: PathBuf,
    /// None if the kernel told no device. The inode is then any number that tells such files apart.
    pub device: Option<(u32, u32)>,
    pub inode: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    File(Rc<FileId>),
    Vdso,
    /// Code that the program made itself.
    Anonymous,
}

impl Source {
    /// From the name, device and inode that the kernel gives a mapping.
    pub fn new(name: &[u8], device: (u32, u32), inode: u64) -> Self {
        let path = without_deleted(name);
        if name == b"[vdso]" {
            Self::Vdso
        } else if inode == 0
            || !name.starts_with(b"/")
            || ANONYMOUS.iter().any(|it| path.as_os_str() == *it)
        {
            Self::Anonymous
        } else {
            Self::File(Rc::new(FileId { path: path.into(), device: Some(device), inode }))
        }
    }

    /// For a file of which only the path is known. `number` differs for each file that has had that path.
    pub fn by_path(path: PathBuf, number: u64) -> Self {
        Self::File(Rc::new(FileId { path, device: None, inode: number }))
    }
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) offset: u64,
    /// The offset counts from where the file begins in memory, which may differ from the place in the file.
    pub(crate) counts_in_memory: bool,
    pub(crate) source: Source,
    pub(crate) since: Nanos,
    /// The module, once it has been needed. Forked children share the answer.
    pub(crate) module: Rc<OnceCell<u32>>,
}

impl Mapping {
    pub fn new(start: u64, length: u64, offset: u64, source: Source, since: Nanos) -> Self {
        let end = start.saturating_add(length);
        Self { start, end, offset, counts_in_memory: false, source, since, module: Rc::default() }
    }

    /// From a line of /proc/PID/maps, with whether it is executable.
    fn parse(line: &[u8], since: Nanos) -> Option<(Self, bool)> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let is_code = text()?.contains('x');
        let (offset, (major, minor)) = (hex(text()?)?, text()?.split_once(':')?);
        let (device, inode) = ((hex(major)? as u32, hex(minor)? as u32), text()?.parse().ok()?);
        let source =
            Source::new(fields.next().unwrap_or_default().trim_ascii_start(), device, inode);
        let length = hex(end)?.checked_sub(hex(start)?)?;
        Some((Self::new(hex(start)?, length, offset, source, since), is_code))
    }

    /// Some programs copy their code onto huge pages, in its old place. That leaves anonymous code right between
    /// two mappings of the file, each given with whether it is code, and those tell which part of it was there.
    fn moved_from_file(&self, before: Option<&(Self, bool)>, after: &(Self, bool)) -> Option<Self> {
        let is_file = matches!(after.0.source, Source::File(_));
        (self.source == Source::Anonymous && is_file && after.0.start == self.end).then_some(())?;
        let before = before.filter(|it| it.0.end == self.start && it.0.source == after.0.source);
        let (offset, counts_in_memory) = match before {
            Some((code, true)) => (code.offset_of(self.start), false),
            Some((first, false)) if first.offset == 0 && !after.1 => {
                (self.start - first.start, true)
            }
            _ => (after.0.offset.checked_sub(self.end - self.start).filter(|_| after.1)?, false),
        };
        Some(Self { offset, counts_in_memory, source: after.0.source.clone(), ..self.clone() })
    }

    fn of_region(region: &CodeRegion, since: Nanos) -> Self {
        let CodeRegion { addresses, offset, path, device, inode } = region;
        let is_deleted = path.is_empty() && *inode != 0;
        let source = match is_deleted {
            true => Source::by_path(DELETED.into(), *inode),
            false => Source::new(path, *device, *inode),
        };
        Self::new(addresses.start, addresses.end - addresses.start, *offset, source, since)
    }

    pub(crate) fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }

    fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    fn shows_same_code(&self, other: &Self) -> bool {
        let same_place = self.offset_of(other.start) == other.offset;
        self.source == other.source && (same_place || self.source == Source::Anonymous)
    }
}

type Versioned = (u64, Rc<BTreeMap<u64, Mapping>>);

/// One process between a fork or exec and the next exec or its end.
#[derive(Clone, Default)]
pub(crate) struct Layout {
    /// Zero if it began before the trace.
    pub since: Nanos,
    /// All its mappings are known: it was seen to exec, or /proc has been read.
    pub complete: bool,
    snapshot_tried: bool,
    current: Rc<BTreeMap<u64, Mapping>>,
    /// Mappings that others have replaced, and when.
    replaced: Vec<(Mapping, Nanos)>,
    /// The tracer's number for the state of the process's code, as of its last stack.
    version: Option<u64>,
    /// Changes were missed before it, when these were the last version and mappings that were known.
    follows_gap: bool,
    before_gap: Option<Versioned>,
}

impl Layout {
    pub fn find(&self, address: u64, time: Nanos) -> Option<&Mapping> {
        let fits = |mapping: &&Mapping| mapping.contains(address) && mapping.since <= time;
        let replaced = self.replaced.iter().filter(|(_, until)| time < *until);
        let current = self.current.range(..=address).next_back().map(|(_, mapping)| mapping);
        current.filter(fits).or_else(|| replaced.map(|(mapping, _)| mapping).find(fits))
    }

    /// The last mapping of a file that starts below `address`.
    pub fn file_below(&self, address: u64) -> Option<&Mapping> {
        let mut below = self.current.range(..address).rev().map(|(_, mapping)| mapping);
        below.find(|mapping| matches!(mapping.source, Source::File(_)))
    }

    /// The start of each mapping of a file, with the file's path.
    pub fn files(&self) -> impl Iterator<Item = (u64, &Path)> {
        self.current.values().filter_map(|mapping| match &mapping.source {
            Source::File(id) => Some((mapping.start, id.path.as_path())),
            Source::Vdso | Source::Anonymous => None,
        })
    }

    fn overlapping(&self, new: &Mapping) -> impl Iterator<Item = &Mapping> {
        let below_end = self.current.range(..new.end).rev().map(|(_, old)| old);
        below_end.take_while(|old| old.end > new.start)
    }

    /// Its version and mappings, or else those from before its gap.
    fn last_known(&self) -> Option<Versioned> {
        self.version.map(|version| (version, self.current.clone())).or(self.before_gap.clone())
    }

    /// Adds the parts of `mapping` where nothing has been reported. What has is known better, with its time.
    fn fill_gaps(&mut self, mapping: &Mapping) {
        let (mut gaps, mut end) = (Vec::new(), mapping.end);
        for known in self.overlapping(mapping) {
            gaps.push(known.end..end);
            end = known.start;
        }
        gaps.push(mapping.start..end);
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            let offset = mapping.offset_of(gap.start);
            self.insert(Mapping { start: gap.start, end: gap.end, offset, ..mapping.clone() });
        }
    }

    /// Whether it takes the place of a part of the program, which is the lowest file and is never unloaded.
    fn is_moved_program(&self, new: &Mapping) -> bool {
        let lowest = self.current.values().find(|it| matches!(it.source, Source::File(_)));
        new.source == Source::Anonymous
            && lowest.is_some_and(|it| it.start <= new.start && new.end <= it.end)
    }

    /// True if `new` hides other code.
    fn insert(&mut self, new: Mapping) -> bool {
        let hidden: Vec<Mapping> = self.overlapping(&new).cloned().collect();
        let changed = hidden.iter().any(|old| !old.shows_same_code(&new));
        if !changed && hidden.iter().any(|old| old.start <= new.start && new.end <= old.end) {
            return false;
        }
        let current = Rc::make_mut(&mut self.current);
        for old in hidden {
            current.remove(&old.start);
            if old.start < new.start {
                current.insert(old.start, Mapping { end: new.start, ..old.clone() });
            }
            if new.end < old.end {
                let offset = old.offset_of(new.end);
                current.insert(new.end, Mapping { start: new.end, offset, ..old.clone() });
            }
            self.replaced.push((old, new.since));
        }
        current.insert(new.start, new);
        changed
    }
}

/// Changes must be reported in the order of their times.
#[derive(Default)]
pub struct Mappings {
    /// The layouts that each pid has had, oldest first.
    processes: HashMap<Pid, Vec<Layout>>,
    /// Pids whose main thread has exited, and when the whole process was first found gone.
    leaving: HashMap<Pid, Option<Nanos>>,
}

impl Mappings {
    fn layouts(&mut self, pid: Pid) -> &mut Vec<Layout> {
        self.processes.entry(pid).or_insert_with(|| vec![Layout::default()])
    }

    fn latest(&mut self, pid: Pid) -> &mut Layout {
        let layouts = self.layouts(pid);
        let last = layouts.len() - 1;
        &mut layouts[last]
    }

    pub(crate) fn at(&self, pid: Pid, time: Nanos) -> Option<&Layout> {
        self.processes.get(&pid)?.iter().rev().find(|layout| layout.since <= time)
    }

    fn begin(&mut self, pid: Pid, layout: Layout) {
        self.leaving.remove(&pid);
        self.layouts(pid).push(layout);
    }

    pub fn fork(&mut self, parent: Pid, child: Pid, since: Nanos) {
        let Layout { complete, current, .. } = self.at(parent, since).cloned().unwrap_or_default();
        self.begin(child, Layout { since, complete, current, ..Layout::default() });
    }

    pub fn exec(&mut self, pid: Pid, since: Nanos) {
        self.begin(pid, Layout { since, complete: true, ..Layout::default() });
    }

    /// True if the mapping hides other code, so that what was learnt about its addresses is void.
    pub fn map(&mut self, pid: Pid, mapping: Mapping) -> bool {
        let layout = self.latest(pid);
        mapping.start < mapping.end && !layout.is_moved_program(&mapping) && layout.insert(mapping)
    }

    pub fn main_thread_exited(&mut self, pid: Pid) {
        self.leaving.insert(pid, None);
    }

    /// Changes have been missed since `time`, so nothing known can be trusted from there on.
    pub fn lose_track(&mut self, since: Nanos) {
        for (&pid, layouts) in &mut self.processes {
            let before_gap = layouts.last().and_then(Layout::last_known);
            layouts.push(Layout { since, follows_gap: true, before_gap, ..Layout::default() });
            self.leaving.entry(pid).or_default();
        }
    }

    /// A stack says that the process's code had `version`, which changes with each exec and with the amount
    /// of code. If that is the version from before a gap, the missed changes were other processes'.
    pub fn confirm(&mut self, pid: Pid, time: Nanos, version: u64) {
        let Some(layouts) = self.processes.get_mut(&pid) else { return };
        let Some(at) = layouts.iter().rposition(|layout| layout.since <= time) else { return };
        let (earlier, [layout, ..]) = layouts.split_at_mut(at) else { return };
        if layout.version.is_none() && layout.follows_gap {
            // Stacks lag behind the mappings, so an earlier layout may have got its version since the gap.
            let mut known =
                earlier.iter().filter_map(Layout::last_known).chain(layout.before_gap.clone());
            if let Some((_, before)) = known.rfind(|before| before.0 == version) {
                before.values().for_each(|mapping| layout.fill_gaps(mapping));
                layout.version = Some(version);
            }
        }
        if layout.complete {
            layout.version = Some(version);
        }
    }

    /// Likewise for one process.
    pub fn lose_track_of(&mut self, pid: Pid, since: Nanos) {
        self.layouts(pid).push(Layout { since, ..Layout::default() });
    }

    /// Whether /proc should be read for this process. Says so once for each layout.
    pub fn wants_snapshot(&mut self, pid: Pid, time: Nanos) -> bool {
        let layout = self.latest(pid);
        let incomplete = layout.since <= time && !layout.complete;
        incomplete && !std::mem::replace(&mut layout.snapshot_tried, true)
    }

    /// The snapshot could not be taken for now.
    pub fn retry_snapshot(&mut self, pid: Pid) {
        self.latest(pid).snapshot_tried = false;
    }

    /// Adds what /proc/PID/maps said. Report all changes up to the end of that read first: if the
    /// layout of `time` was no longer the latest by then, the text may describe another program.
    pub fn add_snapshot(&mut self, pid: Pid, time: Nanos, maps: &[u8]) {
        let since = self.latest(pid).since;
        let lines = maps.split(|&byte| byte == b'\n');
        let all = Vec::from_iter(lines.filter_map(|line| Mapping::parse(line, since)));
        let code = all.iter().enumerate().filter(|it| it.1.1).map(|(at, (mapping, _))| {
            let moved =
                all.get(at + 1).and_then(|after| mapping.moved_from_file(all[..at].last(), after));
            moved.unwrap_or_else(|| mapping.clone())
        });
        self.fill_in(pid, time, code);
    }

    /// Likewise for what FreeBSD's sysctl said.
    pub fn add_regions(&mut self, pid: Pid, time: Nanos, regions: &[CodeRegion]) {
        let since = self.latest(pid).since;
        self.fill_in(pid, time, regions.iter().map(|region| Mapping::of_region(region, since)));
    }

    fn fill_in(&mut self, pid: Pid, time: Nanos, listed: impl Iterator<Item = Mapping>) {
        let layout = self.latest(pid);
        if layout.since > time {
            return;
        }
        for mapping in listed {
            layout.fill_gaps(&mapping);
            layout.complete = true;
        }
    }

    /// Those that some mapping has been found to show.
    pub(crate) fn modules(&self) -> impl Iterator<Item = u32> {
        let layouts = self.processes.values().flatten();
        let all = layouts.flat_map(|it| {
            let before_gap = it.before_gap.iter().flat_map(|before| before.1.values());
            it.current.values().chain(it.replaced.iter().map(|it| &it.0)).chain(before_gap)
        });
        all.filter_map(|mapping| mapping.module.get().copied())
    }

    /// Forgets what no stack taken after `handled` can need.
    pub fn prune(&mut self, handled: Nanos, now: Nanos, is_running: impl Fn(Pid) -> bool) {
        self.leaving.retain(|&pid, gone| {
            let forget = gone.is_some_and(|gone| gone < handled);
            if forget {
                self.processes.remove(&pid);
            } else if gone.is_none() && !is_running(pid) {
                *gone = Some(now);
            }
            !forget
        });
        for layouts in self.processes.values_mut() {
            layouts.drain(..layouts.iter().rposition(|l| l.since <= handled).unwrap_or(0));
            for layout in layouts {
                layout.replaced.retain(|(_, until)| *until > handled);
            }
        }
    }
}

#[cfg(test)]
mod tests;
