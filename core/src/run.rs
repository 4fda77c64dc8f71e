//! What a profile says of the trace that made it.

use std::collections::BTreeMap;

use crate::{Cost, Detail, Nanos, Sampling, Source};

/// What was traced, where and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub source: Source,
    pub detail: Detail,
    pub target: String,
    pub backend: String,
    pub host: Host,
    pub window: Window,
    pub walks: Walks,
    pub cost: Option<Cost>,
    pub sampling: Option<Sampling>,
    pub tags: BTreeMap<String, String>,
}

impl Run {
    /// With all else empty.
    pub fn new(source: Source, detail: Detail) -> Self {
        let (target, backend, host, window, walks, cost, sampling, tags) = Default::default();
        Self { source, detail, target, backend, host, window, walks, cost, sampling, tags }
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
    pub start_unix_us: u64,
    pub length_ns: Nanos,
}

/// Where the user stacks were unwound, and how many kernel stacks needed no unwinder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Walks {
    pub in_kernel: u64,
    pub copied: u64,
    pub hopped: u64,
}
