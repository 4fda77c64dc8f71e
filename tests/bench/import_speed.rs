//! How fast `xprof report` folds perf script output, beside inferno-collapse-perf, and in how much
//! memory. `scripts/bench` runs it; CONTRIBUTING.md has the method, and docs/performance.md the figures.

#[expect(dead_code, reason = "the other benchmarks use the rest")]
mod rounds;

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use rounds::{in_rotation, spread};
use xprof_tests::Sandbox;

const SIZE: usize = 100_000_000;
const STREAMED_SIZE: usize = 2_000_000_000;
const REPEATED_SIZE: usize = 1_000_000;

/// The whole samples in the first `size` bytes.
fn head(text: &str, size: usize) -> &str {
    &text[..text[..text.floor_char_boundary(size)].rfind("\n\n").unwrap() + 2]
}

/// Real samples, none of them twice.
fn record(sandbox: &Sandbox) -> String {
    let (find, mut text) = (sandbox.copy("/usr/bin/find"), String::new());
    while text.len() < SIZE {
        let record = ["perf", "record", "-qNg", "-operf.data", "-ecpu-clock", "-F10000", "--"];
        sandbox.run(&[&record[..], &[&find, "/usr", "-size", "+9999G"]].concat());
        text += &sandbox.run(&["perf", "script", "-i", "perf.data"]);
        eprintln!("{} MB recorded", text.len() / 1_000_000);
    }
    text
}

fn sum(folded: &str) -> f64 {
    folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// In seconds. Each run checks its total.
fn fold(sandbox: &Sandbox, words: &[&str], total: f64) -> f64 {
    let mut command = sandbox.command(words);
    command.stdout(fs::File::create(sandbox.path("out")).unwrap()).stderr(Stdio::null());
    let start = Instant::now();
    assert!(command.status().unwrap().success());
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(sum(&sandbox.read("out")), total);
    seconds
}

fn periods(text: &str) -> f64 {
    let headers = text.lines().filter_map(|line| line.trim_end().strip_suffix("cpu-clock:"));
    headers.map(|it| it.split_whitespace().last().unwrap().parse::<f64>().unwrap()).sum()
}

fn stream(sandbox: &Sandbox, block: &str) {
    let mut command =
        sandbox.command(&["time", "-f", "%M", "-o", "peak", &sandbox.xprof_path(), "report", "-"]);
    command.stdin(Stdio::piped()).stdout(fs::File::create(sandbox.path("out")).unwrap());
    let (mut child, times) =
        (command.stderr(Stdio::null()).spawn().unwrap(), STREAMED_SIZE.div_ceil(block.len()));
    let mut input = child.stdin.take().unwrap();
    (0..times).for_each(|_| input.write_all(block.as_bytes()).unwrap());
    drop(input);
    assert!(child.wait().unwrap().success());
    let (out, peak) = (sandbox.read("out"), sandbox.read("peak").trim().parse::<f64>().unwrap());
    assert_eq!(sum(&out), periods(block) * times as f64);
    println!(
        "2 GB with {} different stacks: at most {:.1} MB resident",
        out.lines().count(),
        peak * 1024.0 / 1e6
    );
}

fn main() {
    let (sandbox, peer) = (Sandbox::default(), std::env::var("INFERNO_COLLAPSE_PERF").unwrap());
    let (all, xprof) = (record(&sandbox), sandbox.xprof_path());
    let text = head(&all, SIZE);
    fs::write(sandbox.path("perf.txt"), text).unwrap();
    let (total, commands) =
        (periods(text), [[&*peer, "-q", "perf.txt"], [&xprof, "report", "perf.txt"]]);
    fold(&sandbox, &commands[1], total);
    println!("100 MB with {} different stacks", sandbox.read("out").lines().count());
    let rounds = in_rotation(commands, |words| fold(&sandbox, &words, total));
    for (at, name) in ["inferno-collapse-perf", "xprof report"].into_iter().enumerate() {
        println!("{name}: {} s", spread(rounds.iter().map(|round| round[at]), 3));
    }
    println!("ratio: {}", spread(rounds.iter().map(|[peer, own]| own / peer), 2));
    stream(&sandbox, head(&all, REPEATED_SIZE));
}
