//! Reads a futex's owner from the memory around it, where its lock keeps one.
//!
//! Nothing says what kind of lock a futex belongs to, so each layout has to fit in all of its fields.
//! The caller checks that the owner is a live thread.

use super::futex::{Form, Futex};

/// So many words before the futex, and after it, tell enough.
pub const WORDS_BEFORE: usize = 3;
pub const WORDS: usize = WORDS_BEFORE + 7;

const TID_BITS: u32 = 0x3fff_ffff;
const HAS_WAITERS: u32 = 0x8000_0000;
/// glibc's kinds of mutexes, with all their flags.
const GLIBC_KINDS: u32 = 0x3f3;
/// musl's mutexes keep their owner only if they are recursive, check errors, are robust or inherit priority.
const MUSL_OWNED_TYPES: u32 = 0xf;
const MUSL_SHARED: u32 = 0x80;
/// In the first word of glibc's rwlock.
const WRITE_LOCKED: u32 = 3;

/// The ids are those of the process's own pid namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Holder(u32),
    /// The waiter is joining this thread, if the futex lies in that thread's control block.
    Joined(u32),
}

/// `words` are those around the futex at `address`.
pub fn of(futex: Futex, address: u64, words: &[u32; WORDS]) -> Option<Owner> {
    let at = |offset: isize| words[WORDS_BEFORE.saturating_add_signed(offset)];
    let in_word = at(0) & TID_BITS;
    if futex.form == Form::Inheriting {
        return Some(Owner::Holder(in_word));
    }
    let is_robust = at(0) & HAS_WAITERS != 0 && at(2) == in_word;
    let is_glibc_mutex = (futex.value == 2 && matches!(at(0), 1 | 2) || is_robust)
        && address.is_multiple_of(8)
        && at(3) > 0
        && at(4) & !GLIBC_KINDS == 0
        // Only a recursive or a robust one counts.
        && (at(1) == 0 || at(4) & 1 != 0 || is_robust);
    let is_musl_mutex = futex.value & HAS_WAITERS != 0
        && at(-1) & MUSL_OWNED_TYPES != 0
        && at(-1) & !(MUSL_OWNED_TYPES | MUSL_SHARED) == 0
        && at(1) > 0;
    // Readers sleep on an rwlock's third word, and writers on its third or fourth.
    let rwlock = if address % 8 == 4 { -3 } else { -2 };
    let is_rwlock = futex.form == Form::Bitset
        && at(rwlock) & WRITE_LOCKED == WRITE_LOCKED
        && [at(rwlock + 4), at(rwlock + 5)] == [0; 2];
    let owners = [
        (is_glibc_mutex, Owner::Holder(at(2))),
        (is_musl_mutex, Owner::Holder(in_word)),
        (is_rwlock, Owner::Holder(at(rwlock + 6))),
        (futex.form == Form::Wait, Owner::Joined(at(-2))),
    ];
    owners.into_iter().find(|it| it.0).map(|it| it.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(form: Form, value: u32, address: u64, words: [u32; WORDS]) -> Option<u32> {
        match of(Futex { form, value }, address, &words)? {
            Owner::Holder(tid) => Some(tid),
            Owner::Joined(_) => None,
        }
    }

    #[test]
    fn each_layout_gives_its_owner() {
        const OWNED: u32 = HAS_WAITERS | 70;
        for (form, value, address, words) in [
            (Form::Wait, 2, 64, [9, 9, 9, 2, 0, 70, 1, 0, 0, 0]),
            (Form::Wait, 2, 64, [9, 9, 9, 2, 3, 70, 1, 1, 0, 0]),
            (Form::Wait, OWNED, 64, [9, 9, 9, OWNED, 1, 70, 1, 0x90, 0, 0]),
            (Form::Inheriting, 0, 64, [9, 9, 9, OWNED, 9, 9, 9, 9, 9, 9]),
            (Form::Wait, OWNED, 68, [9, 9, 2, OWNED, 1, 0, 0, 0, 0, 0]),
            (Form::Bitset, 3, 72, [9, 11, 0, 3, 1, 0, 0, 70, 0, 0]),
            (Form::Bitset, 3, 76, [3, 0, 1, 3, 0, 0, 70, 0, 0, 0]),
        ] {
            assert_eq!(holder(form, value, address, words), Some(70), "{words:?}");
        }
    }

    #[test]
    fn a_neighbour_is_not_taken_for_an_owner() {
        // A bare futex just before a mutex that thread 70 holds; musl's plain mutex; an rwlock that readers hold.
        for (form, value, address, words) in [
            (Form::Wait, 2, 64, [0, 0, 0, 2, 0, 2, 0, 70, 1, 0]),
            (Form::Wait, HAS_WAITERS | 16, 68, [0, 0, 0, HAS_WAITERS | 16, 1, 0, 0, 0, 0, 0]),
            (Form::Bitset, 2, 72, [0, 10, 0, 2, 1, 0, 0, 70, 0, 0]),
        ] {
            assert_eq!(holder(form, value, address, words), None, "{words:?}");
        }
    }
}
