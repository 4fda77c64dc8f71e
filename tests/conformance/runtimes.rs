//! Programs that have no usual unwind data: Go's, those on musl, and Node.js.

use xprof_tests::{Folded, Report, Sandbox, assert_share, cases, is_emulated};

cases![
    Ebpf, Root, Musl: musl_is_whole, musls_locks_are_told_apart;
    Ebpf, Root, OldGo: old_go_is_whole_and_named, old_go_is_followed_through_c;
    Ebpf, Root, NewGo: new_go_is_whole_and_named, new_go_is_followed_through_c;
    Ebpf, Root, Node: nodes_own_threads_are_idle
];

fn musl_is_whole(sandbox: &Sandbox) {
    sandbox.install_musl();
    for layout in ["chain-musl", "chain-musl-static"] {
        let report = sandbox.trace(&["wall", "--", &sandbox.workload(layout), "100"]);
        // On arm64 _start has left no frame.
        let start = if cfg!(target_arch = "aarch64") { "" } else { "_start;..;" };
        report.assert_napped(&format!("{start}main;outer;middle;inner;nanosleep"), "slept");
        report.assert_none("[truncated]");
    }
}

fn musls_locks_are_told_apart(sandbox: &Sandbox) {
    sandbox.install_musl();
    for layout in ["locks-musl", "locks-musl-static"] {
        let program = sandbox.workload(layout);
        let trace = |options: &[&str]| {
            sandbox.trace(
                &[&["lockwait", "--user", "--group-by", "caller"], options, &["--", &program]]
                    .concat(),
            )
        };
        let assert_waits = |report: &Report, function: &str, label: &str| {
            report.assert_waited(&format!("[caller: {function}];..;[lock: {label}"), function)
        };
        let report = trace(&[]);
        assert_waits(&report, "wait_mutex", "mutex ledger]");
        assert_waits(&report, "wait_shelf", "mutex shelves+0x50]");
        assert_waits(&report, "wait_reader", "rwlock catalogue (read)]");
        assert_waits(&report, "wait_writer", "rwlock catalogue (write)]");
        assert_waits(&report, "wait_semaphore", "semaphore tickets]");
        for idle in ["wait_condition", "pthread_timedjoin_np", "[truncated]"] {
            report.assert_none(idle);
        }
        let with_idle = trace(&["--idle"]);
        assert_waits(&with_idle, "wait_condition", "condvar*");
        assert_waits(&with_idle, "wait_join", "join]");
    }
}

/// Nearly all that has `frame` has the whole `chain`.
#[track_caller]
fn assert_reached(folded: &Folded, frame: &str, chain: &str) {
    assert_share(frame, folded.under(chain), folded.under(frame), 97.0);
}

const MAIN: &str = "runtime.goexit;runtime.main;main.main";

fn go_is_whole_and_named(sandbox: &Sandbox, name: &str) {
    let program = sandbox.workload(name);
    let trace = |plan, mode| sandbox.trace(&[plan, "--", &program, mode]);
    let report = trace("oncpu", "leaf");
    assert_eq!(
        report.under(&format!("{MAIN};main.leaves;main.repeat;main.middle;main.leaf")),
        report.under("main.leaf")
    );
    report.under("main.leaf;main.scramble");
    let frames = report.recording["frames"].as_array().unwrap();
    let inlined = frames.iter().find(|frame| frame["name"] == "main.scramble").unwrap();
    let source = include_str!("../workloads/go/main.go");
    let line = source.lines().nth(inlined["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(
        inlined["kind"] == "inlined" && (line.contains("turn") || line.contains("value")),
        "{inlined}"
    );
    assert!(inlined["file"].as_str().unwrap().ends_with("/go/main.go"), "{inlined}");

    // Its stacks are 200 KB deep. An emulated xprof cannot unwind a thousand of those in a second.
    let hz = if is_emulated() { "97" } else { "997" };
    let report = sandbox.trace(&["oncpu", "--frequency", hz, "--", &program, "grow"]);
    let growing = report.with("runtime.newstack;runtime.copystack");
    assert_reached(
        &growing,
        "runtime.copystack",
        "runtime.goexit;..;runtime.morestack;runtime.newstack",
    );
    growing.under("main.grow.func1*;..;main.descend;runtime.morestack");
    assert_reached(&report, "runtime.systemstack", "runtime.goexit;..;runtime.systemstack");
    assert_share("whole", report.total() - report.broken().total(), report.total(), 98.0);

    let in_clock = trace("oncpu", "clock").with("time.Now");
    assert_reached(&in_clock, "time.Now", &format!("{MAIN};main.clock"));

    let locks = sandbox.trace(&["lockwait", "--user", "--", &program, "idle"]);
    assert!(locks.loss("idle") > 3e8, "{:?}", locks.losses());
    let in_runtime_locks = locks.select(|line| line.has("runtime.lock2;..;[lock: mutex*"));
    assert_eq!(locks.total(), in_runtime_locks.total(), "{:?}", locks.folded);
}

/// With a thread that was already waiting in C, and then with waits that the probes see begin.
fn go_is_followed_through_c(sandbox: &Sandbox, name: &str) {
    let into_c = "runtime.cgocall;runtime.asmcgocall;*_Cfunc_from_go;from_go";
    let back = format!("callBack;crosscall2;runtime.cgocallback;..;main.callBack;..;{into_c}");
    let chain = format!("{MAIN};..;{into_c};{back};{back}");
    let mut program = sandbox.ready(&[&sandbox.workload(name), "c"]);
    let trace = sandbox.start(&["offcpu", "--pid", &program.pid()]);
    program.go();
    let report = trace.finish_after(program);
    report.under(&format!("{chain};..;*read*;..;[sleep]"));
    report.assert_napped(&format!("{chain};doze"), "slept");
    assert_share("whole", report.total() - report.broken().total(), report.total(), 99.0);
}

fn old_go_is_whole_and_named(sandbox: &Sandbox) {
    go_is_whole_and_named(sandbox, "go-old-stripped");
}

fn new_go_is_whole_and_named(sandbox: &Sandbox) {
    go_is_whole_and_named(sandbox, "go-new-stripped");
}

fn old_go_is_followed_through_c(sandbox: &Sandbox) {
    go_is_followed_through_c(sandbox, "go-old");
}

fn new_go_is_followed_through_c(sandbox: &Sandbox) {
    go_is_followed_through_c(sandbox, "go-new");
}

fn nodes_own_threads_are_idle(sandbox: &Sandbox) {
    // Reading a file starts its pool of workers.
    let script = "fs.readFile('/dev/null', () => { console.log('ready'); process.stdin.resume() })";
    let node = sandbox.ready(&["node", "-e", script]);
    let report = sandbox.trace(&["lockwait", "--user", "-d", "300ms", "--pid", &node.pid()]);
    assert_share("idle", report.loss("idle"), report.loss("idle") + report.total(), 99.0);
}
