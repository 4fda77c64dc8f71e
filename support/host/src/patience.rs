//! Calls that a sick machine can block for ever.
//!
//! Reading a process's memory or mappings waits for its memory lock, and opening its files waits
//! for their file system. These are the very things that may be hanging, so such calls run on a
//! helper thread, which is abandoned if it does not answer. Code that must not wait at all uses
//! [`crate::loaders`].

use std::cell::{Cell, RefCell};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, thread};

/// For a call that takes microseconds on a healthy machine.
pub const BRIEF: Duration = Duration::from_secs(1);
/// For reading a whole file.
pub const LONG: Duration = Duration::from_secs(10);
/// While this many abandoned calls are still stuck, a brief call gets only `HASTY`. That keeps a pass over
/// many stuck processes bearable.
const MANY_STUCK: usize = 3;
const HASTY: Duration = Duration::from_millis(50);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Helpers {
    idle: Option<(Sender<Job>, JoinHandle<()>)>,
    abandoned: Vec<JoinHandle<()>>,
}

thread_local! {
    static HELPERS: RefCell<Helpers> = RefCell::default();
    static MAY_BLOCK: Cell<bool> = const { Cell::new(false) };
}

/// For a thread that nobody waits for. Its calls then run on it, without a limit.
pub(crate) fn allow_blocking() {
    MAY_BLOCK.set(true);
}

/// Runs `call`, or fails with `TimedOut` after `limit`.
pub fn within<T: Send + 'static>(
    limit: Duration,
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    if MAY_BLOCK.get() {
        return call();
    }
    HELPERS.with_borrow_mut(|helpers| {
        let (jobs, thread) = helpers.idle.take().map_or_else(spawn_helper, Ok)?;
        let (answer, answered) = channel();
        let job: Job = Box::new(move || drop(answer.send(call())));
        jobs.send(job).map_err(|_| io::Error::other("the helper thread is gone"))?;
        helpers.abandoned.retain(|thread| !thread.is_finished());
        let is_hasty = limit <= BRIEF && helpers.abandoned.len() >= MANY_STUCK;
        let Ok(result) = answered.recv_timeout(if is_hasty { limit.min(HASTY) } else { limit })
        else {
            helpers.abandoned.push(thread);
            return Err(io::ErrorKind::TimedOut.into());
        };
        helpers.idle = Some((jobs, thread));
        result
    })
}

fn spawn_helper() -> io::Result<(Sender<Job>, JoinHandle<()>)> {
    let (jobs, queue) = channel::<Job>();
    let serve = move || {
        allow_blocking();
        queue.into_iter().for_each(|job| job());
    };
    Ok((jobs, thread::Builder::new().spawn(serve)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sleeper::eventually;

    /// It stays stuck until the result is dropped.
    fn get_stuck() -> Sender<()> {
        let (release, stuck) = channel::<()>();
        let result = within(Duration::from_millis(1), move || Ok(stuck.recv()));
        assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
        release
    }

    #[test]
    fn stuck_calls_shorten_only_brief_ones_and_only_while_they_are_stuck() {
        let slow = |limit| {
            within(limit, || {
                thread::sleep(HASTY * 4);
                Ok(())
            })
            .is_ok()
        };
        let stuck = [(); MANY_STUCK].map(|()| get_stuck());
        assert_eq!([slow(LONG), slow(BRIEF)], [true, false]);
        drop(stuck);
        eventually(|| slow(BRIEF));
    }
}
