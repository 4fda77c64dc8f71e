//! Names the lock of a wait. The script keeps every wait that may be for one; only the stacks tell
//! whether it is.

use xprof_core::{FrameKind, LockScope, LossKind};
use xprof_waits::locks::futex::Futex;
use xprof_waits::locks::kernel::{self, READ, WRITE};
use xprof_waits::locks::{self, Call, Vocabulary};
use xprof_waits::starts_with_any;

use crate::judge::Omitted;
use crate::{Kind, Os, Place, Reason, Stacks};

/// For a wait that began before the trace: FreeBSD's messages, PostgreSQL's events and Linux's functions.
const EARLIER: [(&[&str], Kind); 10] = [
    (&["umtxn", "umtxpi", "umtxpp", "futex_lock_pi"], Kind::Mutex),
    (&["urdlck"], Kind::ReadLock),
    (&["uwrlck"], Kind::WriteLock),
    (&["usem", "LWLock:"], Kind::Semaphore),
    (&["ucond", "futex_wait_requeue_pi"], Kind::Condvar),
    (&["uwait", "futex_wait$"], Kind::Word),
    (&["semwait", "do_semtimedop"], Kind::Sysv),
    (&["do_sys_flock", "x64_sys_flock", "arm64_sys_flock"], Kind::Flock),
    (&["lockf$", "fcntl_setlk"], Kind::Fcntl),
    (&["kqread", "Lock:", "select$", "do_epoll_wait"], Kind::Latch),
];

/// PostgreSQL's functions that take one type of heavyweight lock. The innermost decides.
const HEAVYWEIGHT: [(&[&str], &str); 6] = [
    (&["XactLockTableWait"], "transactionid"),
    (&["LockTuple", "heap_acquire_tuplock"], "tuple"),
    (&["LockRelationForExtension"], "extend"),
    (&["LockRelation"], "relation"),
    (&["VirtualXactLock"], "virtualxid"),
    (&["pg_advisory_"], "advisory"),
];

/// A backend's title ends in this word while it waits for a heavyweight lock.
pub const TITLED_WAITING: &str = "waiting";

pub fn is_postgres(process: &str) -> bool {
    ["postgres", "postmaster"].contains(&process)
}

pub struct Lock<'a> {
    pub name: String,
    /// The frame that asked for it.
    pub caller: Option<(&'a Place, FrameKind)>,
}

pub struct Locks<'a> {
    pub os: Os,
    pub scope: LockScope,
    pub idle: bool,
    pub vocabulary: &'a Vocabulary,
}

pub fn earlier_kind(reason: &Reason, stacks: &Stacks) -> Option<Kind> {
    let fits = |starts| starts_with_any(&reason.message, starts) || stacks.has_kernel_frame(starts);
    EARLIER.iter().find(|(starts, _)| fits(starts)).map(|found| found.1)
}

/// From lockstat's probe and the lock's name, such as `sx-block proctree`.
fn lockstat(reason: &Reason) -> String {
    let (probe, name) = reason.message.split_once(' ').unwrap_or(("kernel", "?"));
    let kind = match probe.split('-').next() {
        Some("adaptive") => "mutex",
        Some("spin" | "thread") => "spinlock",
        Some("rw") => "rwlock",
        other => other.unwrap_or_default(),
    };
    let modes = [(Kind::ReadLock, READ), (Kind::WriteLock, WRITE)];
    let mode = modes.iter().find(|mode| mode.0 as u64 == reason.object).map_or("", |mode| mode.1);
    format!("{kind} {name}{mode}")
}

/// FreeBSD 15 keeps libthr's stub in libsys, and tail calls may leave no frame of libthr itself.
fn is_libthrs(call: &Call<'_>) -> bool {
    call.file.starts_with("libthr.") || call.name == Some("_umtx_op_err")
}

fn postgres(kind: Kind, calls: &[Call<'_>]) -> Option<String> {
    let names = || calls.iter().filter_map(|call| call.name);
    let has = |starts| names().any(|name| starts_with_any(name, starts));
    if kind != Kind::Latch {
        return has(&["LWLockAcquire", "LWLockWaitForVar"]).then(|| "LWLock:?".into());
    }
    let type_of = |name| HEAVYWEIGHT.iter().find(|(starts, _)| starts_with_any(name, starts));
    has(&["ProcSleep"])
        .then(|| format!("Lock:{}", names().find_map(type_of).map_or("?", |it| it.1)))
}

impl Locks<'_> {
    pub fn name<'s>(
        &self,
        reason: &Reason,
        stacks: &'s Stacks,
        is_server: bool,
    ) -> Result<Lock<'s>, Omitted> {
        let (places, flaw) = (&stacks.user, stacks.flaw);
        if reason.kind == Kind::Function {
            let caller = places.get(1).map(|place| (place, FrameKind::User));
            return Ok(Lock { name: format!("function {}", reason.message), caller });
        }
        if let Some(lock) = self.kernel(reason, stacks) {
            return if self.scope.has_kernel() { Ok(lock) } else { Err(Omitted::NotAsked) };
        }
        let kind = match reason.kind.state() {
            Some(_) => earlier_kind(reason, stacks),
            None => Some(reason.kind),
        };
        let kind = kind.filter(|_| self.scope.has_user()).ok_or(Omitted::NotAsked)?;
        let calls: Vec<Call<'_>> = places.iter().map(Place::call).collect();
        // A mark knows the name. An error leaves a heavyweight lock's standing, which the stack shows.
        let marked = Some(&reason.message).filter(|message| message.contains(':')).cloned();
        let in_server = match postgres(kind, &calls) {
            None if kind == Kind::Latch => None,
            by_stack => marked.or(by_stack),
        };
        let (name, caller) = match in_server.filter(|_| !matches!(kind, Kind::Flock | Kind::Fcntl))
        {
            Some(name) => (name, self.vocabulary.server_caller(&calls)),
            None if kind == Kind::Latch && reason.message == TITLED_WAITING => {
                ("Lock:?".into(), None)
            }
            None if kind == Kind::Latch
                && is_server
                && flaw.is_some_and(|it| it != LossKind::EarlierWait) =>
            {
                return Err(Omitted::As(LossKind::Unjudged));
            }
            None => self.user(kind, reason, &calls, stacks)?,
        };
        Ok(Lock { name, caller: caller.map(|at| (&places[at], FrameKind::User)) })
    }

    fn kernel<'s>(&self, reason: &Reason, stacks: &'s Stacks) -> Option<Lock<'s>> {
        let functions = if self.os == Os::Linux { &kernel::LINUX } else { &kernel::FREEBSD };
        let names = stacks.kernel_names();
        let name = match reason.kind {
            Kind::Lockstat => lockstat(reason),
            Kind::KernelLock => {
                let (kind, mode) = kernel::words(reason.detail as u32);
                format!("{kind} {}{mode}", reason.message)
            }
            Kind::Sleep | Kind::Blocked => {
                let (kind, mode) = functions.kind(&names)?;
                format!(
                    "{kind} {}{mode}",
                    if reason.message.is_empty() { "?" } else { &reason.message }
                )
            }
            _ => return None,
        };
        let caller = functions.caller(&names).map(|at| (&stacks.kernel[at], FrameKind::Kernel));
        Some(Lock { name, caller })
    }

    fn user(
        &self,
        kind: Kind,
        Reason { object, message, detail, variable, .. }: &Reason,
        calls: &[Call<'_>],
        stacks: &Stacks,
    ) -> Result<(String, Option<usize>), Omitted> {
        let mut verdict = self.vocabulary.classify(calls);
        verdict.by_c_library |= calls.is_empty();
        // FreeBSD's message is always `lockf`, and no file's name.
        let file = if message.is_empty() || self.os == Os::FreeBSD { "?" } else { message };
        let futex = (kind == Kind::Futex).then(|| Futex::of_call(detail >> 32, *detail));
        let internals = &calls[..verdict.caller.unwrap_or(calls.len())];
        let by_stack = (verdict.kind != locks::Kind::Futex).then_some(verdict.kind);
        // FreeBSD's kernel is given the part of a sem_t that follows its first word.
        let inside = if (self.os, kind) == (Os::FreeBSD, Kind::Semaphore) { 4 } else { 0 };
        let kind = match kind {
            Kind::Sysv => return Ok((format!("semaphore sysv:{object}"), verdict.caller)),
            Kind::Flock => return Ok((format!("flock {file}"), verdict.caller)),
            Kind::Fcntl => return Ok((format!("fcntl {file}"), verdict.caller)),
            Kind::Mutex => locks::Kind::Mutex,
            Kind::ReadLock => locks::Kind::Read,
            Kind::WriteLock => locks::Kind::Write,
            Kind::Semaphore => locks::Kind::Semaphore,
            Kind::Condvar => locks::Kind::Condvar,
            Kind::ContendedWord => Futex::CONTENDED.kind(&verdict),
            // A restarted call may be a sleep.
            Kind::Futex
                if let Some(futex) = futex.filter(|_| stacks.has_kernel_frame(&["futex_"])) =>
            {
                futex.kind(&verdict)
            }
            // libthr has an operation for each of its locks. It waits on a long word only to join a
            // thread, and on a short one for all else.
            Kind::Word if internals.iter().any(is_libthrs) => {
                let is_join = stacks.has_kernel_frame(&["umtx_op_wait$"]);
                by_stack.unwrap_or(if is_join { locks::Kind::Join } else { locks::Kind::Condvar })
            }
            Kind::Word => verdict.kind,
            _ => return Err(Omitted::NotAsked),
        };
        // Most threads that never wake are workers with nothing to do.
        let is_parked = kind == locks::Kind::Futex && stacks.flaw == Some(LossKind::EarlierWait);
        if (kind.is_idle() || is_parked) && !self.idle {
            return Err(Omitted::As(LossKind::Idle));
        }
        if let Some(futex) = futex {
            let word = (*object != 0).then(|| (*object, variable.clone()));
            return Ok((futex.label(&verdict, word, None), verdict.caller));
        }
        let (before, after) = match kind.words() {
            _ if kind == locks::Kind::Futex && self.os == Os::FreeBSD => ("umtx", ""),
            words => words,
        };
        let is_shared = *object != 0 && !matches!(kind, locks::Kind::Join | locks::Kind::Park);
        let address = if is_shared {
            format!(" {:#x}", object.saturating_sub(inside))
        } else {
            String::new()
        };
        Ok((format!("{before}{address}{after}"), verdict.caller))
    }
}
