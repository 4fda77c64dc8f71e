//! What staprun prints on its two pipes.

use xprof_core::{Failure, ProfileBuilder};
use xprof_script_capture::{Dialect, Header, Os, Record, Unreadable};

use crate::complaints::{self, Complaints};
use crate::records::Parser;

#[derive(Default)]
pub struct Output {
    pub parser: Parser,
    pub complaints: Complaints,
}

impl Dialect for Output {
    const BACKEND: &str = crate::NAME;
    const PROGRAM: &str = "SystemTap";
    const MAGIC: &str = "#xprof-systemtap";
    const VERSION: u32 = 1;
    const LISTS_SLEEPERS: bool = true;

    fn complaint_in(line: &str) -> Option<usize> {
        complaints::is_complaint(line).then_some(0)
    }

    fn hear(&mut self, complaint: &str) {
        self.complaints.hear(complaint);
    }

    fn parse(
        &mut self,
        line: &str,
        header: &Header,
        profile: &mut ProfileBuilder,
    ) -> Result<Option<Record>, Unreadable> {
        let record = self.parser.line(line, &header.plan, profile).ok_or(Unreadable)?;
        Ok(record.filter(|it| !matches!(it, Record::Finished) || !self.complaints.lacks_a_probe()))
    }

    fn cannot_arm(&self, _: u64, _: Os) -> Option<Failure> {
        let unset = || self.complaints.failure().filter(|_| self.complaints.lacks_a_probe());
        self.parser.refusal.clone().or_else(unset)
    }

    fn stop(&mut self) -> bool {
        self.parser.machine.as_mut().map(|machine| machine.close_window()).is_some()
    }

    fn lost(&self) -> u64 {
        self.complaints.lost()
    }

    fn failure(&self, _: Option<Os>) -> Option<Failure> {
        self.complaints.failure()
    }

    fn add_losses(&mut self, profile: &mut ProfileBuilder) {
        self.complaints.add_to(profile);
    }
}
