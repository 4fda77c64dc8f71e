//! What a profile says of the trace that made it.

use std::collections::BTreeMap;

use crate::{Cost, Detail, Episodes, Nanos, Sampling, Source, TimeRange};

/// What was traced, where and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub source: Source,
    pub detail: Detail,
    pub target: String,
    /// The options and the command that would trace the target again, as a shell needs them. May be empty.
    pub selection: String,
    /// The window is the whole life of a launched command.
    pub is_whole_command: bool,
    /// A filter by frame or by state has left out some of each thread's time.
    pub is_filtered: bool,
    pub backend: String,
    pub host: Host,
    pub window: Window,
    pub walks: Walks,
    pub cost: Option<Cost>,
    pub sampling: Option<Sampling>,
    /// For a critical path that is not one thread's whole time.
    pub episodes: Option<Episodes>,
    pub tags: BTreeMap<String, String>,
}

impl Run {
    /// With all else empty.
    pub fn new(source: Source, detail: Detail) -> Self {
        Self {
            source,
            detail,
            target: String::new(),
            selection: String::new(),
            is_whole_command: false,
            is_filtered: false,
            backend: String::new(),
            host: Host::default(),
            window: Window::default(),
            walks: Walks::default(),
            cost: None,
            sampling: None,
            episodes: None,
            tags: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub os: String,
    pub kernel: String,
    pub arch: String,
    pub cpus: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// Zero if it is not known.
    pub start_unix_us: u64,
    /// On the clock of the threads' starts and ends. Zero if the tracer does not tell those.
    pub start_ns: Nanos,
    pub length_ns: Nanos,
}

impl Window {
    /// Its start and its end since 1970, if it has a clock time.
    pub fn on_the_clock(self) -> Option<TimeRange> {
        let from = Nanos(self.start_unix_us.saturating_mul(1000));
        (from > Nanos::ZERO).then_some(TimeRange { from, to: from + self.length_ns })
    }
}

/// Where the user stacks were unwound, and how many kernel stacks needed no unwinder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Walks {
    pub in_kernel: u64,
    pub copied: u64,
    pub hopped: u64,
}
