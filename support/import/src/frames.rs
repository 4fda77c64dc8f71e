//! From the frames that a tool printed to xprof's: bare names, each marked as the kernel's or not.

use xprof_core::{Frame, FrameId, FrameKind};
use xprof_names::bare_printed_name;
use xprof_waits::starts_with_any;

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
            None if symbol == "__schedule" => Side::Kernel,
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
