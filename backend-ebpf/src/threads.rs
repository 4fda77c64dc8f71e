//! Who the thread ids in the kernel's keys are.

use xprof_core::{Nanos, Pid, ProfileBuilder, Thread, ThreadId, Tid};
use xprof_host::cgroup;

use crate::Ids;
use crate::abi::{text, thread_id, thread_record};
use crate::announced::Announced;
use crate::titles::{Named, Titles};

#[derive(Default)]
pub struct Threads {
    /// With the id of each one's cgroup.
    pub announced: Announced<(Thread, u64)>,
    pub cgroups: cgroup::Names,
    pub titles: Titles,
}

impl Threads {
    pub fn insert(&mut self, record: &thread_record) {
        let thread = Thread {
            pid: Pid(record.pid),
            tid: Tid(record.tid),
            process: text(&record.process),
            name: text(&record.name),
            process_start: Nanos(record.process_start_time),
            start: Nanos(record.start_time),
            ..Thread::default()
        };
        self.announced.insert(thread_id(record.id), (thread, record.cgroup_id));
    }

    pub fn get(&self, id: u64) -> Option<&Thread> {
        Some(&self.announced.by_id(id)?.0)
    }

    pub fn intern(&self, id: u64, profile: &mut ProfileBuilder) -> Option<ThreadId> {
        let (thread, cgroup) = self.announced.by_id(id)?;
        let (cgroup, title) =
            (Some(self.cgroups.path(*cgroup)), self.titles.get(Named::of(thread)));
        Some(profile.thread(Thread { cgroup, title, ..thread.clone() }))
    }

    /// See [`Announced::renewed`].
    pub fn renewed(&self, held: &Ids) -> Self {
        let announced = self.announced.renewed(held, Clone::clone);
        let processes = announced.values().map(|(thread, _)| Named::of(thread).id()).collect();
        Self { announced, cgroups: self.cgroups.clone(), titles: self.titles.renewed(&processes) }
    }
}
