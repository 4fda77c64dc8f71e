//! The time and memory that the outputs of half a million stacks take. Each stack has a sleep and a wait for a CPU.

use xprof_tests::{Sandbox, assert_near};

const STACKS: &str = "500000";

fn main() {
    let sandbox = Sandbox::default();
    let strain = sandbox.workload("strain");
    for name in ["before.json", "after.json"] {
        sandbox.xprof(&["offcpu", "-o", name, "--", &strain, "stacks", STACKS]).expect_status(0);
    }
    let requests = [
        "report after.json -o out.svg",
        "report after.json -o out.html",
        "diff before.json after.json",
        "diff before.json after.json -o out.svg",
        "diff before.json after.json -o out.html",
    ];
    println!("| | seconds | peak memory, MB |\n|---|---|---|");
    for request in requests {
        let timed = ["/usr/bin/time", "-o", "used", "-f", "%e %M"];
        let outcome =
            sandbox.wrapped(&timed, &Vec::from_iter(request.split(' '))).finish().expect_status(0);
        assert!(!outcome.stderr.contains("merged"), "{}", outcome.stderr);
        let used = Vec::from_iter(
            sandbox.read("used").split_whitespace().map(|it| it.parse::<f64>().unwrap()),
        );
        println!("| {request} | {:.1} | {:.0} |", used[0], used[1] * 1.024 / 1000.0);
    }
    sandbox
        .xprof(&["report", "after.json", "--state", "sleep", "--unit", "count", "-o", "out.folded"])
        .expect_status(0);
    assert_near(
        "stacks",
        sandbox.read("out.folded").lines().count() as f64,
        STACKS.parse().unwrap(),
        1.0,
    );
}
