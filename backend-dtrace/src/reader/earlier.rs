//! Threads that the kernel lists as waiting at the start, in the terms of the script's records.

use xprof_core::{LossKind, Plan, Thread};
use xprof_host::process::{self, Listed};
use xprof_host::waiting::Waiting;
use xprof_symbols::bare_name;

use super::locks::{TITLED_WAITING, earlier_kind};
use super::records::Reason;
use super::stacks::{Place, Stacks};
use super::threads::Began;
use crate::kind::Kind;

const FUTEX_WAIT: u64 = 0;
const FUTEX_OPERATION: u64 = 0x7f;
/// What glibc's mutexes hold when there are waiters.
const CONTENDED: u32 = 2;

pub fn wait(plan: &Plan, process: &Listed, waiting: Waiting) -> Began {
    let Waiting { tid, name, state, message, kernel_stack, arguments } = waiting;
    let place =
        |name: &String| Place { module: String::new(), name: Some(bare_name(name.as_bytes())) };
    let stacks = Stacks {
        kernel: kernel_stack.iter().map(place).collect(),
        user: Vec::new(),
        missing: (!process.is_kernel).then_some(LossKind::EarlierWait),
    };
    let mut reason =
        Reason { kind: Kind::of(state), message: message.unwrap_or_default(), object: 0 };
    if let Some([address, operation, value]) = arguments
        && matches!(plan, Plan::LockWait { .. })
        && stacks.has_kernel_frame(&["do_futex", "do_semtimedop"])
    {
        reason.object = address;
        if stacks.has_kernel_frame(&["futex_wait$"])
            && operation & FUTEX_OPERATION == FUTEX_WAIT
            && value as u32 == CONTENDED
        {
            reason.kind = Kind::ContendedWord;
        }
    }
    let called = String::from_utf8_lossy(&process.name).into_owned();
    let is_titled =
        |title: String| title.starts_with("postgres: ") && title.ends_with(TITLED_WAITING);
    if matches!(plan, Plan::LockWait { .. })
        && earlier_kind(&reason, &stacks) == Some(Kind::Latch)
        && process::title(process.pid).is_some_and(is_titled)
    {
        reason = Reason { message: TITLED_WAITING.into(), ..Reason::plain(Kind::Latch) };
    }
    let thread = Thread { pid: process.pid, tid, process: called, name, cgroup: None };
    Began { thread, reason, stacks: stacks.into() }
}
