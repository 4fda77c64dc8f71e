//! The frames of HotSpot's generated code, as rules.

use xprof_core::LossKind;
use xprof_runtimes::hotspot::{Shape, Site};

use super::derived::edges;
use super::{Cfa, Memory, Place, Registers, Row, Rule, Step, arch};

/// From an interpreted frame's frame pointer: where it keeps its caller's stack pointer, and its method.
const CALLERS_SP: i64 = -8;
pub const METHOD_SLOT: u64 = 24;

/// Java code keeps no register for its caller but the frame pointer, which it saves below the return address.
fn with_record(cfa: Cfa, places: [Place; 2]) -> Rule {
    let mut step = Step { cfa, ..arch::frame_pointer_step() };
    step.places.retain(|it| it.1 == Place::Unknown);
    step.places.extend([arch::RETURN_ADDRESS, arch::FP].into_iter().zip(places));
    Rule::Step(step)
}

/// On arm64 a frame may overlap what an interpreted caller has reserved for its operands. `step_interpreted` in the
/// probes is the twin.
pub fn interpreted_row(registers: &Registers, stack: &mut dyn Memory) -> Row {
    let mut overlaps = || {
        let fp = registers.get(arch::FP)?;
        Some(stack.word(fp.checked_add_signed(CALLERS_SP)?)? < fp.checked_add(16)?)
    };
    let cfa = match overlaps() {
        Some(true) => Cfa::Offset { register: arch::FP, offset: 16 },
        _ => Cfa::Stored { register: arch::FP, offset: CALLERS_SP },
    };
    Row::single(with_record(cfa, [8, 0].map(|offset| Place::AtRegister(arch::FP, offset))))
}

pub fn row(site: &Site) -> Row {
    let at_edge = match (&site.behind, site.shape) {
        (Some(code), _) => edges::after_entry(code),
        (None, Shape::FramePointer) => {
            edges::before_link(&site.ahead).or_else(|| edges::before_return(&site.ahead))
        }
        (None, Shape::Sized(_)) => edges::before_return(&site.ahead),
        (None, Shape::Frameless | Shape::Cut) => None,
    };
    let rule = at_edge.or_else(|| match site.shape {
        Shape::Sized(bytes) => {
            let cfa = Cfa::Offset { register: arch::SP, offset: bytes as i64 };
            Some(with_record(cfa, [-8, -16].map(Place::AtCfa)))
        }
        Shape::FramePointer => Some(Rule::FramePointer),
        Shape::Frameless => edges::after_entry(&[]),
        Shape::Cut => None,
    });
    Row::single(rule.unwrap_or(Rule::Broken(LossKind::NoUnwindRule)))
}
