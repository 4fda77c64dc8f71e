//! Empties the kernel's buffers on a thread that does nothing else, so that they have room while xprof
//! is busy.
//!
//! Its queue is bounded. When that is full the ring fills too, and the probes then give up what matters
//! least and count it: see `bpf/accounting/ring.h`.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use xprof_core::{Nanos, Sequences};
use xprof_host::machine;

use crate::abi;
use crate::sideband::{Buffer, Reading};
use crate::sys::{self, Bell};

/// The probes wake the drainer only for urgent records, or when the ring begins to fill.
const ROUND: Duration = Duration::from_millis(100);
/// After the probes have woken it. The probes count on that: see `is_urgent` in user_stack.h.
const BUSY_ROUND: Duration = Duration::from_nanos(abi::BUSY_ROUND_NS as u64);
const WHILE_FULL: Duration = Duration::from_millis(2);
const BATCH_BYTES: usize = 256 << 10;
const MOST_SIDEBAND_BYTES: usize = 4 << 20;
const STACK_BYTES: usize = 128 << 10;

pub struct Batch {
    pub records: Sequences<u8>,
    /// Every record from before this time is in this batch or an earlier one.
    pub complete_to: Nanos,
}

struct Buffers {
    ring: RingBuf<MapData>,
    ring_bytes: usize,
    batches: VecDeque<Batch>,
    /// How many more bytes of records may be queued.
    room: isize,
    was_pressed: bool,
    sideband: Vec<Buffer>,
    readings: Vec<Reading>,
    reading_bytes: usize,
    is_over: bool,
}

impl Buffers {
    /// Stops when the queue is full, and after one ring's worth, so that the lock is not held for ever.
    fn drain_ring(&mut self) {
        let (began, mut drained, mut is_empty) = (machine::now(), 0, false);
        while !is_empty && self.room > 0 && drained < self.ring_bytes {
            let mut records = Sequences::default();
            while !is_empty && records.bytes() < BATCH_BYTES {
                is_empty = self.ring.next().map(|record| records.push_slice(&record)).is_none();
            }
            drained += records.bytes();
            self.room -= records.bytes() as isize;
            let complete_to = if is_empty { began } else { Nanos::ZERO };
            match self.batches.back_mut().filter(|_| records.is_empty()) {
                Some(last) => last.complete_to = last.complete_to.max(complete_to),
                None => self.batches.push_back(Batch { records, complete_to }),
            }
        }
        // The probes begin to give up records when the ring is half full.
        self.was_pressed |= !is_empty || drained >= self.ring_bytes / 8 * 3;
    }

    fn drain_sideband(&mut self) {
        for reading in self.sideband.iter().filter_map(Buffer::read) {
            self.reading_bytes += reading.bytes();
            self.readings.push(reading);
        }
    }
}

/// What the drainer has taken from the kernel. Asking for it also takes what has come since.
#[derive(Clone)]
pub struct Drained(Arc<Mutex<Buffers>>);

impl Drained {
    fn buffers(&self) -> MutexGuard<'_, Buffers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn next_batch(&self) -> Batch {
        let mut buffers = self.buffers();
        loop {
            if let Some(batch) = buffers.batches.pop_front() {
                buffers.room += batch.records.bytes() as isize;
                return batch;
            }
            buffers.drain_ring();
        }
    }

    pub fn take_sideband(&self) -> Vec<Reading> {
        let mut buffers = self.buffers();
        buffers.drain_sideband();
        buffers.reading_bytes = 0;
        std::mem::take(&mut buffers.readings)
    }

    /// Keeps the buffers of the CPUs that are `online`, and adds `new` ones.
    pub fn change_sideband(&self, online: &[u32], new: Vec<Buffer>) {
        let mut buffers = self.buffers();
        buffers.drain_sideband();
        buffers.sideband.retain(|buffer| online.contains(&buffer.cpu));
        buffers.sideband.extend(new);
    }

    /// Whether the probes may have lacked room for a record since the last call.
    pub fn take_pressure(&self) -> bool {
        std::mem::take(&mut self.buffers().was_pressed)
    }

    fn drain_until_over(&self, stop: &Bell, news: &Bell) {
        let (mut watched, mut timeout) = (Vec::<RawFd>::new(), Duration::ZERO);
        loop {
            let was_woken =
                sys::wait_for_input(watched.drain(..).chain([stop.as_raw_fd()]), timeout);
            let mut buffers = self.buffers();
            if buffers.is_over {
                return;
            }
            let before = (buffers.room, buffers.reading_bytes);
            buffers.drain_ring();
            watched.extend((buffers.room > 0).then(|| buffers.ring.as_raw_fd()));
            let round = if was_woken { BUSY_ROUND } else { ROUND };
            timeout = if buffers.room > 0 { round } else { WHILE_FULL };
            if buffers.reading_bytes < MOST_SIDEBAND_BYTES {
                buffers.drain_sideband();
                watched.extend(buffers.sideband.iter().map(Buffer::as_raw_fd));
            }
            let has_news = before != (buffers.room, buffers.reading_bytes);
            drop(buffers);
            if has_news {
                news.ring();
            }
        }
    }
}

/// Dropping it ends the thread.
pub struct Drainer {
    pub drained: Drained,
    stop: Bell,
    thread: Option<JoinHandle<()>>,
}

impl Drainer {
    /// It queues up to `most_bytes` of records, and rings `news` for them.
    pub fn start(
        (ring, ring_bytes): (RingBuf<MapData>, usize),
        sideband: Vec<Buffer>,
        most_bytes: usize,
        news: Bell,
    ) -> io::Result<Self> {
        let (batches, was_pressed, readings, reading_bytes, is_over) = Default::default();
        let room = most_bytes as isize;
        let buffers = Buffers {
            ring,
            ring_bytes,
            batches,
            room,
            was_pressed,
            sideband,
            readings,
            reading_bytes,
            is_over,
        };
        let (drained, stop) = (Drained(Arc::new(Mutex::new(buffers))), Bell::new()?);
        let (shared, stopped) = (drained.clone(), stop.clone());
        let thread = thread::Builder::new().name("drainer".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn(move || shared.drain_until_over(&stopped, &news))?;
        Ok(Self { drained, stop, thread: Some(thread) })
    }
}

impl Drop for Drainer {
    fn drop(&mut self) {
        self.drained.buffers().is_over = true;
        self.stop.ring();
        drop(self.thread.take().map(JoinHandle::join));
    }
}
