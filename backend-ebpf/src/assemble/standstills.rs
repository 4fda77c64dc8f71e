//! Names the members of deadlocks, and of the queues behind holders.

use bytemuck::Zeroable;
use xprof_core::{self as model, Nanos, ProfileBuilder, Role, Tid};

use super::subjects::Judge;
use crate::abi::{self, key};
use crate::glossary::Party;

/// As `xprof_core::Standstill`, with ids in place of names.
pub struct Standstill {
    pub members: Vec<Member>,
    pub is_deadlock: bool,
    pub waiters: u64,
    pub length: Nanos,
}

pub struct Member {
    party: Party,
    /// The server's lock that it waits for.
    wanted: Option<String>,
    /// As in `sighting`.
    awaited: u32,
    pub portrait: key,
}

impl Member {
    pub fn new(party: Party, wanted: Option<String>, awaited: u32) -> Self {
        Self { party, wanted, awaited, portrait: key::zeroed() }
    }

    pub fn tid(&self) -> Tid {
        self.party.thread.as_ref().map_or(Tid(self.party.pid.0), |thread| thread.0)
    }
}

impl Judge<'_> {
    fn member(&mut self, member: &Member, profile: &mut ProfileBuilder) -> model::Member {
        let account = self.glossary.peek(&member.portrait);
        let frames = self.frames.join(account.user_stack, account.kernel_stack, profile).frames;
        let stack = profile.stack(&frames);
        let waits_for = match (&member.wanted, member.awaited) {
            (Some(wanted), _) => Some(format!("lock {wanted}")),
            (None, abi::AWAITS_CHILD) => Some("child".into()),
            (None, _) => self.awaited(&account, profile),
        };
        model::Member { who: self.person(&member.party, Role::Holds, stack), waits_for }
    }

    pub fn add_standstill(&mut self, it: &Standstill, profile: &mut ProfileBuilder) {
        let Standstill { is_deadlock, waiters, length, .. } = *it;
        let members = it.members.iter().map(|member| self.member(member, profile)).collect();
        profile.add_standstill(model::Standstill { members, is_deadlock, waiters, length });
    }
}
