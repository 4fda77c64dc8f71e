//! One HTML file that needs nothing else. `assets/types.js` describes the data that it is given.

mod palette;
mod stacks;
mod tables;
mod timeline;

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use palette::Palette;
use serde::Serialize;
use serde_json::{Value, json};
use stacks::{Samples, Stacks};
use xprof_core::{Loss, Profile, counted};

use crate::findings::{Findings, name};
use crate::fold::Lines;
use crate::functions::functions;
use crate::measure::Measure;
use crate::summary::{bookkeeping, cost, unnamed};
use crate::{Comparison, View, lanes, side_by_side, summary, text};

/// For the lines on the time that is set aside.
const LONGEST_LINE: usize = 140;

const TEMPLATE: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
/// Each may import from those before it.
const SCRIPTS: [&str; 11] = [
    include_str!("assets/common.js"),
    include_str!("assets/address.js"),
    include_str!("assets/selection.js"),
    include_str!("assets/tree.js"),
    include_str!("assets/flame-paint.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/tables.js"),
    include_str!("assets/histograms.js"),
    include_str!("assets/timeline-paint.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/main.js"),
];

#[derive(Serialize)]
struct Data<'a> {
    title: String,
    facts: Vec<String>,
    findings: Vec<String>,
    asides: Vec<String>,
    unit: Value,
    invert: bool,
    kinds: Value,
    stacks: Stacks<'a>,
    samples: Samples,
    tables: Vec<tables::Shown>,
    histograms: Vec<Value>,
    timeline: Option<Value>,
    losses: Vec<Value>,
    notes: Vec<String>,
}

impl<'a> Data<'a> {
    fn new(
        title: &str,
        stacks: Stacks<'a>,
        palette: &Palette,
        measure: &Measure,
        view: &View,
    ) -> Self {
        let (is_time, size, name) =
            (measure.is_time(), measure.size, text::printable(&measure.unit));
        let one = text::printable(measure.unit_of_one());
        let (facts, findings, asides, samples, tables, histograms, timeline, losses, notes) =
            Default::default();
        Self {
            title: text::printable(title),
            unit: json!({ "isTime": is_time, "size": size, "name": name, "nameOfOne": one }),
            invert: view.invert,
            kinds: palette.kinds(),
            stacks,
            facts,
            findings,
            asides,
            samples,
            tables,
            histograms,
            timeline,
            losses,
            notes,
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        // One module, since a page cannot import from itself.
        let lines = SCRIPTS.iter().flat_map(|script| script.lines());
        let lines = lines.filter(|line| !line.starts_with("import "));
        let script: Vec<&str> =
            lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect();
        let page = TEMPLATE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", &script.join("\n"));
        let (head, tail) = page.split_once("/*DATA*/").unwrap_or((&page, ""));
        let mut out = io::BufWriter::new(out);
        out.write_all(head.as_bytes())?;
        self.serialize(&mut serde_json::Serializer::with_formatter(&mut out, InScript))?;
        out.write_all(tail.as_bytes())?;
        out.flush()
    }
}

/// JSON without a `<`, so that nothing in it can end its element.
struct InScript;

impl serde_json::ser::Formatter for InScript {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        out.write_all(text.replace('<', "\\u003c").as_bytes())
    }
}

fn facts(profile: &Profile) -> Vec<String> {
    const LATEST_DATE_US: u64 = 253_402_300_799_000_000;
    let (run, host) = (&profile.run, &profile.run.host);
    let start = Some(run.window.start_unix_us).filter(|it| (1..LATEST_DATE_US).contains(it));
    let start =
        start.map(|it| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_micros(it)));
    let facts = [
        start
            .map(|time| time.to_string().replace('T', " ").replace('Z', " UTC"))
            .unwrap_or_default(),
        host.name.clone(),
        format!("{} {} {}", host.os, host.kernel, host.arch),
        if host.cpus > 0 { counted(host.cpus.into(), "CPU", "CPUs") } else { String::new() },
        format!(
            "{} {}",
            if run.source.is_import() { "read as" } else { "traced with" },
            run.backend
        ),
    ];
    facts.iter().map(|fact| text::printable(fact.trim())).filter(|fact| !fact.is_empty()).collect()
}

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let measure = &Measure::of(profile, view);
    let upright = &View { invert: false, ..view.clone() };
    let (lines, findings) =
        side_by_side(|| Lines::of(&[profile], upright), || Findings::of(profile, measure));
    let (findings, palette) = (&findings, &Palette::of(profile, measure));
    let (threads, locks) = (lanes::threads(profile), lanes::locks(&findings.places));
    let loss = |loss: &Loss| {
        let (_, advice) = loss.kind.explain();
        json!({ "size": loss.size(), "what": loss.what(), "advice": advice })
    };
    let notes =
        [bookkeeping::wholeness(profile, true), cost::sampling(profile), cost::statement(profile)];
    let unnamed = unnamed::lines(profile).into_iter().map(|line| line.trim().into());
    let notes = notes.into_iter().flatten().chain(unnamed).chain(profile.notices.iter().cloned());
    let (tables, histograms) =
        tables::of_profile(findings, palette, view, &functions(profile, measure));
    let (mut sentences, mut total) =
        (summary::opening(findings, view), Some(text::printable(&summary::headline(profile))));
    sentences.extend(total.take_if(|_| sentences.is_empty()));
    let next =
        findings.next_trace().map(|it| format!("To see {}, run {}", it.purpose, name(&it.command)));
    let asides = summary::set_aside(findings, LONGEST_LINE).map(|line| text::printable(&line));
    Data {
        facts: facts(profile),
        findings: sentences,
        asides: total
            .into_iter()
            .chain(timeline::pile_up(&locks, threads.len()))
            .chain(asides)
            .chain(next)
            .collect(),
        samples: Samples::of(findings, &lines),
        tables,
        histograms,
        timeline: (threads.len() + locks.len() > 0)
            .then(|| timeline::of(findings, palette, &threads, &locks)),
        losses: profile.losses.iter().map(loss).collect(),
        notes: notes.map(|note| text::printable(&note)).collect(),
        ..Data::new(
            &summary::title(profile),
            Stacks::of(profile, view, &lines, palette, measure),
            palette,
            measure,
            view,
        )
    }
    .write(out)
}

pub fn write_comparison(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let (view, palette) = (&comparison.view, &Palette::default());
    let upright = view
        .invert
        .then(|| Lines::of(&comparison.profiles, &View { invert: false, ..view.clone() }));
    Data {
        findings: [comparison.headline()].into_iter().chain(comparison.sentences()).collect(),
        tables: tables::of_comparison(comparison),
        notes: comparison.all_notes(),
        ..Data::new(
            &comparison.title(),
            Stacks::of_changes(comparison, upright.as_ref().unwrap_or(&comparison.lines), palette),
            palette,
            &comparison.measure,
            view,
        )
    }
    .write(out)
}
