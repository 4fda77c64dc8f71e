//! The titles of processes. The probes send the command lines of those that run, and a loader reads the others'.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use xprof_core::{Nanos, Pid, Thread};
use xprof_host::loaders::{Lane, Loaders};
use xprof_host::process;
use xprof_names::title;

use crate::Ids;

/// A process under one name.
#[derive(Clone, Copy)]
pub struct Named<'a>(pub Pid, pub Nanos, pub &'a str);

impl<'a> Named<'a> {
    pub fn of(thread: &'a Thread) -> Self {
        Self(thread.pid, thread.process_start, &thread.process)
    }

    pub fn id(self) -> u64 {
        FixedState::default().hash_one((self.0, self.1, self.2))
    }
}

#[derive(Default)]
pub struct Titles {
    known: HashMap<u64, Slot>,
    /// Those that have come since the last snapshot.
    fresh: Ids,
}

/// None until it has been read. A loader fills it in, whichever snapshots share it by then.
#[derive(Clone, Default)]
struct Slot(Arc<Mutex<Option<String>>>);

impl Slot {
    fn text(&self) -> MutexGuard<'_, Option<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Titles {
    fn slot(&mut self, process: Named) -> &Slot {
        self.fresh.insert(process.id());
        self.known.entry(process.id()).or_default()
    }

    pub fn insert(&mut self, process: Named, command_line: &[u8]) {
        *self.slot(process).text() = Some(title(process.2, command_line));
    }

    /// For a process that may never run a probe.
    pub fn learn(&mut self, process @ Named(pid, _, name): Named, loaders: &Loaders) {
        if self.known.contains_key(&process.id()) {
            return;
        }
        let (slot, name) = (self.slot(process).clone(), name.to_owned());
        loaders.start(Lane::Process(pid), move || {
            if let Some(words) = process::command_line(pid, &name) {
                slot.text().get_or_insert_with(|| title(&name, &words));
            }
        });
    }

    /// Empty if there is none.
    pub fn get(&self, process: Named) -> String {
        self.known.get(&process.id()).and_then(|slot| slot.text().clone()).unwrap_or_default()
    }

    /// What is left after a snapshot: those that are fresh or `held`.
    pub fn renewed(&self, held: &Ids) -> Self {
        let kept = self.known.iter().filter(|(id, _)| held.contains(id) || self.fresh.contains(id));
        Self { known: kept.map(|(&id, slot)| (id, slot.clone())).collect(), fresh: Ids::default() }
    }
}
