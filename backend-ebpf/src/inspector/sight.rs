//! The two iterators of `bpf/blame/inspection.h`, and what they have seen.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use bytemuck::Pod;
use xprof_core::{Failure, Tid};

use crate::abi::{self, opener, sighting, wanted};
use crate::probes::Probes;
use crate::sys::{self, Table};

pub struct Eyes {
    threads: Arc<OwnedFd>,
    files: Arc<OwnedFd>,
    wanted: Table<wanted, u64>,
}

fn records<T: Pod>(program: &OwnedFd) -> io::Result<Vec<T>> {
    let (mut run, mut bytes) = (sys::start_iterator(program.as_fd())?, Vec::new());
    // The kernel takes a break after many objects without output.
    while let Err(error) = run.read_to_end(&mut bytes) {
        if error.kind() != io::ErrorKind::WouldBlock {
            return Err(error);
        }
    }
    Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

impl Eyes {
    pub fn new(probes: &Probes, wanted: Table<wanted, u64>) -> Result<Self, Failure> {
        Ok(Self {
            threads: probes.iterator("xprof_sight", "task")?,
            files: probes.iterator("xprof_openers", "task_file")?,
            wanted,
        })
    }

    /// `keys` must fit in the map.
    fn with<T: Pod>(&self, keys: &HashSet<wanted>, program: &OwnedFd) -> io::Result<Vec<T>> {
        let found = keys
            .iter()
            .try_for_each(|key| self.wanted.insert(key, 1))
            .and_then(|()| records(program));
        keys.iter().for_each(|key| _ = self.wanted.remove(key));
        found
    }

    pub fn threads(&self, processes: &HashSet<wanted>) -> io::Result<Sight> {
        let mut sight = Sight { asked: processes.clone(), ..Sight::default() };
        for it in self.with::<sighting>(processes, &self.threads)? {
            sight.by_process.entry(it.pid).or_default().push(Tid(it.tid));
            sight.by_parent.entry(it.parent).or_default().push(Tid(it.tid));
            sight.by_inner_id.insert((it.pid_namespace, it.inner_tid), Tid(it.tid));
            sight.by_exit_futex.insert((it.pid, it.exit_futex), Tid(it.tid));
            sight.threads.insert(Tid(it.tid), it);
        }
        Ok(sight)
    }

    /// By inode. Each of `inodes` is in the result.
    pub fn openers(&self, inodes: &HashSet<u64>) -> io::Result<HashMap<u64, Vec<opener>>> {
        let inodes = || inodes.iter().take(abi::MAX_WANTED as usize);
        let mut found = HashMap::from_iter(inodes().map(|&inode| (inode, Vec::new())));
        if !found.is_empty() {
            let keys = inodes().map(|&within| wanted { within, number: 0 }).collect();
            self.with::<opener>(&keys, &self.files)?
                .into_iter()
                .for_each(|it| found.entry(it.inode).or_default().push(it));
        }
        Ok(found)
    }
}

/// One listing of threads.
#[derive(Default)]
pub struct Sight {
    pub threads: HashMap<Tid, sighting>,
    /// All threads of these processes are in it, and all their children's.
    pub asked: HashSet<wanted>,
    pub by_process: HashMap<u32, Vec<Tid>>,
    pub by_parent: HashMap<u32, Vec<Tid>>,
    /// By pid namespace and the id in it.
    pub by_inner_id: HashMap<(u64, u32), Tid>,
    /// By pid and address.
    pub by_exit_futex: HashMap<(u32, u64), Tid>,
}

pub fn process(pid: u32) -> wanted {
    wanted { within: 0, number: pid.into() }
}
