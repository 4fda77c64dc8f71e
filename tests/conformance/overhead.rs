//! `--overhead`, the statement of cost, and the shortcuts that make stacks cheap.

use xprof_tests::{
    Bracket, Folded, MS, Report, Sandbox, Truth, assert_contains, assert_near, assert_share, cases,
    is_emulated, unwrapped,
};

use crate::totals::{assert_sleeps_are_counted, assert_storm_is_whole, trace_storm};

cases![
    Ebpf, Root, Resume, Alone: a_rare_long_wait_keeps_its_stack;
    Ebpf, Root, Alone:
        sampled_waits_keep_their_totals_and_their_split,
        a_dear_stack_gets_no_more_than_its_share,
        stacks_stay_within_the_budget,
        lock_waits_are_sampled_too,
        a_dear_trace_suggests_a_budget,
        kernel_stacks_by_hops_equal_the_unwinders;
    Ebpf, Root: a_quiet_target_keeps_every_stack, sampling_survives_merging;
    Root: a_budget_is_refused_where_it_does_not_apply
];

const ROUNDS: f64 = 80_000.0;

/// A budget that buys enough stacks for an estimate. An emulated stack costs far more.
pub fn usual_budget() -> &'static str {
    if is_emulated() { "10%" } else { "2%" }
}

/// Whatever has a stack, each switch is counted.
fn trace_hurried(sandbox: &Sandbox, words: &[&str]) -> Report {
    let (program, rounds) = (sandbox.workload("hurried"), ROUNDS.to_string());
    let (report, switches) = sandbox.trace_switches(&[&program, &rounds], words, |_, it| it.go());
    assert_sleeps_are_counted(&report.counts(sandbox), switches);
    report
}

/// The thread that gets stuck waited at the same site before, so an estimate may move that time here.
#[track_caller]
pub fn assert_is_stuck(folded: &Folded, truth: &Truth, length: Bracket) {
    let kept = folded.with("get_stuck;restless").select(|line| !line.has("[on-cpu]"));
    let moved = truth.sum("restless most") - kept.total();
    let stuck = folded.under("get_stuck;stuck;ask;..;schedule_[k]");
    Bracket { most: length.most + moved.max(0.0), ..length }.assert_holds("stuck", stuck);
}

fn sampled_waits_keep_their_totals_and_their_split(sandbox: &Sandbox) {
    let report = trace_hurried(sandbox, &["wall", "--overhead", usual_budget()]);
    assert_contains(&report.stderr, &format!("Sampled for --overhead {}", usual_budget()));
    let [skipped, waits] =
        ["skipped", "waits"].map(|it| report.number(&format!("/run/sampling/{it}")));
    assert_share("waits without stacks", skipped, waits, 50.0);

    let by_thread = |unit| report.again(sandbox, &["--unit", unit, "--group-by", "thread"]);
    let main = format!("* {}]", report.truth.sum("tid"));
    assert_eq!(by_thread("ns").under(&main), report.window());
    assert_is_stuck(&report, &report.truth, report.after("stuck"));

    // The rest are estimates from the waits that had stacks.
    let sleeps = by_thread("count").with(&main).with("[sleep]");
    let [often, seldom] = ["main;often;ask", "main;seldom;ask"].map(|it| sleeps.under(it));
    assert_near("often", often, 0.75 * ROUNDS, 8.0);
    assert_near("seldom", seldom, 0.25 * ROUNDS, 20.0);
    let told = report.truth.bracket("seldom");
    told.give_or_take(0.2 * told.least).assert_holds("seldom's time", report.under("main;seldom"));
}

fn a_rare_long_wait_keeps_its_stack(sandbox: &Sandbox) {
    let report = trace_hurried(sandbox, &["offcpu", "--overhead", "2%"]);
    // Each ends in a short wait for the CPU, which may be sampled.
    let (slow, truth) = ("main;slow;ask;..;[sleep]", &report.truth);
    let (mut count, mut time) = (Bracket::exactly(truth.sum("slows")), truth.bracket("slow"));
    // A long wait has no stacks if the kernel skips the probe at its end, and is then divided among the
    // site's other long waits. Those are all slow ones, unless a busy machine has held up others.
    if truth.sum("held up") > 0.0 {
        count = Bracket { least: count.least - 1.0, most: count.most + truth.sum("held up") };
        time = Bracket { least: time.least / 2.0, most: time.most + truth.sum("held up most") };
    }
    count.assert_holds("slow waits", report.counts(sandbox).under(slow));
    time.assert_holds("their time", report.under(slow));
}

fn a_dear_stack_gets_no_more_than_its_share(sandbox: &Sandbox) {
    let options =
        ["offcpu", "--overhead", if is_emulated() { "25" } else { "5" }, "--state", "sleep"];
    let command = ["--", &sandbox.workload("hurried"), "300000", "depths"];
    let report = sandbox.trace(&[&options[..], &command].concat());
    let [dear, cheap] = ["dear;deep", "cheap;deep"];
    let counts = report.counts(sandbox);
    assert_near("dear waits, against cheap", counts.under(dear), counts.under(cheap), 25.0);
    // A stall of the machine lands on one side alone.
    let margin = 0.25 * report.under(cheap) + report.truth.sum("held up most");
    let expected = Bracket::exactly(report.under(cheap)).give_or_take(margin);
    expected.assert_holds("dear time, against cheap", report.under(dear));
}

fn stacks_stay_within_the_budget(sandbox: &Sandbox) {
    let report = trace_storm(sandbox, &["offcpu", "--overhead", "2%"], "300000");
    assert_storm_is_whole(sandbox, &report);
    // A long wait earns as much as running does.
    let earned = 0.02 * 2.0 * report.truth.sum("elapsed");
    let spent = report.number("/run/cost/probes/stacks_ns");
    Bracket { least: 0.0, most: earned }.assert_holds("spent on stacks", spent);
    assert_near("CPU time", report.number("/run/cost/target_ns"), report.truth.sum("cpu"), 25.0);
}

fn a_quiet_target_keeps_every_stack(sandbox: &Sandbox) {
    let report =
        sandbox.trace(&["offcpu", "--overhead", "50", "--", &sandbox.workload("chain"), "20"]);
    assert_contains(&report.stderr, "Every wait has its own stacks, within --overhead 50%");
    assert_contains(&report.stderr, "Cost: ");
    assert!(!report.stderr.contains("advice: stacks took"), "{}", report.stderr);
}

fn lock_waits_are_sampled_too(sandbox: &Sandbox) {
    let words =
        ["lockwait", "--overhead", "0.1", "--", &sandbox.workload("hurried"), "20000", "locks"];
    let report = sandbox.trace(&words);
    assert!(report.number("/run/sampling/skipped") > 1000.0, "{}", report.stderr);
    let waits = report.counts(sandbox);
    assert_eq!(waits.under("take_turns;..;[lock: semaphore *"), report.truth.sum("sleeps"));
}

fn a_dear_trace_suggests_a_budget(sandbox: &Sandbox) {
    let report = sandbox.trace(&["offcpu", "--", &sandbox.workload("storm"), "100000"]);
    for text in ["Cost: ", " taking stacks, ", " timing events, ", "; --overhead 2% takes them"] {
        assert_contains(&report.stderr, text);
    }
    let stacks = report.number("/run/cost/probes/stacks_ns");
    assert!((MS..report.truth.sum("elapsed")).contains(&stacks), "{}", report.stderr);
    assert_contains(
        &report.text(sandbox, "summary"),
        report.stderr.lines().find(|line| line.starts_with("Cost: ")).unwrap(),
    );
}

fn sampling_survives_merging(sandbox: &Sandbox) {
    let storm = sandbox.workload("storm");
    let [one, two] =
        ["2", "1"].map(|it| sandbox.trace(&["offcpu", "--overhead", it, "--", &storm, "20000"]));
    let waits = one.number("/run/sampling/waits") + two.number("/run/sampling/waits");
    let diff = sandbox.xprof(&["diff", &one.recording_file, &two.recording_file]).expect_status(0);
    assert_eq!(diff.stdout.matches("Sampled for --overhead").count(), 2, "{}", diff.stdout);
    for format in ["summary", "svg", "html"] {
        let words = ["report", &one.recording_file, &two.recording_file, "--format", format];
        let text = unwrapped(&sandbox.xprof(&words).expect_status(0).stdout);
        let said = format!(" of {waits} waits had stacks taken");
        assert!(
            text.contains(if format == "svg" { "stacks were sampled" } else { &said }),
            "{format}"
        );
    }
}

/// The probes compare some of their own shortcuts with the kernel's unwinder, and would say so.
fn kernel_stacks_by_hops_equal_the_unwinders(sandbox: &Sandbox) {
    let report = trace_hurried(sandbox, &["offcpu"]);
    assert!(!report.stderr.contains("failed a check"), "{}", report.stderr);
    if cfg!(target_arch = "x86_64") {
        let switches = report.counts(sandbox).under("[runnable]");
        assert_share("hopped", report.number("/run/walks/hopped"), switches, 95.0);
    }
    // The first waits go through the unwinder. A wrong hop would give the others a second stack.
    let sleeps: Folded = report.with("main;often;ask;..;*pipe_read_[k];..;[sleep]");
    assert_eq!(sleeps.0.len(), 1, "{sleeps:?}");
    let counts = report.counts(sandbox).with("[sleep]");
    assert_near(
        "seldom, at the same stack pointer",
        counts.under("main;seldom"),
        ROUNDS / 4.0,
        2.0,
    );
}

fn a_budget_is_refused_where_it_does_not_apply(sandbox: &Sandbox) {
    let name = sandbox.unique_name();
    let refused = |plan, budget| sandbox.xprof(&[plan, "--overhead", budget, "--exec", &name]);
    refused("oncpu", "2").expect_refusal(2, "lower -F");
    refused("accept-latency", "2").expect_refusal(2, "not accept-latency");
    assert_contains(&refused("offcpu", "0").expect_status(2).stderr, "from 0.01 to 100");
}
