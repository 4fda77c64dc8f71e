//! Waiting threads, through /proc.

use std::fs;

use xprof_core::{Pid, State, Tid};

use super::Waiting;
use crate::patience;
use crate::process::numbers_in;
use crate::process::stat::Stat;

pub fn threads_of(pid: Pid) -> Vec<Waiting> {
    numbers_in(&format!("/proc/{pid}/task")).filter_map(|tid| thread(pid, Tid(tid))).collect()
}

pub fn thread(pid: Pid, tid: Tid) -> Option<Waiting> {
    let path = |file| format!("/proc/{pid}/task/{tid}/{file}");
    let read =
        |path| patience::within(patience::BRIEF, || fs::read_to_string(path)).unwrap_or_default();
    let stat = Stat::read(path("stat"))?;
    let kernel_stack = functions(&read(path("stack")));
    let state = state(stat.state, &kernel_stack)?;
    let name = String::from_utf8_lossy(&stat.name).into();
    Some(Waiting {
        tid,
        name,
        state,
        message: None,
        kernel_stack,
        arguments: arguments(&read(path("syscall"))),
    })
}

/// From a line such as `202 0x5630 0x80 0x2 ...`, which starts with -1 outside a system call.
fn arguments(line: &str) -> Option<[u64; 3]> {
    let mut words = line.split(' ').skip(1).filter(|_| !line.starts_with('-'));
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    Some([next()?, next()?, next()?])
}

fn state(letter: char, stack: &[String]) -> Option<State> {
    match letter {
        // The last is a kernel thread that is parked.
        'S' | 'I' | 'P' => Some(State::Sleep),
        'D' if xprof_waits::io::is_in_stack(stack) => Some(State::Io),
        'D' => Some(State::Blocked),
        'T' | 't' => Some(State::Stopped),
        _ => None,
    }
}

/// From lines such as `[<0>] NAME+0xOFFSET/0xSIZE [MODULE]`. A bare address has no name.
fn functions(stack: &str) -> Vec<String> {
    let function = |line: &str| Some(line.split(' ').nth(1)?.split_once('+')?.0.into());
    stack.lines().filter_map(function).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sleeper::{Sleeper, eventually};

    #[test]
    fn the_stack_tells_io_from_other_blocking() {
        let stack = "[<0>] io_schedule_timeout+0x19/0x40\n[<0>] xfs_buf_iowait+0x2/0xe0 [xfs]\n\
            [<0>] 0xffffffffffffffff\n";
        let stack = functions(stack);
        assert_eq!(stack, ["io_schedule_timeout", "xfs_buf_iowait"]);
        assert_eq!(state('D', &stack), Some(State::Io));
        assert_eq!(state('D', &stack[1..]), Some(State::Blocked));
        assert_eq!(state('D', &["folio_wait_bit_common".into()]), Some(State::Io));
        assert_eq!(state('R', &stack), None);
    }

    #[test]
    fn a_sleeper_has_a_stack_if_the_kernel_shows_it() {
        let sleeper = Sleeper::start();
        let is_shown = fs::read(format!("/proc/{}/stack", sleeper.pid())).is_ok();
        let stack = || threads_of(sleeper.pid()).into_iter().flat_map(|it| it.kernel_stack);
        eventually(|| stack().any(|name| name.contains("nanosleep")) == is_shown);
    }
}
