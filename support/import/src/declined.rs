//! Captures that are sound, but that xprof declines to read. They are told by their tools' own headings, and refused
//! by name: a reader for some other format would take part of them, and give a wrong profile.

use xprof_core::Failure;

use crate::bcc::Banner;
use crate::text::{indentation, is_prompt};
use crate::{bpftrace, kind, lines, perf};

/// A tool prints its heading within this many lines.
const HEADING_LINES: usize = 30;
const COUNT_THEM: &str =
    "count the stacks instead, with stackcount or with bpftrace's @[kstack, ustack] = count()";
const EVENTS: &str = "a log of single events";

struct Tool {
    name: &'static str,
    /// Each of these is a heading, by the words that it has in this order.
    headings: &'static [&'static [&'static str]],
    /// What it prints.
    output: &'static str,
    fix: &'static str,
}

const fn log(name: &'static str, headings: &'static [&'static [&'static str]]) -> Tool {
    Tool { name, headings, output: EVENTS, fix: COUNT_THEM }
}

const TOOLS: [Tool; 13] = [
    log("capable", &[&["TIME", "UID", "COMM", "CAP", "NAME", "AUDIT"]]),
    log("compactsnoop", &[&["COMM", "PID", "NODE", "ZONE", "ORDER", "LAT(ms)"]]),
    log(
        "criticalstat",
        &[&["Finding", "critical", "section", "disabled"], &["TASK:", "tid", "Total", "Time:"]],
    ),
    log("oomkill", &[&["Tracing", "OOM", "kills..."], &["Triggered", "by", "PID", "OOM", "kill"]]),
    log("opensnoop", &[&["PID", "COMM", "FD", "ERR", "PATH"]]),
    log("tcpdrop", &[&["TIME", "PID", "SADDR:SPORT", "DADDR:DPORT"]]),
    log("bcc's trace", &[&["PID", "TID", "COMM", "FUNC"]]),
    Tool {
        name: "funcslower",
        headings: &[&["Tracing", "function", "calls", "slower", "than"]],
        output: EVENTS,
        fix: "add -f for folded stacks, or time the calls with xprof lockwait --function",
    },
    Tool {
        name: "deadlock",
        headings: &[&["Potential", "Deadlock", "Detected!"]],
        output: "an order of locks without weights",
        fix: "xprof lockwait --blame finds a deadlock that has happened",
    },
    Tool {
        name: "klockstat",
        headings: &[
            &["Avg", "Spin", "Count", "Max"],
            &["Avg", "Wait", "Count", "Max"],
            &["Avg", "Hold", "Count", "Max"],
        ],
        output: "a table of its top callers",
        fix: "trace with xprof lockwait --kernel",
    },
    Tool {
        name: "futexctn",
        headings: &[&["Summarize", "futex", "contention"], &["lock", "contended", "times,", "avg"]],
        output: "averages and histograms",
        fix: "trace with xprof lockwait --user",
    },
    Tool {
        name: "memleak",
        headings: &[
            &["Top", "stacks", "with", "outstanding", "allocations:"],
            &["bytes", "in", "allocations", "from", "stack"],
        ],
        output: "its top allocations again and again",
        fix: "give folded stacks, or a heap profile in pprof's format",
    },
    Tool {
        name: "libbpf-tools' biostacks",
        headings: &[&["Tracing", "block", "I/O", "with", "init", "stacks."]],
        output: "histograms without sums",
        fix: "trace with xprof offcpu --state io",
    },
];

fn has_words(line: &str, words: &[&str]) -> bool {
    let mut all = line.split_ascii_whitespace();
    !line.contains(';') && words.iter().all(|word| all.any(|it| it == *word))
}

/// A line that a tracer prints whether or not it catches anything.
fn is_opening(line: &str) -> bool {
    let is_dtraces = line.starts_with("dtrace: ") && line.contains(" matched ");
    is_dtraces || bpftrace::is_banner(line) || Banner::of(line).is_some()
}

pub fn caught_nothing() -> Failure {
    Failure::new(
        "it has its tool's opening lines and no records, so the tool caught nothing",
        "record again while the target is active, and check the tool's filters",
    )
}

/// Why the capture that begins with `start` is not read, if it is one of these.
pub fn declined(start: &[u8]) -> Option<Failure> {
    let start = lines::decoded(start);
    let mut lines = kind::lines_of(&start);
    lines.retain(|line| !line.is_empty() && !is_prompt(line));
    // bpftrace has a biostacks too, whose maps are read.
    if bpftrace::recognises(&lines) {
        return None;
    }
    let heads = |tool: &&Tool| {
        let mut first = lines.iter().take(HEADING_LINES);
        first.any(|line| tool.headings.iter().any(|words| has_words(line, words)))
    };
    if let Some(Tool { name, output, fix, .. }) = TOOLS.iter().find(heads) {
        let cause = format!("it is from {name}, which prints {output}; xprof does not read that");
        return Some(Failure::new(cause, *fix));
    }
    if !lines.is_empty() && lines.iter().all(|line| is_opening(line)) {
        return Some(caught_nothing());
    }
    let has_printed_stacks = lines.iter().take(HEADING_LINES).any(|line| bpftrace::is_banner(line))
        && lines.iter().any(|line| indentation(line) > 0)
        && !perf::recognises(&lines);
    has_printed_stacks.then(|| {
        let cause = "it has stacks that bpftrace printed one by one, and nothing shows which belong to one event";
        Failure::new(cause, "collect them in a map: @[kstack, ustack] = count()")
    })
}
