//! What xprof gives up to stay within its memory, and what stays exact. The benchmarks measure the memory.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use xprof_tests::{
    Bracket, Cgroup, Folded, Report, Sandbox, assert_contains, assert_share, cases, is_emulated,
};

cases![
    Ebpf, Root, Alone:
        ended_threads_are_merged_and_still_counted,
        intervals_keep_as_many_stacks_as_one_report,
        under_a_ulimit_the_recording_is_coarser_and_adds_up;
    Ebpf, Root, Alone, MemoryLimits: in_a_small_cgroup_too;
    Ebpf, Root: a_file_that_claims_gigabytes_is_not_read
];

const SMALL_ADDRESS_SPACE: [&str; 4] = ["sh", "-c", r#"ulimit -v 250000 && exec "$@""#, "sh"];
const DOZING: &str = "doze;..;[sleep]";
const STACKS: usize = 40_000;

fn ended_threads_are_merged_and_still_counted(sandbox: &Sandbox) {
    const THREADS: usize = 28_000;
    let report = sandbox.trace(&[
        "wall",
        "--",
        &sandbox.workload("strain"),
        "threads",
        &THREADS.to_string(),
    ]);
    assert_contains(&report.stderr, &format!("from {} threads in 1 process.", THREADS + 1));
    assert_contains(&report.stderr, "ended threads are merged by name");
    assert!(report.recording["threads"].as_array().unwrap().len() < THREADS * 3 / 4);
    assert_eq!(report.counts(sandbox).under(&format!("brief;{DOZING}")), THREADS as f64);
    report.again(sandbox, &["--group-by", "thread"]).under("* ended]");
}

fn intervals_keep_as_many_stacks_as_one_report(sandbox: &Sandbox) {
    let every = if is_emulated() { "2s" } else { "200ms" };
    let strain = sandbox.workload("strain");
    let words =
        ["offcpu", "--every", every, "-o", "i.json", "--", &strain, "stacks", &STACKS.to_string()];
    sandbox.xprof(&words).expect_status(0);
    let files = Vec::from_iter(sandbox.files().into_iter().filter(|name| name.starts_with("i-")));
    let report = ["report", "--unit", "count"].into_iter().chain(files.iter().map(String::as_str));
    let counts = Folded::parse(&sandbox.xprof(&Vec::from_iter(report)).expect_status(0).stdout);
    let whole = counts.with(&format!("start_thread;wander;..;{DOZING}")).0.len();
    assert!(files.len() > 1);
    assert_share("different whole stacks", whole as f64, STACKS as f64, 99.0);
}

fn assert_coarser_and_exact(sandbox: &Sandbox, wrapper: &[&str], stacks: usize) {
    let words =
        ["offcpu", "-o", "a.svg", "--", &sandbox.workload("strain"), "stacks", &stacks.to_string()];
    let report: Report = sandbox.start_wrapped(wrapper, &words).finish();
    assert_contains(&report.stderr, "under [merged]");
    assert_eq!(report.under("[merged]"), report.loss("merged"));
    report.under(&format!("start_thread;wander;..;{DOZING}"));
    report.under(&format!("[merged];..;{DOZING}"));
    // With so little memory to queue in, a busy machine also loses some stacks. Their waits still count.
    let sleeps = report.counts(sandbox).with("[sleep]");
    let stackless = sleeps.select(|line| !line.has("__schedule_[k]")).total();
    let (dozes, stacks) = (sleeps.under("do_nanosleep_[k]"), stacks as f64);
    // Among the stackless there may be four joins, and waits for the lock of stdout.
    let most = stacks + stackless.min(16.0);
    Bracket { least: stacks, most }.assert_holds("dozes", dozes + stackless);
}

fn under_a_ulimit_the_recording_is_coarser_and_adds_up(sandbox: &Sandbox) {
    assert_coarser_and_exact(sandbox, &SMALL_ADDRESS_SPACE, 2 * STACKS);
}

fn in_a_small_cgroup_too(sandbox: &Sandbox) {
    let cgroup = Cgroup::with_memory(128);
    let join = format!(r#"echo $$ >{}/cgroup.procs && exec "$@""#, cgroup.folder);
    assert_coarser_and_exact(sandbox, &["sh", "-c", &join, "sh"], 2 * STACKS);
}

/// The file is sparse, and the loader reads none of its sections.
fn a_file_that_claims_gigabytes_is_not_read(sandbox: &Sandbox) {
    const CLAIMED: u64 = 400 << 20;
    let headers = sandbox.run(&["readelf", "-SW", sandbox.built("chain-debug").to_str().unwrap()]);
    for (section, said) in
        [(".strtab", "its symbols are"), (".debug_info", "its debug information is")]
    {
        let program = sandbox.workload("chain-debug");
        let line = headers.lines().find(|line| line.contains(&format!(" {section} "))).unwrap();
        let index: u64 = line.split(['[', ']']).nth(1).unwrap().trim().parse().unwrap();
        let table = u64::from_le_bytes(fs::read(&*program).unwrap()[40..48].try_into().unwrap());
        let file = File::options().write(true).open(&*program).unwrap();
        file.write_all_at(&CLAIMED.to_le_bytes(), table + 64 * index + 32).unwrap();
        file.set_len(2 * CLAIMED).unwrap();
        drop(file);
        let report =
            sandbox.start_wrapped(&SMALL_ADDRESS_SPACE, &["offcpu", "--", &program, "50"]).finish();
        assert_contains(&report.stderr, &format!("{said} too large for xprof's memory budget"));
        report.assert_napped("_start;..;nanosleep", "slept");
    }
}
