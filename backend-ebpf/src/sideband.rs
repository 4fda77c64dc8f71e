//! The kernel's own record of mappings, forks and execs, through a perf event that counts nothing.
//! /proc would not do: a short-lived process is often gone before its first stack is read.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use aya_obj::generated::{perf_event_mmap_page, perf_event_sample_format, perf_sw_ids};
use xprof_core::{Nanos, Pid};
use xprof_host::machine;
use xprof_symbols::{Mapping, Mappings, Source};

use crate::abi::take;
use crate::control::Control;
use crate::sys::{self, PAGE_BYTES, Shared};

const BUFFER_BYTES: usize = 512 << 10;
/// With this many CPUs or more, each gets a quarter of that.
const MANY_CPUS: usize = 64;
/// With less room than this, the kernel may have had to drop a record.
const LARGEST_RECORD: usize = 4096 + 128;

const RECORD_LOST: u32 = 2;
const RECORD_COMM: u32 = 3;
const RECORD_EXIT: u32 = 4;
const RECORD_FORK: u32 = 7;
const RECORD_MMAP2: u32 = 10;
const MISC_COMM_EXEC: u16 = 1 << 13;

enum Change {
    Map(Pid, Mapping),
    Fork {
        parent: Pid,
        child: Pid,
    },
    Exec(Pid),
    MainThreadExit(Pid),
    Lost(u64),
    /// Records may be missing from here on, or up to here.
    Gap,
}

/// The records that were in one buffer.
pub struct Reading {
    words: Vec<u64>,
    /// When it was emptied, if it was full.
    full_until: Option<Nanos>,
}

/// The buffer of one CPU.
pub struct Buffer {
    pub cpu: u32,
    event: OwnedFd,
    memory: Shared,
    bytes: usize,
}

#[derive(Default)]
pub struct Sideband {
    /// Read, but later than `caught_up`: another CPU may still come up with earlier ones.
    pending: Vec<(Nanos, Change)>,
    caught_up: Nanos,
    pub lost: u64,
    pub had_gap: bool,
    /// When processes have exited or run another program, in order. None until that is of interest.
    pub ends: Option<Vec<(Pid, Nanos)>>,
}

impl Sideband {
    /// Makes sure that `mappings` knows every change up to `time`. `read` empties all buffers.
    pub fn catch_up(
        &mut self,
        time: Nanos,
        read: impl FnOnce() -> Vec<Reading>,
        mappings: &mut Mappings,
        control: &Control,
    ) {
        if time <= self.caught_up {
            return;
        }
        let now = machine::now();
        read().iter().for_each(|reading| reading.decode(now, &mut self.pending));
        self.pending.sort_by_key(|(time, _)| *time);
        let due = self.pending.partition_point(|(time, _)| *time <= now);
        for (time, change) in self.pending.drain(..due) {
            if let (Some(ends), Change::Exec(pid) | Change::MainThreadExit(pid)) =
                (&mut self.ends, &change)
            {
                ends.push((*pid, time));
            }
            match change {
                Change::Map(pid, mapping) => {
                    if mappings.map(pid, mapping) {
                        control.forget_rules(Some(pid));
                    }
                }
                Change::Fork { parent, child } => mappings.fork(parent, child, time),
                Change::Exec(pid) => mappings.exec(pid, time),
                Change::MainThreadExit(pid) => mappings.main_thread_exited(pid),
                Change::Lost(count) => self.lost += count,
                Change::Gap => {
                    (self.lost, self.had_gap) = (self.lost.max(1), true);
                    mappings.lose_track(time);
                    control.forget_rules(None);
                }
            }
        }
        self.caught_up = now;
    }
}

impl Reading {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// A gap is dated no later than `now`, so that it takes effect at once.
    fn decode(&self, now: Nanos, changes: &mut Vec<(Nanos, Change)>) {
        let mut rest: &[u8] = bytemuck::cast_slice(&self.words);
        while let Some((kind, [misc, size])) =
            take::<u32>(&mut rest).zip(take::<[u16; 2]>(&mut rest))
        {
            let Some(body) = rest.split_off(..usize::from(size).saturating_sub(8)) else { break };
            changes.extend(decode(kind, misc, body));
        }
        // Each record ends in its time.
        if let Some((until, &last)) = self.full_until.zip(self.words.last()) {
            changes.extend([Nanos(last), until].map(|time| (time.min(now), Change::Gap)));
        }
    }
}

impl Buffer {
    pub fn open_on(cpus: &[u32]) -> io::Result<Vec<Self>> {
        let bytes =
            if machine::online_cpus()?.len() < MANY_CPUS { BUFFER_BYTES } else { BUFFER_BYTES / 4 };
        cpus.iter().map(|&cpu| Self::open(cpu, bytes)).collect()
    }

    pub fn as_raw_fd(&self) -> RawFd {
        self.event.as_raw_fd()
    }

    fn open(cpu: u32, bytes: usize) -> io::Result<Self> {
        // Build ids are not asked for: that mislabels the records of other tools on some kernels.
        let event = sys::perf_event(perf_sw_ids::PERF_COUNT_SW_DUMMY, cpu, |attr| {
            attr.sample_type = perf_event_sample_format::PERF_SAMPLE_TIME as u64;
            attr.clockid = libc::CLOCK_MONOTONIC;
            attr.__bindgen_anon_2.wakeup_watermark = bytes as u32 / 8;
            attr.set_watermark(1);
            attr.set_use_clockid(1);
            attr.set_sample_id_all(1);
            attr.set_mmap(1);
            attr.set_mmap2(1);
            attr.set_comm(1);
            attr.set_comm_exec(1);
            attr.set_task(1);
        })?;
        Ok(Self { cpu, memory: Shared::map(event.as_fd(), PAGE_BYTES + bytes)?, event, bytes })
    }

    /// Empties the buffer. None if it is empty.
    pub fn read(&self) -> Option<Reading> {
        let head = self.memory.word(offset_of!(perf_event_mmap_page, data_head));
        let tail = self.memory.word(offset_of!(perf_event_mmap_page, data_tail));
        let (from, to) = (tail.load(Relaxed), head.load(Acquire));
        let word = |at| self.memory.word(PAGE_BYTES + at as usize % self.bytes).load(Relaxed);
        let words: Vec<u64> = (from..to).step_by(8).map(word).collect();
        let full = (head.load(Acquire) - from) as usize + LARGEST_RECORD > self.bytes;
        tail.store(to, Release);
        (!words.is_empty()).then(|| Reading { words, full_until: full.then(machine::now) })
    }
}

fn decode(kind: u32, misc: u16, body: &[u8]) -> Option<(Nanos, Change)> {
    let (mut body, time) = body.split_last_chunk()?;
    let (body, time) = (&mut body, Nanos(u64::from_ne_bytes(*time)));
    if kind == RECORD_LOST {
        return take::<[u64; 2]>(body).map(|[_id, count]| (time, Change::Lost(count)));
    }
    // A process outside our pid namespace has the pid 0.
    let pid = Pid(take(body).filter(|&pid| pid != 0)?);
    let change = match kind {
        RECORD_MMAP2 => {
            let (_tid, [start, length, offset]) = (take::<u32>(body)?, take::<[u64; 3]>(body)?);
            let [major, minor] = take::<[u32; 2]>(body)?;
            let [inode, _generation, _protection] = take::<[u64; 3]>(body)?;
            let source = Source::new(body.split(|&byte| byte == 0).next()?, (major, minor), inode);
            Change::Map(pid, Mapping::new(start, length, offset, source, time))
        }
        RECORD_COMM if misc & MISC_COMM_EXEC != 0 => Change::Exec(pid),
        RECORD_FORK | RECORD_EXIT => match take::<[u32; 2]>(body)? {
            [_, tid] if tid != pid.0 => return None,
            [parent, _] if kind == RECORD_FORK => Change::Fork { parent: Pid(parent), child: pid },
            _ => Change::MainThreadExit(pid),
        },
        _ => return None,
    };
    Some((time, change))
}
