//! The kernel functions by which the probes tell an interrupt from the task that it stopped.

use std::ops::Range;

use xprof_names::KernelSymbols;

use crate::abi::{self, landmark};

/// By the starts of their names. Exceptions, such as page faults, are the task's own.
const LANDMARKS: [(u32, &[&str]); 4] = [
    (
        abi::LANDMARK_INTERRUPT,
        &[
            "hrtimer_interrupt",
            "handle_irq_event",
            "asm_common_interrupt",
            "asm_sysvec_",
            "fred_extint",
            "gic_handle_irq",
        ],
    ),
    (abi::LANDMARK_SOFTIRQ, &["handle_softirqs", "__do_softirq"]),
    (abi::LANDMARK_TASK, &["irqentry_exit"]),
    (abi::LANDMARK_LOOPBACK, &["process_backlog"]),
];
/// A function's padding has a symbol of its own, so neighbours lie this far apart.
const LARGEST_GAP: u64 = 64;

pub fn find(symbols: &KernelSymbols) -> Vec<landmark> {
    let mut found: Vec<(u32, Range<u64>)> = Vec::new();
    let mut adjoins = false;
    for (name, range) in symbols.functions().filter(|(name, _)| !name.starts_with(b"__cfi_")) {
        let is_among =
            |starts: &[&str]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
        let kind = LANDMARKS
            .iter()
            .find(|(_, starts)| is_among(starts) && !name.ends_with(b".cold"))
            .map(|mark| mark.0);
        match (kind, found.last_mut()) {
            (Some(kind), Some((last, known)))
                if adjoins && kind == *last && range.start - known.end <= LARGEST_GAP =>
            {
                known.end = range.end
            }
            (Some(kind), _) => found.push((kind, range)),
            (None, _) => {}
        }
        adjoins = kind.is_some();
    }
    let landmark = |(kind, range): (u32, Range<u64>)| landmark {
        start: range.start,
        length: (range.end - range.start) as u32,
        kind,
    };
    found.into_iter().map(landmark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_and_exceptions_stay_out() {
        let text = "100 T asm_exc_page_fault\n200 T asm_common_interrupt\n220 T asm_sysvec_a\n240 T other\n250 T asm_sysvec_b\n\
                    300 T __softirqentry_text_start\n300 T __do_softirq\n400 T end\n";
        let found = find(&KernelSymbols::parse(text.as_bytes()));
        let found: Vec<_> = found.iter().map(|mark| (mark.start, mark.length, mark.kind)).collect();
        let interrupt = abi::LANDMARK_INTERRUPT;
        assert_eq!(
            found,
            [
                (0x200, 0x40, interrupt),
                (0x250, 0xb0, interrupt),
                (0x300, 0x100, abi::LANDMARK_SOFTIRQ)
            ]
        );
    }
}
