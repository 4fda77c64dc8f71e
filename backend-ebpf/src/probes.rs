//! Loads and attaches the BPF programs. Everything detaches when this is dropped, or xprof dies.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use aya_obj::generated::{perf_sw_ids, perf_type_id};
use xprof_core::{Failure, Nanos, Tid};
use xprof_host::memory;

use crate::abi::{self, config};
use crate::loader::{self, Placed, Programs};
use crate::maps::{Created, Maps};
use crate::sys;

/// The end of a verifier's log says what it objected to.
const LOG_LINES: usize = 30;
/// What is watched by probes that others can interrupt.
const INTERRUPTIBLE: u32 = abi::WATCH_KERNEL_LOCKS
    | abi::WATCH_USER_LOCKS
    | abi::WATCH_FUNCTIONS
    | abi::WATCH_PATH
    | QUEUES;
/// What adds to `counts`, beside time on the CPU.
const COUNTED: u32 = abi::WATCH_WAKERS | abi::WATCH_TIMELINE | QUEUES;
const QUEUES: u32 = abi::WATCH_UNIX_QUEUES | abi::WATCH_TCP_QUEUES;
/// Each with what needs it. Even an empty hash map takes 16 bytes for each entry that it may hold.
const OPTIONAL_MAPS: [(&str, u32); 7] = [
    ("histories", abi::WATCH_WAKERS),
    ("thread_notes", abi::WATCH_WAKERS),
    ("listeners", QUEUES),
    ("arrivals", QUEUES),
    ("attempts", abi::WATCH_UNIX_QUEUES),
    ("posts", abi::WATCH_ACCEPTORS),
    ("charges", abi::WATCH_ACCEPTORS),
];
/// The programs whose absence loses time.
const VITAL: [&str; 4] = ["xprof_switch", "xprof_wakeup", "xprof_fork", "xprof_contend"];
const RETURN_PROBE: &str = "xprof_returned";
/// For each CPU.
const SPARE_CROSSINGS: u32 = 64;
const RUNTIMES_PER_CPU: u32 = 128;
const FEWEST_RUNTIMES: u32 = 1024;
/// The kernel's memory for an entry of `waits` and one of `counts`.
const TOTALS_BYTES: usize = 640;
/// A thread that keeps running is glimpsed after this much CPU time.
const GLIMPSE_AFTER: Nanos = Nanos(1_000_000);
/// A sweep pauses after taking in this many threads.
const SWEEP_STEP: usize = 128;

/// Whether the verifier says in this line that the helper which lockdown withholds is not there.
fn is_withheld(line: &str) -> bool {
    ["unknown func bpf_probe_read_kernel", "cannot use helper bpf_probe_read_kernel"]
        .iter()
        .any(|it| line.contains(it))
}

/// Words an error from the kernel. `action` completes "could not".
pub fn failure<E: Error + 'static>(action: &str) -> impl Fn(E) -> Failure {
    move |error| {
        let causes: Vec<&(dyn Error + 'static)> =
            std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).collect();
        let code =
            causes.iter().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
        let add_if_new = |text: String, cause: String| {
            if text.contains(&cause) { text } else { format!("{text}: {cause}") }
        };
        let text = causes.iter().map(ToString::to_string).reduce(add_if_new).unwrap_or_default();
        let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("subprog ")).collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n    ");
        let fix = match code {
            // securityfs, where doctor looks, need not be mounted.
            _ if lines.iter().any(|line| is_withheld(line)) => crate::privileges::LIFT_LOCKDOWN,
            Some(libc::EACCES) if lines.len() == 1 && crate::privileges::is_too_paranoid() => {
                "run the same command with sudo, or set the sysctl kernel.perf_event_paranoid to 2"
            }
            Some(libc::EPERM | libc::EACCES) if lines.len() == 1 => {
                "run as the machine's real root. A container must be privileged, and neither \
                 seccomp nor kernel lockdown may forbid bpf(2) and perf_event_open(2)"
            }
            Some(libc::ENOMEM) => {
                "free some memory, or raise this cgroup's limit: xprof needs about 64 MB"
            }
            Some(libc::EMFILE | libc::ENFILE) => "raise the limit on open files (ulimit -n)",
            Some(libc::ENOSYS) => {
                "boot a kernel built with CONFIG_BPF_SYSCALL and CONFIG_PERF_EVENTS"
            }
            _ => {
                "this kernel lacks or refuses something that xprof needs; report it with the output of xprof doctor"
            }
        };
        Failure::new(format!("could not {action}: {tail}"), fix)
    }
}

/// The maps whose sizes depend on the request, each with its number of entries.
pub fn map_sizes(config: &config, roots: usize) -> Vec<(&'static str, u32)> {
    let is_interruptible = config.watch & INTERRUPTIBLE != 0 || config.budget_ppm != 0;
    let spares = if is_interruptible { config.cpus * abi::SPARE_SCRATCHES } else { 0 };
    let mut sizes = vec![
        ("ring", config.ring_bytes),
        ("scratches", config.cpus + 1 + spares),
        ("roots", roots.max(1) as u32),
        ("trails", config.trail_mask + 1),
        ("runtimes", (config.cpus * RUNTIMES_PER_CPU).clamp(FEWEST_RUNTIMES, abi::MAX_RUNTIMES)),
        match config.has_seams {
            0 => ("crossings", 1),
            _ => ("spare_crossings", config.cpus * SPARE_CROSSINGS),
        },
    ];
    let unused = OPTIONAL_MAPS.iter().filter(|(_, users)| config.watch & users == 0);
    sizes.extend(unused.map(|&(name, _)| (name, 1)));
    sizes.extend((config.filters & abi::FILTER_TREE == 0).then_some(("members", 1)));
    sizes
}

pub struct Probes {
    programs: Arc<Programs>,
    _other_maps: Created,
    /// The links and events by which programs are attached, each with the name of its program.
    links: Vec<(&'static str, OwnedFd)>,
    /// By CPU.
    samplers: BTreeMap<u32, OwnedFd>,
}

impl Probes {
    /// `soon` are the programs to begin loading, in that order.
    pub fn load(config: &config, roots: usize, soon: Vec<Placed>) -> Result<(Self, Maps), Failure> {
        let totals =
            (memory::budget().totals() / 2 / TOTALS_BYTES).min(abi::MAX_TOTALS as usize) as u32;
        // Otherwise little is counted there but throttling.
        let has_counts = config.time_cpu != abi::CPU_UNTIMED || config.watch & COUNTED != 0;
        let counts = if has_counts { totals } else { totals / 8 };
        let sizes =
            [map_sizes(config, roots), vec![("waits", totals), ("counts", counts)]].concat();
        let (programs, mut created) = Programs::new(bytemuck::bytes_of(config), &sizes)
            .map_err(failure("create the BPF maps"))?;
        programs.preload(soon);
        let maps = Maps::take(&mut created).map_err(failure("open the BPF maps"))?;
        Ok((
            Self { programs, _other_maps: created, links: Vec::new(), samplers: BTreeMap::new() },
            maps,
        ))
    }

    /// Loads a program that may be needed later.
    pub fn prepare(&self, program: Placed) -> Result<(), Failure> {
        self.programs.get(program).map(drop).map_err(failure(&format!("load {}", program.0)))
    }

    /// Attaches the program `name` to a tracepoint, or to the entry or the exit of a kernel function.
    pub fn hook(&mut self, name: &'static str, place: &str) -> Result<(), Failure> {
        let link = self.programs.get((name, place)).and_then(|it| loader::attach(it.as_fd()));
        self.links.push((name, link.map_err(failure(&format!("attach to the kernel's {place}")))?));
        log::debug!("{name} is attached to the kernel's {place}");
        Ok(())
    }

    pub fn unhook(&mut self, name: &str) {
        self.links.retain(|link| link.0 != name);
        self.programs.unload(name);
    }

    /// Attaches the program `name` to the trace event with that number, on all CPUs.
    pub fn hook_event(&mut self, name: &'static str, number: u64) -> io::Result<()> {
        let event = sys::perf_event(perf_sw_ids::PERF_COUNT_SW_DUMMY, sys::any_cpu()?, |attr| {
            (attr.type_, attr.config) = (perf_type_id::PERF_TYPE_TRACEPOINT as u32, number);
        })?;
        sys::attach_to_event(event.as_fd(), self.programs.get((name, ""))?.as_fd())?;
        self.links.push((name, event));
        Ok(())
    }

    /// Attaches the program `name` to an instruction of `function`, in every process that runs `file`.
    pub fn place(
        &mut self,
        name: &'static str,
        file: &File,
        offset: u64,
        cookie: u64,
        function: &str,
    ) -> Result<(), Failure> {
        let link = self.programs.get((name, "")).and_then(|program| {
            loader::attach_uprobe(program.as_fd(), (file, offset), name == RETURN_PROBE, cookie)
        });
        self.links.push((name, link.map_err(failure(&format!("put a uprobe on {function}")))?));
        Ok(())
    }

    pub fn sampler(&self, name: &str) -> Result<Arc<OwnedFd>, Failure> {
        self.programs.get((name, "")).map_err(failure("load the sampling probe"))
    }

    /// Has a thread take its own portrait if it runs before these events are closed.
    pub fn glimpse(&mut self, tid: Tid) -> Result<Vec<OwnedFd>, Failure> {
        let program = self.sampler("xprof_glimpse")?;
        let open = |(id, period)| {
            let event = sys::thread_event(id, tid.0, period)?;
            sys::attach_to_event(event.as_fd(), program.as_fd()).map(|()| event)
        };
        let events = [
            (perf_sw_ids::PERF_COUNT_SW_CPU_CLOCK, GLIMPSE_AFTER.0),
            (perf_sw_ids::PERF_COUNT_SW_CONTEXT_SWITCHES, 1),
        ];
        events.into_iter().map(open).collect::<io::Result<_>>().map_err(failure("sample a thread"))
    }

    /// Samples a CPU once in each `period`.
    pub fn sample(&mut self, cpu: u32, period: Nanos) -> Result<(), Failure> {
        let fd = self.sampler("xprof_sample")?;
        let event = sys::perf_event(perf_sw_ids::PERF_COUNT_SW_CPU_CLOCK, cpu, |attr| {
            attr.__bindgen_anon_1.sample_period = period.0;
            // Samples of a CPU that idles without ticks would get the event throttled.
            attr.set_exclude_idle(1);
        });
        let event =
            event.and_then(|event| sys::attach_to_event(event.as_fd(), fd.as_fd()).map(|()| event));
        self.samplers.insert(cpu, event.map_err(failure(&format!("sample CPU {cpu}")))?);
        Ok(())
    }

    /// Loads the iterator `name`, which runs on every "task" or "task_file".
    pub fn iterator(&self, name: &str, over: &str) -> Result<Arc<OwnedFd>, Failure> {
        self.programs.get((name, over)).map_err(failure("list the threads"))
    }

    pub fn sweep(&mut self, name: &str, over: &str) -> Result<Sweep, Failure> {
        sys::start_iterator(self.iterator(name, over)?.as_fd())
            .map(Sweep)
            .map_err(failure("list the threads"))
    }

    /// How often the kernel skipped a vital program because it was already running.
    pub fn skipped_runs(&self) -> u64 {
        let skipped = |name: &&str| {
            let fd = self.programs.peek(name)?.as_raw_fd();
            let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).ok()?;
            info.lines()
                .find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse::<u64>().ok())
        };
        VITAL.iter().filter_map(skipped).sum()
    }
}

pub struct Sweep(File);

impl Sweep {
    /// Runs to the end, calling `between` after each few threads.
    pub fn run(mut self, mut between: impl FnMut()) -> Result<(), Failure> {
        loop {
            let read = self.0.read(&mut [0; SWEEP_STEP]);
            between();
            match read {
                Ok(0) => return Ok(()),
                Ok(_) => {}
                Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => {}
                Err(error) => return Err(failure("list the threads")(error)),
            }
        }
    }
}
