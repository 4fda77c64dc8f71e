//! What Linux says of itself in /proc and /sys.

use std::sync::LazyLock;
use std::{fs, io};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub(super) fn cpu_count() -> Option<u32> {
    Some(online_cpus().ok()?.len() as u32)
}

pub fn page_bytes() -> usize {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE);
    size.ok().flatten().map_or(0, |size| size as usize)
}

pub fn online_cpus() -> io::Result<Vec<u32>> {
    cpu_list("online")
}

/// One more than the highest number that a CPU can have.
pub fn cpu_number_limit() -> io::Result<u32> {
    Ok(cpu_list("possible")?.last().map_or(1, |last| last + 1))
}

fn cpu_list(which: &str) -> io::Result<Vec<u32>> {
    let text = fs::read_to_string(format!("/sys/devices/system/cpu/{which}"))?;
    parse_cpu_list(&text).ok_or_else(|| io::Error::other(format!("odd list of CPUs: {text}")))
}

fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

/// How far a time namespace has moved this process's monotonic clock from the kernel's.
pub(super) static CLOCK_OFFSET: LazyLock<i64> = LazyLock::new(|| {
    let text = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let mut numbers = line.split_whitespace().map(|word| word.parse::<i64>().unwrap_or(0));
    numbers.next().unwrap_or(0) * 1_000_000_000 + numbers.next().unwrap_or(0)
});

pub fn sysctl(path: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/{path}")).ok()?.trim().parse().ok()
}

/// This process's effective capabilities, as a bit set.
pub fn capabilities() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bits = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    bits.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0)
}

/// Raises the limit on open files as far as allowed. If that fails, files that cannot be opened
/// are reported one by one.
pub fn allow_many_files() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}

/// A copy of the vDSO, which is the same in every process of this word size.
pub fn vdso_image() -> Option<Vec<u8>> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
    // SAFETY: the kernel maps the vDSO readable for the life of the process, and never changes it.
    Some(unsafe { std::slice::from_raw_parts(start? as *const u8, end? - start?) }.to_vec())
}

/// Perf events do not sample faster than the kernel's limit.
pub fn check_sample_rate(hz: u32) -> Result<(), xprof_core::Failure> {
    match sysctl("kernel/perf_event_max_sample_rate").filter(|&most| i64::from(hz) > most) {
        None => Ok(()),
        Some(most) => Err(xprof_core::Failure::new(
            format!(
                "the kernel would drop samples at {hz} Hz: kernel.perf_event_max_sample_rate is {most}"
            ),
            format!("use -F {most} or less"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_may_have_gaps() {
        assert_eq!(parse_cpu_list("0,2-3\n"), Some(vec![0, 2, 3]));
        assert_eq!(parse_cpu_list("0"), Some(vec![0]));
        assert_eq!(parse_cpu_list("0-"), None);
    }
}
