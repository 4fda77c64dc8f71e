//! Writes a profile in each of xprof's formats, and reads recordings back.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod fold;
mod folded;
mod input;
mod listeners;
pub mod recording;
pub mod summary;
mod svg;
mod table;
mod text;
mod view;

use std::io::{self, Write};

pub use fold::caveats;
pub use input::Input;
pub use listeners::event_line;
pub use text::printable;
pub use view::{GroupBy, Unit, View};
use xprof_core::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Folded,
    Svg,
    Recording,
    Summary,
}

impl Format {
    pub fn write(self, profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Folded => folded::write(profile, view, out),
            Self::Svg => svg::write(profile, view, out),
            Self::Recording => recording::write(profile, out),
            Self::Summary => out.write_all(summary::full(profile, view).as_bytes()),
        }
    }
}
