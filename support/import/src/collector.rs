//! What every reader adds to, within the limits, and the profile that comes of it.

use foldhash::HashMap;
use indexmap::IndexMap;
use xprof_core::{
    Context, Failure, Frame, FrameId, Label, LossKind, Marker, Module, ModuleId, Nanos, Pid,
    Profile, ProfileBuilder, Run, StackId, Subject, Thread, ThreadId, Tid, TimeRange, Window,
};

use crate::amount::Amount;
use crate::choice::choose;
use crate::series::Series;
use crate::{Kind, Options};

const DEEPEST_STACK: usize = 10_000;
const MOST_STACKS: usize = 1_000_000;
const MOST_SERIES: usize = 10_000;
/// Of all different names and stacks together.
const MOST_BYTES: usize = 1 << 30;
/// What a frame or a thread takes besides its name.
const ENTRY_BYTES: usize = 128;
const LINES_NAMED: usize = 5;

/// A position among a collector's series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeriesId(usize);

pub struct Collector<'a> {
    pub options: &'a Options,
    pub profile: ProfileBuilder,
    /// The number of the line that is being read.
    pub line: u64,
    /// From the first event to the last, if events have times. Only pprof tells the date.
    pub window: Window,
    series: IndexMap<String, Series>,
    latest_threads: HashMap<(u32, u32), ThreadId>,
    /// How many frames, stacks and threads have been counted in `bytes`.
    counted: [u32; 3],
    bytes: usize,
    /// How many lines were unreadable, and the numbers of the first few.
    skipped: (u64, Vec<u64>),
    refusal: Option<Failure>,
}

pub fn subject(thread: ThreadId, stack: StackId, label: Label) -> Subject {
    Subject { thread: Some(thread), stack, label, context: Context::default() }
}

impl<'a> Collector<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            profile: ProfileBuilder::default(),
            line: 0,
            window: Window::default(),
            series: IndexMap::new(),
            latest_threads: HashMap::default(),
            counted: [0; 3],
            bytes: 0,
            skipped: (0, Vec::new()),
            refusal: None,
        }
    }

    pub fn skip(&mut self, line: u64) {
        self.skipped.0 += 1;
        if self.skipped.1.len() < LINES_NAMED {
            self.skipped.1.push(line);
        }
    }

    pub fn refuse(&mut self, cause: String, fix: &str) {
        self.refusal.get_or_insert_with(|| Failure::new(cause, fix));
    }

    pub fn has_refused(&self) -> bool {
        self.refusal.is_some()
    }

    fn exceeded(&mut self, limit: &str) {
        let cause = format!("at line {} it passes the limit of {limit}", self.line);
        self.refuse(cause, "split the capture, or record fewer processes or events");
    }

    /// A reader calls this as a stack grows.
    pub fn check_depth(&mut self, depth: usize) {
        if depth > DEEPEST_STACK {
            let cause =
                format!("at line {} a stack passes the limit of {DEEPEST_STACK} frames", self.line);
            self.refuse(cause, "look for missing ends of records, or record shallower stacks");
        }
    }

    /// A reader calls this with the number of threads that it follows.
    pub fn check_threads(&mut self, count: usize) {
        if count > MOST_STACKS {
            self.exceeded(&format!("{MOST_STACKS} threads"));
        }
    }

    /// Ids rise by one, so a high one is new.
    fn count_bytes(&mut self, table: usize, id: u32, bytes: usize) {
        if id >= self.counted[table] {
            (self.counted[table], self.bytes) = (id + 1, self.bytes + bytes);
            if self.bytes > MOST_BYTES {
                self.exceeded(&format!("{} GiB of different names and stacks", MOST_BYTES >> 30));
            }
        }
    }

    pub fn module(&mut self, path: &str) -> ModuleId {
        self.profile.module(Module { path: path.into(), build_id: None })
    }

    pub fn frame(&mut self, frame: Frame) -> FrameId {
        let bytes = ENTRY_BYTES + frame.name.len();
        let id = self.profile.frame(frame);
        self.count_bytes(0, id.0, bytes);
        id
    }

    pub fn stack(&mut self, root_first: &[FrameId]) -> StackId {
        self.profile.find_stack(root_first).unwrap_or_else(|| {
            self.check_depth(root_first.len());
            let id = self.profile.stack(root_first);
            self.count_bytes(1, id.0, ENTRY_BYTES + size_of_val(root_first));
            id
        })
    }

    pub fn marked(&mut self, marker: Marker) -> StackId {
        let marker = self.profile.marker(marker);
        self.stack(&[marker])
    }

    /// An id that the capture does not give is 0, and such a name is empty.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) -> ThreadId {
        let latest = self.latest_threads.get(&(pid, tid)).copied();
        latest.filter(|&id| self.profile.thread_at(id).name == name).unwrap_or_else(|| {
            let process = name.into();
            let thread = Thread {
                pid: Pid(pid),
                tid: Tid(tid),
                process,
                name: name.into(),
                ..Thread::default()
            };
            let id = self.profile.thread(thread);
            self.latest_threads.insert((pid, tid), id);
            self.count_bytes(2, id.0, ENTRY_BYTES + 2 * name.len());
            id
        })
    }

    pub fn lose(&mut self, kind: LossKind, count: u64) {
        self.profile.lose(kind, count, Nanos::ZERO);
    }

    /// The series of that name, which `new` makes if there is none.
    pub fn series(&mut self, name: &str, new: impl FnOnce() -> Series) -> SeriesId {
        SeriesId(self.series.get_index_of(name).unwrap_or_else(|| {
            self.check_series(self.series.len() + 1);
            self.series.insert_full(name.into(), new()).0
        }))
    }

    pub fn check_series(&mut self, count: usize) {
        if count > MOST_SERIES {
            self.exceeded(&format!("{MOST_SERIES} different events"));
        }
    }

    pub fn forget_series(&mut self) {
        self.series.clear();
    }

    /// Changes a series, which may grow by it.
    pub fn change(&mut self, SeriesId(at): SeriesId, change: impl FnOnce(&mut Series)) {
        change(&mut self.series[at]);
        self.check_stacks(self.series[at].size());
    }

    pub fn check_stacks(&mut self, count: usize) {
        if count > MOST_STACKS {
            self.exceeded(&format!("{MOST_STACKS} different stacks"));
        }
    }

    /// One record, which stands for `count` events, or for an unknown number if that is 0.
    pub fn add(&mut self, series: SeriesId, subject: Subject, count: u64, amount: Amount) {
        self.change(series, |series| {
            series.records += 1;
            series.add((subject, None), count, amount);
        });
    }

    pub fn finish(mut self, kind: Kind, name: &str) -> Result<Profile, Failure> {
        if let Some(refusal) = self.refusal.take() {
            return Err(refusal);
        }
        let has_others = self.series.len() > 1;
        let all = std::mem::take(&mut self.series).into_values().collect();
        let mut series = choose(all, self.options.event.as_deref(), kind, self.skipped.0 == 0)?;
        let length_ns = match self.options.range {
            Some(_) if !series.is_timed => return Err(TimeRange::needs_times()),
            Some(range) => range.length_within(self.window.length_ns)?,
            None => self.window.length_ns,
        };
        series.declare(self.options.unit);
        let (source, detail) = series.enter(&mut self.profile)?;
        if let (count @ 1.., mut lines) = self.skipped {
            lines.sort_unstable();
            let more = (count > lines.len() as u64).then(|| "...".into());
            let lines: Vec<String> = lines.iter().map(u64::to_string).chain(more).collect();
            let (noun, lines) = (if count == 1 { "line" } else { "lines" }, lines.join(", "));
            self.profile
                .notice(format!("{count} {noun} of {name} could not be read: {noun} {lines}"));
        }
        let profile = self.profile.finish(Run {
            target: name.into(),
            backend: kind.name().into(),
            window: Window { length_ns, ..self.window },
            ..Run::new(source, detail)
        });
        Ok(if has_others { xprof_analysis::filtered(&profile, |_| true) } else { profile })
    }
}
