//! Folded text: one line for each stack, as flamegraph.pl, inferno and speedscope read it.

use std::io::{self, Write};

use xprof_core::{Profile, Quantity};

use crate::View;
use crate::fold::fold;
use crate::measure::Measure;

/// Rounding that moves the total by more than this share is pointed out.
const NOTABLE_ROUNDING: f64 = 0.01;

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let measure = Measure::of(profile, view);
    for line in fold(profile, view) {
        let weight = measure.weight(measure.exact(&line.tally));
        if weight != "0" {
            out.write_all(line.frames.as_bytes())?;
            writeln!(out, " {weight}")?;
        }
    }
    Ok(())
}

pub fn caveat(profile: &Profile, view: &View) -> Option<String> {
    let measure = Measure::of(profile, view);
    if !measure.is_time() {
        let mixed = measure.counts && profile.run.source.quantity() == Quantity::Wall;
        return mixed.then(|| {
            "--unit count gives samples for [on-cpu] and waits for the rest; do not add them".into()
        });
    }
    let exact = profile.total().0 as f64 / measure.size as f64;
    // No line is off by more than half a unit.
    if measure.size == 1 || profile.samples.len() as f64 / 2.0 <= exact * NOTABLE_ROUNDING {
        return None;
    }
    let lines = fold(profile, view);
    let shown: f64 = lines.map(|it| measure.rounded(it.tally.total_ns.0) as f64).sum();
    let unit = measure.unit;
    ((shown - exact).abs() > (exact * NOTABLE_ROUNDING).max(1.0)).then(|| {
        format!("rounded lines add up to {shown} {unit}, not {exact:.1}; use a finer --unit")
    })
}
