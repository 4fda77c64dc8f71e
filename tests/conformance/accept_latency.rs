//! `accept-latency`. Kernels allow different hooks, so guests run some of these too.

use serde_json::Value;
use xprof_tests::{Ability, Bracket, MS, Process, Report, Sandbox, assert_contains, cases};

cases![
    Linux, Root, Able(Unwinding): bursts_are_timed_on_every_kind_of_socket;
    Root, Able(QueueBlame): a_sleeping_handler_is_blamed, a_stuck_server_is_shown_where_it_hangs;
    Root, Able(QueueWalks):
        waiting_for_room_is_not_time_in_the_queue,
        connections_cross_the_window,
        a_closing_listener_leaves_its_connections_unaccepted,
        a_listener_is_found_even_as_it_closes,
        overflows_count_whatever_follows_them;
    Root, Multipath, Able(QueueWalks): multipath_tcp_is_timed;
    Root, Ring, Able(QueueWalks): direct_descriptors_are_timed_or_counted;
    Root, Able(EveryWait):
        accepts_under_epoll,
        a_deferred_connection_waits_from_its_data,
        connections_by_syn_cookies_are_timed,
        events_come_as_they_happen;
    Linux, Root, Ring, Able(Unwinding): accepts_through_io_uring_are_timed;
    Root, Able(QueueBlame):
        a_running_handler_is_blamed,
        workers_share_a_listener,
        each_reuseport_worker_answers_for_its_own_queue,
        a_slow_start_with_an_inherited_listener_is_blamed,
        time_without_a_worker_is_blamed_on_none;
    Root, Able(QueueWalks): only_the_target_and_the_selected_listener_count;
    Root, Able(EveryWait):
        a_reset_connection_is_still_accepted,
        another_network_namespace_is_seen,
        short_waits_can_be_left_out
];

const FAMILIES: [&str; 2] = ["unix", "tcp"];

pub fn server(sandbox: &Sandbox, mode: &str, kind: &str) -> Process {
    sandbox.ready(&[&sandbox.workload("queues"), mode, kind])
}

pub fn run_wrapped(
    sandbox: &Sandbox,
    wrapper: &[&str],
    server: Process,
    options: &[&str],
) -> Report {
    let pid = server.pid();
    let trace =
        sandbox.start_wrapped(wrapper, &[&["accept-latency", "--pid", &pid], options].concat());
    trace.finish_after(server)
}

fn run(sandbox: &Sandbox, mode: &str, kind: &str, options: &[&str]) -> Report {
    run_wrapped(sandbox, &[], server(sandbox, mode, kind), options)
}

/// The count and the total are the server's own, in the stacks and in the summary.
#[track_caller]
pub fn assert_true(what: &str, report: &Report) {
    assert_eq!(report.losses().iter().find(|loss| loss.0.starts_with("unseen")), None, "{what}");
    report.truth.bracket("latency").assert_holds(what, report.total());
    assert_eq!(report.number("/listeners/0/tally/total_ns"), report.total());
    assert_eq!(
        report.number("/listeners/0/tally/count"),
        report.truth.brackets("latency").len() as f64
    );
}

fn bursts_are_timed_on_every_kind_of_socket(sandbox: &Sandbox) {
    for kind in ["unix", "seqpacket", "abstract", "tcp", "tcp6"] {
        let report = run(sandbox, "slow", kind, &[]);
        let (pid, port) = (report.truth.sum("ready"), report.truth.all("port"));
        let name = match kind {
            "tcp" => format!("tcp:127.0.0.1:{}", port[0]),
            "tcp6" => format!("tcp:[::1]:{}", port[0]),
            "abstract" => format!("unix:@xprof-{pid}.sock"),
            _ => format!("unix:xprof-{pid}.sock"),
        };
        assert_true(kind, &report);
        assert_eq!(
            report.under(&format!("_start;..;serve;take;accept;[listener: {name}]")),
            report.total()
        );
        let longest = report.truth.brackets("latency").into_iter().reduce(Bracket::max).unwrap();
        longest.assert_holds("the longest", report.number("/listeners/0/tally/max_ns"));
        assert_contains(&report.stderr, &format!("{name}\n  count 32, mean "));
        let overflows = if Ability::QueueWalks.is_lacking() { "unknown" } else { "0" };
        assert_contains(&report.stderr, &format!(", backlog 64, overflows {overflows}\n"));
    }
}

fn multipath_tcp_is_timed(sandbox: &Sandbox) {
    assert_true("multipath", &run(sandbox, "slow", "mptcp", &[]));
}

/// How long connections surely waited while one of `workers` was in its handler. Workers share equally.
fn handlers_part(report: &Report, workers: f64) -> Bracket {
    let periods = |name| Vec::from_iter(report.truth.pairs(name, ["from", "until"]));
    let (handling, mut overlap) = (periods("handling"), 0.0);
    for (from, until) in periods("queued") {
        overlap +=
            handling.iter().map(|it| (until.min(it.1) - from.max(it.0)).max(0.0)).sum::<f64>();
    }
    Bracket { least: overlap / workers, most: report.total() }
}

/// Gives the report, and the time that it blames on `handler`.
fn blame(sandbox: &Sandbox, mode: &str, kind: &str, handler: &str) -> (Report, f64) {
    let report = run(sandbox, mode, kind, &["--blame"]);
    assert_true(mode, &report);
    let blamed = report.under(&format!("[listener: *;--;..;{handler};..;_start;xp*"));
    report.assert_none("bystander");
    let counts = report.counts(sandbox);
    assert_eq!(counts.total(), report.number("/listeners/0/tally/count"));
    (report, blamed)
}

pub fn a_sleeping_handler_is_blamed(sandbox: &Sandbox) {
    for (mode, kind) in [("slow", "unix"), ("slow", "tcp"), ("late", "unix"), ("late", "tcp")] {
        let (report, blamed) = blame(sandbox, mode, kind, "slow_handler");
        handlers_part(&report, 1.0).assert_holds(mode, blamed);
        report.assert_none("housekeeping");
    }
}

/// Time on the CPU is blamed by samples, of which there are only about 60.
fn a_running_handler_is_blamed(sandbox: &Sandbox) {
    for kind in FAMILIES {
        let (report, blamed) = blame(sandbox, "busy", kind, "busy_handler");
        handlers_part(&report, 1.0).give_or_take(0.1 * report.total()).assert_holds(kind, blamed);
    }
}

fn workers_share_a_listener(sandbox: &Sandbox) {
    for kind in FAMILIES {
        let (report, blamed) = blame(sandbox, "prefork", kind, "slow_handler");
        handlers_part(&report, 4.0).assert_holds(kind, blamed);
        assert_eq!(report.again(sandbox, &["--group-by", "pid"]).roots().len(), 4);
        report.assert_none("await_children");
    }
}

fn each_reuseport_worker_answers_for_its_own_queue(sandbox: &Sandbox) {
    let report = run(sandbox, "reuseport", "tcp", &["--blame"]);
    report.truth.bracket("latency").assert_holds("both sockets", report.total());
    handlers_part(&report, 1.0).assert_holds("the slow one", report.under("--;..;slow_handler"));
    assert_eq!(report.number("/listeners/0/tally/count"), 32.0);
}

fn accepts_under_epoll(sandbox: &Sandbox) {
    FAMILIES.iter().for_each(|kind| assert_true(kind, &run(sandbox, "polling", kind, &[])));
}

pub fn accepts_through_io_uring_are_timed(sandbox: &Sandbox) {
    for (mode, kind) in
        [("ring", "unix"), ("ring", "tcp"), ("multishot", "unix"), ("multishot", "tcp")]
    {
        let report = run(sandbox, mode, kind, &[]);
        assert_true(mode, &report);
        assert_eq!(report.under("run_ring;..;[listener: *"), report.total());
    }
}

/// They must not pass for connections that were never accepted.
fn direct_descriptors_are_timed_or_counted(sandbox: &Sandbox) {
    let sees_all = sandbox.xprof(&["doctor"]).stdout.contains("hooks kernel functions");
    for kind in FAMILIES {
        let report = run(sandbox, "direct", kind, &[]);
        report.assert_none("[never accepted]");
        assert_eq!(report.number("/listeners/0/tally/count"), if sees_all { 8.0 } else { 0.0 });
        assert_eq!(
            report.stderr.contains("8 connections are missing"),
            !sees_all,
            "{}",
            report.stderr
        );
    }
}

pub fn waiting_for_room_is_not_time_in_the_queue(sandbox: &Sandbox) {
    for (kind, least_overflows, most) in [("unix", 6.0, 6.0), ("tcp", 2.0, 20.0)] {
        let report = run(sandbox, "full", kind, &[]);
        assert_true(kind, &report);
        assert_contains(&report.stderr, "peak queue depth 3, backlog 2 (full)");
        let overflows = report.number("/listeners/0/overflows");
        assert!((least_overflows..=most).contains(&overflows), "{kind}: {overflows}");
    }
}

fn a_deferred_connection_waits_from_its_data(sandbox: &Sandbox) {
    assert_true("deferred", &run(sandbox, "deferred", "tcp", &[]));
}

fn a_reset_connection_is_still_accepted(sandbox: &Sandbox) {
    assert_true("reset", &run(sandbox, "reset", "tcp", &[]));
}

pub fn connections_cross_the_window(sandbox: &Sandbox) {
    for kind in FAMILIES {
        let mut server = server(sandbox, "edges", kind);
        let trace = sandbox.start(&["accept-latency", "--pid", &server.pid()]);
        let report = trace.interrupt_after(&mut server);
        let spanning = report.under("[queued before start];[never accepted];[listener: *");
        assert_eq!(spanning, 2.0 * report.window());
        let began_before = report.under("accept;[queued before start];[listener: *");
        report.before("accepted").assert_holds("began before", began_before);
        let ends_after = report.under("xp*;[never accepted];[listener: *");
        report.after("arrived").assert_holds("ends after", ends_after);
        assert_contains(&report.stderr, "  3 never accepted");
        assert_contains(&report.stderr, "  3 queued before start");
        assert_eq!(report.losses(), []);
    }
}

fn a_stuck_server_is_shown_where_it_hangs(sandbox: &Sandbox) {
    for kind in FAMILIES {
        let server = server(sandbox, "stuck", kind);
        let report =
            sandbox.trace(&["accept-latency", "--blame", "--pid", &server.pid(), "-d", "300ms"]);
        assert_eq!(
            report.under("[never accepted];[listener: *;--;..;pause;hang;stuck"),
            report.window()
        );
    }
}

pub fn a_closing_listener_leaves_its_connections_unaccepted(sandbox: &Sandbox) {
    for kind in FAMILIES {
        let report = run(sandbox, "closing", kind, &[]);
        report.assert_waited("[never accepted]", "latency");
        assert_eq!((report.number("/listeners/0/never_accepted"), report.losses()), (20.0, vec![]));
    }
}

fn a_slow_start_with_an_inherited_listener_is_blamed(sandbox: &Sandbox) {
    let heir = sandbox.copy_as(&sandbox.built("queues"), "activated");
    for kind in FAMILIES {
        let server = server(sandbox, "activated", kind);
        let trace = sandbox.start(&["accept-latency", "--blame", "--binary", &heir]);
        let report = Report { truth: server.run_on(), ..trace.interrupt() };
        report.truth.bracket("latency").assert_holds(kind, report.total());
        handlers_part(&report, 1.0)
            .assert_holds("the start", report.under("--;..;slow_start;heir"));
    }
}

fn time_without_a_worker_is_blamed_on_none(sandbox: &Sandbox) {
    for kind in FAMILIES {
        let report = run(sandbox, "respawn", kind, &["--blame"]);
        assert_true(kind, &report);
        let unattended = Bracket { least: report.truth.sum("unattended"), most: report.total() };
        unattended.assert_holds("nobody", report.under("--;[no known acceptor]"));
        report.under("--;..;slow_handler");
    }
}

fn a_listener_is_found_even_as_it_closes(sandbox: &Sandbox) {
    for kind in FAMILIES {
        let (name, program) = (sandbox.unique_name(), sandbox.workload("queues"));
        let server =
            sandbox.ready(&["env", &format!("NEW_NAME={name}"), &program, "renamed", kind]);
        let trace = sandbox.start(&["accept-latency", "--exec", &name]);
        server.run_on();
        let report = trace.interrupt();
        let waited = report.under(&format!("{name};[never accepted];[listener: {kind}:*"));
        Bracket { least: 300.0 * MS, most: report.window() }.assert_holds(kind, waited);
    }
}

fn overflows_count_whatever_follows_them(sandbox: &Sandbox) {
    assert_eq!(
        run(sandbox, "grown", "unix", &["--min", "1m"]).number("/listeners/0/overflows"),
        10.0
    );
}

fn only_the_target_and_the_selected_listener_count(sandbox: &Sandbox) {
    let program = sandbox.workload("queues");
    let servers = ["unix", "unix", "abstract", "tcp", "tcp"]
        .map(|kind| sandbox.ready(&[&program, "stuck", kind]));
    let _other = server(sandbox, "stuck", "unix");
    let file = format!("xprof-{}.sock", servers[0].pid());
    let name = format!("@xprof-{}.sock", servers[2].pid());
    let port = servers[3].await_stdout("ready").sum("port").to_string();
    std::os::unix::fs::symlink(&file, sandbox.path("link")).unwrap();
    for (options, count, end) in [
        (&[][..], 5, ""),
        (&["unix"], 3, ".sock"),
        (&["tcp"], 2, ""),
        (&["--port", &port], 1, &port),
        (&["--path", &file], 1, &file),
        (&["--path", "link"], 1, &file),
        (&["--path", &name], 1, &name),
        (&["--path", &name, "--port", &port], 2, ""),
        (&["--path", "/nowhere"], 0, ""),
    ] {
        let report = sandbox
            .trace(&[&["accept-latency", "--exec", &program.name, "-d", "50ms"], options].concat());
        assert_eq!(
            (report.0.len(), report.with(&format!("*{end}]")).0.len()),
            (count, count),
            "{options:?}"
        );
        assert_eq!(
            report.stderr.contains("had no listening socket"),
            count == 0,
            "{}",
            report.stderr
        );
    }
}

fn another_network_namespace_is_seen(sandbox: &Sandbox) {
    let inside = r#"ip link set lo up && exec "$0" slow "$1""#;
    for kind in ["abstract", "tcp"] {
        let server = sandbox.ready(&[
            "unshare",
            "--net",
            "sh",
            "-c",
            inside,
            &sandbox.workload("queues"),
            kind,
        ]);
        assert_true(kind, &run_wrapped(sandbox, &[], server, &[]));
    }
}

/// They join the queue by another way.
pub fn connections_by_syn_cookies_are_timed(sandbox: &Sandbox) {
    let inside =
        r#"ip link set lo up && echo 2 >/proc/sys/net/ipv4/tcp_syncookies && exec "$0" slow tcp"#;
    let server =
        sandbox.ready(&["unshare", "--net", "sh", "-c", inside, &sandbox.workload("queues")]);
    let report = run_wrapped(sandbox, &[], server, &[]);
    assert_true("cookies", &report);
    report.assert_none("[queued before start]");
}

fn events_come_as_they_happen(sandbox: &Sandbox) {
    let mut waiting = server(sandbox, "edges", "unix");
    let pid = waiting.pid();
    let trace = sandbox.start(&["accept-latency", "--events", "--pid", &pid]);
    waiting.go();
    let line = trace.process.await_stdout("\n").0;
    let (milliseconds, rest) =
        line.split_once(&format!("[{pid}] ")).unwrap().1.split_once(' ').unwrap();
    assert_eq!(rest, format!("unix:xprof-{pid}.sock [queued before start]\n"));
    let report = trace.interrupt();
    let printed = Bracket::exactly(milliseconds.parse::<f64>().unwrap() * MS);
    printed
        .give_or_take(1000.0)
        .assert_holds("the event, to a microsecond", report.under("accept"));

    let server = server(sandbox, "slow", "tcp");
    let trace =
        sandbox.start(&["accept-latency", "--events", "--format", "jsonl", "--pid", &server.pid()]);
    server.run_on();
    let report = trace.finish();
    let events = report.truth.0.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let times: Vec<f64> = events.map(|event| event["latency_ns"].as_f64().unwrap()).collect();
    assert_eq!((times.len(), times.iter().sum::<f64>()), (32, report.total()));
}

fn short_waits_can_be_left_out(sandbox: &Sandbox) {
    let report = run(sandbox, "slow", "unix", &["--min", "70ms", "--timeline"]);
    let all = report.total() + report.loss("below-minimum");
    report.truth.bracket("latency").assert_holds("with what was left out", all);
    assert!(report.number("/listeners/0/tally/min_ns") >= 70.0 * MS);
    let timeline = report.recording["timeline"].as_array().unwrap();
    assert_eq!(timeline.iter().map(|wait| wait[2].as_f64().unwrap()).sum::<f64>(), report.total());
}
