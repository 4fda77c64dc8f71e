//! A test's own folder, programs and cgroup.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use tempfile::TempDir;

use crate::process::FORKS;
use crate::{Process, Truth, await_that, backend, is_emulated};

pub const NOBODY: u32 = 65534;

/// Test binaries lie in TARGET/PROFILE/deps.
fn profile_folder() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
}

pub(crate) fn target_folder() -> PathBuf {
    profile_folder().parent().unwrap().into()
}

pub(crate) fn workloads_folder() -> PathBuf {
    target_folder().join("tmp/workloads")
}

pub fn nginx_path() -> PathBuf {
    target_folder().join("guests/nginx/usr/sbin/nginx")
}

pub fn debuginfod_path() -> PathBuf {
    target_folder().join("guests/debuginfod/usr/bin/debuginfod")
}

pub(crate) fn cgroup_mount() -> Option<PathBuf> {
    let usual = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(PathBuf::from);
    usual.into_iter().find(|mount| mount.join("cgroup.subtree_control").exists())
}

/// The folder in which a new cgroup has the controller, and whether that is of version 2.
pub(crate) fn controller_mount(controller: &str) -> Option<(PathBuf, bool)> {
    let has_it = |mount: &PathBuf| {
        let control = mount.join("cgroup.subtree_control");
        // A guest is the test's to change.
        _ = is_emulated().then(|| fs::write(&control, format!("+{controller}")));
        fs::read_to_string(control).is_ok_and(|it| it.split_whitespace().any(|it| it == controller))
    };
    // Below our own, whose limit must go on holding.
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own =
        memberships.lines().find_map(|line| Some(line.split_once(&format!(":{controller}:/"))?.1));
    let version_1 = own
        .map(|own| Path::new("/sys/fs/cgroup").join(controller).join(own))
        .filter(|it| it.is_dir());
    cgroup_mount()
        .filter(has_it)
        .map(|mount| (mount, true))
        .or(version_1.map(|mount| (mount, false)))
}

fn unique_name() -> String {
    static LAST: AtomicU32 = AtomicU32::new(0);
    format!("xp{:x}-{}", std::process::id(), LAST.fetch_add(1, Ordering::Relaxed))
}

/// Every process of a test starts in this folder, which any user may write to.
pub struct Sandbox(TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("xprof-test-").tempdir().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() && std::env::var_os("XPROF_TEST_KEEP").is_some() {
            self.0.disable_cleanup(true);
            eprintln!("kept {}", self.0.path().display());
        }
    }
}

/// A copy of a program that no other process shares a name or a file with. It derefs to its path.
pub struct Program {
    pub name: String,
    path: String,
}

impl Program {
    /// What its unnamed frames begin with.
    pub fn file_name(&self) -> String {
        fs::canonicalize(&self.path).unwrap().file_name().unwrap().to_str().unwrap().into()
    }
}

impl Deref for Program {
    type Target = str;
    fn deref(&self) -> &str {
        &self.path
    }
}

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The names in the folder, sorted.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    pub fn unique_name(&self) -> String {
        unique_name()
    }

    pub fn write_program(&self, name: &str, bytes: impl AsRef<[u8]>) -> Program {
        let path = self.path(name);
        FORKS.lock().map(|_held| fs::write(&path, bytes)).unwrap().unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        Program { name: name.into(), path: path.to_str().unwrap().into() }
    }

    pub fn copy_as(&self, original: &Path, name: &str) -> Program {
        let bytes = fs::read(original).unwrap_or_else(|error| panic!("{original:?}: {error}"));
        self.write_program(name, bytes)
    }

    /// SystemTap knows files by their paths, and would compile for every copy. It runs in guests,
    /// where no stranger shares a file, so there a link gives the process its name.
    pub fn stand_in(&self, original: &Path, name: &str) -> Program {
        if backend() != "systemtap" {
            return self.copy_as(original, name);
        }
        std::os::unix::fs::symlink(original, self.path(name)).unwrap();
        Program { name: name.into(), path: self.path(name).to_str().unwrap().into() }
    }

    pub fn copy(&self, original: impl AsRef<Path>) -> Program {
        self.stand_in(original.as_ref(), &unique_name())
    }

    /// The programs that most cases run. With the same ones each time, few modules are compiled.
    pub fn unwind_options(&self) -> Vec<String> {
        let workloads = [
            "chain",
            "chain-debug",
            "chain-stripped",
            "loader",
            "apple.so",
            "pear.so",
            "storm",
            "chain-lld",
            "chain-no-pie",
            "chain-static",
            "chain-static-pie",
            "edges",
            "kernel_locks",
            "locks",
            "mixed",
            "paths",
            "portable",
            "queues",
            "shapes",
            "states",
        ];
        let system = [
            "/bin/cat",
            "/bin/echo",
            "/bin/sh",
            "/usr/bin/taskset",
            "/usr/bin/printf",
            "/bin/sleep",
            "/usr/bin/find",
        ]
        .map(PathBuf::from);
        let all = workloads.map(|name| self.built(name)).into_iter().chain(system);
        all.map(|path| format!("--unwind={}", path.display())).collect()
    }

    pub fn built(&self, workload: &str) -> PathBuf {
        let by_cargo = profile_folder().join(workload);
        if by_cargo.is_file() { by_cargo } else { workloads_folder().join(workload) }
    }

    /// Puts musl's loader where the workloads look for it, under the name that it has on Alpine.
    pub fn install_musl(&self) {
        self.copy_as(
            &self.built("ld-musl.so"),
            &format!("ld-musl-{}.so.1", std::env::consts::ARCH),
        );
    }

    pub fn workload(&self, name: &str) -> Program {
        self.copy(self.built(name))
    }

    pub fn xprof_path(&self) -> String {
        let path = profile_folder().join("xprof");
        assert!(path.exists(), "{path:?} has not been built: use scripts/test");
        path.to_str().unwrap().into()
    }

    /// A folder on the build folder's disk.
    pub fn disk(&self) -> TempDir {
        tempfile::tempdir_in(target_folder()).unwrap()
    }

    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.0.path()).env("TMPDIR", self.0.path());
        command.env_remove("SUDO_UID").env_remove("SUDO_GID").env("TERM", "xterm");
        command.env_remove("DEBUGINFOD_URLS");
        command
    }

    pub fn spawn(&self, words: &[&str]) -> Process {
        Process::spawn(self.command(words))
    }

    /// Runs a program that must succeed, and gives its stdout.
    pub fn run(&self, words: &[&str]) -> String {
        self.spawn(words).finish().expect_status(0).stdout
    }

    /// Runs a workload, and adds `process most` to what it told: the most that it can have lasted.
    pub fn run_timed(&self, words: &[&str]) -> Truth {
        let start = Instant::now();
        let told = self.run(words);
        Truth(format!("{told}process most {}\n", start.elapsed().as_nanos()))
    }

    /// A command to run xprof through, so that it finds no debug files. The C library's go with them.
    pub const WITHOUT_DEBUG_FILES: [&str; 6] = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs none /usr/lib/debug && exec "$@""#,
        "-",
    ];

    /// Likewise, so that it finds no tracefs and lacks the capability to mount one.
    pub const WITHOUT_TRACEFS: [&str; 6] = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs none /sys/kernel/tracing && exec setpriv --bounding-set -sys_admin "$@""#,
        "-",
    ];

    /// Likewise, so that eBPF cannot serve.
    pub const WITHOUT_BTF: [&str; 6] = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs none /sys/kernel/btf && exec "$@""#,
        "-",
    ];

    /// Starts a workload, and returns once it has said `stuck`, and sleeps.
    pub fn stuck(&self, words: &[&str]) -> Process {
        let process = self.spawn(words);
        process.await_stdout("stuck");
        crate::await_asleep(&process.pid());
        process
    }

    /// Starts a workload, and returns once it is waiting for `go`.
    pub fn ready(&self, words: &[&str]) -> Process {
        let process = self.spawn(words);
        process.await_stdout("ready");
        process
    }
}

pub(crate) const OLD_FREEZER: &str = "/sys/fs/cgroup/freezer";

/// A new, empty cgroup. Declare it before the processes in it, so that they end first.
pub struct Cgroup {
    pub folder: String,
}

impl Cgroup {
    pub fn create() -> Self {
        Self::at(cgroup_mount().unwrap().join(unique_name()))
    }

    pub fn of_old_freezer() -> Self {
        Self::at(Path::new(OLD_FREEZER).join(unique_name()))
    }

    pub fn with_memory(megabytes: u64) -> Self {
        let (mount, is_version_2) = controller_mount("memory").unwrap();
        let cgroup = Self::at(mount.join(unique_name()));
        cgroup.write(
            if is_version_2 { "memory.max" } else { "memory.limit_in_bytes" },
            &(megabytes << 20).to_string(),
        );
        cgroup
    }

    /// So many microseconds in each 100 ms.
    pub fn with_quota(microseconds: u64) -> Self {
        let (mount, is_version_2) = controller_mount("cpu").unwrap();
        let cgroup = Self::at(mount.join(unique_name()));
        cgroup.write(
            if is_version_2 { "cpu.max" } else { "cpu.cfs_quota_us" },
            &microseconds.to_string(),
        );
        cgroup
    }

    /// In nanoseconds.
    pub fn throttled(&self) -> f64 {
        let counts = Truth(fs::read_to_string(Path::new(&self.folder).join("cpu.stat")).unwrap());
        counts
            .all("throttled_time")
            .first()
            .copied()
            .unwrap_or_else(|| 1000.0 * counts.sum("throttled_usec"))
    }

    pub fn child(&self, name: &str) -> Self {
        Self::at(Path::new(&self.folder).join(name))
    }

    fn at(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        Self { folder: folder.to_str().unwrap().into() }
    }

    /// As /proc/PID/cgroup spells it.
    pub fn name(&self) -> &str {
        self.folder.strip_prefix(cgroup_mount().unwrap().to_str().unwrap()).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(Path::new(&self.folder).join(file), text).unwrap();
    }

    pub fn freeze(&self) {
        self.write("cgroup.freeze", "1");
        let events = Path::new(&self.folder).join("cgroup.events");
        await_that("it is frozen", || fs::read_to_string(&events).unwrap().contains("frozen 1"));
    }

    pub fn take(&self, process: &Process) {
        self.write("cgroup.procs", &process.pid());
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}
