//! The files whose unwind data goes into a module. stap adds the libraries that they link to.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xprof_core::{Failure, Pid, Target, Tid};
use xprof_host::{binary, process};
use xprof_script_capture::Selection;
use xprof_symbols::names::build_id;
use xprof_symbols::runtime_with_state;

use crate::script::Probed;

/// What running processes have mapped is taken up to this much, since compiling grows with it.
const MOST_BYTES: u64 = 512 << 20;

pub struct Files {
    pub all: BTreeSet<PathBuf>,
    /// stap finds libraries by running the dynamic loader on each file. That is not for a file that
    /// nobody named and that another user may have made.
    pub may_add_libraries: bool,
}

fn elf_at(path: &Path) -> Option<PathBuf> {
    fs::canonicalize(path).ok().filter(|path| build_id(path).is_some())
}

/// The executable itself, or the words of a script's `#!` line that name one.
fn run_by(command: &Path) -> Vec<PathBuf> {
    let found = |word: &str| xprof_script_driver::find(word);
    let Some(path) = command.to_str().and_then(found) else { return Vec::new() };
    let mut start = Vec::new();
    let _ = File::open(&path).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    match start.lines().next().and_then(|line| line.strip_prefix("#!")) {
        Some(line) => line.split_whitespace().filter_map(found).collect(),
        None => vec![path],
    }
}

fn mapped_by(pid: Pid) -> Vec<PathBuf> {
    let maps = process::maps(Tid(pid.0)).unwrap_or_default();
    let code = |line: &str| {
        let is_code = line.split(' ').nth(1)?.contains('x');
        line.find('/').filter(|_| is_code).map(|at| PathBuf::from(&line[at..]))
    };
    String::from_utf8_lossy(&maps).lines().filter_map(code).collect()
}

pub fn of(target: &Target, command: Option<&Path>, asked: &[PathBuf]) -> Result<Files, Failure> {
    let mut files = BTreeSet::new();
    for path in asked {
        files.insert(elf_at(path).ok_or_else(|| {
            let cause = format!("--unwind {}: not a readable 64-bit ELF file", path.display());
            Failure::new(cause, "give the path of a program or a shared library")
        })?);
    }
    let by_name = target.exec.iter().map(|name| String::from_utf8_lossy(name).into_owned());
    let by_name = by_name.flat_map(|name| binary::of_command(name.as_ref())).collect::<Vec<_>>();
    let named = [&target.binaries, &target.programs, &by_name].into_iter().flatten();
    let named = named.map(|binary| PathBuf::from(&binary.name));
    files
        .extend(named.chain(command.into_iter().flat_map(run_by)).filter_map(|path| elf_at(&path)));

    let running = match command {
        Some(_) => Vec::new(),
        None => Selection::here(target).among(process::all()),
    };
    let (mut seen, mut bytes) = (BTreeSet::new(), 0);
    let mut may_add_libraries = true;
    for path in running.into_iter().flat_map(|process| mapped_by(process.pid)) {
        let Some(path) = seen.insert(path.clone()).then(|| elf_at(&path)).flatten() else {
            continue;
        };
        let Ok(meta) = fs::metadata(&path) else { continue };
        if bytes + meta.len() <= MOST_BYTES && files.insert(path) {
            bytes += meta.len();
            may_add_libraries &= meta.uid() == 0;
        }
    }
    Ok(Files { all: files, may_add_libraries })
}

pub fn probed(target: &Target, files: &BTreeSet<PathBuf>) -> Probed {
    let is_server =
        |path: &&PathBuf| File::open(path).is_ok_and(|it| runtime_with_state(&it).is_some());
    Probed {
        programs: target.programs.iter().map(|program| program.name.clone()).collect(),
        servers: files.iter().filter(is_server).map(|path| path.display().to_string()).collect(),
    }
}
