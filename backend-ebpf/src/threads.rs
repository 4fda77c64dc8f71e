//! Who the thread ids in the kernel's keys are.

use std::collections::HashMap;

use indexmap::IndexSet;
use xprof_core::{Pid, ProfileBuilder, Thread, ThreadId, Tid};
use xprof_host::cgroup;

use crate::abi::{text, thread_record};

#[derive(Default)]
pub struct Threads {
    ids: HashMap<u64, usize>,
    /// With the id of each one's cgroup.
    threads: IndexSet<(Thread, u64)>,
    cgroups: cgroup::Names,
}

impl Threads {
    pub fn insert(&mut self, record: &thread_record) {
        let (pid, tid) = (Pid(record.pid), Tid(record.tid));
        let thread = Thread {
            pid,
            tid,
            process: text(&record.process),
            name: text(&record.name),
            cgroup: None,
        };
        self.cgroups.learn(record.cgroup_id, tid);
        self.ids.insert(record.id, self.threads.insert_full((thread, record.cgroup_id)).0);
    }

    pub fn get(&self, id: u64) -> Option<&Thread> {
        Some(&self.threads[*self.ids.get(&id)?].0)
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    pub fn intern(&mut self, id: u64, profile: &mut ProfileBuilder) -> Option<ThreadId> {
        let (thread, cgroup) = &self.threads[*self.ids.get(&id)?];
        Some(profile.thread(Thread { cgroup: Some(self.cgroups.path(*cgroup)), ..thread.clone() }))
    }
}
