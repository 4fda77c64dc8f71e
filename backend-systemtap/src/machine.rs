//! What the reader of a live trace asks of the machine that it runs on.

use std::rc::Rc;

use xprof_core::{Failure, Nanos, Plan, ProfileBuilder, Thread};
use xprof_script_capture::{Place, Reason, Stacks};
use xprof_waits::locks::futex::Variable;

use crate::frames::UserFrame;

/// What a thread was found waiting in, and by when.
pub struct Earlier {
    pub seen: Nanos,
    pub reason: Reason,
    pub stacks: Rc<Stacks>,
}

pub trait Machine {
    fn loaded(&mut self, module: &str);

    /// Refuses a file that has changed since the module was built.
    fn check_file(&mut self, path: &str, build_id: &str) -> Result<(), Failure>;

    fn open_window(&mut self) -> Result<(), Failure>;

    fn close_window(&mut self);

    /// A frame's calls, innermost first, and whether a thread starts there.
    fn name(
        &mut self,
        frame: &UserFrame,
        profile: &mut ProfileBuilder,
    ) -> Option<(Vec<Place>, bool)>;

    fn variable(&mut self, file: &str, distance: u64) -> Option<Variable>;

    /// `registers` are its instruction, stack and frame pointers, or zeros for a kernel thread.
    fn sleeper(
        &mut self,
        plan: &Plan,
        thread: &Thread,
        registers: [u64; 3],
        profile: &mut ProfileBuilder,
    ) -> Option<Earlier>;
}
