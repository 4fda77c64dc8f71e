use std::collections::BTreeMap;

use xprof_core::{
    Context, Frame, FrameKind, Label, LossKind, ProfileBuilder, SingleWait, Source, State, Subject,
    ThreadId, Tid, Waker, Window,
};

use super::*;

const OPENED: u64 = 1000;

/// A trace that is written by hand. Thread 1 is called `a`, and so on. Times count from the window's start.
#[derive(Default)]
struct Script {
    profile: ProfileBuilder,
    events: Events,
    /// For threads that have ended: the main thread of the process, and the time.
    ends: BTreeMap<char, (char, u64)>,
}

fn at(time: u64) -> Nanos {
    Nanos(OPENED + time)
}

fn why(slow: Option<u64>, function: Option<&str>) -> Plan {
    Plan::Why {
        hz: 1,
        functions: function.map(String::from).into_iter().collect(),
        slow_ns: slow.map(Nanos),
        thread: None,
    }
}

fn run(plan: &Plan, length: u64) -> Run {
    let window = Window { start_unix_us: 0, start_ns: at(0), length_ns: Nanos(length) };
    Run { window, ..Run::new(Source::Plan(plan.clone()), Default::default()) }
}

fn tid(name: char) -> Tid {
    Tid(u32::from(name) - u32::from('a') + 1)
}

impl Script {
    fn thread(&mut self, name: char) -> ThreadId {
        let (main, end) = self.ends.get(&name).map_or((name, Nanos::ZERO), |it| (it.0, at(it.1)));
        self.profile.thread(Thread {
            pid: Pid(tid(main).0),
            tid: tid(name),
            name: name.into(),
            process: main.into(),
            end,
            ..Thread::default()
        })
    }

    fn single(
        &mut self,
        name: char,
        [from, to]: [u64; 2],
        function: &str,
        label: Label,
        context: Context,
    ) -> &mut Self {
        let (thread, frame) =
            (Some(self.thread(name)), self.profile.frame(Frame::new(function, FrameKind::User)));
        let subject = Subject { thread, stack: self.profile.stack(&[frame]), label, context };
        self.events.singles.push(SingleWait(
            self.profile.keep(subject, &Tally::default()),
            at(from),
            Nanos(to - from),
        ));
        self
    }

    /// The function's name tells the kind: `lock`, `pipe`, `timer`, `idle` or any other.
    fn wait(
        &mut self,
        name: char,
        time: [u64; 2],
        function: &str,
        waker: Option<char>,
    ) -> &mut Self {
        let stack = self.profile.stack(&[]);
        let waker = waker.map(|it| Waker {
            thread: Some((tid(it), it.into())),
            ..Waker::new(it, Some(Pid(tid(it).0)), stack)
        });
        let object =
            self.profile.object(if function == "lock" { "lock x" } else { function }.into());
        let context = Context {
            object: Some(object),
            waker: waker.map(Box::new),
            is_idle: function == "idle",
            ..Context::default()
        };
        self.single(name, time, function, Label::OffCpu(State::Sleep), context)
    }

    fn hit(&mut self, name: char, time: u64, function: &str) -> &mut Self {
        self.single(name, [time; 2], function, Label::OnCpu, Context::default())
    }

    fn born(&mut self, name: char, time: u64, maker: char) -> &mut Self {
        let thread = self.thread(name);
        self.events.births.push((thread, at(time), tid(maker)));
        self
    }

    fn add_to(&mut self, finder: &mut PathFinder, complete_until: Nanos) {
        let Self { profile, events, .. } = std::mem::take(self);
        finder.add(
            profile.finish(run(&why(None, None), 0)),
            Events { complete_until, ..events },
            at(0),
        );
    }

    fn profile(&mut self, plan: &Plan, length: u64) -> Profile {
        let mut finder = PathFinder::new(plan, Some(Pid(1)), 1 << 20).unwrap();
        self.add_to(&mut finder, Nanos::MAX);
        finder.finish(run(plan, length), at(0))
    }

    fn path(&mut self, length: u64) -> String {
        lines(&self.profile(&why(None, None), length))
    }
}

/// Such as `a>b:compute 30`, in order of name.
fn lines(profile: &Profile) -> String {
    let mut sums = BTreeMap::<String, u64>::new();
    for sample in &profile.samples {
        let via = String::from_iter(
            sample.context.via.iter().flat_map(|it| it.iter()).map(|it| format!("{it}>")),
        );
        let waker =
            sample.context.waker.as_ref().map(|it| format!("<{}", it.process)).unwrap_or_default();
        let (name, frame) = (
            &profile.thread_of(sample).unwrap().name,
            &profile.frames_of(sample.stack).next().unwrap().name,
        );
        *sums.entry(format!("{via}{name}:{frame}{waker}")).or_default() += sample.tally.total_ns.0;
    }
    Vec::from_iter(sums.iter().map(|(line, time)| format!("{line} {time}"))).join(", ")
}

#[test]
fn a_wait_is_replaced_by_what_its_waker_did_meanwhile() {
    let mut script = Script::default();
    script.hit('a', 5, "own").wait('a', [10, 90], "lock", Some('b')).hit('a', 95, "own");
    script
        .hit('b', 5, "earlier")
        .hit('b', 15, "held")
        .wait('b', [20, 70], "lock", Some('c'))
        .hit('b', 80, "held");
    script.wait('c', [0, 70], "disk", None).hit('c', 80, "later");
    assert_eq!(script.path(100), "a:own 20, a>b:held 30, a>b>c:disk 50");
}

#[test]
fn running_is_divided_midway_between_samples() {
    assert_eq!(
        Script::default()
            .hit('a', 10, "first")
            .wait('a', [20, 60], "disk", None)
            .hit('a', 90, "second")
            .path(100),
        "a:disk 40, a:first 30, a:second 30"
    );
}

#[test]
fn a_job_is_followed_back_to_its_start_past_those_that_ended_meanwhile() {
    let mut script = Script::default();
    script.born('b', 2, 'a').born('c', 4, 'a').wait('a', [5, 60], "child", Some('c')).wait(
        'a',
        [61, 99],
        "child",
        Some('b'),
    );
    assert_eq!(
        script.hit('a', 1, "make").hit('b', 50, "long").hit('c', 30, "decoy").path(100),
        "a:make 3, a>b:long 97"
    );
}

#[test]
fn a_helper_that_is_told_to_stop_does_not_get_the_whole_time() {
    let mut spinner = Script::default();
    spinner
        .born('b', 1, 'a')
        .hit('a', 50, "own")
        .wait('a', [98, 100], "join", Some('b'))
        .hit('b', 99, "spin");
    assert_eq!(spinner.path(100), "a:own 98, a>b:spin 2");
    let mut ticker = Script::default();
    (0..4).for_each(|turn| _ = ticker.wait('b', [1 + 24 * turn, 25 + 24 * turn], "timer", None));
    ticker.born('b', 1, 'a').hit('a', 50, "own").wait('a', [80, 97], "join", Some('b'));
    assert_eq!(ticker.path(100), "a:own 83, a>b:timer 17");
}

#[test]
fn a_thread_that_an_exit_ends_is_no_link_but_a_main_thread_that_joins_is() {
    for (waiter, worker, path) in
        [('c', 'b', "a>b:work 90, a>c:exit 10"), ('b', 'c', "a>b:exit 10, a>b>c:work 90")]
    {
        let mut script = Script {
            ends: [(worker, ('b', 92)), (waiter, ('b', 100))].into(),
            ..Script::default()
        };
        script.wait('a', [0, 100], "child", Some(waiter)).wait(
            waiter,
            [0, 90],
            "other",
            Some(worker),
        );
        assert_eq!(script.hit(worker, 50, "work").hit(waiter, 95, "exit").path(100), path);
    }
}

#[test]
fn in_a_pipeline_the_slower_end_is_the_path() {
    let mut script = Script::default();
    (0..4).for_each(|turn| {
        _ = script.wait('a', [25 * turn + 10, 25 * turn + 25], "pipe", Some('b')).hit(
            'a',
            25 * turn + 5,
            "consume",
        )
    });
    assert_eq!(script.hit('b', 50, "produce").path(100), "a>b:produce 100");
}

#[test]
fn a_waker_outside_stays_to_blame() {
    assert_eq!(Script::default().wait('a', [0, 100], "read", Some('z')).path(100), "a:read<z 100");
}

#[test]
fn time_that_may_hide_a_lost_wait_is_marked() {
    let mut script = Script::default();
    script
        .wait('a', [0, 10], "disk", None)
        .hit('a', 80, "own")
        .events
        .gaps
        .push(TimeRange { from: at(40), to: at(60) });
    let profile = script.profile(&why(None, None), 100);
    assert_eq!(lines(&profile), "a:[lost] 50, a:disk 10, a:own 40");
    assert_eq!(
        (profile.losses[0].kind, profile.losses[0].total_ns),
        (LossKind::PathLost, Nanos(50))
    );
}

#[test]
fn only_slow_stretches_and_calls_count() {
    let script = || {
        let mut script = Script::default();
        script
            .hit('a', 5, "start")
            .wait('a', [30, 32], "idle", None)
            .wait('a', [32, 35], "disk", None)
            .wait('a', [35, 40], "idle", None);
        script.wait('a', [40, 70], "disk", None).wait('a', [70, 100], "idle", None);
        let thread = script.thread('a');
        script.events.calls.extend(
            [[33, 35], [45, 70]].map(|it| (thread, TimeRange { from: at(it[0]), to: at(it[1]) })),
        );
        script
    };
    for (function, slow, usual) in [(None, 30, 3), (Some("f"), 25, 2)] {
        let profile = script().profile(&why(Some(20), function), 100);
        let episodes = profile.run.episodes.as_ref().unwrap();
        assert_eq!(lines(&profile), format!("a:disk {slow}"));
        assert_eq!(
            [&episodes.slow, &episodes.usual, &profile.usual[0].tally]
                .map(|it| (it.count, it.total_ns.0)),
            [(1, slow), (1, usual), (1, usual)]
        );
    }
}

/// Threads wake, lock and fork at random, wakers may be asleep themselves, and parts are dropped for want of memory.
#[test]
fn any_trace_adds_up_and_tiles() {
    const LENGTH: u64 = 20_000;
    let first: u64 = std::env::var("XPROF_TEST_SEED").map_or(0, |it| it.parse().unwrap());
    for seed in first..first + 200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let plan = why((seed % 3 == 0).then_some(100), None);
        let mut finder =
            PathFinder::new(&plan, Some(Pid(1)), [1 << 30, 40_000][seed as usize % 2]).unwrap();
        let (mut script, mut clocks) = (Script::default(), [0; 6]);
        script.thread('a');
        for horizon in (1..=10).map(|it| it * LENGTH / 10) {
            for (name, clock) in ('a'..).zip(&mut clocks) {
                if *clock == 0 && name != 'a' && random.bool() {
                    *clock = random.u64(1..500);
                    script.born(name, *clock, random.char('a'..='h'));
                }
                while *clock < horizon {
                    let from = *clock + random.u64(..40);
                    *clock = from + random.u64(1..60);
                    let (function, waker) = (
                        random.choice(["lock", "pipe", "timer", "idle", "read"]).unwrap(),
                        random.char('a'..='h'),
                    );
                    script.hit(name, from.min(LENGTH), "work").wait(
                        name,
                        [from.min(LENGTH), LENGTH.min(*clock)],
                        function,
                        Some(waker),
                    );
                }
            }
            script.add_to(&mut finder, if horizon == LENGTH { Nanos::MAX } else { at(horizon) });
        }
        let profile = finder.finish(run(&plan, LENGTH), at(0));
        let expected = profile.run.episodes.as_ref().map_or(Nanos(LENGTH), |it| it.slow.total_ns);
        assert_eq!(profile.total(), expected, "seed {seed}");
        if profile.run.episodes.is_none() && seed % 2 == 0 {
            assert!(
                profile.timeline.windows(2).all(|it| it[0].1 + it[0].2 == it[1].1),
                "seed {seed}"
            );
        }
    }
}
