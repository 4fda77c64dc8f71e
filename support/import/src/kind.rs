//! Which tool made a capture, told from its start.

use crate::aggregation::{self, Dialect};
use crate::{Reader, babeltrace, bcc, bpftrace, folded, ftrace, lines, perf, pprof};

/// For the refusal of any other file.
pub const KNOWN: &str = "xprof's recordings and its scripts' output; folded stacks; perf script; \
     DTrace aggregations; SystemTap backtraces; bpftrace maps; bcc's stacks; ftrace text; \
     babeltrace2 text; pprof; perf.data; CTF folders. All but the last two may be gzipped";

/// A file with more NULs and their like is no text.
const BYTES_TO_A_CONTROL: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Folded,
    Perf,
    Ftrace,
    Babeltrace,
    Bpftrace,
    Bcc,
    Dtrace,
    Systemtap,
    Pprof,
}

/// Judges the lines that are not empty.
type Sign = fn(&[&str]) -> bool;

pub(crate) fn lines_of(start: &str) -> Vec<&str> {
    start.lines().map(lines::cleaned).collect()
}

impl Kind {
    pub fn of(start: &[u8]) -> Option<Self> {
        if pprof::recognises(start) {
            return Some(Self::Pprof);
        }
        // Among enough bytes some line looks like any format.
        if start.iter().filter(|&&byte| byte < b'\t').count() > 1 + start.len() / BYTES_TO_A_CONTROL
        {
            return None;
        }
        let start = lines::decoded(start);
        let mut lines = lines_of(&start);
        lines.retain(|line| !line.is_empty());
        // Formats borrow each other's frames, so the plainest signs come first.
        let signs: [(Self, Sign); 11] = [
            (Self::Babeltrace, babeltrace::recognises),
            (Self::Ftrace, ftrace::recognises),
            (Self::Bpftrace, bpftrace::recognises),
            (Self::Bcc, bcc::recognises),
            (Self::Perf, perf::recognises),
            (Self::Folded, folded::recognises),
            (Self::Dtrace, |lines| Dialect::Dtrace.recognises(lines)),
            (Self::Systemtap, |lines| Dialect::Systemtap.recognises(lines)),
            (Self::Bcc, bcc::may_be),
            (Self::Perf, perf::may_be),
            (Self::Folded, folded::may_be),
        ];
        signs.into_iter().find(|(_, sign)| sign(&lines)).map(|(kind, _)| kind)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Folded => "folded text",
            Self::Perf => "perf script",
            Self::Ftrace => "ftrace",
            Self::Babeltrace => "babeltrace2",
            Self::Bpftrace => "bpftrace",
            Self::Bcc => "bcc",
            Self::Dtrace => "DTrace",
            Self::Systemtap => "SystemTap",
            Self::Pprof => "pprof",
        }
    }

    pub(crate) fn has_times(self) -> bool {
        matches!(self, Self::Perf | Self::Ftrace | Self::Babeltrace)
    }

    /// None for pprof, which is no text.
    pub(crate) fn line_reader(self, start: &str) -> Option<Box<dyn Reader>> {
        let lines = lines_of(start);
        Some(match self {
            Self::Pprof => return None,
            Self::Folded => Box::new(folded::Folded::new(&lines)),
            Self::Perf => Box::new(perf::Perf::new(&lines)),
            Self::Ftrace => Box::new(ftrace::Ftrace::default()),
            Self::Babeltrace => Box::new(babeltrace::Babeltrace::default()),
            Self::Bpftrace => Box::new(bpftrace::Bpftrace::new(&lines)),
            Self::Bcc => Box::new(bcc::Bcc::default()),
            Self::Dtrace => aggregation::reader(Dialect::Dtrace, &lines),
            Self::Systemtap => aggregation::reader(Dialect::Systemtap, &lines),
        })
    }
}
