//! The command line.

mod examples;
mod pids;
mod reading;
mod tracing;
mod values;

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};
pub use pids::with_joined_pids;
pub use reading::{Diff, Filter, Reading, Report};
pub use tracing::{Locks, Path, Queues, Selection, Traced, Tracing, Waits};
pub use values::Moment;
use values::{one_of, tag};
use xprof_dtrace::Os;
use xprof_formats::{Format, GroupBy, Unit};

const BACKENDS: [&str; 4] = ["auto", "ebpf", "dtrace", "systemtap"];

/// Shows where a program's time went, and what made it wait.
#[derive(Parser)]
#[command(name = "xprof", version, after_help = examples::XPROF)]
pub struct Arguments {
    #[command(subcommand)]
    pub task: Task,
}

#[derive(Subcommand)]
pub enum Task {
    #[command(flatten)]
    Trace(Traced),
    /// Show, merge, filter or convert recordings and other tools' captures; needs no privileges
    #[command(after_help = examples::REPORT)]
    Report(Report),
    /// What changed between two runs; needs no privileges
    #[command(after_help = examples::DIFF)]
    Diff(Diff),
    /// Print a command's script, to run by hand or on another machine; needs no tracer
    #[command(after_help = examples::SCRIPT)]
    Script {
        /// The system that will run it [default: this one]
        #[arg(long, global = true, value_parser = one_of([("freebsd", Os::FreeBSD), ("linux", Os::Linux)]))]
        os: Option<Os>,
        #[command(subcommand)]
        traced: Traced,
    },
    /// Build a command's SystemTap module, for a machine that has no compiler
    #[command(after_help = examples::MODULE)]
    Module {
        /// The kernel that will run it: a release, or the path of its headers [default: this one]
        #[arg(id = "for", long, global = true, value_name = "RELEASE|FOLDER")]
        kernel: Option<PathBuf>,
        #[command(subcommand)]
        traced: Traced,
    },
    /// What works on this machine, what does not, and the fix
    #[command(after_help = examples::DOCTOR)]
    Doctor {
        /// The tracer to try
        #[arg(long, default_value = "auto", value_parser = BACKENDS)]
        backend: String,
    },
    /// Print the man page of xprof or of one of its commands
    #[command(after_help = examples::MAN)]
    Man {
        /// The command [default: xprof itself]
        command: Option<String>,
    },
    /// Print the completions for a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Task {
    pub fn output(&self) -> Option<&Output> {
        match self {
            Self::Trace(traced) => Some(&traced.options().output),
            Self::Report(Report { output, .. }) | Self::Diff(Diff { output, .. }) => Some(output),
            _ => None,
        }
    }
}

#[derive(Args, Default)]
pub struct Tags {
    /// Put this on the recording, on what is pushed, and on each sample of a pprof file. Repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    pub tag: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Push {
    /// Send the profile, each interval or each file to an OpenTelemetry Collector or a store, as OTLP over
    /// HTTP [default URL: $OTEL_EXPORTER_OTLP_ENDPOINT, or http://localhost:4318]
    #[arg(long, value_name = "URL")]
    #[allow(clippy::option_option, reason = "clap's way to say that the value is optional")]
    pub push: Option<Option<String>>,
}

#[derive(Args)]
pub struct Names {
    /// Also look here for debug files and unstripped programs. Repeatable. Servers in
    /// DEBUGINFOD_URLS are asked for what is still unnamed
    #[arg(long, value_name = "FOLDER")]
    pub debug_dir: Vec<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Write FILE.html, .svg, .folded, .csv, .json (the recording), .pb.gz (pprof), .speedscope.json
    /// or .trace.json (Perfetto); - is stdout. Repeatable. Without it, a summary on a terminal, and
    /// else folded text
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,
    /// The report's format, whatever the file's name; jsonl is for the lines of --events
    #[arg(long, value_parser = one_of(
        Format::ALL.map(|it| (it.1, Form::Report(it.0))).into_iter().chain([("jsonl", Form::JsonLines)])
    ))]
    pub format: Option<Form>,
    /// The unit of weights; count gives samples or waits [default: us, or a capture's own]
    #[arg(long, value_parser = one_of([
        ("ns", Unit::Ns), ("us", Unit::Us), ("ms", Unit::Ms), ("count", Unit::Count),
    ]))]
    pub unit: Option<Unit>,
    /// Add a root frame [KEY: value], and rank the groups in the summary
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = one_of(GroupBy::ALL.map(|key| (key.name(), key))))]
    pub group_by: Vec<GroupBy>,
    /// Start stacks at their leaves
    #[arg(long)]
    pub invert: bool,
    /// Rows in each of the summary's tables [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub top: Option<u32>,
    /// Also show the largest stacks, all statistics, and the details of cost and unwinding. Twice, also
    /// write a debug log to stderr
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Report(Format),
    JsonLines,
}
