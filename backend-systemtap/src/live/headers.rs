//! The kernel's headers, in the form that stap needs.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use xprof_core::Failure;
use xprof_host::{disguise, user};

use crate::complaints::HEADERS;

/// stap compiles every header of tracepoints that it finds, which takes minutes.
const TRACEPOINTS: [&str; 3] = ["lock.h", "sched.h", "task.h"];
/// stap looks these up by name alone: the first to allow return probes, and the rest for kprobes.
const FUNCTIONS: [&str; 9] = [
    "arch_uretprobe_hijack_return_addr",
    "inet_csk_accept",
    "inet_csk_complete_hashdance",
    "inet_csk_destroy_sock",
    "inet_csk_reqsk_queue_add",
    "security_sock_graft",
    "security_unix_stream_connect",
    "unix_accept",
    "unix_release_sock",
];

/// `kernel` is a release, or a folder.
pub fn find(kernel: &Path) -> Result<PathBuf, Failure> {
    let is_release = !kernel.to_string_lossy().contains('/');
    let folder = if is_release {
        Path::new("/lib/modules").join(kernel).join("build")
    } else {
        kernel.into()
    };
    fs::canonicalize(&folder).ok().filter(|found| found.join(".config").exists()).ok_or_else(|| {
        let cause =
            format!("the kernel's headers are missing: {} has no .config", folder.display());
        Failure::new(cause, HEADERS)
    })
}

/// Where the headers that all of a release's kernels share are, if they are kept apart.
fn shared_part(headers: &Path) -> Option<PathBuf> {
    let makefile = fs::read_to_string(headers.join("Makefile")).ok()?;
    let included = makefile.lines().find_map(|line| line.strip_prefix("include "))?;
    let folder = headers.join(included.trim()).parent()?.to_owned();
    (!headers.join("include/trace").exists() && folder.join("include/trace").exists())
        .then_some(folder)
}

/// Links that are there already stay.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    match symlink(from, to) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

fn link_all_but(from: &Path, to: &Path, left_out: &str) -> io::Result<()> {
    fs::create_dir_all(to)?;
    let names = fs::read_dir(from)?.flatten().map(|entry| entry.file_name());
    names.filter(|name| name != left_out).try_for_each(|it| link(&from.join(&it), &to.join(&it)))
}

fn make_links(headers: &Path, shared: &Path, folder: &Path) -> io::Result<()> {
    let (tree, boot) = (folder.join("headers"), folder.join("boot"));
    link_all_but(headers, &tree, "include")?;
    link_all_but(&headers.join("include"), &tree.join("include"), "")?;
    let events = Path::new("include/trace/events");
    fs::create_dir_all(tree.join(events))?;
    for name in TRACEPOINTS.map(|name| events.join(name)) {
        link(&shared.join(&name), &tree.join(&name))?;
    }
    fs::create_dir_all(&boot)?;
    let release = fs::read_to_string(headers.join("include/config/kernel.release"))?;
    let map = boot.join(format!("System.map-{}", release.trim()));
    let text = FUNCTIONS.map(|name| format!("ffffffff81000000 T {name}\n")).concat();
    match fs::read_to_string(&map) {
        Ok(found) if found == text => Ok(()),
        _ => fs::write(map, text),
    }
}

/// Tells stap of the headers. Debian keeps the kernel's System.map with its debug information, and
/// its tracepoints where stap may not look. So there stap gets a map of our own, and links to the
/// headers. Its cache goes by their path, which has to last.
pub fn give(headers: &Path, stap: &mut Command) -> Result<(), Failure> {
    // Under sudo, HOME may be the folder of a user, who could then choose what root loads.
    let own = || user::own_home().unwrap_or_else(|| "/root".into()).join(".systemtap");
    let cache = env::var_os("SYSTEMTAP_DIR").map_or_else(own, PathBuf::from);
    stap.env("SYSTEMTAP_DIR", &cache);
    let Some(shared) = shared_part(headers) else {
        stap.arg("-r").arg(headers);
        return Ok(());
    };
    let folder = cache.join("xprof").join(headers.to_string_lossy().replace('/', "_"));
    let made = make_links(headers, &shared, &folder).and_then(|()| fs::canonicalize(&folder));
    let folder = made.map_err(|error| {
        let cause = format!("cannot prepare the kernel's headers in {}: {error}", cache.display());
        Failure::new(cause, "set SYSTEMTAP_DIR to a folder that you may write to")
    })?;
    disguise::show_instead(
        stap.arg("-r").arg(folder.join("headers")),
        &folder.join("boot"),
        c"/boot",
    );
    Ok(())
}
