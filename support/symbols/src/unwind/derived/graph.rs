//! Where control goes in a listing: which instructions begin functions, and which calls return.

use super::instruction::{Flow, Instruction, Listing};

/// Compilers pad to a multiple of this before a function.
const ALIGNMENT: u64 = 8;
/// Each round finds the functions that return by way of one further call to a lower address.
const MOST_ROUNDS: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Marks {
    /// A symbol or a call says that a function begins here.
    pub is_entry: bool,
    /// Its address is taken, as that of a function most often is.
    pub is_mentioned: bool,
    pub is_jumped_to: bool,
    may_return: bool,
}

pub struct Graph {
    /// In order of their addresses.
    pub instructions: Vec<Instruction>,
    pub marks: Vec<Marks>,
    /// The position of each instruction's target, if it has one in the listing.
    targets: Vec<Option<u32>>,
}

impl Graph {
    pub fn new(Listing { instructions, mentioned }: Listing, entries: &[u64]) -> Self {
        let marks = vec![Marks::default(); instructions.len()];
        let mut graph = Self { instructions, marks, targets: Vec::new() };
        for at in 0..graph.instructions.len() {
            let flow = graph.instructions[at].flow;
            let target = match flow {
                Flow::Call(Some(to)) | Flow::Jump(to) | Flow::Branch(to) => graph.position(to),
                _ => None,
            };
            graph.targets.push(target.map(|it| it as u32));
            match (target, flow) {
                (Some(target), Flow::Call(_)) => graph.marks[target].is_entry = true,
                (Some(target), _) => graph.marks[target].is_jumped_to = true,
                (None, _) => {}
            }
        }
        for &address in entries {
            graph.position(address).into_iter().for_each(|at| graph.marks[at].is_entry = true);
        }
        for address in mentioned {
            graph.position(address).into_iter().for_each(|at| graph.marks[at].is_mentioned = true);
        }
        graph.find_returns();
        graph
    }

    pub fn position(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |it| it.address).ok()
    }

    pub fn target(&self, at: usize) -> Option<usize> {
        self.targets[at].map(|it| it as usize)
    }

    /// The instruction that lies right behind.
    pub fn next(&self, at: usize) -> Option<usize> {
        let next = self.instructions.get(at + 1)?;
        (next.address == self.instructions[at].end()).then_some(at + 1)
    }

    /// Code outside the listing is taken to return.
    fn may_return(&self, at: Option<usize>) -> bool {
        at.is_none_or(|at| self.marks[at].may_return)
    }

    /// False for a call that does not return, after which lies some other code.
    pub fn goes_on(&self, call: usize) -> bool {
        const LONGEST_PADDING: usize = 16;
        let following = std::iter::successors(self.next(call), |&at| self.next(at));
        let is_code = |&at: &usize| self.instructions[at].flow != Flow::Padding;
        let begins_function = following.take(LONGEST_PADDING).find(is_code).is_some_and(|at| {
            let (marks, is_aligned) =
                (self.marks[at], self.instructions[at].address.is_multiple_of(ALIGNMENT));
            marks.is_entry
                || marks.is_mentioned
                || at > call + 1 && is_aligned && !marks.is_jumped_to
        });
        self.may_return(self.target(call)) && !begins_function
    }

    fn find_returns(&mut self) {
        for _ in 0..MOST_ROUNDS {
            let mut has_changed = false;
            for at in (0..self.instructions.len()).rev() {
                let [next, target] = [self.next(at), self.target(at)].map(|it| self.may_return(it));
                let is_found = !self.marks[at].may_return
                    && match self.instructions[at].flow {
                        Flow::Return | Flow::Indirect => true,
                        Flow::Trap => false,
                        Flow::Next | Flow::Padding | Flow::SystemCall => next,
                        Flow::Jump(_) => target,
                        Flow::Branch(_) => next || target,
                        Flow::Call(_) => next && self.goes_on(at),
                    };
                self.marks[at].may_return |= is_found;
                has_changed |= is_found;
            }
            if !has_changed {
                return;
            }
        }
    }
}
