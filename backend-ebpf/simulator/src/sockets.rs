//! Listening sockets and their accept queues. Each event passes the kernel's functions and the
//! tracepoints of its system call, so that it serves every set of hooks.

use std::collections::VecDeque;

use crate::calls::Call;
use crate::ffi::{self, SocketFacts};
use crate::machine::{Machine, Task};

const ESTABLISHED: u64 = 1;
const SYN_RECV: u64 = 3;
const CLOSE: u64 = 7;
const LISTEN: u64 = 10;
const BACKLOG: u64 = 128;
const SET_STATE: &str = "tp_btf/inet_sock_set_state";

#[derive(Clone, Copy, Debug)]
pub struct Listener(usize);

/// A socket's position among the machine's is also its descriptor.
pub struct Socket {
    pub address: u64,
    pub facts: SocketFacts,
    /// The thread whose process has it open.
    holder: Option<Task>,
    queue: VecDeque<usize>,
}

impl Machine {
    fn new_socket(&mut self, facts: SocketFacts) -> usize {
        let (address, fd) = (self.allocate(ffi::SOCKET_BYTES), self.sockets.len());
        let facts = SocketFacts { inode_number: fd as u64 + 1, ..facts };
        self.sockets.push(Socket { address, facts, holder: None, queue: VecDeque::new() });
        fd
    }

    fn set_open(&mut self, task: Task, fd: usize, is_open: bool) {
        let socket = &mut self.sockets[fd];
        socket.holder = is_open.then_some(task);
        socket.facts.has_file |= is_open;
        let file = if is_open { socket.address + ffi::FILE_OFFSET } else { 0 };
        // SAFETY: the process was allocated with the C's size.
        unsafe { ffi::set_descriptor(self.thread(task).facts.process, fd as u64, file) };
    }

    pub(crate) fn files_of(&self, task: Task) -> Vec<u64> {
        let held = self.sockets.iter().filter(|socket| socket.holder == Some(task));
        held.map(|socket| socket.address + ffi::FILE_OFFSET).collect()
    }

    /// Changes the listener's queue, and links its connections anew.
    fn change_queue<T>(
        &mut self,
        listener: usize,
        change: impl FnOnce(&mut VecDeque<usize>) -> T,
    ) -> T {
        let result = change(&mut self.sockets[listener].queue);
        let queue = self.sockets[listener].queue.clone();
        self.sockets[listener].facts.depth = queue.len() as u64;
        let mut next = 0;
        for &fd in queue.iter().rev().chain([&listener]) {
            self.sockets[fd].facts.next = next;
            next = self.sockets[fd].address;
        }
        result
    }

    /// Listens on a TCP port, or without one on a unix socket.
    pub fn listen(&mut self, task: Task, port: Option<u16>) -> Listener {
        let port = port.unwrap_or(0).into();
        let fd = self.new_socket(SocketFacts {
            state: CLOSE,
            port,
            backlog: BACKLOG,
            ..Default::default()
        });
        let address = self.sockets[fd].address;
        self.set_open(task, fd, true);
        self.enter(task, "listen", Call::Listen(fd as u64));
        self.sockets[fd].facts.state = LISTEN;
        match port {
            0 => self.fire("fexit/unix_listen", task, &[address + ffi::SOCKET_OFFSET]),
            _ => self.fire("fexit/inet_csk_listen_start", task, &[address]),
        }
        self.end_call(task, "sys_exit_listen", 0);
        Listener(fd)
    }

    /// A connection joins the queue.
    pub fn connect(&mut self, client: Task, Listener(listener): Listener) -> &mut Self {
        let Socket { address, facts: SocketFacts { port, .. }, .. } = self.sockets[listener];
        let facts = SocketFacts { listener: address, port, state: LISTEN, ..Default::default() };
        let connection = self.new_socket(facts);
        match port {
            0 => self.connect_unix(client, listener, connection),
            _ => self.finish_handshake(client, listener, connection),
        }
        self
    }

    fn set_tcp_state(&mut self, current: Task, fd: usize, state: u64) {
        let Socket { address, facts, .. } = &self.sockets[fd];
        self.fire(SET_STATE, current, &[*address, facts.state, state]);
        self.sockets[fd].facts.state = state;
    }

    fn finish_handshake(&mut self, client: Task, listener: usize, connection: usize) {
        self.set_tcp_state(client, connection, SYN_RECV);
        self.change_queue(listener, |queue| queue.push_back(connection));
        self.sockets[connection].facts.established_us = self.now() / 1000;
        self.set_tcp_state(client, connection, ESTABLISHED);
    }

    fn connect_unix(&mut self, client: Task, listener: usize, connection: usize) {
        let own = self.new_socket(SocketFacts { state: CLOSE, ..Default::default() });
        let socks = [own, listener, connection].map(|fd| self.sockets[fd].address);
        let socket = [socks[0] + ffi::SOCKET_OFFSET];
        self.sockets[connection].facts.state = CLOSE;
        self.set_open(client, own, true);
        self.enter(client, "connect", Call::Connect(own as u64));
        self.fire("fentry/unix_stream_connect", client, &socket);
        self.fire("fexit/security_unix_stream_connect", client, &socks);
        for (fd, peer) in [(own, socks[2]), (connection, socks[0])] {
            (self.sockets[fd].facts.state, self.sockets[fd].facts.peer) = (ESTABLISHED, peer);
        }
        self.change_queue(listener, |queue| queue.push_back(connection));
        self.fire("fexit/unix_stream_connect", client, &socket);
        self.end_call(client, "sys_exit_connect", 0);
    }

    /// The thread takes the oldest connection of the queue.
    #[track_caller]
    pub fn accept(
        &mut self,
        task: Task,
        function: &'static str,
        Listener(listener): Listener,
    ) -> &mut Self {
        self.enter(task, function, Call::Accept(listener as u64));
        let connection =
            self.change_queue(listener, VecDeque::pop_front).expect("the queue is empty");
        self.set_open(task, connection, true);
        self.fire("fentry/security_sock_graft", task, &[self.sockets[connection].address]);
        self.end_call(task, "sys_exit_accept", connection as u64);
        self
    }

    /// The listener closes, and drops the connections that are still queued.
    pub fn close(&mut self, task: Task, Listener(listener): Listener) -> &mut Self {
        self.set_open(task, listener, false);
        let is_unix = self.sockets[listener].facts.port == 0;
        if is_unix {
            self.sockets[listener].facts.state = CLOSE;
        } else {
            self.set_tcp_state(task, listener, CLOSE);
        }
        while let Some(connection) = self.change_queue(listener, VecDeque::pop_front) {
            if is_unix {
                let packet = self.sockets[connection].address + ffi::PACKET_OFFSET;
                self.fire("tp_btf/kfree_skb", task, &[packet]);
            } else {
                self.set_tcp_state(task, connection, CLOSE);
            }
        }
        self
    }
}
