//! Labels for the kernel's locks, and what a kernel stack says about one.

use xprof_symbols::names::KernelSymbols;

use crate::abi::{self, FLAG_MUTEX, FLAG_PERCPU, FLAG_READ, FLAG_RT, FLAG_SPIN, FLAG_WRITE};
use crate::causes::KernelLock;

/// The functions that sleep for a lock, by the starts of their names less leading underscores.
const SLEEPERS: [(&[&str], u32); 7] = [
    (&["mutex_lock", "ww_mutex_lock"], FLAG_MUTEX),
    (&["rwsem_down_read", "down_read"], FLAG_READ),
    (&["rwsem_down_write", "down_write"], FLAG_WRITE),
    (&["percpu_down_read"], FLAG_PERCPU | FLAG_READ),
    (&["percpu_down_write"], FLAG_PERCPU | FLAG_WRITE),
    (&["rt_mutex_schedule", "rt_mutex_slowlock", "rt_mutex_lock"], FLAG_RT),
    (&["down_common", "down_interruptible", "down_killable", "down_timeout"], 0),
];

/// Other functions between a lock's user and its wait, likewise.
const INTERNALS: [&str; 18] = [
    "schedule",
    "preempt_schedule",
    "raw_spin_",
    "raw_read_",
    "raw_write_",
    "do_raw_",
    "queued_",
    "native_queued_",
    "pv_queued_",
    "resilient_queued_",
    "rwsem_",
    "percpu_rwsem_",
    "rt_mutex_",
    "rt_spin_",
    "rwbase_",
    "mmap_read_lock",
    "mmap_write_lock",
    "task_rq_lock",
];

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.trim_start_matches('_').starts_with(start))
}

fn sleeper_flags(name: &str) -> Option<u32> {
    let is_semaphore = name.trim_start_matches('_') == "down";
    SLEEPERS
        .iter()
        .find(|(starts, _)| starts_with_any(name, starts))
        .map(|found| found.1)
        .or(is_semaphore.then_some(0))
}

/// The flags that contention_begin gave, if this stack is of a thread that waits for a kernel
/// lock. `names` are leaf first. A priority-inheriting futex waits on an rt_mutex, but is a user lock.
pub fn flags_by_stack(names: &[&str]) -> Option<u32> {
    let is_futex =
        |flags: &u32| *flags == FLAG_RT && names.iter().any(|name| name.contains("futex"));
    names.iter().find_map(|name| sleeper_flags(name)).filter(|flags| !is_futex(flags))
}

/// The position of the function that asked for the lock.
pub fn caller(names: &[&str]) -> Option<usize> {
    names
        .iter()
        .position(|name| sleeper_flags(name).is_none() && !starts_with_any(name, &INTERNALS))
}

pub fn label(flags: u32, lock: KernelLock, symbols: &KernelSymbols) -> String {
    let has = |flag| flags & flag != 0;
    let mode =
        [(FLAG_READ, " (read)"), (FLAG_WRITE, " (write)")].into_iter().find(|mode| has(mode.0));
    let kind = match mode {
        _ if has(FLAG_MUTEX) => "mutex",
        _ if has(FLAG_PERCPU) => "percpu-rwsem",
        Some(_) if has(FLAG_RT) => "rt-rwlock",
        Some(_) if has(FLAG_SPIN) => "rwlock",
        Some(_) => "rwsem",
        None if has(FLAG_RT) => "rt-mutex",
        None if has(FLAG_SPIN) => "spinlock",
        None => "semaphore",
    };
    let name = match (lock.name, symbols.variable(lock.object)) {
        (abi::NAMED_MMAP_LOCK, _) => "mmap_lock".into(),
        (abi::NAMED_PAGE_TABLE_LOCK, _) => "page_table_lock".into(),
        (abi::NAMED_SIGLOCK, _) => "siglock".into(),
        (abi::NAMED_RUN_QUEUE, _) => "rq_lock".into(),
        (abi::NAMED_I_RWSEM, _) => format!("i_rwsem of inode {}", lock.object),
        (_, Some((symbol, 0))) => symbol,
        (_, Some((symbol, offset))) => format!("{symbol}+{offset:#x}"),
        _ if lock.object == 0 => "?".into(),
        _ => format!("{:#x}", lock.object),
    };
    format!("{kind} {name}{}", mode.map_or("", |mode| mode.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_has_its_label() {
        let lock = KernelLock { name: abi::NAMED_NOT, object: 0x10 };
        for (flags, expected) in [
            (FLAG_SPIN, "spinlock 0x10"),
            (FLAG_SPIN | FLAG_READ, "rwlock 0x10 (read)"),
            (FLAG_SPIN | FLAG_MUTEX, "mutex 0x10"),
            (FLAG_WRITE, "rwsem 0x10 (write)"),
            (FLAG_RT, "rt-mutex 0x10"),
            (FLAG_RT | FLAG_WRITE, "rt-rwlock 0x10 (write)"),
            (FLAG_PERCPU | FLAG_READ, "percpu-rwsem 0x10 (read)"),
            (0, "semaphore 0x10"),
        ] {
            assert_eq!(label(flags, lock, &KernelSymbols::default()), expected);
        }
    }

    #[test]
    fn a_stack_tells_the_kind_and_the_caller() {
        let stack = [
            "__schedule",
            "schedule",
            "rwsem_down_write_slowpath",
            "down_write_killable",
            "vm_mmap_pgoff",
        ];
        assert_eq!((flags_by_stack(&stack), caller(&stack)), (Some(FLAG_WRITE), Some(4)));
        assert_eq!(flags_by_stack(&["schedule", "do_nanosleep", "download"]), None);
        assert_eq!(flags_by_stack(&["rt_mutex_schedule", "futex_lock_pi"]), None);
    }
}
