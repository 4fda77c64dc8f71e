//! Kernel stacks, and their names.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::thread::{self, JoinHandle};

use xprof_core::{Frame, FrameId, FrameKind, Marker, ProfileBuilder};
use xprof_symbols::names::KernelSymbols;

use crate::abi::{self, kernel_stack_record};

/// The kernel's way into the probes of xprof that a sample can interrupt.
const PROBE_ENTRIES: [&str; 5] = [
    "__bpf_trace_sched_process_exec",
    "__bpf_trace_sched_process_free",
    "__bpf_trace_vm_unmapped_area",
    "__bpf_trace_task_rename",
    "__bpf_trace_cgroup_migrate",
];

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
}

pub struct KernelStacks {
    stacks: HashMap<u64, (u32, Vec<u64>)>,
    modules: Vec<String>,
    /// The kernel takes a while to print its symbols, so they are read while the probes load.
    symbols: Option<JoinHandle<KernelSymbols>>,
}

impl KernelStacks {
    pub fn new() -> Self {
        let modules = loaded_modules();
        Self {
            stacks: HashMap::new(),
            modules,
            symbols: thread::Builder::new().spawn(read_symbols).ok(),
        }
    }

    pub fn insert(&mut self, record: &kernel_stack_record, pcs: Vec<u64>) {
        self.stacks.insert(record.id, (record.origin, pcs));
    }

    pub fn name_all(self, profile: &mut ProfileBuilder) -> HashMap<u64, KernelFrames> {
        let early = self.symbols.and_then(|thread| thread.join().ok());
        let symbols =
            early.filter(|_| self.modules == loaded_modules()).unwrap_or_else(read_symbols);
        let mut stacks: Vec<_> = self.stacks.into_iter().collect();
        stacks.sort_unstable();
        let mut named = HashMap::from([(abi::STACK_NONE.into(), KernelFrames::default())]);
        for (id, (origin, pcs)) in stacks {
            let truncated = pcs.len() >= abi::MAX_KERNEL_FRAMES as usize;
            let mut frames = Vec::from_iter(truncated.then(|| profile.marker(Marker::Truncated)));
            let names = names(&symbols, origin, &pcs).into_iter().rev();
            frames.extend(names.map(|name| profile.frame(Frame::new(name, FrameKind::Kernel))));
            named.insert(id, KernelFrames { frames, truncated });
        }
        named
    }
}

/// Leaf first, less the tracer's own frames. Raw addresses are never kept: they would tell the
/// reader of a report where this kernel lies in memory.
fn names(symbols: &KernelSymbols, origin: u32, pcs: &[u64]) -> Vec<String> {
    const UNKNOWN: &str = "[unknown]";
    if symbols.is_empty() {
        return vec![UNKNOWN.into()];
    }
    let name = |(depth, &pc): (usize, &u64)| {
        let exact = depth == 0 && origin == abi::ORIGIN_SAMPLE;
        symbols.name(pc.wrapping_sub((!exact).into())).unwrap_or_else(|| UNKNOWN.into())
    };
    let mut names: Vec<String> = pcs.iter().enumerate().map(name).collect();
    let is_probe = |name: &String| match origin {
        abi::ORIGIN_SWITCH => {
            ["__bpf_trace_", "bpf_trace_run", "__traceiter_"].iter().any(|p| name.starts_with(p))
        }
        _ => PROBE_ENTRIES.contains(&name.as_str()),
    };
    let scheduler =
        names.iter().position(|name| origin == abi::ORIGIN_SWITCH && name == "__schedule");
    names.drain(..scheduler.or_else(|| Some(names.iter().rposition(is_probe)? + 1)).unwrap_or(0));
    names
}
