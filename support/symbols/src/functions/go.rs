//! Where to probe the functions of a Go program. Its own table has them, also when it is stripped.

use std::fs::File;
use std::ops::Range;

use object::ReadCache;
use xprof_runtimes::{Executable, Runtime, go};

use super::x86_64::{self, Exit};
use crate::allowance::{Budgeted, Claim};
use crate::elf::Elf;
use crate::runtime::Shown;

const ARM64_RETURN: [u8; 4] = 0xd65f_03c0_u32.to_le_bytes();
const LARGEST_FUNCTION: u64 = 16 << 20;

pub struct GoProgram {
    pub program: go::Program,
    /// The address of its first segment of code.
    pub code_start: u64,
    _claim: Claim,
}

/// The offsets in the file at which a call of a function begins and ends.
pub struct Places {
    pub entry: u64,
    pub returns: Vec<u64>,
}

/// The distances of a function's `ret` instructions from its entry. None if it may end in any other way.
fn returns(code: &[u8]) -> Option<Vec<u64>> {
    if cfg!(target_arch = "aarch64") {
        let words = (0..).step_by(4).zip(code.as_chunks().0);
        return Some(words.filter(|it| *it.1 == ARM64_RETURN).map(|it| it.0).collect());
    }
    let exits = x86_64::exits(code, &(0..code.len() as u64))?.into_iter();
    // A function begins again after its stack has grown. A computed jump is a `switch`.
    let exits = exits.filter(|it| !matches!(it.1, Exit::Jump(0) | Exit::JumpAnywhere));
    exits.map(|(at, exit)| (exit == Exit::Return).then_some(at)).collect()
}

impl GoProgram {
    pub fn read(file: &File) -> Option<Self> {
        let (cache, claim) = (ReadCache::new(file), Claim::default());
        let elf = Elf::parse(Budgeted::new(&cache, &claim)).ok()?;
        let (program, code) = (go::Program::recognise(&Shown(&elf))?, Shown(&elf).code()?);
        claim.shrink_to(program.bytes());
        Some(Self { program, code_start: code.start, _claim: claim })
    }

    /// Of the function at these addresses of `file`. None if it cannot be probed safely.
    pub fn places(file: &File, function: &Range<u64>) -> Option<Places> {
        let cache = ReadCache::new(file);
        let elf = Elf::parse(&cache).ok()?;
        let length =
            function.end.checked_sub(function.start).filter(|&it| it <= LARGEST_FUNCTION)?;
        let (entry, _) = Shown(&elf).place_of(function.start)?;
        let returns = returns(&Shown(&elf).read(function.start, length)?)?;
        Some(Places { entry, returns: returns.into_iter().map(|at| entry + at).collect() })
    }
}
