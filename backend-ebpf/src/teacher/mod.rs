//! Teaches unwind rules to the kernel's walker, by writing them straight into its table.
//!
//! The table is a cache. A full bucket overwrites an old rule, which is taught again if it is
//! still needed, so the rules of processes that have gone need no cleaning up.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
mod processor;

use std::io;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use processor::kernel_step;
use xprof_symbols::unwind::{Place, Row, Rule, arch};

use crate::abi::{self, rule, rule_bucket, rule_entry};
use crate::sys::Shared;

/// How many spans on each side of a sampled instruction get its rule, if it holds there.
const NEARBY_SPANS: u64 = 8;

pub struct Teacher {
    table: Shared,
    next_victim: usize,
}

/// The twin of `mix` in helpers.h.
pub fn mix(hash: u64, value: u64) -> u64 {
    let hash = (hash ^ value).wrapping_mul(abi::MIX_FACTOR);
    hash ^ hash >> 32
}

impl Teacher {
    pub fn new(map: BorrowedFd<'_>) -> io::Result<Self> {
        let table = Shared::map(map, abi::RULE_BUCKETS as usize * size_of::<rule_bucket>())?;
        Ok(Self { table, next_victim: 0 })
    }

    /// Waits recur at the same instructions, but samples land anywhere. For a `sampled` one, the
    /// code around it is taught too.
    pub fn teach(&mut self, space: u64, pc: u64, row: &Row, sampled: bool) {
        let rule = bytemuck::cast(kernel_rule(&row.rule).unwrap_or(plain(abi::RULE_FROM_LEAF)));
        self.store(mix(space, pc), rule);
        if sampled {
            let span = |address: u64| address >> abi::RULE_SPAN_SHIFT;
            let first = pc.saturating_sub(row.before).div_ceil(1 << abi::RULE_SPAN_SHIFT);
            let end = span(pc.saturating_add(row.after)).min(span(pc) + NEARBY_SPANS);
            for span in first.max(span(pc).saturating_sub(NEARBY_SPANS))..end {
                self.store(mix(space, span | 1 << abi::RULE_SPAN_BIT), rule);
            }
        }
    }

    /// The check word and the rule of one way of `key`'s bucket.
    fn entry(&self, key: u64, way: usize) -> [&AtomicU64; 2] {
        let bucket = (key % u64::from(abi::RULE_BUCKETS)) as usize * size_of::<rule_bucket>();
        [offset_of!(rule_entry, check), offset_of!(rule_entry, rule)]
            .map(|field| self.table.word(bucket + way * size_of::<rule_entry>() + field))
    }

    fn store(&mut self, key: u64, rule: u64) {
        const WAYS: usize = abi::RULE_WAYS as usize;
        let fits = |&way: &usize| {
            let [check, rule] = self.entry(key, way).map(|word| word.load(Relaxed));
            rule == 0 || check ^ rule == key
        };
        let way = (0..WAYS).find(fits).unwrap_or_else(|| {
            self.next_victim = (self.next_victim + 1) % WAYS;
            self.next_victim
        });
        let [check, slot] = self.entry(key, way);
        slot.store(rule, Relaxed);
        check.store(key ^ rule, Relaxed);
    }
}

fn plain(kind: u32) -> rule {
    rule { kind: kind as u8, offset: 0, fp_slot: 0, base_slot: 0, unused: 0 }
}

/// None if the kernel's walker cannot express it. Such frames always go to user space.
fn kernel_rule(rule: &Rule) -> Option<rule> {
    match rule {
        Rule::Outermost => Some(plain(abi::RULE_OUTERMOST)),
        Rule::Broken(_) => Some(plain(abi::RULE_BROKEN)),
        Rule::FramePointer => {
            let step = kernel_step(&arch::frame_pointer_step())?;
            Some(rule { kind: abi::RULE_FRAME_POINTER as u8, ..step })
        }
        Rule::Step(step) if step.signal => {
            (*step == arch::signal_step()).then(|| plain(abi::RULE_SIGNAL))
        }
        Rule::Switch(..) => None,
        Rule::Step(step) => kernel_step(step),
    }
}

/// `distance` turns an offset from the CFA into the bytes that the slot counts.
fn slot(place: Option<Place>, distance: impl Fn(i64) -> Option<i64>) -> Option<u8> {
    match place {
        None => Some(abi::SLOT_UNCHANGED as u8),
        Some(Place::Unknown) => Some(abi::SLOT_UNKNOWN as u8),
        Some(Place::AtCfa(offset)) => {
            let bytes = distance(offset).filter(|&bytes| bytes > 0 && bytes % 8 == 0)?;
            u8::try_from(bytes / 8).ok().filter(|&slot| u32::from(slot) != abi::SLOT_UNKNOWN)
        }
        Some(_) => None,
    }
}
