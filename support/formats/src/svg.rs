//! The flame graph, drawn by inferno.
//!
//! Each box is coloured by the state in which most of its time was spent. inferno colours by name
//! alone, so each name goes in behind a control character that stands for its colour and comes out
//! without it. No real name holds one: see `text::frame`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use indexmap::IndexMap;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use xprof_core::{Marker, Profile};

use crate::colours::{COLOURS, GREY, colour_of};
use crate::fold::weighed;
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

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let measure = Measure::of(profile, view);
    let lines = weighed(profile, view, &measure);
    check_total(lines.iter().map(|line| measure.exact(&line.tally)))?;
    let title = text::printable(&summary::title(profile));
    if lines.is_empty() {
        return write_empty(&title, out);
    }

    // A box goes by its parent's number and its own name.
    let (mut boxes, mut paths) =
        (IndexMap::<(usize, &str), [u64; COLOURS.len()]>::new(), Vec::new());
    for line in &lines {
        let mut path = Vec::new();
        for name in line.frames.split(';') {
            let entry = boxes.entry((path.last().copied().unwrap_or(usize::MAX), name));
            path.push(entry.index());
            entry.or_default()[colour_of(line.sample.label.kind())] += measure.exact(&line.tally);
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
    for (line, path) in lines.iter().zip(paths) {
        let frames: Vec<String> = line.frames.split(';').zip(path).map(&mut tagged).collect();
        input.push(format!("{} {}", frames.join(";"), measure.exact(&line.tally)));
    }

    let mut options = options(&title, subtitle(profile, &measure));
    options.palette_map = Some(&mut palette);
    draw(options, &input, &measure, out)
}

/// Widths are those of AFTER. A box is red if its own weight grew, and blue if it shrank.
pub fn write_differential(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let lines = || comparison.stacks.iter().map(|stack| &stack.change);
    check_total(lines().flat_map(|line| [line.before, line.after]))?;
    if comparison.total.after == 0 {
        return write_empty(&summary::title(comparison.profiles[1]), out);
    }
    let input: Vec<String> =
        lines().map(|it| format!("{} {} {}", it.name, it.before, it.after)).collect();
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
