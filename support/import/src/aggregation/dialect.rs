//! The lines by which DTrace's output differs from SystemTap's: frames, and the tracer's own words.

use xprof_core::LossKind;

use super::words::Words;
use crate::collector::Collector;
use crate::frames::Printed;
use crate::text::{self, first_word, indentation, is_digits, number};

/// DTrace indents a frame further than a key, unless told otherwise.
const FRAME_INDENTATION: usize = 12;
const LONGEST_QUOTE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Dtrace,
    Systemtap,
}

/// `module`name+0x12`, `module`0x1234`, `0x1234`, or the free text of a helper for a JIT.
fn dtrace_frame(line: &str) -> Option<Printed<'_>> {
    let text = line.trim_ascii();
    let (module, symbol) = match text.split_once('`') {
        Some((module, symbol)) => (Some(module), symbol),
        None if Words::of(text).has_state() => return None,
        None if text::address(text).is_some() => (None, text),
        None if indentation(line) >= FRAME_INDENTATION && !is_digits(first_word(text).0) => {
            (None, text)
        }
        None => return None,
    };
    if text.rsplit([' ', '\t']).next().is_some_and(is_digits) && text.contains("  ") {
        return None;
    }
    let address = text::address(symbol);
    let symbol = address.is_none().then(|| text::without_offset(symbol).0);
    Some(Printed { symbol, module, address, ..Printed::default() })
}

/// In full ` 0x1234 : name+0x12/0x40 [module] (inexact)`, of which any two parts may be missing.
fn systemtap_frame(line: &str) -> Option<Printed<'_>> {
    let text = line.trim_ascii();
    let text = text.strip_suffix(" (inexact)").unwrap_or(text);
    let (word, rest) = first_word(text);
    let mut address = text::address(word);
    let text = if address.is_some() { rest.strip_prefix(": ").unwrap_or(rest) } else { text };
    let located = text
        .strip_suffix(']')
        .and_then(|body| body.rsplit_once(" [").or_else(|| Some(("", body.strip_prefix('[')?))));
    let (symbol, place) =
        located.map_or((text, None), |(symbol, it)| (symbol, Some(text::without_offset(it))));
    let (name, offset) = text::without_offset(symbol);
    let raw = text::address(name);
    address = address.or(raw);
    (address.is_some() || offset.is_some()).then(|| Printed {
        symbol: Some(name).filter(|name| !name.is_empty() && raw.is_none()),
        module: place.map(|place| place.0),
        offset: place.and_then(|place| place.1),
        address,
        is_inlined: false,
    })
}

/// The line that DTrace prints for each probe that fires: `  7  98784   function:name`.
pub fn is_probe_line(line: &str) -> bool {
    let (cpu, rest) = first_word(line);
    let (id, rest) = first_word(rest);
    is_digits(cpu) && is_digits(id) && first_word(rest).0.contains(':')
        || cpu == "CPU" && id == "ID"
}

pub fn is_complaint(line: &str) -> bool {
    ["dtrace:", "ERROR:", "WARNING:"].contains(&first_word(line).0)
}

pub fn is_histogram_head(line: &str) -> bool {
    line.contains("- Distribution -") || line.trim_ascii().starts_with("value |---")
}

/// The count in a row such as `  4096 |@@@@   4`.
pub fn histogram_row(line: &str) -> Option<u64> {
    let (_, bar) = line.split_once(" |")?;
    number(bar.trim_start_matches(['@', ' ']))
}

impl Dialect {
    pub fn frame(self, line: &str) -> Option<Printed<'_>> {
        match self {
            Self::Dtrace => dtrace_frame(line),
            Self::Systemtap => systemtap_frame(line),
        }
    }

    /// Prose has a backtick or an address now and then, but not twice in a row or above a number.
    pub fn recognises(self, lines: &[&str]) -> bool {
        let is_module = |name: &str| !name.is_empty() && !name.contains([' ', '"', '\'', '(', '/']);
        let is_own = |line: &str| match (self, self.frame(line)) {
            (_, None) => false,
            (Self::Dtrace, Some(Printed { module: Some(module), .. })) => is_module(module),
            (Self::Dtrace, Some(frame)) => {
                frame.address.is_some() && indentation(line) >= FRAME_INDENTATION
            }
            (Self::Systemtap, _) => {
                !line.contains('"')
                    && (line.contains(" : ") || line.ends_with(']') || indentation(line) == 0)
            }
        };
        let is_heading = |line: &&str| {
            line.trim_ascii().starts_with("value  ---")
                || first_word(line).0 == "CPU" && line.ends_with("FUNCTION:NAME")
        };
        let goes_on = |line: &str| {
            is_own(line) || Words::of(line).has_state() || Words::of(line).value.is_some()
        };
        lines.windows(2).any(|pair| is_own(pair[0]) && goes_on(pair[1]))
            || self == Self::Dtrace && lines.iter().any(is_heading)
    }

    /// Takes `line` if the tracer, not the script, printed it. `quoted` is whether an error has
    /// been passed on already.
    pub fn hear(self, line: &str, quoted: &mut bool, into: &mut Collector) -> bool {
        let (first, said) = first_word(line);
        let mut quote = |into: &mut Collector| {
            if !std::mem::replace(quoted, true) {
                let said: String = said.chars().take(LONGEST_QUOTE).collect();
                into.profile
                    .notice(format!("The capture may be incomplete. Its tracer said: {said}"));
            }
        };
        match (self, first) {
            (Self::Dtrace, "dtrace:") if said.starts_with("error on enabled probe") => {
                into.lose(LossKind::ProbeError, 1);
                quote(into);
            }
            (Self::Dtrace, "dtrace:") if said.contains(" drop") => {
                into.lose(LossKind::LostEvents, number(first_word(said).0).unwrap_or(1));
            }
            (Self::Dtrace, "dtrace:") if said.contains("abort") || said.contains("failed") => {
                quote(into)
            }
            (Self::Dtrace, "dtrace:") => {}
            (Self::Systemtap, "ERROR:") => quote(into),
            (Self::Systemtap, "WARNING:") => {
                let skipped = said.split_once("skipped probes: ").and_then(|it| number(it.1));
                into.lose(LossKind::LostEvents, skipped.unwrap_or(0));
            }
            (Self::Systemtap, "Pass") => {}
            _ => return false,
        }
        true
    }
}
