//! What only the SystemTap backend does, on a real SystemTap in a guest.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use xprof_tests::{
    Bracket, Folded, NOBODY, Outcome, Postgres, Process, Release, Sandbox, Truth, assert_contains,
    await_that, cases,
};

use crate::accept_latency::{run_wrapped, server};
use crate::plans::{HZ, assert_work_is_divided};
use crate::portable::{self, binary_is_matched_by_name_with_a_notice};
use crate::postgres::time_out;

cases![
    Systemtap:
        auto_offers_systemtap_and_loads_nothing,
        a_module_that_was_built_ahead_needs_only_staprun,
        a_script_run_by_hand_gives_a_report,
        binary_is_matched_by_name_with_a_notice,
        a_full_table_is_explained_and_keeps_what_was_measured,
        an_overload_is_explained,
        connections_that_are_never_accepted_leave_the_tables,
        time_survives_a_reader_that_stalls,
        a_killed_tracer_leaves_what_it_had_printed_and_no_module,
        a_killed_xprof_leaves_no_module,
        what_the_machine_lacks_is_explained,
        a_file_without_unwind_data_is_named,
        another_file_at_a_known_path_is_not_misnamed,
        a_long_path_and_a_foreign_name_keep_their_frames,
        calls_are_timed_in_a_command_and_counted_once,
        the_whole_machine_leaves_out_the_tracer;
    Systemtap, Multipath: multipath_connections_are_counted_as_a_loss;
    Systemtap, Postgres: a_server_names_its_locks_by_its_marks
];

/// `words`, with the options that make their module one that other cases compile too.
fn with_usual_files(sandbox: &Sandbox, words: &[&str]) -> Vec<String> {
    let at = words.iter().position(|&word| word == "--").unwrap_or(words.len());
    let mut all = Vec::from_iter(words.iter().map(|&word| word.to_owned()));
    all.splice(at..at, sandbox.unwind_options());
    all
}

fn borrowed(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

fn auto_offers_systemtap_and_loads_nothing(sandbox: &Sandbox) {
    let program = sandbox.workload("portable");
    let words = ["wall", "-F", "199", "--backend", "auto", "--", &program, "once"];
    let words = with_usual_files(sandbox, &words);
    let refusal = sandbox.wrapped(&Sandbox::WITHOUT_BTF, &borrowed(&words)).finish();
    let said = refusal.expect_refusal(125, "the kernel's type information (BTF) is").stderr;
    assert_contains(
        &said,
        "add --backend systemtap, which would serve. It loads a kernel module, which taints",
    );
    assert_eq!(loaded_modules(), 0);
    let words = words.iter().map(|word| if word == "auto" { "systemtap" } else { word });
    let report = sandbox.start_wrapped(&Sandbox::WITHOUT_BTF, &Vec::from_iter(words)).finish();
    assert_contains(report.stderr.lines().next().unwrap(), "compiling a SystemTap module");
    assert_eq!(report.recording["run"]["backend"], "systemtap");
    report.assert_napped("sleep_once", "sleep_once");
    // The command was launched after the compile, and so is in the report from its start.
    report.under("_start;_dl_start");
}

fn a_module_that_was_built_ahead_needs_only_staprun(sandbox: &Sandbox) {
    let program = sandbox.workload("portable");
    let build =
        ["module", "wall", "-F", "199", "--backend", "auto", "-o", "a b.ko", "--binary", &program];
    sandbox.xprof(&borrowed(&with_usual_files(sandbox, &build))).expect_status(0);

    fs::create_dir(sandbox.path("bin")).unwrap();
    sandbox.stand_in("/usr/local/bin/staprun".as_ref(), "bin/staprun");
    let hide = r#"mount -t tmpfs none /lib/modules && PATH=$PWD/bin exec "$@""#;
    let bare = ["unshare", "--mount", "sh", "-c", hide, "sh"];
    let with_module = ["--backend", "auto", "--module", "a b.ko"];
    let words = [&["wall", "-F", "199"], &with_module[..], &["--", &program, "once"]].concat();
    let report = sandbox.start_wrapped(&bare, &words).finish();
    assert!(!report.stderr.contains("compiling"), "{}", report.stderr);
    report.assert_napped("sleep_once", "sleep_once");
    report.under("_start;..;main;once;sleep_once");

    let refused = |wrapper: &[&str], command: &[&str], cause| {
        let words = [command, &with_module[..], &["--exec", &program.name]].concat();
        sandbox.wrapped(wrapper, &words).finish().expect_refusal(1, cause);
    };
    refused(&[], &["offcpu"], "a b.ko was built for wall -F 199");
    refused(&["setarch", "--uname-2.6"], &["wall", "-F", "199"], "was built for Linux 6.");
    let upgrade = format!(
        r#"mount --bind {} {} && exec "$@""#,
        sandbox.built("chain").display(),
        sandbox.built("portable").display()
    );
    let upgraded = ["unshare", "--mount", "sh", "-c", &upgrade, "sh"];
    refused(&upgraded, &["wall", "-F", "199"], "built with another version of");
    assert_eq!(loaded_modules(), 0);
}

fn loaded_modules() -> usize {
    fs::read_to_string("/proc/modules").unwrap().matches("stap_").count()
}

/// Runs the script of `arguments` with the flags that its first lines give, after `edit` has changed
/// it. The guest's stap only compiles, and needs the headers as xprof has prepared them.
fn by_hand(sandbox: &Sandbox, arguments: &[&str], edit: (&str, &str)) -> Process {
    let script = sandbox.xprof(&[&["script"], arguments, &["--backend", "systemtap"]].concat());
    let script = script.expect_status(0).stdout;
    assert_contains(&script, edit.0);
    let script = script.replace(edit.0, edit.1);
    let usage = script.split_once(" *   stap ").unwrap().1.split_once("-d PROGRAM").unwrap().0;
    let flags = usage.replace("\\\n *", " ");
    fs::write(sandbox.path("script.stp"), script).unwrap();
    let [portable, paths] = ["portable", "paths"].map(|name| sandbox.built(name));
    let line = format!(
        r#"set -e; links=$(echo "$SYSTEMTAP_DIR"/xprof/*"$(uname -r)"); mount --bind "$links/boot" /boot
        module=$(stap -p4 -r "$links/headers" {flags} -d {} -d {} script.stp)
        exec staprun -b1 "$module" 2>&1"#,
        portable.display(),
        paths.display()
    );
    let staprun = sandbox.spawn(&["unshare", "--mount", "sh", "-c", &line]);
    staprun.await_stdout("#ready");
    staprun
}

fn report_of(sandbox: &Sandbox, staprun: Process) -> Outcome {
    fs::write(sandbox.path("capture.txt"), staprun.finish().stdout).unwrap();
    sandbox.xprof(&["report", "capture.txt", "--unit", "ns"])
}

fn a_script_run_by_hand_gives_a_report(sandbox: &Sandbox) {
    let program = sandbox.stand_in(&sandbox.built("portable"), "é \"b\",%c\\");
    let staprun = by_hand(sandbox, &["wall", "-F", "199", "--exec", &program.name], ("", ""));
    let truth = Truth(sandbox.run(&[&program, "mixed"]));
    staprun.signal(libc::SIGINT);
    let Outcome { stdout, stderr, .. } = report_of(sandbox, staprun).expect_status(0);
    let folded = Folded::parse(&stdout);
    assert_eq!(folded.roots(), [&*program.name].into());
    let worker = folded.with("*clone3;start_thread;worker");
    assert_work_is_divided(&worker, &truth, HZ);
    for rest in ["short_rest", "long_rest"] {
        truth.bracket(rest).assert_holds(rest, worker.napping(rest));
    }
    folded.under("long_rest;..;do_nanosleep_[k]");
    assert_contains(&stderr, "gets the name of the one before it");
    assert!(
        !stderr.contains("could not be read") && !stderr.contains("SystemTap said"),
        "{stderr}"
    );
}

fn a_full_table_is_explained_and_keeps_what_was_measured(sandbox: &Sandbox) {
    let name = sandbox.unique_name();
    let edit = ("MOST_THREADS %( 32768 %)", "MOST_THREADS %( 8 %)");
    let staprun = by_hand(sandbox, &["offcpu", "--exec", &name], edit);
    let program = sandbox.stand_in(&sandbox.built("portable"), &name);
    let truth = Truth(sandbox.run(&[&program, "once"]));
    let _crowd = [(); 9].map(|()| sandbox.spawn(&[&program, "calls"]));
    let Outcome { stdout, stderr, .. } = report_of(sandbox, staprun).expect_status(1);
    assert_contains(&stderr, "one of the script's tables is full: ERROR: Array overflow");
    assert_contains(&stderr, "\n  fix: narrow the target");
    truth
        .bracket("sleep_once")
        .assert_holds("before", Folded::parse(&stdout).napping("sleep_once"));
}

fn an_overload_is_explained(sandbox: &Sandbox) {
    let storm = sandbox.workload("storm");
    let edit = ("THRESHOLD=4000000000LL", "THRESHOLD=500000000LL");
    let staprun = by_hand(sandbox, &["offcpu", "--exec", &storm.name], edit);
    let _storm = sandbox.spawn(&[&storm, "100000000"]);
    let Outcome { stdout, stderr, .. } = report_of(sandbox, staprun).expect_status(1);
    assert_contains(&stderr, "its probes overloaded a CPU: ERROR: probe overhead");
    Folded::parse(&stdout).under("[runnable]");
}

/// Each run leaves 20, and the tables hold fewer than two runs' worth.
fn connections_that_are_never_accepted_leave_the_tables(sandbox: &Sandbox) {
    let edit = ("MOST_QUEUED %( 131072 %)", "MOST_QUEUED %( 32 %)");
    let staprun = by_hand(sandbox, &["accept-latency"], edit);
    let run = |kind| server(sandbox, "closing", kind).run_on().bracket("latency");
    let waited: Bracket = ["unix", "tcp", "unix", "tcp"].map(run).into_iter().sum();
    staprun.signal(libc::SIGINT);
    let folded = Folded::parse(&report_of(sandbox, staprun).expect_status(0).stdout);
    waited.assert_holds("never accepted", folded.under("[never accepted]"));
}

fn multipath_connections_are_counted_as_a_loss(sandbox: &Sandbox) {
    let report = run_wrapped(sandbox, &[], server(sandbox, "slow", "mptcp"), &[]);
    assert_eq!(report.total(), 0.0);
    assert_contains(&report.stderr, "32 connections are missing");
    assert_contains(&report.stderr, "does not time connections of multipath TCP");
}

/// With staprun stopped, nothing empties the kernel's buffers.
fn time_survives_a_reader_that_stalls(sandbox: &Sandbox) {
    let paths = sandbox.workload("paths");
    let edit = ("-DSTP_OVERLOAD_THRESHOLD=4000000000LL", "-DSTP_NO_OVERLOAD");
    let staprun = by_hand(sandbox, &["wall", "-F", "199", "--exec", &paths.name], edit);
    staprun.signal(libc::SIGSTOP);
    let truth = sandbox.run_timed(&[&paths, "8000"]);
    staprun.signal(libc::SIGCONT);
    // Until it has made room, the last records would be dropped too.
    sleep(Duration::from_secs(3));
    staprun.signal(libc::SIGINT);
    let Outcome { stdout, stderr, .. } = report_of(sandbox, staprun).expect_status(0);
    let folded = Folded::parse(&stdout);
    truth.bracket("process").assert_holds("the thread's time", folded.total());
    folded.under("[lost]");
    assert_contains(&stderr, "were dropped by the tracer");
}

fn a_killed_tracer_leaves_what_it_had_printed_and_no_module(sandbox: &Sandbox) {
    portable::assert_report_outlives(sandbox, "SystemTap", || assert_eq!(loaded_modules(), 1));
    assert_eq!(loaded_modules(), 0);
}

fn a_killed_xprof_leaves_no_module(sandbox: &Sandbox) {
    let trace = sandbox.start(&["offcpu", "--exec", &sandbox.unique_name()]);
    assert_eq!((loaded_modules(), sandbox.files().len()), (1, 0));
    trace.process.signal(libc::SIGKILL);
    await_that("the module has gone", || loaded_modules() == 0);
}

fn what_the_machine_lacks_is_explained(sandbox: &Sandbox) {
    let xprof = sandbox.copy_as(sandbox.xprof_path().as_ref(), "xprof");
    let user = format!("--reuid={NOBODY}");
    let launch = ["offcpu", "--backend", "systemtap", "--", "touch", "ran"];
    let hide = |folder| format!(r#"mount -t tmpfs none {folder} && exec "$@""#);
    sandbox.copy_as("/usr/local/bin/staprun".as_ref(), "staprun");
    for (wrapper, cause) in [
        (&["env", "PATH=.", "/usr/bin/setpriv", &user][..], "SystemTap needs root privileges"),
        (&["unshare", "--mount", "sh", "-c", &hide("/lib/modules"), "sh"], "headers are missing"),
        (&["env", "PATH=."], "there is no stap on PATH"),
        (&["env", "PATH=/nowhere"], "there is no staprun on PATH"),
    ] {
        sandbox.spawn(&[wrapper, &[&xprof], &launch].concat()).finish().expect_refusal(125, cause);
    }
    let no_modules = ["setpriv", "--bounding-set", "-sys_module"];
    let outcome = sandbox.wrapped(&no_modules, &["offcpu", "--", "sh", "-c", ": >ran"]).finish();
    outcome.expect_refusal(125, "the kernel refused the module: ERROR: Couldn't insert");
    assert!(!sandbox.path("ran").exists());
}

fn a_file_without_unwind_data_is_named(sandbox: &Sandbox) {
    let unknown = sandbox.copy_as(&sandbox.built("chain"), "unknown");
    for options in [&[][..], &["--blame"]] {
        let command = ["--state", "sleep", "--", "sh", "-c", r#""$0" 300; true"#, &unknown];
        let report = sandbox.trace(&[&["offcpu"], options, &command].concat());
        let slept = report.napping("unknown;[truncated];[unknown];nanosleep");
        report.truth.bracket("slept").assert_holds("its sleep", slept);
        assert!(report.loss("not-in-module") >= slept);
        assert_contains(&report.stderr, "add --unwind FILE");
        assert!(
            report
                .stderr
                .lines()
                .any(|it| it.contains("no unwind data") && it.ends_with("unknown."))
        );
    }
}

fn another_file_at_a_known_path_is_not_misnamed(sandbox: &Sandbox) {
    for (outside, inside) in [("shapes", "chain"), ("chain-no-pie", "chain-static")] {
        let name = outside;
        let [outside, inside] = [outside, inside].map(|name| sandbox.built(name));
        let script =
            format!("mount --bind {} {1} && exec {1} 300", inside.display(), outside.display());
        let trace = sandbox.start(&["offcpu", "--state", "sleep", "--exec", name]);
        let truth = Truth(sandbox.run(&["unshare", "--mount", "sh", "-c", &script]));
        let report = trace.interrupt();
        let slept = report.under(&format!("{name};[truncated];[{name}];..;do_nanosleep_[k]"));
        truth.bracket("slept").assert_holds("its sleep", slept);
        assert!(report.loss("other-file") >= slept);
    }
}

/// The compiler outside the guest sees only the shared folder.
fn a_long_path_and_a_foreign_name_keep_their_frames(sandbox: &Sandbox) {
    let folder = tempfile::tempdir_in(std::env::var("SYSTEMTAP_DIR").unwrap()).unwrap();
    let program = folder.path().join("long".repeat(16)).join("café");
    fs::create_dir(program.parent().unwrap()).unwrap();
    fs::copy(sandbox.built("chain-stripped"), &program).unwrap();
    let report = sandbox.trace(&["offcpu", "--", program.to_str().unwrap(), "50"]);
    report.under("café;_start;..;main;outer;café+*;café+*;nanosleep");
}

fn calls_are_timed_in_a_command_and_counted_once(sandbox: &Sandbox) {
    let program = sandbox.workload("portable");
    let mut trace = sandbox.start(&["lockwait", "--function", "timed_*", "--", &program, "calls"]);
    trace.process.go();
    let report = trace.finish();
    let timed = report.under("_start;..;main;..;timed_call;[lock: function timed_call]");
    report.truth.bracket("call_twice").assert_holds("both calls", timed);
    assert_eq!(report.counts(sandbox).total(), 2.0);
    for (function, program, cause) in [
        ("no_such_*", &*program, "SystemTap found no such function"),
        (
            "throws",
            &sandbox.workload("calls"),
            "probing returns can crash Go, and code that throws",
        ),
    ] {
        sandbox
            .xprof(&["lockwait", "--function", function, "--", program])
            .expect_refusal(125, cause);
    }
}

fn a_server_names_its_locks_by_its_marks(sandbox: &Sandbox) {
    let server = Postgres::start(sandbox, Release::Packaged, &["fsync=off"]);
    let _blocked = crate::postgres::block(&server);
    let trace = sandbox.start(&["lockwait", "--user", "--binary", &server.program]);
    // No function on its stack tells this type of lock.
    let holder = server.session("BEGIN; COMMENT ON SCHEMA public IS 'a'; SELECT 'ready';\n");
    holder.await_stdout("ready");
    let waited = time_out(&server, "COMMENT ON SCHEMA public IS 'b'");
    let report = trace.interrupt();
    let throughout = report.under("_start;..;XactLockTableWait;..;[lock: Lock:transactionid]");
    assert_eq!(throughout, report.window());
    waited.assert_holds("until the time-out", report.under("ProcSleep;..;[lock: Lock:object]"));
    report.assert_none("secure_read");
}

fn the_whole_machine_leaves_out_the_tracer(sandbox: &Sandbox) {
    let report = portable::whole_machine(sandbox, "stapio");
    assert_eq!(report.under("[thread: kthreadd *"), report.window());
    assert!(report.roots().iter().all(|thread| report.under(thread) <= report.window()));
    assert_contains(&report.stderr, "wakes every thread of the machine once");
}
