//! What goes wrong while xprof runs. Signals are in `running`, and full maps in `totals`.

use std::fs;
use std::os::unix::fs::{lchown, symlink};
use std::thread::sleep;
use std::time::Duration;

use aya::programs::loaded_programs;
use xprof_tests::{Bracket, Folded, NOBODY, Sandbox, assert_contains, await_that, cases};

use crate::bpf_state;

cases![Ebpf, Root:
    a_full_disk_loses_no_recording,
    a_long_run_outlasts_a_full_disk,
    closed_pipes_lose_no_report,
    a_killed_target_keeps_its_time,
    a_target_that_only_forks_is_followed,
    a_damaged_program_keeps_its_time,
    a_damaged_or_planted_perf_map_is_harmless,
    planted_links_and_pipes_are_not_written_through,
    stack_memory_reaches_no_file,
    sigkill_leaves_nothing_behind,
    the_commands_streams_and_status_are_its_own
];

/// xprof has a small disk as `small`, and the shell's `fill` takes what is left of it.
const WITH_SMALL_DISK: [&str; 6] = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    r#"mkdir small && mount -t tmpfs -o size=256k none small && exec "$@""#,
    "-",
];
const FILL: &str = "cat /dev/zero >small/fill 2>/dev/null";

fn rescued(sandbox: &Sandbox) -> Folded {
    let [file] =
        &Vec::from_iter(sandbox.files().into_iter().filter(|it| it.starts_with("xprof-")))[..]
    else {
        panic!("{:?}", sandbox.files())
    };
    Folded::parse(&sandbox.xprof(&["report", file]).stdout)
}

fn a_full_disk_loses_no_recording(sandbox: &Sandbox) {
    let words =
        ["offcpu", "-o", "small/out.json", "--", "sh", "-c", &format!("{FILL}; sleep 0.05")];
    let said = sandbox.wrapped(&WITH_SMALL_DISK, &words).finish().expect_status(125).stderr;
    assert_contains(&said, "cannot write small/out.json: No space left");
    rescued(sandbox).under("sleep;_start");
}

fn a_long_run_outlasts_a_full_disk(sandbox: &Sandbox) {
    let script = format!("read line; {FILL}; read line; rm small/fill; sleep 0.5; ls -A small");
    let words = [
        "wall",
        "--every",
        "100ms",
        "--keep",
        "2",
        "-o",
        "small/out.json",
        "--",
        "sh",
        "-c",
        &script,
    ];
    let mut xprof = sandbox.wrapped(&WITH_SMALL_DISK, &words);
    // From here on each interval has some of the shell's time, and so has the one that is rescued.
    xprof.await_stderr("from 1 thread");
    xprof.go();
    xprof.await_stderr("draw it with");
    xprof.go();
    let outcome = xprof.finish().expect_status(125);
    assert_contains(&outcome.stderr, "files are missing for ");
    assert_contains(outcome.stderr.rsplit("No space left").next().unwrap(), "wrote small/out-");
    rescued(sandbox).under("sh");
}

fn closed_pipes_lose_no_report(sandbox: &Sandbox) {
    let closed = ["bash", "-c", r#"set -o pipefail; "$@" 2>&1 | true"#, "-"];
    let words = ["offcpu", "-o", "-", "-o", "out.folded", "--", "sleep", "0.05"];
    sandbox.wrapped(&closed, &words).finish().expect_status(0);
    Folded::parse(&sandbox.read("out.folded")).under("sleep;_start");
    let full = sandbox.wrapped(
        &["sh", "-c", r#"exec "$@" >/dev/full"#, "sh"],
        &["offcpu", "--", "sleep", "0.05"],
    );
    assert_contains(&full.finish().expect_status(125).stderr, "to standard output: No space left");
    rescued(sandbox).under("sleep;_start");
}

fn a_killed_target_keeps_its_time(sandbox: &Sandbox) {
    let crowd = sandbox.ready(&[&sandbox.workload("states"), "crowd", "50"]);
    let trace = sandbox.start(&["wall", "--pid", &crowd.pid()]);
    sleep(Duration::from_millis(300));
    crowd.signal(libc::SIGKILL);
    let report = trace.finish();
    let each = Bracket { least: 300e6, most: report.window() };
    (each * 50.0).assert_holds("hung until then", report.under("hang;..;[sleep]"));
    assert!(report.total() <= 51.0 * report.window());
}

/// Each process forks the next and exits at once.
fn a_target_that_only_forks_is_followed(sandbox: &Sandbox) {
    let mut relay = sandbox.ready(&[&sandbox.workload("costs"), "relay", "5000"]);
    let trace = sandbox.start(&["wall", "--pid", &relay.pid()]);
    relay.go();
    let report = trace.finish();
    report.under("_start;..;relay;..;doze;..;[sleep]");
    assert_eq!(report.again(sandbox, &["--unit", "ns", "--group-by", "pid"]).roots().len(), 5001);
    report.assert_none("[lost]");
}

/// The kernel and the loader read none of what is damaged.
fn a_damaged_program_keeps_its_time(sandbox: &Sandbox) {
    let whole = fs::read(sandbox.built("chain-debug")).unwrap();
    let sections = sandbox.run(&["readelf", "-SW", sandbox.built("chain-debug").to_str().unwrap()]);
    let place = |name: &str| {
        let line = sections.lines().find(|line| line.contains(&format!(" {name} "))).unwrap();
        let hex = |at| {
            usize::from_str_radix(
                line.split(name).nth(1).unwrap().split_whitespace().nth(at).unwrap(),
                16,
            )
            .unwrap()
        };
        hex(2)..hex(2) + hex(3)
    };
    let mut damaged = vec![whole[..place(".comment").start].to_vec()];
    // The first two are where the section headers are, and how many.
    let places = [40..48, 60..64]
        .into_iter()
        .chain([".eh_frame", ".eh_frame_hdr", ".symtab", ".strtab", ".debug_info"].map(place));
    for (place, byte) in places.zip([0xff, 0x7f].into_iter().cycle()) {
        damaged.push(whole.clone());
        damaged.last_mut().unwrap()[place].fill(byte);
    }
    for (number, bytes) in damaged.iter().enumerate() {
        sandbox.write_program(&format!("damaged{number}"), bytes);
    }
    let report =
        sandbox.trace(&["offcpu", "--", "sh", "-c", "for file in damaged*; do ./$file 50; done"]);
    let naps = report.truth.brackets("slept");
    for (number, slept) in naps.iter().enumerate() {
        let name = format!("damaged{number}");
        slept.assert_holds(&name, report.napping(&name));
    }
    assert_eq!(naps.len(), damaged.len());
    report.assert_truncation_is_announced();
}

fn a_damaged_or_planted_perf_map_is_harmless(sandbox: &Sandbox) {
    let shapes = sandbox.workload("shapes");
    fs::write(sandbox.path("planted"), "0 ffffffffffff planted\n").unwrap();
    let (kept, unnamed) = ("JS:*compiled app.js:7", "[jit]+*");
    for (damage, frame) in [
        ("head -c 3000000 /dev/urandom | tr -d ' \\t\\v\\f\\r\\200-\\377' >$map", unnamed),
        ("truncate -s 7 $map", unnamed),
        ("truncate -s 64G $map", kept),
        ("rm $map; mkfifo $map", kept),
        ("rm $map; ln -s $PWD/planted $map", kept),
        (&format!("rm $map; cp planted $map; chown {NOBODY} $map"), kept),
    ] {
        let script = format!("{} jit 0 & map=/tmp/perf-$!.map; wait; {damage}", &*shapes);
        let report = sandbox.trace(&["offcpu", "--", "sh", "-c", &script]);
        fs::remove_file(format!("/tmp/perf-{}.map", report.truth.sum("pid"))).unwrap();
        report.under(&format!("main;enter_jit;{frame};doze"));
        assert_eq!(report.stderr.contains("switch the perf map on"), frame == unnamed, "{damage}");
    }
}

fn planted_links_and_pipes_are_not_written_through(sandbox: &Sandbox) {
    fs::create_dir(sandbox.path("precious")).unwrap();
    symlink("precious", sandbox.path("out")).unwrap();
    sandbox.run(&["mkfifo", "pipe.folded"]);
    ["out", "pipe.folded"]
        .iter()
        .for_each(|name| lchown(sandbox.path(name), Some(NOBODY), None).unwrap());
    symlink("out", sandbox.path("own")).unwrap();
    for path in ["out/a.json", "own/a.json"] {
        sandbox
            .xprof(&["offcpu", "-o", path, "--", "true"])
            .expect_refusal(125, "another user's symbolic link");
    }
    let plant = "echo untouched >precious/file; ln -s precious/file late.json; sleep 0.05";
    sandbox
        .xprof(&["offcpu", "-o", "pipe.folded", "-o", "late.json", "--", "sh", "-c", plant])
        .expect_status(0);
    Folded::parse(&sandbox.read("pipe.folded")).under("sleep;_start");
    assert_eq!(sandbox.run(&["sh", "-c", "cat precious/*"]), "untouched\n");
}

fn stack_memory_reaches_no_file(sandbox: &Sandbox) {
    let outputs = ["a.html", "a.svg", "a.csv", "a.trace.json", "a.speedscope.json"];
    let shapes = sandbox.workload("shapes");
    let words = ["wall", "--timeline", "--blame"]
        .into_iter()
        .chain(outputs.iter().flat_map(|name| ["-o", name]));
    let trace = sandbox.start(&Vec::from_iter(words.chain(["--", &shapes, "secret"])));
    let report = trace.finish();
    report.under("keep_secret;doze");
    assert!(report.number("/run/walks/copied") > 0.0);
    let word = u64::from_ne_bytes(*b"hunter2!");
    for name in sandbox.files().iter().filter(|name| **name != shapes.name) {
        for form in ["hunter2".into(), format!("{word:x}"), word.to_string()] {
            assert!(!sandbox.read(name).contains(&form), "{name}");
        }
    }
}

fn sigkill_leaves_nothing_behind(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let mut trace =
        sandbox.start(&["lockwait", "--user", "--function", "middle", "--", &chain, "1", "wait"]);
    trace.process.await_stdout("ready");
    let programs = Vec::from_iter(bpf_state::programs(&trace.process).iter().map(|it| it.id()));
    assert!(programs.len() > 5);
    trace.process.signal(libc::SIGKILL);
    await_that("no program is left", || {
        !loaded_programs().flatten().any(|it| programs.contains(&it.id()))
    });
    // A command that has begun is the user's, and runs on.
    trace.process.go();
    trace.process.await_stdout("slept");

    let arming = sandbox.spawn_xprof(&["wall", "--", "touch", "ran"]);
    let children = format!("/proc/{0}/task/{0}/children", arming.pid());
    let held = std::iter::repeat_with(|| fs::read_to_string(&children).unwrap())
        .find(|it| !it.is_empty())
        .unwrap();
    arming.signal(libc::SIGKILL);
    let stat = format!("/proc/{}/stat", held.trim());
    await_that("the held command has gone", || {
        !fs::read_to_string(&stat).is_ok_and(|it| !it.contains(") Z "))
    });
    assert_eq!(sandbox.files(), [chain.name]);
}

fn the_commands_streams_and_status_are_its_own(sandbox: &Sandbox) {
    let script = r#"read line; printf '%s\0\n' "$line"; echo complaint >&2; exit 42"#;
    for every in [&[][..], &["--every", "1s"]] {
        let mut xprof = sandbox.spawn_xprof(
            &[&["wall", "-o", "out.json"], every, &["--", "sh", "-c", script]].concat(),
        );
        xprof.type_in("typed\n");
        let outcome = xprof.finish().expect_status(42);
        assert_eq!(outcome.stdout, "typed\0\n");
        assert_contains(&outcome.stderr, "\ncomplaint\n");
    }
}
