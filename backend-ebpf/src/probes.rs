//! Loads and attaches the BPF programs. Everything detaches when this is dropped, or xprof dies.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya::programs::uprobe::{UProbeAttachPoint, UProbeScope};
use aya::programs::{BtfTracePoint, Iter, PerfEvent, Program, ProgramError, TracePoint, UProbe};
use aya::{Btf, BtfError, Ebpf, EbpfLoader};
use aya_obj::generated::{perf_sw_ids, perf_type_id};
use xprof_core::{Failure, Nanos, Tid};
use xprof_host::{machine, memory};

use crate::abi::{self, config};
use crate::maps::Maps;
use crate::sys;

#[cfg(not(target_arch = "aarch64"))]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../objects/xprof.x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../objects/xprof.aarch64.o");

/// The end of a verifier's log says what it objected to.
const LOG_LINES: usize = 30;
/// What is watched by probes that others can interrupt.
const INTERRUPTIBLE: u32 = abi::WATCH_KERNEL_LOCKS
    | abi::WATCH_USER_LOCKS
    | abi::WATCH_FUNCTIONS
    | abi::WATCH_PATH
    | QUEUES;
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
/// For each CPU.
const SPARE_CROSSINGS: u32 = 64;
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
        match config.has_seams {
            0 => ("crossings", 1),
            _ => ("spare_crossings", config.cpus * SPARE_CROSSINGS),
        },
    ];
    let unused = OPTIONAL_MAPS.iter().filter(|(_, users)| config.watch & users == 0);
    sizes.extend(unused.map(|&(name, _)| (name, 1)));
    sizes
}

/// The kernel's BTF, which is larger than all else in xprof, and is read again if it is needed again.
struct KernelTypes(Option<Btf>);

impl KernelTypes {
    fn get(&mut self) -> Result<&Btf, BtfError> {
        let btf = self.0.take().map_or_else(Btf::from_sys_fs, Ok)?;
        Ok(self.0.insert(btf))
    }
}

pub struct Probes {
    ebpf: Ebpf,
    btf: KernelTypes,
    events: Vec<OwnedFd>,
    /// By CPU.
    samplers: BTreeMap<u32, OwnedFd>,
}

impl Probes {
    pub fn load(config: &config, roots: usize) -> Result<(Self, Maps), Failure> {
        let mut loader = EbpfLoader::new();
        // It has read a copy that it does not share. That goes first, to make room.
        loader.btf(None);
        let btf = Btf::from_sys_fs().map_err(failure("read the kernel's BTF"))?;
        let totals =
            (memory::budget().totals() / 2 / TOTALS_BYTES).min(abi::MAX_TOTALS as usize) as u32;
        for (name, entries) in
            map_sizes(config, roots).into_iter().chain([("waits", totals), ("counts", totals)])
        {
            loader.map_max_entries(name, entries);
        }
        let mut ebpf = loader
            .btf(Some(&btf))
            .override_global("config", bytemuck::bytes_of(config), true)
            .load(OBJECT)
            .map_err(failure("create the BPF maps"))?;
        let maps = Maps::take(&mut ebpf).map_err(failure("open the BPF maps"))?;
        Ok((
            Self {
                ebpf,
                btf: KernelTypes(Some(btf)),
                events: Vec::new(),
                samplers: BTreeMap::new(),
            },
            maps,
        ))
    }

    /// Frees what only loading needs.
    pub fn settle(&mut self) {
        self.btf.0 = None;
        memory::return_free();
    }

    /// Attaches the program `name` to a tracepoint.
    pub fn hook(&mut self, name: &str, tracepoint: &str) -> Result<(), Failure> {
        let action = format!("attach to the tracepoint {tracepoint}");
        let program: &mut BtfTracePoint = find(&mut self.ebpf, name).map_err(failure(&action))?;
        let btf = self.btf.get().map_err(failure(&action))?;
        program.load(tracepoint, btf).map_err(failure(&action))?;
        program.attach().map_err(failure(&action))?;
        log::debug!("{name} is attached to the tracepoint {tracepoint}");
        Ok(())
    }

    /// Attaches the program `name` to the entry or the exit of a kernel function.
    pub fn hook_function(&mut self, name: &str, function: &str) -> Result<(), ProgramError> {
        log::debug!("attaching {name} to the kernel's {function}");
        match self.ebpf.program_mut(name) {
            Some(Program::FEntry(program)) => {
                program.load(function, self.btf.get()?).and_then(|()| program.attach()).map(drop)
            }
            Some(Program::FExit(program)) => {
                program.load(function, self.btf.get()?).and_then(|()| program.attach()).map(drop)
            }
            _ => Err(ProgramError::UnexpectedProgramType),
        }
    }

    pub fn unhook_function(&mut self, name: &str) {
        // It fails only for a program that was not loaded.
        let _ = match self.ebpf.program_mut(name) {
            Some(Program::FEntry(program)) => program.unload(),
            Some(Program::FExit(program)) => program.unload(),
            _ => Ok(()),
        };
    }

    /// Attaches the program `name` to the trace event with that number, on all CPUs.
    pub fn hook_event(&mut self, name: &str, number: u64) -> Result<(), ProgramError> {
        let program: &mut TracePoint = find(&mut self.ebpf, name)?;
        if program.fd().is_err() {
            program.load()?;
        }
        let any_cpu = machine::online_cpus()?.first().copied().unwrap_or(0);
        let event = sys::perf_event(perf_sw_ids::PERF_COUNT_SW_DUMMY, any_cpu, |attr| {
            (attr.type_, attr.config) = (perf_type_id::PERF_TYPE_TRACEPOINT as u32, number);
        })?;
        sys::attach_to_event(event.as_fd(), program.fd()?.as_fd())?;
        self.events.push(event);
        Ok(())
    }

    /// Attaches the program `name` to an instruction of `function`, in every process that runs `file`.
    pub fn place(
        &mut self,
        name: &str,
        file: &File,
        offset: u64,
        cookie: u64,
        function: &str,
    ) -> Result<(), Failure> {
        let action = format!("put a uprobe on {function}");
        let program: &mut UProbe = find(&mut self.ebpf, name).map_err(failure(&action))?;
        if program.fd().is_err() {
            program.load().map_err(failure(&action))?;
        }
        let point = UProbeAttachPoint { location: offset.into(), cookie: Some(cookie) };
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        program.attach(point, path, UProbeScope::AllProcesses).map_err(failure(&action))?;
        Ok(())
    }

    fn sampler(&mut self, name: &str) -> Result<BorrowedFd<'_>, Failure> {
        let action = "load the sampling probe";
        let program: &mut PerfEvent = find(&mut self.ebpf, name).map_err(failure(action))?;
        if program.fd().is_err() {
            program.load().map_err(failure(action))?;
        }
        Ok(program.fd().map_err(failure(action))?.as_fd())
    }

    /// Has a thread take its own portrait if it runs before these events are closed.
    pub fn glimpse(&mut self, tid: Tid) -> Result<Vec<OwnedFd>, Failure> {
        let program = self.sampler("xprof_glimpse")?;
        let open = |(id, period)| {
            let event = sys::thread_event(id, tid.0, period)?;
            sys::attach_to_event(event.as_fd(), program).map(|()| event)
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
        let event = event.and_then(|event| sys::attach_to_event(event.as_fd(), fd).map(|()| event));
        self.samplers.insert(cpu, event.map_err(failure(&format!("sample CPU {cpu}")))?);
        Ok(())
    }

    /// Loads the iterator `name`, which runs on every "task" or "task_file".
    pub fn iterator(&mut self, name: &str, over: &str) -> Result<BorrowedFd<'_>, Failure> {
        let action = "list the threads";
        let program: &mut Iter = find(&mut self.ebpf, name).map_err(failure(action))?;
        if program.fd().is_err() {
            let btf = self.btf.get().map_err(failure(action))?;
            program.load(over, btf).map_err(failure(action))?;
        }
        Ok(program.fd().map_err(failure(action))?.as_fd())
    }

    pub fn sweep(&mut self, name: &str, over: &str) -> Result<Sweep, Failure> {
        sys::start_iterator(self.iterator(name, over)?)
            .map(Sweep)
            .map_err(failure("list the threads"))
    }

    /// How often the kernel skipped a vital program because it was already running.
    pub fn skipped_runs(&self) -> u64 {
        let skipped = |name: &&str| {
            let fd = self.ebpf.program(name)?.fd().ok()?.as_fd().as_raw_fd();
            let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).ok()?;
            info.lines()
                .find_map(|line| line.strip_prefix("recursion_misses:")?.trim().parse::<u64>().ok())
        };
        VITAL.iter().filter_map(skipped).sum()
    }
}

fn find<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut P, ProgramError>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    ebpf.program_mut(name).ok_or(ProgramError::NotLoaded)?.try_into()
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
