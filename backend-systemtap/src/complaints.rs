//! What stap and staprun say on stderr: skipped probes and failed transports are losses, and the
//! rest explains a failure.

use std::collections::VecDeque;

use xprof_core::{Failure, LossKind, Nanos, ProfileBuilder};

use crate::script::{MOST_QUEUED, MOST_THREADS};

/// Words that only SystemTap says, as it gives up.
pub const SIGNATURES: [&str; 4] = ["[man error::", "\"stapusr\"", "staprun", "kernel-devel"];
const STARTS: [&str; 7] =
    ["ERROR:", "WARNING:", "semantic error:", "parse error:", "Pass ", "Checking \"", "source:"];
/// What comes before the words that name a fault.
const PRELUDES: [&str; 4] = ["WARNING:", "semantic error: while resolving", "source:", "^"];
const MOST_KEPT: usize = 40;
const LONGEST_KEPT: usize = 300;
/// Warnings about what the report shows anyway.
const HARMLESS: [&str; 5] = [
    "Missing unwind data",
    "_stp_read_address",
    "too many pending",
    "cannot find module",
    "Eliding",
];

const NEWER: &str = "use a SystemTap that was released after the kernel: 5.1 serves up to Linux 6.9. \
     Or use --backend ebpf";
const LESS: &str = "narrow the target, lower -F, or leave out --blame";
const AS_ROOT: &str = "run the same command with sudo";
const SIGN: &str = "where Secure Boot is on, build the module with xprof module, and sign it with an \
     enrolled key";
pub const HEADERS: &str = "install them: linux-headers-RELEASE on Debian and Ubuntu, kernel-devel \
     elsewhere. Or build the module on another machine with xprof module, and give --module";

/// A part of a fatal message, the cause, and the fix. The first that fits decides.
const KNOWN: [(&str, &str, &str); 17] = [
    ("\"stapusr\"", "SystemTap needs root privileges", AS_ROOT),
    ("effective user ID of staprun", "SystemTap needs root privileges", AS_ROOT),
    ("Checking \"", "the kernel's headers are missing", HEADERS),
    ("Key was rejected", "the kernel loads only signed modules", SIGN),
    ("key not available", "the kernel loads only signed modules", SIGN),
    (
        "Invalid module format",
        "the module is for another kernel",
        "build it against this one's headers",
    ),
    (
        "Couldn't insert module",
        "the kernel refused the module",
        "see dmesg, and xprof doctor --backend systemtap",
    ),
    ("Array overflow", "one of the script's tables is full", ""),
    ("Skipped too many probes", "SystemTap skipped too many probes, whose tables were busy", LESS),
    ("probe overhead", "SystemTap stopped because its probes overloaded a CPU", LESS),
    ("MAXACTION exceeded", "a probe had too much to do", "report this"),
    (
        "inode-offset",
        "a program could not be probed",
        "run it from a file system other than overlayfs",
    ),
    ("registration error", "the kernel refused a probe", "see dmesg, or use --backend ebpf"),
    ("return probes not available", NO_MAP, MAP),
    ("kprobe.function(", NO_MAP, MAP),
    (
        ").function(",
        "SystemTap found no such function",
        "give the symbol of a function in the executable, as nm shows it",
    ),
    (
        "kernel.trace(",
        "this SystemTap finds no tracepoints in the kernel, and may be too old for it",
        NEWER,
    ),
];
const NO_MAP: &str = "SystemTap lacks the kernel's list of functions";
const MAP: &str = "install the real System.map, or build the module with xprof module";

#[derive(Default)]
pub struct Complaints {
    skipped: u64,
    unsent: u64,
    others: VecDeque<String>,
}

pub fn is_complaint(line: &str) -> bool {
    STARTS.iter().any(|start| line.trim_start().starts_with(start))
}

fn number_after(text: &str, words: &str) -> Option<u64> {
    text.split_once(words)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

impl Complaints {
    pub fn hear(&mut self, line: &str) {
        let text = line.trim();
        let is_timing = text.starts_with("Pass ") && !text.contains("failed");
        if let Some(count) = number_after(text, "skipped probes: ") {
            self.skipped = self.skipped.max(count);
        } else if let Some(count) = number_after(text, "There were ") {
            self.unsent = self.unsent.max(count);
        } else if !text.is_empty() && !is_timing && !HARMLESS.iter().any(|it| text.contains(it)) {
            // The first words name the fault, and the last the step that failed.
            if self.others.len() == MOST_KEPT {
                self.others.remove(MOST_KEPT / 2);
            }
            self.others.push_back(text.chars().take(LONGEST_KEPT).collect());
        }
    }

    pub fn lost(&self) -> u64 {
        self.skipped.saturating_add(self.unsent)
    }

    fn said(&self, part: &str) -> Option<&String> {
        self.others.iter().find(|said| said.contains(part))
    }

    /// SystemTap only warns of this, and runs on.
    pub fn lacks_a_probe(&self) -> bool {
        self.said("registration error").is_some()
    }

    pub fn failure(&self) -> Option<Failure> {
        if self.said("Pass 4: compilation failed").is_some() {
            let said = self.said("error").map_or("", String::as_str);
            let cause =
                "the module does not compile, so this SystemTap may be too old for the kernel";
            return Some(Failure::new(format!("{cause}: {said}"), NEWER));
        }
        // A probe's source is quoted with any fault in it.
        let applies = |part: &str| !part.ends_with('(') || self.said("no match").is_some();
        let known =
            KNOWN.iter().filter(|known| applies(known.0)).find_map(|&(part, cause, fix)| {
                let limits = || {
                    format!(
                        "narrow the target to at most {MOST_THREADS} threads; accept-latency holds \
                     {MOST_QUEUED} queued connections on 4096 listeners"
                    )
                };
                let fix = if fix.is_empty() { limits() } else { fix.into() };
                Some(Failure::new(
                    format!("{cause}: {}", self.said(part)?.trim_start_matches("source: ")),
                    fix,
                ))
            });
        known.or_else(|| {
            let said =
                self.others.iter().find(|said| !PRELUDES.iter().any(|it| said.starts_with(it)))?;
            let fix = "see xprof doctor --backend systemtap";
            Some(Failure::new(format!("SystemTap failed: {said}"), fix))
        })
    }

    pub fn add_to(&self, profile: &mut ProfileBuilder) {
        profile.lose(LossKind::DroppedRecords, self.lost(), Nanos::ZERO);
        if self.skipped > 0 {
            profile.notice("SystemTap skipped probes, so totals are too low or too high.");
        }
        self.others.iter().for_each(|said| profile.notice(format!("SystemTap said: {said}")));
    }
}
