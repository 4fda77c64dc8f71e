//! A CTF folder, as the text that babeltrace2 makes of it.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use xprof_core::{Failure, Profile};

const PROGRAM: &str = "babeltrace2";
const MOST_QUOTED_BYTES: u64 = 64 << 10;

type Outcome = Result<(Profile, Option<Failure>), Failure>;

/// Its warnings of discarded events follow the events, for the reader to count.
struct Warnings<'a>(&'a std::fs::File, Option<io::Cursor<Vec<u8>>>);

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

fn said(mut errors: &std::fs::File, most_bytes: u64) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = errors.rewind().and_then(|()| errors.take(most_bytes).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).lines().map(Into::into).collect()
}

pub fn through_babeltrace(folder: &Path, read: impl FnOnce(&mut dyn Read) -> Outcome) -> Outcome {
    let name = folder.display();
    let cannot_run = |error: io::Error| {
        Failure::new(
            format!(
                "{name} is a folder without recordings, and {PROGRAM}, which reads CTF traces, cannot be run: {error}"
            ),
            "install babeltrace2, or give the text that it prints elsewhere; for other files, name them",
        )
    };
    let errors = tempfile::tempfile().map_err(cannot_run)?;
    let mut command = Command::new(PROGRAM);
    // With a folder before it, no name is taken for an option or an address.
    command
        .args(["--clock-seconds", "--no-delta", "--color=never"])
        .arg(Path::new(".").join(folder));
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
        format!("{PROGRAM} cannot read {name}: {}", last.unwrap_or_default().trim()),
        "a folder must hold recordings named *.json, or a CTF trace with its metadata file; for other files, name them",
    );
    outcome.map(|(profile, _)| (profile, Some(failure.clone()))).map_err(|_| failure)
}
