//! Reads what a script prints, as it runs or from a file.

mod books;
mod earlier;
mod judge;
mod ledger;
mod locks;
mod queues;
mod records;
mod stacks;
mod threads;

use std::io::Read;

pub use ledger::Ledger;
use records::Parser;
use xprof_core::{Failure, Profile};

use crate::complaints::{self, Complaints};
use crate::script::{Header, MAGIC, VERSION};
use crate::{Os, abilities};

#[derive(Default)]
pub struct Reader {
    pub complaints: Complaints,
    /// None until the header has come.
    pub ledger: Option<Ledger>,
    /// Why nothing more is read.
    refusal: Option<Failure>,
    parser: Parser,
    /// The start of a line into which a complaint was written.
    interrupted: String,
    lines: u64,
    /// How many lines made no sense, and the number of the first.
    unreadable: Option<(u64, u64)>,
}

fn header(text: &str) -> Result<Header, Failure> {
    let damaged = || {
        Failure::new("the capture's first line is damaged", "copy it again, with long lines whole")
    };
    let (version, json) = text.trim().split_once(' ').ok_or_else(damaged)?;
    match version.parse::<u32>() {
        Ok(VERSION) => serde_json::from_str(json).map_err(|_| damaged()),
        Ok(newer) if newer > VERSION => Err(Failure::new(
            format!("the capture has format version {newer}, and this xprof reads up to {VERSION}"),
            "upgrade xprof",
        )),
        _ => Err(damaged()),
    }
}

impl Reader {
    /// A line of stdout, with which stderr may be mixed.
    pub fn line(&mut self, line: &str) {
        self.lines += 1;
        let line = std::mem::take(&mut self.interrupted) + line;
        let complaint = line.find(complaints::PREFIX).map(|at| line.split_at(at));
        if let Some((before, said)) =
            complaint.filter(|it| it.0.is_empty() || complaints::is_loss(it.1))
        {
            self.complaints.hear(said);
            self.interrupted = before.into();
            return;
        }
        let text = line.trim();
        // A terminal echoes Ctrl-C. A number in a line without its end may have lost digits.
        let text = text.trim_start_matches("^C");
        if text.is_empty() || self.refusal.is_some() || !line.ends_with('\n') && text != "#finished"
        {
            return;
        }
        match (text.strip_prefix(MAGIC), &mut self.ledger) {
            (Some(rest), None) => match header(rest) {
                Ok(header) => self.ledger = Some(Ledger::new(header)),
                Err(failure) => self.refusal = Some(failure),
            },
            (Some(_), Some(_)) => {
                let cause =
                    format!("a second capture starts at line {}, and was not read", self.lines);
                self.refusal = Some(Failure::new(cause, "keep each run in a file of its own"));
            }
            (None, Some(ledger)) if !ledger.is_finished() => match self.parser.line(text) {
                Ok(record) => record.into_iter().for_each(|record| ledger.add(record)),
                Err(_) => self.unreadable.get_or_insert((0, self.lines)).0 += 1,
            },
            // What stands around a capture is a shell's, or a mail's.
            (None, _) => {}
        }
    }

    pub fn is_armed(&self) -> bool {
        self.ledger.as_ref().is_some_and(Ledger::is_armed)
    }

    pub fn is_complete(&self) -> bool {
        self.refusal.is_none() && self.ledger.as_ref().is_some_and(Ledger::is_finished)
    }

    /// Why the output is not complete, as far as it tells.
    pub fn failure(&self, os: Option<Os>) -> Failure {
        if let Some(said) = self.refusal.clone().or_else(|| self.complaints.failure(os)) {
            return said;
        }
        match &self.ledger {
            Some(ledger) if !ledger.is_armed() && ledger.ticks() > 0 => {
                let fixes = [
                    "report this with the output of uname -a",
                    "use DTrace 2.0.7 or later on a kernel that allows kprobes, or --backend ebpf",
                ];
                let cause = "this DTrace's sched:::on-cpu never fires, so waits cannot be timed";
                Failure::new(cause, complaints::fix(os, fixes))
            }
            Some(_) => Failure::new(
                "dtrace's output is cut short",
                "end dtrace with one Ctrl-C and let it finish; check that its output has room",
            ),
            None => {
                Failure::new("dtrace ended without a word", "see xprof doctor --backend dtrace")
            }
        }
    }

    /// `ledger` has been taken from this reader.
    pub fn finish(self, ledger: Ledger, mut notices: Vec<String>) -> Profile {
        if !ledger.is_finished() {
            notices.push("dtrace did not finish, so the window ends at its last print.".into());
        }
        notices.extend(self.unreadable.map(|(count, first)| {
            format!(
                "Lines of dtrace's output that could not be read: {count}, from line {first} on."
            )
        }));
        ledger.finish(notices, self.complaints)
    }
}

/// Whether a file that starts so is what one of our scripts printed, or dtrace's refusal to run it.
pub fn recognises(start: &[u8]) -> bool {
    let mut lines = start.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start);
    lines.any(|line| {
        line.starts_with(MAGIC.as_bytes()) || line.starts_with(complaints::PREFIX.as_bytes())
    })
}

/// The profile in a capture, and why it is not whole if it is not. `name` is for messages.
pub fn read(input: impl Read, name: &str) -> Result<(Profile, Option<Failure>), Failure> {
    let named =
        |failure: Failure| Failure { cause: format!("{name}: {}", failure.cause), ..failure };
    let mut reader = Reader::default();
    for line in xprof_script_driver::lines(input) {
        let unreadable = |error| Failure::new(format!("cannot be read: {error}"), "check the file");
        reader.line(&line.map_err(unreadable).map_err(named)?);
        reader
            .ledger
            .iter_mut()
            .for_each(|ledger| drop((ledger.take_joined(), ledger.take_accepts())));
    }
    let os = reader.ledger.as_ref().map(|ledger| ledger.header().os);
    let (failure, is_complete) = (named(reader.failure(os)), reader.is_complete());
    let Some(ledger) = reader.ledger.take().filter(Ledger::is_armed) else { return Err(failure) };
    let Header { os, plan, detail, .. } = ledger.header();
    let mut notices = abilities::notices(plan, *detail, *os);
    notices.extend(abilities::without_snapshot(plan));
    Ok((reader.finish(ledger, notices), (!is_complete).then_some(failure)))
}
