//! Turns an address in a process into a place that still means something after it has exited.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use xprof_core::{LossKind, Nanos, Pid, Tid};
use xprof_host::process;
use xprof_host::root::Root;

use crate::mappings::{FileId, Mapping, Mappings, Source};
use crate::module::{Content, Module};
use crate::names::debug_file::Places;
use crate::names::perf_map::{PerfMap, PerfMapFile};
use crate::unwind::{Row, Rule, arch};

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
    vacancies: Vec<u32>,
    perf_maps: HashMap<u32, PerfMapFile>,
    /// By pid and the start of its layout.
    by_process: HashMap<(Pid, Nanos), u32>,
    last_process: u32,
    /// Those of them whose memory did not answer.
    unreadable: HashSet<u32>,
    debug_folders: Vec<PathBuf>,
    /// Debug information stays in memory, since more names will be asked for.
    pub(crate) keeps_names: bool,
    by_file: HashMap<Rc<FileId>, u32>,
    by_path: HashMap<PathBuf, u32>,
    roots: HashMap<(u64, u64), Arc<Root>>,
}

impl Code {
    pub fn new(debug_folders: Vec<PathBuf>, keeps_names: bool) -> Self {
        Self { debug_folders, keeps_names, ..Self::default() }
    }

    /// Closes the files that neither these places nor a mapping refer to. A container's file systems
    /// stay mounted for as long as one is open.
    pub fn retain(
        &mut self,
        code: impl Iterator<Item = Location>,
        statics: impl Iterator<Item = Static>,
    ) {
        let mut used: HashSet<u32> =
            self.mappings.modules().chain(self.by_path.values().copied()).collect();
        used.extend(statics.map(|place| place.module));
        let mut processes = HashSet::new();
        for location in code {
            match location {
                Location::File { module, .. } => _ = used.insert(module),
                Location::Jit { process, .. } => _ = processes.insert(process),
                Location::Unmapped | Location::Unknown => {}
            }
        }
        self.vacancies = (0..self.modules.len() as u32).filter(|at| !used.contains(at)).collect();
        self.vacancies.iter().for_each(|&at| self.modules[at as usize] = Module::vacant());
        self.by_file.retain(|_, at| used.contains(at));
        self.perf_maps.retain(|at, _| processes.contains(at));
        self.by_process.retain(|_, at| processes.contains(at));
        self.unreadable.retain(|at| processes.contains(at));
        self.roots.retain(|_, root| Arc::strong_count(root) > 1);
    }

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

    /// Whether the location is in a part of a file that holds no code.
    pub fn is_data(&self, location: Location) -> bool {
        let Location::File { module, offset } = location else { return false };
        self.modules[module as usize]
            .content
            .loaded()
            .is_some_and(|it| !it.image.is_code_at(offset))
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
            let places = self.places(Root::own().ok());
            let index = self.add(match path == VDSO {
                true => Module::vdso(places),
                false => Module::at_path(path.into(), places),
            });
            self.by_path.insert(path.into(), index);
            index
        })
    }

    /// Like `row`, but it looks at generated code while the process is there.
    pub(crate) fn row_in(&mut self, moment: Moment, location: Location) -> Rc<Row> {
        const AROUND: u64 = 16;
        if let Location::Jit { process, address, offset } = location
            && !self.unreadable.contains(&process)
        {
            let before = offset.min(AROUND);
            match process::read_memory(
                moment.tid,
                address.wrapping_sub(before),
                2 * AROUND as usize,
            ) {
                Ok(code) => {
                    if let Some(step) = arch::generated_step(&code, before as usize) {
                        return Rc::new(Row::single(Rule::Step(step)));
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                    _ = self.unreadable.insert(process)
                }
                Err(_) => {}
            }
        }
        self.row(location)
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
        let places = self.places(Root::of(tid).ok());
        let others = if places.home.is_some() {
            Vec::from_iter(places.own.clone())
        } else {
            self.roots.values().cloned().collect()
        };
        let module = Module::open(id, mapping, tid, places, others);
        let unreadable = |module: &Module| matches!(module.content, Content::Unreadable);
        let failed_before = known.filter(|&known| unreadable(&self.modules[known as usize]));
        let index =
            failed_before.filter(|_| unreadable(&module)).unwrap_or_else(|| self.add(module));
        self.by_file.insert(id.clone(), index);
        index
    }

    fn add(&mut self, module: Module) -> u32 {
        let Some(at) = self.vacancies.pop() else {
            self.modules.push(module);
            return self.modules.len() as u32 - 1;
        };
        self.modules[at as usize] = module;
        at
    }

    fn root(&mut self, root: Option<Root>) -> Option<Arc<Root>> {
        let root = root?;
        Some(self.roots.entry(root.identity().ok()?).or_insert_with(|| Arc::new(root)).clone())
    }

    fn places(&mut self, home: Option<Root>) -> Places {
        let folders = self.debug_folders.clone();
        Places { home: self.root(home), own: self.root(Root::own().ok()), folders }
    }

    pub(crate) fn read_perf_map(&mut self, process: u32) -> PerfMap {
        self.perf_maps.get_mut(&process).map(PerfMapFile::read).unwrap_or_default()
    }

    fn perf_map(&mut self, moment: Moment, since: Nanos) -> u32 {
        self.by_process.get(&(moment.pid, since)).copied().unwrap_or_else(|| {
            let Places { home, own, .. } = self.places(Root::of(moment.tid).ok());
            self.last_process = self.last_process.wrapping_add(1);
            self.perf_maps.insert(self.last_process, PerfMapFile::new(moment, since, home.or(own)));
            self.by_process.insert((moment.pid, since), self.last_process);
            self.last_process
        })
    }
}
