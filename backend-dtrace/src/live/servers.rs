//! PostgreSQL's wait events, which the script reads from the memory of a backend that goes to sleep.

use serde_json::{Value, json};
use xprof_core::Request;
use xprof_host::binary;
use xprof_script_capture::Reason;
use xprof_symbols::postgres::Server;

const PAGE_BYTES: u64 = 4096;
/// In place of a lock's address the script gives the event, and from this bit up the server's number.
const NUMBER_SHIFT: u32 = 48;
const MOST_SERVERS: usize = 16;

/// The executables of servers. The script numbers them from 1.
pub struct Servers(Vec<Server>);

/// The script knows a server by the size of its code.
fn pages(server: &Server) -> u64 {
    server.code.end.div_ceil(PAGE_BYTES) - server.code.start / PAGE_BYTES
}

/// From the first page of code to the pointer to the wait event.
fn distance(server: &Server) -> Option<i64> {
    Some(server.wait_event? + (server.code.start % PAGE_BYTES) as i64)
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
        let mut servers = Vec::from_iter(files.filter_map(|it| Server::recognise(&it.file)));
        servers.sort_by_key(|it| (pages(it), distance(it)));
        servers.dedup_by_key(|it| (pages(it), distance(it), it.version.clone()));
        let sizes = Vec::from_iter(servers.iter().map(pages));
        let is_distinct =
            |server: &Server| sizes.iter().filter(|&&it| it == pages(server)).count() == 1;
        servers.retain(|server| is_distinct(server) && distance(server).is_some());
        servers.truncate(MOST_SERVERS);
        Self(servers)
    }

    pub fn settings(&self) -> Value {
        self.0.iter().map(|it| json!({ "pages": pages(it), "distance": distance(it) })).collect()
    }

    /// Turns a wait event into the name of its lock, if it is for one.
    pub fn name_lock(&self, reason: &mut Reason) {
        let number = (reason.object >> NUMBER_SHIFT) as usize;
        let Some(server) = number.checked_sub(1).and_then(|at| self.0.get(at)) else { return };
        let event = std::mem::take(&mut reason.object) as u32;
        if let Some(event) = server.name_event(event, &|_, _| None, 0).filter(|it| it.is_lock) {
            reason.message = event.name;
        }
    }
}
