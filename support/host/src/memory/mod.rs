//! How much memory xprof allows itself, and how that is shared out. docs/limits.md states the rule.

use std::sync::LazyLock;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

const MB: usize = 1 << 20;
const LARGEST: usize = 8192 * MB;
/// The program, the kernel's symbols and types, and the tracer's buffers. It does not grow.
const FIXED: usize = 48 * MB;
const LEAST_GROWTH: usize = 12 * MB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// For all that grows with a trace.
    growth: usize,
}

impl Budget {
    pub fn of(bytes: usize) -> Self {
        Self { growth: bytes.min(LARGEST).saturating_sub(FIXED).max(LEAST_GROWTH) }
    }

    pub fn bytes(self) -> usize {
        FIXED + self.growth
    }

    fn share(self, percent: usize) -> usize {
        self.growth / 100 * percent
    }

    /// Coarsening a profile of this size takes half as much again.
    pub fn profile(self) -> usize {
        self.share(34)
    }

    /// For what is read from programs, libraries, debug files and perf maps.
    pub fn files(self) -> usize {
        self.share(25)
    }

    /// For records that wait to be handled.
    pub fn records(self) -> usize {
        self.share(12)
    }

    /// For totals that have no names yet.
    pub fn totals(self) -> usize {
        self.share(12)
    }

    /// For writing an output, when only the profile is left of the trace.
    pub fn output(self) -> usize {
        self.share(50)
    }
}

/// It is fixed at the first call, from what is left at that time.
pub fn budget() -> Budget {
    static BUDGET: LazyLock<Budget> = LazyLock::new(|| {
        let of_machine = system::available().map(|bytes| bytes / 4);
        // The target may be in the same cgroup.
        let of_cgroup = system::left_in_cgroup().map(|bytes| bytes / 4 * 3);
        // Address space is also taken by memory that is never touched.
        let of_ulimit = ulimit().map(|bytes| bytes.saturating_sub(system::address_space()) / 2);
        Budget::of(
            [of_machine, of_cgroup, of_ulimit].into_iter().flatten().min().unwrap_or(LARGEST),
        )
    });
    *BUDGET
}

fn ulimit() -> Option<usize> {
    #[cfg(target_os = "freebsd")]
    let address_space = Resource::RLIMIT_VMEM;
    #[cfg(not(target_os = "freebsd"))]
    let address_space = Resource::RLIMIT_AS;
    let limits = [address_space, Resource::RLIMIT_DATA].map(|it| getrlimit(it).ok());
    let limits = limits.into_iter().flatten().filter(|&(soft, _)| soft != RLIM_INFINITY);
    limits.filter_map(|(soft, _)| usize::try_from(soft).ok()).min()
}

/// Makes glibc give freed memory back. Call it before starting any thread.
pub fn tune_allocator() {
    // SAFETY: mallopt takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MB as i32 / 2);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MB as i32);
        // Each further arena reserves 64 MB of address space, and keeps its own freed memory.
        libc::mallopt(libc::M_ARENA_MAX, if ulimit().is_some() { 1 } else { 3 });
    }
}

/// glibc would keep freed memory for later.
pub fn return_free() {
    // SAFETY: it takes no pointer, and frees nothing that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod system;

#[cfg(not(target_os = "linux"))]
mod system {
    /// All the machine's memory, for want of a portable measure of what is free.
    pub fn available() -> Option<usize> {
        // SAFETY: sysconf takes no pointer.
        let [pages, page] =
            [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|it| unsafe { libc::sysconf(it) });
        usize::try_from(pages).ok()?.checked_mul(page.try_into().ok()?)
    }

    pub fn left_in_cgroup() -> Option<usize> {
        None
    }

    /// A guess.
    pub fn address_space() -> usize {
        super::FIXED
    }
}
