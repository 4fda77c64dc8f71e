//! The DTrace backend, for FreeBSD and for Oracle's DTrace on Linux. A request becomes a D script,
//! and what dtrace(1) prints becomes a profile. ARCHITECTURE.md describes how it works.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod abilities;
mod complaints;
mod dialect;
mod frames;
mod freebsd_stacks;
#[cfg(any(target_os = "freebsd", all(test, target_os = "linux")))]
mod live;
mod notices;
mod records;
mod requirements;
mod script;

use std::io::Read;
use std::process::Command;
use std::time::Duration;

use dialect::{AsPrinted, Output};
use xprof_core::{Backend, Capture, Failure, Finding, Profile, Request, Support};
pub use xprof_script_capture::Os;
use xprof_script_capture::{Dialect, Header, ScriptCapture, Selection, has_line};
use xprof_script_driver::{Tracer, cannot_run};

pub const NAME: &str = "dtrace";
/// Reading the kernel's types and compiling are slow on a machine in trouble.
const TO_START: Duration = Duration::from_secs(180);

pub struct Dtrace;

impl Backend for Dtrace {
    fn name(&self) -> &'static str {
        NAME
    }

    fn check(&self, request: &Request) -> Support {
        let able = abilities::check(request, Os::THIS).and_then(|()| requirements::check(request));
        match able {
            Ok(()) => Support::Degraded(notices::before_trace(request, Os::THIS)),
            Err(failure) => Support::Unavailable(failure),
        }
    }

    fn diagnose(&self) -> Vec<Finding> {
        requirements::diagnose()
    }

    fn start(&self, request: Request) -> Result<Box<dyn Capture>, Failure> {
        start(request)
    }
}

fn start(request: Request) -> Result<Box<dyn Capture>, Failure> {
    let selection = Selection::here(&request.target);
    #[cfg(target_os = "freebsd")]
    let (naming, settings) = live::here(&request, &selection);
    #[cfg(not(target_os = "freebsd"))]
    let (naming, settings) = (AsPrinted::default(), None);
    let program = requirements::tracer()?;
    let text = script::write(&request, &selection, Os::THIS, settings)?;
    let mut command = Command::new(&program);
    command.arg("-s");
    let tracer = Tracer::start(command, &text, TO_START).map_err(cannot_run(&program))?;
    let notices = notices::before_trace(&request, Os::THIS);
    let output = Output::new(Box::new(naming));
    Ok(Box::new(ScriptCapture::arm(request, &selection, (tracer, output), notices)?))
}

/// A script to run by hand, perhaps on another machine, and what it will not be able to do.
pub fn stand_alone(request: &Request, os: Os) -> Result<(String, Vec<String>), Failure> {
    abilities::check(request, os)?;
    let script = script::write(request, &Selection::anywhere(&request.target, os), os, None)?;
    Ok((script, notices::for_script(request, os)))
}

/// Whether a file that starts so is what one of our scripts printed.
pub fn recognises(start: &[u8]) -> bool {
    has_line(start, Output::MAGIC)
}

/// Whether it may be dtrace's refusal to run one, which `read` explains.
pub fn recognises_refusal(start: &[u8]) -> bool {
    has_line(start, complaints::PREFIX)
}

/// The profile in a capture, and why it is not whole if it is not. `name` is for messages.
pub fn read(input: impl Read, name: &str) -> Result<(Profile, Option<Failure>), Failure> {
    let by_hand = |header: &Header| Vec::from_iter(notices::without_snapshot(&header.plan));
    xprof_script_capture::read(Output::new(Box::<AsPrinted>::default()), input, name, by_hand)
}
