//! A target in the terms that scripts have: pids and process names.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;

use xprof_core::{Pid, Target, Tree};
use xprof_host::binary;
use xprof_host::process::{self, Listed};

use crate::Os;

/// Further descendants are found by the script, as long as their ancestors live.
const MOST_MEMBERS: usize = 200;

#[derive(Clone)]
pub struct Selection {
    pub tree: Option<Tree>,
    /// Processes that are known to be in the tree.
    pub members: Vec<Pid>,
    /// A process's name must be in each of these sets.
    pub names: Vec<BTreeSet<Vec<u8>>>,
    /// xprof, which is left out.
    pub own_pid: Option<Pid>,
    /// The processes in which functions are probed.
    pub probed: Vec<Pid>,
}

impl Selection {
    /// Without a look at this machine.
    pub fn anywhere(target: &Target, os: Os) -> Self {
        let roots = target.tree.iter().filter(|tree| !tree.held).flat_map(|tree| &tree.roots);
        let members: Vec<Pid> = roots.copied().collect();
        Self {
            tree: target.tree.clone(),
            probed: members.clone(),
            members,
            names: target.exec.iter().map(|name| [os.kept_name(name)].into()).collect(),
            own_pid: None,
        }
    }

    pub fn here(target: &Target) -> Self {
        let mut selection = Self::anywhere(target, Os::THIS);
        selection.own_pid = Some(Pid(std::process::id()));
        let all = process::all();
        if !target.binaries.is_empty() {
            let running = binary::processes_running(&target.binaries);
            let called =
                all.iter().filter(|it| running.contains(&it.pid)).map(|it| it.name.clone());
            let files = target.binaries.iter().filter_map(|file| {
                let name = binary::without_deleted(file.name.as_bytes()).file_name()?;
                Some(Os::THIS.kept_name(name.as_bytes()))
            });
            selection.names.push(called.chain(files).collect());
        }
        let descendants = selection.in_tree(&all).unwrap_or_default();
        let others = descendants.into_iter().filter(|pid| !selection.members.contains(pid));
        selection.members.extend(others.take(MOST_MEMBERS).collect::<Vec<_>>());
        if !target.programs.is_empty() {
            let running = binary::processes_running(&target.programs);
            let matching = selection.among(all).into_iter().map(|it| it.pid);
            selection.probed = matching.filter(|pid| running.contains(pid)).collect();
        }
        selection
    }

    /// Where a target by name is less exact than it should be.
    pub fn notices(target: &Target, tracer: &str, os: Os) -> Vec<String> {
        let kept = os.name_bytes();
        let by_file = (!target.binaries.is_empty()).then(|| {
            format!("{tracer} matches --binary by the names of its processes, not by the file.")
        });
        let long = target.exec.as_ref().filter(|name| name.len() > kept);
        let long = long.map(|_| {
            format!("The kernel keeps {kept} bytes of a name, so --exec matches by those.")
        });
        by_file.into_iter().chain(long).collect()
    }

    /// None if there is no tree.
    pub fn in_tree(&self, all: &[Listed]) -> Option<HashSet<Pid>> {
        let tree = self.tree.as_ref()?;
        let mut found: HashSet<Pid> = self.members.iter().copied().collect();
        let mut before = 0;
        while tree.follow_children && std::mem::replace(&mut before, found.len()) < found.len() {
            let children = all.iter().filter(|it| found.contains(&it.parent));
            let others = children.map(|it| it.pid).filter(|&pid| Some(pid) != self.own_pid);
            found.extend(others.collect::<Vec<_>>());
        }
        Some(found)
    }

    pub fn among(&self, mut all: Vec<Listed>) -> Vec<Listed> {
        let tree = self.in_tree(&all);
        all.retain(|it| {
            Some(it.pid) != self.own_pid
                && tree.as_ref().is_none_or(|tree| tree.contains(&it.pid))
                && self.names.iter().all(|names| names.contains(&it.name))
        });
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_narrowed_by_a_name_cut_as_the_kernel_cuts_it() {
        let name = "a-name-of-twenty-two-b";
        let all = || {
            [(9, 8, &name[..19]), (8, 7, "sh"), (7, 1, "sh"), (6, 1, &name[..19])]
                .map(|(pid, parent, name)| Listed {
                    pid: Pid(pid),
                    parent: Pid(parent),
                    name: name.into(),
                    is_kernel: false,
                })
                .into()
        };
        let found = |follow_children, exec: Option<&str>| {
            let tree = Some(Tree { roots: vec![Pid(7)], follow_children, held: false });
            let target = Target { tree, exec: exec.map(Into::into), ..Target::default() };
            let found = Selection::anywhere(&target, Os::FreeBSD).among(all());
            found.iter().map(|it| it.pid.0).collect::<Vec<_>>()
        };
        assert_eq!(found(true, None), [9, 8, 7]);
        assert_eq!(found(false, None), [7]);
        assert_eq!(found(true, Some(name)), [9]);
    }
}
