//! Every way in which a profile can be less than the truth has a name, a size and advice.

use std::fmt;

use crate::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LossKind {
    StackLost,
    CopySkipped,
    BeyondCopy,
    TooDeep,
    NoUnwindRule,
    GuessedCaller,
    UnreadableFile,
    UnreadableProcess,
    SlowFile,
    SlowProcess,
    TooManyFiles,
    FileTooLarge,
    Merged,
    ForeignProgram,
    Unsampled,
    MissedSwitch,
    MissedProbe,
    Untracked,
    MappingsLost,
    BelowMinimum,
    Idle,
    Unfinished,
    NotInTimeline,
    UnseenArrival,
    UnseenAccept,
    NotInEvents,
    NoFramePointer,
    ExitedUnnamed,
    EarlierWait,
    Dropped,
    DroppedRecords,
    ProbeError,
    Unjudged,
    NotInModule,
    OtherFile,
    NoMappings,
    BeganEarlier,
    NoSwitchIn,
    LostEvents,
    Unpaired,
    Timeless,
    PathLost,
    /// One that a later xprof has recorded.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub kind: LossKind,
    pub count: u64,
    /// The time concerned, or zero where it is not known.
    pub total_ns: Nanos,
}

impl Loss {
    /// Its time, or its count if that is all that is known.
    pub fn size(&self) -> String {
        match self.total_ns {
            Nanos::ZERO => self.count.to_string(),
            time => time.to_string(),
        }
    }

    /// What happened, in words that follow its size.
    pub fn what(&self) -> &'static str {
        let is_one = self.count == 1 && self.total_ns == Nanos::ZERO;
        self.kind.singular().filter(|_| is_one).unwrap_or(self.kind.explain().0)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.size(), self.what())
    }
}

const KEEP_UP: &str = "narrow the target, or give xprof more CPU: nice -n -10 xprof ...";
const LESS_TO_RECORD: &str = "narrow the target, lower -F, or leave out --blame and --timeline";
const MORE_MEMORY: &str =
    "narrow the target, or allow xprof more memory in its cgroup and its ulimit";
const FUNCTION_HOOKS: &str = "a few are normal under load; 32-bit programs and some uses of io_uring are seen only where the kernel \
     lets BPF attach to its functions; see xprof doctor";

impl LossKind {
    /// What happened once, for the kinds that `explain` starts with a plural.
    fn singular(self) -> Option<&'static str> {
        Some(match self {
            Self::MissedProbe => "time the kernel skipped a probe because it was already running",
            Self::Untracked => {
                "time a thread could not be traced: the thread table was full or memory was short"
            }
            Self::MappingsLost => {
                "record of mapped code was dropped, so some frames may lack names"
            }
            Self::Unfinished => "wait or call is missing, because its end was not seen",
            Self::NotInTimeline => {
                "wait is in the totals but not in the timeline, which keeps the longest"
            }
            Self::UnseenArrival => {
                "connection is counted without a time, because its arrival was not seen"
            }
            Self::UnseenAccept => "connection is missing, because its accept was not seen",
            Self::NotInEvents => "accept is in the totals but has no event line: it came too fast",
            Self::DroppedRecords => "record or variable was dropped by the tracer",
            Self::LostEvents => "event or stack was lost by the tool that made the capture",
            Self::Unpaired => "wait or hold is missing, because the trace has only one of its ends",
            Self::ProbeError => "time a probe failed, and its event was left out",
            _ => return None,
        })
    }

    /// What happened, and what to do about it.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::StackLost => ("under [lost]: the buffer to user space was full", KEEP_UP),
            Self::CopySkipped => {
                ("under [truncated]: new stacks came faster than xprof could unwind them", KEEP_UP)
            }
            Self::BeyondCopy => (
                "under [truncated]: the first sight of a stack that was too large to copy",
                "trace for longer; later occurrences of the same calls are whole",
            ),
            Self::TooDeep => (
                "under [truncated]: deeper than the limit on frames",
                "look for recursion; the leaf end of each stack is kept",
            ),
            Self::NoUnwindRule => (
                "under [truncated]: code whose caller neither unwind data, the code itself nor a frame pointer gave",
                "see the frame after [truncated]. If it is generated code, have its JIT keep frame pointers; if it \
                 switches stacks, as a coroutine does, its stack may just begin there",
            ),
            Self::GuessedCaller => (
                "under [truncated]: code without unwind data was crossed by its frame pointer, which may skip callers",
                "build it with -fasynchronous-unwind-tables, and describe assembly with .cfi directives",
            ),
            Self::UnreadableFile => (
                "under [truncated]: a program or library was deleted or changed before xprof could read it",
                "leave the file in place, unchanged, until its processes have been traced",
            ),
            Self::UnreadableProcess => (
                "under [truncated]: a process's memory or mappings could not be read",
                "run as root. A process may also have ended before xprof could look at it",
            ),
            Self::SlowFile => (
                "under [truncated]: the file system of a program or library did not answer in time",
                "trace again when it answers; the file is the frame after [truncated]",
            ),
            Self::SlowProcess => (
                "under [truncated]: a process held its memory lock, so xprof could not read it in time",
                "the kernel frames show what it waits for. For user stacks, start xprof before it sticks",
            ),
            Self::TooManyFiles => (
                "under [truncated]: xprof had reached its limit on open files",
                "raise the limit on open files: ulimit -n",
            ),
            Self::FileTooLarge => (
                "under [truncated]: a program or library was too large for xprof's memory budget",
                MORE_MEMORY,
            ),
            Self::Merged => (
                "under [merged]: rare stacks lost their callers, because memory was short",
                MORE_MEMORY,
            ),
            Self::Other => ("affected by a loss that this xprof does not know", "upgrade xprof"),
            Self::ForeignProgram => (
                "under [truncated]: 32-bit programs are not unwound",
                "trace a 64-bit build for whole user stacks",
            ),
            Self::Unsampled => (
                "under [unsampled]: time of threads that no sample hit",
                "raise -F to see where short-lived threads run; for waits, raise --overhead",
            ),
            Self::MissedSwitch => (
                "under [unknown]: the kernel did not report a context switch",
                "trace again; if it recurs, report it with the output of xprof doctor",
            ),
            Self::MissedProbe => (
                "times the kernel skipped a probe because it was already running",
                "trace again if a short-lived process is missing",
            ),
            Self::Untracked => (
                "times a thread could not be traced: the thread table was full or memory was short",
                "narrow the target; that thread's time is missing from the report",
            ),
            Self::MappingsLost => {
                ("records of mapped code were dropped, so some frames may lack names", KEEP_UP)
            }
            Self::BelowMinimum => ("left out: waits shorter than --min", "lower --min to see them"),
            Self::Idle => (
                "left out: idle waiting, such as on condition variables and joins",
                "lockwait shows it with --idle, and the other commands without --no-idle",
            ),
            Self::Unfinished => (
                "waits or calls are missing, because their end was not seen",
                "a timed function that is left by longjmp, an exception, exec or a thread's exit \
                 has no end; time its caller instead",
            ),
            Self::NotInTimeline => (
                "waits are in the totals but not in the timeline, which keeps the longest",
                "trace for less time, use --min, or leave out --overhead, under which it has only waits with stacks of their own",
            ),
            Self::UnseenArrival => (
                "connections are counted without a time, because their arrival was not seen",
                FUNCTION_HOOKS,
            ),
            Self::UnseenAccept => {
                ("connections are missing, because their accept was not seen", FUNCTION_HOOKS)
            }
            Self::NotInEvents => (
                "accepts are in the totals but have no event line: they came too fast",
                "send the events to a file, or use --min",
            ),
            Self::NoFramePointer => (
                "under [truncated]: the chain of frame pointers broke off",
                "build the program and its libraries with -fno-omit-frame-pointer, or Rust with \
                 -C force-frame-pointers",
            ),
            Self::ExitedUnnamed => (
                "under [truncated]: the process had exited or changed before the tracer named its frames",
                "trace a process that stays alive for a few seconds after its work",
            ),
            Self::EarlierWait => (
                "under [truncated]: threads that waited throughout have a kernel stack alone",
                "start xprof before the wait begins, or attach a debugger for the user stack",
            ),
            Self::Dropped => ("under [lost]: the tracer dropped its stacks", LESS_TO_RECORD),
            Self::DroppedRecords => {
                ("records or variables were dropped by the tracer", LESS_TO_RECORD)
            }
            Self::Unjudged => (
                "left out: waits that may be of the kind asked for, without a stack to tell by",
                "see them with xprof offcpu; build PostgreSQL with -fno-omit-frame-pointer",
            ),
            Self::NotInModule => (
                "under [truncated]: SystemTap's module was built without a program or library",
                "add --unwind FILE, or -d FILE for stap, for each file that the notes name",
            ),
            Self::NoMappings => (
                "under [truncated]: SystemTap did not know what a process had mapped",
                "a little is normal at each fork and exec. SystemTap also forgets a process whose main \
                 thread has ended: use --backend ebpf",
            ),
            Self::OtherFile => (
                "under [truncated]: a file was not the one at that path here, as in a container",
                "SystemTap unwinds only this machine's present files; use --backend ebpf",
            ),
            Self::BeganEarlier => (
                "under [truncated]: waits that began before the trace, counted from its start",
                "a new thread looks the same, unless the trace has sched_wakeup_new",
            ),
            Self::NoSwitchIn => (
                "under [unknown]: the trace does not show when the thread ran again",
                "record the whole machine, or use perf record --switch-events and \
                 perf script --show-switch-events",
            ),
            Self::LostEvents => (
                "events or stacks were lost by the tool that made the capture",
                "record again with larger buffers, or fewer events",
            ),
            Self::Unpaired => (
                "waits or holds are missing, because the trace has only one of their ends",
                "record every event of the lock, on every CPU, with buffers that lose none",
            ),
            Self::Timeless => (
                "left out: time that is not in the timeline, so that no range can place it",
                "the timeline has the longest waits, and on eBPF the samples of wall; trace for less time",
            ),
            Self::PathLost => (
                "under [lost]: the path's waits were dropped, because the buffer or the memory budget was full",
                "narrow the target, trace for less time, or give xprof more CPU and memory",
            ),
            Self::ProbeError => (
                "times a probe failed, and its event was left out",
                "a few are normal while processes start or exit; report many with the note below",
            ),
        }
    }
}
