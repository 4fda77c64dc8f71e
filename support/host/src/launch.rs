//! Launches a command in two steps: its process exists, and so has a pid to trace, while the
//! program does not run until the tracer is armed. If xprof fails or dies first, it never runs.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use nix::unistd::{ForkResult, Gid, Uid, fork, setgid, setuid};
use xprof_core::Pid;

use crate::signals;
pub use crate::tie::{hasten, signal_group, tie_to_parent};
use crate::user::Invoker;

const NEVER_RAN: i32 = 125;

pub struct Options<'a> {
    pub run_as: Option<&'a Invoker>,
    pub stdout_to_stderr: bool,
}

/// A process that is waiting for permission to exec. Dropping this ends it.
pub struct Held {
    pid: Pid,
    gate: Option<PipeWriter>,
    outcome: PipeReader,
}

/// Call this before starting any thread.
pub fn hold(program: &OsString, arguments: &[OsString], options: &Options) -> io::Result<Held> {
    let mut command = Command::new(program);
    command.args(arguments);
    if options.stdout_to_stderr {
        command.stdout(io::stderr());
    }
    if let Some((name, home)) = options.run_as.and_then(|user| user.account.as_ref()) {
        command.env("USER", name).env("LOGNAME", name).env("HOME", home);
    }
    // SAFETY: `restore` only calls sigaction. It has to run this late, since `exec` resets SIGPIPE.
    unsafe {
        command.pre_exec(|| {
            signals::restore();
            Ok(())
        })
    };
    let (mut gate_reader, gate) = io::pipe()?;
    let (outcome, mut outcome_writer) = io::pipe()?;
    // SAFETY: any other thread is an idle helper that holds no lock, and the child only execs or
    // leaves through _exit.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => {
            Ok(Held { pid: Pid(child.as_raw() as u32), gate: Some(gate), outcome })
        }
        ForkResult::Child => {
            drop(gate);
            signals::restore();
            if gate_reader.read_exact(&mut [0]).is_ok() {
                let error = options.run_as.map_or(Ok(()), become_user).err();
                let error = error.unwrap_or_else(|| command.exec());
                let code = error.raw_os_error().unwrap_or(libc::EINVAL);
                let _ = outcome_writer.write_all(&code.to_ne_bytes());
            }
            // SAFETY: _exit runs none of the parent's clean-up.
            unsafe { libc::_exit(NEVER_RAN) }
        }
    }
}

fn become_user(user: &Invoker) -> io::Result<()> {
    // SAFETY: the list has as many entries as the count says.
    nix::Error::result(unsafe { libc::setgroups(user.groups.len() as _, user.groups.as_ptr()) })?;
    setgid(Gid::from_raw(user.gid))?;
    Ok(setuid(Uid::from_raw(user.uid))?)
}

impl Held {
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the command run. The error is that of its exec.
    pub fn release(mut self) -> io::Result<Running> {
        // If a signal has ended the process already, `Running` reports that like any other end.
        let _ = self.gate.take().map(|mut gate| gate.write_all(&[1]));
        let mut running = Running { pid: self.pid, status: None };
        let mut code = [0; 4];
        if self.outcome.read_exact(&mut code).is_err() {
            return Ok(running);
        }
        running.wait(0);
        Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code)))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.gate.take().is_some() {
            let mut process = Running { pid: self.pid, status: None };
            process.signal(libc::SIGKILL);
            process.wait(0);
        }
    }
}

pub struct Running {
    pid: Pid,
    status: Option<u8>,
}

impl Running {
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// The status as a shell gives it, once the command has exited.
    pub fn exit_status(&mut self) -> Option<u8> {
        self.wait(libc::WNOHANG)
    }

    /// Sends SIGTERM, as `timeout` does.
    pub fn terminate(&mut self) {
        self.signal(libc::SIGTERM);
    }

    /// Sends `signal`, and SIGCONT so that a stopped command gets it.
    pub fn signal(&mut self, signal: i32) {
        if self.exit_status().is_none() {
            for signal in [signal, libc::SIGCONT] {
                // SAFETY: no memory is passed. The child is not reaped, so the pid is still its own.
                unsafe { libc::kill(self.pid.0 as i32, signal) };
            }
        }
    }

    fn wait(&mut self, flags: i32) -> Option<u8> {
        let mut raw = 0;
        // SAFETY: `raw` outlives the call.
        if self.status.is_none() && unsafe { libc::waitpid(self.pid.0 as i32, &mut raw, flags) } > 0
        {
            let status = ExitStatus::from_raw(raw);
            self.status = status.code().or(status.signal().map(|n| 128 + n)).map(|n| n as u8);
        }
        self.status
    }
}
