//! What Linux says of the memory that is left.

use std::fs;
use std::path::{Path, PathBuf};

use crate::cgroup;

/// The files of one version of the memory controller: its limits, its usage, and the prefix of the lines
/// in memory.stat that cover the cgroups below too.
type Controller = (&'static [&'static str], &'static str, &'static str);

const VERSION_1: Controller = (&["memory.limit_in_bytes"], "memory.usage_in_bytes", "total_");
const VERSION_2: Controller = (&["memory.max", "memory.high"], "memory.current", "");

/// The number after `name` at the start of a line. With an empty name, the file's first.
fn number_in(path: impl AsRef<Path>, name: &str) -> Option<usize> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

pub fn available() -> Option<usize> {
    Some(number_in("/proc/meminfo", "MemAvailable:")? << 10)
}

pub fn address_space() -> usize {
    number_in("/proc/self/status", "VmSize:").unwrap_or(0) << 10
}

/// Cached files do not count as used, since the kernel drops them when it has to.
fn left_in(folder: &Path, (limits, usage, prefix): Controller) -> Option<usize> {
    let limit = limits.iter().filter_map(|file| number_in(folder.join(file), "")).min()?;
    let cached = ["active_file ", "inactive_file "]
        .map(|line| number_in(folder.join("memory.stat"), &format!("{prefix}{line}")).unwrap_or(0));
    let used = number_in(folder.join(usage), "")?.saturating_sub(cached.iter().sum());
    Some(limit.saturating_sub(used))
}

/// The least of this process's cgroup and those above it.
pub fn left_in_cgroup() -> Option<usize> {
    let of_line = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, controller) = match controllers.split(',').any(|it| it == "memory") {
            true => (PathBuf::from("/sys/fs/cgroup/memory"), VERSION_1),
            false => (cgroup::mount_point().filter(|_| controllers.is_empty())?, VERSION_2),
        };
        Path::new(path).ancestors().filter_map(|it| left_in(&mount.join(it), controller)).min()
    };
    fs::read_to_string("/proc/self/cgroup").ok()?.lines().filter_map(of_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_limit_counts_and_cached_files_do_not() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
        write("memory.current", "700\n");
        write("memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
        write("memory.max", "max\n");
        assert_eq!(left_in(folder.path(), VERSION_2), None);
        write("memory.high", "1000\n");
        assert_eq!(left_in(folder.path(), VERSION_2), Some(600));
    }
}
