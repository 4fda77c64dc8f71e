//! What each wait was for, whether it was idle, and the titles of processes.

use xprof_tests::{Bracket, Folded, Report, Sandbox, assert_contains, cases, is_emulated};

cases![
    Ebpf, Root, Alone: peers_children_and_timers_have_their_own_totals, many_objects_merge;
    Ebpf, Root, Alone, Disk: files_have_their_paths_in_fsync_and_in_faults;
    Ebpf, Root: waiting_for_work_is_idle_and_waiting_for_a_reply_is_not, processes_have_titles_without_secrets
];

fn by_object(sandbox: &Sandbox, arguments: &[&str]) -> Report {
    let program = sandbox.workload("objects");
    sandbox.trace(
        &[&["offcpu", "--no-children", "--group-by", "object", "--", &program], arguments].concat(),
    )
}

fn peers_children_and_timers_have_their_own_totals(sandbox: &Sandbox) {
    let program = sandbox.workload("objects");
    let report = sandbox.trace(&["offcpu", "--group-by", "object", "--", &program, "peers"]);
    let own = report.select(|line| line.frames[1] == program.name && !line.has("start_peer"));
    let tcp = |port| format!("tcp 127.0.0.1:{}", report.truth.sum(port));
    // A child may take its parent's CPU before the parent has begun to wait.
    let preempted = own.with("[object: none];..;peers;..;[runnable]").total();
    for (object, name) in [
        (tcp("slow port"), "slow"),
        (tcp("quick port"), "quick"),
        ("child sleep 0.4".into(), "slow child"),
        ("child sleep 0.2".into(), "quick child"),
        ("pipe (filter)".into(), "pipe"),
        ("unix service".into(), "unix"),
        ("timer".into(), "timer"),
    ] {
        let told = report.truth.sum(name);
        Bracket { least: 0.97 * told - preempted, most: 1.03 * told }
            .assert_holds(&object, own.under(&format!("[object: {object}]")));
    }
    for call in ["ask;", "ask_by_poll;", "ask_by_epoll;"] {
        own.under(&format!("[object: {}];..;{call}..;[sleep]", tcp("slow port")));
    }
    assert_contains(&report.text(sandbox, "summary"), &tcp("slow port"));
    assert!(!sandbox.xprof(&["report", &report.recording_file]).stdout.contains("[object"));
}

fn files_have_their_paths_in_fsync_and_in_faults(sandbox: &Sandbox) {
    let disk = sandbox.disk();
    let folder = disk.path().canonicalize().unwrap();
    let report = by_object(sandbox, &["files", folder.to_str().unwrap()]);
    let object = |name| format!("[object: file {}]", folder.join(name).display());
    for name in ["small", "journal"] {
        // Being preempted is no wait for the file, and the workload's clock cannot leave it out.
        let preempted = report.with("[object: none];..;save;..;[runnable]").total();
        // The CPU clock of a thread that wakes an idle CPU runs from the wake-up, and not from the switch.
        let woken = report.with(&format!("{};..;save;..;[runnable]", object(name))).total();
        let Bracket { least, most } = report.truth.bracket(name);
        let truth = Bracket { least: 0.97 * least - preempted, most: 1.03 * most + woken };
        truth.assert_holds(name, report.under(&format!("{};..;save", object(name))));
    }
    assert_eq!(
        report.under(&format!("{};..;touch_pages;..;[io]", object("small"))),
        report.under("touch_pages;..;[io]")
    );
}

fn many_objects_merge(sandbox: &Sandbox) {
    let report = by_object(sandbox, &["many", if is_emulated() { "300" } else { "10000" }]);
    let objects =
        report.recording["objects"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let count = |start| objects.clone().filter(|it| it.starts_with(start)).count();
    assert!(count("tcp") <= 3 && count("pipe") < 200, "{:?}", report.roots());
    report
        .under(&format!("[object: tcp 127.0.0.1:* to port {}];..;greet", report.truth.sum("port")));
    let merged = format!("*{}]", sandbox.path("spool/*").display());
    report.with("[object: pipe /*").under(&merged);
}

#[track_caller]
fn assert_only_requests(folded: &Folded) {
    for idler in ["idle_pool", "idle_counter", "idle_acceptor", "idle_loop"] {
        folded.assert_none(&format!("{idler};..;[sleep]"));
    }
    ["request_in_read", "request_in_poll"].iter().for_each(|it| _ = folded.under(it));
}

fn waiting_for_work_is_idle_and_waiting_for_a_reply_is_not(sandbox: &Sandbox) {
    let program = sandbox.workload("objects");
    let workload = sandbox.stuck(&[&program, "idlers"]);
    let old = sandbox.trace(&[
        "offcpu",
        "--no-idle",
        "--no-children",
        "-d",
        "200ms",
        "--pid",
        &workload.pid(),
    ]);
    assert_only_requests(&old);
    // The main thread is idle too.
    assert_eq!([old.total(), old.loss("idle")], [2.0 * old.window(), 5.0 * old.window()]);

    let trace = sandbox.start(&["wall", "--no-children", "--", &program, "idlers"]);
    trace.process.await_stdout("stuck");
    trace.process.signal(libc::SIGTERM);
    let new = trace.finish_with(128 + libc::SIGTERM);
    assert_contains(&new.text(sandbox, "summary"), " Idle, set aside: ");
    assert_only_requests(&new.again(sandbox, &["--unit", "ns", "--no-idle"]));
}

fn processes_have_titles_without_secrets(sandbox: &Sandbox) {
    std::fs::write(
        sandbox.path("old.sh"),
        "echo ready; read x; sh new.sh --password hunter2 hunter3",
    )
    .unwrap();
    std::fs::write(sandbox.path("new.sh"), "sleep 0.05").unwrap();
    let mut old = sandbox.ready(&["sh", "old.sh", "hunter4"]);
    let (pid, trace) = (old.pid(), sandbox.start(&["wall", "--pid", &old.pid()]));
    old.type_in("\n");
    old.finish();
    let report = trace.finish();
    let summary = report.text(sandbox, "summary");
    for row in [&format!(" {pid} sh old.sh"), " sh new.sh", " sleep 0.05"] {
        assert_contains(&summary, row);
    }
    assert!(!sandbox.read(&report.recording_file).contains("hunter"));
}
