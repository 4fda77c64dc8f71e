//! Labels for futexes. The stack names the kind of lock; where it cannot, the call's form may.

use xprof_symbols::locks::{Kind, Verdict};
use xprof_symbols::names::Names;

use crate::abi;
use crate::causes::{Futex, Place};

/// What glibc's plain mutexes hold when there are waiters.
const CONTENDED: u32 = 2;
/// A variable up to this size is taken for one lock, with what it guards.
const ONE_LOCK_BYTES: u64 = 64;

pub fn kind(futex: &Futex, verdict: &Verdict) -> Kind {
    match (futex.form, futex.value) {
        (abi::LOCK_FUTEX_PI, _) => Kind::Mutex,
        (abi::LOCK_FUTEX_REQUEUE, _) => Kind::Condvar,
        // Also when a condition variable takes its mutex again, and for malloc's and stdio's locks.
        (abi::LOCK_FUTEX, CONTENDED) if verdict.by_c_library && verdict.kind != Kind::Barrier => {
            Kind::Mutex
        }
        // Rust's thread parker, which is inlined into its callers.
        (abi::LOCK_FUTEX_BITSET, abi::FUTEX_VALUE_MINUS_ONE) if verdict.kind == Kind::Futex => {
            Kind::Park
        }
        _ => verdict.kind,
    }
}

/// How far into its lock the futex lies. Readers and writers wait on different words of one.
fn word_offset(futex: &Futex, kind: Kind, verdict: &Verdict, address: u64) -> u64 {
    match kind {
        Kind::Read | Kind::Write if verdict.by_parking_lot => address % 2,
        Kind::Read | Kind::Write if verdict.by_c_library => match address % 8 {
            4 => 12,
            _ if futex.value == abi::FUTEX_VALUE_LARGE => 0,
            _ => 8,
        },
        Kind::Write => 4,
        _ => 0,
    }
}

pub fn label(futex: &Futex, kind: Kind, verdict: &Verdict, names: &Names) -> String {
    let name = |place: Place| {
        let inside = word_offset(futex, kind, verdict, place.address);
        match place.in_module.and_then(|at| Some((at.address, names.variables.get(&at)?))) {
            Some((address, (symbol, range))) => {
                match (address - range.start).saturating_sub(inside) {
                    offset if offset == 0 || range.end - range.start <= ONE_LOCK_BYTES => {
                        format!(" {symbol}")
                    }
                    offset => format!(" {symbol}+{offset:#x}"),
                }
            }
            None => format!(" {:#x}", place.address - inside),
        }
    };
    // Each thread has a word of its own to be joined or parked on.
    let place = if verdict.by_parking_lot { futex.parked_for } else { futex.word };
    let name = place.filter(|_| !matches!(kind, Kind::Join | Kind::Park)).map(name);
    let (before, after) = kind.words();
    format!("{before}{}{after}", name.unwrap_or_default())
}
