//! Labels for futexes. The stack names the kind of lock; where it cannot, the call's form may.

use std::ops::Range;

use super::{Kind, Verdict};

/// What glibc's plain mutexes hold when there are waiters.
const CONTENDED: u32 = 2;
/// From this value on, the word of one of glibc's rwlocks is its count of readers.
const MANY: u32 = 4;
/// A variable up to this size is taken for one lock, with what it guards.
pub(super) const ONE_LOCK_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Wait,
    Bitset,
    Inheriting,
    Requeue,
    Unknown,
}

/// A wait on a futex, which expected `value` there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Futex {
    pub form: Form,
    pub value: u32,
}

/// A place within a named variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    name: String,
    offset: u64,
    bytes: u64,
}

impl Variable {
    pub fn around(address: u64, (name, range): &(String, Range<u64>)) -> Self {
        Self { name: name.clone(), offset: address - range.start, bytes: range.end - range.start }
    }
}

/// An address in a process.
pub type Word = (u64, Option<Variable>);

/// A space, and the name of the lock that has `word` so far `inside` it. A variable of up to `one_lock_bytes` gives
/// its name alone.
pub(super) fn lock_name((address, variable): &Word, inside: u64, one_lock_bytes: u64) -> String {
    let Some(Variable { name, offset, bytes }) = variable else {
        return format!(" {:#x}", address.saturating_sub(inside));
    };
    match offset.saturating_sub(inside) {
        offset if offset == 0 || *bytes <= one_lock_bytes => format!(" {name}"),
        offset => format!(" {name}+{offset:#x}"),
    }
}

impl Futex {
    pub const CONTENDED: Self = Self { form: Form::Wait, value: CONTENDED };

    /// From the arguments of futex(2).
    pub fn of_call(operation: u64, value: u64) -> Self {
        let form = match operation & 0x7f {
            0 => Form::Wait,
            6 | 13 => Form::Inheriting,
            9 => Form::Bitset,
            11 => Form::Requeue,
            _ => Form::Unknown,
        };
        Self { form, value: value as u32 }
    }

    pub fn kind(self, verdict: &Verdict) -> Kind {
        match (self.form, self.value) {
            (Form::Inheriting, _) => Kind::Mutex,
            (Form::Requeue, _) => Kind::Condvar,
            // Also when a condition variable takes its mutex again, and for malloc's and stdio's locks.
            (Form::Wait, CONTENDED) if verdict.by_c_library && verdict.kind != Kind::Barrier => {
                Kind::Mutex
            }
            // Rust's thread parker, which is inlined into its callers.
            (Form::Bitset, u32::MAX) if verdict.kind == Kind::Futex => Kind::Park,
            _ => verdict.kind,
        }
    }

    /// How far into its lock the futex lies. Readers and writers wait on different words of one.
    fn word_offset(self, verdict: &Verdict, address: u64) -> u64 {
        match self.kind(verdict) {
            Kind::Mutex if verdict.by_musl => 4,
            _ if verdict.by_musl => 0,
            Kind::Read | Kind::Write if verdict.by_parking_lot => address % 2,
            Kind::Read | Kind::Write if verdict.by_c_library => match address % 8 {
                4 => 12,
                _ if (MANY..u32::MAX).contains(&self.value) => 0,
                _ => 8,
            },
            Kind::Write => 4,
            _ => 0,
        }
    }

    /// parking_lot waits on a `word` of the thread's own, for the lock that it is `parked_for`.
    pub fn label(self, verdict: &Verdict, word: Option<Word>, parked_for: Option<Word>) -> String {
        self.name(verdict, word, parked_for, ONE_LOCK_BYTES)
    }

    /// Like the label, but two locks in one variable have two names.
    pub fn object(self, verdict: &Verdict, word: Option<Word>, parked_for: Option<Word>) -> String {
        self.name(verdict, word, parked_for, 0)
    }

    fn name(
        self,
        verdict: &Verdict,
        word: Option<Word>,
        parked_for: Option<Word>,
        one_lock_bytes: u64,
    ) -> String {
        let name = |word: Word| lock_name(&word, self.word_offset(verdict, word.0), one_lock_bytes);
        // Each thread has a word of its own to be joined or parked on.
        let (kind, place) =
            (self.kind(verdict), if verdict.by_parking_lot { parked_for } else { word });
        let name = place.filter(|_| !matches!(kind, Kind::Join | Kind::Park)).map(name);
        let (before, after) = kind.words();
        format!("{before}{}{after}", name.unwrap_or_default())
    }
}
