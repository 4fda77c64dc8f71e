//! The workloads whose cost is compared.

use std::fs;
use std::time::Instant;

use xprof_tests::{
    Cgroup, Line, Postgres, Process, Release, Runtime, Sandbox, Truth, await_asleep, javas,
};

use crate::pace::{PINNED, Pace};
use crate::rounds::cpu_time;
use crate::table::{Check, compare, measure};
use crate::tracers::Target;
use crate::tracers::Tracer::{
    self, BpftraceSamples, BpftraceWaits, Offcputime, PerfSamples, PerfWaits, Xprof,
};

const EXCHANGES: &str = "150000";
const TRANSACTIONS: &str = "40000";

fn ready(sandbox: &Sandbox, workload: &str, arguments: &[&str]) -> (Process, Target) {
    let program = sandbox.workload(workload);
    let process = sandbox.ready(&[&PINNED[..], &[&program], arguments].concat());
    let target = Target { pid: process.pid(), name: program.name };
    (process, target)
}

fn work(process: &mut Process) -> Truth {
    process.go();
    process.await_stdout("done")
}

fn told(cpu: f64, turns: f64, time: f64) -> Truth {
    Truth(format!("cpu {cpu}\nturns {turns}\ntime {time}\n"))
}

fn work_storm(storm: &mut Process) -> Truth {
    let truth = work(storm);
    told(truth.sum("cpu"), truth.sum("switches"), 2.0 * truth.sum("elapsed") - truth.sum("cpu"))
}

pub fn storm(sandbox: &Sandbox) {
    let check = Check {
        is_work: |line| !line.reaches_entry() || line.has("descend"),
        whole_stack: format!("{}exchange", "descend;".repeat(16)),
        tolerance: 3.0,
    };
    let tracers =
        [Offcputime, BpftraceWaits, Xprof("offcpu"), Xprof("offcpu --overhead 2%"), Xprof("why")];
    compare("A switch of the storm", with_untraced::<6>(&tracers), |tracer| {
        // A path has only one of the two threads at a time.
        let check = Some(&check).filter(|_| tracer != Some(Xprof("why")));
        let (mut storm, target) = ready(sandbox, "storm", &[EXCHANGES, "wait", "linger"]);
        measure(sandbox, Pace::of_calls(sandbox), tracer, &target, check, || work_storm(&mut storm))
    });
}

/// xprof hooks wake-ups only for a target that waits for a pipe or a child.
pub fn bystander(sandbox: &Sandbox) {
    let tracers = [Offcputime, BpftraceWaits, Xprof("offcpu")];
    let targets: [(_, &[&str]); 2] = [("a timer", &["sleep", "1000"]), ("a pipe", &["cat"])];
    for (awaited, words) in targets {
        let title = format!("A switch of a bystander, while the target waits for {awaited}");
        compare(&title, with_untraced::<4>(&tracers), |tracer| {
            let (mut storm, _) = ready(sandbox, "storm", &[EXCHANGES, "wait", "linger"]);
            let program = sandbox.copy(format!("/usr/bin/{}", words[0]));
            let idle = sandbox.spawn(&[&[&*program], &words[1..]].concat());
            await_asleep(&idle.pid());
            let target = Target { pid: idle.pid(), name: program.name };
            measure(sandbox, Pace::of_calls(sandbox), tracer, &target, None, || {
                work_storm(&mut storm)
            })
        });
    }
}

/// A program in each language passes a byte to `cat` and back, 16 calls deep. Only the program is traced.
pub fn runtimes(sandbox: &Sandbox) {
    let (python, java, go) =
        (Runtime::python("3.14"), javas().pop().unwrap(), sandbox.workload("go-new"));
    let languages = [
        ("Python", python.words(&[], "exchange"), "py::pass_bytes:*"),
        ("Java", java.words(&[], "exchange"), "Service.passBytes"),
        ("Go", vec![&*go, "exchange"], "main.passBytes"),
    ];
    sandbox.run(&["mkfifo", "there", "back"]);
    for (language, words, function) in languages {
        let is_work = |line: &Line| line.has("*passBytes") || line.has("*pass_bytes*");
        let check = Check { is_work, whole_stack: [function; 16].join(";"), tolerance: 10.0 };
        compare(
            &format!("An exchange in {language}"),
            with_untraced::<3>(&[Offcputime, Xprof("offcpu")]),
            |tracer| {
                let echo =
                    sandbox.spawn(&[&PINNED[..], &["sh", "-c", "exec cat <there >back"]].concat());
                let mut program = sandbox.ready(&[&PINNED[..], &words].concat());
                let target = Target { pid: program.pid(), name: String::new() };
                // The peer names none of these frames.
                let check = Some(&check).filter(|_| tracer != Some(Offcputime));
                measure(sandbox, Pace::of_calls(sandbox), tracer, &target, check, || {
                    let used = || [cpu_time(&target.pid), cpu_time(&echo.pid())];
                    let (before, truth, after) = (used(), work(&mut program), used());
                    let [own, echoes] = [0, 1].map(|at| after[at] - before[at]);
                    let running = truth.all("thread").pop().unwrap_or(own);
                    told(own + echoes, truth.sum("turns"), truth.sum("elapsed") - running)
                })
            },
        );
    }
}

pub fn forks(sandbox: &Sandbox) {
    let check = Check {
        is_work: |line| line.has("*nanosleep*"),
        whole_stack: "main;..;child;..;doze".into(),
        tolerance: 10.0,
    };
    let tracers = [PerfWaits, BpftraceWaits, Xprof("offcpu")];
    compare("A fork, an exec and a sleep", with_untraced::<4>(&tracers), |tracer| {
        let (mut forks, target) = ready(sandbox, "costs", &["forks", "600"]);
        measure(sandbox, Pace::of_calls(sandbox), tracer, &target, Some(&check), || {
            work(&mut forks)
        })
    });
}

pub fn sampling(sandbox: &Sandbox) {
    let check =
        Check { is_work: |_| true, whole_stack: "main;..;watch_clock".into(), tolerance: 10.0 };
    let tracers = [PerfSamples, BpftraceSamples, Xprof("oncpu -F 997")];
    compare("Interrupts in 1 ms of work, at 997 Hz", with_untraced::<4>(&tracers), |tracer| {
        let (mut spinner, target) = ready(sandbox, "costs", &["interrupts", "1500"]);
        measure(sandbox, Pace::of_calls(sandbox), tracer, &target, Some(&check), || {
            work(&mut spinner)
        })
    });
}

/// One connection, since offcputime takes one pid. A lock holds it back until the tracer is ready.
pub fn pgbench(sandbox: &Sandbox) {
    let cgroup = Cgroup::create();
    let server = Postgres::start(sandbox, Release::Packaged, &[]);
    server.run("pgbench", &["-i", "-s", "1"]);
    let twin = "CREATE TABLE pgbench_accounts_twin (LIKE pgbench_accounts INCLUDING ALL); \
                INSERT INTO pgbench_accounts_twin TABLE pgbench_accounts; ANALYZE";
    server.run("psql", &["-Xc", twin]);
    let used = || {
        let stat = fs::read_to_string(format!("{}/cpu.stat", cgroup.folder)).unwrap();
        1e3 * Truth(stat).sum("usage_usec")
    };
    let tracers = [Offcputime, Xprof("offcpu"), Xprof("wall"), Xprof("lockwait")];
    compare("A transaction of pgbench -S", with_untraced::<5>(&tracers), |tracer| {
        let mut gate = server.session("BEGIN; LOCK pgbench_accounts; SELECT 'locked';\n");
        gate.await_stdout("locked");
        let client = server.spawn("pgbench", &["-nS", "-t", TRANSACTIONS]);
        let backend = server.await_wait("wait_event = 'relation'");
        for pid in [&backend, &client.pid()] {
            sandbox.run(&["taskset", "-cp", PINNED[2], pid]);
            cgroup.write("cgroup.procs", pid);
        }
        // The backend is gone before a peer can name its frames, and lockwait has little to find.
        let check = Check {
            is_work: |line| {
                !line.has("*ProcSleep")
                    && !line.has("WaitOnLock")
                    && !line.has("LockAcquireExtended")
            },
            whole_stack: "_start;..;PostgresMain".into(),
            tolerance: 5.0,
        };
        let check = Some(&check).filter(|_| tracer == Some(Xprof("wall")));
        let target = Target { pid: backend, name: String::new() };
        measure(sandbox, Pace::of_server(sandbox, &server), tracer, &target, check, || {
            let (before, began) = (used(), Instant::now());
            gate.type_in("COMMIT;\n");
            client.finish().expect_status(0);
            told(used() - before, TRANSACTIONS.parse().unwrap(), began.elapsed().as_nanos() as f64)
        })
    });
}

fn with_untraced<const N: usize>(tracers: &[Tracer]) -> [Option<Tracer>; N] {
    std::array::from_fn(|at| at.checked_sub(1).map(|at| tracers[at]))
}
