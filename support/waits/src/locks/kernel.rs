//! What a kernel stack says about a wait for one of the kernel's locks.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::starts_with_any;

/// The words before and after a lock's name.
pub type Words = (&'static str, &'static str);

pub const READ: &str = " (read)";
pub const WRITE: &str = " (write)";

const FLAG_SPIN: u32 = 1;
const FLAG_READ: u32 = 2;
const FLAG_WRITE: u32 = 4;
const FLAG_RT: u32 = 8;
const FLAG_PERCPU: u32 = 16;
const FLAG_MUTEX: u32 = 32;

/// contention_begin's flags, from the text that traces have for them, such as `SPIN|MUTEX`.
pub fn flags_named(text: &str) -> u32 {
    let flag = |name| match name {
        "SPIN" => FLAG_SPIN,
        "READ" => FLAG_READ,
        "WRITE" => FLAG_WRITE,
        "RT" => FLAG_RT,
        "PERCPU" => FLAG_PERCPU,
        "MUTEX" => FLAG_MUTEX,
        _ => 0,
    };
    text.split('|').fold(0, |flags, name| flags | flag(name))
}

/// From the flags of Linux's contention_begin.
pub fn words(flags: u32) -> Words {
    let has = |flag| flags & flag != 0;
    let mode = [(FLAG_READ, READ), (FLAG_WRITE, WRITE)].into_iter().find(|mode| has(mode.0));
    let kind = match mode {
        _ if has(FLAG_MUTEX) => "mutex",
        _ if has(FLAG_PERCPU) => "percpu-rwsem",
        Some(_) if has(FLAG_RT) => "rt-rwlock",
        Some(_) if has(FLAG_SPIN) => "rwlock",
        Some(_) => "rwsem",
        None if has(FLAG_RT) => "rt-mutex",
        None if has(FLAG_SPIN) => "spinlock",
        None => "semaphore",
    };
    (kind, mode.map_or("", |mode| mode.1))
}

/// Likewise, with the `names` of the waiter's kernel frames. Under PREEMPT_RT a spinlock and a mutex are both made
/// of an rt_mutex, and have its flag.
pub fn words_on_stack(flags: u32, names: &[&str]) -> Words {
    const WRAPPERS: [(&str, &str); 2] = [("rt_spin_lock", "spinlock"), ("mutex_lock", "mutex")];
    let wrapper = |name: &&str| WRAPPERS.into_iter().find(|it| starts_with_any(name, &[it.0]));
    match names.iter().filter(|_| flags == FLAG_RT).find_map(wrapper) {
        Some((_, kind)) => (kind, ""),
        None => words(flags),
    }
}

/// One kernel's functions, by the starts of their names less leading underscores.
pub struct Functions {
    /// Those that sleep for a lock. A name that ends in `$` is whole.
    sleepers: &'static [(&'static [&'static str], Words)],
    /// Others between a lock's user and its wait.
    internals: &'static [&'static str],
}

pub const LINUX: Functions = Functions {
    sleepers: &[
        (&["mutex_lock", "ww_mutex_lock"], ("mutex", "")),
        (&["rwsem_down_read", "down_read"], ("rwsem", READ)),
        (&["rwsem_down_write", "down_write"], ("rwsem", WRITE)),
        (&["percpu_down_read"], ("percpu-rwsem", READ)),
        (&["percpu_down_write"], ("percpu-rwsem", WRITE)),
        (&["rt_mutex_schedule", "rt_mutex_slowlock", "rt_mutex_lock"], ("rt-mutex", "")),
        (
            &["down$", "down_common", "down_interruptible", "down_killable", "down_timeout"],
            ("semaphore", ""),
        ),
    ],
    internals: &[
        "schedule",
        "preempt_schedule",
        "raw_spin_",
        "raw_read_",
        "raw_write_",
        "do_raw_",
        "queued_",
        "native_queued_",
        "pv_queued_",
        "resilient_queued_",
        "rwsem_",
        "up_read",
        "up_write",
        "downgrade_write",
        "percpu_rwsem_",
        "rt_mutex_",
        "rt_spin_",
        "rwbase_",
        "mmap_read_lock",
        "mmap_write_lock",
        "task_rq_lock",
    ],
};

pub const FREEBSD: Functions = Functions {
    sleepers: &[
        (&["mtx_lock_sleep"], ("mutex", "")),
        (&["rw_rlock"], ("rwlock", READ)),
        (&["rw_wlock"], ("rwlock", WRITE)),
        (&["sx_slock"], ("sx", READ)),
        (&["sx_xlock"], ("sx", WRITE)),
        (&["lockmgr_slock"], ("lockmgr", READ)),
        (&["lockmgr_xlock"], ("lockmgr", WRITE)),
        (&["lockmgr_"], ("lockmgr", "")),
        (&["rm_rlock", "rms_rlock"], ("rmlock", READ)),
        (&["rm_wlock", "rms_wlock"], ("rmlock", WRITE)),
    ],
    internals: &[
        "sched_switch",
        "sched_ule_sswitch",
        "sched_4bsd_sswitch",
        "mi_switch",
        "sleepq_",
        "sleeplk",
        "sleep$",
        "turnstile_",
        "mtx_",
        "thread_lock",
        "vop_lock",
        "vop_stdlock",
        "VOP_LOCK",
        "ffs_lock$",
        "vn_lock",
    ],
};

/// Stands for a kernel lock that has no name. The id is the same throughout one run of xprof, and does
/// not reveal the address: that would tell the reader of a report where the kernel's data lies.
pub fn anonymous(address: u64) -> String {
    static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("#{:010x}", SECRET.hash_one(address) >> 24)
}

impl Functions {
    fn sleeper(&self, name: &str) -> Option<Words> {
        self.sleepers.iter().find(|(starts, _)| starts_with_any(name, starts)).map(|found| found.1)
    }

    /// The kind of kernel lock that a thread with this stack waits for. `names` are leaf first. A
    /// priority-inheriting futex waits on an rt_mutex, but is a user lock.
    pub fn kind(&self, names: &[&str]) -> Option<Words> {
        let is_futex = |words: &Words| {
            words.0 == "rt-mutex" && names.iter().any(|name| name.contains("futex"))
        };
        names.iter().find_map(|name| self.sleeper(name)).filter(|words| !is_futex(words))
    }

    /// The position of the function that asked for the lock.
    pub fn caller(&self, names: &[&str]) -> Option<usize> {
        names
            .iter()
            .position(|name| self.sleeper(name).is_none() && !starts_with_any(name, self.internals))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_time_kernels_locks_are_told_apart_by_their_functions() {
        let stacks = [
            ["rtlock_slowlock", "rt_spin_lock"],
            ["__rt_mutex_slowlock", "mutex_lock"],
            ["__rt_mutex_slowlock", "rt_mutex_lock"],
        ];
        assert_eq!(
            stacks.map(|it| words_on_stack(FLAG_RT, &it).0),
            ["spinlock", "mutex", "rt-mutex"]
        );
    }

    #[test]
    fn a_stack_tells_the_kind_and_the_caller() {
        let stack =
            ["__schedule", "schedule", "rwsem_down_write_slowpath", "down_write_killable", "brk"];
        assert_eq!((LINUX.kind(&stack), LINUX.caller(&stack)), (Some(("rwsem", WRITE)), Some(4)));
        assert_eq!(LINUX.kind(&["schedule", "do_nanosleep", "download"]), None);
        assert_eq!(LINUX.kind(&["schedule", "__down"]), Some(("semaphore", "")));
        assert_eq!(LINUX.kind(&["rt_mutex_schedule", "futex_lock_pi"]), None);
        let stack = ["mi_switch", "sleepq_switch", "_sx_slock_hard", "vm_map_lookup"];
        assert_eq!((FREEBSD.kind(&stack), FREEBSD.caller(&stack)), (Some(("sx", READ)), Some(3)));
    }

    #[test]
    fn neighbouring_locks_get_unrelated_ids() {
        let [one, again, two] =
            [0xffff_8880_0000_1000, 0xffff_8880_0000_1000, 0xffff_8880_0000_1008].map(anonymous);
        assert!(one == again && one[..8] != two[..8] && one.len() == 11, "{one} {two}");
    }

    #[test]
    fn every_kind_has_its_label() {
        for (flags, expected) in [
            (FLAG_SPIN, "spinlock"),
            (FLAG_SPIN | FLAG_READ, "rwlock (read)"),
            (FLAG_SPIN | FLAG_MUTEX, "mutex"),
            (FLAG_WRITE, "rwsem (write)"),
            (FLAG_RT, "rt-mutex"),
            (FLAG_RT | FLAG_WRITE, "rt-rwlock (write)"),
            (FLAG_PERCPU | FLAG_READ, "percpu-rwsem (read)"),
            (0, "semaphore"),
        ] {
            let (kind, mode) = words(flags);
            assert_eq!(format!("{kind}{mode}"), expected);
        }
    }
}
