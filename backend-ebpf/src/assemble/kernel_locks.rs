//! Labels for the kernel's locks.

use xprof_names::KernelSymbols;
use xprof_waits::locks::kernel::{self, Words};

use crate::abi;
use crate::causes::KernelLock;

pub fn label((kind, mode): Words, lock: KernelLock, symbols: &KernelSymbols) -> String {
    let name = match (lock.name, symbols.variable(lock.object)) {
        (abi::NAMED_MMAP_LOCK, _) => "mmap_lock".into(),
        (abi::NAMED_PAGE_TABLE_LOCK, _) => "page_table_lock".into(),
        (abi::NAMED_SIGLOCK, _) => "siglock".into(),
        (abi::NAMED_RUN_QUEUE, _) => "rq_lock".into(),
        (abi::NAMED_I_RWSEM, _) => format!("i_rwsem of inode {}", lock.object),
        (_, Some(symbol)) => symbol,
        _ if lock.object == 0 => "?".into(),
        _ => kernel::anonymous(lock.object),
    };
    format!("{kind} {name}{mode}")
}
