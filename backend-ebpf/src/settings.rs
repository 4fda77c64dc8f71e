//! Turns a request into the probes' constants.

use std::os::fd::AsRawFd;

use bytemuck::Zeroable;
use xprof_core::{Failure, Plan, Request, SocketFamily};
use xprof_host::{cgroup, machine, root};

use crate::abi::{self, config};

const SMALLEST_RING: u32 = 8 << 20;
const LARGEST_RING: u32 = 64 << 20;
const RING_BYTES_PER_CPU: u32 = 512 << 10;
const TRAIL_BUCKETS_PER_CPU: u32 = 256;
const FEWEST_TRAIL_BUCKETS: u32 = 2048;
const MOST_TRAIL_BUCKETS: u32 = 16384;
/// The kernel keeps this much of a process's name.
pub const KEPT_NAME_BYTES: usize = abi::NAME_BYTES as usize - 1;

fn watch(Request { plan, detail, .. }: &Request) -> u32 {
    let has_queues = matches!(plan, Plan::AcceptLatency { .. });
    let wanted = [
        (abi::WATCH_KERNEL_LOCKS, plan.locks().has_kernel()),
        (abi::WATCH_USER_LOCKS, plan.locks().has_user()),
        (abi::WATCH_FUNCTIONS, !plan.functions().is_empty()),
        (abi::WATCH_WAKERS, detail.blame && !has_queues),
        (abi::WATCH_ACCEPTORS, detail.blame && has_queues),
        (abi::WATCH_UNIX_QUEUES, plan.watches(SocketFamily::Unix)),
        (abi::WATCH_TCP_QUEUES, plan.watches(SocketFamily::Tcp)),
        (abi::WATCH_OBJECTS, !plan.states().is_empty()),
        (abi::WATCH_TIMELINE, detail.timeline),
        (abi::WATCH_PATH, plan.finds_path()),
        (abi::WATCH_QUERIES, detail.queries),
    ];
    wanted.into_iter().filter(|&(_, wanted)| wanted).fold(0, |bits, (bit, _)| bits | bit)
}

/// From Linux 6.12 to 7.2 a sleeper that lingers on a run queue is stamped as queued if it is moved to another.
fn guards_queue_stamps(release: &str) -> bool {
    let numbers =
        release.split(|it: char| !it.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    numbers.take(2).ge([7, 3])
}

pub fn config(request: &Request) -> Result<config, Failure> {
    let Request { plan, target, .. } = request;
    let locks = u32::from(matches!(plan, Plan::LockWait { .. })) << abi::STATE_LOCK;
    let cpus = machine::cpu_number_limit().map_err(crate::probes::failure("list the CPUs"))?;
    let ring_bytes = cpus.saturating_mul(RING_BYTES_PER_CPU).clamp(SMALLEST_RING, LARGEST_RING);
    let mut config = config {
        min_ns: plan.min().0,
        wanted_states: plan
            .states()
            .iter()
            .fold(locks, |bits, &state| bits | 1 << abi::state_number(state)),
        time_cpu: match plan {
            Plan::Wall { .. } | Plan::Why { .. } => abi::CPU_BY_SWITCHES,
            Plan::OnCpu { .. } => abi::CPU_BY_CLOCK,
            Plan::OffCpu { .. } | Plan::LockWait { .. } | Plan::AcceptLatency { .. } => {
                abi::CPU_UNTIMED
            }
        },
        ring_bytes: ring_bytes.next_power_of_two(),
        cpus,
        trail_mask: (cpus * TRAIL_BUCKETS_PER_CPU)
            .next_power_of_two()
            .clamp(FEWEST_TRAIL_BUCKETS, MOST_TRAIL_BUCKETS)
            - 1,
        watch: watch(request),
        budget_ppm: request.detail.budget.map_or(0, |budget| budget.0),
        has_seams: request.every.is_some().into(),
        guards_queue_stamps: guards_queue_stamps(&request.host.kernel).into(),
        ..config::zeroed()
    };
    if let Plan::AcceptLatency { port: Some(port), .. } = plan {
        config.port = (*port).into();
    }
    if let Some(tree) = &target.tree {
        config.filters |= abi::FILTER_TREE;
        config.follow_children = tree.follow_children.into();
        config.held_pid = tree.roots.first().filter(|_| tree.held).map_or(0, |pid| pid.0);
    }
    if let Some(name) = &target.exec {
        config.filters |= abi::FILTER_NAME;
        let kept = &name[..name.len().min(KEPT_NAME_BYTES)];
        config.name[..kept.len()].copy_from_slice(kept);
    }
    if target.binaries.len() > config.binary_fds.len() {
        let (found, most) = (target.binaries.len(), config.binary_fds.len());
        let cause = format!("--binary matches {found} different files, and the limit is {most}");
        return Err(Failure::new(cause, "give the path of one, or use --exec"));
    }
    for (slot, binary) in config.binary_fds.iter_mut().zip(&target.binaries) {
        *slot = binary.file.as_raw_fd();
        config.filters |= abi::FILTER_BINARY;
        config.pinned_binaries |=
            u64::from(root::has_virtual_device(&binary.file)) << config.binary_count;
        config.binary_count += 1;
    }
    if let Some(path) = &target.cgroup {
        config.filters |= abi::FILTER_CGROUP;
        config.cgroup_id = cgroup::id_of(path)?;
    }
    Ok(config)
}
