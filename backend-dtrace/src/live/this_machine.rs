//! The answers of a real FreeBSD.

use std::io;

use serde_json::Value;
use xprof_core::{Nanos, Pid, Request};
use xprof_host::machine;
use xprof_host::process::{self, CodeRegion, Nudge};
use xprof_script_capture::Selection;

use super::{Live, Machine};

/// The script keeps the one that was held up least.
const TIME_READINGS: usize = 5;

pub struct ThisMachine(Selection);

/// The naming for a trace, and the settings that its script needs.
pub fn here(request: &Request, selection: &Selection) -> (Live<ThisMachine>, Option<Value>) {
    let live = Live::new(request, ThisMachine(selection.clone()));
    let settings = live.settings();
    (live, Some(settings))
}

impl Machine for ThisMachine {
    /// dtrace has no option for this. It prints addresses whenever it cannot open a process's executable.
    fn take_names_from(&self, tracer: Pid) -> io::Result<()> {
        process::forbid_opening(tracer)
    }

    fn close_window(&self, tracer: Pid) -> io::Result<()> {
        process::nudge(tracer, Nudge::Urgent)
    }

    fn let_script_end(&self, tracer: Pid) -> io::Result<()> {
        process::nudge(tracer, Nudge::WindowChange)
    }

    fn show_time(&self) {
        (0..TIME_READINGS).for_each(|_| machine::call_ntp_gettime());
    }

    fn matching(&self) -> Vec<Pid> {
        self.0.among(process::all()).iter().filter(|it| !it.is_kernel).map(|it| it.pid).collect()
    }

    fn code_regions(&self, pid: Pid) -> io::Result<Vec<CodeRegion>> {
        process::code_regions(pid)
    }

    fn now(&self) -> Nanos {
        machine::unix_time(machine::now())
    }
}
