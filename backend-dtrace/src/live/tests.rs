//! The live naming on any system. Its files do not exist here, so a frame reads `file+0xOFFSET`, which is
//! enough to tell whether it was looked for in the right place.

use std::collections::BTreeMap;
use std::io;

use xprof_core::{
    Detail, Host, Label, Nanos, Pid, Plan, Profile, Request, Sample, State, Target, ThreadId,
};
use xprof_host::process::CodeRegion;
use xprof_script_capture::{Header, Os, Selection};

use super::{Live, Machine};
use crate::dialect::Output;

/// The fake machine's clock stands at this time, so batches wait until the script's clock has reached it.
const NOW: u64 = 1000;
const OLD: u32 = 7;

/// It has this time of day, and one process from before the trace, which runs `/gone/old` at 0x1000.
struct Fake(u64);

impl Machine for Fake {
    fn take_names_from(&self, _: Pid) -> io::Result<()> {
        Ok(())
    }

    fn close_window(&self, _: Pid) -> io::Result<()> {
        Ok(())
    }

    fn let_script_end(&self, _: Pid) -> io::Result<()> {
        Ok(())
    }

    fn show_time(&self) {}

    fn matching(&self) -> Vec<Pid> {
        vec![Pid(OLD)]
    }

    fn code_regions(&self, pid: Pid) -> io::Result<Vec<CodeRegion>> {
        let (addresses, path) = (0x1000..0x2000, b"/gone/old".into());
        let region = CodeRegion { addresses, offset: 0, path, device: (0, 1), inode: 1 };
        if pid.0 == OLD { Ok(vec![region]) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    fn now(&self) -> Nanos {
        Nanos(self.0)
    }
}

fn request() -> Request {
    let plan = Plan::OffCpu { states: vec![State::Sleep], min_ns: Nanos::ZERO };
    Request::new(plan, Detail::default(), Target::default(), Host::default())
}

fn read(capture: &str, now: u64) -> Profile {
    let output = Output::new(Box::new(Live::new(&request(), Fake(now))));
    let (profile, failure) =
        xprof_script_capture::read(output, capture.as_bytes(), "capture", |_| Vec::new()).unwrap();
    assert_eq!(failure.map(|it| it.to_string()), None);
    assert_eq!(profile.notices.iter().find(|it| it.contains("could not be read")), None);
    profile
}

/// The nanoseconds of each stack, root first.
fn folded(profile: &Profile, is_wanted: impl Fn(&Sample) -> bool) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for sample in profile.samples.iter().filter(|it| is_wanted(it)) {
        let frames = profile.stacks[sample.stack.0 as usize].iter();
        let names = Vec::from_iter(frames.map(|id| profile.frames[id.0 as usize].name.as_str()));
        *sums.entry(names.join(";")).or_default() += sample.tally.total_ns.0;
    }
    sums
}

/// A wait of `ns` at the address 0x1010.
fn wait(pid: u32, image: u32, ns: u64) -> String {
    let ids = u64::from(image) << 49 | u64::from(pid) << 32 | 1;
    let count_and_time = 1_000_000_000_000 + ns;
    format!(
        "#waits {ids:x} \"a\" \"a\" 2 \"\"\n#user\n0x1010\n#top 0\n#value\n1 |@ {count_and_time}\n#done"
    )
}

fn map(pid: u32, [before, image]: [u32; 2], file: &str) -> String {
    format!("#map {pid} {before} {image} 1 1000 1000 0 {image} \"/gone\" \"{file}\" \"\"")
}

#[track_caller]
fn assert_named(lines: &[&str], expected: &[(&str, u64)]) {
    let header = serde_json::json!(Header::of(&request(), Os::FreeBSD));
    let (start, end) = ("#opened 1 1\n#tracer 1\n#ready", "#closed 100\n#finished\n");
    let capture = format!("#xprof-dtrace 1 {header}\n{start}\n{}\n{end}", lines.join("\n"));
    let found = folded(&read(&capture, NOW), |_| true);
    let leaf = |stack: &str| stack.rsplit(';').next().unwrap().trim_end_matches("+0x10").to_owned();
    let found = Vec::from_iter(found.iter().map(|(stack, ns)| (leaf(stack), *ns)));
    assert_eq!(Vec::from_iter(found.iter().map(|(leaf, ns)| (leaf.as_str(), *ns))), expected);
}

#[test]
fn each_stack_is_named_by_the_code_of_its_own_time() {
    let (first, second) = (map(9, [1, 2], "first"), map(9, [2, 3], "second"));
    assert_named(
        &["#exec 9 0 1 1", &first, &second, "#exit 9", &wait(9, 2, 5), &wait(9, 3, 6)],
        &[("first", 5), ("second", 6)],
    );
}

#[test]
fn a_stack_waits_for_a_report_that_comes_ticks_after_it() {
    let (late, now) = (map(9, [1, 2], "late"), format!("#clock {NOW}"));
    assert_named(
        &[&wait(9, 2, 5), "#clock 1", "#tick 2", "#exec 9 0 1 1", &late, &now, "#tick 3"],
        &[("late", 5)],
    );
}

#[test]
fn a_child_that_has_gone_has_its_old_parents_code() {
    let lines =
        [&format!("#fork 9 0 40 1 {OLD}"), "#clock 1", "#tick 2", "#exit 9", &wait(9, 40, 5)];
    assert_named(&lines, &[("old", 5)]);
}

#[test]
fn a_thread_that_has_yet_to_start_has_no_user_stack() {
    let new = wait(OLD, 0, 5).replace("#user", "kernel`fork_exit+0x7e\n#user");
    assert_named(&[&new], &[("fork_exit", 5)]);
}

#[test]
fn a_snapshot_that_may_show_a_later_program_is_not_used() {
    let exec = format!("#exec {OLD} 0 1 1");
    assert_named(&[&wait(OLD, 0, 5), &exec], &[("[truncated]", 5)]);
    let replaced = map(OLD, [0, 1], "new");
    assert_named(
        &[&wait(OLD, 0, 5), &replaced, &wait(OLD, 1, 6)],
        &[("[truncated]", 5), ("new", 6)],
    );
}

#[test]
fn a_dropped_report_leaves_frames_without_names() {
    let (first, third) = (map(9, [1, 2], "first"), map(9, [3, 4], "third"));
    for after_the_gap in [[&wait(9, 3, 5), ""], [&third, &wait(9, 4, 5)]] {
        let lines = [&["#exec 9 0 1 1", &first][..], &after_the_gap].concat();
        assert_named(&lines, &[("[truncated]", 5)]);
    }
}

#[test]
fn after_drops_the_file_must_fit_the_name_of_the_process() {
    let (own, other) = (map(8, [1, 2], "a"), map(9, [1, 2], "first"));
    let changes = ["#exec 8 0 1 1", &own, "#exec 9 0 1 1", &other, "dtrace: 3 drops on CPU 0"];
    let waits = [&*wait(8, 2, 5), &wait(9, 2, 6)];
    assert_named(&[&changes[..], &waits].concat(), &[("[truncated]", 6), ("a", 5)]);
}

#[test]
fn every_plan_has_a_live_script() {
    let plans = [
        r#"{"kind": "oncpu", "hz": 99}"#,
        r#"{"kind": "accept-latency", "families": ["unix"], "min_ns": 0}"#,
        r#"{"kind": "wall", "hz": 99, "min_ns": 0}"#,
        r#"{"kind": "lockwait", "scope": "both", "idle": false, "functions": [], "min_ns": 0}"#,
    ];
    let plans = plans.map(|plan| serde_json::from_str(plan).unwrap());
    for plan in plans.into_iter().chain([request().plan]) {
        let request = Request { plan, ..request() };
        let settings = Some(Live::new(&request, Fake(NOW)).settings());
        let selection = Selection::here(&request.target);
        let script = crate::script::write(&request, &selection, Os::FreeBSD, settings).unwrap();
        for word in ["#tracer", "#fork", "#exec", "#map", "#clock", "#top"] {
            assert!(script.contains(word), "{word} is missing from:\n{script}");
        }
    }
}

/// Each is of `xprof wall -F 49 -- chain 300 then mixed` in an emulated guest. The least and the most of the
/// two programs' naps are by their own clocks. Each has a sample whose nearest callers `stack()` left out.
#[test]
fn real_traces_keep_each_programs_frames_in_its_own_file() {
    for (capture, naps, (sampled, calls)) in [
        (
            include_str!("captures/13.2-wall.txt"),
            [283_239_000..348_043_663, 559_736_000..924_019_179],
            ("chain", "trap;trap_pfault;vm_fault_trap;vm_fault;pagezero_std"),
        ),
        (
            include_str!("captures/15.1-wall.txt"),
            [297_577_508..303_066_180, 550_944_754..895_836_190],
            ("mixed", "amd64_syscall;kern_munmap;vm_map_delete;vm_map_entry_delete"),
        ),
    ] {
        let profile = read(capture, u64::MAX);
        let sum = |thread: &str, label: Label, parts: &[&str]| -> u64 {
            let name = |id: ThreadId| &profile.threads[id.0 as usize].name;
            let is_wanted =
                |it: &Sample| it.label == label && it.thread.map(name).unwrap() == thread;
            let stacks = folded(&profile, is_wanted).into_iter();
            stacks.filter(|it| parts.iter().all(|part| it.0.contains(part))).map(|it| it.1).sum()
        };
        let programs = [("chain", ";chain+0x"), ("worker", ";mixed+0x")];
        for ((thread, file), truth) in programs.into_iter().zip(naps) {
            let slept = sum(thread, Label::OffCpu(State::Sleep), &[file, "kern_clock_nanosleep"]);
            assert!(truth.contains(&slept), "{thread}: {slept}");
        }
        assert_eq!(sum("mixed", Label::OnCpu, &["chain+0x"]), 0);
        assert!(sum(sampled, Label::OnCpu, &[calls]) > 0, "no sample has {calls}");
    }
}
