//! Threads for reads that may block, so that their caller need not wait.
//!
//! Each read belongs to a *lane*, which stands for what may hold it up: one process's memory lock, or one
//! file system. A lane uses only a few threads, so a stuck one does not hold up the others.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use xprof_core::Pid;

use crate::patience;

/// So many threads may work at once. Those whose read has taken `SLOW` do not count, up to `MOST_THREADS`.
const BUSY_THREADS: usize = 8;
const SLOW: Duration = Duration::from_millis(20);
const MOST_THREADS: usize = 256;
const STACK_BYTES: usize = 512 << 10;
/// A thread ends after this long without work.
const IDLE_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Process(Pid),
    /// Files on the device with these numbers, if they are known.
    Files(Option<(u32, u32)>),
    PerfMap(Pid),
    Cgroups,
}

impl Lane {
    fn most_threads(self) -> usize {
        if matches!(self, Self::Files(_)) { BUSY_THREADS } else { 1 }
    }

    /// A read that takes longer counts as stuck.
    fn limit(self) -> Duration {
        if matches!(self, Self::Files(_)) { patience::LONG } else { patience::BRIEF }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoadId {
    pub lane: Lane,
    number: u64,
}

impl LoadId {
    /// It sorts before the lane's real ones.
    pub fn before_all(lane: Lane) -> Self {
        Self { lane, number: 0 }
    }
}

/// A read that has been asked for.
pub struct Load<T> {
    pub id: LoadId,
    asked_at: Instant,
    result: Receiver<T>,
}

impl<T> Load<T> {
    /// None while it is not done.
    pub fn take(&self) -> Option<T> {
        self.result.try_recv().ok()
    }

    /// Waits for it, until it counts as stuck.
    pub fn wait(&self) -> Option<T> {
        self.result.recv_timeout(self.id.lane.limit().saturating_sub(self.asked_at.elapsed())).ok()
    }
}

type Job = (LoadId, Box<dyn FnOnce() + Send>);

#[derive(Default)]
struct Queue {
    /// How many of the lane's jobs are ready or running.
    admitted: usize,
    waiting: VecDeque<Job>,
}

#[derive(Default)]
struct State {
    last_number: u64,
    lanes: HashMap<Lane, Queue>,
    /// Jobs that only lack a thread.
    ready: VecDeque<Job>,
    running: Vec<(LoadId, Instant)>,
    threads: usize,
    finished: Vec<LoadId>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    on_finish: Option<Box<dyn Fn() + Send + Sync>>,
}

#[derive(Clone, Default)]
pub struct Loaders(Arc<Shared>);

impl Loaders {
    /// For a caller that does not wait for its loads. `on_finish` tells it to call `take_finished`.
    pub fn notifying(on_finish: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { on_finish: Some(Box::new(on_finish)), ..Shared::default() }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start<T: Send + 'static>(
        &self,
        lane: Lane,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Load<T> {
        let (sender, result) = channel();
        let mut state = self.state();
        state.last_number += 1;
        let id = LoadId { lane, number: state.last_number };
        let job: Job = (id, Box::new(move || drop(sender.send(read()))));
        state.lanes.entry(lane).or_default().waiting.push_back(job);
        state.admit(lane);
        self.dispatch(state);
        Load { id, asked_at: Instant::now(), result }
    }

    /// Call this now and then even if nothing has finished: it also replaces threads that are stuck.
    pub fn take_finished(&self) -> Vec<LoadId> {
        let mut state = self.state();
        let finished = std::mem::take(&mut state.finished);
        self.dispatch(state);
        finished
    }

    /// A read that blocks the whole lane, if there is one. Nothing more should be asked of it then.
    pub fn stuck(&self, lane: Lane) -> Option<LoadId> {
        let state = self.state();
        let mut running = state.running.iter().filter(|(id, _)| id.lane == lane).peekable();
        let (first, admitted) = (running.peek()?.0, state.lanes.get(&lane)?.admitted);
        let overdue = running.filter(|(_, since)| since.elapsed() > lane.limit()).count();
        (overdue == admitted).then_some(first)
    }

    /// Whether it has taken too long to wait for, or is behind reads that have.
    pub fn is_overdue(&self, load: LoadId) -> bool {
        let is_late = |it: &(LoadId, Instant)| it.0 == load && it.1.elapsed() > load.lane.limit();
        let is_late = self.state().running.iter().any(is_late);
        is_late || self.stuck(load.lane).is_some()
    }

    fn dispatch(&self, mut state: MutexGuard<'_, State>) {
        if state.ready.is_empty() {
            return;
        }
        self.0.has_work.notify_one();
        let slow = state.running.iter().filter(|(_, since)| since.elapsed() > SLOW).count();
        let wanted = (state.running.len() + state.ready.len()).min(BUSY_THREADS + slow);
        while state.threads < wanted.min(MOST_THREADS) {
            let loaders = self.clone();
            // Without a new thread the jobs wait for an old one, or for the next try.
            if thread::Builder::new().stack_size(STACK_BYTES).spawn(|| loaders.serve()).is_err() {
                return;
            }
            state.threads += 1;
        }
    }

    fn serve(self) {
        patience::allow_blocking();
        while let Some((id, job)) = self.next_job() {
            job();
            let mut state = self.state();
            state.running.retain(|(running, _)| *running != id);
            state.lanes.entry(id.lane).and_modify(|queue| queue.admitted -= 1);
            state.admit(id.lane);
            if let Some(on_finish) = &self.0.on_finish {
                state.finished.push(id);
                drop(state);
                on_finish();
            }
        }
    }

    fn next_job(&self) -> Option<Job> {
        let waited =
            self.0.has_work.wait_timeout_while(self.state(), IDLE_FOR, |it| it.ready.is_empty());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let job = state.ready.pop_front();
        match &job {
            Some((id, _)) => state.running.push((*id, Instant::now())),
            None => state.threads -= 1,
        }
        job
    }
}

impl State {
    /// Makes the lane's next job ready, if the lane has room for it.
    fn admit(&mut self, lane: Lane) {
        let Some(queue) = self.lanes.get_mut(&lane) else { return };
        if queue.admitted < lane.most_threads()
            && let Some(job) = queue.waiting.pop_front()
        {
            queue.admitted += 1;
            self.ready.push_back(job);
        } else if queue.admitted == 0 {
            self.lanes.remove(&lane);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sleeper::eventually;

    #[test]
    fn stuck_lanes_hold_up_only_themselves_and_recover() {
        let (loaders, gate) = (Loaders::notifying(|| {}), Arc::new(Mutex::new(())));
        let closed = gate.lock().unwrap();
        let get_stuck = |pid| {
            let gate = gate.clone();
            loaders.start(Lane::Process(Pid(pid)), move || drop(gate.lock()))
        };
        let stuck = Vec::from_iter((0..3 * BUSY_THREADS as u32).map(get_stuck));
        let (behind, free) =
            (loaders.start(stuck[0].id.lane, || 1), loaders.start(Lane::Files(None), || 2));
        eventually(|| loaders.take_finished() == [free.id]);
        assert_eq!([behind.take(), free.take()], [None, Some(2)]);
        eventually(|| loaders.stuck(behind.id.lane) == Some(stuck[0].id));
        assert_eq!(loaders.stuck(free.id.lane), None);
        drop(closed);
        eventually(|| behind.take() == Some(1));
        assert_eq!(loaders.stuck(behind.id.lane), None);
    }
}
