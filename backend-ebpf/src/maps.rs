//! Typed handles on the maps of `bpf/accounting/maps.h`.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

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

/// By name.
pub type Created = HashMap<String, MapData>;

fn take(maps: &mut Created, name: &str) -> io::Result<MapData> {
    maps.remove(name).ok_or_else(|| missing(name))
}

fn missing(name: &str) -> io::Error {
    io::Error::other(format!("there is no map {name}"))
}

/// It stays in `maps`, which keeps it open for the programs that are yet to be loaded.
fn array<'a>(maps: &'a Created, name: &str) -> io::Result<BorrowedFd<'a>> {
    Ok(maps.get(name).ok_or_else(|| missing(name))?.fd().as_fd())
}

fn table<K: Pod, V: Pod>(maps: &mut Created, name: &str) -> io::Result<Table<K, V>> {
    Table::new(take(maps, name)?)
}

impl Maps {
    pub fn take(maps: &mut Created) -> io::Result<Self> {
        Ok(Self {
            control: Control::new(array(maps, "control")?)?,
            ring: Map::RingBuf(take(maps, "ring")?).try_into().map_err(io::Error::other)?,
            teacher: Teacher::new(array(maps, "rules")?)?,
            servers: table(maps, "servers")?,
            runtimes: table(maps, "runtimes")?,
            wanted: table(maps, "wanted")?,
            tables: Tables {
                threads: table(maps, "threads")?,
                members: table(maps, "members")?,
                roots: table(maps, "roots")?,
                retakes: table(maps, "retakes")?,
                waits: table(maps, "waits")?,
                hot: HotTotals::new(array(maps, "hot")?)?,
                counts: table(maps, "counts")?,
                arrivals: table(maps, "arrivals")?,
                listeners: table(maps, "listeners")?,
                crossings: [table(maps, "crossings")?, table(maps, "spare_crossings")?],
                histories: table(maps, "histories")?,
                named: table(maps, "named")?,
                thread_notes: table(maps, "thread_notes")?,
                portraits: table(maps, "portraits")?,
                seen: Shared::map(array(maps, "seen")?, SEEN_BYTES)?,
                counters: Map::PerCpuArray(take(maps, "counters")?)
                    .try_into()
                    .map_err(io::Error::other)?,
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
