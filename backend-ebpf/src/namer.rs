//! The thread that names snapshots and gathers them into profiles, while the trace goes on.

use std::io;
use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use foldhash::HashSet;
use xprof_analysis::path::PathFinder;
use xprof_analysis::{Aggregate, FrameIds};
use xprof_core::{
    Cost, LossKind, Nanos, Pid, Plan, Profile, Run, Sampling, Thread, ThreadIdentity,
};
use xprof_host::memory;

use crate::assemble::{Assembler, Snapshot, sampling};

const TICK: Duration = Duration::from_millis(20);

/// What completes the profile of an interval, or of the window.
pub struct Closing {
    pub run: Run,
    /// On the monotonic clock.
    pub start: Nanos,
    pub counts: Vec<(LossKind, u64)>,
    pub notices: Vec<String>,
    pub is_last: bool,
}

pub struct Job {
    pub snapshot: Snapshot,
    /// The threads of which later snapshots may tell more.
    pub unfinished: HashSet<ThreadIdentity>,
    pub closing: Option<Closing>,
}

impl Job {
    fn entries(&self) -> usize {
        self.snapshot.ledger.len() + self.snapshot.glossary.size().0 + 1
    }
}

#[derive(Default)]
struct Shared {
    /// The entries of the jobs that are not done.
    backlog: AtomicUsize,
    hurry: AtomicBool,
}

pub struct Namer {
    jobs: Sender<Job>,
    profiles: Receiver<Profile>,
    shared: Arc<Shared>,
    /// Profiles that have been asked for and not yet received.
    awaited: usize,
}

struct Gathering {
    assembler: Assembler,
    /// With the settings, and nothing measured.
    blank: Run,
    all: Aggregate,
    /// For a critical path, each snapshot goes on from `all` into this.
    path: Option<PathFinder>,
    sampling: Option<Sampling>,
}

fn aggregate(plan: &Plan, run: &Run) -> Aggregate {
    Aggregate::new(plan.clone(), run.detail.timeline)
}

impl Gathering {
    fn work(
        &mut self,
        Job { snapshot, unfinished, closing }: Job,
        hurry: &dyn Fn() -> bool,
    ) -> Option<Profile> {
        let sampled =
            self.blank.detail.budget.map(|it| sampling::describe(&snapshot.ledger.accounts, it));
        self.sampling = self.sampling.into_iter().chain(sampled).reduce(Sampling::plus);
        let threads = &snapshot.glossary.threads;
        let (cgroups, in_use) =
            (threads.cgroups.clone(), threads.announced.values().map(|it| it.1).collect());
        let is_last = closing.as_ref().is_some_and(|closing| closing.is_last);
        let opened = snapshot.known.from;
        let events = self.assembler.add(snapshot, &mut self.all, is_last, hurry);
        cgroups.retain(&in_use);
        if let Some(path) = &mut self.path {
            path.add(take(&mut self.all.profile).finish(self.blank.clone()), events, opened);
        }
        let has_ended = |thread: &Thread| !unfinished.contains(&thread.identity());
        self.all.fit(memory::budget().profile(), &has_ended, FrameIds::MayChange);
        closing.map(|closing| self.close(closing))
    }

    fn close(&mut self, Closing { mut run, start, counts, notices, .. }: Closing) -> Profile {
        let plan = &self.assembler.plan;
        let (mut all, mut path) =
            (replace(&mut self.all, aggregate(plan, &self.blank)), self.path.take());
        let result = &mut path.as_mut().map_or(&mut all, |it| &mut it.all).profile;
        counts.into_iter().for_each(|(kind, count)| result.lose(kind, count, Nanos::ZERO));
        run.sampling = self.sampling.take();
        let mut profile = match path {
            Some(path) => path.finish(run, start),
            None => all.finish(run, start),
        };
        profile.notices.splice(..0, notices);
        if let (Plan::OnCpu { .. }, Some(cost)) = (plan, profile.run.cost) {
            profile.run.cost = Some(Cost { target_ns: Some(profile.total()), ..cost });
        }
        profile
    }
}

impl Namer {
    /// `assembler` is made on the thread, since what it keeps of DWARF cannot move between threads. `root`
    /// is the target's first process.
    pub fn start(
        blank: Run,
        root: Option<Pid>,
        assembler: impl FnOnce() -> Assembler + Send + 'static,
    ) -> io::Result<Self> {
        let ((jobs, to_do), (done, profiles)) = (channel::<Job>(), channel());
        let shared = Arc::new(Shared::default());
        let state = shared.clone();
        let serve = move || {
            let assembler = assembler();
            let all = aggregate(&assembler.plan, &blank);
            let path = PathFinder::new(&assembler.plan, root, memory::budget().profile() / 2);
            let mut gathering = Gathering { assembler, blank, all, path, sampling: None };
            for job in to_do {
                let entries = job.entries();
                let profile = gathering.work(job, &|| state.hurry.load(SeqCst));
                state.backlog.fetch_sub(entries, SeqCst);
                profile.into_iter().for_each(|profile| drop(done.send(profile)));
            }
        };
        thread::Builder::new().name("namer".into()).spawn(serve)?;
        Ok(Self { jobs, profiles, shared, awaited: 0 })
    }

    /// The entries of the snapshots that it has not finished.
    pub fn backlog(&self) -> usize {
        self.shared.backlog.load(SeqCst)
    }

    pub fn send(&mut self, job: Job) {
        self.awaited += usize::from(job.closing.is_some());
        self.shared.backlog.fetch_add(job.entries(), SeqCst);
        self.jobs.send(job).expect("the namer ends only by a panic");
    }

    /// The profiles that are ready.
    pub fn take_ready(&mut self) -> Vec<Profile> {
        let ready = Vec::from_iter(self.profiles.try_iter());
        self.awaited -= ready.len();
        ready
    }

    /// The next profile, if one is still to come.
    pub fn wait(&mut self, hurry: &dyn Fn() -> bool) -> Option<Profile> {
        self.awaited = self.awaited.checked_sub(1)?;
        loop {
            self.shared.hurry.fetch_or(hurry(), SeqCst);
            match self.profiles.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                result => return Some(result.expect("the namer ends only by a panic")),
            }
        }
    }
}
