//! `--timeline`: single waits in the recording.

use xprof_tests::{Bracket, Report, Sandbox, assert_contains, cases};

use crate::totals::trace_storm;

cases![
    Root, Able(EveryWait): single_waits_add_up_to_their_samples;
    Ebpf, Root: every_format_is_the_same_now_and_from_the_recording;
    Root, Able(Storms): beyond_its_bound_the_totals_stay_whole
];

/// Each one's sample, start and length.
fn waits(report: &Report) -> Vec<[u64; 3]> {
    serde_json::from_value(report.recording["timeline"].clone()).unwrap()
}

fn single_waits_add_up_to_their_samples(sandbox: &Sandbox) {
    for task in ["lockwait", "offcpu"] {
        let report =
            sandbox.trace(&[task, "--timeline", "--", &sandbox.workload("locks"), "holders"]);
        let waits = waits(&report);
        assert!(waits.is_sorted_by_key(|[_, start, _]| start));
        assert!(waits.iter().all(|[_, start, length]| (start + length) as f64 <= report.window()));
        for (at, sample) in (0..).zip(report.recording["samples"].as_array().unwrap()) {
            let own: u64 = waits.iter().filter(|wait| wait[0] == at).map(|wait| wait[2]).sum();
            assert!(sample["tally"]["total_ns"] == own || sample["label"] == "unknown", "{sample}");
        }
        if task == "lockwait" {
            let longest = waits.iter().map(|wait| wait[2]).max().unwrap() as f64;
            let told = ["long_holder", "short_holder"].map(|name| report.truth.brackets(name));
            told.concat()
                .into_iter()
                .reduce(Bracket::max)
                .unwrap()
                .assert_holds("longest", longest);
        }
    }
}

fn beyond_its_bound_the_totals_stay_whole(sandbox: &Sandbox) {
    let report = trace_storm(sandbox, &["offcpu", "--timeline"], "80000");
    assert_eq!(waits(&report).len(), 200_000);
    let counts = report.counts(sandbox);
    assert_contains(
        &report.stderr,
        &format!("{} waits are in the totals but not", counts.total() - 200_000.0),
    );
}

fn every_format_is_the_same_now_and_from_the_recording(sandbox: &Sandbox) {
    let endings = ["html", "csv", "pb.gz", "speedscope.json", "trace.json"];
    let outputs = |stem: &str| endings.map(|ending| format!("--output={stem}.{ending}"));
    let (now, later, workload) = (outputs("now"), outputs("later"), sandbox.workload("locks"));
    let [now, later] = [&now, &later].map(|options| options.each_ref().map(String::as_str));
    let report = sandbox.trace(
        &[&["lockwait", "--timeline", "--blame"], &now[..], &["--", &workload, "holders"]].concat(),
    );
    sandbox
        .xprof(&[&["report", "--unit", "ns", &report.recording_file], &later[..]].concat())
        .expect_status(0);
    for ending in endings {
        let [now, later] = ["now", "later"]
            .map(|stem| std::fs::read(sandbox.path(&format!("{stem}.{ending}"))).unwrap());
        assert!(now == later, "{ending}");
    }
    assert_contains(&sandbox.read("now.trace.json"), "released by");
}
