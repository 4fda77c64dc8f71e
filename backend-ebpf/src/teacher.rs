//! Teaches unwind rules to the kernel's walker, by writing them straight into its table.
//!
//! The table is a cache. A full bucket overwrites an old rule, which is taught again if it is
//! still needed, so the rules of processes that have gone need no cleaning up.

use std::io;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xprof_symbols::unwind::{Cfa, Place, Register, Row, Rule, Step, arch};

use crate::abi::{self, rule, rule_bucket, rule_entry};
use crate::sys::Shared;

/// How many spans on each side of a sampled instruction get its rule, if it holds there.
const NEARBY_SPANS: u64 = 8;

pub struct Teacher {
    table: Shared,
    next_victim: usize,
}

/// The twin of `mix` in helpers.h.
fn mix(hash: u64, value: u64) -> u64 {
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
        let Some(rule) = kernel_rule(&row.rule).map(bytemuck::cast) else { return };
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
        Rule::Step(step) if step.signal => Some(plain(abi::RULE_SIGNAL)),
        Rule::Step(step) => kernel_step(step),
    }
}

fn kernel_step(step: &Step) -> Option<rule> {
    step.place_of(arch::RETURN_ADDRESS).filter(|&place| place == Place::AtCfa(-8))?;
    step.place_of(arch::SP).is_none().then_some(())?;
    let (mut fp_slot, base_slot) = (slot(step, arch::FP), slot(step, arch::BASE));
    let (kind, offset) = match step.cfa {
        Cfa::Offset { register: arch::SP, offset } => (abi::RULE_CFA_SP, offset),
        Cfa::Offset { register: arch::FP, offset } => (abi::RULE_CFA_FP, offset),
        Cfa::Offset { register: arch::BASE, offset } => (abi::RULE_CFA_BASE, offset),
        Cfa::Stored { register: arch::FP, offset, addend: 0 }
            if step.place_of(arch::FP) == Some(Place::AtRegister(arch::FP, 0)) =>
        {
            fp_slot = Some(abi::SLOT_UNCHANGED as u8);
            (abi::RULE_REALIGNED, offset)
        }
        _ => return None,
    };
    // Callers often need the frame pointer, and hardly ever the base register.
    let base_slot = base_slot.unwrap_or(abi::SLOT_UNKNOWN as u8);
    Some(rule { offset: offset.try_into().ok()?, fp_slot: fp_slot?, base_slot, ..plain(kind) })
}

fn slot(step: &Step, register: Register) -> Option<u8> {
    match step.place_of(register) {
        None => Some(abi::SLOT_UNCHANGED as u8),
        Some(Place::Unknown) => Some(abi::SLOT_UNKNOWN as u8),
        Some(Place::AtCfa(offset @ ..0)) if offset % 8 == 0 => {
            u8::try_from(offset / -8).ok().filter(|&slot| u32::from(slot) != abi::SLOT_UNKNOWN)
        }
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(cfa: Cfa, places: &[(Register, Place)]) -> Option<(u32, i32, u8, u8)> {
        let places = [places, &[(arch::RETURN_ADDRESS, Place::AtCfa(-8))]].concat();
        let rule = kernel_rule(&Rule::Step(Step { cfa, places, signal: false }))?;
        Some((rule.kind.into(), rule.offset, rule.fp_slot, rule.base_slot))
    }

    #[test]
    fn only_what_the_kernel_can_follow_is_taught() {
        let from = |register, offset| Cfa::Offset { register, offset };
        let saved = [(arch::FP, Place::AtCfa(-16)), (arch::BASE, Place::AtCfa(-24))];
        assert_eq!(step(from(arch::SP, 65552), &saved), Some((abi::RULE_CFA_SP, 65552, 2, 3)));
        assert_eq!(step(from(10, 0), &[]), None);
        assert_eq!(step(from(arch::SP, 1 << 40), &[]), None);
        assert_eq!(step(from(arch::SP, 8), &[(arch::FP, Place::InRegister(9))]), None);
        // vfork keeps its return address in a register.
        assert_eq!(step(from(arch::SP, 0), &[(arch::RETURN_ADDRESS, Place::InRegister(5))]), None);
    }
}
