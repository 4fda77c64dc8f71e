//! Binary captures, as the text that their own tools make of them: CTF by babeltrace2, and perf.data by perf.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use xprof_core::{Failure, Profile};

pub const PERF_MAGIC: &[u8] = b"PERFILE2";
const MOST_QUOTED_BYTES: u64 = 64 << 10;

type Outcome = Result<(Profile, Option<Failure>), Failure>;

pub struct Converter {
    program: &'static str,
    /// The capture's path follows them.
    arguments: &'static [&'static str],
    /// What the capture is taken for.
    what: &'static str,
    if_missing: &'static str,
    if_refused: &'static str,
}

const BABELTRACE: Converter = Converter {
    program: "babeltrace2",
    arguments: &["--clock-seconds", "--no-delta", "--color=never"],
    what: "a folder without recordings, so perhaps a CTF trace",
    if_missing: "install babeltrace2, or give the text that it prints elsewhere; for other files, name them",
    if_refused: "a folder must hold recordings named *.json, or a CTF trace with its metadata file; for other files, name them",
};

const PERF: Converter = Converter {
    program: "perf",
    arguments: &["script", "--ns", "--show-lost-events", "--show-switch-events", "-i"],
    what: "perf's binary data",
    if_missing: "install perf, or give the text that perf script prints on the machine that recorded it",
    if_refused: "run perf script -i FILE as the file's owner, on the machine that recorded it, and give its text",
};

/// None for a file that xprof reads itself. `perf record --threads` makes a folder.
pub fn converter_for(path: &Path) -> Option<Converter> {
    let is_perfs = |file: &Path| {
        let mut magic = [0; PERF_MAGIC.len()];
        file.is_file()
            && File::open(file).and_then(|mut it| it.read_exact(&mut magic)).is_ok()
            && magic == PERF_MAGIC
    };
    if is_perfs(path) || is_perfs(&path.join("data")) {
        return Some(PERF);
    }
    path.is_dir().then_some(BABELTRACE)
}

/// babeltrace2's warnings of discarded events follow the events, for the reader to count.
struct Warnings<'a>(&'a File, Option<io::Cursor<Vec<u8>>>);

impl Read for Warnings<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let warnings = self.1.get_or_insert_with(|| {
            let lines =
                said(self.0, u64::MAX).into_iter().filter(|line| line.starts_with("WARNING"));
            io::Cursor::new(lines.map(|line| line + "\n").collect::<String>().into_bytes())
        });
        warnings.read(buffer)
    }
}

fn said(mut errors: &File, most_bytes: u64) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = errors.rewind().and_then(|()| errors.take(most_bytes).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).lines().map(Into::into).collect()
}

pub fn through(
    converter: &Converter,
    path: &Path,
    read: impl FnOnce(&mut dyn Read) -> Outcome,
) -> Outcome {
    let (Converter { program, arguments, what, if_missing, if_refused }, name) =
        (converter, path.display());
    let cannot_run = |error: io::Error| {
        Failure::new(
            format!("{name} is {what}, and {program}, which reads that, cannot be run: {error}"),
            *if_missing,
        )
    };
    let errors = tempfile::tempfile().map_err(cannot_run)?;
    let mut command = Command::new(program);
    // With a folder before it, no name is taken for an option or an address.
    command.args(*arguments).arg(Path::new(".").join(path));
    command.env("BABELTRACE_TERM_COLOR", "never").stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child =
        command.stderr(errors.try_clone().map_err(cannot_run)?).spawn().map_err(cannot_run)?;
    let text = child.stdout.take().ok_or_else(|| cannot_run(io::ErrorKind::BrokenPipe.into()))?;
    let mut text = text.chain(Warnings(&errors, None));
    let outcome = read(&mut text);
    let has_ended = text.get_ref().1.1.is_some();
    if !has_ended {
        let _ = child.kill();
    }
    if child.wait().is_ok_and(|status| status.success()) || !has_ended {
        return outcome;
    }
    let last = said(&errors, MOST_QUOTED_BYTES).into_iter().rfind(|line| !line.trim().is_empty());
    let failure = Failure::new(
        format!("{program} cannot read {name}: {}", last.unwrap_or_default().trim()),
        *if_refused,
    );
    outcome.map(|(profile, _)| (profile, Some(failure.clone()))).map_err(|_| failure)
}
