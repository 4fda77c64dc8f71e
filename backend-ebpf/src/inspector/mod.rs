//! Finds out who waits for whom, on a thread of its own, since that takes the targets' memory.
//!
//! A *look* lists the waiting threads, reads who may end each wait, and follows those in turn, also out of the
//! target. Then it lists them again. A thread that has not run in between was waiting all along, so a cycle
//! of such threads is a true deadlock, though nothing was stopped.

mod look;
mod owners;
mod sight;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

pub use sight::Eyes;
use xprof_analysis::Blocked;
use xprof_core::{Nanos, Pid, Tid};
use xprof_host::machine;
use xprof_runtimes::{Activity, Instance, Runtime};

use crate::abi::{self, sighting};
use crate::glossary::Party;

pub struct Order {
    /// Otherwise only the waits that have lasted since the look before are examined.
    pub examines_all: bool,
    /// By the address of the executable's inode.
    pub servers: HashMap<u64, Arc<dyn Runtime>>,
    /// By their numbers.
    pub instances: HashMap<u32, Instance>,
    pub wants_statements: bool,
}

/// A backend's wait for one of its server's locks.
#[derive(Clone)]
pub struct ServerWait {
    /// The key that the probes have for its history.
    pub history: u64,
    pub wanted: String,
}

#[derive(Default)]
pub struct Look {
    pub waits: BTreeMap<Tid, Blocked>,
    /// The waiters and those that they wait for, each with the time since which it has not run.
    pub threads: HashMap<Tid, (sighting, Nanos)>,
    pub server_waits: HashMap<Tid, ServerWait>,
    /// They run every few milliseconds, and are still in the same wait.
    pub gil_waiters: HashSet<Tid>,
    /// Of the backends that block others.
    pub activities: HashMap<Tid, Activity>,
    /// The CPU time that it took.
    pub cost: Nanos,
}

impl Look {
    pub fn party(&self, tid: Tid) -> Party {
        let seen = &self.threads[&tid].0;
        Party {
            pid: Pid(seen.pid),
            start: Nanos(seen.process_start_time),
            process: abi::text(&seen.process),
            thread: Some((tid, abi::text(&seen.name))),
            activity: self.activities.get(&tid).cloned(),
        }
    }

    /// The holder of the thread's lock. For a backend that is the one at the head of the queue.
    pub fn holder_for(&self, waiter: Tid) -> Option<Tid> {
        let next = |tid: &Tid| Some(self.waits.get(tid).filter(|wait| wait.is_lock)?.behind[0]);
        let further = |tid: &Tid| next(tid).filter(|_| self.server_waits.contains_key(tid));
        std::iter::successors(next(&waiter), further).take(self.waits.len()).last()
    }
}

pub struct Inspector {
    orders: Sender<Order>,
    looks: Receiver<io::Result<Look>>,
    /// Looks that have been ordered and not yet received.
    pub awaited: usize,
}

impl Inspector {
    pub fn start(eyes: Eyes) -> io::Result<Self> {
        let ((orders, to_do), (done, looks)) = (channel::<Order>(), channel());
        let serve = move || {
            let mut watch = look::Watch::new(eyes);
            for order in to_do {
                let began = machine::own_thread_time();
                let look = watch.look(&order);
                drop(done.send(
                    look.map(|look| Look { cost: machine::own_thread_time() - began, ..look }),
                ));
            }
        };
        std::thread::Builder::new().name("inspector".into()).spawn(serve)?;
        Ok(Self { orders, looks, awaited: 0 })
    }

    pub fn order(&mut self, order: Order) {
        self.awaited += usize::from(self.orders.send(order).is_ok());
    }

    pub fn receive(&mut self, timeout: Duration) -> Option<io::Result<Look>> {
        let look = self.looks.recv_timeout(timeout).ok()?;
        self.awaited -= 1;
        Some(look)
    }
}
