//! The builds of Python and Java that cases run their workloads on.

use std::path::{Path, PathBuf};

use crate::sandbox::{target_folder, workloads_folder};
use crate::suite::note;
use crate::{Process, Sandbox, is_emulated};

pub struct Runtime {
    pub program: PathBuf,
    /// The options that lead it to its workload.
    workload: Vec<String>,
}

fn wants_all() -> bool {
    std::env::var_os("XPROF_TEST_ALL_VERSIONS").is_some()
}

/// The oldest and the newest, unless all are wanted. A guest has time for only the newest.
fn chosen<'a>(all: &[&'a str]) -> Vec<&'a str> {
    match all {
        [.., newest] if is_emulated() => vec![newest],
        [oldest, .., newest] if !wants_all() => vec![oldest, newest],
        _ => all.into(),
    }
}

/// With XPROF_TEST_ALL_VERSIONS, the `program` of each folder in `parent` whose name has one of the `versions`.
fn others(parent: &Path, versions: &[&str], program: &str) -> Vec<PathBuf> {
    let folders = std::fs::read_dir(parent).into_iter().flatten().flatten().filter(|_| wants_all());
    let is_wanted = |name: &str| {
        versions
            .iter()
            .any(|it| name.starts_with(&format!("{it}.")) || name.contains(&format!("-{it}-")))
    };
    folders
        .filter(|it| is_wanted(&it.file_name().to_string_lossy()))
        .map(|it| it.path().join(program))
        .collect()
}

/// conda-forge's, and the system's, which on Debian is static and stripped. Among all are pyenv's, which are shared.
pub fn pythons() -> Vec<Runtime> {
    const VERSIONS: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];
    let pyenv = std::env::home_dir().unwrap_or_default().join(".pyenv/versions");
    let more = others(&pyenv, &VERSIONS, "bin/python")
        .into_iter()
        .chain((!is_emulated()).then(|| "/usr/bin/python3".into()));
    chosen(&VERSIONS).into_iter().map(Runtime::python).chain(more.map(Runtime::python_at)).collect()
}

/// conda-forge's, or on arm64 Debian's. Among all are the system's.
pub fn javas() -> Vec<Runtime> {
    const VERSIONS: &[&str] =
        if cfg!(target_arch = "aarch64") { &["17"] } else { &["11", "17", "21", "25"] };
    let cached = |version| target_folder().join(format!("guests/java-{version}/lib/jvm/bin/java"));
    let all = chosen(VERSIONS).into_iter().map(cached).chain(others(
        Path::new("/usr/lib/jvm"),
        VERSIONS,
        "bin/java",
    ));
    let workload = ["-XX:-UsePerfData", "-cp", workloads_folder().to_str().unwrap(), "Service"]
        .map(String::from);
    all.map(|program| Runtime { program, workload: workload.to_vec() }).collect()
}

pub fn py_spy_path() -> PathBuf {
    target_folder().join("guests/py-spy/bin/py-spy")
}

impl Runtime {
    pub fn python(version: &str) -> Self {
        Self::python_at(target_folder().join(format!("guests/python-{version}/bin/python")))
    }

    fn python_at(program: PathBuf) -> Self {
        Self {
            program,
            workload: vec![
                concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/python/service.py").into(),
            ],
        }
    }

    pub fn is_installed(&self) -> bool {
        self.program.exists()
    }

    /// The command of its workload. A failure's output then tells which build it was.
    pub fn words<'a>(&'a self, options: &[&'a str], mode: &'a str) -> Vec<&'a str> {
        let program = self.program.to_str().unwrap();
        note(&format!("{program} {options:?}"));
        let workload = self.workload.iter().map(String::as_str);
        [program].into_iter().chain(options.iter().copied()).chain(workload).chain([mode]).collect()
    }

    pub fn ready(&self, sandbox: &Sandbox, options: &[&str], mode: &str) -> Process {
        sandbox.ready(&self.words(options, mode))
    }
}
