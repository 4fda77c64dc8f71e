//! Has stap compile a script. stap keeps what it has compiled, so the same module comes quickly.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use xprof_core::Failure;
use xprof_host::signals;
use xprof_script_driver::{Ending, Event, Tracer, cannot_run};

use super::files::Files;
use super::headers;
use crate::complaints::Complaints;
use crate::script;

const PATIENCE: Duration = Duration::from_secs(3600);
const STEP: Duration = Duration::from_millis(50);
const TELL_EVERY: Duration = Duration::from_secs(10);
const PASSES: [&str; 4] = ["parsing", "finding probes", "reading unwind data", "compiling C"];

pub fn compile(
    stap: &Path,
    headers: &Path,
    script: &str,
    files: &Files,
    progress: fn(&str),
) -> Result<Vec<u8>, Failure> {
    let mut command = Command::new(stap);
    headers::give(headers, &mut command)?;
    command
        .args(["-v", "-p4"])
        .args(script::flags())
        .args(files.may_add_libraries.then_some("--ldd"));
    command.args(files.all.iter().flat_map(|file| ["-d".as_ref(), file.as_path()]));
    let mut compiler = Tracer::start(command, script, PATIENCE).map_err(cannot_run(stap))?;
    progress(
        "compiling a SystemTap module, which takes about a minute unless it has been done before",
    );
    let (started, mut told) = (Instant::now(), 0);
    let (mut complaints, mut pass, mut made) = (Complaints::default(), 0, PathBuf::new());
    let ending = loop {
        match compiler.next(STEP) {
            Event::Stdout(line) => made = line.trim_end().into(),
            Event::Stderr(line) => {
                let done = |at: &usize| line.starts_with(&format!("Pass {at}:"));
                pass = (1..PASSES.len()).find(done).unwrap_or(pass);
                complaints.hear(&line);
            }
            Event::Ended(ending) => break ending,
            Event::Quiet => {}
        }
        if signals::stop_requested().is_some() {
            let cause = "interrupted while compiling, so nothing was traced";
            return Err(Failure::new(
                cause,
                "wait for it, or build ahead of time with xprof module",
            ));
        }
        if started.elapsed() >= TELL_EVERY * (told + 1) {
            told += 1;
            let seconds = started.elapsed().as_secs();
            progress(&format!(
                "{seconds} s: {}, step {} of {}",
                PASSES[pass],
                pass + 1,
                PASSES.len()
            ));
        }
    };
    let unexplained = |why: String| Failure::new(why, "see xprof doctor --backend systemtap");
    match ending {
        Ending::Exited(status) if status.success() => std::fs::read(&made).map_err(|error| {
            unexplained(format!("stap left no module at '{}': {error}", made.display()))
        }),
        Ending::Exited(status) => Err(complaints
            .failure()
            .unwrap_or_else(|| unexplained(format!("stap failed: {status}")))),
        _ => Err(unexplained("stap had not finished after an hour".into())),
    }
}
