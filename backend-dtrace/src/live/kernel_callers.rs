//! Gives a sample in the kernel back its nearest callers.
//!
//! `stack()` skips `kern.dtrace.profile.aframes` frames as those of the timer's interrupt. How many there
//! really are depends on the kernel's build, and the default is too high. So the script also walks a few
//! frames from the interrupted one.

use std::collections::HashMap;

use xprof_script_capture::Fields;

pub const KERNEL_CALLERS: usize = 7;

#[derive(Default)]
pub struct KernelCallers {
    /// By the script's hash of them, nearest first.
    walks: HashMap<u64, Vec<String>>,
    /// The hash that the present sample has.
    chosen: u64,
}

/// dtrace cuts a caller's address short where it has no name.
fn is_same(frame: &str, caller: &str) -> bool {
    frame == caller || (caller.contains("`0x") && frame.starts_with(caller))
}

impl KernelCallers {
    pub fn add(&mut self, mut fields: Fields) -> Option<()> {
        let hash = fields.hex()?;
        let callers = fields.0.split_whitespace().take(KERNEL_CALLERS);
        self.walks.insert(hash, callers.take_while(|it| *it != "0x0").map(Into::into).collect());
        Some(())
    }

    pub fn choose(&mut self, hash: u64) {
        self.chosen = hash;
    }

    /// The script prints them anew before each tick's samples.
    pub fn forget(&mut self) {
        self.walks.clear();
    }

    /// `stack` is leaf first.
    pub fn restore(&self, stack: &mut Vec<String>) {
        let Some(callers) = self.walks.get(&self.chosen).filter(|_| !stack.is_empty()) else {
            return;
        };
        let Some(nearest) = callers.first() else { return };
        if let Some(skipped) =
            stack.get(1).and_then(|it| callers.iter().position(|own| is_same(it, own)))
        {
            stack.splice(1..1, callers[..skipped].iter().cloned());
        } else if let Some(extra) = stack[1..].iter().position(|frame| is_same(frame, nearest)) {
            stack.drain(1..1 + extra);
        } else {
            stack.splice(1..1, callers.iter().cloned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stack_is_right_whether_too_many_frames_were_skipped_or_too_few() {
        for (callers, printed, expected) in [
            ("a b c d e f g", "leaf d e f g h", "leaf a b c d e f g h"),
            ("a b c d e f g", "leaf a b c d e f g h", "leaf a b c d e f g h"),
            ("a b c d e f g", "leaf timer a b c d e f g", "leaf a b c d e f g"),
            ("a k`0xff 0x0 0x0 0x0 0x0 0x0", "leaf k`0xff80", "leaf a k`0xff80"),
            ("a b 0x0 0x0 0x0 0x0 0x0", "leaf", "leaf a b"),
            ("0x0 0x0 0x0 0x0 0x0 0x0 0x0", "leaf x", "leaf x"),
        ] {
            let mut known = KernelCallers::default();
            known.add(Fields(&format!("1f {callers} 3"))).unwrap();
            known.choose(0x1f);
            let mut stack = Vec::from_iter(printed.split(' ').map(String::from));
            known.restore(&mut stack);
            assert_eq!(stack.join(" "), expected);
        }
    }
}
