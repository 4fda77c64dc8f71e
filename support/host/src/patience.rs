//! Calls that a sick machine can block for ever.
//!
//! Reading a process's memory or mappings waits for its memory lock, and opening its files waits
//! for their file system. These are the very things that may be hanging, so such calls run on a
//! helper thread, which is abandoned if it does not answer.

use std::cell::RefCell;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{io, thread};

/// For a call that takes microseconds on a healthy machine.
pub const BRIEF: Duration = Duration::from_secs(1);
/// For reading a whole file.
pub const LONG: Duration = Duration::from_secs(10);
/// After this many abandoned calls the limits shrink, so that many stuck processes stay bearable.
const PATIENT_CALLS: u32 = 3;
const IMPATIENT_DIVISOR: u32 = 20;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Helper {
    jobs: Option<Sender<Job>>,
    abandoned: u32,
}

thread_local!(static HELPER: RefCell<Helper> = RefCell::default());

/// Runs `call`, or fails with `TimedOut` after `limit`.
pub fn within<T: Send + 'static>(
    limit: Duration,
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    HELPER.with_borrow_mut(|helper| {
        let jobs = helper.jobs.take().map_or_else(spawn_helper, Ok)?;
        let (answer, answered) = channel();
        let job: Job = Box::new(move || drop(answer.send(call())));
        jobs.send(job).map_err(|_| io::Error::other("the helper thread is gone"))?;
        let divisor = if helper.abandoned < PATIENT_CALLS { 1 } else { IMPATIENT_DIVISOR };
        let Ok(result) = answered.recv_timeout(limit / divisor) else {
            helper.abandoned += 1;
            return Err(io::ErrorKind::TimedOut.into());
        };
        helper.jobs = Some(jobs);
        result
    })
}

fn spawn_helper() -> io::Result<Sender<Job>> {
    let (jobs, queue) = channel::<Job>();
    thread::Builder::new().spawn(move || queue.into_iter().for_each(|job| job()))?;
    Ok(jobs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_call_does_not_hold_up_the_next() {
        let (_never_sent, stuck) = channel::<()>();
        let first = within(Duration::from_millis(10), move || Ok(stuck.recv()));
        assert_eq!(first.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(within(LONG, || Ok(7)).unwrap(), 7);
    }
}
