//! Decides what a wait is reported as.

use xprof_core::{
    Context, Flawed, Label, LossKind, Plan, ProfileBuilder, State, Subject, Thread, Waker,
};
use xprof_waits::locks::Vocabulary;
use xprof_waits::{interrupts, io};

use crate::locks::{Locks, is_postgres};
use crate::{Header, Kind, Reason, Stacks, queues};

/// Why time is left out.
pub enum Omitted {
    As(LossKind),
    NotAsked,
}

pub struct Judge {
    pub header: Header,
    vocabulary: Vocabulary,
}

fn state(reason: &Reason, stacks: &Stacks) -> Option<State> {
    Some(match reason.kind.state()? {
        State::Blocked if io::is_message(&reason.message) => State::Io,
        // FreeBSD has no probe for the end of a stop.
        State::Runnable if stacks.has_kernel_frame(&["thread_suspend_"]) => State::Stopped,
        state => state,
    })
}

impl Judge {
    pub fn new(header: Header) -> Self {
        Self { header, vocabulary: Vocabulary::default() }
    }

    pub fn subject(
        &self,
        thread: Option<&Thread>,
        stacks: &Stacks,
        label: Label,
        profile: &mut ProfileBuilder,
    ) -> Flawed {
        let (frames, flaw) = stacks.frames(profile);
        let thread = thread.map(|thread| profile.thread(thread.clone()));
        (
            Subject { thread, stack: profile.stack(&frames), label, context: Context::default() },
            flaw,
        )
    }

    pub fn wait(
        &self,
        thread: Option<&Thread>,
        reason: &Reason,
        stacks: &Stacks,
        profile: &mut ProfileBuilder,
    ) -> Result<Flawed, Omitted> {
        let (mut context, mut stacks) = (Context::default(), stacks);
        let user_alone;
        let label = match self.header.plan {
            Plan::LockWait { scope, idle, .. } => {
                let locks = Locks { os: self.header.os, scope, idle, vocabulary: &self.vocabulary };
                let is_server = thread.is_some_and(|thread| is_postgres(&thread.process));
                let lock = locks.name(reason, stacks, is_server)?;
                context.caller = lock.caller.map(|(place, kind)| place.frame(kind, profile));
                Label::Lock(lock.name)
            }
            Plan::AcceptLatency { .. } => {
                context.queued_before_start = queues::is_earlier(reason);
                Label::Listener(queues::name(&self.header.plan, reason).ok_or(Omitted::NotAsked)?)
            }
            _ => {
                context.wait_event = Some(reason.message.clone()).filter(|it| !it.is_empty());
                let wanted = |state: &State| self.header.plan.states().contains(state);
                Label::OffCpu(state(reason, stacks).filter(wanted).ok_or(Omitted::NotAsked)?)
            }
        };
        // Where the probe of these happens to be in the kernel tells nothing.
        if reason.kind.is_queue() || reason.kind == Kind::Function {
            user_alone = Stacks { kernel: Vec::new(), kernel_is_cut: false, ..stacks.clone() };
            stacks = &user_alone;
        }
        let (subject, flaw) = self.subject(thread, stacks, label, profile);
        Ok((Subject { context, ..subject }, flaw))
    }

    /// An interrupt is not blamed on the thread that it stopped.
    pub fn waker(&self, thread: &Thread, stacks: &Stacks, profile: &mut ProfileBuilder) -> Waker {
        let names = stacks.kernel_names();
        let entry = names.iter().position(|name| interrupts::is_entry(name));
        let (process, pid, stacks) =
            if entry.is_some() || names.iter().any(|it| interrupts::is_timer(it)) {
                let kernel = stacks.kernel[..entry.map_or(names.len(), |at| at + 1)].into();
                let process = interrupts::waker_name(names.into_iter());
                (process, None, Stacks { kernel, ..Stacks::default() })
            } else {
                (thread.process.as_str(), Some(thread.pid), stacks.clone())
            };
        let frames = stacks.frames(profile).0;
        let thread = pid.map(|_| (thread.tid, thread.name.clone()));
        Waker { thread, ..Waker::new(process, pid, profile.stack(&frames)) }
    }
}
