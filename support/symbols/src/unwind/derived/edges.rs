//! Rules for the first and the last instructions of a function, whose frame is not all there.

use super::frame::{Frame, Held};
use super::instruction::{Flow, Instruction, Listing};
use super::{PROCESSOR, rule};
use crate::unwind::Rule;

/// Of an epilogue, in instructions.
const LONGEST: usize = 8;

fn decode(code: &[u8]) -> Vec<Instruction> {
    let mut listing = Listing::default();
    (PROCESSOR.decode)(code, 0, &mut listing);
    listing.instructions
}

fn after<'a>(frame: Frame, code: impl IntoIterator<Item = &'a Instruction>) -> Option<Frame> {
    code.into_iter().try_fold(frame, |frame, it| frame.after(it, &PROCESSOR))
}

/// The frame as a call leaves it, and with the frame pointer saved.
fn smallest_frames() -> [Frame; 2] {
    let entry = Frame::at_entry(&PROCESSOR);
    [entry, Frame { sp: Some(-16), held: [Held::At(-8), Held::At(-16), entry.held[2]], ..entry }]
}

/// For a function that has run this `code` since its entry, without taking a jump.
pub fn after_entry(code: &[u8]) -> Option<Rule> {
    rule(after(Frame::at_entry(&PROCESSOR), &decode(code))?)
}

/// For a function that is about to set its frame pointer, with the first two instructions of this `code`.
pub fn before_link(code: &[u8]) -> Option<Rule> {
    let code = decode(code);
    let links = |&(frame, steps): &(Frame, usize)| {
        after(frame, code.iter().take(steps)).is_some_and(|it| it.fp == Some(-16))
    };
    rule(smallest_frames().into_iter().zip([2, 1]).find(links)?.0)
}

/// For a function that has given up its frame, and is about to return with this `code`.
pub fn before_return(code: &[u8]) -> Option<Rule> {
    let code = decode(code);
    let goes_on =
        |it: &Instruction| matches!(it.flow, Flow::Next | Flow::Padding | Flow::Branch(_));
    let end = code
        .iter()
        .take(LONGEST)
        .position(|it| !goes_on(it))
        .filter(|&at| code[at].flow == Flow::Return)?;
    let [entry, _] = smallest_frames();
    let returns = |&frame: &Frame| after(frame, &code[..end]).is_some_and(|it| it.sp == entry.sp);
    rule(smallest_frames().into_iter().find(returns)?)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::unwind::{Cfa, arch};

    fn frame_bytes(rule: Option<Rule>) -> Option<i64> {
        let Rule::Step(step) = rule? else { return None };
        let Cfa::Offset { register: arch::SP, offset } = step.cfa else { return None };
        Some(offset)
    }

    #[test]
    fn a_frame_grows_through_its_prologue() {
        // mov [rsp-0x14000], eax; push rbp; sub rsp, 0x30
        let code = [0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff, 0x55, 0x48, 0x83, 0xec, 0x30];
        assert_eq!(
            [0, 7, 8, 12].map(|at| frame_bytes(after_entry(&code[..at]))),
            [8, 8, 16, 64].map(Some)
        );
        // push rbp; mov rbp, rsp; ret
        let code = [0x55, 0x48, 0x89, 0xe5, 0xc3];
        assert_eq!(
            [0, 1, 4].map(|at| frame_bytes(before_link(&code[at..]))),
            [Some(8), Some(16), None]
        );
    }

    #[test]
    fn a_frame_shrinks_through_its_epilogue() {
        // add rsp, 0x30; pop rbp; cmp rsp, [r15+0x28]; ja +1; ret
        let code = [0x48, 0x83, 0xc4, 0x30, 0x5d, 0x49, 0x3b, 0x67, 0x28, 0x77, 0x01, 0xc3];
        assert_eq!(
            [0, 4, 5, 11].map(|at| frame_bytes(before_return(&code[at..]))),
            [None, Some(16), Some(8), Some(8)]
        );
    }
}
