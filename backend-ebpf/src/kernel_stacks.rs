//! Kernel stacks, and their names.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::sync::{Arc, LazyLock};
use std::thread;

use xprof_core::{Frame, FrameId, FrameKind, Marker, Plan, ProfileBuilder};
use xprof_names::KernelSymbols;
use xprof_waits::tracers::{self, is_bpf_glue};

use crate::Ids;
use crate::abi::{self, kernel_stack_record};
use crate::announced::Announced;

const SWITCH: &str = "__schedule";

fn read_symbols() -> KernelSymbols {
    let text = File::open("/proc/kallsyms").map(|file| BufReader::with_capacity(1 << 16, file));
    text.map(KernelSymbols::parse).unwrap_or_default()
}

/// Each module's name and address.
fn loaded_modules() -> Vec<String> {
    let text = fs::read_to_string("/proc/modules").unwrap_or_default();
    text.lines().map(|line| line.split(' ').step_by(5).collect()).collect()
}

/// A named stack, root first.
#[derive(Default)]
pub struct KernelFrames {
    pub frames: Vec<FrameId>,
    pub truncated: bool,
    /// It was taken while another probe was running, so what it shows is the tracer's doing.
    pub inside_probe: bool,
}

/// As in `kernel_stack_record`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RawStack {
    origin: u16,
    hidden_calls: u16,
    words: Vec<u64>,
}

impl RawStack {
    pub fn new(record: &kernel_stack_record, words: Vec<u64>) -> Self {
        Self { origin: record.origin, hidden_calls: record.hidden_calls, words }
    }
}

/// The kernel's symbols. They are read when they are first needed, and again when its modules have changed.
#[derive(Clone)]
pub struct KernelNames(Arc<LazyLock<(Vec<String>, KernelSymbols)>>);

impl KernelNames {
    pub fn unread() -> Self {
        Self(Arc::new(LazyLock::new(|| (loaded_modules(), read_symbols()))))
    }

    /// The kernel takes a while to print its symbols, so this has a thread read them.
    pub fn read_ahead(&self) {
        let names = self.clone();
        drop(thread::Builder::new().spawn(move || _ = names.symbols()));
    }

    pub fn symbols(&self) -> &KernelSymbols {
        &self.0.1
    }

    pub fn name_all(
        &mut self,
        stacks: &Announced<RawStack>,
        used: &Ids,
        plan: &Plan,
        profile: &mut ProfileBuilder,
    ) -> HashMap<u64, KernelFrames> {
        if self.0.0 != loaded_modules() {
            *self = Self::unread();
        }
        let symbols = self.symbols();
        let mut named = HashMap::from([(abi::STACK_NONE.into(), KernelFrames::default())]);
        let mut stacks: Vec<_> = stacks.iter().filter(|(id, _)| used.contains(id)).collect();
        stacks.sort_unstable_by_key(|(id, _)| *id);
        for (id, record @ RawStack { words, .. }) in stacks {
            let (pcs, calls) =
                words.split_at(words.len().saturating_sub(2 * usize::from(record.hidden_calls)));
            let truncated = pcs.len() >= abi::MAX_KERNEL_FRAMES as usize;
            let mut names = hidden_names(symbols, calls.as_chunks().0, pcs.first().copied());
            names.extend(visible_names(symbols, record.origin.into(), pcs));
            if matches!(plan, Plan::AcceptLatency { .. }) {
                names.drain(
                    ..names.iter().rposition(|it| tracers::is_call_hook(it)).map_or(0, |at| at + 1),
                );
            }
            let inside_probe = names.iter().any(|name| is_bpf_glue(name));
            let mut frames = Vec::from_iter(truncated.then(|| profile.marker(Marker::Truncated)));
            frames.extend(
                names
                    .into_iter()
                    .rev()
                    .map(|name| profile.frame(Frame::new(name, FrameKind::Kernel))),
            );
            named.insert(id, KernelFrames { frames, truncated, inside_probe });
        }
        named
    }
}

/// The scheduler's functions under a sleeper's `first_visible` frame, leaf first. `calls` are the
/// return addresses found on its stack, each with the function called there. Some are left over
/// from earlier calls, so one counts only if it called the frame before it.
fn hidden_names(
    symbols: &KernelSymbols,
    calls: &[[u64; 2]],
    first_visible: Option<u64>,
) -> Vec<String> {
    let hidden_name =
        |address: u64| symbols.name(address).filter(|_| symbols.scheduler_code.contains(&address));
    let mut names = vec![SWITCH.to_owned()];
    for &[address, called] in calls {
        let called = hidden_name(called);
        if Some(address) == first_visible {
            // A tail call breaks the chain, but its outer end is still known.
            names.extend(called.filter(|called| !names.contains(called)));
        } else if called.as_ref() == names.last() {
            names.extend(hidden_name(address.wrapping_sub(1)));
        }
    }
    if names.len() > 1 { names } else { Vec::new() }
}

/// Leaf first, less the tracer's own frames. Raw addresses are not kept: they would tell the
/// reader of a report where this kernel's code lies.
fn visible_names(symbols: &KernelSymbols, origin: u32, pcs: &[u64]) -> Vec<String> {
    const UNKNOWN: &str = "[unknown]";
    if symbols.is_empty() {
        return vec![UNKNOWN.into()];
    }
    let name = |(depth, &pc): (usize, &u64)| {
        let exact = depth == 0 && origin == abi::ORIGIN_SAMPLE;
        symbols.name(pc.wrapping_sub((!exact).into())).unwrap_or_else(|| UNKNOWN.into())
    };
    let mut names: Vec<String> = pcs.iter().enumerate().map(name).collect();
    let after_glue = || {
        let first = names.iter().position(|name| is_bpf_glue(name))?;
        Some(first + names[first..].iter().take_while(|name| is_bpf_glue(name)).count())
    };
    let own = match origin {
        abi::ORIGIN_SWITCH => names.iter().position(|name| name == SWITCH).or_else(after_glue),
        abi::ORIGIN_PROBE => after_glue(),
        _ => names.iter().rposition(|name| is_bpf_glue(name)).map(|at| at + 1),
    };
    names.drain(..own.unwrap_or(0));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_inside_a_probe_ends_at_the_tracepoint() {
        let symbols = KernelSymbols::parse(
            &b"100 T bprm_execve\n200 T bpf_trace_run3\n300 T helper\n400 T end\n"[..],
        );
        assert_eq!(
            visible_names(&symbols, abi::ORIGIN_SAMPLE, &[0x310, 0x210, 0x110]),
            ["bprm_execve"]
        );
    }

    #[test]
    fn hidden_frames_are_chained_past_stale_words() {
        let text = "100 T visible\n200 T __sched_text_start\n200 T __schedule\n300 T schedule\n400 T slowpath\n\
                    500 T stale\n600 T lock\n700 T __sched_text_end\n";
        let symbols = KernelSymbols::parse(text.as_bytes());
        let calls =
            [[0x510, 0x400], [0x310, 0x200], [0x120, 0x300], [0x410, 0x300], [0x110, 0x600]];
        assert_eq!(
            hidden_names(&symbols, &calls, Some(0x110)),
            ["__schedule", "schedule", "slowpath", "lock"]
        );
        assert_eq!(hidden_names(&symbols, &[], Some(0x110)), [""; 0]);
    }
}
