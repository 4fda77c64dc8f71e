//! What dtrace says on stderr: drops and probe errors are losses, and the rest explains a failure.

use std::collections::BTreeMap;

use xprof_core::{Failure, LossKind, Nanos, ProfileBuilder};
use xprof_script_capture::Os;

pub const PREFIX: &str = "dtrace: ";
/// Lines beyond this many are only counted.
const MOST_KEPT: usize = 20;
const LONGEST_KEPT: usize = 300;

#[derive(Default)]
pub struct Complaints {
    /// By what was dropped.
    drops: BTreeMap<String, u64>,
    probe_errors: u64,
    first_probe_error: Option<String>,
    others: Vec<String>,
}

/// A line of stderr without dtrace's name.
pub fn text_of(line: &str) -> &str {
    let line = line.trim();
    line.strip_prefix(PREFIX).unwrap_or(line)
}

/// `12 aggregation drops on CPU 1` gives 12 and `aggregation`.
pub fn drop_in(text: &str) -> Option<(u64, &str)> {
    let (count, rest) = text.split_once(' ')?;
    let what = rest.split_once("drop")?.0.trim();
    let is_known = ["", "aggregation", "dynamic variable", "speculative"].contains(&what);
    Some((count.parse().ok()?, what)).filter(|_| is_known)
}

pub fn is_probe_error(text: &str) -> bool {
    text.starts_with("error on enabled probe") || text.starts_with("error in dt_clause")
}

/// FreeBSD's dtrace says this for each stack of a process that has gone, or whose file has. Those stacks
/// are counted as unnamed.
fn is_about_gone_process(text: &str) -> bool {
    text.starts_with("sysctl(kern.proc") || text.starts_with("sysctl: kern.proc")
}

/// Whether dtrace may say this during a trace, and so in the middle of a line of its output.
pub fn may_interrupt(line: &str) -> bool {
    line.strip_prefix(PREFIX).is_some_and(|text| {
        drop_in(text).is_some() || is_probe_error(text) || is_about_gone_process(text)
    })
}

/// A part of a fatal message, the cause, and the fixes on FreeBSD and on Linux.
const KNOWN: [(&str, &str, [&str; 2]); 11] = [
    (
        "additional privileges",
        "DTrace needs root privileges",
        ["run as root, outside a jail", AS_ROOT],
    ),
    ("device not available", "DTrace's kernel modules are not loaded", [LOAD, AS_ROOT]),
    ("requires provider", "a provider that the script needs is missing", [LOAD, NEWER]),
    ("probe description pid", "DTrace found no such function", [SYMBOL, NO_DAEMON]),
    ("failed to lookup '", "DTrace found no such function", [SYMBOL, NO_DAEMON]),
    ("Module is no longer loaded", "DTrace cannot read the kernel's file", [BOOT_FILE, NEWER]),
    ("failed to grab process", "DTrace could not attach to the process", [ALIVE, ALIVE]),
    ("does not match any probes", "a probe that the script needs is missing", [LOAD, NEWER]),
    ("failed to compile", "this system's DTrace does not accept the script", [REPORT_BSD, NEWER]),
    ("systemic unresponsiveness", "DTrace gave up because the machine was too busy", [LESS, LESS]),
    ("couldn't stop tracing", "DTrace gave up because the machine was too busy", [LESS, LESS]),
];
const AS_ROOT: &str = "run the same command with sudo";
const LOAD: &str = "as root, outside a jail: kldload dtraceall";
const NEWER: &str = "use DTrace 2.0.7 or later on Linux 5.14 or later, with tracefs mounted; or use \
     --backend ebpf";
const REPORT_BSD: &str = "check that the kernel has its type data (ctfdump -S /boot/kernel/kernel); \
     if so, report this with the output of uname -a";
const BOOT_FILE: &str = "put the running kernel back at the path that sysctl kern.bootfile gives";
const NO_DAEMON: &str = "give the symbol of a function in the executable, as nm shows it. In a daemon \
     DTrace finds none: use --backend ebpf";
const SYMBOL: &str = "give the symbol of a function in the executable, as nm shows it";
const ALIVE: &str = "check that it is running, and that no debugger is attached";
const LESS: &str = "narrow the target, or lower -F";

/// The first is for FreeBSD and the second for Linux.
pub fn fix(os: Option<Os>, [freebsd, linux]: [&str; 2]) -> String {
    match os {
        None if freebsd != linux => format!("on FreeBSD, {freebsd}. On Linux, {linux}"),
        Some(Os::Linux) => linux.into(),
        _ => freebsd.into(),
    }
}

impl Complaints {
    pub fn hear(&mut self, text: &str) {
        let kept = || text.chars().take(LONGEST_KEPT).collect::<String>();
        if let Some((count, what)) = drop_in(text) {
            let sum = self.drops.entry(what.into()).or_default();
            *sum = sum.saturating_add(count);
        } else if is_probe_error(text) {
            self.probe_errors += 1;
            self.first_probe_error.get_or_insert_with(kept);
        } else if !text.is_empty() && !is_about_gone_process(text) {
            // The last words are the ones that explain an exit.
            self.others.drain(..self.others.len().saturating_sub(MOST_KEPT - 1));
            self.others.push(kept());
        }
    }

    pub fn lost(&self) -> u64 {
        self.drops.values().fold(self.probe_errors, |sum, &count| sum.saturating_add(count))
    }

    /// Why dtrace gave up, if it said so.
    pub fn failure(&self, os: Option<Os>) -> Option<Failure> {
        let known = KNOWN.iter().find_map(|(part, cause, fixes)| {
            let said = self.others.iter().find(|said| said.contains(part))?;
            Some(Failure::new(format!("{cause}: {said}"), fix(os, *fixes)))
        });
        known.or_else(|| {
            let said = self.others.iter().rfind(|said| !said.contains("lowered to"))?;
            let fix = "see xprof doctor --backend dtrace, and check that the dtrace on PATH is not \
                 SystemTap's script of that name";
            Some(Failure::new(format!("dtrace failed: {said}"), fix))
        })
    }

    pub fn add_to(self, profile: &mut ProfileBuilder) {
        for (what, count) in self.drops {
            profile.lose(LossKind::DroppedRecords, count, Nanos::ZERO);
            profile.notice(match what.as_str() {
                "dynamic variable" => {
                    "DTrace ran out of variables, so totals are too low or too high."
                }
                _ => "After drops, what a thread was doing at the end may be missing or wrong.",
            });
        }
        profile.lose(LossKind::ProbeError, self.probe_errors, Nanos::ZERO);
        for said in self.first_probe_error.into_iter().chain(self.others) {
            profile.notice(format!("dtrace said: {said}"));
        }
    }
}
