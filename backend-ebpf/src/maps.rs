//! Typed handles on the maps of `bpf/accounting/maps.h`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

use aya::Ebpf;
use aya::maps::{Map, MapData, PerCpuArray, RingBuf};
use bytemuck::{Pod, Zeroable};

use crate::abi::{
    self, arrival, counters, crossing, key, listener, member, retake, server, thread, wait_totals,
};
use crate::control::Control;
use crate::hot::HotTotals;
use crate::sys::{Shared, Table};
use crate::teacher::Teacher;

pub const SEEN_BYTES: usize = abi::SEEN_BUCKETS as usize * size_of::<abi::seen_bucket>();

// SAFETY: it is bytemuck::Pod, which promises more.
unsafe impl aya::Pod for counters {}

pub struct Maps {
    pub control: Control,
    pub ring: RingBuf<MapData>,
    pub teacher: Teacher,
    pub servers: Table<u64, server>,
    pub runtimes: Table<u64, abi::runtime>,
    pub wanted: Table<abi::wanted, u64>,
    pub tables: Tables,
}

pub struct Tables {
    pub threads: Table<u64, thread>,
    pub members: Table<u64, member>,
    pub roots: Table<u32, u32>,
    pub retakes: Table<u64, retake>,
    pub waits: Table<key, wait_totals>,
    pub hot: HotTotals,
    pub counts: Table<key, u64>,
    pub arrivals: Table<u64, arrival>,
    pub listeners: Table<u64, listener>,
    pub crossings: [Table<crossing, thread>; 2],
    pub histories: Table<u64, abi::history>,
    pub named: Table<u64, u64>,
    pub thread_notes: Table<u32, abi::thread_note>,
    pub portraits: Table<u32, abi::portrait>,
    seen: Shared,
    counters: PerCpuArray<MapData, counters>,
}

fn take(ebpf: &mut Ebpf, name: &str) -> io::Result<Map> {
    ebpf.take_map(name).ok_or_else(|| missing(name))
}

fn missing(name: &str) -> io::Error {
    io::Error::other(format!("there is no map {name} of the expected type"))
}

/// It stays in `ebpf`, which keeps it open for the programs that are yet to be loaded.
fn array<'a>(ebpf: &'a Ebpf, name: &str) -> io::Result<BorrowedFd<'a>> {
    let Some(Map::Array(data)) = ebpf.map(name) else { return Err(missing(name)) };
    Ok(data.fd().as_fd())
}

fn table<K: Pod, V: Pod>(ebpf: &mut Ebpf, name: &str) -> io::Result<Table<K, V>> {
    let (Map::HashMap(data) | Map::LruHashMap(data)) = take(ebpf, name)? else {
        return Err(missing(name));
    };
    Table::new(data)
}

impl Maps {
    pub fn take(ebpf: &mut Ebpf) -> io::Result<Self> {
        Ok(Self {
            control: Control::new(array(ebpf, "control")?)?,
            ring: take(ebpf, "ring")?.try_into().map_err(io::Error::other)?,
            teacher: Teacher::new(array(ebpf, "rules")?)?,
            servers: table(ebpf, "servers")?,
            runtimes: table(ebpf, "runtimes")?,
            wanted: table(ebpf, "wanted")?,
            tables: Tables {
                threads: table(ebpf, "threads")?,
                members: table(ebpf, "members")?,
                roots: table(ebpf, "roots")?,
                retakes: table(ebpf, "retakes")?,
                waits: table(ebpf, "waits")?,
                hot: HotTotals::new(array(ebpf, "hot")?)?,
                counts: table(ebpf, "counts")?,
                arrivals: table(ebpf, "arrivals")?,
                listeners: table(ebpf, "listeners")?,
                crossings: [table(ebpf, "crossings")?, table(ebpf, "spare_crossings")?],
                histories: table(ebpf, "histories")?,
                named: table(ebpf, "named")?,
                thread_notes: table(ebpf, "thread_notes")?,
                portraits: table(ebpf, "portraits")?,
                seen: Shared::map(array(ebpf, "seen")?, SEEN_BYTES)?,
                counters: take(ebpf, "counters")?.try_into().map_err(io::Error::other)?,
            },
        })
    }
}

impl Tables {
    /// The sums over all CPUs.
    pub fn counters(&self) -> io::Result<counters> {
        let all = self.counters.get(&0, 0).map_err(io::Error::other)?;
        Ok(all.iter().fold(counters::zeroed(), |sum, cpu| sum.combine(cpu, u64::wrapping_add)))
    }

    /// Makes the probes send each stack, cause and waker again when it next occurs.
    pub fn forget_seen(&self, control: &Control) {
        forget_seen(&self.seen, control);
    }
}

/// Trails go second, so that none is left that leads to a stack which is not sent again.
pub fn forget_seen(seen: &Shared, control: &Control) {
    (0..SEEN_BYTES).step_by(size_of::<u64>()).for_each(|at| seen.word(at).store(0, Relaxed));
    control.forget_trails();
}
