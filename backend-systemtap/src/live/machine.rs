//! What xprof adds to a running script: names from the files, the stacks of threads that were
//! already waiting, and the window's edges.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use xprof_core::{Failure, LossKind, Pid, Plan, ProfileBuilder, Thread, Tid};
use xprof_host::process::{self, Listed};
use xprof_host::{machine, waiting};
use xprof_script_capture::{Kind, Place, Places, earlier};
use xprof_symbols::names::build_id;
use xprof_symbols::unwind::{
    Arrival, Cursor, End, Registers, Rule, StackMemory, Walker, arch, why_unreadable,
};
use xprof_symbols::{Location, Moment};
use xprof_waits::locks::futex::Variable;

use super::module;
use crate::frames::{Class, UserFrame};
use crate::machine::{Earlier, Machine};
use crate::script::USER_FRAMES;

pub struct ThisMachine {
    staprun: PathBuf,
    /// Its name in the kernel.
    module: Option<String>,
    places: Places,
    /// Processes whose memory could not be read, and why.
    stuck: HashMap<Pid, LossKind>,
}

impl ThisMachine {
    pub fn new(staprun: PathBuf, debug_folders: Vec<PathBuf>) -> Self {
        Self { staprun, module: None, places: Places::new(debug_folders), stuck: HashMap::new() }
    }

    /// The first write opens the window, and the second closes it.
    fn turn_window(&self) -> io::Result<()> {
        let module = self.module.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let path = format!("/proc/systemtap/{module}/window");
        std::fs::File::options().write(true).open(path)?.write_all(b"1")
    }

    /// Leaf first, and why they do not reach the root if they do not.
    fn walk(
        &mut self,
        moment: Moment,
        [pc, sp, fp]: [u64; 3],
    ) -> (Vec<Location>, Option<LossKind>) {
        let mappings = &mut self.places.namer.code.mappings;
        if mappings.wants_snapshot(moment.pid, moment.time) {
            match process::maps(moment.tid) {
                Ok(maps) => mappings.add_snapshot(moment.pid, moment.time, &maps),
                Err(error) => _ = self.stuck.insert(moment.pid, why_unreadable(error.kind())),
            }
        }
        if let Some(&why) = self.stuck.get(&moment.pid) {
            return (Vec::new(), Some(why));
        }
        let mut values = [0; arch::REGISTER_COUNT];
        (values[usize::from(arch::SP)], values[usize::from(arch::FP)]) = (sp, fp);
        let registers = Registers::new(&values, 1 << arch::SP | 1 << arch::FP);
        let cursor = Cursor { pc, registers, arrival: Arrival::Start };
        let read = |address, length| process::read_memory(moment.tid, address, length);
        let (mut memory, mut found) = (StackMemory::new(&[], Some(&read)), Vec::new());
        let walker = Walker {
            code: &mut self.places.namer.code,
            moment,
            thread: Default::default(),
            process: &read,
            runtime: &|_, _| None,
        };
        let end = walker.walk(cursor, &mut memory, USER_FRAMES, |step| found.push(step.location));
        self.stuck.extend(memory.refusal.map(|why| (moment.pid, why)));
        let flaw = match end {
            End::Whole => {
                let modules = &self.places.namer.code.modules;
                found
                    .iter()
                    .any(|&it| modules.is_left_by_guess(it))
                    .then_some(LossKind::GuessedCaller)
            }
            End::Truncated(_) if memory.refusal.is_some() => memory.refusal,
            End::Truncated(LossKind::BeyondCopy) => Some(LossKind::NoUnwindRule),
            End::Truncated(why) => Some(why),
        };
        (found, flaw)
    }
}

impl Machine for ThisMachine {
    fn loaded(&mut self, name: &str) {
        self.module = module::is_name(name).then(|| name.into());
    }

    fn check_file(&mut self, path: &str, built_with: &str) -> Result<(), Failure> {
        match build_id(path.as_ref()) {
            Some(found) if !built_with.is_empty() && found != built_with => Err(Failure::new(
                format!("the module was built with another version of {path}"),
                "build it again with xprof module, on a machine that has the same files as this one",
            )),
            _ => Ok(()),
        }
    }

    fn open_window(&mut self) -> Result<(), Failure> {
        self.turn_window().map_err(|error| {
            let cause = format!("cannot reach the module through /proc/systemtap: {error}");
            Failure::new(cause, "run as root, with /proc mounted and writable")
        })
    }

    /// It fails if the script has already ended by itself.
    fn close_window(&mut self) {
        let _ = self.turn_window();
    }

    fn name(
        &mut self,
        frame: &UserFrame,
        profile: &mut ProfileBuilder,
    ) -> Option<(Vec<Place>, bool)> {
        let code = &mut self.places.namer.code;
        let location = match frame.class {
            Class::Known | Class::Vdso => code.locate_in(frame.file.as_ref(), frame.distance)?,
            Class::Generated => {
                let moment = Moment { pid: frame.pid, tid: Tid(frame.pid.0), time: machine::now() };
                code.locate_generated(moment, frame.distance)
            }
            Class::NoData | Class::OtherFile | Class::Unfollowed => return None,
        };
        let is_root = code.row(location).rule == Rule::Outermost;
        Some((self.places.at(location, profile), is_root))
    }

    fn variable(&mut self, file: &str, distance: u64) -> Option<Variable> {
        let place = self.places.namer.code.static_in(file.as_ref(), distance)?;
        self.places.namer.variable(place)
    }

    fn sleeper(
        &mut self,
        plan: &Plan,
        &Thread { pid, tid, ref process, .. }: &Thread,
        registers: [u64; 3],
        profile: &mut ProfileBuilder,
    ) -> Option<Earlier> {
        let (name, is_kernel) = (process.clone().into(), registers[0] == 0);
        let listed = Listed { pid, parent: Pid(0), name, is_kernel };
        let (_, mut reason, mut stacks) = earlier::wait(plan, &listed, waiting::thread(pid, tid)?);
        let moment = Moment { pid, tid, time: machine::now() };
        let (locations, flaw) =
            if is_kernel { (Vec::new(), None) } else { self.walk(moment, registers) };
        let seen = machine::now();
        stacks.flaw = flaw;
        stacks.user = locations.into_iter().flat_map(|at| self.places.at(at, profile)).collect();
        if reason.kind == Kind::Futex {
            let place = self.places.namer.code.locate_static(moment, reason.object);
            reason.variable = place.and_then(|place| self.places.namer.variable(place));
        }
        Some(Earlier { seen, reason, stacks: stacks.into() })
    }
}

/// A tracer that was killed leaves its module in the kernel.
impl Drop for ThisMachine {
    fn drop(&mut self) {
        let is_loaded = |name: &&String| Path::new("/sys/module").join(name).exists();
        if let Some(name) = self.module.as_ref().filter(is_loaded) {
            let mut remove = Command::new(&self.staprun);
            let _ = remove.args(["-d", name]).stdout(Stdio::null()).status();
        }
    }
}
