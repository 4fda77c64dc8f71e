//! The lines that the script prints, as data. docs/systemtap.md describes them.

use std::collections::HashMap;
use std::rc::Rc;

use xprof_core::{Failure, LossKind, Nanos, Pid, Plan, ProfileBuilder, Tally, Thread, Tid};
use xprof_script_capture::{Ended, Fields, Joined, Kind, Place, Queue, Reason, Record, Stacks};
use xprof_symbols::bare_name;
use xprof_symbols::locks::futex::Variable;

use crate::frames::{self, Class, Known, Partial, UserFrame};

/// A script prints far fewer.
const MOST_FRAMES: usize = 10_000;

/// What a thread was found waiting in, and by when.
pub struct Earlier {
    pub seen: Nanos,
    pub reason: Reason,
    pub stacks: Rc<Stacks>,
}

/// The machine that the script is running on, if it is this one.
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
        pid: Pid,
        profile: &mut ProfileBuilder,
    ) -> Option<(Vec<Place>, bool)>;

    fn variable(
        &mut self,
        file: &str,
        distance: u64,
        profile: &mut ProfileBuilder,
    ) -> Option<Variable>;

    /// `registers` are its instruction, stack and frame pointers, or zeros for a kernel thread.
    fn sleeper(
        &mut self,
        plan: &Plan,
        thread: &Thread,
        registers: [u64; 3],
        profile: &mut ProfileBuilder,
    ) -> Option<Earlier>;
}

#[derive(Default)]
pub struct Parser {
    pub machine: Option<Box<dyn Machine>>,
    /// Why the window was not opened.
    pub refusal: Option<Failure>,
    known: Known,
    /// By CPU.
    partial: HashMap<u32, Partial>,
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
            "wait" => self.wait(&mut fields, plan)?.map(Record::Wait),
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

    fn wait(&mut self, fields: &mut Fields, plan: &Plan) -> Option<Option<Joined>> {
        let (thread, reason, stacks_id) = (fields.hex()?, fields.hex()?, fields.hex()?);
        let (start, asleep, length) = (fields.time()?, fields.time()?, fields.time()?);
        let (waker, waker_stacks) = (fields.hex()?, fields.hex()?);
        let (ready, end) = (start + asleep.min(length), start + length);
        let Some((thread, mut reason)) =
            self.threads.get(&thread).cloned().zip(self.reason(reason))
        else {
            return Some(None);
        };
        let mut stacks = self.stacks.get(&stacks_id).cloned();
        if stacks_id == 0 {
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
        Some(Some(Joined { wait: Ended { thread, reason, start, ready, end }, stacks, waker }))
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
                self.threads.insert(id, Thread { pid, tid, process, name, cgroup: None });
            }
            "kernel" | "user" => self.frame(word, fields)?,
            "stack" => {
                let partial = self.partial.remove(&fields.number()?).unwrap_or_default();
                let (id, pid) = (fields.hex()?, Pid(fields.number()?));
                let depths: (usize, usize) = (fields.number()?, fields.number()?);
                if depths == (partial.kernel.len(), partial.user.len())
                    && !self.stacks.contains_key(&id)
                {
                    let stacks =
                        partial.into_stacks(pid, self.machine.as_mut(), &self.known, profile);
                    self.stacks.insert(id, stacks.into());
                }
            }
            "reason" => self.describe_reason(fields, profile)?,
            "left" => {
                let (tallies, length) =
                    (self.left.entry(fields.hex()?).or_default(), fields.time()?);
                tallies[usize::from(length < plan.min())].merge(&Tally::of(length));
            }
            "unfinished" => profile.lose(LossKind::Unfinished, 1, Nanos::ZERO),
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
                self.known.files.insert(frames::file_name(&path).into());
                self.ask_machine(|machine| machine.check_file(&path, &build_id));
            }
            "loaded" => {
                let module = fields.text()?;
                self.machine.iter_mut().for_each(|machine| machine.loaded(&module));
            }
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

    fn frame(&mut self, word: &str, mut fields: Fields) -> Option<()> {
        let partial = self.partial.entry(fields.number()?).or_default();
        if partial.kernel.len() + partial.user.len() >= MOST_FRAMES {
            return None;
        }
        if word == "kernel" {
            partial.kernel.push(frames::kernel_place(&fields.text()?));
        } else {
            let (class, distance) = (Class::numbered(fields.number()?)?, fields.hex()?);
            partial.user.push(UserFrame {
                class,
                distance,
                file: fields.text()?,
                symbol: fields.text()?,
            });
        }
        Some(())
    }

    fn describe_reason(&mut self, mut fields: Fields, profile: &mut ProfileBuilder) -> Option<()> {
        let (id, object, detail, distance) =
            (fields.hex()?, fields.hex()?, fields.hex()?, fields.hex()?);
        let (kind, text) = (Kind::numbered(id as u8)?, fields.text()?);
        let mut reason = Reason { object, detail, ..Reason::plain(kind) };
        match kind {
            Kind::Futex => {
                let machine = self.machine.as_mut().filter(|_| !text.is_empty());
                reason.variable = machine.and_then(|it| it.variable(&text, distance, profile));
            }
            Kind::KernelLock => {
                reason.message = match frames::kernel_symbol(&text) {
                    Some((name, "0x0", _)) => name.into(),
                    Some((name, offset, _)) => format!("{name}+{offset}"),
                    None => text,
                }
            }
            Kind::Function => reason.message = bare_name(text.as_bytes()),
            _ => reason.message = text,
        }
        self.reasons.insert(id, reason);
        Some(())
    }
}
