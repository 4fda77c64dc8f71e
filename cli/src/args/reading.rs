//! The options of `report` and `diff`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use regex_lite::Regex;
use xprof_core::{Nanos, State};
use xprof_formats::Normalise;
use xprof_import::InputUnit;

use super::values::{Moment, duration, input_unit, moment, one_of, percentage};
use super::{Names, Output, Push, Tags};

#[derive(Args)]
#[command(mut_arg("push", |arg| arg.conflicts_with_all(["output", "format", "unit", "group_by", "invert"])))]
pub struct Report {
    /// Recordings, a folder of them, scripts' output, or other tools' captures, such as perf.data and pprof; - is standard input
    #[arg(default_value = "-", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub push: Push,
    #[command(flatten)]
    pub tags: Tags,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
#[command(mut_arg("output", |arg| arg.help(
    "Write FILE.html, .svg, .csv, or .folded with both weights; - is stdout. Repeatable. Without it, a table"
)))]
pub struct Diff {
    /// Anything that xprof report reads
    pub before: PathBuf,
    /// The same quantity, from the later run
    pub after: PathBuf,
    /// Scale BEFORE to the length of AFTER's window, to its total, or not at all [default: none
    /// for launched commands, and otherwise window]
    #[arg(long, alias = "normalise", value_name = "BY", value_parser = one_of([
        ("window", Normalise::Window), ("total", Normalise::Total), ("none", Normalise::None),
    ]))]
    pub normalize: Option<Normalise>,
    /// Exit with 3 if the total, or one function, stack, process, lock, listener or state, grew by
    /// more than this share of BEFORE's total
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub fail_above: Option<f64>,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Reading {
    #[command(flatten)]
    pub names: Names,
    #[command(flatten)]
    pub import: Import,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Args)]
#[command(next_help_heading = "Other tools' captures")]
pub struct Import {
    /// The event or map to read [default: the one with the most records]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub event: Option<String>,
    /// What numbers without a unit are: ns, us, ms, s, count, or samples at a rate such as 99hz. DTrace's
    /// oncpu and offcpu take both: 997hz,ms
    #[arg(long, value_name = "UNIT", value_parser = input_unit)]
    pub input_unit: Option<InputUnit>,
    /// Name raw kernel addresses from this copy of that boot's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    pub kallsyms: Option<PathBuf>,
    /// Add the holder or waker that ended each wait of an event trace
    #[arg(long)]
    pub blame: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Filters (several narrow each other)")]
pub struct Filter {
    /// Only processes of this name. Repeatable
    #[arg(long, value_name = "NAME")]
    pub process: Vec<String>,
    /// Only these processes, separated by commas or as pgrep prints them
    #[arg(short, long, value_delimiter = ',')]
    pub pid: Vec<u32>,
    /// Only stacks with a frame or label that this regular expression matches. Repeatable
    #[arg(long, value_name = "REGEX")]
    pub frame: Vec<Regex>,
    /// No stacks with such a frame or label. Repeatable
    #[arg(long, value_name = "REGEX")]
    pub not_frame: Vec<Regex>,
    /// No waiting for work, as in accept or an idle pool. Its sum is reported
    #[arg(long)]
    pub no_idle: bool,
    /// Only the time in these states
    #[arg(long, value_delimiter = ',', value_parser = one_of(
        State::ALL.map(|state| (state.name(), state.name())).into_iter().chain([("on-cpu", "on-cpu")])
    ))]
    pub state: Vec<&'static str>,
    /// No waits shorter than this, such as 10ms. It needs a timeline
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub min: Option<Nanos>,
    /// Only from this time on: after the start, such as 1.5s, or on the clock, such as 09:15:30
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub from: Option<Moment>,
    /// Only until this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub to: Option<Moment>,
}
