//! `--every` for a long time, while processes and programs come and go. `scripts/long-run` runs it.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use xprof_tests::{Bracket, Folded, Sandbox, assert_share, cases};

cases![Guest, LongRun: nothing_piles_up_and_the_intervals_add_up];

const EVERY: Duration = Duration::from_secs(10);
/// Intervals without churn at the end, in which xprof must let go of what the churn brought.
const QUIET: u64 = 4;
/// Each turn runs a program from a new file, and three from old ones.
const CHURN: &str = r#"n=0; while :; do n=$((n + 1)); cp "$0" "new$n"; "./new$n" 5 | cat >/dev/null; rm "new$n"; done"#;

fn nothing_piles_up_and_the_intervals_add_up(sandbox: &Sandbox) {
    let busy = std::env::var("XPROF_LONG_RUN").unwrap().parse::<u64>().unwrap() / EVERY.as_secs();
    let seconds = (1 + busy + QUIET + 1) * EVERY.as_secs();
    let hung = sandbox.workload("chain");
    let _hung = sandbox.ready(&[&hung, "1", "wait"]);
    let xprof = sandbox.spawn_xprof(&[
        "wall",
        "--every",
        "10s",
        "-d",
        &seconds.to_string(),
        "-o",
        "part.json",
    ]);
    xprof.await_stderr("tracing");
    let look_after = |time| {
        sleep(time);
        let sizes = xprof.sizes().unwrap();
        eprint!("\n    {sizes:?}");
        sizes
    };
    let before = look_after(EVERY * 3 / 4);
    let churn = sandbox.spawn(&["sh", "-c", CHURN, &sandbox.workload("chain")]);
    let sizes = Vec::from_iter((0..busy).map(|_| look_after(EVERY)));
    drop(churn);
    let after = look_after(EVERY * QUIET as u32);
    xprof.finish().expect_status(0);
    assert!(after.descriptors <= before.descriptors, "{before:?} before, {after:?} after");

    let sixth = sizes.len() / 6;
    let most = |part: &[xprof_tests::Sizes]| {
        let all = part.iter().map(|it| [it.process_bytes, it.map_bytes, it.descriptors as f64]);
        all.fold([0.0; 3], |most: [f64; 3], it| std::array::from_fn(|at| most[at].max(it[at])))
    };
    let (early, late) = (most(&sizes[sixth..3 * sixth]), most(&sizes[4 * sixth..]));
    for (at, what) in ["memory", "maps", "descriptors"].into_iter().enumerate() {
        let growth = if at == 2 { 1.33 } else { 1.11 };
        Bracket { least: 0.0, most: growth * early[at] }.assert_holds(what, late[at]);
    }

    let (mut end, mut sum, mut whole, mut all, mut processes) = (None, 0.0, 0.0, 0.0, 0);
    for file in sandbox.files().iter().filter(|name| name.starts_with("part-")) {
        let recording: Value =
            serde_json::from_str(&fs::read_to_string(sandbox.path(file)).unwrap()).unwrap();
        let [start, length] = ["start_unix_us", "length_ns"]
            .map(|it| recording["run"]["window"][it].as_f64().unwrap());
        let gap = end.replace(start + length / 1e3).map_or(0.0, |end| start - end);
        assert!(gap.abs() < 20_000.0, "{file} starts {gap} µs after the one before");
        sum += length;
        let threads = Folded::parse(
            &sandbox.xprof(&["report", file, "--unit", "ns", "--group-by", "thread"]).stdout,
        );
        assert_eq!(threads.under(&format!("{};_start;..;main;read;..;[sleep]", hung.name)), length);
        assert_eq!(threads.under("[thread: rcu_preempt *"), length, "{file}");
        assert!(
            threads
                .roots()
                .iter()
                .all(|root| threads.select(|it| it.frames[0] == *root).total() <= length)
        );
        threads.assert_none("[lost]");
        let short = threads.with("new*");
        (all, whole) =
            (all + short.total(), whole + short.total() - short.with("[truncated]").total());
        processes += short.roots().len();
    }
    assert_eq!(sum, seconds as f64 * 1e9);
    assert_share(&format!("whole stacks of {processes} short programs"), whole, all, 90.0);
}
