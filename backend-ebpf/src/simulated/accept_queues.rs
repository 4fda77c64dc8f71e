//! Connections in accept queues, for TCP and unix sockets under each set of hooks. TCP's own stamp
//! counts microseconds, so the times here are whole microseconds.

use xprof_core::Request;
use xprof_simulator::{Listener, Machine, Task};

use super::requests::{Options, accept_latency};
use super::trace::Trace;
use crate::queue_hooks::{ALL_CALLS, FUNCTIONS, Hook, OWN_CALLS};

const PORT: u16 = 8080;
const ALL_HOOKS: [&[Hook]; 3] = [&FUNCTIONS, &OWN_CALLS, &ALL_CALLS];

struct Server {
    trace: Trace,
    server: Task,
    client: Task,
    listener: Listener,
    /// The listener's name in a report.
    name: &'static str,
}

impl Server {
    /// Only the server is traced. The window opens at 10 µs, with `queued` connections waiting.
    fn new(request: Request, hooks: &[Hook], port: Option<u16>, queued: usize) -> Self {
        let mut machine = Machine::default();
        let [server, client] = ["server", "client"].map(|name| machine.spawn(name));
        let listener = machine.listen(server, port);
        (0..queued).for_each(|_| _ = machine.at(2000).connect(client, listener));
        let request = request.pid(machine.pid(server));
        let mut trace = Trace::attach(machine, request);
        trace.watch_queues(hooks);
        let mut trace = trace.arm();
        trace.open_at(10_000);
        let name = if port.is_some() { "tcp:127.0.0.1:8080" } else { "unix:/simulated" };
        Self { trace, server, client, listener, name }
    }

    fn connect_at(&mut self, time: u64) {
        self.trace.at(time).connect(self.client, self.listener);
    }

    fn accept_at(&mut self, time: u64) {
        self.trace.at(time).accept(self.server, "take", self.listener);
    }

    /// Ends the window at 100 µs. The rows' names lack the thread and the listener.
    #[track_caller]
    fn assert_rows(self, rows: &[(&str, u64, u64)]) {
        let names =
            Vec::from_iter(rows.iter().map(|row| format!("server;{} {}", row.0, self.name)));
        let rows = names.iter().zip(rows).map(|(name, row)| (name.as_str(), row.1, row.2));
        self.trace.end_at(100_000).assert_rows(&Vec::from_iter(rows));
    }
}

/// A server of each family, under each set of hooks.
fn servers(request: fn() -> Request, queued: usize) -> impl Iterator<Item = Server> {
    let cases = ALL_HOOKS.into_iter().flat_map(|hooks| [(hooks, Some(PORT)), (hooks, None)]);
    cases.map(move |(hooks, port)| Server::new(request(), hooks, port, queued))
}

fn any_port() -> Request {
    accept_latency(None)
}

#[test]
fn each_connection_is_timed_from_its_arrival_to_its_accept() {
    for mut server in servers(any_port, 0) {
        server.connect_at(20_000);
        server.connect_at(21_000);
        server.accept_at(25_000);
        server.accept_at(41_000);
        server.assert_rows(&[("take;accepted", 2, 25_000)]);
    }
}

#[test]
fn a_connection_that_is_older_than_the_window_is_clipped() {
    for mut server in servers(any_port, 2) {
        server.accept_at(13_000);
        server.assert_rows(&[
            ("take;accepted old", 1, 3000),
            ("[no stack];unaccepted old", 1, 90_000),
        ]);
    }
}

#[test]
fn what_is_queued_at_the_end_is_clipped_and_later_arrivals_are_left_out() {
    for mut server in servers(|| any_port().duration(50_000), 0) {
        server.connect_at(40_000);
        server.connect_at(55_000);
        server.connect_at(70_000);
        server.accept_at(80_000);
        server.assert_rows(&[("[no stack];unaccepted", 2, 25_000)]);
    }
}

#[test]
fn a_listener_that_closes_ends_the_waits_in_its_queue() {
    for mut server in servers(any_port, 0) {
        server.connect_at(20_000);
        server.connect_at(26_000);
        server.trace.at(30_000).close(server.server, server.listener);
        server.assert_rows(&[("[no stack];unaccepted", 2, 14_000)]);
    }
}

#[test]
fn a_listener_that_opens_inside_the_window_is_watched() {
    for mut server in servers(any_port, 0) {
        let port = server.name.starts_with("tcp").then_some(PORT);
        server.listener = server.trace.at(15_000).listen(server.server, port);
        server.connect_at(90_000);
        server.assert_rows(&[("[no stack];unaccepted", 1, 10_000)]);
    }
}

#[test]
fn a_full_ring_loses_no_accept() {
    for mut server in servers(any_port, 0) {
        // The first two make the stack known.
        for (arrival, sixteenths) in [(20_000, 0), (30_000, 0), (40_000, 16), (50_000, 16)] {
            server.trace.machine.clog_ring(sixteenths);
            server.connect_at(arrival);
            server.accept_at(arrival + 3000);
        }
        server.assert_rows(&[("take;accepted", 4, 12_000)]);
    }
}

#[test]
fn a_connection_belongs_to_the_interval_of_its_accept() {
    for mut server in servers(|| any_port().in_intervals(), 0) {
        server.trace.plan_seam(50_000);
        server.connect_at(20_000);
        server.connect_at(30_000);
        server.accept_at(49_000);
        server.accept_at(51_000);
        let first = format!("server;take;accepted {}", server.name);
        server.trace.cut_at(52_000).assert_rows(&[(&first, 1, 29_000)]);
        server.assert_rows(&[("take;accepted", 1, 21_000)]);
    }
}

#[test]
fn other_ports_and_other_processes_are_left_out() {
    let mut server = Server::new(accept_latency(Some(PORT)), &FUNCTIONS, Some(PORT), 0);
    for (holder, port) in [(server.server, PORT + 1), (server.client, PORT)] {
        let other = server.trace.after(1000).listen(holder, Some(port));
        server.trace.after(1000).connect(server.client, other).connect(server.client, other);
        server.trace.after(1000).accept(holder, "other", other);
    }
    server.connect_at(20_000);
    server.accept_at(22_000);
    server.assert_rows(&[("take;accepted", 1, 2000)]);
}

/// One connection is accepted. The other stays until the listener closes, or until the window does.
#[test]
fn a_tcp_handshake_whose_probe_was_skipped_is_timed_by_its_socket() {
    for (hooks, closes) in ALL_HOOKS.into_iter().flat_map(|hooks| [(hooks, true), (hooks, false)]) {
        let mut server = Server::new(any_port(), hooks, Some(PORT), 0);
        for arrival in [20_000, 30_000] {
            server.trace.machine.skip("xprof_tcp_state");
            server.connect_at(arrival);
        }
        server.accept_at(37_000);
        if closes {
            server.trace.at(50_000).close(server.server, server.listener);
        }
        let left = if closes { 20_000 } else { 70_000 };
        server.assert_rows(&[("take;accepted", 1, 17_000), ("[no stack];unaccepted", 1, left)]);
    }
}

#[test]
fn a_unix_connection_whose_arrival_was_missed_is_only_counted() {
    let mut server = Server::new(any_port(), &FUNCTIONS, None, 0);
    server.trace.machine.skip("xprof_unix_arrival");
    server.connect_at(20_000);
    server.accept_at(37_000);
    server.assert_rows(&[("take;arrived unseen", 1, 0)]);
}
