//! The frames of Go's own table, as rules.

use xprof_runtimes::go::{Frame, Role};

use super::{Row, Rule, arch};

pub fn row(Frame { bytes, role, addresses }: Frame, address: u64) -> Row {
    let step = arch::go_step(bytes as i64, role);
    let rule = match role {
        Role::Root => Rule::Outermost,
        Role::SignalReturn => Rule::Step(arch::signal_step()),
        Role::Switches(switch) => Rule::Switch((switch, bytes), step),
        Role::Plain | Role::Injected | Role::CalledFromC => Rule::Step(step),
    };
    Row { rule, before: address - addresses.start, after: addresses.end - address }
}
