//! Folded text: one line for each stack, as flamegraph.pl, inferno and speedscope read it.

use std::io::{self, Write};

use xprof_core::Profile;

use crate::View;
use crate::fold::fold;

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    for (frames, line) in fold(profile, view) {
        match view.unit.rounded(&line.tally) {
            0 => {}
            weight => writeln!(out, "{frames} {weight}")?,
        }
    }
    Ok(())
}
