//! From a file that the user names to a profile, by whichever reader knows its content.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read};
use std::path::Path;

use xprof_core::{Failure, Profile};
use xprof_formats::{Input, recording};
use xprof_import::{KNOWN, Kind, Options};
use xprof_names::KernelSymbols;

use super::converter::{self, PERF_MAGIC, converter_for};
use crate::message;

/// More than any kernel's list takes.
const LARGEST_KALLSYMS: u64 = 256 << 20;
/// The first bytes of files that are near misses, what they are, and the fix.
const UNREAD: [(&[u8], &str, &str); 6] = [
    (
        PERF_MAGIC,
        "is perf's binary data, piped or packed",
        "name the plain file, or: perf script -i FILE | xprof report -",
    ),
    (
        b"\x17\x08\x44tracing",
        "is trace-cmd's binary data",
        "trace-cmd report -i FILE | xprof report -",
    ),
    (b"\xc1\x1f\xfc\xc1", "is one stream of a CTF trace", "name the trace's folder"),
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd", "zstdcat FILE | xprof report -"),
    (b"\xfd7zXZ", "is compressed with xz", "xzcat FILE | xprof report -"),
    (b"BZh9", "is compressed with bzip2", "bzcat FILE | xprof report -"),
];
/// Other tools' JSON: a key that it has near its start, whose it is, and the fix.
const OTHER_JSON: [(&str, &str, &str); 5] = [
    (
        "speedscope.app",
        "speedscope's",
        "export folded text or pprof from the profiler; if that is xprof, give its recording",
    ),
    (
        "\"traceEvents\"",
        "the trace events of Chrome or Perfetto",
        "open it in Perfetto; if xprof wrote it, give the recording",
    ),
    ("\"attached_probes\"", "bpftrace's", "run bpftrace without -f json"),
    ("\"callFrame\"", "V8's .cpuprofile", "convert it to folded text or pprof"),
    (
        "\"preprocessedProfileVersion\"",
        "the Firefox Profiler's",
        "record with perf, and give perf.data",
    ),
];

pub struct Capture {
    /// For messages.
    pub name: String,
    pub profile: Profile,
    /// Why it is not whole, if it is not. The command then writes its report, and fails.
    pub flaw: Option<Failure>,
}

fn open(path: &Path) -> Result<File, Failure> {
    File::open(path).map_err(|error| {
        let cause = format!("cannot open {}: {error}", path.display());
        Failure::new(cause, "check the path and its permissions")
    })
}

pub fn kallsyms(path: &Path) -> Result<KernelSymbols, Failure> {
    let name = path.display().to_string();
    let text = Input::open(open(path)?, &name)?.into_text().take(LARGEST_KALLSYMS);
    Some(KernelSymbols::parse(BufReader::new(text))).filter(|it| !it.is_empty()).ok_or_else(|| {
        let fix = "copy /proc/kallsyms as root, during the boot that was traced: others read zeros";
        Failure::new(format!("{name} has no kernel symbol with an address"), fix)
    })
}

fn unknown(start: &[u8], name: &str) -> Failure {
    let (what, fix) = match UNREAD.iter().find(|it| start.starts_with(it.0)) {
        Some(&(_, what, fix)) => (what, fix.into()),
        None if start.trim_ascii().is_empty() => (
            "is empty",
            format!(
                "if a tracer wrote it, that caught nothing or has not ended; otherwise give one of {KNOWN}"
            ),
        ),
        None => ("is in no format that xprof reads", format!("give one of {KNOWN}")),
    };
    Failure::new(format!("{name} {what}"), fix)
}

fn foreign_json(start: &[u8], name: &str) -> Failure {
    let text = String::from_utf8_lossy(start);
    match OTHER_JSON.iter().find(|it| text.contains(it.0)) {
        Some((_, whose, fix)) => {
            Failure::new(format!("{name} is JSON that xprof does not read: {whose}"), *fix)
        }
        None => Failure {
            cause: format!("{name} is JSON, but not an xprof recording"),
            ..unknown(start, name)
        },
    }
}

/// Of xprof's own, where the options for other tools' captures have no part.
fn narrowed(profile: Profile, name: &str, options: &Options) -> Result<Profile, Failure> {
    let given = [
        ("--event", options.event.is_some()),
        ("--input-unit", options.unit.is_some()),
        ("--kallsyms", options.kallsyms.is_some()),
    ];
    for (option, _) in given.into_iter().filter(|option| option.1) {
        message::line(&format!("note: {option} does not apply to {name}, which is xprof's own."));
    }
    match options.range {
        Some(range) => {
            xprof_analysis::during(&profile, range).map_err(|failure| failure.about(name))
        }
        None => Ok(profile),
    }
}

fn read(
    input: impl Read,
    name: &str,
    options: &Options,
) -> Result<(Profile, Option<Failure>), Failure> {
    let input = Input::open(input, name)?;
    let start = input.start().to_owned();
    let (profile, flaw) = if xprof_dtrace::recognises(&start) {
        xprof_dtrace::read(input.into_text(), name)?
    } else if xprof_systemtap::recognises(&start) {
        xprof_systemtap::read(input.into_text(), name)?
    } else if recording::recognises(&start) {
        (recording::read(input, name)?.ok_or_else(|| foreign_json(&start, name))?, None)
    } else if let Some(failure) = xprof_import::declined(&start) {
        return Err(failure.about(name));
    } else if let Some(kind) = Kind::of(&start) {
        return match kind {
            Kind::Pprof => xprof_import::read(kind, &start, input.into_bounded(), name, options),
            _ => xprof_import::read(kind, &start, input.into_text(), name, options),
        };
    } else if xprof_dtrace::recognises_refusal(&start) {
        xprof_dtrace::read(input.into_text(), name)?
    } else if xprof_systemtap::recognises_refusal(&start) {
        xprof_systemtap::read(input.into_text(), name)?
    } else {
        return Err(unknown(&start, name));
    };
    Ok((narrowed(profile, name, options)?, flaw))
}

pub fn load(path: &Path, options: &Options) -> Result<Capture, Failure> {
    let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
    let (profile, flaw) = match path == "-" {
        true if io::stdin().is_terminal() => {
            let fix = "pipe a capture in, or name its file";
            return Err(Failure::new("standard input is a terminal", fix));
        }
        true => read(io::stdin(), &name, options)?,
        false => match converter_for(path) {
            Some(tool) => converter::through(&tool, path, |text| read(text, &name, options))?,
            None => read(open(path)?, &name, options)?,
        },
    };
    if options.blame && !profile.run.detail.blame {
        message::line(&format!(
            "note: {name} does not say who ended its waits, which --blame needs."
        ));
    }
    Ok(Capture { name, profile, flaw })
}
