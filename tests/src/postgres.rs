//! A PostgreSQL server of the test's own, on a unix socket in its folder.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use crate::sandbox::target_folder;
use crate::{NOBODY, Process, Program, Sandbox};

#[derive(Clone, Copy, Debug)]
pub enum Release {
    /// The distribution's package: version 15 on Debian 12.
    Debian,
    /// Version 18.
    CondaForge,
}

impl Release {
    fn prefix(self) -> Option<PathBuf> {
        let prefixes: Vec<PathBuf> = match self {
            Self::Debian => fs::read_dir("/usr/lib/postgresql")
                .ok()?
                .flatten()
                .map(|version| version.path())
                .collect(),
            Self::CondaForge => vec![target_folder().join("postgres-18")],
        };
        prefixes.into_iter().filter(|prefix| prefix.join("bin/initdb").exists()).min()
    }

    pub(crate) fn is_installed(self) -> bool {
        self.prefix().is_some()
    }
}

pub struct Postgres<'a> {
    sandbox: &'a Sandbox,
    prefix: PathBuf,
    /// A copy of `postgres` that only this server runs. It is not on PATH.
    pub program: Program,
    server: Option<Process>,
}

impl<'a> Postgres<'a> {
    /// Makes the cluster, and the copy.
    pub fn prepare(sandbox: &'a Sandbox, release: Release) -> Self {
        let mut prefix = release.prefix().unwrap();
        let folder = if let Release::CondaForge = release {
            // The server's user may have no way into the build folder.
            sandbox.run(&[
                "sh",
                "-c",
                r#"cp -al "$0" conda 2>/dev/null || { rm -rf conda; cp -a "$0" conda; }"#,
                prefix.to_str().unwrap(),
            ]);
            prefix = sandbox.path("conda");
            "conda/bin/"
        } else {
            ""
        };
        let name = sandbox.unique_name();
        let mut program =
            sandbox.stand_in(&prefix.join("bin/postgres"), &format!("{folder}{name}"));
        program.name = name;
        let this = Self { sandbox, prefix, program, server: None };
        this.run("initdb", &["--no-sync", "-A", "trust", "data"]);
        this
    }

    pub fn launch(&mut self, settings: &[&str]) {
        let socket = self.sandbox.path("").display().to_string();
        let mut arguments =
            vec!["-D", "data", "-k", &socket, "-c", "listen_addresses=", "-c", "autovacuum=off"];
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
        let mut command = self.sandbox.command(&[self.prefix.join("bin").join(tool)]);
        command.args(arguments).uid(NOBODY).gid(NOBODY).env("LC_ALL", "C").env("TZ", "GMT");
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

    /// Returns once some backend has this wait event.
    pub fn await_event(&self, event: &str) {
        let wait = format!(
            "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = '{event}') LOOP \
             PERFORM pg_stat_clear_snapshot(), pg_sleep(0.02); END LOOP; END $$"
        );
        self.run("psql", &["-Xc", &wait]);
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
