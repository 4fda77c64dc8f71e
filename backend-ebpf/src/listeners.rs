//! What is known of each listening socket, and of each accept as it is reported.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use xprof_core::{Accept, Nanos, Plan, Request};
use xprof_host::machine;

use crate::abi::{self, accept_record, listener_record, queue_state};
use crate::glossary::Account;
use crate::ledger::Ledger;
use crate::threads::Threads;

const UNIX: &str = "unix:";
/// Of a device number inside the kernel.
const MINOR_BITS: u32 = 20;

#[derive(Default)]
pub struct Socket {
    pub name: String,
    pub is_wanted: bool,
    pub peak_depth: u64,
    pub backlog: Option<u64>,
    /// The ids of the threads that have accepted from it.
    pub acceptors: HashSet<u64>,
    first_drops: Option<u32>,
    pub drops: u64,
}

impl Socket {
    fn observe(&mut self, queue: &queue_state) {
        if queue.is_known != 0 {
            self.backlog = Some(queue.backlog.into());
            let first = *self.first_drops.get_or_insert(queue.drops);
            self.drops = self.drops.max(queue.drops.saturating_sub(first).into());
        }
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
    /// The last parts of the unix sockets' names.
    file_names: HashSet<String>,
    wanted_path: Option<String>,
    min: Nanos,
}

/// An abstract name starts with a zero byte, and may hold more. `ss` shows them as `@` too.
fn unix_address(bytes: &[u8]) -> String {
    if bytes.first() != Some(&0) {
        return abi::text(bytes);
    }
    let length = bytes.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 1);
    String::from_utf8_lossy(&bytes[..length]).replace('\0', "@")
}

fn file_name(address: &str) -> &str {
    address.rsplit('/').next().filter(|_| !address.starts_with('@')).unwrap_or(address)
}

fn name(record: &listener_record) -> String {
    let (address, port) = (&mut &record.address[..], record.port);
    let host = match record.family.into() {
        abi::AF_INET => abi::take::<[u8; 4]>(address).map(|ip| Ipv4Addr::from(ip).to_string()),
        abi::AF_INET6 => {
            abi::take::<[u8; 16]>(address).map(|ip| format!("[{}]", Ipv6Addr::from(ip)))
        }
        _ => None,
    };
    host.map_or_else(
        || UNIX.to_owned() + &unix_address(address),
        |host| format!("tcp:{host}:{port}"),
    )
}

/// Whether `wanted` is the name that the socket was bound to, or another way to its file.
fn is_at_path(record: &listener_record, wanted: &str) -> bool {
    let bound = unix_address(&record.address);
    let device = libc::makedev(
        record.file_device as u32 >> MINOR_BITS,
        record.file_device as u32 % (1 << MINOR_BITS),
    );
    // On overlayfs and btrfs the device that stat(2) gives is not the kernel's.
    let has_same_name =
        || std::fs::canonicalize(wanted).is_ok_and(|path| path.ends_with(file_name(&bound)));
    let is_same_file = |file: std::fs::Metadata| {
        file.ino() == record.file_inode && (file.dev() == device || has_same_name())
    };
    bound == wanted
        || std::path::absolute(wanted).is_ok_and(|wanted| wanted == Path::new(&bound))
        || std::fs::metadata(wanted).is_ok_and(is_same_file)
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

    /// The probes have chosen by family and port already.
    pub fn add_socket(&mut self, record: &listener_record) {
        let is_unix = u32::from(record.family) == abi::AF_UNIX;
        let socket = self.sockets.entry(record.id).or_insert_with(|| Socket {
            name: name(record),
            is_wanted: !is_unix
                || self.wanted_path.as_ref().is_none_or(|path| is_at_path(record, path)),
            ..Socket::default()
        });
        socket.observe(&record.queue);
        self.file_names.extend(socket.name.strip_prefix(UNIX).map(|name| file_name(name).into()));
    }

    pub fn add_full_queue(&mut self, address: &[u8]) {
        let address = unix_address(address);
        if self.file_names.contains(file_name(&address)) {
            *self.full_queues.entry(address).or_default() += 1;
        }
    }

    /// Gives each count to the full listener of that name. A client may spell the folder
    /// differently, so failing that it goes to the only full one with that file name.
    pub fn overflows<'a>(&self, full: &[&'a str]) -> Vec<(&'a str, u64)> {
        let find = |(address, &count): (&String, &u64)| {
            let with = |test: &dyn Fn(&str) -> bool| -> Vec<&'a str> {
                let passes = |name: &&str| name.strip_prefix(UNIX).is_some_and(test);
                full.iter().copied().filter(passes).collect()
            };
            let exact = with(&|name| name == address);
            let alike = with(&|name| file_name(name) == file_name(address));
            exact.first().or(alike.first().filter(|_| alike.len() == 1)).map(|&name| (name, count))
        };
        self.full_queues.iter().filter_map(find).collect()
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
            socket.observe(&record.queue);
            if is_accepted {
                // The queue holds one more than its backlog. Another may have joined it already.
                let depth = u64::from(record.queue.depth.min(record.queue.backlog)) + 1;
                socket.peak_depth = socket.peak_depth.max(depth);
                socket.acceptors.insert(account.thread);
            }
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

    fn record(family: u32, address: &[u8]) -> listener_record {
        let mut record = listener_record { family: family as u16, port: 80, ..Zeroable::zeroed() };
        record.address[..address.len()].copy_from_slice(address);
        record
    }

    #[test]
    fn addresses_are_spelt_as_ss_does() {
        for (family, address, expected) in [
            (abi::AF_INET, &[10, 0, 0, 1][..], "tcp:10.0.0.1:80"),
            (abi::AF_INET6, &Ipv6Addr::LOCALHOST.octets(), "tcp:[::1]:80"),
            (abi::AF_UNIX, b"/run/a\0junk", "unix:/run/a"),
            (abi::AF_UNIX, b"\0a\0b", "unix:@a@b"),
            (abi::AF_UNIX, b"", "unix:@"),
        ] {
            assert_eq!(name(&record(family, address)), expected);
        }
    }

    #[test]
    fn an_equal_inode_number_alone_is_not_the_same_file() {
        let file_inode = std::fs::metadata("Cargo.toml").unwrap().ino();
        let bound = |path| listener_record { file_inode, ..record(abi::AF_UNIX, path) };
        assert!(is_at_path(&bound(b"/elsewhere/Cargo.toml"), "Cargo.toml"));
        assert!(!is_at_path(&bound(b"/elsewhere/other"), "Cargo.toml"));
    }

    #[test]
    fn an_overflow_goes_to_one_full_listener_or_to_none() {
        let mut listeners = Listeners::default();
        listeners.add_socket(&record(abi::AF_UNIX, b"/run/a.sock"));
        listeners.add_full_queue(b"/var/run/a.sock");
        listeners.add_full_queue(b"/run/b.sock");
        assert_eq!(listeners.overflows(&["unix:/run/a.sock"]), [("unix:/run/a.sock", 1)]);
        assert_eq!(listeners.overflows(&["unix:/run/a.sock", "unix:/tmp/a.sock"]), []);
        assert_eq!(
            listeners.overflows(&["unix:/run/a.sock", "unix:/var/run/a.sock"]),
            [("unix:/var/run/a.sock", 1)]
        );
    }
}
