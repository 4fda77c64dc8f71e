//! The time and memory that finding a critical path takes, apart from tracing. Eight threads wake each other in a
//! ring, so that every wake-up is on the path. Each size runs in a process of its own.

use std::process::Command;
use std::time::Instant;

use xprof_analysis::path::{Events, PathFinder};
use xprof_core::{
    Context, Frame, FrameKind, Label, Nanos, Pid, Plan, ProfileBuilder, Run, SampleId, SingleWait,
    Source, State, Subject, Tally, Thread, Tid, Waker, Window,
};

const THREADS: u64 = 8;
const TURN_NS: u64 = 10_000;
const QUEUED_NS: u64 = 2_000;
const TURNS_IN_PART: u64 = 32_768;

/// Each thread's samples: asleep, runnable and running.
fn samples(profile: &mut ProfileBuilder) -> Vec<[SampleId; 3]> {
    let frame = profile.frame(Frame::new("turn", FrameKind::User));
    let stack = profile.stack(&[frame]);
    let of_thread = |at: u64| {
        let tid = |at: u64| Tid(1 + (at % THREADS) as u32);
        let thread = Some(profile.thread(Thread {
            pid: Pid(1),
            tid: tid(at),
            name: format!("t{at}"),
            ..Thread::default()
        }));
        let waker = Waker {
            thread: Some((tid(at + THREADS - 1), String::new())),
            ..Waker::new("t", Some(Pid(1)), stack)
        };
        [Label::OffCpu(State::Sleep), Label::OffCpu(State::Runnable), Label::OnCpu].map(|label| {
            let context = Context { waker: Some(waker.clone().into()), ..Context::default() };
            profile.keep(Subject { thread, stack, label, context }, &Tally::default())
        })
    };
    (0..THREADS).map(of_thread).collect()
}

fn find_path(turns: u64, most_megabytes: usize) {
    let plan = Plan::Why { hz: 997, functions: Vec::new(), slow_ns: None, thread: None };
    let window = Window { length_ns: Nanos(turns * TURN_NS), ..Window::default() };
    let run = Run { window, ..Run::new(Source::Plan(plan.clone()), Default::default()) };
    let (mut finder, began) =
        (PathFinder::new(&plan, Some(Pid(1)), most_megabytes << 20).unwrap(), Instant::now());
    for first in (0..turns).step_by(TURNS_IN_PART as usize) {
        let (mut profile, last) = (ProfileBuilder::default(), turns.min(first + TURNS_IN_PART));
        let (samples, mut events) = (
            samples(&mut profile),
            Events { complete_until: Nanos((last - 1) * TURN_NS), ..Events::default() },
        );
        for turn in first..last {
            let ([asleep, runnable, running], woken) =
                (samples[(turn % THREADS) as usize], turn * TURN_NS);
            let slept = woken.min((THREADS - 1) * TURN_NS);
            events.singles.push(SingleWait(asleep, Nanos(woken - slept), Nanos(slept)));
            events.singles.push(SingleWait(runnable, Nanos(woken), Nanos(QUEUED_NS)));
            events.singles.extend((turn % 101 == 0).then_some(SingleWait(
                running,
                Nanos(woken + TURN_NS / 2),
                Nanos::ZERO,
            )));
        }
        finder.add(profile.finish(run.clone()), events, Nanos::ZERO);
    }
    let (path, seconds) = (finder.finish(run, Nanos::ZERO), began.elapsed().as_secs_f64());
    let queued = path
        .samples
        .iter()
        .filter(|it| it.label == Label::OffCpu(State::Runnable))
        .map(|it| it.tally.count);
    assert_eq!(path.total(), window.length_ns);
    assert!(queued.sum::<u64>().abs_diff(turns) <= THREADS);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .lines()
        .find_map(|it| it.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    println!(
        "| {turns} | {most_megabytes} | {seconds:.2} | {:.0} |",
        peak.unwrap() * 1.024 / 1000.0
    );
}

fn main() {
    let numbers = Vec::from_iter(std::env::args().filter_map(|it| it.parse::<u64>().ok()));
    if let [turns, most_megabytes] = numbers[..] {
        return find_path(turns, most_megabytes as usize);
    }
    println!("| wake-ups | budget for events, MB | seconds | peak memory, MB |\n|---|---|---|---|");
    for size in [["1000000", "1024"], ["10000000", "1024"], ["10000000", "64"]] {
        assert!(
            Command::new(std::env::current_exe().unwrap()).args(size).status().unwrap().success()
        );
    }
}
