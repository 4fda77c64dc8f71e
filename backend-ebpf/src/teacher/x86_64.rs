//! Steps as `arch_step` follows them on x86-64, where slots count down from the CFA.

use xprof_symbols::unwind::{Cfa, Place, Step, arch};

use super::{plain, slot};
use crate::abi::{self, rule};

pub fn kernel_step(step: &Step) -> Option<rule> {
    step.place_of(arch::RETURN_ADDRESS).filter(|&place| place == Place::AtCfa(-8))?;
    step.place_of(arch::SP).is_none().then_some(())?;
    let [mut fp_slot, base_slot] =
        [arch::FP, arch::BASE].map(|register| slot(step.place_of(register), i64::checked_neg));
    let (kind, offset) = match step.cfa {
        Cfa::Offset { register: arch::SP, offset } => (abi::RULE_CFA_SP, offset),
        Cfa::Offset { register: arch::FP, offset } => (abi::RULE_CFA_FP, offset),
        Cfa::Offset { register: arch::BASE, offset } => (abi::RULE_CFA_BASE, offset),
        Cfa::Stored { register: arch::FP, offset }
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

#[cfg(test)]
mod tests {
    use xprof_symbols::unwind::Register;

    use super::*;

    fn step(cfa: Cfa, places: &[(Register, Place)]) -> Option<(u32, i32, u8, u8)> {
        let places = [places, &[(arch::RETURN_ADDRESS, Place::AtCfa(-8))]].concat();
        let rule = kernel_step(&Step { cfa, places, signal: false })?;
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
