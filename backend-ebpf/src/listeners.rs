//! What is known of each listening socket, and of each accept as it is reported.

use std::collections::{BTreeMap, HashMap, HashSet};

use xprof_core::{Accept, Nanos, Plan, Request};
use xprof_host::machine;

use crate::Ids;
use crate::abi::{self, accept_record, listener_record, queue_state};
use crate::addresses::{SocketFile, UNIX, file_name, is_at_path, name, unix_address};
use crate::glossary::Account;
use crate::ledger::Ledger;
use crate::threads::Threads;

/// Overflows are counted under this many different names.
const MOST_FULL_QUEUES: usize = 1024;

#[derive(Clone, Default)]
pub struct Socket {
    pub name: String,
    pub is_wanted: bool,
    /// The greatest depth, and the backlog at that time.
    pub peak: (u64, Option<u64>),
    /// The ids of the threads that have accepted from it.
    pub acceptors: HashSet<u64>,
    pub drops: u64,
    first_drops: Option<u32>,
    backlog: Option<u64>,
    was_full: bool,
    was_gone: bool,
    /// When it was last emptied without accepting, and how many connections it held then.
    unaccepted: (u64, u64),
    /// Of a unix socket.
    address: Option<listener_record>,
}

impl Socket {
    fn observe(&mut self, queue: &queue_state) {
        if queue.is_known != 0 {
            self.backlog = Some(queue.backlog.into());
            self.reach(0);
            let first = *self.first_drops.get_or_insert(queue.drops);
            self.drops = self.drops.max(queue.drops.saturating_sub(first).into());
        }
    }

    fn reach(&mut self, depth: u64) {
        self.peak = self.peak.max((depth, self.backlog));
        self.was_full |= self.backlog.is_some_and(|backlog| depth > backlog);
    }

    fn see_leave(&mut self, record: &accept_record, is_accepted: bool) {
        self.observe(&record.queue);
        if is_accepted {
            self.acceptors.insert(abi::thread_id(record.key.thread));
            // The queue holds one more than its backlog. Another may have joined it already.
            self.reach(u64::from(record.queue.depth.min(record.queue.backlog)) + 1);
            return;
        }
        // A TCP socket can be shut down and listen again.
        let is_same_queue = self.address.is_some() || self.unaccepted.0 == record.end;
        self.unaccepted = (record.end, if is_same_queue { self.unaccepted.1 + 1 } else { 1 });
        self.reach(self.unaccepted.1);
    }
}

#[derive(Default)]
pub struct Listeners {
    pub sockets: BTreeMap<u64, Socket>,
    pub window_start: Nanos,
    /// Accepts that have not been handed on. None unless they are asked for.
    pub events: Option<Vec<Accept>>,
    /// How often a unix connect found a queue full, by the name that it gave.
    full_queues: HashMap<String, u64>,
    wanted_path: Option<String>,
    min: Nanos,
}

impl Listeners {
    pub fn new(request: &Request) -> Self {
        let wanted_path = match &request.plan {
            Plan::AcceptLatency { path, .. } => path.clone(),
            _ => None,
        };
        let events = request.events.then(Vec::new);
        Self { wanted_path, events, min: request.plan.min(), ..Self::default() }
    }

    /// For naming on another thread. Unless it `has_figures`, it has only the sockets' names.
    pub fn snapshot(&self, has_figures: bool) -> Self {
        let bare = |it: &Socket| Socket {
            name: it.name.clone(),
            is_wanted: it.is_wanted,
            ..Socket::default()
        };
        let copy = |(&id, socket): (&u64, &Socket)| {
            (id, if has_figures { socket.clone() } else { bare(socket) })
        };
        let full_queues = if has_figures { self.full_queues.clone() } else { HashMap::new() };
        Self { sockets: self.sockets.iter().map(copy).collect(), full_queues, ..Self::default() }
    }

    /// Starts the counts afresh, for the sockets that are `held` or were at the seam before.
    pub fn renew(&mut self, held: &Ids) {
        self.full_queues.clear();
        self.sockets.retain(|id, socket| {
            !std::mem::replace(&mut socket.was_gone, !held.contains(id)) || !socket.was_gone
        });
        for socket in self.sockets.values_mut() {
            let drops = std::mem::take(&mut socket.drops) as u32;
            socket.first_drops = socket.first_drops.map(|first| first.wrapping_add(drops));
            socket.peak = (0, socket.backlog);
            socket.acceptors.clear();
        }
    }

    /// The probes have chosen by family and port already.
    pub fn add_socket(&mut self, record: &listener_record) {
        let is_unix = u32::from(record.family) == abi::AF_UNIX;
        let socket = self.sockets.entry(record.id).or_insert_with(|| Socket {
            name: name(record),
            is_wanted: !is_unix
                || self.wanted_path.as_ref().is_none_or(|path| is_at_path(record, path)),
            address: is_unix.then_some(*record),
            ..Socket::default()
        });
        socket.observe(&record.queue);
    }

    pub fn add_full_queue(&mut self, address: &[u8]) {
        let address = unix_address(address);
        if self.full_queues.len() < MOST_FULL_QUEUES || self.full_queues.contains_key(&address) {
            *self.full_queues.entry(address).or_default() += 1;
        }
    }

    /// The listener that a client meant by `address`. If that is not its name and leads to no file
    /// from here, it can only be guessed by its last part.
    fn meant_by(&self, address: &str) -> Option<&Socket> {
        let all = || self.sockets.values().filter_map(|socket| Some((socket, socket.address?)));
        let name = UNIX.to_owned() + address;
        if let Some((socket, _)) = all().find(|(socket, _)| socket.name == name) {
            return Some(socket);
        }
        if address.starts_with('/')
            && let Some(file) = SocketFile::at(address)
        {
            return all().find(|(_, record)| file.is_of(record)).map(|found| found.0);
        }
        let mut alike = all().filter(|(socket, record)| {
            socket.was_full && file_name(&unix_address(&record.address)) == file_name(address)
        });
        alike
            .next()
            .map(|found| found.0)
            .filter(|first| alike.all(|other| other.0.name == first.name))
    }

    /// The names of unix listeners, each with a number of connects that found no room.
    pub fn overflows(&self) -> Vec<(&str, u64)> {
        let named =
            |(address, &count): (&String, &u64)| Some((&*self.meant_by(address)?.name, count));
        self.full_queues.iter().filter_map(named).collect()
    }

    pub fn add_connection(
        &mut self,
        record: &accept_record,
        account: Account,
        threads: &Threads,
        ledger: &mut Ledger,
    ) {
        let is_accepted = !abi::is_unaccepted(account.state);
        let mut name = "?";
        if let Some(socket) = self.sockets.get_mut(&account.listener) {
            if !socket.is_wanted {
                return;
            }
            socket.see_leave(record, is_accepted);
            name = &socket.name;
        }
        let (start, end) = (Nanos(record.since).max(self.window_start), Nanos(record.end));
        let latency = Some(end - start).filter(|_| account.state != abi::STATE_ARRIVED_UNSEEN);
        if !ledger.add_connection(account, start, latency, self.min) || !is_accepted {
            return;
        }
        if let Some((events, thread)) = self.events.as_mut().zip(threads.get(account.thread)) {
            events.push(Accept {
                time_unix_us: machine::unix_time(end).0 / 1000,
                process: thread.process.clone(),
                pid: thread.pid,
                tid: thread.tid,
                latency_ns: latency,
                listener: name.into(),
                queued_before_start: abi::is_old(account.state),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;
    use crate::addresses::tests::record;

    fn listening_at(paths: &[&str]) -> Listeners {
        let mut listeners = Listeners::default();
        for (id, path) in (1..).zip(paths) {
            listeners.add_socket(&listener_record { id, ..record(abi::AF_UNIX, path.as_bytes()) });
        }
        listeners
    }

    #[test]
    fn an_overflow_goes_to_the_listener_that_the_client_meant_or_to_none() {
        let mut listeners = listening_at(&["/none/a.sock", "/gone/a.sock", "/none/null"]);
        let fill =
            |listeners: &mut Listeners, id| listeners.sockets.get_mut(&id).unwrap().was_full = true;
        let meant = |listeners: &Listeners, address| {
            listeners.meant_by(address).map(|socket| socket.name.clone())
        };
        assert_eq!(meant(&listeners, "a.sock"), None);
        fill(&mut listeners, 1);
        assert_eq!(meant(&listeners, "/gone/a.sock").unwrap(), "unix:/gone/a.sock");
        assert_eq!(meant(&listeners, "a.sock").unwrap(), "unix:/none/a.sock");
        fill(&mut listeners, 2);
        fill(&mut listeners, 3);
        assert_eq!([meant(&listeners, "a.sock"), meant(&listeners, "/dev/null")], [None, None]);
    }

    #[test]
    fn a_closed_listener_is_known_for_one_more_interval() {
        let mut listeners = listening_at(&["/a", "/b"]);
        let left = [(); 2].map(|()| {
            listeners.renew(&Ids::from_iter([1]));
            listeners.sockets.len()
        });
        assert_eq!(left, [2, 1]);
    }

    #[test]
    fn the_peak_is_that_of_one_moment() {
        let mut socket = Socket { backlog: Some(4), ..Socket::default() };
        for end in [10, 10, 20, 20, 20, 30] {
            socket.see_leave(&accept_record { end, ..Zeroable::zeroed() }, false);
        }
        assert_eq!((socket.peak, socket.was_full), ((3, Some(4)), false));
    }
}
