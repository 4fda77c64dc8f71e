//! The SystemTap backend. A plan becomes a script, the script a kernel module, and what staprun
//! prints a profile. ARCHITECTURE.md describes how it works.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod abilities;
mod complaints;
mod dialect;
mod frames;
#[cfg(target_os = "linux")]
mod live;
mod machine;
mod records;
mod script;

use std::io::Read;

use dialect::Output;
#[cfg(target_os = "linux")]
pub use live::SystemTap;
use xprof_core::{Failure, Profile, Request};
use xprof_script_capture::{Dialect, Header, Os, Selection};

pub const NAME: &str = "systemtap";

/// A script to run by hand, perhaps on another machine, and what it will not be able to do.
/// `program` is the target's executable there.
pub fn stand_alone(
    request: &Request,
    program: Option<&str>,
) -> Result<(String, Vec<String>), Failure> {
    abilities::check(request)?;
    let programs = Vec::from_iter(program.map(String::from));
    let is_server = |path: &&String| path.rsplit('/').next() == Some("postgres");
    let probed =
        script::Probed { servers: programs.iter().filter(is_server).cloned().collect(), programs };
    let selection = Selection::anywhere(&request.target, Os::Linux);
    let header = Header::of(request, Os::Linux);
    let script = script::write(&header, &script::settings(request, &selection)?, &probed)?;
    let mut notices = abilities::notices_by_hand(&header);
    notices.extend(Selection::notices(&request.target, "SystemTap", Os::Linux));
    Ok((script, notices))
}

/// Whether a file that starts so is what one of our scripts printed.
pub fn recognises(start: &[u8]) -> bool {
    xprof_script_capture::has_line(start, Output::MAGIC)
}

/// Whether it may be SystemTap's refusal to run one, which `read` explains.
pub fn recognises_refusal(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    complaints::SIGNATURES.iter().any(|signature| text.contains(signature))
}

/// The profile in a capture, and why it is not whole if it is not. `name` is for messages.
pub fn read(input: impl Read, name: &str) -> Result<(Profile, Option<Failure>), Failure> {
    xprof_script_capture::read(Output::default(), input, name, abilities::notices_by_hand)
}
