//! Unwind rules that are derived from the code itself, for code that has no unwind data: musl, the
//! compiler's start-up files, and much assembly.

#[cfg(any(test, target_arch = "aarch64"))]
mod aarch64;
pub mod edges;
mod frame;
mod graph;
mod instruction;
mod solver;
#[cfg(test)]
mod tests;
#[cfg(any(test, not(target_arch = "aarch64")))]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64::PROCESSOR;
use frame::{Frame, Held, Stage};
use graph::Graph;
use instruction::{Flow, Listing, Processor};
use solver::Solver;
#[cfg(not(target_arch = "aarch64"))]
use x86_64::PROCESSOR;

use super::{Cfa, Place, Row, Rule, Step, arch};

/// What deriving takes for a while, for each byte of code.
pub const WORKING_BYTES: u64 = 48;

/// Each frame with the address from which it holds. None where there is no code, or none was found.
#[derive(Default)]
pub struct Derived(Vec<(u64, Option<Frame>)>);

/// A coroutine library plants the address of such code as a first function's return address. One byte less
/// than that lies at the end of a jump, where neither a call ends nor an instruction starts.
fn is_planted(graph: &Graph, frames: &[Option<Frame>], at: usize) -> bool {
    const LONGEST: usize = 8;
    let jump = &graph.instructions[at];
    let Some(start) =
        graph.next(at).filter(|&it| graph.marks[it].is_mentioned && !graph.marks[it].is_entry)
    else {
        return false;
    };
    let mut code = (start..frames.len()).take(LONGEST);
    let first_turn = code.find(|&it| graph.instructions[it].flow != Flow::Next);
    let exits_at_once = first_turn.is_some_and(|it| {
        matches!(graph.instructions[it].flow, Flow::Call(_))
            && frames[it].is_none_or(|it| Some(it.sp) == frames[start].map(|it| it.sp))
    });
    jump.flow == Flow::Indirect && jump.length > 1 && exits_at_once
}

impl Derived {
    /// `parts` are pieces of code in order, each with its address. Functions begin at `entries`, which are
    /// in order too, and a process begins at `root`.
    pub fn new<'a>(
        parts: impl Iterator<Item = (u64, &'a [u8])>,
        entries: &[u64],
        root: Option<u64>,
    ) -> Self {
        Self::on(&PROCESSOR, parts, entries, root)
    }

    fn on<'a>(
        processor: &Processor,
        parts: impl Iterator<Item = (u64, &'a [u8])>,
        entries: &[u64],
        root: Option<u64>,
    ) -> Self {
        let mut listing = Listing::default();
        for (mut address, mut code) in parts {
            // Data among the code can put a decoder out of step, so it starts afresh at each function.
            while !code.is_empty() {
                let next = entries.get(entries.partition_point(|&entry| entry <= address));
                let length =
                    next.map_or(usize::MAX, |next| (next - address) as usize).min(code.len());
                (processor.decode)(&code[..length], address, &mut listing);
                (address, code) = (address.saturating_add(length as u64), &code[length..]);
            }
        }
        let graph = Graph::new(listing, entries);
        let frames = Solver::solve(&graph, processor, root.and_then(|it| graph.position(it)));
        let mut rows: Vec<(u64, Option<Frame>)> = Vec::new();
        let mut add = |address, frame| {
            rows.extend((rows.last().map(|it| it.1) != Some(frame)).then_some((address, frame)))
        };
        for (at, instruction) in graph.instructions.iter().enumerate() {
            add(instruction.address, frames[at]);
            if is_planted(&graph, &frames, at) {
                add(instruction.end() - 1, Some(Frame::ROOT));
            } else if graph.next(at).is_none() {
                add(instruction.end(), None);
            }
        }
        rows.shrink_to_fit();
        Self(rows)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub fn row(&self, address: u64) -> Option<Row> {
        let next = self.0.partition_point(|row| row.0 <= address);
        let (&(start, frame), &(end, _)) = self.0[..next].last().zip(self.0.get(next))?;
        Some(Row {
            rule: rule(frame?)?,
            before: address.checked_sub(start)?,
            after: end.checked_sub(address)?,
        })
    }
}

fn rule(Frame { sp, fp, held, stage }: Frame) -> Option<Rule> {
    if stage == Stage::Root {
        return Some(Rule::Outermost);
    }
    let from = |register, distance: i32| Cfa::Offset { register, offset: -i64::from(distance) };
    // With a frame pointer the rule says so, which tells a walk by frame pointers that it skips nothing.
    let has_record = fp.is_some_and(|fp| held[1] == Held::At(fp));
    let by_fp = fp.map(|it| from(arch::FP, it));
    let cfa = sp.filter(|_| !has_record).map(|it| from(arch::SP, it)).or(by_fp)?;
    let mut places =
        Vec::from_iter(arch::callee_saved().map(|register| (register, Place::Unknown)));
    for (register, held) in
        [arch::RETURN_ADDRESS, arch::FP, PROCESSOR.base.into()].into_iter().zip(held)
    {
        places.retain(|it| it.0 != register);
        places.extend(match held {
            Held::In(other) if register == other.into() => None,
            Held::In(other) => Some((register, Place::InRegister(other.into()))),
            Held::At(offset) => Some((register, Place::AtCfa(offset.into()))),
            Held::Lost if register == arch::RETURN_ADDRESS => return None,
            Held::Lost => Some((register, Place::Unknown)),
        });
    }
    Some(Rule::Step(Step { cfa, places, signal: false }))
}
