//! The flame graph, drawn by inferno.
//!
//! Each box is coloured by the state in which most of its time was spent. inferno colours by name
//! alone, so each name goes in behind a control character that stands for its colour and comes out
//! without it. No real name holds one: see `text::frame`.

mod visible;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::ops::Range;

use indexmap::IndexMap;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use visible::{Visible, visible};
use xprof_core::{Marker, Profile};

use crate::colours::{COLOURS, GREY, colour_of};
use crate::fold::Lines;
use crate::groups::{Group, Tables};
use crate::measure::Measure;
use crate::text::KERNEL_SUFFIX;
use crate::{Comparison, View, summary, text};

/// Stands for the unit while inferno draws exact amounts.
const EXACT: char = '\x1f';

/// A control character from 14 on, clear of tab and newline.
fn tag(colour: usize) -> char {
    char::from(colour as u8 + 14)
}

/// Neighbours differ a little, and kernel frames are darker.
fn shade(colour: usize, name: &str) -> Color {
    let jitter = BuildHasherDefault::<DefaultHasher>::default().hash_one(name) % 10;
    let percent = if name.ends_with(KERNEL_SUFFIX) { 78 } else { 93 } + jitter as u32;
    let [r, g, b] = COLOURS[colour].2.map(|part| (u32::from(part) * percent / 100).min(255) as u8);
    Color { r, g, b }
}

/// inferno sums in a signed number.
fn check_total(mut weights: impl Iterator<Item = u64>) -> io::Result<()> {
    let total = weights.try_fold(0i64, i64::checked_add_unsigned);
    total.map(drop).ok_or_else(|| io::Error::other("the total is too large to draw"))
}

/// The runs of lines that differ in what is drawn of them, each with the names of those frames.
fn drawn<'a>(lines: &'a Lines, widths: &[u64]) -> Vec<(Range<usize>, Vec<&'a str>)> {
    let least = widths.iter().sum::<u64>() as f64 * Options::default().min_width / 100.0;
    let names = Vec::from_iter(lines.names());
    let named = |Visible { members, depth }| {
        let frames = lines.pieces(members.start).take(depth).map(|it| names[it]).collect();
        (members, frames)
    };
    visible(lines, widths, least as u64).into_iter().map(named).collect()
}

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let measure = Measure::of(profile, view);
    let lines = Lines::of(&[profile], view);
    let weights = Vec::from_iter((0..lines.len()).map(|at| lines.weight(at, 0, &measure)));
    check_total(weights.iter().copied())?;
    let title = text::printable(&summary::title(profile));
    let weight = |members: &Range<usize>| weights[members.clone()].iter().sum::<u64>();
    let mut runs = drawn(&lines, &weights);
    runs.retain(|(members, _)| weight(members) > 0);
    if runs.is_empty() {
        return write_empty(&title, out);
    }

    // A box goes by its parent's number and its own name.
    let (mut boxes, mut paths) =
        (IndexMap::<(usize, &str), [u64; COLOURS.len()]>::new(), Vec::new());
    for (members, names) in &runs {
        let (mut path, mut by_colour) = (Vec::new(), [0; COLOURS.len()]);
        members
            .clone()
            .for_each(|at| by_colour[colour_of(lines.first(at).1.label.kind())] += weights[at]);
        for &name in names {
            let entry = boxes.entry((path.last().copied().unwrap_or(usize::MAX), name));
            path.push(entry.index());
            entry.or_default().iter_mut().zip(by_colour).for_each(|(sum, more)| *sum += more);
        }
        paths.push(path);
    }
    let mut palette = PaletteMap::default();
    palette.insert("", shade(GREY, ""));
    let mut tagged = |(name, at): (&str, usize)| {
        let marks_gap =
            [Marker::Truncated, Marker::Lost].iter().any(|marker| marker.name() == name);
        let main = (0..COLOURS.len()).max_by_key(|&colour| boxes[at][colour]);
        let colour = main.filter(|_| !marks_gap).unwrap_or(GREY);
        let tagged = format!("{}{name}", tag(colour));
        if palette.get(&tagged).is_none() {
            palette.insert(&tagged, shade(colour, name));
        }
        tagged
    };
    let mut input = Vec::new();
    for ((members, names), path) in runs.iter().zip(paths) {
        let frames: Vec<String> = names.iter().copied().zip(path).map(&mut tagged).collect();
        input.push(format!("{} {}", frames.join(";"), weight(members)));
    }

    let mut options = options(&title, subtitle(profile, &measure));
    options.palette_map = Some(&mut palette);
    draw(options, &input, &measure, out)
}

/// Widths are those of AFTER. A box is red if its own weight grew, and blue if it shrank.
pub fn write_differential(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let lines = &comparison.lines;
    let (before, after): (Vec<u64>, Vec<u64>) =
        (0..lines.len()).map(|at| comparison.weights(lines, at).into()).unzip();
    check_total(before.iter().chain(&after).copied())?;
    if comparison.total.after == 0 {
        return write_empty(&summary::title(comparison.profiles[1]), out);
    }
    let line = |(members, names): (Range<usize>, Vec<&str>)| {
        let [before, after] = [&before, &after].map(|it| it[members.clone()].iter().sum::<u64>());
        (before + after > 0).then(|| format!("{} {before} {after}", names.join(";")))
    };
    let input = Vec::from_iter(drawn(lines, &after).into_iter().filter_map(line));
    let subtitle =
        format!("{} Red grew and blue shrank; widths are AFTER's.", comparison.headline());
    draw(options(&comparison.title(), subtitle), &input, &comparison.measure, out)
}

fn options<'a>(title: &str, subtitle: String) -> Options<'a> {
    let mut options = Options::default();
    options.title = text::shortened(title, Some(110));
    options.subtitle = Some(text::printable(&subtitle));
    options.count_name = EXACT.into();
    options.name_type = "Frame:".into();
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options
}

fn draw(
    mut options: Options,
    input: &[String],
    measure: &Measure,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut svg = Vec::new();
    from_lines(&mut options, input.iter().map(String::as_str), &mut svg)?;
    svg.retain(|&byte| !(tag(0)..=tag(GREY)).contains(&char::from(byte)));
    out.write_all(in_unit(&String::from_utf8_lossy(&svg), measure).as_bytes())
}

fn escaped(text: &str) -> String {
    text::printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Rounds the amounts in the tooltips. inferno could, but would then give shares of rounded amounts.
fn in_unit(svg: &str, measure: &Measure) -> String {
    let convert = |piece: &str| {
        let (before, amount) = piece.strip_suffix(EXACT)?.rsplit_once('(')?;
        let exact = amount.replace([',', ' '], "").parse().ok()?;
        Some(format!("{before}({}", escaped(&measure.with_unit(exact))))
    };
    svg.split_inclusive(EXACT).map(|piece| convert(piece).unwrap_or_else(|| piece.into())).collect()
}

fn subtitle(profile: &Profile, measure: &Measure) -> String {
    let total = profile.total();
    let mut states = Tables { profile, measure }.states().groups;
    states.sort_by(|a, b| a.name.cmp(&b.name));
    let part = |Group { name, sum, .. }: &Group| {
        format!("{name} {:.1}% ({})", sum.total_ns.percent_of(total), COLOURS[colour_of(name)].1)
    };
    let states: Vec<String> = states.iter().map(part).collect();
    let window = profile.window().map(|it| format!(" in a window of {it}")).unwrap_or_default();
    let sampling = profile.run.sampling.filter(|it| it.skipped > 0);
    let sampled = sampling.map_or("", |_| "; stacks were sampled");
    format!("{}{window}: {}{sampled}", measure.total(total), states.join(", "))
        .trim_end_matches([':', ' '])
        .into()
}

/// inferno treats an empty graph as an error.
fn write_empty(title: &str, out: &mut dyn Write) -> io::Result<()> {
    let title = escaped(title);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60" font-family="monospace"><text x="10" y="35">Nothing was recorded: no {title}</text></svg>"#
    )
}
