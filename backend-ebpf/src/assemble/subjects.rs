//! Decides what an account's time is reported as. The probes keep every wait that may be for a
//! lock; only its named stacks tell whether it is.

use xprof_core::{
    Context, FrameId, FrameKind, Label, LockScope, LossKind, Plan, ProfileBuilder, Role, Subject,
    ThreadId,
};
use xprof_names::KernelSymbols;
use xprof_runtimes::Lock as RuntimeLock;
use xprof_symbols::{Jumps, Modules};
use xprof_waits::idle::Sleep;
use xprof_waits::locks::{
    Call, Kind, Vocabulary,
    kernel::{self, LINUX},
    runtimes::{self, Meaning},
};

use super::frames::Frames;
use super::{futexes, kernel_locks, wakers};
use crate::abi;
use crate::causes::{Cause, Lock, Place};
use crate::glossary::{Account, Glossary};
use crate::objects::Object;

/// PostgreSQL 16 and later call it that themselves.
const SPIN_DELAY: &str = "Timeout:SpinDelay";

pub struct Judge<'a> {
    pub plan: &'a Plan,
    pub blames: bool,
    pub glossary: &'a Glossary,
    pub frames: Frames<'a>,
    pub modules: &'a Modules,
    pub symbols: &'a KernelSymbols,
    pub functions: &'a [String],
    pub vocabulary: &'a Vocabulary,
    pub jumps: Jumps,
}

/// Why time is left out.
pub enum Omitted {
    Idle,
    /// No lock wait, or one of the tracer's own.
    NotAsked,
    /// A runtime sleeps on a futex.
    Nap,
}

struct LockWait {
    name: String,
    caller: Option<FrameId>,
    /// The stack ends at this frame.
    leaf: Option<FrameId>,
    /// Its name as an object, where that tells more.
    object: Option<String>,
    /// None for a timed function.
    kind: Option<Kind>,
}

impl LockWait {
    fn new(name: String, caller: Option<FrameId>) -> Self {
        Self { name, caller, leaf: None, object: None, kind: Some(Kind::Mutex) }
    }

    fn of_kind(kind: Kind, [name, object]: [String; 2], caller: Option<FrameId>) -> Self {
        Self {
            object: Some(object).filter(|it| *it != name),
            kind: Some(kind),
            ..Self::new(name, caller)
        }
    }
}

impl Judge<'_> {
    /// With what is wrong with its stack, if anything is.
    pub fn subject(
        &mut self,
        account: &Account,
        thread: Option<ThreadId>,
        profile: &mut ProfileBuilder,
    ) -> Result<(Subject, Option<LossKind>), Omitted> {
        let cause = self.glossary.causes.get(account.cause);
        let is_lock = account.state == abi::STATE_LOCK;
        let mut is_nap = false;
        let lock = match self.plan {
            Plan::LockWait { scope, idle, .. } if is_lock => {
                let lock = self.lock(account, cause, *scope, profile)?;
                if lock.kind.is_some_and(Kind::is_idle) && !idle {
                    return Err(Omitted::Idle);
                }
                Some(lock)
            }
            _ if is_lock => return Err(Omitted::NotAsked),
            _ => cause.and_then(|_| {
                let lock = self.lock(account, cause, LockScope::User, profile);
                lock.inspect_err(|why| is_nap = matches!(why, Omitted::Nap)).ok()
            }),
        };
        let mut stack = self.frames.join(account.user_stack, account.kernel_stack, profile);
        if let Some(leaf) =
            stack.frames.iter().position(|&id| Some(id) == lock.as_ref().and_then(|lock| lock.leaf))
        {
            stack.frames.truncate(leaf + 1);
        }
        let event = cause.and_then(|cause| cause.event.as_ref());
        let is_idle = (is_lock || account.state == abi::STATE_SLEEP)
            && self.is_idle(account, lock.as_ref(), profile);
        let role = match account.state {
            abi::STATE_RUNNABLE => Role::Ran,
            _ if lock.as_ref().is_some_and(|lock| lock.kind.is_some()) && !is_idle => Role::Held,
            _ => Role::Woke,
        };
        let labelled = lock.as_ref().filter(|_| is_lock);
        let object = self
            .object(account, lock.as_ref())
            .or(is_nap.then(|| Object::of_id(abi::OBJECT_TIMER.into()).to_string()))
            .filter(|_| labelled.is_none_or(|it| it.object.is_some()));
        let context = Context {
            caller: labelled.and_then(|lock| lock.caller),
            wait_event: event
                .map(|event| event.name.clone())
                .filter(|name| labelled.is_none_or(|lock| lock.name != *name)),
            query: cause.and_then(|cause| cause.query.clone()).map(|query| profile.query(query)),
            object: object.map(|text| profile.object(text)),
            waker: self
                .blames
                .then(|| self.waker(account.waker, role, profile))
                .flatten()
                .map(Box::new),
            is_idle,
            is_throttled: account.waker == wakers::THROTTLED,
            ..Context::default()
        };
        let label = lock
            .filter(|_| is_lock)
            .map_or_else(|| abi::label(account.state), |lock| Label::Lock(lock.name));
        let flaw = if label == Label::Unknown { Some(LossKind::MissedSwitch) } else { stack.flaw };
        Ok((Subject { thread, stack: profile.stack(&stack.frames), label, context }, flaw))
    }

    fn object(&self, account: &Account, lock: Option<&LockWait>) -> Option<String> {
        match lock {
            Some(lock) => Some(format!("lock {}", lock.object.as_ref().unwrap_or(&lock.name))),
            None => self.glossary.object(account.object).map(|object| object.to_string()),
        }
    }

    /// What the thread of a portrait waits for.
    pub(super) fn awaited(
        &mut self,
        account: &Account,
        profile: &ProfileBuilder,
    ) -> Option<String> {
        let cause = self.glossary.causes.get(account.cause);
        let lock = cause.and_then(|_| self.lock(account, cause, LockScope::Both, profile).ok());
        self.object(account, lock.as_ref())
    }

    fn is_idle(
        &self,
        account: &Account,
        lock: Option<&LockWait>,
        profile: &ProfileBuilder,
    ) -> bool {
        let name = |id: FrameId| profile.frame_at(id).name.as_str();
        let user =
            Vec::from_iter(self.frames.user(account.user_stack).rev().map(|(id, _)| name(id)));
        let kernel = Vec::from_iter(
            self.frames.kernel(account.kernel_stack).iter().rev().copied().map(name),
        );
        let sleep = Sleep {
            event: self
                .glossary
                .causes
                .get(account.cause)
                .and_then(|cause| Some(cause.event.as_ref()?.name.as_str())),
            lock: lock.map(|lock| lock.kind.unwrap_or(Kind::Futex)),
            expected: self.glossary.object(account.object).map(|object| object.expected()),
            user: &user,
            kernel: &kernel,
        };
        sleep.is_idle()
    }

    fn lock(
        &mut self,
        account: &Account,
        cause: Option<&Cause>,
        scope: LockScope,
        profile: &ProfileBuilder,
    ) -> Result<LockWait, Omitted> {
        let Some(Cause { lock, event, locked, .. }) = cause else {
            return Ok(LockWait::new("?".into(), None));
        };
        let kernel: Vec<FrameId> =
            self.frames.kernel(account.kernel_stack).iter().rev().copied().collect();
        let kernel_names: Vec<&str> =
            kernel.iter().map(|&id| profile.frame_at(id).name.as_str()).collect();
        let user: Vec<_> = self.frames.user(account.user_stack).rev().collect();
        let calls: Vec<_> = user
            .iter()
            .map(|&(id, location)| {
                self.jumps.call(self.vocabulary, self.modules, profile.frame_at(id), location)
            })
            .collect();
        if let Some(event) = event.as_ref().filter(|event| event.is_lock) {
            let caller = self.vocabulary.server_caller(&calls);
            let object = locked.as_ref().map(|locked| format!("{} on {locked}", event.name));
            return Ok(LockWait {
                object,
                ..LockWait::new(event.name.clone(), caller.map(|at| user[at].0))
            });
        }
        let verdict = self.vocabulary.classify(&calls);
        let caller = verdict.caller.map(|at| user[at].0);
        let runtimes_caller = || runtimes::caller(&calls).map(|at| user[at].0).or(caller);
        let of_runtime = |wait: runtimes::Wait, place: Option<Place>, caller| {
            let names = wait.names(place.map(|it| futexes::word(it, &self.frames.names)));
            LockWait::of_kind(wait.kind, names, caller)
        };
        match lock.as_ref().ok_or(Omitted::NotAsked)? {
            Lock::OfRuntime(lock) => {
                let (name, kind) = match lock {
                    RuntimeLock::Gil => ("GIL".into(), Kind::Mutex),
                    RuntimeLock::Monitor(class) => {
                        (format!("monitor {}", class.as_deref().unwrap_or("?")), Kind::Mutex)
                    }
                    RuntimeLock::Blocker { class, is_lock: true } => (class.clone(), Kind::Mutex),
                    RuntimeLock::Blocker { class, .. } => (class.clone(), Kind::Park),
                    RuntimeLock::Parked(_) => return Err(Omitted::NotAsked),
                };
                Ok(LockWait { kind: Some(kind), ..LockWait::new(name, runtimes_caller()) })
            }
            &Lock::Goroutine(semaphore) => {
                let (wait, caller) = runtimes::of_goroutine(&calls).ok_or(Omitted::NotAsked)?;
                Ok(of_runtime(wait, semaphore, caller.map(|at| user[at].0)))
            }
            Lock::Named(name) => Ok(LockWait::new(name.clone(), caller)),
            Lock::File(call, name) => {
                let file = self.glossary.object(account.object);
                let object = file.and_then(|file| Some(format!("{call} {}", file.file()?)));
                Ok(LockWait { object, ..LockWait::new(format!("{call} {name}"), caller) })
            }
            Lock::Nap if calls.iter().any(Call::is_server_spin) => {
                let caller = self.vocabulary.server_caller(&calls).map(|at| user[at].0);
                Ok(LockWait::new(SPIN_DELAY.into(), caller))
            }
            Lock::Nap => Err(Omitted::NotAsked),
            Lock::Function(at) => {
                let name = self.functions.get(*at).map_or("?", String::as_str);
                let caller = self
                    .frames
                    .user(account.user_stack)
                    .rev()
                    .skip_while(|&(id, _)| profile.frame_at(id).kind == FrameKind::Inlined)
                    .nth(1);
                Ok(LockWait {
                    kind: None,
                    ..LockWait::new(format!("function {name}"), caller.map(|(id, _)| id))
                })
            }
            Lock::Futex(futex) => {
                if futex.form == abi::LOCK_FUTEX_RESTARTED
                    && !kernel_names.iter().any(|name| name.contains("futex"))
                {
                    return Err(Omitted::NotAsked);
                }
                match runtimes::of_futex(&calls, &verdict) {
                    Some(Meaning::Nap) => Err(Omitted::Nap),
                    Some(Meaning::Wait(wait)) => {
                        Ok(of_runtime(wait, futex.parked_for.or(futex.word), runtimes_caller()))
                    }
                    None => {
                        let names = futexes::names(futex, &verdict, &self.frames.names);
                        Ok(LockWait::of_kind(futexes::call(futex).kind(&verdict), names, caller))
                    }
                }
            }
            &Lock::Kernel { flags, lock } => {
                if let Some(call) =
                    flags.is_none().then(|| self.call_in_progress(account, profile)).flatten()
                {
                    return Ok(call);
                }
                let is_tracers = self
                    .frames
                    .kernel
                    .get(&account.kernel_stack)
                    .is_some_and(|stack| stack.inside_probe);
                let words = flags
                    .map(|it| kernel::words_on_stack(it, &kernel_names))
                    .or_else(|| LINUX.kind(&kernel_names));
                let words =
                    words.filter(|_| scope.has_kernel() && !is_tracers).ok_or(Omitted::NotAsked)?;
                let caller = LINUX.caller(&kernel_names).map(|at| kernel[at]);
                Ok(LockWait::new(kernel_locks::label(words, lock, self.symbols), caller))
            }
        }
    }

    /// The outermost timed function on the stack of a thread that was waiting as the trace began.
    fn call_in_progress(&self, account: &Account, profile: &ProfileBuilder) -> Option<LockWait> {
        let user: Vec<FrameId> = self.frames.user(account.user_stack).map(|(id, _)| id).collect();
        let is_timed = |&id: &FrameId| {
            let frame = profile.frame_at(id);
            frame.kind == FrameKind::User && self.functions.contains(&frame.name)
        };
        let at = user.iter().position(is_timed)?;
        let name = format!("function {}", profile.frame_at(user[at]).name);
        Some(LockWait {
            leaf: Some(user[at]),
            kind: None,
            ..LockWait::new(name, user[..at].last().copied())
        })
    }
}
