//! Finds out which module a mapping shows. A loader opens the file for each new mapping, since no file is
//! held open to tell whether it has changed.

use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use xprof_core::{LossKind, Nanos, Pid, Tid};
use xprof_host::loaders::{Lane, Load};
use xprof_host::{machine, process};

use super::{Code, Moment};
use crate::files::{Cache, Found, Origin};
use crate::mappings::{FileId, Mapping};
use crate::module::{Content, Module};

/// After running out of open files, a file is left alone for this long.
const REST: Nanos = Nanos(500_000_000);
const MOST_ROOTS: usize = 256;

struct Pending {
    load: Load<Found>,
    origin: Origin,
    asked_at: Nanos,
    /// The answer is for this mapping, whatever it is.
    module: Rc<OnceCell<u32>>,
}

/// What a file turned out to be when it was last looked at.
#[derive(Clone, Copy)]
struct Checked {
    module: u32,
    at: Nanos,
}

#[derive(Default)]
pub struct Loading {
    pending: HashMap<Rc<FileId>, Pending>,
    checked: HashMap<Rc<FileId>, Checked>,
    cache: Cache,
    /// A process for each root that has been seen. The files of a process that has gone are looked for there.
    roots: HashMap<(u64, u64), Pid>,
}

impl Loading {
    pub fn retain(&mut self, modules: &HashSet<u32>) {
        self.checked.retain(|_, checked| modules.contains(&checked.module));
        self.roots.retain(|_, pid| process::is_running(*pid));
    }

    fn note_root(&mut self, root: (u64, u64), pid: Pid) {
        let is_wanted = match self.roots.get(&root) {
            Some(&known) => known != pid && !process::is_running(known),
            None => self.roots.len() < MOST_ROOTS,
        };
        if is_wanted {
            self.roots.insert(root, pid);
        }
    }
}

impl Code {
    /// The module of a mapped file. Until the file has been read it is one without content, and
    /// `take_awaited` tells what to wait for.
    pub(super) fn module_of(&mut self, id: &Rc<FileId>, mapping: &Mapping, moment: Moment) -> u32 {
        let mapped_at = || (mapping.since > Nanos::ZERO).then(|| machine::unix_time(mapping.since));
        // The first round may only finish a load for another mapping of the file.
        for _ in 0..2 {
            if let Some(module) = self.known_module(id, mapping, mapped_at()) {
                return module;
            }
            if !self.loading.pending.contains_key(id) {
                let mapper = Some((moment, mapping.start..mapping.end));
                let origin = Origin { id: FileId::clone(id), mapper, mapped_at: mapped_at() };
                self.start_load(id, origin, mapping.module.clone());
            }
            let load = &self.loading.pending[id].load;
            let Some(found) = (if self.waits { load.wait() } else { load.take() }) else { break };
            self.finish_load(id, found);
        }
        self.known_module(id, mapping, mapped_at()).unwrap_or_else(|| {
            self.awaited = self.awaited.or(self.loading.pending.get(id).map(|it| it.load.id));
            let content = Content::Unread(LossKind::SlowFile);
            self.add(Module { path: id.path.clone(), content, origin: None })
        })
    }

    /// What was found out for another mapping holds too, if the file was mapped before it was looked at
    /// and has not changed since it was mapped.
    fn known_module(
        &self,
        id: &FileId,
        mapping: &Mapping,
        mapped_at: Option<Nanos>,
    ) -> Option<u32> {
        mapping.module.get().copied().or_else(|| {
            let Checked { module, at } = *self.loading.checked.get(id)?;
            let holds = match &self.modules.files[&module].content {
                Content::Elf(loaded) => mapped_at.is_none_or(|it| loaded.stamp.changed_at <= it),
                Content::Unread(LossKind::TooManyFiles) => {
                    return (machine::now() < at + REST).then_some(module);
                }
                Content::Unread(LossKind::UnreadableFile) => false,
                Content::Unread(_) | Content::NotElf => true,
            };
            (holds && mapping.since <= at).then(|| *mapping.module.get_or_init(|| module))
        })
    }

    fn start_load(&mut self, id: &Rc<FileId>, origin: Origin, module: Rc<OnceCell<u32>>) {
        let others = Vec::from_iter(self.loading.roots.values().map(|pid| Tid(pid.0)));
        let (cache, wanted, asked_at) =
            (self.loading.cache.clone(), origin.clone(), machine::now());
        let load = self.loaders.start(Lane::Files(id.device), move || wanted.load(&others, &cache));
        self.loading.pending.insert(id.clone(), Pending { load, origin, asked_at, module });
    }

    fn finish_load(&mut self, id: &Rc<FileId>, Found { content, root }: Found) {
        let Some(Pending { origin, asked_at, module: answer, .. }) =
            self.loading.pending.remove(id)
        else {
            return;
        };
        if let Some((root, (moment, _))) = root.zip(origin.mapper.as_ref()) {
            self.loading.note_root(root, moment.pid);
        }
        let may_pass = matches!(content, Content::Unread(LossKind::TooManyFiles));
        let module = self.add(Module { path: id.path.clone(), content, origin: Some(origin) });
        if !may_pass {
            answer.get_or_init(|| module);
        }
        self.loading.checked.insert(id.clone(), Checked { module, at: asked_at });
    }

    /// Takes in the loads that are done, including those that nothing waits for any more.
    pub(super) fn finish_loads(&mut self) {
        let done =
            self.loading.pending.iter().filter_map(|(id, it)| Some((id.clone(), it.load.take()?)));
        for (id, found) in Vec::from_iter(done) {
            self.finish_load(&id, found);
        }
    }

    /// Whatever file has this path now.
    pub(super) fn load_path(&mut self, id: FileId) -> u32 {
        let (path, origin) = (id.path.clone(), Origin { id, mapper: None, mapped_at: None });
        let (cache, wanted) = (self.loading.cache.clone(), origin.clone());
        let found = self.loaders.start(Lane::Files(None), move || wanted.load(&[], &cache)).wait();
        let content = found.map_or(Content::Unread(LossKind::SlowFile), |found| found.content);
        self.add(Module { path, content, origin: Some(origin) })
    }
}
