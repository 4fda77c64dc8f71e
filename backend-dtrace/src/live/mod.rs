//! xprof's own naming of user frames, in a trace that it runs on FreeBSD.
//!
//! dtrace reads a process's symbols once, and only while it lives. So it is made to print addresses,
//! and the script reports each change to a process's code (`changes`). Stacks come from aggregations,
//! which may be ahead of those reports. They therefore wait in a batch until the script's clock has
//! passed the time at which they were read.

mod changes;
mod kernel_callers;
mod servers;
mod walk;

use std::collections::{HashSet, VecDeque};
use std::io;
use std::mem::take;

use changes::{Change, Changes, IMAGES, PATH_PARTS, Snapshot};
use kernel_callers::{KERNEL_CALLERS, KernelCallers};
use serde_json::{Value, json};
use servers::Servers;
use walk::UserStack;
use xprof_core::{Failure, LossKind, Nanos, Pid, ProfileBuilder, Request, Tid};
use xprof_host::process::CodeRegion;
use xprof_script_capture::{Fields, Kind, Os, Places, Reason, Record, Stacks, Unreadable};
use xprof_symbols::Moment;

use crate::complaints::{drop_in, is_probe_error};
use crate::dialect::Naming;
use crate::freebsd_stacks::{kernel_places, other_program};
use crate::records::{Event, Parsed, Printed, marked};
use crate::script::{KERNEL_FRAMES, USER_FRAMES};

/// Each is a clause of the script.
const SLEEPER_FRAMES: usize = 48;
/// If dtrace is further behind than this many ticks, or the clock was set back, a batch waits no longer.
/// That is 25 s, and the ledger waits 30 s for a stack.
const MOST_BATCHES: usize = 100;
/// The bits of a user address. The script keeps a number of its own above them.
const ADDRESS_BITS: u32 = 47;
/// The bits of a pid. Above them the script has the process's image.
const PID_BITS: u32 = 17;

/// What is asked of the machine.
pub trait Machine {
    /// Makes dtrace print user frames as addresses.
    fn take_names_from(&self, tracer: Pid) -> io::Result<()>;

    /// Has the script close its window. SIGINT would interrupt a write of dtrace's, after which it gives up.
    fn close_window(&self, tracer: Pid) -> io::Result<()>;

    /// Tells the script that all its records have been read, so that there is room for its last ones.
    fn let_script_end(&self, tracer: Pid) -> io::Result<()>;

    /// Asks the kernel for the time of day, in a way that the script sees.
    fn show_time(&self);

    /// The processes in the target.
    fn matching(&self) -> Vec<Pid>;

    fn code_regions(&self, pid: Pid) -> io::Result<Vec<CodeRegion>>;

    /// Since 1970.
    fn now(&self) -> Nanos;
}

enum Purpose {
    Printed(Box<Printed>),
    Asleep(Reason),
}

/// A record that waits for its names.
struct Held {
    pid: Pid,
    tid: Tid,
    image: u32,
    stack: UserStack,
    purpose: Purpose,
}

#[derive(Default)]
struct Batch {
    records: Vec<Held>,
    snapshots: Vec<Snapshot>,
    /// By when all of it had been read, since 1970.
    sealed: Nanos,
}

pub struct Live<M> {
    machine: M,
    tracer: Option<Pid>,
    places: Places,
    servers: Servers,
    changes: Changes,
    kernel_callers: KernelCallers,
    /// Of the record that is being read.
    top: u64,
    sleeper: Option<Held>,
    open: Batch,
    sealed: VecDeque<Batch>,
    /// The script has reported everything up to this time since 1970.
    clock: Nanos,
    /// With a full buffer dtrace skips whole clauses, so even an image's number may miss an exec.
    has_dropped: bool,
    failure: Option<Failure>,
}

/// A pid and an image, from the number that holds both.
fn split(both: u32) -> (Pid, u32) {
    (Pid(both % (1 << PID_BITS)), both >> PID_BITS)
}

impl<M: Machine> Live<M> {
    pub fn new(request: &Request, machine: M) -> Self {
        Self {
            machine,
            tracer: None,
            places: Places::new(request.debug_folders.clone()),
            servers: Servers::find(request),
            changes: Changes::default(),
            kernel_callers: KernelCallers::default(),
            top: 0,
            sleeper: None,
            open: Batch::default(),
            sealed: VecDeque::new(),
            clock: Nanos::ZERO,
            has_dropped: false,
            failure: None,
        }
    }

    /// For the script's templates.
    pub fn settings(&self) -> Value {
        json!({
            "images": IMAGES,
            "path_parts": PATH_PARTS,
            "kernel_callers": KERNEL_CALLERS,
            "sleeper_frames": SLEEPER_FRAMES,
            "servers": self.servers.settings(),
        })
    }

    /// The target's mappings are read at once, since a process may exit before its first stack comes.
    fn begin(&mut self, tracer: Pid) {
        self.tracer = Some(tracer);
        if let Err(error) = self.machine.take_names_from(tracer) {
            let cause = format!("cannot lower dtrace's limit of open files: {error}");
            self.failure = Some(Failure::new(cause, "run as root, outside a jail"));
        }
        self.take_snapshots(self.machine.matching());
    }

    fn take_snapshots(&mut self, pids: impl IntoIterator<Item = Pid>) {
        let mappings = &mut self.places.namer.code.mappings;
        let read = |pid| self.machine.code_regions(pid).ok();
        self.open.snapshots.extend(self.changes.snapshots(pids, mappings, read));
    }

    fn seal(&mut self) {
        self.take_snapshots(HashSet::<Pid>::from_iter(self.open.records.iter().map(|it| it.pid)));
        self.sealed.push_back(Batch { sealed: self.machine.now(), ..take(&mut self.open) });
    }

    fn sleeper(&self, mut fields: Fields) -> Option<Held> {
        let (process, tid) = fields.pair(32)?;
        let (pid, image) = split(process as u32);
        let mut reason = Reason { object: fields.hex()?, ..Reason::plain(Kind::Sleep) };
        self.servers.name_lock(&mut reason);
        let stack = UserStack::from_leaf(fields.hex()?, fields.hex()?, SLEEPER_FRAMES);
        Some(Held { pid, tid: Tid(tid as u32), image, stack, purpose: Purpose::Asleep(reason) })
    }

    /// False if the word is not for this naming.
    fn take_line(&mut self, word: &str, mut fields: Fields) -> Option<bool> {
        match word {
            "tracer" => self.begin(Pid(fields.number()?)),
            "clock" => {
                self.clock = fields.time()?;
                self.kernel_callers.forget();
                self.seal();
            }
            "fork" | "exec" | "map" | "code" | "exit" => {
                self.changes.queue(Change::parse(word, fields)?)
            }
            // It comes again at each tick, so a signal that fails is repeated.
            "over" => _ = self.machine.let_script_end(self.tracer?),
            "top" => self.top = fields.hex()? % (1 << ADDRESS_BITS),
            "callers" => self.kernel_callers.add(fields)?,
            "under" => self.kernel_callers.choose(fields.hex()?),
            "asleep" => self.sleeper = Some(self.sleeper(fields)?),
            "caller" => self.sleeper.as_mut()?.stack.add_caller(fields.hex()?),
            "walked" => self.open.records.push(self.sleeper.take()?),
            _ => return Some(false),
        }
        Some(true)
    }

    fn named(&mut self, held: Held, profile: &mut ProfileBuilder) -> Record {
        let Held { pid, tid, image, stack, purpose } = held;
        let mut stacks = match &purpose {
            Purpose::Printed(it) => Stacks::of_kernel(kernel_places(&it.kernel), KERNEL_FRAMES),
            Purpose::Asleep(_) => Stacks::default(),
        };
        let is_exiting = stacks.has_kernel_frame(&["exit1$"]);
        // A thread that has lost its memory has only the address of its last system call, and a new one only that of
        // its first instruction. Neither has a user stack.
        let has_none = is_exiting || stacks.has_kernel_frame(&["kern_execve", "fork_exit$"]);
        if !(stack.is_leaf_alone() && has_none) {
            let mappings = &mut self.places.namer.code.mappings;
            let time = self.changes.time_of(pid, image, is_exiting, mappings);
            let moment = Moment { pid, tid, time };
            (stacks.user, stacks.flaw) = stack.name(moment, &mut self.places, profile);
        }
        match purpose {
            Purpose::Printed(printed) => {
                if self.has_dropped
                    && other_program(&printed.thread.process, &stacks.user).is_some()
                {
                    (stacks.user, stacks.flaw) = (Vec::new(), Some(LossKind::ExitedUnnamed));
                }
                printed.with(stacks)
            }
            Purpose::Asleep(reason) => Record::Asleep(tid, reason, stacks.into()),
        }
    }
}

impl<M: Machine> Naming for Live<M> {
    fn hear(&mut self, line: &str) -> Option<Result<(), Unreadable>> {
        let (word, fields) = marked(line)?;
        self.take_line(word, fields)
            .map_or(Some(Err(Unreadable)), |is_ours| is_ours.then_some(Ok(())))
    }

    /// A walk that meets a number in place of a frame pointer is a probe error. The script then keeps the
    /// leaf alone, and the stack counts as truncated.
    fn makes_up_for(&mut self, complaint: &str) -> bool {
        self.has_dropped |= drop_in(complaint).is_some();
        is_probe_error(complaint)
            && (complaint.contains(": bad stack (") || complaint.contains(": invalid address ("))
            && !complaint.contains("DIF offset")
    }

    fn name(&mut self, parsed: Parsed, _: Os) -> Option<Record> {
        let mut printed = match parsed {
            Parsed::Unnamed(printed) => printed,
            Parsed::Whole(mut record) => {
                if let Record::Ended(wait) = &mut record {
                    self.servers.name_lock(&mut wait.reason);
                }
                // A script that will never print a stack must not count as armed.
                return Some(record).filter(|_| self.failure.is_none());
            }
        };
        let (pid, image) = split(printed.thread.pid.0);
        printed.thread.pid = pid;
        let mut stack = UserStack::printed(self.top, &take(&mut printed.user), USER_FRAMES);
        match &mut printed.event {
            Event::Samples(_) => self.kernel_callers.restore(&mut printed.kernel),
            Event::Waits(reason, _) if reason.kind == Kind::Function => {
                stack.note_return_from(&reason.message)
            }
            Event::Began(reason, _) if reason.kind == Kind::Function => stack.note_entry(),
            Event::Began(reason, _) | Event::Waits(reason, _) => self.servers.name_lock(reason),
            Event::Woke(..) => {}
        }
        let tid = printed.thread.tid;
        self.open.records.push(Held {
            pid,
            tid,
            image,
            stack,
            purpose: Purpose::Printed(printed.into()),
        });
        None
    }

    fn released(&mut self, is_last: bool, profile: &mut ProfileBuilder) -> Vec<Record> {
        if is_last {
            self.seal();
        }
        let mut records = Vec::new();
        loop {
            let is_overdue = is_last || self.sealed.len() > MOST_BATCHES;
            let is_due = |batch: &mut Batch| is_overdue || batch.sealed <= self.clock;
            let Some(batch) = self.sealed.pop_front_if(is_due) else { return records };
            self.changes.apply(batch.snapshots, &mut self.places.namer.code.mappings);
            records.extend(batch.records.into_iter().map(|held| self.named(held, profile)));
        }
    }

    fn has_looked(&mut self) {
        self.machine.show_time();
    }

    fn stop(&mut self) -> bool {
        self.tracer.is_some_and(|tracer| self.machine.close_window(tracer).is_ok())
    }

    fn failure(&self) -> Option<Failure> {
        self.failure.clone()
    }
}

#[cfg(target_os = "freebsd")]
mod this_machine;
#[cfg(target_os = "freebsd")]
pub use this_machine::here;
#[cfg(test)]
mod tests;
