//! What the probes cannot time themselves: the kernel's way into them, which other processes pay for too.
//!
//! xprof measures one tracepoint and one sampling interrupt on itself as it starts, and counts how many there are.

use std::os::fd::AsFd;

use aya_obj::generated::perf_sw_ids;
use xprof_core::{Nanos, Request};
use xprof_host::machine;

use crate::abi::counters;
use crate::probes::Probes;
use crate::{hooks, sys};

const BATCHES: u64 = 16;
const CALLS_IN_BATCH: u64 = 32;
const INTERRUPTS: usize = 9;
const BETWEEN_INTERRUPTS: Nanos = Nanos(200_000);

#[derive(Default)]
pub struct EntryCosts {
    hook: Nanos,
    interrupt: Nanos,
    /// The machine's count of context switches at the last reading. None unless they are hooked.
    switches: Option<u64>,
}

/// How long the fastest batch of calls of mmap takes. Each asks for all addresses, and so fails just after the tracepoint.
pub fn time_mappings() -> Nanos {
    let batch = |_| {
        let began = machine::now();
        (0..CALLS_IN_BATCH).for_each(|_| sys::map_in_vain());
        machine::now() - began
    };
    (0..BATCHES).map(batch).min().unwrap_or_default()
}

/// The median of the longest gaps between readings of the clock, while a timer interrupts this thread.
fn time_interrupt(probes: &Probes) -> Option<Nanos> {
    let event =
        sys::thread_event(perf_sw_ids::PERF_COUNT_SW_CPU_CLOCK, 0, BETWEEN_INTERRUPTS.0).ok()?;
    sys::attach_to_event(event.as_fd(), probes.sampler("xprof_sample").ok()?.as_fd()).ok()?;
    let (mut gaps, mut last) = ([Nanos::ZERO; INTERRUPTS], machine::now());
    for gap in &mut gaps {
        let end = last + BETWEEN_INTERRUPTS;
        while last < end {
            let now = machine::now();
            *gap = (*gap).max(now - std::mem::replace(&mut last, now));
        }
    }
    gaps.sort_unstable();
    Some(gaps[INTERRUPTS / 2])
}

/// The probes do not count these, since on older kernels that would add a third to another process's switch.
fn machine_switches() -> u64 {
    let counts = std::fs::read_to_string("/proc/stat").unwrap_or_default();
    counts.lines().find_map(|line| line.strip_prefix("ctxt ")?.parse().ok()).unwrap_or(0)
}

impl EntryCosts {
    /// The hook has `added` so much to `time_mappings`, in which it was entered `entries` times.
    pub fn measure(request: &Request, probes: &Probes, added: Nanos, entries: u64) -> Self {
        Self {
            hook: Nanos((added.0 * BATCHES).checked_div(entries).unwrap_or(0)),
            interrupt: request
                .plan
                .period()
                .and_then(|_| time_interrupt(probes))
                .unwrap_or_default(),
            switches: hooks::follows_switches(request).then_some(0),
        }
    }

    /// As the window opens.
    pub fn begin(&mut self) {
        log::debug!(
            "entering a probe takes {}, and a sample's interrupt {}",
            self.hook,
            self.interrupt
        );
        self.take_switches();
    }

    fn take_switches(&mut self) -> u64 {
        self.switches.as_mut().map_or(0, |count| {
            let before = std::mem::replace(count, machine_switches());
            count.saturating_sub(before)
        })
    }

    /// Since the last call, in which the probes have counted `news`.
    pub fn take(&mut self, news: &counters) -> Nanos {
        let hooks = self.take_switches() + news.entries + news.mappings;
        Nanos(self.hook.0.saturating_mul(hooks))
            + Nanos(self.interrupt.0.saturating_mul(news.interrupts))
    }
}
