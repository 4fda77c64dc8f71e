//! The processes that run Python or a JVM. Each is recognised by its files, and the probes are told its layout.

pub mod hotspot;
mod layouts;
pub mod python;

use std::collections::HashMap;

use xprof_core::{Nanos, Pid};
use xprof_host::loaders::{Lane, Load, LoadId, Loaders};
use xprof_host::{machine, process};
use xprof_runtimes::Instance;
use xprof_symbols::{Location, MappedRuntime, Moment};

use crate::control::Control;
use crate::process_memory::reading;
use crate::sys::Table;
use crate::{IndexSet, abi};

/// A JVM that has not started yet is asked again after this long, and only so many times.
const RETRY_AFTER: Nanos = Nanos(10_000_000);
const MOST_TRIES: u32 = 200;
/// A JVM's caches are large. They go once its process has ended, and it has had no record for this long.
const LINGER: Nanos = Nanos(5_000_000_000);

/// A native frame, or one of generated code.
#[derive(Clone, Copy)]
pub struct RawFrame {
    pub pc: u64,
    pub location: Location,
    /// As in `user_stack_record`, except that user space leaves a method without its stamp.
    pub words: [u64; 2],
    /// User space has come to it, some time after the stack was taken.
    pub is_from_copy: bool,
}

struct Known {
    instance: Instance,
    pid: Pid,
    last_used: Nanos,
}

enum Recognition {
    Starting { load: Load<Option<Instance>>, tries: u32 },
    Failed { at: Nanos, tries: u32 },
    Done(u32),
}

pub struct Runtimes {
    table: Table<u64, abi::runtime>,
    /// By the number that the probes have for each.
    known: HashMap<u32, Known>,
    last_number: u32,
    /// By the key into `table`.
    programs: HashMap<u64, Recognition>,
    pub codes: python::Codes,
    pub notices: IndexSet<String>,
    /// A load that the work since it was last taken was short of.
    pub awaited: Option<LoadId>,
}

impl Runtimes {
    pub fn new(table: Table<u64, abi::runtime>) -> Self {
        let (known, last_number, programs, codes, notices, awaited) = Default::default();
        Self { table, known, last_number, programs, codes, notices, awaited }
    }

    pub fn instance(&mut self, number: u32) -> Option<Instance> {
        let known = self.known.get_mut(&number)?;
        known.last_used = machine::now();
        Some(known.instance.clone())
    }

    /// That of a record. One that was sent just before the probes learnt of it has no `number`.
    pub fn instance_of(&mut self, number: u32, program: u64) -> Option<Instance> {
        self.instance(number).or_else(|| {
            let &Recognition::Done(number) = self.programs.get(&program)? else { return None };
            self.teach(program, number)
        })
    }

    pub fn instances(&self) -> HashMap<u32, Instance> {
        self.known.iter().map(|(&number, known)| (number, known.instance.clone())).collect()
    }

    fn teach(&mut self, program: u64, number: u32) -> Option<Instance> {
        let instance = self.instance(number)?;
        if let Err(error) = self.table.insert(&program, layouts::of(&instance, number)) {
            self.notices.insert(format!("Some stacks lack the frames of Python or Java: {error}."));
        }
        Some(instance)
    }

    /// Takes on the runtime that a process has mapped. None if it has to be waited for, or cannot be read.
    pub fn recognise(
        &mut self,
        (program, moment): (u64, Moment),
        MappedRuntime { runtime, bias, path }: MappedRuntime,
        control: &Control,
        loaders: &Loaders,
    ) -> Option<Instance> {
        if !runtime.has_instances() {
            self.notices.extend(runtime.shortcoming().map(|it| format!("{} {it}", path.display())));
            return None;
        }
        let at_once = runtime.instance(bias, &|_, _| None);
        let mut start = |tries| {
            let runtime = runtime.clone();
            let read = move || reading(moment, |memory| runtime.instance(bias, memory));
            let load = loaders.start(Lane::Process(moment.pid), read);
            self.awaited = Some(load.id);
            Err(Recognition::Starting { load, tries })
        };
        let found = match (at_once, self.programs.remove(&program)) {
            (Some(instance), _) => Ok(instance),
            (None, Some(Recognition::Starting { load, tries })) => match load.take() {
                Some(found) => {
                    found.ok_or(Recognition::Failed { at: machine::now(), tries: tries + 1 })
                }
                None => {
                    self.awaited = Some(load.id);
                    Err(Recognition::Starting { load, tries })
                }
            },
            (None, Some(Recognition::Failed { at, tries }))
                if moment.time >= at + RETRY_AFTER && tries < MOST_TRIES =>
            {
                start(tries)
            }
            (None, Some(failed @ Recognition::Failed { .. })) => Err(failed),
            (None, _) => start(0),
        };
        let state = found
            .map(|instance| self.add(instance, moment.pid, control))
            .map_or_else(|it| it, Recognition::Done);
        self.programs.insert(program, state);
        self.instance_of(0, program)
    }

    fn add(&mut self, instance: Instance, pid: Pid, control: &Control) -> u32 {
        if self.known.len() >= 2 * abi::MAX_RUNTIMES as usize
            || matches!(instance, Instance::HotSpot(_))
        {
            self.forget_unused();
        }
        self.last_number += 1;
        self.known.insert(self.last_number, Known { instance, pid, last_used: machine::now() });
        control.expect_runtimes();
        self.last_number
    }

    /// A Python process may have ended while those forked from it run on, so only the least used ones go.
    fn forget_unused(&mut self) {
        let mut times = Vec::from_iter(self.known.values().map(|it| it.last_used));
        times.sort_unstable();
        let oldest_kept =
            times.into_iter().nth_back(abi::MAX_RUNTIMES as usize).unwrap_or_default();
        let long_ago = machine::now() - LINGER;
        self.known.retain(|_, it| match it.instance {
            Instance::Python(_) => it.last_used > oldest_kept,
            Instance::HotSpot(_) => it.last_used > long_ago || process::is_running(it.pid),
        });
        self.programs.retain(|_, state| match state {
            Recognition::Done(number) => self.known.contains_key(number),
            Recognition::Failed { at, .. } => *at > long_ago,
            Recognition::Starting { .. } => true,
        });
    }

    /// At a snapshot, after which the probes send each code object again.
    pub fn renew(&mut self) {
        self.codes.renew();
        self.forget_unused();
    }
}
