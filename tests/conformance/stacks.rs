//! Stacks are whole without frame pointers, and say so when they are not.

use xprof_tests::{Report, Sandbox, Truth, assert_contains, assert_share, by_system, cases, stub};

cases![
    Linux, Root, Able(Unwinding):
        the_vdso_is_crossed,
        a_parent_in_posix_spawn_is_whole,
        generated_code_without_one_is_marked;
    Root, Able(Unwinding):
        two_hundred_short_processes_keep_their_call_chain,
        a_deep_recursion_is_whole,
        a_deeper_one_keeps_its_leaf_end,
        a_signal_frame_is_crossed,
        a_signal_stack_is_left,
        one_long_wait_under_large_frames_is_whole,
        realigned_frames_are_crossed,
        generated_code_is_crossed_by_its_frame_pointer,
        every_link_layout_is_unwound_and_named;
    Ebpf, Root:
        pythons_trampoline_needs_no_frame_pointer,
        a_forked_worker_has_its_parents_generated_names,
        first_samples_under_large_frames_are_whole
];

/// Somewhat fewer frames than a stack may have.
const DEEP: usize = by_system(400, 80);
/// Frame pointers do not lead to the function that a signal interrupted.
const RAISE: &str = by_system("raise;", "");

fn shape(sandbox: &Sandbox, mode: &[&str]) -> Report {
    sandbox.trace(&[&["offcpu", "--no-children", "--", &sandbox.workload("shapes")], mode].concat())
}

/// All of the sleep is under `chain`, and most walks needed no copy.
#[track_caller]
fn assert_sleeps_under(report: &Report, chain: &str) {
    report.assert_napped(chain, "slept");
    report.assert_walked_in_kernel(50.0);
}

fn two_hundred_short_processes_keep_their_call_chain(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let trace = sandbox.start(&["offcpu", "--exec", &chain.name]);
    let script =
        format!("for i in $(seq 50); do for j in 1 2 3 4; do {} 20 & done; wait; done", &*chain);
    let truth = Truth(sandbox.run(&["sh", "-c", &script]));
    let report = trace.interrupt();
    assert_eq!(truth.brackets("slept").len(), 200);
    let named = report.napping("_start;..;main;outer;middle;inner");
    truth.bracket("slept").assert_holds(
        &format!("under the full chain, with the losses {:?}", report.losses()),
        named,
    );
    assert_eq!(Vec::from_iter(report.roots()), [&chain.name]);
}

fn a_deep_recursion_is_whole(sandbox: &Sandbox) {
    let report = shape(sandbox, &["deep", &DEEP.to_string()]);
    assert_sleeps_under(&report, &format!("_start;..;main;deep;{}doze", "recurse;".repeat(DEEP)));
}

fn a_deeper_one_keeps_its_leaf_end(sandbox: &Sandbox) {
    let report = shape(sandbox, &["deep", "2000"]);
    let dozing = report.with("doze");
    assert_sleeps_under(
        &report,
        &format!("[truncated];recurse;..;{}doze", "recurse;".repeat(DEEP)),
    );
    assert!(dozing.0.iter().all(|line| line.frames[1] == "[truncated]"));
    assert_eq!(report.under("[truncated];recurse"), report.loss("too-deep"));
    report.assert_truncation_is_announced();
}

fn a_signal_frame_is_crossed(sandbox: &Sandbox) {
    let report = shape(sandbox, &["signal"]);
    assert_sleeps_under(
        &report,
        &format!("_start;..;main;in_handler;interrupted;{RAISE}..;on_signal;doze"),
    );
}

/// Until xprof has learnt the rules, a walk needs the thread's usual stack too, which xprof can read
/// only while that nap lasts. On a busy machine it comes too late for the first few.
fn a_signal_stack_is_left(sandbox: &Sandbox) {
    let report = shape(sandbox, &["altstack"]);
    report.assert_napped("on_signal;doze", "slept");
    let naps = report.counts(sandbox).with("on_signal;doze;..;[sleep]");
    let whole =
        naps.under(&format!("_start;..;main;on_other_stack;interrupted;{RAISE}..;on_signal"));
    assert_share("whole", whole, naps.total(), 50.0);
    assert_eq!(whole + naps.with("[truncated]").total(), naps.total());
    report.assert_walked_in_kernel(50.0);
}

fn the_vdso_is_crossed(sandbox: &Sandbox) {
    let report = sandbox.trace(&["oncpu", "--", &sandbox.workload("shapes"), "vdso"]);
    let names = ["[vdso]+*", "clock_gettime;clock_gettime", "__kernel_clock_gettime"];
    let in_vdso = report.select(|line| names.iter().any(|name| line.has(name)));
    assert_share("in the vDSO", in_vdso.total(), report.under("main;read_clock"), 30.0);
    // On arm64 the C library's function may have left no frame.
    let called = if cfg!(target_arch = "aarch64") { "*clock_gettime" } else { "clock_gettime" };
    assert_eq!(in_vdso.under(&format!("_start;..;main;read_clock;{called}")), in_vdso.total());
    report.assert_truncation_is_announced();
}

fn one_long_wait_under_large_frames_is_whole(sandbox: &Sandbox) {
    let report = shape(sandbox, &["large"]);
    let chain =
        format!("_start;..;main;large_frames;{}{}", "large_frame;".repeat(4), stub("nanosleep"));
    report.assert_napped(&chain, "slept");
}

/// The thread has run on by the time that xprof could read its memory.
fn first_samples_under_large_frames_are_whole(sandbox: &Sandbox) {
    for (mode, chain) in [
        ("large-busy", "busy_frames;busy_frame;busy_frame;busy_frame"),
        ("huge-busy", "busy_under_huge_frame;busy_leaf"),
    ] {
        let report = sandbox.trace(&["oncpu", "--", &sandbox.workload("shapes"), mode]);
        report.under(&format!("_start;..;main;{chain}"));
        report.assert_none("[truncated];..;busy_*");
    }
}

fn realigned_frames_are_crossed(sandbox: &Sandbox) {
    assert_sleeps_under(
        &shape(sandbox, &["realigned"]),
        "_start;..;main;variable_frame;realigned;doze",
    );
}

fn a_parent_in_posix_spawn_is_whole(sandbox: &Sandbox) {
    let report = shape(sandbox, &["spawn"]);
    // On arm64 posix_spawn ends by jumping there.
    let called = if cfg!(target_arch = "aarch64") { "__spawnix" } else { "posix_spawn" };
    report.assert_waited(&format!("_start;..;main;spawner;{called}"), "spawn");
}

fn jit(sandbox: &Sandbox, spoilt: &str) -> Report {
    let report = sandbox.trace(&["offcpu", "--", &sandbox.workload("shapes"), "jit", spoilt]);
    std::fs::remove_file(format!("/tmp/perf-{}.map", report.truth.sum("pid"))).unwrap();
    report
}

fn generated_code_is_crossed_by_its_frame_pointer(sandbox: &Sandbox) {
    assert_sleeps_under(&jit(sandbox, "0"), "_start;..;main;enter_jit;JS:*compiled app.js:7;doze");
}

fn pythons_trampoline_needs_no_frame_pointer(sandbox: &Sandbox) {
    assert_sleeps_under(&jit(sandbox, "2"), "_start;..;main;enter_jit;JS:*compiled app.js:7;doze");
}

fn a_forked_worker_has_its_parents_generated_names(sandbox: &Sandbox) {
    assert_sleeps_under(&jit(sandbox, "3"), "_start;..;main;enter_jit;JS:*compiled app.js:7;doze");
}

fn generated_code_without_one_is_marked(sandbox: &Sandbox) {
    let report = jit(sandbox, "1");
    assert_sleeps_under(&report, "[truncated];JS:*compiled app.js:7;doze");
    assert!(report.loss("no-unwind-rule") >= report.under("doze"));
    report.assert_truncation_is_announced();
    assert_contains(&report.stderr, "have its JIT keep frame pointers");
}

fn every_link_layout_is_unwound_and_named(sandbox: &Sandbox) {
    let layouts = ["chain", "chain-no-pie", "chain-lld", "chain-static", "chain-static-pie"];
    for layout in &layouts[..by_system(5, 2)] {
        let report = sandbox.trace(&["offcpu", "--", &sandbox.workload(layout), "200"]);
        // In arm64's static glibc the exported name has a suffix.
        let suffix = if cfg!(target_arch = "aarch64") { "*" } else { "" };
        let in_glibc = format!("__libc_start_main{suffix};..");
        let start = by_system(&*in_glibc, "..");
        let chain = format!("_start;{start};main;outer;middle;inner;{}", stub("nanosleep"));
        report.assert_napped(&chain, "slept");
    }
}
