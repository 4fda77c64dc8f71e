//! What the DTrace and SystemTap backends share. Each parses its own script's lines into
//! [`Record`]s, as a [`Dialect`]; from there to the profile there is one path.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod abilities;
mod books;
mod capture;
pub mod earlier;
mod fields;
mod header;
mod judge;
mod kind;
mod ledger;
pub mod literal;
mod locks;
#[cfg(not(target_os = "macos"))]
mod places;
mod queues;
mod reader;
mod record;
mod requirements;
mod selection;
mod stacks;
mod template;
mod threads;

pub use abilities::{Limits, those_that_hold};
pub use capture::{ScriptCapture, TICK};
pub use fields::Fields;
pub use header::{Header, Os};
pub use kind::Kind;
#[cfg(not(target_os = "macos"))]
pub use places::Places;
pub use reader::{Dialect, Unreadable, has_line, read};
pub use record::{Ended, Joined, Queue, Reason, Record};
#[cfg(target_os = "linux")]
pub use requirements::functions_at_risk;
pub use requirements::{privileges, trial_request};
pub use selection::Selection;
pub use stacks::{Place, Stacks, up_to_start};
pub use template::render;
