//! A tracer as a child process: only xprof tells it to stop, and it does not outlive xprof.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{getpid, getppid};

/// Gives the child its own process group, out of reach of the terminal's Ctrl-C, and SIGTERM when
/// xprof dies. Spawn it from a thread that outlasts it: Linux signals at the end of that thread.
pub fn tie_to_parent(command: &mut Command) {
    let parent = getpid();
    let prepare = move || {
        // dtrace leaves a signal ignored if it was started so. And it has to survive writing to a
        // dead xprof, or it could not take its probes out.
        for (which, handler) in [
            (Signal::SIGINT, SigHandler::SigDfl),
            (Signal::SIGTERM, SigHandler::SigDfl),
            (Signal::SIGPIPE, SigHandler::SigIgn),
        ] {
            // SAFETY: neither action runs any code.
            unsafe { signal(which, handler) }?;
        }
        (Signal::SIGINT | Signal::SIGTERM).thread_unblock()?;
        terminate_with_parent()?;
        // No signal comes for a parent that was dead already.
        if getppid() == parent { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
    };
    // SAFETY: `prepare` makes system calls only, and neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(prepare) };
}

#[cfg(target_os = "linux")]
fn terminate_with_parent() -> nix::Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)
}

#[cfg(target_os = "freebsd")]
fn terminate_with_parent() -> nix::Result<()> {
    let mut signal = libc::SIGTERM;
    // SAFETY: the kernel reads one int, which outlives the call.
    let result = unsafe {
        libc::procctl(libc::P_PID, 0, libc::PROC_PDEATHSIG_CTL, (&raw mut signal).cast())
    };
    nix::errno::Errno::result(result).map(drop)
}

#[cfg(target_os = "macos")]
fn terminate_with_parent() -> nix::Result<()> {
    Err(nix::Error::ENOTSUP)
}

/// Signals a tied child and what it has started. It must not have been reaped, or its number
/// could be another's.
pub fn signal_group(child: &Child, signal: i32) {
    // SAFETY: no memory is passed.
    unsafe { libc::killpg(child.id() as i32, signal) };
}

/// Gives a process more of the CPU than busy ones get, if xprof is allowed to. On Linux only its main thread gets that.
pub fn hasten(pid: u32) {
    const NICENESS: i32 = -15;
    // SAFETY: no memory is passed.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, pid as _, NICENESS) };
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;

    use nix::sys::signal::SigSet;

    use super::*;

    /// A shell that would have inherited SIGINT and SIGTERM both ignored and blocked.
    fn tied_shell(script: &str) -> Child {
        let deafen = || {
            for which in [Signal::SIGINT, Signal::SIGTERM] {
                // SAFETY: ignoring a signal runs no code.
                unsafe { signal(which, SigHandler::SigIgn) }?;
                SigSet::from(which).thread_block()?;
            }
            Ok(())
        };
        let mut command = Command::new("sh");
        // SAFETY: `deafen` makes system calls only.
        unsafe { command.args(["-c", script]).stdout(Stdio::piped()).pre_exec(deafen) };
        tie_to_parent(&mut command);
        command.spawn().unwrap()
    }

    #[test]
    fn the_whole_group_hears_sigint_and_sigterm_but_not_sigpipe() {
        for signal in [libc::SIGINT, libc::SIGTERM] {
            let mut child = tied_shell("exec sleep 20");
            signal_group(&child, libc::SIGPIPE);
            signal_group(&child, signal);
            assert_eq!(child.wait().unwrap().signal(), Some(signal));
        }
        let mut child = tied_shell("(echo started; sleep 20; echo survived) & wait");
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        signal_group(&child, libc::SIGTERM);
        assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
        child.wait().unwrap();
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_child_ends_with_its_parent() {
        let mut child = std::thread::spawn(|| tied_shell("exec sleep 20")).join().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}
