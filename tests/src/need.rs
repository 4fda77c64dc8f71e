//! What a case needs of the machine, and of the backend under test.

use std::path::Path;
use std::process::Command;

use crate::sandbox::{
    OLD_FREEZER, cgroup_mount, controller_mount, debuginfod_path, nginx_path, target_folder,
    workloads_folder,
};
use crate::{Ability, Release, Runtime, backend, javas, py_spy_path, pythons};

const NEEDS_RUNTIMES: &str =
    "needs micromamba, for scripts/test to install Python, py-spy and Java";

#[derive(Clone, Copy, Debug)]
pub enum Need {
    Root,
    /// It loads every CPU, or needs its threads to run at the same time. No other case runs meanwhile.
    Alone,
    Cgroups,
    /// The build folder is on a block device.
    Disk,
    Fuse,
    /// A cgroup can be made that limits memory, without changing any other.
    MemoryLimits,
    /// Likewise, one with a CPU quota.
    Quotas,
    Postgres,
    Postgres18,
    /// perf, with its lock command.
    Perf,
    /// A program written in Go: age.
    Go,
    /// Workloads that need more than a C compiler: on musl, by Debian's Go, and by the newest Go.
    Musl,
    OldGo,
    NewGo,
    /// The versions that `pythons` and `javas` list.
    Python,
    Java,
    PySpy,
    Node,
    /// The version 1 freezer, mounted.
    OldFreezer,
    X86,
    /// The case tells slow from usual by the clock, which emulation upsets.
    RealCpu,
    /// Go's own tools.
    Pprof,
    Babeltrace,
    /// elfutils' server.
    Debuginfod,
    /// Other projects' captures, which are no part of this one.
    Corpus,
    /// With wrk.
    Nginx,
    /// Multipath TCP.
    Multipath,
    /// io_uring.
    Ring,
    /// The whole machine is the test's to trace and to change.
    Guest,
    /// What `scripts/freebsd compile-d` needs, which includes a package of Debian's unstable suite.
    DCompiler,
    Linux,
    FreeBsd,
    /// The tracepoint sched_exit_tp, of Linux 6.16.
    Resume,
    /// One that is too old for eBPF.
    OldKernel,
    /// Those of a kernel that is too new for the SystemTap on PATH.
    NewHeaders,
    /// It takes ten minutes.
    LongRun,
    /// 32 or more.
    ManyCpus,
    /// The case is about this backend alone.
    Ebpf,
    Dtrace,
    Systemtap,
    Able(Ability),
}

fn is_quick() -> bool {
    std::env::var_os("XPROF_TEST_QUICK").is_some()
}

fn is_on_disk(path: &Path) -> bool {
    let kind = Command::new("stat").args(["-f", "-c", "%T"]).arg(path).output();
    kind.is_ok_and(|kind| matches!(kind.stdout.trim_ascii(), b"ext2/ext3" | b"xfs" | b"btrfs"))
}

fn is_built(workload: &str) -> bool {
    workloads_folder().join(workload).exists()
}

fn runs(program: &str, argument: &str) -> bool {
    Command::new(program).arg(argument).output().is_ok_and(|output| output.status.success())
}

fn sysctl(name: &str) -> Option<String> {
    std::fs::read_to_string(Path::new("/proc/sys").join(name)).ok()
}

/// Its major and minor number, which are 0 on other systems than Linux.
pub fn kernel_version() -> [u32; 2] {
    let release = sysctl("kernel/osrelease").unwrap_or_default();
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit());
    [(); 2].map(|()| numbers.next().and_then(|number| number.parse().ok()).unwrap_or(0))
}

impl Need {
    /// Whether CI may do without it.
    pub(crate) fn is_optional(self) -> bool {
        // A guest has no disk, and few modules.
        is_quick()
            || (matches!(self, Self::Disk | Self::Fuse) && crate::is_emulated())
            || matches!(
                self,
                Self::Linux
                    | Self::FreeBsd
                    | Self::Resume
                    | Self::OldKernel
                    | Self::NewHeaders
                    | Self::Guest
                    | Self::LongRun
                    | Self::ManyCpus
                    | Self::Ebpf
                    | Self::Dtrace
                    | Self::Systemtap
                    | Self::Corpus
                    | Self::MemoryLimits
                    | Self::Quotas
                    | Self::OldFreezer
                    | Self::X86
                    | Self::RealCpu
                    | Self::Able(_)
            )
    }

    /// Why the case cannot run, if it cannot.
    pub(crate) fn unmet(self) -> Option<String> {
        let (met, reason) = match self {
            Self::Root if is_quick() => (false, "needs root, which --quick leaves out"),
            // SAFETY: geteuid has no preconditions.
            Self::Root => (unsafe { libc::geteuid() } == 0, "needs root: use scripts/test"),
            Self::Cgroups => (cgroup_mount().is_some(), "needs cgroup2 mounted"),
            Self::Disk => {
                (is_on_disk(&target_folder()), "needs a build folder on ext4, XFS or btrfs")
            }
            Self::Fuse => (Path::new("/dev/fuse").exists(), "needs /dev/fuse"),
            Self::MemoryLimits => {
                (controller_mount("memory").is_some(), "needs the memory controller of cgroups")
            }
            Self::Quotas => {
                (controller_mount("cpu").is_some(), "needs the CPU controller of cgroups")
            }
            Self::Postgres => (Release::Packaged.is_installed(), "needs the system's PostgreSQL"),
            Self::Postgres18 => (
                Release::CondaForge.is_installed(),
                "needs micromamba, for scripts/test to install PostgreSQL 18",
            ),
            Self::Perf => (runs("perf", "version"), "needs perf"),
            Self::Pprof => (runs("go", "version"), "needs Go"),
            Self::Babeltrace => (runs("babeltrace2", "--version"), "needs babeltrace2"),
            Self::Debuginfod => (debuginfod_path().exists(), "needs debuginfod: use scripts/test"),
            Self::Corpus => (
                std::env::var_os("XPROF_CORPUS").is_some_and(|folder| Path::new(&folder).is_dir()),
                "needs XPROF_CORPUS",
            ),
            Self::Go => (Path::new("/usr/bin/age").exists(), "needs Debian's age"),
            Self::Musl => (is_built("chain-musl"), "needs Debian's musl: use scripts/test"),
            Self::OldGo => (is_built("go-old"), "needs Debian's Go: use scripts/test"),
            Self::NewGo => (is_built("go-new"), "needs micromamba, for scripts/test to install Go"),
            Self::Python => (pythons().iter().all(Runtime::is_installed), NEEDS_RUNTIMES),
            Self::Java => (
                is_built("Service.class") && javas().iter().all(Runtime::is_installed),
                NEEDS_RUNTIMES,
            ),
            Self::PySpy => (py_spy_path().exists(), NEEDS_RUNTIMES),
            Self::Node => (runs("node", "--version"), "needs Node.js: use scripts/test"),
            Self::OldFreezer => (Path::new(OLD_FREEZER).is_dir(), "needs the version 1 freezer"),
            Self::X86 => (cfg!(target_arch = "x86_64"), "only for x86-64"),
            Self::Nginx => (
                nginx_path().exists() && Path::new("/usr/bin/wrk").exists(),
                "needs nginx and wrk: use scripts/test",
            ),
            Self::Multipath => {
                (sysctl("net/mptcp/enabled").as_deref() == Some("1\n"), "needs multipath TCP")
            }
            Self::Ring => {
                (sysctl("kernel/io_uring_disabled").as_deref() != Some("2\n"), "needs io_uring")
            }
            Self::RealCpu => (!crate::is_emulated(), "not under emulation"),
            Self::Guest => (crate::is_emulated(), "only for a guest"),
            Self::DCompiler => (
                cfg!(target_os = "freebsd") || target_folder().join("guests/dtrace").exists(),
                "needs Debian sid's dtrace: use scripts/test",
            ),
            Self::Linux => (cfg!(target_os = "linux"), "only for Linux"),
            Self::FreeBsd => (cfg!(target_os = "freebsd"), "only for FreeBSD"),
            Self::Resume => (kernel_version() >= [6, 16], "only for Linux 6.16 and later"),
            Self::OldKernel => (kernel_version() == [5, 10], "only for the guest with Linux 5.10"),
            Self::NewHeaders => {
                (std::env::var_os("KERNEL_HEADERS").is_some(), "only for the headers of Linux 6.12")
            }
            Self::LongRun => {
                (std::env::var_os("XPROF_LONG_RUN").is_some(), "needs scripts/long-run")
            }
            Self::ManyCpus => (
                std::thread::available_parallelism().is_ok_and(|it| it.get() >= 32),
                "needs scripts/many-cpus",
            ),
            Self::Ebpf => (backend() == "ebpf", "only for the ebpf backend"),
            Self::Dtrace => (backend() == "dtrace", "only for the dtrace backend"),
            Self::Systemtap => (backend() == "systemtap", "only for the systemtap backend"),
            Self::Alone => return None,
            Self::Able(ability) => {
                return ability.is_lacking().then(|| format!("{} lacks {ability:?}", backend()));
            }
        };
        (!met).then(|| reason.into())
    }
}
