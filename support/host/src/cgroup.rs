//! Cgroups of the unified hierarchy. The kernel's id for one is its folder's inode number.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use xprof_core::{Failure, Tid};

use crate::loaders::{Lane, Loaders};

fn is_cgroup(path: &Path) -> bool {
    path.is_dir()
        && statfs(path).is_ok_and(|system| system.filesystem_type() == CGROUP2_SUPER_MAGIC)
}

pub fn mount_point() -> Option<PathBuf> {
    let mounts = String::from_utf8_lossy(&fs::read("/proc/self/mounts").ok()?).into_owned();
    let listed = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        fields.next().filter(|_| fields.next() == Some("cgroup2"))
    });
    listed.map(PathBuf::from).find(|path| is_cgroup(path))
}

fn below(mount: &Path, path: &Path) -> PathBuf {
    mount.join(path.strip_prefix("/").unwrap_or(path))
}

/// The id of a cgroup, given by its folder or as /proc/PID/cgroup spells it.
pub fn id_of(path: &Path) -> Result<u64, Failure> {
    let mount = mount_point();
    let candidates = [Some(path.to_owned()), mount.as_ref().map(|mount| below(mount, path))];
    let folder = candidates.into_iter().flatten().find(|folder| is_cgroup(folder));
    folder.and_then(|folder| Some(fs::metadata(folder).ok()?.ino())).ok_or_else(|| {
        let fix = match mount {
            Some(mount) => format!(
                "give a folder below {}, or the path after 0:: in /proc/PID/cgroup",
                mount.display()
            ),
            None => "mount cgroup2, or select by --pid; version 1 cgroups are not supported".into(),
        };
        Failure::new(format!("{} is not a version 2 cgroup", path.display()), fix)
    })
}

/// Paths for cgroup ids. Clones share what is known.
#[derive(Clone)]
pub struct Names {
    mount: Option<PathBuf>,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    paths: HashMap<u64, String>,
    /// Ids that a loader is looking up.
    asked: HashSet<u64>,
    searched: bool,
}

impl Default for Names {
    fn default() -> Self {
        Self { mount: mount_point(), known: Arc::default() }
    }
}

impl Names {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Learns the path from a thread that is in it, while both are likely still to exist.
    pub fn learn(&self, id: u64, tid: Tid, loaders: &Loaders) {
        let mut known = self.known();
        if self.mount.is_none() || known.paths.contains_key(&id) || !known.asked.insert(id) {
            return;
        }
        let names = self.clone();
        loaders.start(Lane::Cgroups, move || {
            let found = names.of_thread(tid);
            let mut known = names.known();
            known.paths.extend(found);
            known.asked.remove(&id);
        });
    }

    fn of_thread(&self, tid: Tid) -> Option<(u64, String)> {
        let text = fs::read_to_string(format!("/proc/{tid}/cgroup")).ok()?;
        let path = text.lines().find_map(|line| line.strip_prefix("0::"))?;
        Some((fs::metadata(below(self.mount.as_ref()?, Path::new(path))).ok()?.ino(), path.into()))
    }

    /// The path, or `id N` for a cgroup that went before it could be learnt.
    pub fn path(&self, id: u64) -> String {
        let mut known = self.known();
        if !known.paths.contains_key(&id) && !std::mem::replace(&mut known.searched, true) {
            drop(known);
            let all = self.mount.as_deref().map(search).unwrap_or_default();
            known = self.known();
            known.paths.extend(all);
        }
        known.paths.get(&id).cloned().unwrap_or_else(|| format!("id {id}"))
    }

    /// Forgets the ids that are not `in_use`, except higher ones, whose cgroups are newer.
    pub fn retain(&self, in_use: &HashSet<u64>) {
        let (mut known, newest) = (self.known(), in_use.iter().max().copied().unwrap_or(0));
        known.paths.retain(|id, _| in_use.contains(id) || *id > newest);
        known.searched = false;
    }
}

fn search(mount: &Path) -> Vec<(u64, String)> {
    let mut found = Vec::from_iter(fs::metadata(mount).map(|top| (top.ino(), "/".to_owned())));
    let mut pending = vec![PathBuf::from("/")];
    while let Some(parent) = pending.pop() {
        let entries = fs::read_dir(below(mount, &parent)).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            let path = parent.join(entry.file_name());
            found.push((entry.ino(), path.display().to_string()));
            pending.push(path);
        }
    }
    found
}

/// Whether the version 1 freezer has a cgroup below its root, which cannot be frozen itself.
pub fn has_old_freezers() -> bool {
    let listed = std::fs::read_to_string("/proc/cgroups").unwrap_or_default();
    listed.lines().any(|line| {
        matches!(Vec::from_iter(line.split('\t'))[..], ["freezer", hierarchy, count, ..] if hierarchy != "0" && count != "1")
    })
}
