//! Requests to stop. The first ends the window, the second hurries the report, and the third
//! quits, though never while a file is being put in place.

mod cleanup;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

pub use cleanup::RemovedOnDeath;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::machine;

/// `timeout`, sudo and a terminal may each pass on the same signal; those count once.
const ECHO_NS: u64 = 250_000_000;
const QUIT_AT: u32 = 3;
/// The origin of a signal from the terminal. The libc crate lacks FreeBSD's.
#[cfg(not(target_os = "linux"))]
const SI_KERNEL: i32 = 0x10006;
#[cfg(target_os = "linux")]
const SI_KERNEL: i32 = libc::SI_KERNEL;

static REQUESTS: AtomicU32 = AtomicU32::new(0);
static LAST_AT: AtomicU64 = AtomicU64::new(0);
static FIRST: AtomicI32 = AtomicI32::new(0);
static FROM_TERMINAL: AtomicBool = AtomicBool::new(false);
static WRITING: AtomicBool = AtomicBool::new(false);
static INHERITED: OnceLock<Vec<(Signal, SigAction)>> = OnceLock::new();
static INHERITED_IGNORED_PIPE: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so this runs earlier to see what was inherited.
#[used]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_pipe() {
        INHERITED_IGNORED_PIPE.store(handler_of(Signal::SIGPIPE) == libc::SIG_IGN, SeqCst);
    }
    note_pipe
};

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub signal: i32,
    /// The terminal sent it, so a launched command has had it too.
    pub from_terminal: bool,
}

extern "C" fn on_signal(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let now = machine::now().0;
    if now.saturating_sub(LAST_AT.load(SeqCst)) < ECHO_NS {
        return;
    }
    LAST_AT.store(now, SeqCst);
    if REQUESTS.load(SeqCst) == 0 {
        // SAFETY: the kernel passes a valid siginfo to a handler installed with SA_SIGINFO.
        let by_kernel = unsafe { (*info).si_code } == SI_KERNEL;
        FROM_TERMINAL.store(by_kernel && signal == libc::SIGINT, SeqCst);
        FIRST.store(signal, SeqCst);
    }
    if REQUESTS.fetch_add(1, SeqCst) + 1 >= QUIT_AT && !WRITING.load(SeqCst) {
        exit_as_if_by(signal);
    }
}

/// Ends the process at once, with the status that a shell gives for that signal. It flushes nothing, and so
/// cannot block.
pub fn exit_as_if_by(signal: i32) -> ! {
    // SAFETY: _exit is async-signal-safe.
    unsafe { libc::_exit(128 + signal) }
}

fn handler_of(signal: Signal) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid sigaction, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

fn set(signal: Signal, action: &SigAction) -> Option<SigAction> {
    // SAFETY: the action is one that was in place before, ignores the signal, or is one of this
    // module's handlers, which make only async-signal-safe calls.
    unsafe { sigaction(signal, action) }.ok()
}

/// Catches SIGINT, SIGTERM and, unless nohup has it ignored, SIGHUP.
pub fn install() {
    // The clock's first use allocates, which a handler must not do.
    machine::now();
    let action = |handler| SigAction::new(handler, SaFlags::SA_RESTART, SigSet::all());
    let wanted = [
        (Signal::SIGINT, SigHandler::SigAction(on_signal)),
        (Signal::SIGTERM, SigHandler::SigAction(on_signal)),
        (Signal::SIGHUP, SigHandler::SigAction(on_signal)),
        // If this were inherited as ignored, the command's exit status would be thrown away.
        (Signal::SIGCHLD, SigHandler::SigDfl),
        // A limit on file size should give an error that can be reported.
        (Signal::SIGXFSZ, SigHandler::SigIgn),
    ];
    let replace = |(signal, handler)| {
        let before = set(signal, &action(handler))?;
        if signal == Signal::SIGHUP && matches!(before.handler(), SigHandler::SigIgn) {
            set(signal, &before);
        }
        Some((signal, before))
    };
    INHERITED.get_or_init(|| {
        let was_ignored = INHERITED_IGNORED_PIPE.load(SeqCst);
        let pipe = (
            Signal::SIGPIPE,
            action(if was_ignored { SigHandler::SigIgn } else { SigHandler::SigDfl }),
        );
        wanted.into_iter().filter_map(replace).chain([pipe]).collect()
    });
}

/// In a forked child: puts back what xprof itself was started with.
pub(crate) fn restore() {
    for (signal, action) in INHERITED.get().into_iter().flatten() {
        set(*signal, action);
    }
}

pub fn stop_requested() -> Option<Stop> {
    let stop = || Stop { signal: FIRST.load(SeqCst), from_terminal: FROM_TERMINAL.load(SeqCst) };
    (REQUESTS.load(SeqCst) > 0).then(stop)
}

/// How many requests to stop there have been.
pub fn requests() -> u32 {
    REQUESTS.load(SeqCst)
}

pub fn hurry_requested() -> bool {
    REQUESTS.load(SeqCst) > 1
}

/// Runs `write` to its end whatever signals come.
pub fn without_quitting<T>(write: impl FnOnce() -> T) -> T {
    WRITING.store(true, SeqCst);
    let result = write();
    WRITING.store(false, SeqCst);
    result
}
