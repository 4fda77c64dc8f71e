//! Steps as `arch_step` follows them on arm64. Registers are saved at the bottom of a frame, however
//! large, so slots count up from the register that the CFA is based on.

use xprof_symbols::unwind::{Cfa, Place, Step, arch};

use super::{plain, slot};
use crate::abi::{self, rule};

pub fn kernel_step(step: &Step) -> Option<rule> {
    step.place_of(arch::SP).is_none().then_some(())?;
    let (kind, offset) = match step.cfa {
        Cfa::Offset { register: arch::SP, offset } => (abi::RULE_CFA_SP, offset),
        Cfa::Offset { register: arch::FP, offset } => (abi::RULE_CFA_FP, offset),
        _ => return None,
    };
    let slot = |place| slot(place, |at| offset.checked_add(at)?.checked_add(8));
    let base_slot = match step.place_of(arch::RETURN_ADDRESS) {
        place if place == arch::UNSAVED_RETURN => slot(None),
        place @ Some(Place::AtCfa(_)) => slot(place),
        _ => None,
    }?;
    let fp_slot = slot(step.place_of(arch::FP))?;
    Some(rule { offset: offset.try_into().ok()?, fp_slot, base_slot, ..plain(kind) })
}
