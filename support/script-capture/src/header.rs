//! What a capture says of itself.

use serde::{Deserialize, Serialize};
use xprof_core::{Detail, LINUX_NAME_BYTES, Plan, Request};

/// D's compiler limits the length of a string.
const LONGEST_DESCRIPTION: usize = 200;

/// The system that a script runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Os {
    FreeBSD,
    Linux,
}

impl Os {
    pub const THIS: Self = if cfg!(target_os = "freebsd") { Self::FreeBSD } else { Self::Linux };

    /// How much of a process's name the kernel keeps.
    pub(crate) fn name_bytes(self) -> usize {
        match self {
            Self::FreeBSD => 19,
            Self::Linux => LINUX_NAME_BYTES,
        }
    }

    /// What it keeps of `name`.
    pub fn kept_name(self, name: &[u8]) -> Vec<u8> {
        name[..name.len().min(self.name_bytes())].into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub os: Os,
    pub plan: Plan,
    pub detail: Detail,
    pub target: String,
    pub whole_machine: bool,
}

impl Header {
    pub fn of(Request { plan, detail, target, .. }: &Request, os: Os) -> Self {
        Self {
            os,
            plan: plan.clone(),
            detail: *detail,
            target: target.to_string().chars().take(LONGEST_DESCRIPTION).collect(),
            whole_machine: target.is_whole_machine(),
        }
    }
}
