//! From the frames that a tool printed to xprof's: bare names, each marked as the kernel's or not.

use xprof_core::{Frame, FrameId, FrameKind, Marker, StackId};
use xprof_symbols::bare_printed_name;
use xprof_symbols::locks::kernel::starts_with_any;

use crate::collector::Collector;

/// A smaller number that perf gives for a frame is a position in its file.
const LARGEST_OFFSET: u64 = u32::MAX as u64;
const KERNEL_ADDRESSES: u64 = 0xffff << 48;
/// The one after it is where an unwinder has given up.
const LAST_ADDRESS: u64 = u64::MAX - 1;
const KERNELS: [&str; 6] =
    ["kernel", "vmlinux", "unix", "genunix", "mach_kernel", "[kernel.kallsyms]"];
/// Linux's stacks start or end in these. A name that ends in `$` is whole.
const KERNEL_FUNCTIONS: [&str; 22] = [
    "entry_SYSCALL",
    "entry_SYSENTER",
    "do_syscall_64",
    "system_call_fastpath",
    "ret_from_fork",
    "ret_from_intr",
    "asm_exc_",
    "asm_sysvec_",
    "asm_common_interrupt",
    "apic_timer_interrupt",
    "async_page_fault$",
    "page_fault$",
    "secondary_startup_64",
    "common_startup_64",
    "secondary_switched",
    "primary_switched",
    "cpu_startup_entry$",
    "el0t_64_",
    "el0_sync",
    "el1h_64_",
    "kthread$",
    "finish_task_switch$",
];
/// How a tracepoint reaches a tracer.
const TRACERS: [&str; 6] = [
    "bpf_trace_run",
    "traceiter_",
    "trace_event_raw_event_",
    "perf_trace_",
    "event_probe__",
    "lttng_",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Kernel,
    User,
    Unsure,
}

/// All that a line says of a frame.
#[derive(Clone, Copy, Default)]
pub struct Printed<'a> {
    pub symbol: Option<&'a str>,
    pub module: Option<&'a str>,
    pub address: Option<u64>,
    /// In the module.
    pub offset: Option<u64>,
    pub is_inlined: bool,
}

impl Printed<'_> {
    fn file(&self) -> Option<&str> {
        let path = self.module.filter(|&path| path != "[unknown]")?;
        path.strip_suffix(" (deleted)").unwrap_or(path).rsplit('/').next()
    }

    pub fn side(&self) -> Side {
        let (file, symbol) = (self.file().unwrap_or(""), self.symbol.unwrap_or(""));
        let is_kernel_file = KERNELS.contains(&file)
            || ["vmlinux-", "kernel."].iter().any(|start| file.starts_with(start))
            || file.ends_with(".ko")
            || file.contains(".ko.");
        let is_user_file = file.contains(".so") || file.ends_with(".dylib");
        match self.address {
            _ if is_kernel_file && !is_user_file => Side::Kernel,
            Some(KERNEL_ADDRESSES..=LAST_ADDRESS) => Side::Kernel,
            Some(_) => Side::User,
            None if is_user_file || ["main", "_start"].contains(&symbol) => Side::User,
            None if file.is_empty() && starts_with_any(symbol, &KERNEL_FUNCTIONS) => Side::Kernel,
            None => Side::Unsure,
        }
    }

    /// Leaf first. A JIT's map gives `outer->inner` for an inlined call.
    pub fn frames(&self, into: &mut Collector) -> Vec<Frame> {
        let module = self.file().and(self.module).map(|path| into.module(path));
        let frame = |name: String, kind| Frame { module, ..Frame::new(name, kind) };
        let Some(symbol) = self.symbol.filter(|&it| !it.is_empty() && it != "[unknown]") else {
            let symbols = into.options.kallsyms.as_ref();
            let named = self.address.zip(symbols).and_then(|(address, symbols)| {
                // A call may be its function's last instruction.
                symbols.name(address).or_else(|| symbols.name(address.wrapping_sub(1)))
            });
            return vec![match named {
                Some(name) => frame(name, FrameKind::Kernel),
                None => frame(self.stand_in(), FrameKind::Unnamed),
            }];
        };
        let is_generated = self.file().is_some_and(|file| file.ends_with(".map"));
        let name = if is_generated { symbol.into() } else { bare_printed_name(symbol) };
        let is_chain = name.contains("->")
            && name
                .split("->")
                .all(|it| !it.is_empty() && !it.ends_with(' ') && !it.ends_with("operator"))
            && !name.contains(['(', '{'])
            && !name.starts_with("RegExp");
        let kind =
            |at| if at > 0 || self.is_inlined { FrameKind::Inlined } else { FrameKind::User };
        if !is_chain {
            return vec![frame(name, kind(0))];
        }
        let mut chain: Vec<Frame> =
            name.split("->").enumerate().map(|(at, name)| frame(name.into(), kind(at))).collect();
        chain.reverse();
        chain
    }

    fn stand_in(&self) -> String {
        let offset = self.offset.or(self.address.filter(|&address| address <= LARGEST_OFFSET));
        match (self.file(), offset, self.address) {
            (Some(file), Some(offset), _) => format!("{file}+{offset:#x}"),
            (_, _, Some(address @ KERNEL_ADDRESSES..=LAST_ADDRESS)) => format!("{address:#x}"),
            (Some(file), ..) if file.starts_with('[') => file.into(),
            (Some(file), ..) => format!("[{file}]"),
            (None, _, Some(address)) if self.symbol.is_none() => format!("{address:#x}"),
            (None, ..) => "[unknown]".into(),
        }
    }
}

pub fn intern(mut frame: Frame, side: Side, into: &mut Collector) -> FrameId {
    if side == Side::Kernel && frame.kind != FrameKind::Marker {
        frame.kind = FrameKind::Kernel;
    }
    into.frame(frame)
}

/// The frames of one record so far, leaf first, for formats that do not mark the kernel's.
#[derive(Default)]
pub struct Pending(Vec<(Frame, Side)>);

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn last_side(&self) -> Option<Side> {
        self.0.last().map(|frame| frame.1)
    }

    pub fn push(&mut self, printed: Printed, into: &mut Collector) {
        let side = printed.side();
        self.0.extend(printed.frames(into).into_iter().map(|frame| (frame, side)));
        into.check_depth(self.0.len());
    }

    pub fn push_marker(&mut self, marker: Marker) {
        self.0.push((Frame::new(marker.name(), FrameKind::Marker), Side::Unsure));
    }

    /// The capture says that all frames so far are the kernel's.
    pub fn end_kernel(&mut self) {
        self.0.iter_mut().filter(|it| it.1 == Side::Unsure).for_each(|it| it.1 = Side::Kernel);
    }

    pub fn reverse(&mut self) {
        self.0.reverse();
    }

    /// The frames from the tracepoint inwards are the tracer's own.
    pub fn drop_tracer(&mut self) {
        let last = self.0.iter().rposition(|(frame, _)| starts_with_any(&frame.name, &TRACERS));
        let last = last.filter(|&at| self.0[..=at].iter().all(|it| it.1 != Side::User));
        self.0.drain(..last.map_or(0, |at| at + 1));
    }

    /// In samples of the CPU, a tracer's frames are time that it took. They go only from waits.
    pub fn drop_tracer_of_wait(&mut self) {
        let is_switch = |pair: &[(Frame, Side)]| {
            starts_with_any(&pair[0].0.name, &TRACERS) && pair[1].0.name == "__schedule"
        };
        if let Some(at) = self.0.windows(2).position(is_switch) {
            self.0.drain(..=at);
        }
    }

    /// Root first, the user's frames and then the kernel's, whichever stack was printed first. A
    /// frame that does not show its side is the kernel's if a caller of it is.
    pub fn take_frames(&mut self, into: &mut Collector) -> Vec<FrameId> {
        let is = |side| move |frame: &(Frame, Side)| frame.1 == side;
        let end = self.0.iter().rposition(is(Side::Kernel)).map_or(0, |last| last + 1);
        let first = self.0.iter().position(is(Side::Kernel)).unwrap_or(0);
        let start = self.0[..first].iter().rposition(is(Side::User)).map_or(0, |last| last + 1);
        let kernel: Vec<_> = self.0.drain(start..end).collect();
        let user = self.0.drain(..).rev().map(|(frame, _)| (frame, Side::User));
        let kernel = kernel.into_iter().rev().map(|(frame, _)| (frame, Side::Kernel));
        user.chain(kernel).map(|(frame, side)| intern(frame, side, into)).collect()
    }

    pub fn take(&mut self, into: &mut Collector) -> StackId {
        let frames = self.take_frames(into);
        into.stack(&frames)
    }

    /// With the other `keys` of an aggregation: the first word is its process, and the rest are
    /// root frames.
    pub fn take_keyed(
        &mut self,
        mut keys: Vec<String>,
        into: &mut Collector,
    ) -> (xprof_core::ThreadId, StackId) {
        let process = keys.iter().position(|key| key.parse::<i128>().is_err());
        let process = process.map(|at| keys.remove(at)).unwrap_or_default();
        let key = |key: String| into.frame(Frame::new(format!("[key: {key}]"), FrameKind::User));
        let mut frames: Vec<FrameId> = keys.into_iter().map(key).collect();
        self.drop_tracer_of_wait();
        frames.extend(self.take_frames(into));
        let is_bare = frames.is_empty() && process.is_empty();
        let stack = if is_bare { into.marked(Marker::NoStack) } else { into.stack(&frames) };
        (into.thread(0, 0, &process), stack)
    }
}
