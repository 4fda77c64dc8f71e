//! Decides what an account's time is reported as. The probes keep every wait that may be for a
//! lock; only its named stacks tell whether it is.

use xprof_core::{
    Context, FrameId, FrameKind, Label, LossKind, Marker, Plan, ProfileBuilder, Subject, ThreadId,
    Waker,
};
use xprof_names::KernelSymbols;
use xprof_symbols::{Jumps, Modules};
use xprof_waits::interrupts;
use xprof_waits::locks::{
    Vocabulary,
    kernel::{self, LINUX},
};

use super::frames::Frames;
use super::{futexes, kernel_locks};
use crate::abi;
use crate::announced::Ref;
use crate::causes::{Cause, Lock};
use crate::glossary::{Account, Glossary};

pub struct Judge<'a> {
    pub plan: &'a Plan,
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
}

struct LockWait {
    name: String,
    caller: Option<FrameId>,
    /// The stack ends at this frame.
    leaf: Option<FrameId>,
}

impl LockWait {
    fn new(name: String, caller: Option<FrameId>) -> Self {
        Self { name, caller, leaf: None }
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
        let lock = (account.state == abi::STATE_LOCK)
            .then(|| self.lock(account, cause, profile))
            .transpose()?;
        let mut stack = self.frames.join(account.user_stack, account.kernel_stack, profile);
        if let Some(leaf) =
            stack.frames.iter().position(|&id| Some(id) == lock.as_ref().and_then(|lock| lock.leaf))
        {
            stack.frames.truncate(leaf + 1);
        }
        let event = cause.and_then(|cause| cause.event.as_ref());
        let context = Context {
            caller: lock.as_ref().and_then(|lock| lock.caller),
            wait_event: event
                .filter(|event| !(event.is_lock && lock.is_some()))
                .map(|event| event.name.clone()),
            query: cause.and_then(|cause| cause.query.clone()).map(|query| profile.query(query)),
            waker: self.waker(account.waker, profile).map(Box::new),
            ..Context::default()
        };
        let label = lock.map_or_else(|| abi::label(account.state), |lock| Label::Lock(lock.name));
        let flaw = if label == Label::Unknown { Some(LossKind::MissedSwitch) } else { stack.flaw };
        Ok((Subject { thread, stack: profile.stack(&stack.frames), label, context }, flaw))
    }

    fn lock(
        &mut self,
        account: &Account,
        cause: Option<&Cause>,
        profile: &ProfileBuilder,
    ) -> Result<LockWait, Omitted> {
        let Plan::LockWait { scope, idle, .. } = self.plan else { return Err(Omitted::NotAsked) };
        let Some(Cause { lock, event, .. }) = cause else {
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
            return Ok(LockWait::new(event.name.clone(), caller.map(|at| user[at].0)));
        }
        let verdict = self.vocabulary.classify(&calls);
        let caller = verdict.caller.map(|at| user[at].0);
        match lock.as_ref().ok_or(Omitted::NotAsked)? {
            Lock::Named(name) => Ok(LockWait::new(name.clone(), caller)),
            Lock::Function(at) => {
                let name = self.functions.get(*at).map_or("?", String::as_str);
                let caller = self
                    .frames
                    .user(account.user_stack)
                    .rev()
                    .skip_while(|&(id, _)| profile.frame_at(id).kind == FrameKind::Inlined)
                    .nth(1);
                Ok(LockWait::new(format!("function {name}"), caller.map(|(id, _)| id)))
            }
            Lock::Futex(futex) => {
                if futex.form == abi::LOCK_FUTEX_RESTARTED
                    && !kernel_names.iter().any(|name| name.contains("futex"))
                {
                    return Err(Omitted::NotAsked);
                }
                if futexes::call(futex).kind(&verdict).is_idle() && !idle {
                    return Err(Omitted::Idle);
                }
                Ok(LockWait::new(futexes::label(futex, &verdict, &self.frames.names), caller))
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
        Some(LockWait { name, caller: user[..at].last().copied(), leaf: Some(user[at]) })
    }

    fn waker(&self, reference: Ref, profile: &mut ProfileBuilder) -> Option<Waker> {
        let Some(waker) = self.glossary.wakers.get(reference) else {
            let mut lost = || Waker {
                process: Marker::Lost.name().into(),
                pid: None,
                stack: profile.stack(&[]),
            };
            return (reference != Ref::None).then(&mut lost);
        };
        let frames = self.frames.join(waker.user_stack, waker.kernel_stack, profile).frames;
        let names = frames.iter().map(|&id| profile.frame_at(id).name.as_str());
        let (process, pid) = match &waker.process {
            Some((pid, name)) => (name.as_str(), Some(*pid).filter(|pid| pid.0 != 0)),
            None => (interrupts::waker_name(names), None),
        };
        Some(Waker { process: process.into(), pid, stack: profile.stack(&frames) })
    }
}
