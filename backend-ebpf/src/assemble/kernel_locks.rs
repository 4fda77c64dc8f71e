//! Labels for the kernel's locks.

use xprof_symbols::locks::kernel::{READ, WRITE, Words};
use xprof_symbols::names::KernelSymbols;

use crate::abi::{self, FLAG_MUTEX, FLAG_PERCPU, FLAG_READ, FLAG_RT, FLAG_SPIN, FLAG_WRITE};
use crate::causes::KernelLock;

/// From the flags of contention_begin.
pub fn words(flags: u32) -> Words {
    let has = |flag| flags & flag != 0;
    let mode = [(FLAG_READ, READ), (FLAG_WRITE, WRITE)].into_iter().find(|mode| has(mode.0));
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
    (kind, mode.map_or("", |mode| mode.1))
}

pub fn label((kind, mode): Words, lock: KernelLock, symbols: &KernelSymbols) -> String {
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
    format!("{kind} {name}{mode}")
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
            assert_eq!(label(words(flags), lock, &KernelSymbols::default()), expected);
        }
    }
}
