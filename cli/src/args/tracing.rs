//! The commands that trace, and their options.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use xprof_core::{Budget, Nanos, SocketFamily, State};

use super::values::{budget, duration, interval, one_of, positive_duration};
use super::{BACKENDS, Names, Output, Push, Tags, examples};

const HIGHEST_HZ: i64 = 20_000;

#[derive(Subcommand)]
pub enum Traced {
    /// Where threads run
    #[command(after_help = examples::ONCPU)]
    Oncpu {
        #[command(flatten)]
        rate: Rate,
        #[command(flatten)]
        options: Tracing,
    },
    /// Where threads wait
    #[command(after_help = examples::OFFCPU)]
    Offcpu {
        /// Only waits in these states [default: all]
        #[arg(long, value_delimiter = ',', value_parser = one_of(State::ALL.map(|s| (s.name(), s))))]
        state: Vec<State>,
        /// Leave out waiting for work, as in accept or an idle pool, and report its sum
        #[arg(long)]
        no_idle: bool,
        #[command(flatten)]
        waits: Waits,
        #[command(flatten)]
        options: Tracing,
    },
    /// Both, adding up to each thread's elapsed time
    #[command(after_help = examples::WALL)]
    Wall {
        #[command(flatten)]
        rate: Rate,
        /// Leave out waiting for work, as in accept or an idle pool, and report its sum
        #[arg(long)]
        no_idle: bool,
        #[command(flatten)]
        waits: Waits,
        #[command(flatten)]
        options: Tracing,
    },
    /// Which locks threads wait for, in the kernel, in user space and in PostgreSQL
    #[command(after_help = examples::LOCKWAIT)]
    Lockwait {
        #[command(flatten)]
        locks: Locks,
        #[command(flatten)]
        waits: Waits,
        #[command(flatten)]
        options: Tracing,
    },
    /// How long connections wait to be accepted, and what the server was doing meanwhile
    #[command(after_help = examples::ACCEPT_LATENCY)]
    AcceptLatency {
        #[command(flatten)]
        queues: Queues,
        #[command(flatten)]
        options: Tracing,
    },
    /// What the elapsed time of a command, a thread or each slow request was waiting for in the end
    #[command(after_help = examples::WHY)]
    Why {
        #[command(flatten)]
        path: Path,
        #[command(flatten)]
        rate: Rate,
        #[command(flatten)]
        options: Tracing,
    },
}

impl Traced {
    pub fn options(&self) -> &Tracing {
        match self {
            Self::Oncpu { options, .. }
            | Self::Offcpu { options, .. }
            | Self::Wall { options, .. }
            | Self::Lockwait { options, .. }
            | Self::AcceptLatency { options, .. }
            | Self::Why { options, .. } => options,
        }
    }

    pub fn no_idle(&self) -> bool {
        matches!(self, Self::Offcpu { no_idle: true, .. } | Self::Wall { no_idle: true, .. })
    }

    pub fn events(&self) -> bool {
        matches!(self, Self::AcceptLatency { queues, .. } if queues.events)
    }
}

#[derive(Args)]
pub struct Rate {
    /// Samples a second [default: 997, or 99 for the whole machine]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=HIGHEST_HZ))]
    pub frequency: Option<u32>,
}

#[derive(Args)]
pub struct Locks {
    /// Only the kernel's locks
    #[arg(long)]
    pub kernel: bool,
    /// Only futexes, semaphores, file locks and PostgreSQL's locks
    #[arg(long)]
    pub user: bool,
    /// Time calls of this function of the target's executable instead of locks, or beside those
    /// that --kernel and --user ask for. * and ? are wildcards. Repeatable
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub function: Vec<String>,
    /// Include idle waiting: condition variables, joins, barriers and parked workers
    #[arg(long)]
    pub idle: bool,
}

#[derive(Args)]
pub struct Path {
    /// The thread to start from: its id, its name, or the start of that and a * [default: the main
    /// thread, or with --function or --min all]
    #[arg(long, value_name = "T", value_parser = NonEmptyStringValueParser::new())]
    pub thread: Option<String>,
    /// Only the time inside calls of this function of the target's executable. * and ? are wildcards. Repeatable
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub function: Vec<String>,
    /// Only the calls that took this long, such as 50ms. Without --function, each stretch of that
    /// length between two idle waits
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub min: Option<Nanos>,
}

#[derive(Args)]
pub struct Queues {
    /// Only this family's listeners [default: both]
    #[arg(value_parser = one_of([("unix", SocketFamily::Unix), ("tcp", SocketFamily::Tcp)]))]
    pub family: Option<SocketFamily>,
    /// Only TCP listeners on this port
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub port: Option<u16>,
    /// Only the unix listener at this path, or with the abstract name @NAME
    #[arg(long, value_name = "P", value_parser = NonEmptyStringValueParser::new())]
    pub path: Option<String>,
    /// Print a line for each accept as it happens; the report then goes to -o
    #[arg(long)]
    pub events: bool,
    /// Divide the time among the stacks that the accepting threads were in meanwhile
    #[arg(long)]
    pub blame: bool,
    /// Samples a second for --blame [default: 997, or 99 for the whole machine]
    #[arg(short = 'F', long, value_name = "HZ", requires = "blame")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=HIGHEST_HZ))]
    pub frequency: Option<u32>,
    /// Leave out connections that waited less than this, such as 100us
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub min: Option<Nanos>,
    /// Keep single connections, for the recording, the page and Perfetto: the longest 200,000
    #[arg(long, conflicts_with = "blame")]
    pub timeline: bool,
}

#[derive(Args)]
pub struct Waits {
    /// Leave out waits shorter than this, such as 100us
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub min: Option<Nanos>,
    /// Add who caused each wait: the holders of a lock, the waker of a sleep, those who had the CPU
    #[arg(long)]
    pub blame: bool,
    /// Keep single waits and samples, for the recording, the page and Perfetto: the longest 200,000
    #[arg(long)]
    pub timeline: bool,
}

#[derive(Args)]
pub struct Tracing {
    /// Stop after this long: 10s, 500ms, 2m, or seconds [default: at Ctrl-C or the target's end]
    #[arg(short, long, value_parser = positive_duration)]
    pub duration: Option<Nanos>,
    /// Keep the CPU spent on stacks within this share of each thread's, such as 2%, by taking them
    /// for only some of the frequent short waits. For offcpu, wall and lockwait
    #[arg(long, value_name = "PERCENT", value_parser = budget)]
    pub overhead: Option<Budget>,
    /// Write each interval of this length, such as 10s, to files of its own, named by its start
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    pub every: Option<Nanos>,
    /// With --every, remove all but the newest N intervals of this run
    #[arg(long, value_name = "N", requires = "every", value_parser = clap::value_parser!(u32).range(1..))]
    pub keep: Option<u32>,
    #[command(flatten)]
    pub push: Push,
    #[command(flatten)]
    pub tags: Tags,
    #[command(flatten)]
    pub names: Names,
    /// The tracer to use
    #[arg(long, default_value = "auto", value_parser = BACKENDS)]
    pub backend: String,
    /// SystemTap: run this module from `xprof module`, and compile nothing
    #[arg(long, value_name = "FILE")]
    pub module: Option<PathBuf>,
    /// SystemTap: also unwind this program or library, which the target will start or load. Repeatable
    #[arg(long, value_name = "FILE")]
    pub unwind: Vec<PathBuf>,
    #[command(flatten)]
    pub target: Selection,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
#[command(next_help_heading = "Target (several narrow each other; with none, the whole machine)")]
pub struct Selection {
    /// These processes and their descendants, until all have exited. It takes what pgrep prints
    #[arg(short, long, value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pub pid: Vec<u32>,
    /// Every process with this name, running or yet to start; launches nothing
    #[arg(long, value_name = "NAME")]
    pub exec: Option<OsString>,
    /// Every process running this executable, now or later
    #[arg(long, value_name = "PATH|NAME")]
    pub binary: Option<OsString>,
    /// Every process in this cgroup and below
    #[arg(long, value_name = "PATH")]
    pub cgroup: Option<PathBuf>,
    /// Leave out the descendants of --pid or of the command
    #[arg(long)]
    pub no_children: bool,
    /// Under sudo, run the command as root rather than as you
    #[arg(long, requires = "command")]
    pub as_root: bool,
    /// Launch this once tracing is armed, follow its descendants, and stop when it exits
    #[arg(last = true)]
    pub command: Vec<OsString>,
}
