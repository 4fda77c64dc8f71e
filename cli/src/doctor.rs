//! `xprof doctor`.

use std::io::{self, Write};

use xprof_core::{Finding, Verdict};
use xprof_formats::printable;

use crate::{Error, FAILED, backends};

/// Gives 0 if a backend can trace here. The next one is tried only if the last cannot.
pub fn run(wanted: &str) -> Result<u8, Error> {
    let mut lines = vec![format!("xprof {}", env!("CARGO_PKG_VERSION"))];
    let candidates = backends::candidates(wanted, Default::default())?;
    let working = candidates.iter().position(|backend| {
        let findings = backend.diagnose();
        let works = !findings.iter().any(Finding::is_broken);
        let verdict = if works { "ready" } else { "cannot trace here" };
        lines.push(format!("backend {}: {verdict}", backend.name()));
        lines.extend(findings.iter().flat_map(describe));
        works
    });
    if let Some(at @ 1..) = working {
        let name = candidates[at].name();
        lines.push(format!(
            "To trace here, add --backend {name}. {}.",
            backends::PRICE_OF_SYSTEMTAP
        ));
    }
    let works = working.is_some();
    let text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    Ok(if io::stdout().write_all(text.as_bytes()).is_ok() && works { 0 } else { FAILED })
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
