//! A workload: the locks of Rust's standard library and of parking_lot. See `workloads/locks.c`.

use std::sync::{Condvar, Mutex, RwLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const HOLD: Duration = Duration::from_millis(150);

static LEDGER: Mutex<u64> = Mutex::new(0);
static CATALOGUE: RwLock<u64> = RwLock::new(0);
static NEWS: Condvar = Condvar::new();
static LOT_LEDGER: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
static LOT_CATALOGUE: parking_lot::RwLock<u64> = parking_lot::RwLock::new(0);
static LOT_NEWS: parking_lot::Condvar = parking_lot::Condvar::new();

/// Runs `$wait` in a thread and a function of its own, and drops `$held` after a while.
macro_rules! against {
    ($held:expr, $name:ident, $wait:expr) => {{
        #[inline(never)]
        fn $name() {
            let start = Instant::now();
            let _taken = $wait;
            println!("{} {}", stringify!($name), start.elapsed().as_nanos());
        }
        let held = $held;
        let waiter = thread::spawn($name);
        thread::sleep(HOLD);
        let _released = [held].map(drop);
        waiter.join().unwrap();
    }};
}

fn main() {
    against!(LEDGER.lock(), wait_mutex, LEDGER.lock());
    against!(CATALOGUE.write(), wait_reader, CATALOGUE.read());
    against!(CATALOGUE.read(), wait_writer, CATALOGUE.write());
    against!(0, wait_condition, NEWS.wait_timeout(LEDGER.lock().unwrap(), HOLD));
    against!(0, wait_channel, mpsc::channel::<()>().1.recv_timeout(HOLD));
    against!(0, wait_join, thread::spawn(|| thread::sleep(HOLD)).join());
    against!(LOT_LEDGER.lock(), wait_lot_mutex, LOT_LEDGER.lock());
    against!(LOT_CATALOGUE.write(), wait_lot_reader, LOT_CATALOGUE.read());
    against!(LOT_CATALOGUE.read(), wait_lot_writer, LOT_CATALOGUE.write());
    against!(0, wait_lot_condition, LOT_NEWS.wait_for(&mut LOT_LEDGER.lock(), HOLD));
}
