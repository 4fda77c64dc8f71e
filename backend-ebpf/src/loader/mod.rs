//! From the BPF object to maps and verified programs.
//!
//! aya parses, relocates and links. The calls that load are made here, so that only the programs in use are linked,
//! and so that several can be verified at once.

mod calls;
pub mod kernel_types;

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io, thread};

use aya::maps::MapData;
use aya_obj::btf::{Btf, BtfFeatures};
use aya_obj::{Function, Object, ProgramSection};
pub use calls::{attach, attach_uprobe};
use object::{Object as _, ObjectSection as _};

#[cfg(not(target_arch = "aarch64"))]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../objects/xprof.x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../objects/xprof.aarch64.o");

/// More would not help, since one program takes a third of the time.
const VERIFYING_THREADS: usize = 3;

/// A program's name, and the tracepoint, function or kind of iteration that it is verified for.
pub type Placed = (&'static str, &'static str);

fn own_types() -> Option<&'static [u8]> {
    object::File::parse(OBJECT).ok()?.section_by_name(".BTF")?.data().ok()
}

/// The kernel has refused a program.
#[derive(Debug)]
struct Refusal {
    error: io::Error,
    verifier_log: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", format!("{}\n{}", self.error, self.verifier_log).trim_end())
    }
}

impl Error for Refusal {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.error)
    }
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Programs {
    object: Mutex<Object>,
    own_types: OwnedFd,
    /// Each lock is held while its program is verified.
    loaded: HashMap<String, Mutex<Option<Arc<OwnedFd>>>>,
}

fn text_sections(object: &Object) -> HashSet<usize> {
    object.functions.keys().map(|&(section, _)| section).collect()
}

/// The object, in words for their alignment. Source lines only serve to read the verifier's log, and aya copies all of them
/// for each function, which takes 17 MB. So they are left out unless there is a debug log.
fn object_words() -> Option<Vec<u64>> {
    const LINE_BYTES_FIELD: usize = 20;
    let mut words = vec![0; OBJECT.len().div_ceil(size_of::<u64>())];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    bytes[..OBJECT.len()].copy_from_slice(OBJECT);
    if !log::log_enabled!(log::Level::Debug) {
        let header = object::File::parse(OBJECT).ok()?.section_by_name(".BTF.ext")?.file_range()?.0;
        bytes[header as usize + LINE_BYTES_FIELD..][..size_of::<u32>()].fill(0);
    }
    Some(words)
}

fn parse(config: &[u8]) -> io::Result<Object> {
    let words = object_words().ok_or(io::ErrorKind::InvalidData)?;
    let mut object = Object::parse(bytemuck::cast_slice(&words)).map_err(io::Error::other)?;
    object.patch_map_data([("config", (config, true))].into()).map_err(io::Error::other)?;
    let types =
        Btf::parse(&kernel_types::get()?.used, object.endianness).map_err(io::Error::other)?;
    object.relocate_btf(&types).map_err(io::Error::other)?;
    Ok(object)
}

impl Programs {
    /// Creates the maps, some with `sizes` of their own, and gives them by name. They must stay open while programs are loaded.
    pub fn new(
        config: &[u8],
        sizes: &[(&str, u32)],
    ) -> io::Result<(Arc<Self>, HashMap<String, MapData>)> {
        let mut object = parse(config)?;
        // Linux 6.1 has all of these.
        let features = BtfFeatures::new(true, true, true, true, true, true, true, true);
        let types = object.fixup_and_sanitize_btf(&features).map_err(io::Error::other)?;
        let own_types = calls::load_types(&types.map(Btf::to_bytes).unwrap_or_default())?;
        let (mut maps, mut definitions) = (HashMap::new(), std::mem::take(&mut object.maps));
        for (name, definition) in &mut definitions {
            if let Some(&(_, entries)) = sizes.iter().find(|size| size.0 == name) {
                definition.set_max_entries(entries);
            }
            let map = MapData::create(definition.clone(), name, None).map_err(io::Error::other)?;
            if !definition.data().is_empty() {
                calls::fill_and_freeze(map.fd().as_fd(), definition.data())?;
            }
            maps.insert(name.clone(), map);
        }
        let numbered = definitions
            .iter()
            .map(|(name, it)| (name.as_str(), maps[name].fd().as_fd().as_raw_fd(), it));
        object.relocate_maps(numbered, &text_sections(&object)).map_err(io::Error::other)?;
        let loaded = object.programs.keys().map(|name| (name.clone(), Mutex::default())).collect();
        Ok((Arc::new(Self { object: Mutex::new(object), own_types, loaded }), maps))
    }

    /// The program's code with all that it calls. aya links every program that the object lists, in place.
    fn link(&self, name: &str) -> io::Result<(ProgramSection, Function)> {
        let object = &mut *locked(&self.object);
        let program = object.programs[name].clone();
        let (key, section) = (program.function_key(), program.section.clone());
        let unlinked = object.functions[&key].clone();
        let all = std::mem::replace(&mut object.programs, [(name.into(), program)].into());
        let result = object.relocate_calls(&text_sections(object));
        object.programs = all;
        let linked = object.functions.insert(key, unlinked);
        result.map_err(io::Error::other)?;
        Ok((section, linked.ok_or(io::ErrorKind::NotFound)?))
    }

    /// Loads the program, unless that has been done.
    pub fn get(&self, (name, place): (&str, &str)) -> io::Result<Arc<OwnedFd>> {
        let mut slot = locked(self.loaded.get(name).ok_or(io::ErrorKind::NotFound)?);
        if let Some(program) = &*slot {
            return Ok(program.clone());
        }
        let (section, code) = self.link(name)?;
        let load = |log: &mut [u8]| {
            calls::load_program(&section, place, &code, self.own_types.as_fd(), log)
        };
        let program = load(&mut []).map_err(|error| {
            const LOG_BYTES: usize = 16 << 20;
            let mut log = vec![0; LOG_BYTES];
            drop(load(&mut log));
            io::Error::other(Refusal { error, verifier_log: crate::abi::text(&log) })
        })?;
        log::debug!("{name} is loaded");
        Ok(slot.insert(Arc::new(program)).clone())
    }

    /// None if it has not been loaded.
    pub fn peek(&self, name: &str) -> Option<Arc<OwnedFd>> {
        locked(self.loaded.get(name)?).clone()
    }

    pub fn unload(&self, name: &str) {
        self.loaded.get(name).into_iter().for_each(|slot| *locked(slot) = None);
    }

    /// Begins to load these in order, on other threads. An error is left for `get` to meet again.
    pub fn preload(self: &Arc<Self>, programs: Vec<Placed>) {
        let queue = Arc::new(Mutex::new(programs.into_iter()));
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..(cpus - 1).min(VERIFYING_THREADS) {
            let (programs, queue) = (self.clone(), queue.clone());
            let work = move || {
                std::iter::from_fn(|| locked(&queue).next()).for_each(|it| drop(programs.get(it)))
            };
            drop(thread::Builder::new().name("verifier".into()).spawn(work));
        }
    }
}
