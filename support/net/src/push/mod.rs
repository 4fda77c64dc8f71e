//! Pushes profiles over OTLP/HTTP. They wait in a bounded queue for a thread that sends them, so no server holds up a trace.

mod request;
mod settings;

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use request::{Client, Outcome};
pub use settings::Settings;
use xprof_core::Failure;

/// Beyond either, the oldest profiles are dropped. The newest always stays.
const MOST_WAITING: usize = 60;
const MOST_BYTES: usize = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server may ask for a longer pause than xprof's own, up to this.
const LONGEST_ASKED: Duration = Duration::from_secs(3600);
const TICK: Duration = Duration::from_millis(50);

/// What the user is told as it happens. Trouble is told once, until it changes or ends.
pub enum News<'a> {
    Retrying(&'a Failure),
    Refused(&'a Failure),
    /// For want of room in the queue.
    Dropping,
    Recovered,
}

#[derive(Clone, Default)]
pub struct Tally {
    /// An empty profile is neither sent nor counted.
    pub profiles: u64,
    /// Those that did not arrive whole.
    pub dropped: u64,
    pub last_trouble: Option<Failure>,
}

struct Waiting {
    number: u64,
    requests: VecDeque<Arc<[u8]>>,
    is_spoilt: bool,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    tally: Tally,
    is_dropping: bool,
    /// How many requests have been settled, which shows progress.
    settled: u64,
    /// Someone waits for the queue to empty, so xprof's own pauses are short.
    is_awaited: bool,
}

struct Shared {
    client: Client,
    queue: Mutex<Queue>,
    changed: Condvar,
    tell: Box<dyn Fn(News) + Send + Sync>,
}

/// Its thread lasts as long as the process, since a request cannot be interrupted.
pub struct Pusher(Arc<Shared>);

impl Queue {
    fn is_too_long(&self) -> bool {
        let bytes: usize = self.waiting.iter().flat_map(|it| &it.requests).map(|it| it.len()).sum();
        self.waiting.len() > MOST_WAITING || self.waiting.len() > 1 && bytes > MOST_BYTES
    }

    /// The first request of the profile of this `number` is done with. The profile may have been dropped meanwhile.
    fn settle(&mut self, number: u64, is_accepted: bool) {
        self.settled += 1;
        let Some(first) = self.waiting.front_mut().filter(|it| it.number == number) else { return };
        first.requests.pop_front();
        first.is_spoilt |= !is_accepted;
        if first.requests.is_empty() {
            self.tally.dropped += u64::from(first.is_spoilt);
            self.waiting.pop_front();
        }
        self.is_dropping &= !self.waiting.is_empty();
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next(&self) -> Option<(u64, Arc<[u8]>)> {
        let queue = self.changed.wait_while(self.queue(), |it| it.waiting.is_empty()).ok()?;
        queue.waiting.front().and_then(|it| Some((it.number, it.requests.front()?.clone())))
    }

    /// Exponential, with jitter so that a fleet does not return all at once.
    fn pause(&self, failures: u32, asked: Option<Duration>) {
        let own = FIRST_PAUSE.saturating_mul(1 << failures.min(16)).min(LONGEST_PAUSE);
        let own = own.mul_f64(0.5 + fastrand::f64() / 2.0);
        let least = asked.unwrap_or_default().min(LONGEST_ASKED).max(own.min(FIRST_PAUSE));
        std::thread::sleep(least);
        drop(
            self.changed
                .wait_timeout_while(self.queue(), own.saturating_sub(least), |it| !it.is_awaited),
        );
    }

    fn send_all(&self) {
        let (mut failures, mut told) = (0, None);
        while let Some((number, body)) = self.next() {
            let outcome = self.client.send(&body);
            let (trouble, news) = match &outcome {
                Outcome::Accepted => (None, News::Recovered),
                Outcome::Postponed(failure, _) => (Some(failure.clone()), News::Retrying(failure)),
                Outcome::Refused(failure) => (Some(failure.clone()), News::Refused(failure)),
            };
            if std::mem::replace(&mut told, trouble.clone()) != trouble {
                (self.tell)(news);
            }
            let mut queue = self.queue();
            queue.tally.last_trouble = trouble.or(queue.tally.last_trouble.take());
            if let Outcome::Postponed(_, asked) = outcome {
                drop(queue);
                self.pause(failures, asked);
                failures += 1;
            } else {
                queue.settle(number, matches!(outcome, Outcome::Accepted));
                self.changed.notify_all();
                failures = 0;
            }
        }
    }
}

impl Pusher {
    pub fn start(
        settings: Settings,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let (client, tell) = (Client::new(settings)?, Box::new(tell));
        let shared =
            Arc::new(Shared { client, queue: Mutex::default(), changed: Condvar::new(), tell });
        let sender = shared.clone();
        std::thread::Builder::new().spawn(move || sender.send_all()).map_err(|error| {
            Failure::new(
                format!("cannot start a thread: {error}"),
                "raise the limit on processes or memory",
            )
        })?;
        Ok(Self(shared))
    }

    pub fn server(&self) -> &str {
        &self.0.client.server
    }

    /// Takes the requests of one profile, and never waits for the server.
    pub fn add(&self, requests: Vec<Vec<u8>>) -> std::io::Result<()> {
        let packed = requests.into_iter().map(|body| self.0.client.packed(body).map(Arc::from));
        let requests = packed.collect::<std::io::Result<VecDeque<_>>>()?;
        if requests.is_empty() {
            return Ok(());
        }
        let mut queue = self.0.queue();
        queue.tally.profiles += 1;
        let (number, was_dropping) = (queue.tally.profiles, queue.is_dropping);
        queue.waiting.push_back(Waiting { number, requests, is_spoilt: false });
        while queue.is_too_long() {
            queue.waiting.pop_front();
            queue.tally.dropped += 1;
            queue.is_dropping = true;
        }
        let begins_dropping = queue.is_dropping && !was_dropping;
        drop(queue);
        self.0.changed.notify_all();
        if begins_dropping {
            (self.0.tell)(News::Dropping);
        }
        Ok(())
    }

    /// Waits until the queue is empty, until no request has been settled for `patience`, or until `hurry`. What is
    /// left then is dropped.
    pub fn drain(&self, patience: Duration, hurry: &dyn Fn() -> bool) -> Tally {
        let mut queue = self.0.queue();
        queue.is_awaited = true;
        self.0.changed.notify_all();
        let mut progress = (queue.settled, Instant::now());
        while !queue.waiting.is_empty() && progress.1.elapsed() < patience && !hurry() {
            queue =
                self.0.changed.wait_timeout(queue, TICK).unwrap_or_else(PoisonError::into_inner).0;
            if queue.settled != progress.0 {
                progress = (queue.settled, Instant::now());
            }
        }
        queue.tally.dropped += queue.waiting.drain(..).count() as u64;
        queue.tally.clone()
    }
}
