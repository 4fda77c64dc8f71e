//! The DTrace backend, for FreeBSD and for Oracle's DTrace on Linux. A request becomes a D script,
//! and what dtrace(1) prints becomes a profile. ARCHITECTURE.md describes how it works.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod abilities;
mod capture;
mod complaints;
mod kind;
mod reader;
mod requirements;
mod script;
mod selection;

use serde::{Deserialize, Serialize};
use xprof_core::{Backend, Capture, Failure, Finding, Request, Support};

pub use reader::{read, recognises};
use selection::Selection;

pub const NAME: &str = "dtrace";

/// The dialect of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Os {
    FreeBSD,
    Linux,
}

impl Os {
    pub const THIS: Self = if cfg!(target_os = "freebsd") { Self::FreeBSD } else { Self::Linux };

    /// How much of a process's name the kernel keeps.
    fn name_bytes(self) -> usize {
        match self {
            Self::FreeBSD => 19,
            Self::Linux => 15,
        }
    }
}

pub struct Dtrace;

impl Backend for Dtrace {
    fn name(&self) -> &'static str {
        NAME
    }

    fn check(&self, request: &Request) -> Support {
        let able = abilities::check(request, Os::THIS).and_then(|()| requirements::check(request));
        match able {
            Ok(()) => Support::Degraded(abilities::notices_for(request, Os::THIS)),
            Err(failure) => Support::Unavailable(failure),
        }
    }

    fn diagnose(&self) -> Vec<Finding> {
        requirements::diagnose()
    }

    fn start(&self, request: Request) -> Result<Box<dyn Capture>, Failure> {
        Ok(Box::new(capture::DtraceCapture::start(request)?))
    }
}

/// A script to run by hand, perhaps on another machine, and what it will not be able to do.
pub fn stand_alone(request: &Request, os: Os) -> Result<(String, Vec<String>), Failure> {
    abilities::check(request, os)?;
    let script = script::write(request, &Selection::anywhere(&request.target, os), os)?;
    let mut notices = abilities::notices_for(request, os);
    notices.extend(abilities::without_snapshot(&request.plan));
    Ok((script, notices))
}
