//! What dtrace prints on its two pipes.

use xprof_core::{Failure, Profile, ProfileBuilder};
use xprof_script_capture::{Dialect, Header, Kind, Os, Record, Unreadable};
use xprof_waits::locks::Vocabulary;

use crate::complaints::{self, Complaints};
use crate::frames;
use crate::freebsd_stacks::{Programs, restore_return};
use crate::records::{Event, Parsed, Parser, Printed};

/// The script is armed once any thread has resumed, which dtrace itself does at each tick.
const TICKS_TO_ARM: u64 = 8;

/// What gives the frames of records their names.
pub trait Naming {
    /// Takes a line that only this naming needs. None if it is another.
    fn hear(&mut self, _line: &str) -> Option<Result<(), Unreadable>> {
        None
    }

    /// Whether dtrace's complaint is of something that this naming makes up for.
    fn makes_up_for(&mut self, _complaint: &str) -> bool {
        false
    }

    /// None if the record is held back for `released`.
    fn name(&mut self, parsed: Parsed, os: Os) -> Option<Record>;

    fn released(&mut self, _is_last: bool, _: &mut ProfileBuilder) -> Vec<Record> {
        Vec::new()
    }

    fn has_looked(&mut self) {}

    /// Tells the script to end. False if that takes SIGINT.
    fn stop(&mut self) -> bool {
        false
    }

    fn failure(&self) -> Option<Failure> {
        None
    }
}

/// The names that dtrace itself has printed.
#[derive(Default)]
pub struct AsPrinted {
    vocabulary: Vocabulary,
    programs: Programs,
}

impl Naming for AsPrinted {
    fn name(&mut self, parsed: Parsed, os: Os) -> Option<Record> {
        let printed = match parsed {
            Parsed::Whole(record) => return Some(record),
            Parsed::Unnamed(printed) => printed,
        };
        let Printed { thread, kernel, user, event } = &printed;
        let mut stacks = match os {
            Os::FreeBSD => self.programs.stacks(thread, kernel, user, &self.vocabulary),
            Os::Linux => {
                frames::stacks(frames::places(kernel), frames::places(user), &self.vocabulary)
            }
        };
        if let Event::Waits(reason, _) = event
            && (os, reason.kind) == (Os::FreeBSD, Kind::Function)
        {
            restore_return(&mut stacks, &reason.message);
        }
        Some(printed.with(stacks))
    }
}

pub struct Output {
    parser: Parser,
    complaints: Complaints,
    naming: Box<dyn Naming>,
}

impl Output {
    pub fn new(naming: Box<dyn Naming>) -> Self {
        Self { parser: Parser::default(), complaints: Complaints::default(), naming }
    }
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
        let complaint = complaints::text_of(complaint);
        if !self.naming.makes_up_for(complaint) {
            self.complaints.hear(complaint);
        }
    }

    fn parse(
        &mut self,
        line: &str,
        header: &Header,
        _: &mut ProfileBuilder,
    ) -> Result<Option<Record>, Unreadable> {
        if let Some(heard) = self.naming.hear(line) {
            return heard.map(|()| None);
        }
        Ok(self.parser.line(line)?.and_then(|parsed| self.naming.name(parsed, header.os)))
    }

    fn released(&mut self, is_last: bool, profile: &mut ProfileBuilder) -> Vec<Record> {
        self.naming.released(is_last, profile)
    }

    fn cannot_arm(&self, ticks: u64, os: Os) -> Option<Failure> {
        let fixes = [
            "report this with the output of uname -a",
            "use DTrace 2.0.7 or later on a kernel that allows kprobes, or --backend ebpf",
        ];
        let cause = "this DTrace's sched:::on-cpu never fires, so waits cannot be timed";
        let silent = || Failure::new(cause, complaints::fix(Some(os), fixes));
        self.naming.failure().or_else(|| (ticks >= TICKS_TO_ARM).then(silent))
    }

    fn has_looked(&mut self) {
        self.naming.has_looked();
    }

    fn stop(&mut self) -> bool {
        self.naming.stop()
    }

    fn lost(&self) -> u64 {
        self.complaints.lost()
    }

    fn failure(&self, os: Option<Os>) -> Option<Failure> {
        self.naming.failure().or_else(|| self.complaints.failure(os))
    }

    fn add_losses(&mut self, profile: &mut ProfileBuilder) {
        std::mem::take(&mut self.complaints).add_to(profile);
    }

    fn notices_on(profile: &Profile, header: &Header) -> Vec<String> {
        crate::notices::on_result(&header.plan, profile, header.os)
    }
}
