//! What the real perf prints of workloads that time themselves. perf may mount tracefs, so it runs
//! in a mount namespace of its own.

use std::fs;

use xprof_tests::{Folded, Sandbox, Truth, assert_contains, assert_near, cases};

cases![Root, Perf:
    every_usual_set_of_fields_gives_the_same_total,
    no_further_field_changes_the_report,
    switches_give_the_time_asleep;
    Root, Perf, Alone: lock_events_give_what_perf_lock_does
];

const PERF: [&str; 6] = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    r#"mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec perf "$@""#,
    "-",
];

fn perf(sandbox: &Sandbox, arguments: &[&str]) -> String {
    sandbox.run(&[&PERF[..], arguments].concat())
}

fn record(sandbox: &Sandbox, options: &[&str], program: &str) -> Truth {
    Truth(perf(
        sandbox,
        &[&["record", "-qN", "-o", "perf.data"], options, &["--", program]].concat(),
    ))
}

/// Gives xprof's stdout and stderr.
fn report(sandbox: &Sandbox, script: &[&str], options: &[&str]) -> (String, String) {
    let text = perf(sandbox, &[&["script", "-i", "perf.data"], script].concat());
    fs::write(sandbox.path("script.txt"), text).unwrap();
    let outcome = sandbox.xprof(&[&["report", "script.txt"], options].concat());
    assert!(
        outcome.status == 0 && !outcome.stderr.contains("could not be read"),
        "{script:?}: {}",
        outcome.stderr
    );
    (outcome.stdout, outcome.stderr)
}

fn every_usual_set_of_fields_gives_the_same_total(sandbox: &Sandbox) {
    const PERIOD: f64 = 4e6;
    // Its worker renames itself, but the main thread keeps this name.
    let program = sandbox.copy_as(&sandbox.built("mixed"), "my app 2");
    for stacks in [&["-g"][..], &[]] {
        let options = ["-e", "cpu-clock", "-c", "4000000", "-P", "--sample-cpu"];
        let truth = record(sandbox, &[&options[..], stacks].concat(), &program);
        let samples =
            perf(sandbox, &["script", "-i", "perf.data", "-F", "tid"]).lines().count() as f64;
        let folded = Folded::parse(&report(sandbox, &[], &[]).0);
        assert_eq!(folded.total(), samples * PERIOD);
        let direct =
            sandbox.wrapped(&PERF[..2], &["report", "perf.data"]).finish().expect_status(0);
        assert_eq!(direct.stdout, report(sandbox, &[], &[]).0);
        truth.sampled("heavy_work", 1e9 / PERIOD).assert_holds("heavy", folded.under("heavy_work"));
        for (options, weight) in [
            (&["--header", "--ns", "-F", "+pid,+misc"][..], PERIOD),
            (&["--show-task-events", "--show-mmap-events"], PERIOD),
            (&["--no-inline", "-F", "+srcline"], PERIOD),
            (&["-F", "-cpu,-tid"], PERIOD),
            (&["-F", "comm,period,event,ip,sym,dso"], PERIOD),
            (&["-F", "comm,pid,tid,cpu,time,event,ip,sym,dso,trace"], 1.0),
            (&["-F", "comm,tid,ip,sym,dso"], 1.0),
            (&["-F", "comm,tid,time,ip,sym"], 1.0),
            (&["-F", "comm,ip,sym,symoff"], 1.0),
        ] {
            let (text, _) = report(sandbox, options, &[]);
            let sum = |start: &str, part: &str| -> f64 {
                let lines =
                    text.lines().filter(|line| line.starts_with(start) && line.contains(part));
                lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
            };
            assert_eq!(sum("", ""), samples * weight, "{stacks:?} {options:?}");
            let heavy = folded.under("worker;..;heavy_work") / PERIOD * weight;
            assert_eq!(sum("worker;", "heavy_work"), heavy, "{stacks:?} {options:?}");
        }
    }
}

/// Processors' branch records cannot be had in a virtual machine, so those fields are empty here.
fn no_further_field_changes_the_report(sandbox: &Sandbox) {
    const USUAL: &str = "comm,tid,time,period,event,ip,sym,dso,symoff";
    const FURTHER: &str = "addr,srcline,iregs,uregs,brstack,brstacksym,brstackoff,flags,data_src,weight,bpf-output,\
        callindent,insn,insnlen,synth,phys_addr,metric,misc,srccode,ipc,tod,data_page_size,code_page_size,ins_lat";
    let options = "-e cpu-clock -c 8000000 -P -d --phys-data -W --intr-regs --user-regs --data-page-size --code-page-size -k mono";
    for stacks in [" -g", ""] {
        let options = format!("{options}{stacks}");
        record(sandbox, &Vec::from_iter(options.split(' ')), &sandbox.workload("mixed"));
        let with = |fields: &str| {
            report(sandbox, &["--no-inline", "-F", &format!("{USUAL}{fields}")], &[]).0
        };
        let expected = with("");
        assert!(expected.contains("heavy_work"), "{expected}");
        for field in FURTHER.split(',').chain([FURTHER]) {
            assert_eq!(with(&format!(",{field}")), expected, "{field}{stacks}");
        }
    }
}

fn switches_give_the_time_asleep(sandbox: &Sandbox) {
    let options = ["-e", "sched:sched_switch", "-g", "--switch-events"];
    let truth = record(sandbox, &options, &sandbox.workload("mixed"));
    let folded = Folded::parse(&report(sandbox, &["--show-switch-events"], &["--unit", "ns"]).0);
    truth.bracket("slept").assert_holds("asleep", folded.under("worker;..;hrtimer_nanosleep_[k]"));
    folded.under("worker;..;hrtimer_nanosleep_[k];..;[sleep]");
    let direct = sandbox.wrapped(&PERF[..2], &["report", "perf.data", "--unit", "ns"]).finish();
    let direct = Folded::parse(&direct.expect_status(0).stdout);
    truth.bracket("slept").assert_holds("direct", direct.under("worker;..;hrtimer_nanosleep_[k]"));
    // Now a sleep's end shows only if the main thread, which is traced too, hands its CPU to the worker.
    let (text, notes) = report(sandbox, &[], &["--unit", "count"]);
    let counts = Folded::parse(&text);
    let printed = sandbox.read("script.txt");
    let handed_over = printed.lines().filter(|line| {
        line.rsplit_once("==>")
            .is_some_and(|(_, next)| next.contains("=worker ") || next.starts_with(" worker:"))
    });
    assert!(counts.with("worker;..;[sleep]").total() <= handed_over.count() as f64, "{text}");
    assert_contains(&notes, "does not show when the thread ran again");
}

fn lock_events_give_what_perf_lock_does(sandbox: &Sandbox) {
    let storm = sandbox.workload("kernel_locks");
    sandbox
        .ready(
            &[
                &PERF[..],
                &[
                    "lock",
                    "record",
                    "-q",
                    "-N",
                    "-o",
                    "perf.data",
                    "-m",
                    "4096",
                    "--",
                    &storm,
                    "storm",
                ],
            ]
            .concat(),
        )
        .run_on();
    let folded = Folded::parse(&report(sandbox, &["--ns"], &["--unit", "ns"]).0);
    assert_near("rwsems", folded.under("[lock: rwsem*"), sandbox.perf_lock_total("rwsem:"), 2.0);
    assert_near("writers", folded.under("*(write)]"), sandbox.perf_writers_total(), 2.0);
}
