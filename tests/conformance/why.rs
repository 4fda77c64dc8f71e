//! The critical path.

use xprof_tests::{Report, Sandbox, assert_contains, assert_near, assert_share, cases, pythons};

cases![
    Ebpf, Root:
        it_leads_through_a_pipeline,
        it_leads_through_parallel_jobs,
        it_ends_at_a_process_outside_that_can_be_added,
        it_starts_from_any_thread,
        every_format_and_diff_take_it,
        wrong_requests_are_refused;
    Ebpf, Root, Alone: lost_events_are_marked_and_the_rest_adds_up;
    Ebpf, Root, Alone, RealCpu: it_leads_through_threads_and_a_lock, slow_stretches_are_seen_from_inside;
    Ebpf, Root, Alone, RealCpu, X86: slow_calls_are_seen_from_inside;
    Ebpf, Root, Alone, RealCpu, Python: a_slow_python_handler_is_named;
    Ebpf, Root, Alone, RealCpu, Node: a_blocked_event_loop_is_named
];

/// Each of the `parts` is a pattern, whose last frame is the name that the workload told its length by.
#[track_caller]
fn assert_path(report: &Report, parts: &[&str]) {
    for part in parts {
        let length = report.truth.bracket(part.rsplit(';').next().unwrap());
        length.give_or_take(0.03 * length.least).assert_holds(part, report.under(part));
    }
    let threads = report.recording["threads"].as_array().unwrap();
    // A child may leave its CPU for the last time after the command has.
    let command = &threads.iter().min_by_key(|it| it["process_start_ns"].as_u64()).unwrap()["pid"];
    let own = threads.iter().filter(|it| it["pid"] == *command);
    // The command's own last switch may come after xprof has heard of its exit and closed the window.
    let opened = report.number("/run/window/start_ns");
    let ended = own.filter_map(|it| it["end_ns"].as_f64()).reduce(f64::max);
    let length = ended.map_or(report.window(), |it| report.window().min(it - opened));
    let steps = report.recording["timeline"].as_array().unwrap().iter();
    let steps = Vec::from_iter(steps.map(|it| [1, 2].map(|at| it[at].as_f64().unwrap())));
    assert!(
        steps.windows(2).all(|pair| pair[0][0] + pair[0][1] == pair[1][0]),
        "the steps do not tile"
    );
    assert_eq!(report.total(), length - steps[0][0]);
    report.assert_none("alongside");
}

fn it_leads_through_threads_and_a_lock(sandbox: &Sandbox) {
    let program = sandbox.workload("critical");
    let report = sandbox.trace(&["why", "--", &program, "threads"]);
    let via = format!("[via: {0}];{0};..;", program.name);
    let [compute, download, reindex] =
        ["worker;compute", "worker;download", "holder;reindex"].map(|it| format!("{via}{it}"));
    assert_path(&report, &["threads;prepare", &compute, &download, &reindex, "threads;finish"]);
    // The program's clock cannot see its own start and exit.
    let timed = report.select(|line| line.has("threads") || line.has("[via: *"));
    assert_near("elapsed", timed.total(), report.truth.sum("elapsed"), 1.0);
    // It is waited for as its last nap ends.
    assert!(report.with("decoy").total() < 0.03 * report.total(), "{:?}", report.folded);
    let summary = report.text(sandbox, "summary");
    let story = summary.split_once("the path, in order of time").unwrap().1;
    let order = ["prepare", "compute", "download", "reindex", "finish"]
        .map(|it| story.find(&format!(" in {it}")));
    assert!(order[0].is_some() && order.is_sorted(), "{summary}");
}

fn it_leads_through_a_pipeline(sandbox: &Sandbox) {
    let script = format!("exec 3>&1; {0} produce | {0} consume", &*sandbox.workload("critical"));
    let report = sandbox.trace(&["why", "--", "sh", "-c", &script]);
    assert_path(&report, &["[via: sh];[via: *;..;produce;compute", "[via: sh];..;consume;finish"]);
}

/// The decoy ends while the second job runs, and so wakes make in between.
fn it_leads_through_parallel_jobs(sandbox: &Sandbox) {
    let program = sandbox.workload("critical");
    let rules =
        [("finish", "compute decoy"), ("compute", "download"), ("download", ""), ("decoy", "")];
    let rules = rules.map(|(job, needs)| format!("{job}: {needs}\n\t{} {job}\n", &*program));
    std::fs::write(sandbox.path("Makefile"), rules.concat()).unwrap();
    let report = sandbox.trace(&["why", "--", "env", "-u", "MAKEFLAGS", "make", "-s", "-j3"]);
    assert_path(
        &report,
        &["[via: make];..;download", "[via: make];..;compute", "[via: make];..;finish"],
    );
    report.assert_none("decoy_job");
    assert_contains(&report.text(sandbox, "summary"), &format!("{} compute: ", program.name));
}

fn it_ends_at_a_process_outside_that_can_be_added(sandbox: &Sandbox) {
    let [server, client] = [(); 2].map(|()| sandbox.workload("critical"));
    let backend = sandbox.ready(&[&server, "backend"]);
    let alone = sandbox.trace(&["why", "--", &client, "client"]);
    assert_share(
        "outside",
        alone.under(&format!("client;..;[sleep];--;..;{}", server.name)),
        alone.under("client;..;[sleep]"),
        99.0,
    );
    assert_contains(&alone.stderr, &format!("Next: xprof why --pid {} -- ", backend.pid()));
    let both = sandbox.trace(&["why", "--pid", &backend.pid(), "--", &client, "client"]);
    let inside = format!("[via: {}];{};..;backend;compute", client.name, server.name);
    let waited =
        both.with("client;..;[sleep]").total() + both.under(&format!("[via: {}]", client.name));
    assert_share("inside", both.under(&inside), waited, 80.0);
}

fn it_starts_from_any_thread(sandbox: &Sandbox) {
    let server = sandbox.ready(&[&sandbox.workload("critical"), "server"]);
    let tasks = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let tid = tasks
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .find(|it| *it != server.pid());
    let trace = |options: &[&str]| {
        sandbox.trace(&[&["why", "-d", "100ms", "--pid", &server.pid()], options].concat())
    };
    for (options, frame) in [(&[][..], "server"), (&["--thread", &tid.unwrap()], "serve")] {
        let report = trace(options);
        assert_eq!([report.under(frame), report.total()], [report.window(); 2]);
    }
    assert_contains(&trace(&["--thread", "nobody"]).stderr, "The target had no thread nobody.");
}

fn every_format_and_diff_take_it(sandbox: &Sandbox) {
    let program = sandbox.workload("critical");
    let [before, after] = ["decoy", "download"]
        .map(|job| sandbox.trace(&["why", "--", "sh", "-c", &format!("{} {job}; :", &*program)]));
    for format in ["svg", "html", "speedscope"] {
        assert_contains(&before.text(sandbox, format), "[via: sh]");
    }
    for format in ["csv", "trace"] {
        assert_contains(&before.text(sandbox, format), "decoy_job");
    }
    sandbox.xprof(&["report", &before.recording_file, "-o", "path.pb.gz"]).expect_status(0);
    assert_contains(&sandbox.run(&["zgrep", "-ao", "via: sh", "path.pb.gz"]), "via: sh");
    let words = ["diff", &before.recording_file, &after.recording_file, "--format", "summary"];
    assert_contains(&sandbox.xprof(&words).expect_status(0).stdout, "decoy_job");
}

fn wrong_requests_are_refused(sandbox: &Sandbox) {
    for (words, cause) in [
        (&["why", "--exec", "nobody"][..], "why needs a thread to start from"),
        (&["why", "--pid", "1", "--every", "1s"], "why cannot do --every"),
        (&["why", "--pid", "1", "--overhead", "2%"], "cannot do --overhead"),
    ] {
        sandbox.xprof(words).expect_refusal(2, cause);
    }
}

fn lost_events_are_marked_and_the_rest_adds_up(sandbox: &Sandbox) {
    let mut storm = sandbox.ready(&[&sandbox.workload("storm"), "150000", "wait", "linger"]);
    let trace = sandbox.start(&["why", "--pid", &storm.pid()]);
    trace.process.signal(libc::SIGSTOP);
    storm.go();
    storm.await_stdout("done");
    trace.process.signal(libc::SIGCONT);
    let report = trace.interrupt();
    assert_eq!(report.total(), report.window());
    assert_eq!(report.under("[lost];[unknown]"), report.loss("path-lost"));
}

/// Waits for a CPU are left out, since they depend on what else the machine does.
#[track_caller]
fn assert_planted(report: &Report, function: &str) {
    let own = report.select(|line| !line.has("[runnable]"));
    assert_share("planted", own.under(function), own.total(), 95.0);
}

/// Four of the server's requests are slow.
fn assert_slow_ones(sandbox: &Sandbox, options: &[&str], kind: &str) {
    let mut server = sandbox.ready(&[&sandbox.workload("critical"), "server"]);
    let report =
        sandbox.trace_until_done(&[&["why", "--min", "55ms"], options].concat(), &mut server);
    assert_eq!(report.number("/run/episodes/slow/count"), 4.0);
    assert_near("slow ones", report.total(), report.truth.sum("slow"), 3.0);
    assert_planted(&report, "handle;fetch_each_row;fetch_row");
    let summary = report.text(sandbox, "summary");
    for text in [
        &format!(" {kind} took 55.0 ms or more"),
        "A slow one waits in fetch_row 60 times, for ",
        "a usual one once, for 1.",
    ] {
        assert_contains(&summary, text);
    }
}

fn slow_calls_are_seen_from_inside(sandbox: &Sandbox) {
    assert_slow_ones(sandbox, &["--function", "handle"], "of 400 calls of handle");
}

fn slow_stretches_are_seen_from_inside(sandbox: &Sandbox) {
    assert_slow_ones(sandbox, &[], "busy stretches");
}

fn a_slow_python_handler_is_named(sandbox: &Sandbox) {
    for python in pythons() {
        let report = sandbox.trace_until_done(
            &["why", "--min", "55ms"],
            &mut python.ready(sandbox, &[], "requests"),
        );
        assert_eq!(report.number("/run/episodes/slow/count"), 2.0);
        assert_planted(&report, "py::fetch_each_row:*");
    }
}

fn a_blocked_event_loop_is_named(sandbox: &Sandbox) {
    const SCRIPT: &str = "
        function hashAll() { for (const end = Date.now() + 80; Date.now() < end; ); }
        let ticks = 0;
        console.log('ready');
        process.stdin.once('data', () => setInterval(() => {
            if (++ticks % 100 == 50) hashAll();
            if (ticks == 300) console.log('done');
        }, 2));";
    let mut node = sandbox.ready(&[
        "node",
        "--perf-basic-prof",
        "--interpreted-frames-native-stack",
        "-e",
        SCRIPT,
    ]);
    let report = sandbox.trace_until_done(&["why", "--min", "55ms"], &mut node);
    _ = std::fs::remove_file(format!("/tmp/perf-{}.map", node.pid()));
    assert_eq!(report.number("/run/episodes/slow/count"), 3.0);
    assert_planted(&report, "*hashAll*");
}
