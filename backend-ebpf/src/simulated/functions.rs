//! The calls that `--function` times.

use xprof_core::LockScope;

use super::requests::lockwait;
use super::trace::Trace;

#[test]
fn a_call_includes_its_waits_and_its_recursion() {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::Neither), ["a"]);
    trace.at(1100).call_timed(a, "outer", 0);
    trace.at(1110).call_timed(a, "inner", 1).sleep(a, "read");
    trace.at(1400).resume(a).return_from_timed(a, 1);
    trace.at(1450).return_from_timed(a, 0);
    trace.at(1990).call_timed(a, "last", 0);
    trace.end_at(2000).assert_rows(&[("a;outer;call", 1, 350), ("a;last;call", 1, 10)]);
}

#[test]
fn a_call_that_is_left_by_longjmp_is_a_loss() {
    let (mut trace, [a]) = Trace::opened(lockwait(LockScope::Neither), ["a"]);
    trace.at(1100).call_timed(a, "jumps", 2);
    trace.at(1200).jump_to_depth(a, 0).sleep(a, "read");
    trace.at(1500).resume(a).call_timed(a, "returns", 3);
    trace.at(1520).return_from_timed(a, 3);
    trace.end_at(2000).assert_rows(&[("a;returns;call", 1, 20), ("[unfinished]", 1, 0)]);
}
