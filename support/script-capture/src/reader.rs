//! Reads what a script prints, as it runs or from a file.

use std::io::Read;

use xprof_core::{Failure, Profile, ProfileBuilder};

use crate::ledger::Ledger;
use crate::{Header, Os, Record};

/// The line makes no sense where it stands.
pub struct Unreadable;

/// One tracer's way of printing records and complaints.
pub trait Dialect {
    const BACKEND: &str;
    /// What messages call the tracer's process.
    const PROGRAM: &str;
    /// Starts a capture. The version of its format follows, and then the `Header`.
    const MAGIC: &str;
    const VERSION: u32;
    /// Whether the script itself tells of threads that fire no probe.
    const LISTS_SLEEPERS: bool;

    /// Where the tracer's own words begin in a line of stdout, with which stderr may be mixed.
    fn complaint_in(line: &str) -> Option<usize>;

    fn hear(&mut self, complaint: &str);

    /// `line` is trimmed, and not empty.
    fn parse(
        &mut self,
        line: &str,
        header: &Header,
        profile: &mut ProfileBuilder,
    ) -> Result<Option<Record>, Unreadable>;

    /// Records that `parse` held back, as far as they are ready. With `is_last` all are.
    fn released(&mut self, _is_last: bool, _: &mut ProfileBuilder) -> Vec<Record> {
        Vec::new()
    }

    /// Why the window will never open, if that is clear after so many ticks.
    fn cannot_arm(&self, ticks: u64, os: Os) -> Option<Failure>;

    /// xprof has listed the threads that were waiting at the start.
    fn has_looked(&mut self) {}

    /// Tells a live script to end. False if that takes SIGINT.
    fn stop(&mut self) -> bool;

    /// Records that the tracer has said it lost.
    fn lost(&self) -> u64;

    /// Why the tracer gave up, if it said so.
    fn failure(&self, os: Option<Os>) -> Option<Failure>;

    fn add_losses(&mut self, profile: &mut ProfileBuilder);

    /// The tracer's limits that bear on this result.
    fn notices_on(_: &Profile, _: &Header) -> Vec<String> {
        Vec::new()
    }
}

pub struct Reader<D> {
    pub dialect: D,
    pub ledger: Ledger,
    has_begun: bool,
    /// Why nothing more is read.
    refusal: Option<Failure>,
    /// The start of a line into which a complaint was written.
    interrupted: String,
    lines: u64,
    /// How many lines made no sense, and the number of the first.
    unreadable: Option<(u64, u64)>,
}

fn header<D: Dialect>(text: &str) -> Result<Header, Failure> {
    let damaged = || {
        Failure::new("the capture's first line is damaged", "copy it again, with long lines whole")
    };
    let (version, json) = text.trim().split_once(' ').ok_or_else(damaged)?;
    match version.parse::<u32>() {
        Ok(version) if version == D::VERSION => serde_json::from_str(json).map_err(|_| damaged()),
        Ok(newer) if newer > D::VERSION => Err(Failure::new(
            format!(
                "the capture has format version {newer}, and this xprof reads up to {}",
                D::VERSION
            ),
            "upgrade xprof",
        )),
        _ => Err(damaged()),
    }
}

/// A terminal echoes Ctrl-C.
fn trimmed(line: &str) -> &str {
    line.trim().trim_start_matches("^C")
}

/// Whether a line of `text` begins so.
pub fn has_line(text: &[u8], beginning: &str) -> bool {
    String::from_utf8_lossy(text).lines().any(|line| trimmed(line).starts_with(beginning))
}

fn wordless<D: Dialect>() -> Failure {
    let fix = format!("see xprof doctor --backend {}", D::BACKEND);
    Failure::new(format!("{} ended without a word", D::PROGRAM), fix)
}

impl<D: Dialect> Reader<D> {
    pub fn new(dialect: D, header: Header) -> Self {
        Self {
            dialect,
            ledger: Ledger::new(header),
            has_begun: false,
            refusal: None,
            interrupted: String::new(),
            lines: 0,
            unreadable: None,
        }
    }

    pub fn line(&mut self, line: &str) {
        self.lines += 1;
        let line = std::mem::take(&mut self.interrupted) + line;
        if let Some((before, said)) = D::complaint_in(&line).map(|at| line.split_at(at)) {
            self.dialect.hear(said);
            self.interrupted = before.into();
            return;
        }
        // A number in a line without its end may have lost digits.
        let text = trimmed(&line);
        if text.is_empty() || self.refusal.is_some() || !line.ends_with('\n') && text != "#finished"
        {
            return;
        }
        match text.strip_prefix(D::MAGIC) {
            Some(_) if self.has_begun => {
                let cause =
                    format!("a second capture starts at line {}, and was not read", self.lines);
                self.refusal = Some(Failure::new(cause, "keep each run in a file of its own"));
            }
            Some(_) => self.has_begun = true,
            None if self.has_begun && !self.ledger.is_finished() => {
                let (header, profile) = self.ledger.context();
                match self.dialect.parse(text, header, profile) {
                    Ok(Some(record)) => {
                        self.add_released(false);
                        self.ledger.add(record);
                    }
                    Ok(None) => {}
                    Err(Unreadable) => self.unreadable.get_or_insert((0, self.lines)).0 += 1,
                }
            }
            // What stands around a capture is a shell's, or a mail's.
            None => {}
        }
    }

    fn add_released(&mut self, is_last: bool) {
        let records = self.dialect.released(is_last, self.ledger.context().1);
        records.into_iter().for_each(|record| self.ledger.add(record));
    }

    pub fn is_complete(&self) -> bool {
        self.refusal.is_none() && self.ledger.is_finished()
    }

    /// Why the output is not complete, as far as it tells.
    pub fn failure(&self) -> Failure {
        let (os, program) = (self.ledger.header().os, D::PROGRAM);
        let unarmed = || {
            let has_waited = !self.ledger.is_armed() && self.ledger.ticks() > 0;
            self.dialect.cannot_arm(u64::MAX, os).filter(|_| has_waited)
        };
        let said = self.refusal.clone().or_else(|| self.dialect.failure(Some(os)));
        said.or_else(unarmed).unwrap_or_else(|| match self.has_begun {
            true => Failure::new(
                format!("{program}'s output is cut short"),
                format!(
                    "end {program} with one Ctrl-C and let it finish; check that its output has room"
                ),
            ),
            false => wordless::<D>(),
        })
    }

    pub fn finish(mut self, mut notices: Vec<String>) -> Profile {
        let program = D::PROGRAM;
        self.add_released(true);
        if !self.ledger.is_closed() {
            notices
                .push(format!("{program} did not finish, so the window ends at its last print."));
        }
        notices.extend(self.unreadable.map(|(count, first)| {
            format!(
                "Lines of {program}'s output that could not be read: {count}, from line {first} on."
            )
        }));
        let (_, profile) = self.ledger.context();
        notices.into_iter().for_each(|notice| profile.notice(notice));
        self.dialect.add_losses(profile);
        let header = self.ledger.header().clone();
        let mut profile = self.ledger.finish(D::BACKEND);
        let mut limits = D::notices_on(&profile, &header);
        limits.retain(|notice| !profile.notices.contains(notice));
        profile.notices.extend(limits);
        profile
    }
}

/// The profile in a capture, and why it is not whole if it is not. `name` is for messages.
pub fn read<D: Dialect>(
    mut dialect: D,
    input: impl Read,
    name: &str,
    notices: fn(&Header) -> Vec<String>,
) -> Result<(Profile, Option<Failure>), Failure> {
    let named = |failure: Failure| failure.about(name);
    let unreadable =
        |error| named(Failure::new(format!("cannot be read: {error}"), "check the file"));
    let mut lines = xprof_script_driver::lines(input).map(|line| line.map_err(unreadable));
    let mut count = 0;
    let header = loop {
        let silent = || named(dialect.failure(None).unwrap_or_else(wordless::<D>));
        let line = lines.next().ok_or_else(silent)??;
        count += 1;
        if let Some(rest) = trimmed(&line).strip_prefix(D::MAGIC) {
            break header::<D>(rest).map_err(named)?;
        }
        D::complaint_in(&line).into_iter().for_each(|at| dialect.hear(&line[at..]));
    };
    let notices = notices(&header);
    let mut reader = Reader { has_begun: true, lines: count, ..Reader::new(dialect, header) };
    for line in lines {
        reader.line(&line?);
        drop((reader.ledger.take_joined(), reader.ledger.take_accepts()));
    }
    let (failure, is_complete) = (named(reader.failure()), reader.is_complete());
    if !reader.ledger.is_armed() {
        return Err(failure);
    }
    Ok((reader.finish(notices), (!is_complete).then_some(failure)))
}
