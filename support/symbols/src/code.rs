//! Turns an address in a process into a place that still means something after it has exited.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use xprof_core::{LossKind, Nanos, Pid, Tid};
use xprof_host::root::Root;

use crate::mappings::{FileId, Mapping, Mappings, Source};
use crate::module::{Content, Module};
use crate::names::perf_map::PerfMapFile;
use crate::unwind::{Row, Rule};

const VDSO: &str = "[vdso]";

/// A thread at a point in time.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub pid: Pid,
    pub tid: Tid,
    pub time: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    File {
        module: u32,
        offset: u64,
    },
    /// Code that a process made itself. The offset counts from the start of its mapping.
    Jit {
        process: u32,
        address: u64,
        offset: u64,
    },
    /// In no mapping, of a process whose mappings are all known.
    Unmapped,
    /// In a process whose mappings could not be read.
    Unknown,
}

/// A place among a module's static variables, as an address of its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Static {
    pub(crate) module: u32,
    pub address: u64,
}

/// Every module met so far.
#[derive(Default)]
pub struct Code {
    pub mappings: Mappings,
    pub(crate) modules: Vec<Module>,
    /// By pid and the start of its layout.
    pub(crate) perf_maps: IndexMap<(Pid, Nanos), PerfMapFile>,
    by_file: HashMap<Rc<FileId>, u32>,
    by_path: HashMap<PathBuf, u32>,
    roots: HashMap<(u64, u64), Arc<Root>>,
}

impl Code {
    /// Opens the file on first use, so call it soon after `moment`.
    pub fn locate(&mut self, moment: Moment, address: u64) -> Location {
        let Some(layout) = self.mappings.at(moment.pid, moment.time) else {
            return Location::Unknown;
        };
        let Some(mapping) = layout.find(address, moment.time) else {
            return if layout.complete { Location::Unmapped } else { Location::Unknown };
        };
        let (since, start, offset) = (layout.since, mapping.start, mapping.offset_of(address));
        let module = match mapping.module.get() {
            Some(&module) => Some(module),
            None if mapping.source == Source::Anonymous => None,
            None => self.resolve(&mapping.clone(), moment.tid),
        };
        match module.filter(|&at| !matches!(self.modules[at as usize].content, Content::NotElf)) {
            Some(module) => Location::File { module, offset },
            None => {
                let process = self.perf_map(moment, since);
                Location::Jit { process, address, offset: address - start }
            }
        }
    }

    /// None for an address on the heap or a stack. Only code mappings are followed, but a module's
    /// variables lie at fixed distances above its code.
    pub fn locate_static(&mut self, moment: Moment, address: u64) -> Option<Static> {
        let mapping_start = self.mappings.at(moment.pid, moment.time)?.file_below(address)?.start;
        let Location::File { module, offset } = self.locate(moment, mapping_start) else {
            return None;
        };
        let Content::Elf(loaded) = &self.modules[module as usize].content else { return None };
        let linked = loaded.image.code_address_of(offset)?.checked_add(address - mapping_start)?;
        (linked < loaded.image.end).then_some(Static { module, address: linked })
    }

    /// The place at `distance` from where the file at `path`, or `[vdso]`, begins in memory.
    pub fn static_in(&mut self, path: &Path, distance: u64) -> Option<Static> {
        let module = self.module_at(path);
        let image = &self.modules[module as usize].content.loaded()?.image;
        let address = image.base.checked_add(distance).filter(|&address| address < image.end)?;
        Some(Static { module, address })
    }

    /// Likewise for code.
    pub fn locate_in(&mut self, path: &Path, distance: u64) -> Option<Location> {
        let Static { module, address } = self.static_in(path, distance)?;
        let offset = self.modules[module as usize].content.loaded()?.image.offset_of(address)?;
        Some(Location::File { module, offset })
    }

    /// Code that is in no file, of a process whose mappings are not followed.
    pub fn locate_generated(&mut self, moment: Moment, address: u64) -> Location {
        Location::Jit { process: self.perf_map(moment, Nanos::ZERO), address, offset: address }
    }

    fn module_at(&mut self, path: &Path) -> u32 {
        self.by_path.get(path).copied().unwrap_or_else(|| {
            let roots = self.root(Root::own().ok()).into_iter().collect();
            let index = self.add(match path == VDSO {
                true => Module::vdso(roots),
                false => Module::at_path(path.into(), roots),
            });
            self.by_path.insert(path.into(), index);
            index
        })
    }

    /// How to find the caller of the code at `location`.
    pub fn row(&mut self, location: Location) -> Rc<Row> {
        match location {
            Location::File { module, offset } => self.modules[module as usize].row(offset),
            Location::Jit { address, .. } => Rc::new(Row::for_page(Rule::FramePointer, address)),
            Location::Unmapped => Rc::new(Row::single(Rule::Broken(LossKind::NoUnwindRule))),
            Location::Unknown => Rc::new(Row::single(Rule::Broken(LossKind::UnreadableProcess))),
        }
    }

    fn resolve(&mut self, mapping: &Mapping, tid: Tid) -> Option<u32> {
        let module = match &mapping.source {
            Source::Anonymous => return None,
            Source::Vdso => self.module_at(VDSO.as_ref()),
            Source::File(id) => match self.by_file.get(id) {
                Some(&known) if self.modules[known as usize].is_current() => known,
                known => self.open(id, known.copied(), mapping, tid),
            },
        };
        Some(*mapping.module.get_or_init(|| module))
    }

    fn open(&mut self, id: &Rc<FileId>, known: Option<u32>, mapping: &Mapping, tid: Tid) -> u32 {
        let module = Module::open(id, mapping, tid, self.roots_of(tid));
        let unreadable = |module: &Module| matches!(module.content, Content::Unreadable);
        let failed_before = known.filter(|&known| unreadable(&self.modules[known as usize]));
        let index =
            failed_before.filter(|_| unreadable(&module)).unwrap_or_else(|| self.add(module));
        self.by_file.insert(id.clone(), index);
        index
    }

    fn add(&mut self, module: Module) -> u32 {
        self.modules.push(module);
        self.modules.len() as u32 - 1
    }

    fn root(&mut self, root: Option<Root>) -> Option<Arc<Root>> {
        let root = root?;
        Some(self.roots.entry(root.identity().ok()?).or_insert_with(|| Arc::new(root)).clone())
    }

    /// The thread's root if it is still alive, and xprof's own.
    fn roots_of(&mut self, tid: Tid) -> Vec<Arc<Root>> {
        let roots = [Root::of(tid), Root::own()].map(|root| self.root(root.ok()));
        let mut roots: Vec<_> = roots.into_iter().flatten().collect();
        roots.dedup_by(|a, b| Arc::ptr_eq(a, b));
        roots
    }

    fn perf_map(&mut self, moment: Moment, since: Nanos) -> u32 {
        let key = (moment.pid, since);
        self.perf_maps.get_index_of(&key).unwrap_or_else(|| {
            let root = self.roots_of(moment.tid).into_iter().next();
            self.perf_maps.insert_full(key, PerfMapFile::new(moment, since, root)).0
        }) as u32
    }
}
