//! What a recording says of its run: tags, cost, sampling and missing names.

mod common;

use common::{assert_reads, fixture, on_files, report_of};
use serde_json::Value;

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn all_of_it_is_read_shown_and_written_again() {
    let recording = fixture("v1-sampled.json");
    let mut migrated = parse(&recording);
    migrated["version"] = 3.into();
    assert_eq!(parse(&report_of(&recording, &["--format", "json"])), migrated);
    let summary = report_of(&recording, &["--format", "summary", "-v"]);
    assert_reads(
        &summary,
        &[
            "Tags: service=shop, zone=a",
            "Names are missing in /opt/shop (build id ",
            "Sampled for --overhead 2%: ",
            "Cost: ",
        ],
    );
}

#[test]
fn the_times_of_threads_and_samples_are_written_again() {
    for recording in ["v3-build.json", "v3-convoy.json"].map(fixture) {
        assert!(recording.contains("\"end_ns\"") && recording.contains("\"cpu_timeline\""));
        assert_eq!(parse(&report_of(&recording, &["--format", "json"])), parse(&recording));
    }
}

#[test]
fn merging_adds_the_costs_and_keeps_the_shared_tags() {
    let one = fixture("v1-sampled.json");
    let two = report_of(&one, &["--tag", "zone=b", "--format", "json"]);
    let (status, merged, said) = on_files("report", &[&one, &two], &["--format", "json"]);
    assert!(status == 0 && said.contains("Only the tags that all the files share"), "{said}");
    let (one, merged) = (parse(&one), parse(&merged));
    assert_eq!(merged["run"]["tags"], parse(r#"{"service": "shop"}"#));
    for field in ["/run/cost/own_ns", "/run/cost/probes/stacks_ns", "/run/sampling/skipped"] {
        let number = |recording: &Value| recording.pointer(field).unwrap().as_u64().unwrap();
        assert_eq!(number(&merged), 2 * number(&one), "{field}");
    }
}
