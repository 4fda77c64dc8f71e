//! Turns an address in a process into a place that still means something after it has exited.

mod loading;
mod runtimes;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use loading::Loading;
pub use runtimes::MappedRuntime;
use xprof_core::{Frame, LossKind, Nanos, Pid, Tid};
use xprof_host::loaders::{LoadId, Loaders};

use crate::mappings::{FileId, Mappings, Source};
use crate::module::{Content, Module, Modules};
use crate::names::perf_map::PerfMapFile;
use crate::unwind::{Row, Rule};

/// The cache of unwind rules starts afresh at this size.
const MOST_ROWS: usize = 1 << 15;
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
    /// A frame that a runtime has named.
    Named(u32),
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

/// Every module that is in use.
pub struct Code {
    pub mappings: Mappings,
    pub modules: Modules,
    /// The last number of a module, a perf map or a named frame.
    last_number: u32,
    /// The modules that have had each path.
    by_path: HashMap<PathBuf, Vec<u32>>,
    /// Those that were asked for by path alone. They are never forgotten.
    named: HashMap<PathBuf, u32>,
    /// The perf maps, by pid and the start of its layout.
    by_process: HashMap<(Pid, Nanos), u32>,
    frame_numbers: HashMap<Arc<Frame>, u32>,
    rows: HashMap<(u32, u64), Rc<Row>>,
    loaders: Loaders,
    loading: Loading,
    /// Whether `locate` waits for a file to be read.
    waits: bool,
    awaited: Option<LoadId>,
}

impl Code {
    /// It waits for each file, until that counts as stuck.
    pub fn waiting() -> Self {
        Self { waits: true, ..Self::new(Loaders::default()) }
    }

    /// It never waits: see `take_awaited`.
    pub fn new(loaders: Loaders) -> Self {
        let (mappings, modules, last_number, by_path, named, by_process, rows, loading) =
            Default::default();
        let (frame_numbers, waits, awaited) = (HashMap::default(), false, None);
        Self {
            mappings,
            modules,
            last_number,
            by_path,
            named,
            by_process,
            frame_numbers,
            rows,
            loaders,
            loading,
            waits,
            awaited,
        }
    }

    /// A load that a location since the last call was waiting for. Locate it again when that is done.
    pub fn take_awaited(&mut self) -> Option<LoadId> {
        self.awaited.take()
    }

    pub(crate) fn is_awaiting(&self) -> bool {
        self.awaited.is_some()
    }

    /// Brings the copies of perf maps up to date. Call it now and then.
    pub fn follow_perf_maps(&self) {
        self.modules.perf_maps.values().for_each(|map| map.follow(&self.loaders));
    }

    /// Forgets the files that neither these places nor a mapping refer to.
    pub fn retain(
        &mut self,
        code: impl Iterator<Item = Location>,
        statics: impl Iterator<Item = Static>,
    ) {
        self.finish_loads();
        let mut used: HashSet<u32> =
            self.mappings.modules().chain(self.named.values().copied()).collect();
        used.extend(statics.map(|place| place.module));
        used.extend(code.filter_map(|location| match location {
            Location::File { module: number, .. }
            | Location::Jit { process: number, .. }
            | Location::Named(number) => Some(number),
            Location::Unmapped | Location::Unknown => None,
        }));
        self.modules.files.retain(|number, _| used.contains(number));
        self.modules.perf_maps.retain(|number, _| used.contains(number));
        self.modules.named_frames.retain(|number, _| used.contains(number));
        self.frame_numbers.retain(|_, number| used.contains(number));
        self.by_path.retain(|_, numbers| {
            numbers.retain(|number| used.contains(number));
            !numbers.is_empty()
        });
        self.by_process.retain(|_, number| used.contains(number));
        self.rows.retain(|(number, _), _| used.contains(number));
        self.loading.retain(&used);
    }

    /// Has the file read on first use, so call it soon after `moment`.
    pub fn locate(&mut self, moment: Moment, address: u64) -> Location {
        let Some(layout) = self.mappings.at(moment.pid, moment.time) else {
            return Location::Unknown;
        };
        let Some(mapping) = layout.find(address, moment.time) else {
            return if layout.complete { Location::Unmapped } else { Location::Unknown };
        };
        let (since, start, offset) = (layout.since, mapping.start, mapping.offset_of(address));
        let counts_in_memory = mapping.counts_in_memory;
        let module = match (mapping.module.get(), &mapping.source) {
            (Some(&module), _) => Some(module),
            (None, Source::Anonymous) => None,
            (None, Source::Vdso) => Some(self.module_at(VDSO.as_ref())),
            (None, Source::File(id)) => Some(self.module_of(&id.clone(), &mapping.clone(), moment)),
        };
        let in_file = |module| match self.content(module) {
            Content::NotElf => None,
            Content::Elf(loaded) if counts_in_memory => {
                let image = &loaded.image;
                image.offset_of(image.base.wrapping_add(offset)).filter(|&it| image.is_code_at(it))
            }
            _ => Some(offset),
        };
        match module.and_then(|module| Some((module, in_file(module)?))) {
            Some((module, offset)) => Location::File { module, offset },
            None => {
                let process = self.perf_map(moment, since);
                Location::Jit { process, address, offset: address - start }
            }
        }
    }

    fn content(&self, module: u32) -> &Content {
        &self.modules.files[&module].content
    }

    /// Whether the location is in a part of a file that holds no code.
    pub fn is_data(&self, location: Location) -> bool {
        let Location::File { module, offset } = location else { return false };
        self.content(module).loaded().is_some_and(|it| !it.image.is_code_at(offset))
    }

    /// None for an address on the heap or a stack. Only code mappings are followed, but a module's
    /// variables lie at fixed distances above its code.
    pub fn locate_static(&mut self, moment: Moment, address: u64) -> Option<Static> {
        let mapping_start = self.mappings.at(moment.pid, moment.time)?.file_below(address)?.start;
        let Location::File { module, offset } = self.locate(moment, mapping_start) else {
            return None;
        };
        let image = &self.content(module).loaded()?.image;
        let linked = image.code_address_of(offset)?.checked_add(address - mapping_start)?;
        (linked < image.end).then_some(Static { module, address: linked })
    }

    /// The place at `distance` from where the file at `path`, or `[vdso]`, begins in memory.
    pub fn static_in(&mut self, path: &Path, distance: u64) -> Option<Static> {
        let module = self.module_at(path);
        let image = &self.content(module).loaded()?.image;
        let address = image.base.checked_add(distance).filter(|&address| address < image.end)?;
        Some(Static { module, address })
    }

    /// Likewise for code.
    pub fn locate_in(&mut self, path: &Path, distance: u64) -> Option<Location> {
        let Static { module, address } = self.static_in(path, distance)?;
        let offset = self.content(module).loaded()?.image.offset_of(address)?;
        Some(Location::File { module, offset })
    }

    /// Code that is in no file, of a process whose mappings are not followed.
    pub fn locate_generated(&mut self, moment: Moment, address: u64) -> Location {
        Location::Jit { process: self.perf_map(moment, Nanos::ZERO), address, offset: address }
    }

    fn module_at(&mut self, path: &Path) -> u32 {
        self.named.get(path).copied().unwrap_or_else(|| {
            let number = match path == VDSO {
                true => {
                    self.add(Module { path: path.into(), content: Content::vdso(), origin: None })
                }
                false => self.load_path(FileId { path: path.into(), device: None, inode: 0 }),
            };
            self.named.insert(path.into(), number);
            number
        })
    }

    /// How to find the caller of the code at `location`.
    pub fn row(&mut self, location: Location) -> Rc<Row> {
        match location {
            Location::File { module, offset } => {
                if self.rows.len() >= MOST_ROWS {
                    self.rows.clear();
                }
                let find = || Rc::new(self.modules.files[&module].row(offset));
                self.rows.entry((module, offset)).or_insert_with(find).clone()
            }
            Location::Jit { address, .. } => Rc::new(Row::for_page(Rule::FramePointer, address)),
            Location::Unmapped | Location::Named(_) => {
                Rc::new(Row::single(Rule::Broken(LossKind::NoUnwindRule)))
            }
            Location::Unknown => Rc::new(Row::single(Rule::Broken(LossKind::UnreadableProcess))),
        }
    }

    fn new_number(&mut self) -> u32 {
        self.last_number = self.last_number.wrapping_add(1);
        self.last_number
    }

    /// The same content at the same path keeps its number.
    fn add(&mut self, module: Module) -> u32 {
        let is_same = |number: &&u32| self.content(**number).is_same(&module.content);
        let known = self.by_path.get(&module.path).and_then(|it| it.iter().rfind(is_same)).copied();
        let number = known.unwrap_or_else(|| {
            let number = self.new_number();
            self.by_path.entry(module.path.clone()).or_default().push(number);
            number
        });
        self.modules.files.insert(number, module);
        number
    }

    fn perf_map(&mut self, moment: Moment, since: Nanos) -> u32 {
        let number = self.by_process.get(&(moment.pid, since)).copied().unwrap_or_else(|| {
            let (number, map) = (self.new_number(), PerfMapFile::new(moment, since));
            map.follow(&self.loaders);
            self.modules.perf_maps.insert(number, map);
            self.by_process.insert((moment.pid, since), number);
            number
        });
        self.modules.perf_maps[&number].note_use();
        number
    }
}
