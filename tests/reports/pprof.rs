//! `go tool pprof` on what xprof writes for it, and xprof on what Go's profilers write.

use std::fs;

use xprof_tests::{Sandbox, assert_contains, cases};

cases![Pprof: weights_stacks_and_tags_are_read_back, tags_are_on_every_sample, so_are_numbers_without_a_unit, gos_own_profiles_are_read];

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/fixtures");

/// With one space between words.
fn pprof(sandbox: &Sandbox, input: &str, options: &[&str]) -> String {
    sandbox.xprof(&["report", input, "-o", "out.pb.gz"]).expect_status(0);
    let text = sandbox.run(&[&["go", "tool", "pprof"], options, &["out.pb.gz"]].concat());
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

fn weights_stacks_and_tags_are_read_back(sandbox: &Sandbox) {
    let (wall, locks) = (format!("{FIXTURES}/v1.json"), format!("{FIXTURES}/v1-lockwait.json"));
    let top = pprof(sandbox, &wall, &["-top", "-unit=ns"]);
    for part in [
        "Type: wall\n",
        "Duration: 1s, Total samples = 20000000ns",
        "\n14000000ns 70.00% 70.00% 14000000ns 70.00% io_schedule_[k]\n",
        "% 18000800ns 90.00% main\n",
        " take<[u8; 2]>\n",
        " </title><script>?[2J\n",
    ] {
        assert_contains(&top, part);
    }
    assert_contains(&pprof(sandbox, &wall, &["-top", "-sample_index=events"]), "of 11 total");
    assert_contains(
        &pprof(sandbox, &wall, &["-traces"]),
        "14ms io_schedule_[k]\nshop+0x1200\nmain\n",
    );
    let one_lock = pprof(sandbox, &locks, &["-top", "-tagfocus=lock=ledger"]);
    assert_contains(&one_lock, "accounting for 14ms, 89.74% of 15.60ms total");
}

fn tags_are_on_every_sample(sandbox: &Sandbox) {
    let wall = format!("{FIXTURES}/v1.json");
    sandbox
        .xprof(&["report", &wall, "--tag", "service=shop", "-o", "tagged.json"])
        .expect_status(0);
    let focus = pprof(
        sandbox,
        "tagged.json",
        &["-top", "-nodefraction=0", "-unit=ns", "-tagfocus=service=shop"],
    );
    assert_contains(&focus, "accounting for 20000000ns, 100% of");
}

fn so_are_numbers_without_a_unit(sandbox: &Sandbox) {
    fs::write(sandbox.path("whole"), "a;b 3\na;c 4\n").unwrap();
    assert_contains(&pprof(sandbox, "whole", &["-top"]), "\n0 0% 100% 7 100% a\n");
    fs::write(sandbox.path("fractions"), "a;b 1.25\n").unwrap();
    assert_contains(&pprof(sandbox, "fractions", &["-top"]), "of 125e-2 total");
}

/// The compiler profiles itself. The two readers must find the same total, and the same share under one function.
fn gos_own_profiles_are_read(sandbox: &Sandbox) {
    let functions =
        (0..3000).map(|it| format!("func F{it}(a []int) int {{ return a[{it}] * len(a) }}\n"));
    fs::write(sandbox.path("p.go"), format!("package p\n{}", String::from_iter(functions)))
        .unwrap();
    sandbox.run(&["go", "tool", "compile", "-p=p", "-cpuprofile=cpu.prof", "p.go"]);
    for (options, theirs, unit) in [
        (&["--unit", "ns"], &["-sample_index=cpu", "-unit=ns"][..], "ns"),
        (&["--event", "samples"], &["-sample_index=samples"], ""),
    ] {
        let text = sandbox
            .xprof(&[&["report", "cpu.prof"], &options[..]].concat())
            .expect_status(0)
            .stdout;
        let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        let sum = |start| text.lines().filter(|it| it.starts_with(start)).map(weight).sum::<u64>();
        let top = ["go", "tool", "pprof", "-top", "-nodefraction=0", r"-focus=^runtime\.main$"];
        let top = sandbox.run(&[&top[..], theirs, &["cpu.prof"]].concat());
        assert_contains(&top, &format!("accounting for {}{unit},", sum("runtime.main")));
        assert_contains(&top, &format!("of {}{unit} total", sum("")));
    }
}
