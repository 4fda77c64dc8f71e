//! `xprof doctor`.

use std::io::{self, Write};

use xprof_core::{Finding, Verdict};
use xprof_formats::printable;

use crate::{FAILED, backends};

/// Gives 0 if some backend can trace here.
pub fn run() -> u8 {
    let mut lines = vec![format!("xprof {}", env!("CARGO_PKG_VERSION"))];
    let mut usable = false;
    for backend in backends::all() {
        let findings = backend.diagnose();
        let works = !findings.iter().any(|finding| matches!(finding.verdict, Verdict::Broken(_)));
        lines.push(format!(
            "backend {}: {}",
            backend.name(),
            if works { "ready" } else { "cannot trace here" }
        ));
        lines.extend(findings.iter().flat_map(describe));
        usable |= works;
    }
    let text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    if io::stdout().write_all(text.as_bytes()).is_ok() && usable { 0 } else { FAILED }
}

fn describe(Finding { topic, verdict }: &Finding) -> Vec<String> {
    let (mark, text) = match verdict {
        Verdict::Works(detail) => ("ok", detail.clone()),
        Verdict::Limited(failure) => ("limited", failure.to_string()),
        Verdict::Broken(failure) => ("FAILED", failure.to_string()),
    };
    let heads = [(mark, *topic)].into_iter().chain(std::iter::repeat(("", "")));
    heads
        .zip(text.lines())
        .map(|((mark, topic), line)| format!("  {mark:<8}{topic:<16}{}", line.trim_start()))
        .collect()
}
