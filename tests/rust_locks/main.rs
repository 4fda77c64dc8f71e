//! A workload: the locks of Rust's standard library and of parking_lot. See `workloads/locks.c`.

use std::sync::{Condvar, Mutex, RwLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const HOLD: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_millis(150);

static LEDGER: Mutex<u64> = Mutex::new(0);
static CATALOGUE: RwLock<u64> = RwLock::new(0);
static NEWS: Condvar = Condvar::new();
static LOT_LEDGER: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
static LOT_CATALOGUE: parking_lot::RwLock<u64> = parking_lot::RwLock::new(0);
static LOT_NEWS: parking_lot::Condvar = parking_lot::Condvar::new();

/// Runs `$wait` in a thread and a function of its own. Gives the thread, once it is asleep.
macro_rules! start_waiter {
    ($name:ident, $wait:expr) => {{
        #[inline(never)]
        fn $name() {
            let start = Instant::now();
            let _taken = $wait;
            println!("{} most {}", stringify!($name), start.elapsed().as_nanos());
        }
        let waiter = thread::spawn($name);
        xprof_tests::await_asleep(&std::process::id().to_string());
        waiter
    }};
}

/// Drops `$held` after the waiter has waited for a while.
macro_rules! against {
    ($held:expr, $name:ident, $wait:expr) => {{
        let held = $held;
        let waiter = start_waiter!($name, $wait);
        thread::sleep(HOLD);
        drop(held);
        waiter.join().unwrap();
        println!("{} least {}", stringify!($name), HOLD.as_nanos());
    }};
}

macro_rules! timing_out {
    ($name:ident, $wait:expr) => {{
        let start = Instant::now();
        let waiter = start_waiter!($name, $wait);
        let least = TIMEOUT.saturating_sub(start.elapsed());
        waiter.join().unwrap();
        println!("{} least {}", stringify!($name), least.as_nanos());
    }};
}

fn main() {
    against!(LEDGER.lock(), wait_mutex, LEDGER.lock());
    against!(CATALOGUE.write(), wait_reader, CATALOGUE.read());
    against!(CATALOGUE.read(), wait_writer, CATALOGUE.write());
    timing_out!(wait_condition, NEWS.wait_timeout(LEDGER.lock().unwrap(), TIMEOUT));
    timing_out!(wait_channel, mpsc::channel::<()>().1.recv_timeout(TIMEOUT));
    timing_out!(wait_join, thread::spawn(|| thread::sleep(TIMEOUT)).join());
    against!(LOT_LEDGER.lock(), wait_lot_mutex, LOT_LEDGER.lock());
    against!(LOT_CATALOGUE.write(), wait_lot_reader, LOT_CATALOGUE.read());
    against!(LOT_CATALOGUE.read(), wait_lot_writer, LOT_CATALOGUE.write());
    timing_out!(wait_lot_condition, LOT_NEWS.wait_for(&mut LOT_LEDGER.lock(), TIMEOUT));
}
