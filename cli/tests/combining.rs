//! Merging, filtering and comparing.

mod common;

use common::{
    assert_in_order, assert_reads, assert_refused, fixture, notes_on, on_files, report_of, total,
};

fn merged(texts: &[&str], options: &[&str]) -> String {
    let (status, stdout, stderr) = on_files("report", texts, options);
    assert_eq!(status, 0, "{stderr}");
    stdout
}

#[test]
fn recordings_merge_with_their_windows_losses_and_timelines() {
    let (wall, locks, queues) =
        (fixture("v1.json"), fixture("v1-lockwait.json"), fixture("v1-accept-latency.json"));
    assert_eq!(total(&merged(&[&wall, &wall], &["--unit", "ns"])), 40_000_000);
    let summary = merged(&[&wall, &wall], &["--format", "summary"]);
    assert_in_order(
        &summary,
        &["40.0 ms of wall time in a window of 2.00 s", "798.4 µs under [lost]"],
    );
    assert_in_order(
        &merged(&[&queues, &queues], &["--format", "summary"]),
        &["count 6,", "overflows 14"],
    );
    let both = merged(&[&locks, &locks], &["--format", "json"]);
    assert!(both.starts_with(r#"{"format":"xprof","version":3,"#));
    assert_eq!(report_of(&both, &["--from", "1s"]), report_of(&locks, &["--from", "0"]));
}

#[test]
fn imports_merge_with_their_like() {
    assert_eq!(merged(&["a;b 1\n", "a;b 0.5\na;c 2\n"], &[]), "a;b 1.5\na;c 2\n");
    let wall = fixture("v1.json");
    let both = merged(&[&wall, &report_of(&wall, &[])], &["--input-unit", "us"]);
    assert!(both.starts_with("[lost];[runnable] 798\n") && total(&both) == 40_000, "{both}");
}

#[test]
fn unlike_quantities_are_refused() {
    let (wall, locks) = (fixture("v1.json"), fixture("v1-lockwait.json"));
    let perf = |event| format!("shop 9 1.0: 5 {event}: \n\t1 a (/b)\n");
    for (texts, cause) in [
        ([&*wall, &locks], "a holds wall time and b holds lock wait"),
        ([&wall, "a;b 1\n"], "b holds numbers of no stated unit"),
        ([&perf("cycles"), &perf("faults")], "a holds cycles and b holds faults"),
        (["a;[on-cpu] 1\n", "a;[lock: b] 1\n"], "b holds lock wait in no stated unit"),
    ] {
        for command in ["report", "diff"] {
            let (status, stdout, stderr) = on_files(command, &texts, &[]);
            assert!(status == 1 && stdout.is_empty() && stderr.contains(cause), "{stderr}");
        }
    }
}

#[test]
fn filters_narrow_each_other() {
    let wall = fixture("v1.json");
    for (options, expected) in [
        (&["--process", "shop"][..], 19_601),
        (&["--process", "sho"], 0),
        (&["--pid", "20"], 2600),
        (&["--pid", "10\n20\n"], 19_601),
        (&["--pid", "10", "20"], 19_601),
        (&["--state", "io,on-cpu"], 18_001),
        (&["--frame", "^io_schedule$"], 14_000),
        (&["--frame", r"_\[k\]$"], 14_000),
        (&["--frame", r"\[(io|sleep)\]"], 15_600),
        (&["--frame", "^main$", "--not-frame", "on-cpu"], 14_000),
        (&["--frame", "main", "--frame", "take", "--pid", "10"], 3000),
    ] {
        assert_eq!(total(&report_of(&wall, options)), expected, "{options:?}");
    }
    assert!(
        notes_on(&wall, &["--frame", "io_"]).contains("The filters keep 70.0% of standard input")
    );
    assert!(notes_on(&wall, &["--frame", "none"]).contains("The filters keep nothing"));
    assert_eq!(report_of("a;b 1\nc;a 2\n", &["--process", "a"]), "a;b 1\n");
}

#[test]
fn a_range_needs_a_timeline_and_tells_what_is_not_in_it() {
    assert_refused(fixture("v1.json"), &["--to", "1ms"], "trace with --timeline");
    let locks = fixture("v1-lockwait.json");
    assert_eq!(total(&report_of(&locks, &["--from", "2ms", "--to", "4ms"])), 2000);
}

#[test]
fn min_needs_a_timeline_and_state_needs_states() {
    assert_refused(fixture("v1.json"), &["--min", "1ms"], "--timeline");
    assert_refused(fixture("v1-lockwait.json"), &["--state", "io"], "which --state needs");
    let long = report_of(&fixture("v3-convoy.json"), &["--min", "50ms", "--state", "sleep"]);
    assert!(
        long.contains(";look_up;")
            && long.contains(";reindex;usleep;")
            && !long.contains(";serve;usleep;"),
        "{long}"
    );
}

#[test]
fn a_range_has_the_cpu_time_of_its_samples() {
    let build = fixture("v3-build.json");
    let on_cpu = |range: &[&str]| {
        total(&report_of(&build, &[&["--state", "on-cpu", "--unit", "count"], range].concat()))
    };
    let (early, late) = (on_cpu(&["--to", "200ms"]), on_cpu(&["--from", "200ms"]));
    assert!(early > 0 && late > 0);
    assert_eq!(early + late, on_cpu(&[]));
}

#[test]
fn inverted_stacks_start_at_their_leaves() {
    let inverted =
        report_of(&fixture("v1.json"), &["--invert", "--group-by", "pid", "--frame", "io_"]);
    assert_eq!(inverted, "[pid: 10];[io];io_schedule_[k];shop+0x1200;main;shop 14000\n");
    assert_eq!(report_of("pool 2;a 1\n", &["--invert"]), "a;pool_2 1\n");
}

const BEFORE: &str = "a;keep 50\na;grow 30\na;gone 20\n";
const AFTER: &str = "a;keep 50\na;grow 65\na;new 5\n";

#[test]
fn a_comparison_ranks_by_change() {
    let (status, table, _) = on_files("diff", &[BEFORE, AFTER], &[]);
    assert_eq!(status, 0);
    let rows = [
        "from 100 to 120: +20.0%",
        "grow grew by 35, 35.0% of BEFORE's total. gone shrank by 20,",
        "+35 +35.0% 30 65 grow -20 -20.0% 20 0 gone +5 +5.0% 0 5 new",
    ];
    assert_reads(&table, &rows);
    assert!(!table.contains("keep"));
    let folded = on_files("diff", &[BEFORE, AFTER], &["--format", "folded"]).1;
    assert_eq!(folded, "a;gone 20 0\na;grow 30 65\na;keep 50 50\na;new 0 5\n");
    assert!(
        on_files("diff", &[BEFORE, AFTER], &["--format", "csv"])
            .1
            .contains("\nfunction,gone,,20,0,-20,-20.00\n")
    );
    let scaled = on_files(
        "diff",
        &["a;b 1.5\n", "a;b 2\na;c 4\n"],
        &["--normalize", "total", "--format", "folded"],
    )
    .1;
    assert_eq!(scaled, "a;b 6 2\na;c 0 4\n");
}

#[test]
fn the_differential_graph_is_red_where_it_grew() {
    let svg = on_files(
        "diff",
        &["a;grow 30\na;less 40\n", "a;grow 60\na;less 10\n"],
        &["--format", "svg"],
    )
    .1;
    let colour = |title: &str| {
        svg.split_once(title).unwrap().1.split_once("rgb(").unwrap().1.split_once(')').unwrap().0
    };
    assert!(
        colour("<title>grow (60,").starts_with("255,")
            && colour("<title>less (10,").ends_with(",255")
    );
}

#[test]
fn a_longer_window_alone_is_no_change() {
    let wall = fixture("v1.json");
    let twice = merged(&[&wall, &wall], &["--format", "json"]);
    let (status, table, _) = on_files("diff", &[&wall, &twice], &["--fail-above", "0"]);
    assert_eq!(status, 0);
    assert_reads(&table, &["The rate went from 40.0 ms to 40.0 ms in each 2.00 s: +0.0%."]);
    assert_eq!(
        on_files("diff", &[&wall, &twice], &["--fail-above", "99", "--normalize", "none"]).0,
        3
    );
}

#[test]
fn commands_are_compared_by_their_totals() {
    let once = fixture("v3-convoy.json");
    let thrice = merged(&[&once, &once, &once], &["--format", "json"]);
    let (status, text, _) = on_files("diff", &[&once, &thrice], &["--fail-above", "50"]);
    assert_eq!(status, 3);
    assert_reads(&text, &["The total went from", "+200.0%"]);
}

#[test]
fn rows_name_the_function_in_which_the_stacks_differ() {
    let stacks = |cache: u32, billing: u32| {
        let rpc = "rpc;recv;schedule_[k];[sleep]";
        format!("app;main;call_cache;{rpc} {cache}\napp;main;call_billing;{rpc} {billing}\n")
    };
    let text = on_files("diff", &[&stacks(500, 100), &stacks(100, 500)], &[]).1;
    assert_reads(
        &text,
        &[
            "call_billing > rpc > recv [sleep] grew by 400",
            "call_cache > rpc > recv [sleep] shrank by 400",
        ],
    );
}

#[test]
fn culprits_on_one_side_do_not_turn_a_fall_into_a_rise() {
    let texts = ["app;main;[sleep] 100\n", "app;main;[sleep];--;post;clerk 40\n"];
    let folded = on_files("diff", &texts, &["--invert", "--format", "folded"]).1;
    assert_eq!(folded, "[sleep];main;app 100 40\n");
}

#[test]
fn growth_above_the_limit_gives_status_3() {
    for (texts, limit, status, said) in [
        (
            [BEFORE, AFTER],
            "19",
            3,
            "the total grew by 20, 20.0% of BEFORE's total, which is above 19%",
        ),
        ([BEFORE, AFTER], "30%", 3, "function grow grew by 35"),
        ([BEFORE, AFTER], "35", 0, ""),
        (["a;x 10\nb;x 90\n", "a;x 90\nb;x 10\n"], "5", 3, "stack a;x grew by 80"),
        (["a;b 100\n", "a;b 10\n"], "0", 0, ""),
        (["a;b 0\n", "a;b 1\n"], "1000", 3, "from nothing"),
    ] {
        let (found, table, stderr) = on_files("diff", &texts, &["--fail-above", limit]);
        assert!(found == status && !table.is_empty() && stderr.contains(said), "{limit}: {stderr}");
    }
}
