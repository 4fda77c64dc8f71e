//! Each limit of a script tracer is announced where it applies, or its option is refused by name.
//! The conformance suite ignores a case on a backend that has such a limit.

use xprof_tests::{Case, Sandbox, assert_contains};

/// The backend, the text, a request that must get it, and one that must not.
/// Without the last, the notice holds for every request.
fn announces(sandbox: &Sandbox, tracer: &str, text: &str, with: &str, without: Option<&str>) {
    let notes = |request: &str| {
        let line = format!("script {request} --backend {tracer}");
        let line = line.replace("PID", &std::process::id().to_string());
        sandbox.xprof(&Vec::from_iter(line.split(' '))).expect_status(0).stderr
    };
    let said = notes(with);
    let found = said.lines().filter(|line| line.starts_with("note: ") && line.contains(text));
    assert_eq!(found.count(), 1, "{said}");
    assert!(without.is_none_or(|request| !notes(request).contains(text)), "{without:?}");
}

fn refuses(sandbox: &Sandbox, backend: &str, option: &str, request: &str) {
    let (plan, options) = request.split_once(' ').unwrap();
    let line = format!("{plan} --backend {backend} --exec {} {options}", sandbox.unique_name());
    let status = if request.contains(" -- ") { 125 } else { 1 };
    let outcome = sandbox.xprof(&Vec::from_iter(line.split(' ')));
    let said = outcome.expect_refusal(status, &format!(" cannot do {option}: ")).stderr;
    assert_contains(&said.to_lowercase(), &format!("xprof: {backend} cannot"));
}

/// One case for each row, which calls `$check` with the row's arguments.
macro_rules! table {
    ($check:ident, $backend:literal; $($name:ident: $($argument:expr),+;)+) => {
        vec![$(Case {
            name: concat!(module_path!(), "::", $backend, "::", stringify!($name)),
            needs: &[xprof_tests::Need::Linux],
            run: |sandbox| $check(sandbox, $backend, $($argument),+),
        }),+]
    };
}

const FUNCTION: &str = "lockwait --function main --pid PID --binary /proc/PID/exe";

fn of_dtrace() -> Vec<Case> {
    table![announces, "dtrace";
        frame_pointers: "follows frame pointers", "oncpu", None;
        live_symbols: "from the symbols of live processes", "oncpu", None;
        earlier_stacks: "has no user stack of a thread that waits", "offcpu", Some("oncpu");
        short_waits: "percentiles are estimates", "offcpu", Some("offcpu --timeline");
        dropped_waits: "drops some of a busy target's", "offcpu --blame", Some("offcpu");
        user_locks: "knows user locks by address", "lockwait", Some("lockwait --kernel");
        kernel_locks: "sees a kernel lock only when", "lockwait", Some("lockwait --os freebsd");
        releasers: "lockstat does not tell who", "lockwait --blame --os freebsd", Some("lockwait --blame");
        earlier_calls: "misses calls that had begun", FUNCTION, Some("lockwait");
        returns: "can crash Go", FUNCTION, Some(&format!("{FUNCTION} --os freebsd"));
        overflows: "sees neither overflows nor", "accept-latency", Some("offcpu");
        multipath: "multipath TCP are wrong", "accept-latency", Some("accept-latency --os freebsd");
        by_hand: "misses threads that wait throughout", "wall", Some("oncpu");
        binary_by_hand: "matches --binary by its name", "wall --binary /bin/sh", Some("wall");
        long_name: "keeps 15 bytes", "wall --exec sixteen-letters-", Some("wall --exec fifteen-letters");
    ]
}

fn of_systemtap() -> Vec<Case> {
    table![announces, "systemtap";
        known_files: "unwinds only the files that its module", "oncpu", None;
        user_locks: "counts each sleep for a user lock", "lockwait", Some("lockwait --kernel");
        kernel_locks: "leaves out waits in interrupts", "lockwait", Some("lockwait --user");
        earlier_calls: "misses calls that began before", FUNCTION, Some("lockwait");
        overflows: "sees neither overflows nor", "accept-latency", Some("offcpu");
        names_by_hand: "gets the name of the one before it", "oncpu", None;
        earlier_waits_by_hand: "has no stacks of waits that began before", "offcpu", Some("oncpu");
        returns_by_hand: "can crash Go", FUNCTION, Some("lockwait");
    ]
}

macro_rules! refusals {
    ($backend:literal; $($own:tt)*) => {
        table![refuses, $backend;
            no_cgroup: "--cgroup", "offcpu --cgroup /";
            no_grouping_by_cgroup: "--group-by cgroup", "offcpu --group-by cgroup";
            no_budget: "--overhead", "offcpu --overhead 2";
            no_intervals: "--every", "wall --every 1s";
            no_queries: "--group-by query", "offcpu --group-by query";
            no_queue_blame: "accept-latency --blame", "accept-latency --blame";
            no_odd_function: "--function a:b", "lockwait --function a:b --binary /bin/sh";
            $($own)*
        ]
    };
}

pub fn cases() -> Vec<Case> {
    let by_dtrace = refusals!["dtrace";
        no_high_rate: "-F 5001", "oncpu -F 5001";
        no_function_of_a_command: "--function with a command", "lockwait --function main --binary /bin/sh -- sh";
    ];
    [of_dtrace(), by_dtrace, of_systemtap(), refusals!["systemtap";]]
        .into_iter()
        .flatten()
        .collect()
}
