//! Labels for the futexes that the probes noted.

use xprof_symbols::names::Names;
use xprof_waits::locks::Verdict;
use xprof_waits::locks::futex::{self, Form, Variable, Word};

use crate::abi;
use crate::causes::{Futex, Place};

pub fn call(futex: &Futex) -> futex::Futex {
    let form = match futex.form {
        abi::LOCK_FUTEX => Form::Wait,
        abi::LOCK_FUTEX_BITSET => Form::Bitset,
        abi::LOCK_FUTEX_PI => Form::Inheriting,
        abi::LOCK_FUTEX_REQUEUE => Form::Requeue,
        _ => Form::Unknown,
    };
    let value = if futex.value == abi::FUTEX_VALUE_MINUS_ONE { u32::MAX } else { futex.value };
    futex::Futex { form, value }
}

pub fn word(Place { address, in_module }: Place, names: &Names) -> Word {
    let around = |at| names.variables.get(&at).map(|found| Variable::around(at.address, found));
    (address, in_module.and_then(around))
}

/// Its label, and its name as an object.
pub fn names(futex: &Futex, verdict: &Verdict, names: &Names) -> [String; 2] {
    let word = |place| word(place, names);
    let name = |way: fn(_, _, _, _) -> String| {
        way(call(futex), verdict, futex.word.map(word), futex.parked_for.map(word))
    };
    [name(futex::Futex::label), name(futex::Futex::object)]
}
