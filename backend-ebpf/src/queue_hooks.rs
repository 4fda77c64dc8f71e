//! Attaches the probes of `bpf/queues/queue_hooks.h`, by the cheapest means that the kernel allows.

use std::io;

use xprof_core::{Failure, Plan, SocketFamily};
use xprof_host::machine;

use crate::control::Control;
use crate::probes::{Probes, failure};
use crate::tracefs::Tracefs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hooks {
    /// Other system calls pay nothing, and every way of connecting and accepting is seen.
    Functions,
    /// A tracepoint for each system call concerned.
    OwnCalls,
    /// The two tracepoints that every system call passes.
    AllCalls,
}

/// The program, where it goes, and the family that needs it if only one does.
pub type Hook = (&'static str, &'static str, Option<SocketFamily>);

const UNIX: Option<SocketFamily> = Some(SocketFamily::Unix);
const TCP: Option<SocketFamily> = Some(SocketFamily::Tcp);

/// These tracepoints are attached before one of the three lists below, and `LAST` after it.
pub const FIRST: [Hook; 1] = [("xprof_dropped", "kfree_skb", UNIX)];
pub const LAST: [Hook; 2] = [
    ("xprof_tcp_state", "inet_sock_set_state", TCP),
    ("xprof_inherit", "sched_process_exec", None),
];

// In each list, what takes an entry out of a table comes before what puts it in.
pub const FUNCTIONS: [Hook; 6] = [
    ("xprof_tcp_listen", "inet_csk_listen_start", TCP),
    ("xprof_unix_listen", "unix_listen", UNIX),
    ("xprof_graft", "security_sock_graft", None),
    ("xprof_connected", "unix_stream_connect", UNIX),
    ("xprof_connecting", "unix_stream_connect", UNIX),
    ("xprof_unix_arrival", "security_unix_stream_connect", UNIX),
];
pub const OWN_CALLS: [Hook; 5] = [
    ("xprof_call_out", "sys_exit_listen", None),
    ("xprof_call_out", "sys_exit_accept", None),
    ("xprof_call_out", "sys_exit_accept4", None),
    ("xprof_call_out", "sys_exit_connect", UNIX),
    ("xprof_call_in", "sys_enter_connect", UNIX),
];
pub const ALL_CALLS: [Hook; 2] =
    [("xprof_any_call_out", "sys_exit", None), ("xprof_any_call_in", "sys_enter", UNIX)];

pub fn needed<'a>(
    hooks: &'a [Hook],
    plan: &'a Plan,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    let is_needed = |hook: &&Hook| hook.2.is_none_or(|family| plan.watches(family));
    hooks.iter().filter(is_needed).map(|hook| (hook.0, hook.1))
}

pub fn attach(probes: &mut Probes, plan: &Plan, control: &Control) -> Result<Hooks, Failure> {
    needed(&FIRST, plan).try_for_each(|(name, place)| probes.hook(name, place))?;
    // With ftrace turned off, the kernel attaches to functions without complaint and never calls.
    let by_functions = machine::sysctl("kernel/ftrace_enabled") != Some(0)
        && needed(&FUNCTIONS, plan).all(|(name, place)| probes.hook(name, place).is_ok());
    let hooks = if by_functions {
        Hooks::Functions
    } else {
        FUNCTIONS.iter().for_each(|hook| probes.unhook(hook.0));
        control.hook_calls();
        attach_to_calls(probes, plan)?
    };
    needed(&LAST, plan).try_for_each(|(name, place)| probes.hook(name, place))?;
    Ok(hooks)
}

fn attach_to_calls(probes: &mut Probes, plan: &Plan) -> Result<Hooks, Failure> {
    // The verifier refuses the older program on a newer kernel, and both without io_uring.
    let _ = probes
        .hook("xprof_old_completion", "io_uring_complete")
        .or_else(|_| probes.hook("xprof_completion", "io_uring_complete"));
    let numbered = Tracefs::open().and_then(|tracefs| {
        let number = |(name, place)| Ok((name, tracefs.event_number("syscalls", place)?));
        needed(&OWN_CALLS, plan).map(number).collect::<io::Result<Vec<_>>>()
    });
    let Ok(numbered) = numbered else {
        needed(&ALL_CALLS, plan).try_for_each(|(name, place)| probes.hook(name, place))?;
        return Ok(Hooks::AllCalls);
    };
    for (name, number) in numbered {
        probes.hook_event(name, number).map_err(failure("attach to a system call's tracepoint"))?;
    }
    Ok(Hooks::OwnCalls)
}
