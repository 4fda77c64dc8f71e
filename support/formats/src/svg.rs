//! The flame graph, drawn by inferno.
//!
//! Each box is coloured by the state in which most of its time was spent. inferno colours by name
//! alone, so each name goes in behind a control character that stands for its colour and comes out
//! without it. No real name holds one: see `text::frame`.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use num_format::{Locale, ToFormattedString};
use xprof_core::{Marker, Profile};

use crate::fold::fold;
use crate::text::KERNEL_SUFFIX;
use crate::{Unit, View, text};

/// Each kind of label, the name of its colour, and the colour. The last is for all others.
const COLOURS: [(&str, &str, [u8; 3]); 9] = [
    ("on-cpu", "red", [245, 135, 105]),
    ("runnable", "yellow", [240, 210, 85]),
    ("sleep", "blue", [135, 180, 240]),
    ("io", "green", [120, 205, 145]),
    ("blocked", "purple", [195, 150, 235]),
    ("stopped", "brown", [200, 170, 135]),
    ("lock", "orange", [250, 170, 80]),
    ("listener", "teal", [110, 205, 205]),
    ("unknown", "grey", [190, 190, 190]),
];
const GREY: usize = COLOURS.len() - 1;
/// Stands for the unit while inferno draws exact amounts.
const EXACT: char = '\x1f';

/// A control character from 14 on, clear of tab and newline.
fn tag(colour: usize) -> char {
    char::from(colour as u8 + 14)
}

fn colour_of(kind: &str) -> usize {
    COLOURS.iter().position(|colour| colour.0 == kind).unwrap_or(GREY)
}

/// Neighbours differ a little, and kernel frames are darker.
fn shade(colour: usize, name: &str) -> Color {
    let jitter = BuildHasherDefault::<DefaultHasher>::default().hash_one(name) % 10;
    let percent = if name.ends_with(KERNEL_SUFFIX) { 78 } else { 93 } + jitter as u32;
    let [r, g, b] = COLOURS[colour].2.map(|part| (u32::from(part) * percent / 100).min(255) as u8);
    Color { r, g, b }
}

/// Each frame, with the text from the root to its end, which identifies its box.
fn boxes(frames: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends = frames.match_indices(';').map(|(at, _)| at).chain([frames.len()]);
    frames.split(';').zip(ends.map(|end| &frames[..end]))
}

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = fold(profile, view);
    lines.retain(|_, line| view.unit.exact(&line.tally) > 0);
    let total = lines
        .values()
        .try_fold(0i64, |sum, line| sum.checked_add_unsigned(view.unit.exact(&line.tally)));
    total.ok_or_else(|| io::Error::other("the total is too large to draw"))?;
    let title =
        text::printable(&format!("{} of {}", profile.run.plan.quantity(), profile.run.target));
    if lines.is_empty() {
        return write_empty(&title, out);
    }

    let mut shares = HashMap::<&str, [u64; COLOURS.len()]>::new();
    for (frames, line) in &lines {
        for (_, path) in boxes(frames) {
            shares.entry(path).or_default()[colour_of(line.sample.label.kind())] +=
                view.unit.exact(&line.tally);
        }
    }
    let mut palette = PaletteMap::default();
    palette.insert("", shade(GREY, ""));
    let mut tagged = |(name, path): (&str, &str)| {
        let marks_gap =
            [Marker::Truncated, Marker::Lost].iter().any(|marker| marker.name() == name);
        let main = (0..COLOURS.len()).max_by_key(|&colour| shares[path][colour]);
        let colour = main.filter(|_| !marks_gap).unwrap_or(GREY);
        let tagged = format!("{}{name}", tag(colour));
        if palette.get(&tagged).is_none() {
            palette.insert(&tagged, shade(colour, name));
        }
        tagged
    };
    let mut input = Vec::new();
    for (frames, line) in &lines {
        let frames: Vec<String> = boxes(frames).map(&mut tagged).collect();
        input.push(format!("{} {}", frames.join(";"), view.unit.exact(&line.tally)));
    }

    let mut options = Options::default();
    options.title = text::shortened(&title, Some(110));
    options.subtitle = Some(subtitle(profile));
    options.count_name = EXACT.into();
    options.name_type = "Frame:".into();
    options.bgcolors = Some(BackgroundColor::Grey);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    let mut svg = Vec::new();
    from_lines(&mut options, input.iter().map(String::as_str), &mut svg)?;
    svg.retain(|&byte| !(tag(0)..=tag(GREY)).contains(&char::from(byte)));
    let svg = String::from_utf8_lossy(&svg);
    out.write_all(in_unit(&svg, view.unit, view.unit.name(&profile.run.plan)).as_bytes())
}

/// Rounds the amounts in the tooltips. inferno could, but would then give shares of rounded amounts.
fn in_unit(svg: &str, unit: Unit, unit_name: &str) -> String {
    let convert = |piece: &str| {
        let (before, amount) = piece.strip_suffix(EXACT)?.rsplit_once('(')?;
        let exact = amount.replace([',', ' '], "").parse().ok()?;
        let rounded = unit.round(exact).to_formatted_string(&Locale::en);
        Some(format!("{before}({rounded} {unit_name}"))
    };
    svg.split_inclusive(EXACT).map(|piece| convert(piece).unwrap_or_else(|| piece.into())).collect()
}

fn subtitle(profile: &Profile) -> String {
    let total = profile.total();
    let part = |(kind, tally): (&str, xprof_core::Tally)| {
        format!("{kind} {:.1}% ({})", tally.total_ns.percent_of(total), COLOURS[colour_of(kind)].1)
    };
    let states: Vec<String> = profile.by_state().into_iter().map(part).collect();
    format!("{total} in a window of {}: {}", profile.run.window.length_ns, states.join(", "))
}

/// inferno treats an empty graph as an error.
fn write_empty(title: &str, out: &mut dyn Write) -> io::Result<()> {
    let title = title.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60" font-family="monospace"><text x="10" y="35">Nothing was recorded: no {title}</text></svg>"#
    )
}
