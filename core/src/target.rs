//! Whom to measure.

use std::fmt;
use std::fs::File;
use std::path::PathBuf;

use crate::Pid;

/// Linux keeps no more of a process's name.
pub const LINUX_NAME_BYTES: usize = 15;

/// The processes that match every part that is set. With none set, the whole machine.
#[derive(Debug, Default)]
pub struct Target {
    pub tree: Option<Tree>,
    /// The process's name, which need not be UTF-8.
    pub exec: Option<Vec<u8>>,
    /// The process runs any one of these files.
    pub binaries: Vec<Binary>,
    pub cgroup: Option<PathBuf>,
    /// The executables in which a plan's functions are looked for. They select no process.
    pub programs: Vec<Binary>,
    /// For a trace of locks, the executable of a launched command.
    pub launched: Vec<Binary>,
}

/// An executable. It is opened at once, since it may have been deleted or be in a container.
#[derive(Debug)]
pub struct Binary {
    pub name: String,
    pub file: File,
}

/// Some processes, and perhaps their present and future descendants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    pub roots: Vec<Pid>,
    pub follow_children: bool,
    /// The first root is a launched command that is being held. It counts from its exec on.
    pub held: bool,
}

impl Target {
    /// Joins the parts of a target's description.
    pub const NARROWED: &str = ", narrowed to ";

    pub fn is_whole_machine(&self) -> bool {
        self.tree.is_none() && self.filters().is_empty()
    }

    /// Describes each part but the tree.
    pub fn filters(&self) -> Vec<String> {
        let named = |name| format!("processes named {}", String::from_utf8_lossy(name));
        let files: Vec<&str> = self.binaries.iter().map(|file| file.name.as_str()).collect();
        let parts = [
            self.exec.as_deref().map(named),
            (!files.is_empty()).then(|| format!("processes running {}", files.join(" or "))),
            self.cgroup.as_ref().map(|path| format!("cgroup {}", path.display())),
        ];
        parts.into_iter().flatten().collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_whole_machine() {
            return f.write_str("the whole machine");
        }
        let tree = self.tree.iter().map(|tree| {
            let pids: Vec<String> = tree.roots.iter().map(Pid::to_string).collect();
            let children = if tree.follow_children { " and descendants" } else { "" };
            format!("pid {}{children}", pids.join(","))
        });
        f.write_str(&tree.chain(self.filters()).collect::<Vec<_>>().join(Self::NARROWED))
    }
}
