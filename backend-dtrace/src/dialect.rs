//! What dtrace prints on its two pipes.

use xprof_core::{Failure, Profile, ProfileBuilder};
use xprof_script_capture::{Dialect, Header, Os, Record, Unreadable};

use crate::complaints::{self, Complaints};
use crate::records::Parser;

/// The script is armed once any thread has resumed, which dtrace itself does at each tick.
const TICKS_TO_ARM: u64 = 8;

#[derive(Default)]
pub struct Output {
    parser: Parser,
    complaints: Complaints,
}

impl Dialect for Output {
    const BACKEND: &str = crate::NAME;
    const PROGRAM: &str = "dtrace";
    const MAGIC: &str = "#xprof-dtrace";
    const VERSION: u32 = 1;
    const LISTS_SLEEPERS: bool = false;

    fn complaint_in(line: &str) -> Option<usize> {
        line.find(complaints::PREFIX)
            .filter(|&at| at == 0 || complaints::may_interrupt(&line[at..]))
    }

    fn hear(&mut self, complaint: &str) {
        self.complaints.hear(complaint);
    }

    fn parse(
        &mut self,
        line: &str,
        header: &Header,
        _: &mut ProfileBuilder,
    ) -> Result<Option<Record>, Unreadable> {
        self.parser.line(line, header.os)
    }

    fn cannot_arm(&self, ticks: u64, os: Os) -> Option<Failure> {
        let fixes = [
            "report this with the output of uname -a",
            "use DTrace 2.0.7 or later on a kernel that allows kprobes, or --backend ebpf",
        ];
        let cause = "this DTrace's sched:::on-cpu never fires, so waits cannot be timed";
        (ticks >= TICKS_TO_ARM).then(|| Failure::new(cause, complaints::fix(Some(os), fixes)))
    }

    fn stop(&mut self) -> bool {
        false
    }

    fn lost(&self) -> u64 {
        self.complaints.lost()
    }

    fn failure(&self, os: Option<Os>) -> Option<Failure> {
        self.complaints.failure(os)
    }

    fn add_losses(&mut self, profile: &mut ProfileBuilder) {
        std::mem::take(&mut self.complaints).add_to(profile);
    }

    fn notices_on(profile: &Profile, header: &Header) -> Vec<String> {
        crate::notices::on_result(&header.plan, profile, header.os)
    }
}
