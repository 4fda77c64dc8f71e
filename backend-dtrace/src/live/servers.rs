//! PostgreSQL's wait events, which the script reads from the memory of a backend that goes to sleep.

use serde_json::{Value, json};
use xprof_core::Request;
use xprof_host::binary;
use xprof_runtimes::{Runtime, Watched};
use xprof_script_capture::Reason;
use xprof_symbols::runtime_with_state;

const PAGE_BYTES: u64 = 4096;
/// In place of a lock's address the script gives the event, and from this bit up the server's number.
const NUMBER_SHIFT: u32 = 48;
const MOST_SERVERS: usize = 16;

struct Server {
    runtime: Box<dyn Runtime>,
    /// The script knows a server by the size of its code.
    pages: u64,
    /// From the first page of code to the pointer to the wait event.
    distance: Option<i64>,
}

/// The executables of servers. The script numbers them from 1.
pub struct Servers(Vec<Server>);

impl Server {
    fn of(runtime: Box<dyn Runtime>) -> Option<Self> {
        let Watched { code, wait_event, .. } = runtime.watched()?.clone();
        let pages = code.end.div_ceil(PAGE_BYTES) - code.start / PAGE_BYTES;
        let distance = wait_event.map(|place| place + (code.start % PAGE_BYTES) as i64);
        Some(Self { runtime, pages, distance })
    }
}

impl Servers {
    /// Those that `--binary` names and those that are running, or else the one on PATH.
    pub fn find(request: &Request) -> Self {
        if !request.plan.locks().has_user() {
            return Self(Vec::new());
        }
        let usual =
            ["postgres", "postmaster"].map(|name| binary::of_processes_named(name.as_ref()));
        let files = request.target.binaries.iter().chain(usual.iter().flatten());
        let mut servers =
            Vec::from_iter(files.filter_map(|it| Server::of(runtime_with_state(&it.file)?)));
        servers.sort_by_key(|it| (it.pages, it.distance));
        servers.dedup_by_key(|it| (it.pages, it.runtime.watched().cloned()));
        let sizes = Vec::from_iter(servers.iter().map(|it| it.pages));
        let is_distinct = |pages| sizes.iter().filter(|&&it| it == pages).count() == 1;
        servers.retain(|server| is_distinct(server.pages) && server.distance.is_some());
        servers.truncate(MOST_SERVERS);
        Self(servers)
    }

    pub fn settings(&self) -> Value {
        self.0.iter().map(|it| json!({ "pages": it.pages, "distance": it.distance })).collect()
    }

    /// Turns a wait event into the name of its lock, if it is for one.
    pub fn name_lock(&self, reason: &mut Reason) {
        let number = (reason.object >> NUMBER_SHIFT) as usize;
        let Some(server) = number.checked_sub(1).and_then(|at| self.0.get(at)) else { return };
        let event = std::mem::take(&mut reason.object) as u32;
        if let Some(event) =
            server.runtime.name_event(event, &|_, _| None, 0).filter(|it| it.is_lock)
        {
            reason.message = event.name;
        }
    }
}
