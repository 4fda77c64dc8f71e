//! Corrects the stacks that FreeBSD's dtrace has named itself, as it does for a script that is run by hand.
//!
//! It reads a pid's mappings and symbols once, when it first prints one of its stacks. A frame that
//! lies in none of those mappings has no backtick, and one in anonymous memory has nothing before it.

use std::collections::HashSet;

use xprof_core::{LossKind, Pid, Thread};
use xprof_script_capture::{Os, Place, Stacks};
use xprof_waits::locks::Vocabulary;

use crate::frames::{self, place};

/// These libraries keep frame pointers, so a walk ends in one only where a thread or a process starts.
const STARTERS: [&str; 2] = ["libthr.so.", "ld-elf.so."];

/// The names that each process has had.
#[derive(Default)]
pub struct Programs(HashSet<(Pid, Vec<u8>)>);

/// The name that a process has while it runs this file.
fn process_name(file: &str) -> Vec<u8> {
    Os::FreeBSD.kept_name(file.as_bytes())
}

fn is_executable(place: &Place) -> bool {
    !(place.module.is_empty() || place.module.starts_with('[') || place.module.contains(".so"))
}

/// The name that goes with the stack's executable, unless the process has that name.
pub fn other_program(process: &str, user: &[Place]) -> Option<Vec<u8>> {
    let file = user.iter().find(|place| is_executable(place))?;
    Some(process_name(&file.module)).filter(|name| *name != process_name(process))
}

/// `_start` has no return address. In its place the loader leaves a pointer to its record of the
/// executable, which lies 8 bytes into a page of anonymous memory.
fn is_beyond_start(line: &str) -> bool {
    line.starts_with("`0x") && line.ends_with("008")
}

/// Whether a walk that ended with these frames, leaf first, reached the start of a thread or a process.
/// A frame alone may be a stub that was called from code without frame pointers.
pub fn ends_in_starter(user: &[Place]) -> bool {
    matches!(user, [_, .., last] if STARTERS.iter().any(|it| last.module.starts_with(it)))
}

/// dtrace has no names for the assembly code by which the kernel is entered.
pub fn kernel_places(lines: &[String]) -> Vec<Place> {
    let mut kernel = frames::places(lines);
    if kernel.len() > 1 {
        kernel.pop_if(|place| place.name.is_none() && place.module == "kernel");
    }
    kernel
}

/// How many frames lead up to the start of a thread or a process, where no name tells that.
fn up_to_start(lines: &[String], user: &[Place], is_in_exec: bool) -> Option<usize> {
    let (last, inner) = user.split_last()?;
    if is_beyond_start(lines.last()?) {
        return inner.last().filter(|root| is_executable(root)).map(|_| inner.len());
    }
    let has_just_started = is_in_exec && last.module.starts_with("ld-elf.so.");
    (has_just_started || ends_in_starter(user)).then_some(user.len())
}

impl Programs {
    /// Whether the frames have the names of a program that the process ran before or after this one.
    /// A link makes a process's name differ from its file's too, so that alone proves nothing.
    fn is_misnamed(&mut self, thread: &Thread, lines: &[String], user: &[Place]) -> bool {
        self.0.insert((thread.pid, process_name(&thread.process)));
        let Some(other) = other_program(&thread.process, user) else { return false };
        let is_unmapped = |line: &&String| !line.contains('`');
        let has_holes = lines.iter().rev().skip_while(is_unmapped).any(|line| is_unmapped(&line));
        has_holes || self.0.contains(&(thread.pid, other))
    }

    /// `kernel` and `lines` are the frames as printed, leaf first.
    pub fn stacks(
        &mut self,
        thread: &Thread,
        kernel: &[String],
        lines: &[String],
        vocabulary: &Vocabulary,
    ) -> Stacks {
        let user = frames::places(lines);
        let mut stacks = frames::stacks(kernel_places(kernel), user.clone(), vocabulary);
        if self.is_misnamed(thread, lines, &user) {
            (stacks.user, stacks.flaw) = (Vec::new(), Some(LossKind::ExitedUnnamed));
        } else if stacks.flaw == Some(LossKind::NoFramePointer)
            && let Some(whole) =
                up_to_start(lines, &user, stacks.has_kernel_frame(&["kern_execve"]))
        {
            (stacks.user, stacks.flaw) = (user[..whole].into(), None);
        }
        stacks
    }
}

/// At a function's return its frame has gone. The stack then lacks the function's name and its caller.
pub fn restore_return(stacks: &mut Stacks, function: &str) {
    if let Some(leaf) = stacks.user.first_mut() {
        leaf.name = place(function).name;
        stacks.user.insert(1, Place::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of user frames that are kept, and the flaw.
    fn judged(programs: &mut Programs, process: &str, lines: &str) -> (usize, Option<LossKind>) {
        let thread = Thread { process: process.into(), ..Thread::default() };
        let lines = Vec::from_iter(lines.split(' ').map(String::from));
        let stacks = programs.stacks(&thread, &[], &lines, &Vocabulary::default());
        (stacks.user.len(), stacks.flaw)
    }

    #[test]
    fn a_nameless_root_is_known_by_where_the_walk_ends() {
        let broken = Some(LossKind::NoFramePointer);
        for (lines, expected) in [
            ("libc.so.7`_nanosleep+0xa a`0x201b40 `0x821600008", (2, None)),
            ("libc.so.7`_nanosleep+0xa a`0x201b40 `0x821600010", (2, broken)),
            ("libc.so.7`_nanosleep+0xa libz.so.6`0x801b40 `0x821600008", (2, broken)),
            ("libc.so.7`flock+0xa libthr.so.3`0x8238", (2, None)),
            ("libc.so.7`0x8224 ld-elf.so.1`0x29d6", (2, None)),
            ("libthr.so.3`0x8238", (1, broken)),
            ("libc.so.7`flock+0xa libthr.so.3`0x8238 0x3", (2, broken)),
        ] {
            assert_eq!(judged(&mut Programs::default(), "a", lines), expected, "{lines}");
        }
    }

    #[test]
    fn another_programs_names_are_dropped_but_not_those_of_a_links_file() {
        let (programs, unnamed) = (&mut Programs::default(), (0, Some(LossKind::ExitedUnnamed)));
        assert_eq!(judged(programs, "python3", "python3.11`f python3.11`main 0x8"), (2, None));
        assert_eq!(judged(programs, "python3", "0x8240 python3`f python3`main"), (3, None));
        assert_eq!(judged(programs, "sh", "0x8240 next`f next`main"), unnamed, "printed late");
        assert_eq!(judged(programs, "next", "libc.so.7`f sh`main"), unnamed, "without ASLR");
    }
}
