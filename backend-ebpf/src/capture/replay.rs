//! For a benchmark: the work of user space on a machine with many times the CPUs.

use std::time::Duration;

use xprof_core::{Capture, Failure, Nanos, Profile, Request};
use xprof_host::machine;

use super::{EbpfCapture, PAUSE};

pub struct Replayed {
    pub records: u64,
    pub bytes: u64,
    /// Of all of xprof's threads, and of the capture's, whose work cannot be spread.
    pub cpu_time: Nanos,
    pub thread_time: Nanos,
    pub profile: Profile,
}

/// Traces for a time `after`, tapes the records of the next `length`, and then takes those in so many `times`.
pub fn replay(
    request: Request,
    after: Nanos,
    length: Nanos,
    times: usize,
) -> Result<Replayed, Failure> {
    let mut capture =
        Box::new(EbpfCapture::start(Request { duration: Some(after + length), ..request })?);
    while capture.poll(Duration::from_millis(20)).elapsed < after {}
    let mut tape = Vec::new();
    while machine::now() < capture.window.end {
        capture.inbox.news.wait(PAUSE);
        tape.push(capture.inbox.read_batch(&capture.tables.threads));
    }
    capture.settle(&|| false);
    let (cpu_before, thread_before) = (machine::own_cpu_time(), machine::own_thread_time());
    let (mut records, mut bytes) = (0, 0);
    for batch in std::iter::repeat_n(&tape, times).flatten() {
        // The drainer copies each record once.
        let copy = batch.records.clone();
        copy.iter().for_each(|record| capture.inbox.take(record, &capture.tables.threads));
        (records, bytes) = (records + copy.len() as u64, bytes + copy.bytes() as u64);
        if capture.is_snapshot_due(capture.marks.totals_added) {
            capture
                .take_snapshot(capture.marks.totals_added)
                .unwrap_or_else(|it| capture.note_error(&it));
        }
    }
    while capture.namer.backlog() > 0 {
        std::thread::sleep(PAUSE);
    }
    let (cpu_time, thread_time) =
        (machine::own_cpu_time() - cpu_before, machine::own_thread_time() - thread_before);
    capture.stop(&|| false)?;
    Ok(Replayed { records, bytes, cpu_time, thread_time, profile: capture.finish(&|| false) })
}
