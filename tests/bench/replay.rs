//! How many cores xprof would need on 256 busy CPUs. A trace of pgbench, which keeps all CPUs here busy, is taped. User space
//! then takes in that tape once for each group of that many CPUs.

#[cfg(target_os = "linux")]
fn main() {
    use xprof_core::{Detail, LossKind, Nanos, Pid, Plan, Request, State, Target, Tree};
    use xprof_tests::{Postgres, Release, Sandbox, assert_share};

    const CPUS: usize = 256;
    const LENGTH: Nanos = Nanos(2_000_000_000);
    let (sandbox, min_ns) = (Sandbox::default(), Nanos::ZERO);
    let server = Postgres::start(&sandbox, Release::Packaged, &[]);
    server.run("pgbench", &["-i", "-s", "1"]);
    let cpus = std::thread::available_parallelism().unwrap().get();
    let [clients, threads] = [4 * cpus, cpus].map(|it| it.to_string());
    let client = server.spawn("pgbench", &["-nS", "-c", &clients, "-j", &threads, "-T", "600"]);
    std::thread::sleep(std::time::Duration::from_secs(1));
    let plans = [
        ("offcpu", Plan::OffCpu { states: State::ALL.into(), min_ns }),
        ("oncpu -F 99", Plan::OnCpu { hz: 99 }),
        ("wall", Plan::Wall { hz: 997, min_ns }),
    ];
    println!(
        "| | seconds into the trace | records a second | MB a second | cores | of that, the capture's thread |\n|---|---|---|---|---|---|"
    );
    for (name, plan) in plans {
        for after in [Nanos::ZERO, Nanos(10_000_000_000)] {
            let roots = [server.pid(), client.pid()].map(|it| Pid(it.parse().unwrap())).into();
            let target = Target {
                tree: Some(Tree { roots, follow_children: true, held: false }),
                ..Target::default()
            };
            let request = Request::new(plan.clone(), Detail::default(), target, Default::default());
            let it = xprof_ebpf::replay(request, after, LENGTH, CPUS / cpus).unwrap();
            let quality = it.profile.quality();
            // A wait that began before the tape has its stack outside it, and each thread has one such.
            let lost = it.profile.losses.iter().find(|it| it.kind == LossKind::StackLost);
            let (count, time) = lost.map(|it| (it.count, it.total_ns)).unwrap_or_default();
            assert!(count as usize <= it.profile.threads.len() * CPUS / cpus, "{count} lost");
            let rest = (quality.all - time).0 as f64;
            assert_share("whole stacks", quality.whole.0 as f64, rest, 99.0);
            let rate = |amount: u64| amount as f64 * 1e9 / LENGTH.0 as f64;
            let [cores, own] = [it.cpu_time, it.thread_time].map(|it| rate(it.0) / 1e9);
            println!(
                "| {name} | {} | {:.0} | {:.0} | {cores:.2} | {own:.2} |",
                after.0 / 1_000_000_000,
                rate(it.records),
                rate(it.bytes) / 1e6
            );
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {}
