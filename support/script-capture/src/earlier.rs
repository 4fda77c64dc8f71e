//! Threads that the kernel lists as waiting at the start, in the terms of the script's records.

use xprof_core::{LossKind, Plan, Thread};
use xprof_host::process::{self, Listed};
use xprof_host::waiting::Waiting;
use xprof_names::bare_name;

use crate::locks::{TITLED_WAITING, earlier_kind};
use crate::threads::Began;
use crate::{Kind, Place, Reason, Stacks};

pub fn wait(plan: &Plan, process: &Listed, waiting: Waiting) -> (Thread, Reason, Stacks) {
    let Waiting { tid, name, state, message, kernel_stack, arguments } = waiting;
    let place = |name: &String| Place::new("", Some(bare_name(name.as_bytes())));
    let stacks = Stacks {
        kernel: kernel_stack.iter().map(place).collect(),
        flaw: (!process.is_kernel).then_some(LossKind::EarlierWait),
        ..Stacks::default()
    };
    let mut reason =
        Reason { message: message.unwrap_or_default(), ..Reason::plain(Kind::of(state)) };
    if let Some([address, operation, value]) = arguments
        && matches!(plan, Plan::LockWait { .. })
    {
        if stacks.has_kernel_frame(&["do_futex", "futex_wait"]) {
            reason.kind = Kind::Futex;
            (reason.object, reason.detail) = (address, operation << 32 | u64::from(value as u32));
        } else if stacks.has_kernel_frame(&["do_semtimedop"]) {
            reason.object = address;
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
    let thread = Thread { pid: process.pid, tid, process: called, name, ..Thread::default() };
    (thread, reason, stacks)
}

/// Adds what a script has read from the thread's memory.
pub(crate) fn complete(listed: &mut Began, read: Reason, stacks: &Stacks) {
    listed.stacks = Stacks { kernel: listed.stacks.kernel.clone(), ..stacks.clone() }.into();
    listed.reason.object = read.object;
    if !read.message.is_empty() {
        listed.reason.message = read.message;
    }
}
