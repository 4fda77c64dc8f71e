//! The capabilities that the backend uses, and what is lost without each.

use xprof_core::{Failure, Verdict};
use xprof_host::machine;

/// The name and the number.
type Capability = (&'static str, u32);

const DAC_OVERRIDE: Capability = ("CAP_DAC_OVERRIDE", 1);
const DAC_READ_SEARCH: Capability = ("CAP_DAC_READ_SEARCH", 2);
const SYS_PTRACE: Capability = ("CAP_SYS_PTRACE", 19);
const SYS_ADMIN: Capability = ("CAP_SYS_ADMIN", 21);
const SYSLOG: Capability = ("CAP_SYSLOG", 34);
const PERFMON: Capability = ("CAP_PERFMON", 38);
const BPF: Capability = ("CAP_BPF", 39);
const CHECKPOINT_RESTORE: Capability = ("CAP_CHECKPOINT_RESTORE", 40);

/// Itself, or an older one that includes it.
fn has(capability: Capability) -> bool {
    let wider = match capability {
        DAC_READ_SEARCH => DAC_OVERRIDE,
        PERFMON | BPF | CHECKPOINT_RESTORE => SYS_ADMIN,
        _ => capability,
    };
    machine::capabilities() & (1 << capability.1 | 1 << wider.1) != 0
}

fn grant(names: &[&str]) -> String {
    format!("run the same command with sudo, or grant {}", names.join(" and "))
}

pub const LIFT_LOCKDOWN: &str = "boot with lockdown=integrity or without lockdown: its confidentiality mode forbids BPF to read the kernel";

pub fn to_trace() -> Verdict {
    let lockdown = std::fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    if lockdown.contains("[confidentiality]") {
        return Verdict::Broken(Failure::new("the kernel is locked down", LIFT_LOCKDOWN));
    }
    let missing = Vec::from_iter([BPF, PERFMON].into_iter().filter(|&it| !has(it)).map(|it| it.0));
    if missing.is_empty() {
        return Verdict::Works("may load BPF programs".into());
    }
    let cause =
        format!("tracing needs root privileges, and this process lacks {}", missing.join(" and "));
    Verdict::Broken(Failure::new(cause, grant(&missing)))
}

pub fn to_read_others() -> Verdict {
    let effects = [
        (SYS_PTRACE, "processes that were already running may get no user stacks"),
        (DAC_READ_SEARCH, "programs that this user may not read get no stacks"),
        (CHECKPOINT_RESTORE, "programs whose files were deleted or replaced get no stacks"),
    ];
    let missing = effects.into_iter().filter(|(capability, _)| !has(*capability));
    let (names, causes): (Vec<_>, Vec<_>) =
        missing.map(|((name, _), effect)| (name, format!("without {name}, {effect}"))).unzip();
    match names.is_empty() {
        true => Verdict::Works("may read their processes and files".into()),
        false => Verdict::Limited(Failure::new(causes.join("; "), grant(&names))),
    }
}

/// The fix for addresses that /proc/kallsyms hides.
pub fn for_kernel_symbols() -> String {
    match has(SYSLOG) {
        true => "set the sysctl kernel.kptr_restrict to at most 1".into(),
        false => grant(&[SYSLOG.0]),
    }
}

/// Debian's kernels have a level of kernel.perf_event_paranoid at which CAP_PERFMON does not count.
pub fn is_too_paranoid() -> bool {
    !has(SYS_ADMIN) && machine::sysctl("kernel/perf_event_paranoid") > Some(2)
}

/// Older kernels are content with CAP_PERFMON, so this refuses nothing.
pub fn for_uprobes() -> Option<Failure> {
    let cause = format!("on recent kernels --function needs {}", SYS_ADMIN.0);
    (!has(SYS_ADMIN)).then(|| Failure::new(cause, grant(&[SYS_ADMIN.0])))
}
