//! The lines that the script prints, as data. docs/formats.md describes them.

use std::collections::HashMap;
use std::rc::Rc;

use xprof_core::{Failure, LossKind, Nanos, Pid, Plan, ProfileBuilder, Tally, Thread, Tid};
use xprof_names::bare_name;
use xprof_script_capture::{Ended, Fields, Joined, Kind, Queue, Reason, Record, Stacks};
use xprof_waits::locks::kernel;

use crate::frames::{self, Class, Frames, UserFrame};
use crate::machine::{Earlier, Machine};

/// A script prints far fewer.
const MOST_FRAMES: usize = 10_000;

/// The stacks of a wait that began before the trace, and of a new thread.
const NOT_TAKEN: u64 = 0;
const NO_FRAMES: u64 = 1;

#[derive(Default)]
pub struct Parser {
    pub machine: Option<Box<dyn Machine>>,
    /// Why the window was not opened.
    pub refusal: Option<Failure>,
    is_listed: bool,
    frames: Frames,
    /// For each CPU, the frames of the stack that it is describing.
    partial: HashMap<u32, Vec<u64>>,
    /// These by id.
    threads: HashMap<u64, Thread>,
    stacks: HashMap<u64, Rc<Stacks>>,
    reasons: HashMap<u64, Reason>,
    /// Connections that were not accepted, and those of them that are too short.
    left: HashMap<u64, [Tally; 2]>,
    /// None where the thread's stacks are not known.
    earlier: HashMap<Tid, Option<Earlier>>,
}

impl Parser {
    /// None if the line makes no sense. One whose ids were dropped gives no record, and the script's
    /// sums then tell its time.
    pub fn line(
        &mut self,
        line: &str,
        plan: &Plan,
        profile: &mut ProfileBuilder,
    ) -> Option<Option<Record>> {
        let marked = line.strip_prefix('#')?;
        let (word, rest) = marked.split_once(char::is_whitespace).unwrap_or((marked, ""));
        let mut fields = Fields(rest);
        Some(match word {
            "wait" => self.wait(&mut fields, plan, profile)?,
            "sample" => {
                let (thread, stacks) = (fields.hex()?, fields.hex()?);
                let known = self.threads.get(&thread).zip(self.stacks.get(&stacks));
                known.map(|(thread, stacks)| Record::Sample(thread.clone(), stacks.clone(), 1))
            }
            "ran" => {
                let (thread, time) = (fields.hex()?, fields.time()?);
                self.threads.get(&thread).map(|thread| Record::Ran(thread.clone(), time))
            }
            "queue" => {
                let (id, peak_depth, backlog) = (fields.hex()?, fields.number()?, fields.number()?);
                let [unaccepted, too_short] = self.left.remove(&id).unwrap_or_default();
                let queue =
                    |listener| Queue { listener, unaccepted, too_short, peak_depth, backlog };
                self.reason(id).map(queue).map(Record::Queue)
            }
            _ => match Record::plain(word, &mut fields) {
                Some(record) => Some(record),
                None => self.note(word, Fields(rest), plan, profile).map(|()| None)?,
            },
        })
    }

    fn reason(&self, id: u64) -> Option<Reason> {
        let plain = || Some(Reason::plain(Kind::numbered(id.try_into().ok()?)?));
        self.reasons.get(&id).cloned().or_else(plain)
    }

    fn wait(
        &mut self,
        fields: &mut Fields,
        plan: &Plan,
        profile: &mut ProfileBuilder,
    ) -> Option<Option<Record>> {
        let (thread, reason, stacks_id) = (fields.hex()?, fields.hex()?, fields.hex()?);
        let (start, asleep, length) = (fields.time()?, fields.time()?, fields.time()?);
        let (waker, waker_stacks) = (fields.hex()?, fields.hex()?);
        let (ready, end) = (start + asleep.min(length), start + length);
        let Some((thread, mut reason)) =
            self.threads.get(&thread).cloned().zip(self.reason(reason))
        else {
            return Some(None);
        };
        let (kind, mut stacks) = (reason.kind, self.stacks.get(&stacks_id).cloned());
        if kind.state().is_some() && stacks.as_ref().is_some_and(|it| it.kernel.is_empty()) {
            profile
                .notice("The kernel could not walk some of its own stacks, which may hide locks.");
        }
        if stacks_id == NO_FRAMES {
            stacks = Some(Rc::default());
        } else if stacks_id == NOT_TAKEN {
            // If the wait was over by the time that xprof looked, it saw another.
            match self.earlier.remove(&thread.tid).flatten().filter(|it| it.seen <= end) {
                Some(earlier) if matches!(plan, Plan::LockWait { .. }) => {
                    (reason, stacks) = (earlier.reason, Some(earlier.stacks))
                }
                Some(earlier) => stacks = Some(earlier.stacks),
                None => stacks = Some(Stacks::missing(LossKind::EarlierWait).into()),
            }
        }
        let waker = self.threads.get(&waker).cloned().zip(self.stacks.get(&waker_stacks).cloned());
        let wait = Ended { thread, reason, start, ready, end };
        Some(Some(Record::Wait(Joined { wait, stacks, waker }, kind)))
    }

    /// A line that later ones refer to, or that asks something of the machine.
    fn note(
        &mut self,
        word: &str,
        mut fields: Fields,
        plan: &Plan,
        profile: &mut ProfileBuilder,
    ) -> Option<()> {
        match word {
            "thread" => {
                let (id, pid, tid) = (fields.hex()?, Pid(fields.number()?), Tid(fields.number()?));
                let (process, name) = (fields.text()?, fields.text()?);
                self.threads.insert(id, Thread { pid, tid, process, name, ..Thread::default() });
            }
            "kernel" => self.frames.add_kernel(fields.hex()?, &fields.text()?),
            "user" => {
                let (id, pid) = (fields.hex()?, Pid(fields.number()?));
                let (class, distance) = (Class::numbered(fields.number()?)?, fields.hex()?);
                let frame = UserFrame {
                    pid,
                    class,
                    distance,
                    file: fields.text()?,
                    symbol: fields.text()?,
                };
                self.frames.add_user(id, frame, self.machine.as_mut(), profile);
            }
            "frame" => {
                let partial = self.partial.entry(fields.number()?).or_default();
                partial.push(fields.hex().filter(|_| partial.len() < MOST_FRAMES)?);
            }
            "stack" => self.describe_stacks(fields, profile)?,
            "reason" => self.describe_reason(fields)?,
            "left" => {
                let (tallies, length) =
                    (self.left.entry(fields.hex()?).or_default(), fields.time()?);
                tallies[usize::from(length < plan.min())].merge(&Tally::of(length));
            }
            "unfinished" => profile.lose(LossKind::Unfinished, 1, Nanos::ZERO),
            "untimed" => {
                profile.lose(LossKind::UnseenAccept, 1, Nanos::ZERO);
                profile.notice("SystemTap does not time connections of multipath TCP.");
            }
            "asleep" => {
                let thread = self.threads.get(&fields.hex()?);
                let registers = [fields.hex()?, fields.hex()?, fields.hex()?];
                if let Some((machine, thread)) = self.machine.as_mut().zip(thread) {
                    self.earlier
                        .insert(thread.tid, machine.sleeper(plan, thread, registers, profile));
                }
            }
            "file" => {
                let (path, build_id) = (fields.text()?, fields.text()?);
                self.frames.files.insert(frames::file_name(&path).into());
                self.ask_machine(|machine| machine.check_file(&path, &build_id));
            }
            "loaded" => {
                let module = fields.text()?;
                self.machine.iter_mut().for_each(|machine| machine.loaded(&module));
            }
            "listed" if std::mem::replace(&mut self.is_listed, true) => {}
            "listed" => self.ask_machine(|machine| machine.open_window()),
            _ => return None,
        }
        Some(())
    }

    fn ask_machine(&mut self, ask: impl FnOnce(&mut dyn Machine) -> Result<(), Failure>) {
        if let Some(machine) = self.machine.as_mut().filter(|_| self.refusal.is_none()) {
            self.refusal = ask(machine.as_mut()).err();
        }
    }

    fn describe_stacks(&mut self, mut fields: Fields, profile: &mut ProfileBuilder) -> Option<()> {
        let frames = self.partial.remove(&fields.number()?).unwrap_or_default();
        let (id, in_kernel, in_user): (_, _, usize) =
            (fields.hex()?, fields.number()?, fields.number()?);
        let is_new = !self.stacks.contains_key(&id);
        if let Some((kernel, user)) =
            frames.split_at_checked(in_kernel).filter(|it| is_new && it.1.len() == in_user)
        {
            self.stacks.extend(self.frames.stacks(kernel, user, profile).map(|it| (id, it.into())));
        }
        Some(())
    }

    fn describe_reason(&mut self, mut fields: Fields) -> Option<()> {
        let (id, object, detail, distance) =
            (fields.hex()?, fields.hex()?, fields.hex()?, fields.hex()?);
        let (kind, text) = (Kind::numbered(id as u8)?, fields.text()?);
        let mut reason = Reason { object, detail, ..Reason::plain(kind) };
        match kind {
            Kind::Futex => {
                let machine = self.machine.as_mut().filter(|_| !text.is_empty());
                reason.variable = machine.and_then(|it| it.variable(&text, distance));
            }
            Kind::KernelLock => {
                reason.message = match frames::kernel_symbol(&text) {
                    Some((name, "0x0", _)) => name.into(),
                    Some((name, offset, _)) => format!("{name}+{offset}"),
                    // A capture from a file holds the address anyway, and must read alike each time.
                    None => match text.strip_prefix("0x").map(|it| u64::from_str_radix(it, 16)) {
                        Some(Ok(address)) if self.machine.is_some() => kernel::anonymous(address),
                        _ => text,
                    },
                }
            }
            Kind::Function => reason.message = bare_name(text.as_bytes()),
            _ => reason.message = text,
        }
        self.reasons.insert(id, reason);
        Some(())
    }
}
