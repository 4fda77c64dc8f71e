//! What the kernel's tracepoints say, from their text in perf and ftrace or their fields in LTTng.

use xprof_core::State;
use xprof_waits::locks::kernel;

use crate::text::{self, first_word, number};

const READ_OR_TRY: [&str; 2] = ["try ", "read "];

/// An id that the trace does not give is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    pub name: String,
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Acquire,
    Contended,
    Acquired,
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// `state` is None if the thread has exited.
    Switch {
        from: Task,
        state: Option<State>,
        to: Task,
    },
    /// Events are missing here.
    Lost,
    /// The event's own thread is back on a CPU.
    Resumed,
    Wake {
        task: Task,
        is_new: bool,
    },
    Begin {
        lock: u64,
        flags: u32,
    },
    End {
        lock: u64,
    },
    Lockdep {
        step: Step,
        lock: u64,
        name: String,
    },
}

fn step(event: &str) -> Option<Step> {
    Some(match event {
        "lock_acquire" => Step::Acquire,
        "lock_contended" => Step::Contended,
        "lock_acquired" => Step::Acquired,
        "lock_release" => Step::Release,
        _ => return None,
    })
}

/// Without its group.
fn short(event: &str) -> &str {
    let event = event.rsplit(':').next().unwrap_or(event);
    event.strip_prefix("lock_").filter(|it| it.starts_with("contention_")).unwrap_or(event)
}

pub fn is_lock_event(event: &str) -> bool {
    let event = short(event);
    event == "lock" || event.starts_with("contention") || step(event).is_some()
}

/// Letters such as `S`, `R+` or `D|K`, or the bits of a task's state.
fn state(text: &str) -> Option<State> {
    const INTERRUPTIBLE: u64 = 1;
    const UNINTERRUPTIBLE: u64 = 2;
    const STOPPED: u64 = 4 | 8;
    const DEAD: u64 = 16 | 32;
    const PARKED_OR_IDLE: u64 = 64 | 128;
    const NO_LOAD: u64 = 1024;
    let has = |bits| number::<u64>(text).is_some_and(|all| all & bits != 0);
    Some(match text.chars().next() {
        Some('X' | 'Z' | 'x') => return None,
        // Older trace-cmd and perf print an idle thread's state as W.
        Some('S' | 'I' | 'P' | 'W') => State::Sleep,
        Some('D') if text.contains('N') => State::Sleep,
        Some('D') => State::Blocked,
        Some('T' | 't') => State::Stopped,
        _ if has(INTERRUPTIBLE) || has(UNINTERRUPTIBLE) && has(NO_LOAD) => State::Sleep,
        _ if has(UNINTERRUPTIBLE) => State::Blocked,
        _ if has(STOPPED) => State::Stopped,
        _ if has(DEAD) => return None,
        _ if has(PARKED_OR_IDLE) => State::Sleep,
        _ => State::Runnable,
    })
}

/// `comm=NAME pid=1 prio=120 ..` with `prefix` before each name, or trace-cmd's `NAME:1 [120] ..`.
/// Gives the words after them too.
fn task<'a>(text: &'a str, prefix: &str) -> Option<(Task, &'a str)> {
    let (name, (tid, rest)) =
        match text.strip_prefix(prefix).and_then(|it| it.strip_prefix("comm=")) {
            Some(text) => {
                text.rsplit_once(&format!(" {prefix}pid=")).map(|it| (it.0, first_word(it.1)))?
            }
            None => {
                let (task, rest) = text.rsplit_once(" [")?;
                task.rsplit_once(':').map(|(name, tid)| (name, (tid, rest)))?
            }
        };
    Some((Task { name: name.into(), pid: 0, tid: number(tid)? }, rest))
}

fn pointer(word: &str) -> Option<u64> {
    text::address(word).or_else(|| text::hex(word))
}

impl Fact {
    pub fn of_text(event: &str, text: &str) -> Option<Self> {
        if text.is_empty() {
            return None;
        }
        let (first, rest) = first_word(text);
        Some(match short(event) {
            "sched_switch" => {
                let (left, right) = text.split_once(" ==> ")?;
                let ((from, rest), (to, _)) = (task(left, "prev_")?, task(right, "next_")?);
                Self::Switch { from, state: state(rest.rsplit([' ', '=']).next()?), to }
            }
            name @ ("sched_wakeup" | "sched_waking" | "sched_wakeup_new") => {
                Self::Wake { task: task(text, "")?.0, is_new: name.ends_with("new") }
            }
            "contention_begin" => {
                let (flags, _) = rest.strip_prefix("(flags=")?.split_once(')')?;
                Self::Begin { lock: pointer(first)?, flags: kernel::flags_named(flags) }
            }
            "contention_end" => Self::End { lock: pointer(first)? },
            name => {
                let step = step(name)?;
                let name =
                    READ_OR_TRY.iter().fold(rest, |it, word| it.strip_prefix(word).unwrap_or(it));
                Self::Lockdep { step, lock: pointer(first)?, name: name.into() }
            }
        })
    }

    pub fn of_fields(event: &str, field: &dyn Fn(&str) -> Option<String>) -> Option<Self> {
        let task = |prefix: &str| {
            let tid = field(&format!("{prefix}tid")).or_else(|| field(&format!("{prefix}pid")))?;
            Some(Task { name: field(&format!("{prefix}comm"))?, pid: 0, tid: number(&tid)? })
        };
        let integer = |name| field(name).and_then(|it| text::address(&it).or_else(|| number(&it)));
        Some(match short(event) {
            "sched_switch" => Self::Switch {
                from: task("prev_")?,
                state: state(&field("prev_state")?),
                to: task("next_")?,
            },
            name @ ("sched_wakeup" | "sched_waking" | "sched_wakeup_new") => {
                Self::Wake { task: task("")?, is_new: name.ends_with("new") }
            }
            "contention_begin" => Self::Begin {
                lock: integer("lock_addr")?,
                flags: integer("flags")?.try_into().ok()?,
            },
            "contention_end" => Self::End { lock: integer("lock_addr")? },
            name => Self::Lockdep {
                step: step(name)?,
                lock: integer("lockdep_addr")?,
                name: field("name")?,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_by_letter_and_by_bit() {
        use State::*;
        for (texts, expected) in [
            (&["R", "R+", "0", "256", "2048"][..], Some(Runnable)),
            (&["S", "I", "W", "D|N", "1", "128", "1026"], Some(Sleep)),
            (&["D", "D|K", "2", "130", "258"], Some(Blocked)),
            (&["T", "t", "4", "8"], Some(Stopped)),
            (&["X", "Z", "16", "32"], None),
        ] {
            texts.iter().for_each(|text| assert_eq!(state(text), expected, "{text}"));
        }
    }
}
