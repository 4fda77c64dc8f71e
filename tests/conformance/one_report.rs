//! Three tracers watch one run of a program, and must give one report.

use std::collections::BTreeMap;

use xprof_tests::{Bracket, Line, Postgres, Release, Report, Sandbox, Truth, assert_near, cases};

cases![
    Systemtap, DCompiler: lock_waits_are_the_same_on_all_three, wall_is_the_same_on_all_three;
    Systemtap, Postgres: a_servers_marks_agree_with_its_wait_events
];

/// Each tracer waits for the probes of the others, which under emulation are slow.
const PERCENT: f64 = 15.0;
const BACKENDS: [&str; 3] = ["ebpf", "systemtap", "dtrace"];

/// Traces the workload's `mode` until it is done.
fn reports(sandbox: &Sandbox, options: &[&str], mode: &str) -> ([Report; 3], Truth) {
    let (program, unwind) = (sandbox.workload("portable"), sandbox.unwind_options());
    let traces = BACKENDS.map(|backend| {
        let mut words = [options, &["--backend", backend, "--exec", &program.name]].concat();
        words.extend(unwind.iter().map(String::as_str).filter(|_| backend == "systemtap"));
        sandbox.start(&words)
    });
    let mut workload = sandbox.spawn(&[&program, mode]);
    workload.go();
    let truth = workload.await_stdout("done");
    traces.iter().for_each(|trace| trace.process.signal(libc::SIGINT));
    let reports = traces.map(|trace| trace.finish());
    for (report, backend) in reports.iter().zip(BACKENDS) {
        assert_eq!(report.recording["run"]["backend"], backend);
    }
    (reports, truth)
}

/// The largest `count` sums of lines that have the same `key`, largest first.
fn leading(
    report: &Report,
    count: usize,
    key: impl Fn(&Line) -> Option<String>,
) -> Vec<(String, f64)> {
    let mut sums = BTreeMap::<String, f64>::new();
    for (key, line) in report.0.iter().filter_map(|line| Some((key(line)?, line))) {
        *sums.entry(key).or_default() += line.weight;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums.truncate(count);
    sums
}

/// Close totals may change places, so the order is not compared.
#[track_caller]
fn assert_same(reports: &[Report], count: usize, key: impl Fn(&Line) -> Option<String>) {
    let found = |report| BTreeMap::from_iter(leading(report, count, &key));
    let first = found(&reports[0]);
    assert_eq!(first.len(), count, "{first:#?}");
    for (other, backend) in reports.iter().map(found).zip(BACKENDS).skip(1) {
        assert!(other.keys().eq(first.keys()), "ebpf: {first:#?}\n{backend}: {other:#?}");
        for (stack, &time) in &first {
            let shown =
                Vec::from_iter(stack.split(';').filter(|it| !it.ends_with("_[k]"))).join(";");
            assert_near(&format!("{backend}: {shown}"), other[stack], time, PERCENT);
        }
    }
}

/// Those of its frames that are in `own`, and its label. DTrace cannot walk through the C library.
fn outline(line: &Line, own: &[&str]) -> Option<String> {
    let kept = line.frames.iter().filter(|frame| own.contains(&frame.as_str())).cloned();
    let kept = Vec::from_iter(kept).join(";");
    (!kept.is_empty()).then(|| format!("{kept};{}", line.frames[line.frames.len() - 1]))
}

fn wall_is_the_same_on_all_three(sandbox: &Sandbox) {
    let (reports, truth) = reports(sandbox, &["wall", "-F", "199"], "rounds");
    let own = ["worker", "short_rest", "long_rest", "doze"];
    // The main thread dozes until each tracer stops, which is later for the slower ones.
    let is_rest = |line: &Line| line.has("worker;..;doze;..;[sleep]");
    assert_same(&reports, 2, |line| outline(line, &own).filter(|_| is_rest(line)));
    for (report, backend) in reports.iter().zip(BACKENDS).skip(1) {
        for stack in ["worker;heavy_work;..;[on-cpu]", "worker;light_work;..;[on-cpu]"] {
            let first = reports[0].under(stack);
            let margin = first * PERCENT / 100.0 + truth.sampling_error(199.0);
            let expected = Bracket::exactly(first).give_or_take(margin);
            expected.assert_holds(&format!("{backend}: {stack}"), report.under(stack));
        }
    }
    assert_same(&reports, 1, |line| line.has("worker").then(|| "the worker's time".into()));
    // The other two agree on every frame.
    let whole = |line: &Line| line.has("worker;..;[sleep]").then(|| line.frames.join(";"));
    assert_same(&reports[..2], 2, whole);
}

fn lock_waits_are_the_same_on_all_three(sandbox: &Sandbox) {
    let (reports, _) = reports(sandbox, &["lockwait", "--user"], "locks");
    assert_same(&reports, 1, |line| outline(line, &["wait_sysv"]));
    let own = ["wait_sysv", "wait_semaphore"];
    let whole = |line: &Line| outline(line, &own).map(|_| line.frames.join(";"));
    assert_same(&reports[..2], 2, whole);
    // DTrace knows a mutex by its address. Two of the waits last until each tracer stops.
    let end = |report: &Report| 1e3 * report.number("/run/window/start_unix_us") + report.window();
    let first_end = reports.iter().map(end).fold(f64::MAX, f64::min);
    let until_then = |it: &Report| it.under("[lock: mutex *") - 2.0 * (end(it) - first_end);
    for (report, backend) in reports.iter().zip(BACKENDS).skip(1) {
        let what = format!("{backend}: mutexes");
        assert_near(&what, until_then(report), until_then(&reports[0]), PERCENT);
    }
}

/// eBPF reads the server's own wait events.
fn a_servers_marks_agree_with_its_wait_events(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &[]);
    server.run("pgbench", &["-i", "-s", "1"]);
    let start = |backend| {
        sandbox.start(&["lockwait", "--user", "--backend", backend, "--pid", &server.pid()])
    };
    let traces = [BACKENDS[0], BACKENDS[1]].map(start);
    server.run("pgbench", &["-c", "32", "-T", "10"]);
    let reports = traces.map(|trace| trace.interrupt());
    let label = |line: &Line, start| line.frames.last().filter(|it| it.starts_with(start)).cloned();
    assert_same(&reports, 2, |line| label(line, "[lock: Lock:"));
    assert_same(&reports, 1, |line| label(line, "[lock: LWLock:"));
}
