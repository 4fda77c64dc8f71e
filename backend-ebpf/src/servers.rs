//! The PostgreSQL servers among the traced programs.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use xprof_core::{Binary, Detail, Plan};
use xprof_host::binary;
use xprof_host::loaders::{Lane, Load, LoadId, Loaders};
use xprof_runtimes::{Runtime, WaitEvent, Watched};
use xprof_symbols::runtime_with_state;

use crate::IndexMap;
use crate::abi::{self, cause_record, program_record};
use crate::control::Control;
use crate::process_memory::ProcessMemory;
use crate::sys::Table;

const MOST_EXAMINED: usize = 4096;
pub const LONGEST_QUERY: usize = abi::QUERY_BYTES as usize - 1;

/// The address of an executable's inode, and its stamp.
type Identity = (u64, u64);

struct Server {
    runtime: Arc<dyn Runtime>,
    /// Without what this trace has no use for.
    watched: Watched,
    stamp: u64,
}

enum Examined {
    /// The process had gone, or ran another program.
    Missed,
    Other,
    /// With the name of its file.
    Server(Box<dyn Runtime>, String),
}

pub struct Servers {
    table: Table<u64, abi::server>,
    wants_events: bool,
    wants_queries: bool,
    examined: HashSet<Identity>,
    /// Each with the thread that it is read from.
    examining: HashMap<Identity, (u64, Load<Examined>)>,
    /// By the address of the inode, oldest first.
    known: IndexMap<u64, Server>,
    /// By pid and number: extensions' numbers differ between clusters.
    events: HashMap<(u32, u32), Option<WaitEvent>>,
    notices: Vec<String>,
}

/// None if the process has gone, or runs another program. It may block.
pub fn open_program(record: &program_record) -> Option<Binary> {
    let is_same =
        |it: &Binary| it.file.metadata().is_ok_and(|it| it.ino() as u32 == record.inode_number);
    binary::open_running(record.tid as u32).filter(is_same)
}

fn examine(record: program_record) -> Examined {
    open_program(&record).map_or(Examined::Missed, |Binary { name, file }| {
        runtime_with_state(&file).map_or(Examined::Other, |it| Examined::Server(it, name))
    })
}

impl Servers {
    pub fn new(table: Table<u64, abi::server>, plan: &Plan, detail: Detail) -> Self {
        let (examined, examining, known, events, notices) = Default::default();
        let (wants_events, wants_queries) = (plan.times_waits(), detail.queries);
        Self { table, wants_events, wants_queries, examined, examining, known, events, notices }
    }

    /// If the program is a server, tells the probes where its state lies. Gives the load after which this
    /// must be called again, if there is one.
    pub fn on_program(
        &mut self,
        record: &program_record,
        control: &Control,
        loaders: &Loaders,
    ) -> Option<LoadId> {
        let identity = (record.inode, record.stamp);
        if !(self.wants_events || self.wants_queries) || self.examined.contains(&identity) {
            return None;
        }
        let record = *record;
        let start = || (record.tid, loaders.start(Lane::Files(None), move || examine(record)));
        let (tid, load) = self.examining.entry(identity).or_insert_with(start);
        let Some(examined) = load.take() else { return Some(load.id) };
        let was_own = *tid == record.tid;
        self.examining.remove(&identity);
        match examined {
            Examined::Missed if was_own => return None,
            Examined::Missed => return self.on_program(&record, control, loaders),
            Examined::Other => {}
            Examined::Server(server, name) => self.add(identity, server, &name, control),
        }
        self.examined.insert(identity);
        None
    }

    fn add(
        &mut self,
        (inode, stamp): Identity,
        runtime: Box<dyn Runtime>,
        name: &str,
        control: &Control,
    ) {
        let Some(mut watched) = runtime.watched().cloned() else { return };
        let shortcoming = runtime.shortcoming().filter(|_| self.wants_events);
        self.notices.extend(shortcoming.map(|words| format!("{name} {words}")));
        // Should the oldest still run, it is examined again when it next forks.
        if self.known.len() == abi::MAX_SERVERS as usize
            && let Some((oldest, Server { stamp, .. })) = self.known.shift_remove_index(0)
        {
            self.table.remove(&oldest);
            self.examined.remove(&(oldest, stamp));
        }
        watched.wait_event.take_if(|_| !self.wants_events);
        let (backend, awaited_lock) = watched.awaited_lock.unwrap_or_default();
        let places = abi::server {
            backend,
            awaited_lock,
            wait_event: watched.wait_event.unwrap_or(0),
            query: watched.query,
            stamp,
        };
        match self.table.insert(&inode, places) {
            Ok(()) => control.expect_servers(),
            Err(error) => {
                self.notices.push(format!("The waits of {name} have no PostgreSQL names: {error}."))
            }
        }
        self.known.insert(inode, Server { runtime: runtime.into(), watched, stamp });
    }

    /// The wait event and the statement of a cause. `query` is the text that came with it.
    /// What a sweep could not read is read now.
    pub fn state(
        &mut self,
        record: &cause_record,
        query: &[u8],
        process: &ProcessMemory,
    ) -> (Option<WaitEvent>, Option<String>) {
        let memory = &|address, length| process.read(address, length).ok();
        let (mut number, mut query) =
            (record.wait_event, query.split_last().map(|(_zero, text)| text.to_vec()));
        let Some(Server { runtime, watched, .. }) = self.known.get(&record.server) else {
            return (None, None);
        };
        if record.task != 0 {
            number = watched.read_wait_event(memory, record.code_start).unwrap_or(0);
            let read = || watched.read_query(memory, record.code_start, LONGEST_QUERY);
            query = self.wants_queries.then(read).flatten();
        }
        let name = || runtime.name_event(number, memory, record.code_start);
        let event = self.events.get(&(record.pid, number)).cloned().unwrap_or_else(name);
        if !process.is_lacking() {
            self.events.insert((record.pid, number), event.clone());
        }
        let shown = |text: Vec<u8>| {
            runtime.show_statement(&String::from_utf8_lossy(&text))
                + if text.len() < LONGEST_QUERY { "" } else { "…" }
        };
        (event, query.map(shown))
    }

    /// What the lock of a cause's event is on.
    pub fn locked(
        &self,
        record: &cause_record,
        event: &WaitEvent,
        process: &ProcessMemory,
    ) -> Option<String> {
        let (memory, tag) = (
            &|address, length| process.read(address, length).ok(),
            (record.task == 0).then_some(record.object),
        );
        self.known.get(&record.server)?.runtime.locked(event, tag, memory, record.code_start)
    }

    /// By the address of the executable's inode.
    pub fn runtimes(&self) -> HashMap<u64, Arc<dyn Runtime>> {
        self.known.iter().map(|(&inode, server)| (inode, server.runtime.clone())).collect()
    }

    pub fn notices(&self) -> Vec<String> {
        let none = "No PostgreSQL server was traced, so there are no queries to group by.";
        let none = (self.wants_queries && self.known.is_empty()).then(|| none.into());
        self.notices.iter().cloned().chain(none).collect()
    }

    /// Forgets what can be found out again.
    pub fn renew(&mut self) {
        self.events.clear();
        if self.examined.len() > MOST_EXAMINED {
            self.examined.retain(|(inode, _)| self.known.contains_key(inode));
        }
    }
}
