//! Names whoever a wait is blamed on.

use xprof_core::{Marker, ProfileBuilder, Role, StackId, Waker};
use xprof_waits::interrupts;

use super::subjects::Judge;
use crate::abi;
use crate::announced::Ref;
use crate::glossary::Party;

pub const THROTTLED: Ref = Ref::Pending(abi::WAKER_THROTTLED as u64);

impl Judge<'_> {
    pub(super) fn person(&self, party: &Party, role: Role, stack: StackId) -> Waker {
        let activity = party.activity.as_ref();
        Waker {
            role,
            thread: party.thread.clone(),
            title: self.glossary.threads.titles.get(party.named()),
            state: activity.map(|it| it.state.into()),
            query: activity.and_then(|it| it.statement.clone()),
            ..Waker::new(&party.process, Some(party.pid).filter(|pid| pid.0 != 0), stack)
        }
    }

    /// `role` is that of a waker which is a process. A lock or a CPU always has someone to blame, if only an unknown.
    pub(super) fn waker(
        &self,
        reference: Ref,
        role: Role,
        profile: &mut ProfileBuilder,
    ) -> Option<Waker> {
        let Some(waker) = self.glossary.wakers.get(reference) else {
            let name = match reference {
                Ref::None if role == Role::Woke => return None,
                Ref::None => Waker::UNKNOWN,
                Ref::Pending(id) if id == abi::WAKER_UNKNOWN.into() => Waker::UNKNOWN,
                Ref::Pending(id) if id == abi::WAKER_IDLE.into() => Waker::IDLE,
                THROTTLED => Waker::THROTTLED,
                _ => Marker::Lost.name(),
            };
            return Some(Waker { role, ..Waker::new(name, None, profile.stack(&[])) });
        };
        let frames = self.frames.join(waker.user_stack, waker.kernel_stack, profile).frames;
        let stack = profile.stack(&frames);
        Some(match &waker.party {
            Some(party) => {
                self.person(party, if waker.still_holds { Role::Holds } else { role }, stack)
            }
            None => Waker::new(
                interrupts::waker_name(frames.iter().map(|&id| profile.frame_at(id).name.as_str())),
                None,
                stack,
            ),
        })
    }
}
