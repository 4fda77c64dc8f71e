//! The `stat` file that Linux has for each process and thread.

use std::fs;

use xprof_core::Pid;

use crate::patience;

const PF_FORKNOEXEC: u32 = 0x40;
const PF_KTHREAD: u32 = 0x0020_0000;

#[derive(Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: Vec<u8>,
    pub state: char,
    pub parent: Pid,
    pub is_kernel: bool,
    threads: u32,
    /// Where its main stack begins, which an exec chooses anew.
    first_stack: u64,
    has_only_forked: bool,
}

impl Stat {
    /// The read waits for a process that is in the middle of an exec.
    pub fn read(path: String) -> Option<Self> {
        Self::parse(&patience::within(patience::BRIEF, move || fs::read(path)).ok()?)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let open = text.iter().position(|&byte| byte == b'(')?;
        let close = text.iter().rposition(|&byte| byte == b')')?;
        let after_name: Vec<&str> =
            str::from_utf8(&text[close + 1..]).ok()?.split_whitespace().collect();
        // Fields are numbered as in proc(5).
        let field = |number: usize| after_name.get(number - 3);
        let number = |number| field(number)?.parse::<u32>().ok();
        Some(Self {
            name: text.get(open + 1..close)?.into(),
            state: field(3)?.parse().ok()?,
            parent: Pid(number(4)?),
            is_kernel: number(9)? & PF_KTHREAD != 0,
            threads: number(20)?,
            first_stack: field(28).and_then(|it| it.parse().ok()).unwrap_or(0),
            has_only_forked: number(9)? & PF_FORKNOEXEC != 0,
        })
    }

    /// Whether it began as a copy of the program that `parent` still runs.
    pub fn is_copy_of(&self, parent: &Self) -> bool {
        self.has_only_forked && self.first_stack != 0 && self.first_stack == parent.first_stack
    }

    /// A process outlives its main thread, whose state this is.
    pub fn exited(&self) -> bool {
        matches!(self.state, 'Z' | 'X') && self.threads <= 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &[u8], state: char, flags: u32, threads: u32) -> Stat {
        let rest = format!(") {state} 2 0 0 0 -1 {flags} 0 0 0 0 0 0 0 0 20 0 {threads} 0 9\n");
        Stat::parse(&[b"7 (", name, rest.as_bytes()].concat()).unwrap()
    }

    #[test]
    fn a_name_may_hold_anything() {
        let name = b"a) R (\n\xff".to_vec();
        let stat = parse(&name, 'I', 0x0420_8060, 1);
        assert_eq!(
            stat,
            Stat {
                name,
                state: 'I',
                parent: Pid(2),
                is_kernel: true,
                threads: 1,
                first_stack: 0,
                has_only_forked: true
            }
        );
        assert_eq!(Stat::parse(b") ("), None);
    }

    #[test]
    fn a_process_outlives_its_main_thread() {
        assert!(!parse(b"a", 'Z', 0, 2).exited());
        assert!(parse(b"a", 'Z', 0, 1).exited());
    }
}
