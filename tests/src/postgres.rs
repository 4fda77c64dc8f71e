//! A PostgreSQL server of the test's own, on a unix socket in its folder.

use std::fs::{self, File};
use std::io::Seek;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::process::FORKS;
use crate::sandbox::target_folder;
use crate::{NOBODY, Process, Program, Sandbox};

#[derive(Clone, Copy, Debug)]
pub enum Release {
    /// The system's package: version 15 on Debian 12. On FreeBSD it must be installed.
    Packaged,
    /// Version 18.
    CondaForge,
}

impl Release {
    /// Where it is unpacked, and the folder of its programs within that.
    fn folders(self) -> Option<(PathBuf, PathBuf)> {
        let cache = target_folder().join("guests");
        let (root, programs) = match self {
            Self::Packaged if cfg!(target_os = "freebsd") => {
                let is_there =
                    ["postgres", "pgbench"].map(|it| Path::new("/usr/local/bin").join(it).exists());
                return (is_there == [true; 2]).then(|| ("/usr/local/bin".into(), PathBuf::new()));
            }
            Self::Packaged => {
                let (root, versions) = (cache.join("postgres"), Path::new("usr/lib/postgresql"));
                let version = fs::read_dir(root.join(versions)).ok()?.next()?.ok()?.file_name();
                (root, versions.join(version).join("bin"))
            }
            Self::CondaForge => (cache.join("postgres-18"), "bin".into()),
        };
        Some((fs::canonicalize(root).ok()?, programs))
    }

    pub(crate) fn is_installed(self) -> bool {
        self.folders().is_some()
    }
}

pub struct Postgres<'a> {
    sandbox: &'a Sandbox,
    tools: PathBuf,
    /// A copy of `postgres` that only this server runs. It is not on PATH.
    pub program: Program,
    server: Option<Process>,
}

impl<'a> Postgres<'a> {
    /// Makes the cluster, and the copy.
    pub fn prepare(sandbox: &'a Sandbox, release: Release) -> Self {
        let (root, programs) = release.folders().unwrap();
        // A server finds its other files by its own path, so the copy lies among links to them.
        sandbox.run(&["cp", "-Rs", root.to_str().unwrap(), "server"]);
        let (name, tools) = (sandbox.unique_name(), root.join(&programs));
        let place = format!("server/{}/{name}", programs.display());
        let mut program = sandbox.stand_in(&tools.join("postgres"), &place);
        program.name = name;
        let this = Self { sandbox, tools, program, server: None };
        this.make_cluster(release);
        this
    }

    /// An emulated initdb takes most of a minute, so later clusters are copies of the first.
    fn make_cluster(&self, release: Release) {
        static ARCHIVES: [Mutex<Option<File>>; 2] = [const { Mutex::new(None) }; 2];
        let mut archive = ARCHIVES[release as usize].lock().unwrap();
        let mut tar = self.sandbox.command(&["tar", "-f", "-"]);
        if let Some(file) = archive.as_mut() {
            file.rewind().unwrap();
            tar.arg("-xp").stdin(file.try_clone().unwrap());
        } else {
            self.run("initdb", &["--no-sync", "-A", "trust", "data"]);
            let file = archive.insert(tempfile::tempfile().unwrap());
            tar.args(["-c", "data"]).stdout(file.try_clone().unwrap());
        }
        let started = FORKS.lock().map(|_held| tar.spawn()).unwrap();
        assert!(started.unwrap().wait().unwrap().success());
    }

    pub fn launch(&mut self, settings: &[&str]) {
        let socket = self.sandbox.path("").display().to_string();
        let mut arguments =
            vec!["-D", "data", "-k", &socket, "-c", "listen_addresses=", "-c", "autovacuum=off"];
        // A backend that waits for a lock would wake after a second, and run to look for a deadlock.
        arguments.extend(["-c", "deadlock_timeout=1h"]);
        arguments.extend(settings.iter().flat_map(|setting| ["-c", setting]));
        let server = self.spawn(&self.program, &arguments);
        server.await_stderr("ready to accept connections");
        self.server = Some(server);
    }

    pub fn start(sandbox: &'a Sandbox, release: Release, settings: &[&str]) -> Self {
        let mut this = Self::prepare(sandbox, release);
        this.launch(settings);
        this
    }

    pub fn pid(&self) -> String {
        self.server.as_ref().unwrap().pid()
    }

    pub fn spawn(&self, tool: &str, arguments: &[&str]) -> Process {
        // PostgreSQL refuses to run as root, and the cache may be in a home that others cannot enter.
        let user = format!(
            "setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --securebits=+no_setuid_fixup \
             --inh-caps=+dac_read_search --ambient-caps=+dac_read_search"
        );
        let mut command = self.sandbox.command(&Vec::from_iter(user.split(' ')));
        if cfg!(target_os = "freebsd") {
            command = self.sandbox.command(&["env"]);
            command.uid(NOBODY).gid(NOBODY);
        }
        command.arg(self.tools.join(tool)).args(arguments).env("LC_ALL", "C").env("TZ", "GMT");
        command
            .env("PGHOST", self.sandbox.path(""))
            .env("PGDATABASE", "postgres")
            .env_remove("PGPORT");
        Process::spawn(command)
    }

    /// Runs a tool that must succeed, and gives its stdout.
    pub fn run(&self, tool: &str, arguments: &[&str]) -> String {
        self.spawn(tool, arguments).finish().expect_status(0).stdout
    }

    /// A client that takes statements on its stdin.
    pub fn session(&self, statements: &str) -> Process {
        let mut psql = self.spawn("psql", &["-XAtq", "-F", " ", "-v", "ON_ERROR_STOP=1"]);
        psql.type_in(statements);
        psql
    }

    /// Returns a backend's pid, once its row in pg_stat_activity meets the SQL `condition`.
    pub fn await_wait(&self, condition: &str) -> String {
        let wait = format!(
            "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE {condition}) LOOP \
             PERFORM pg_stat_clear_snapshot(), pg_sleep(0.02); END LOOP; END $$"
        );
        let pid = format!("SELECT pid FROM pg_stat_activity WHERE {condition} LIMIT 1");
        self.run("psql", &["-XAtq", "-c", &wait, "-c", &pid]).trim().into()
    }
}

/// Backends have process groups of their own, so the server has to end them.
impl Drop for Postgres<'_> {
    fn drop(&mut self) {
        if let Some(server) = self.server.take() {
            server.signal(libc::SIGQUIT);
            server.finish();
        }
    }
}
