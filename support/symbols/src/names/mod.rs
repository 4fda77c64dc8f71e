//! Names for locations. A name comes from a symbol that covers the address, or it is
//! `module+0xoffset`: never the nearest symbol.

pub(crate) mod debug_file;
pub(crate) mod debug_info;
mod dwarf;
pub(crate) mod elf_symbols;
#[cfg(target_os = "linux")]
mod later;
pub(crate) mod module_names;
mod namer;
pub(crate) mod perf_map;
mod split_dwarf;
pub(crate) mod symbol_table;
mod units;

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use module_names::ModuleNames;
pub use namer::{Namer, build_id};
use xprof_core::{Frame, FrameId, FrameKind, ProfileBuilder};
#[cfg(target_os = "linux")]
pub use {
    debug_file::{DebugFile, hex},
    later::{Fetch, complete},
};

use crate::{Location, Modules, Static, allowance};

const NO_CODE: u64 = u64::MAX;

#[derive(Default)]
pub struct Names {
    /// The frames at each location, outermost first: more than one where calls were inlined.
    pub frames: HashMap<Location, Vec<FrameId>>,
    /// The variable around each place that a symbol covers, and its addresses.
    pub variables: HashMap<Static, (String, Range<u64>)>,
}

/// Names the locations of a trace, a batch at a time.
pub struct BatchNamer {
    debug_folders: Vec<PathBuf>,
    /// By module, for the next batch.
    kept: HashMap<u32, ModuleNames>,
}

impl BatchNamer {
    pub fn new(debug_folders: Vec<PathBuf>) -> Self {
        Self { debug_folders, kept: HashMap::new() }
    }

    /// Modules are done one by one. If this batch `is_last`, or memory is short, one's debug information goes
    /// before the next one's is read.
    pub fn name_all(
        &mut self,
        modules: &Modules,
        (mut locations, statics): (Vec<Location>, &[Static]),
        profile: &mut ProfileBuilder,
        is_last: bool,
        hurry: &dyn Fn() -> bool,
    ) -> Names {
        self.kept.retain(|number, _| modules.files.contains_key(number));
        // A library that holds a lock need not be on any stack.
        locations.extend(
            statics.iter().map(|place| Location::File { module: place.module, offset: NO_CODE }),
        );
        locations.sort_unstable();
        locations.dedup();
        let mut named = Names::default();
        for group in locations.chunk_by(|a, b| owner(a) == owner(b)) {
            let mut keep = |profile: &mut ProfileBuilder,
                            frames: Vec<Frame>,
                            location: &Location| {
                named
                    .frames
                    .insert(*location, frames.into_iter().map(|it| profile.frame(it)).collect());
            };
            match group[0] {
                Location::File { module: number, .. } => {
                    let module = &modules.files[&number];
                    let read = || ModuleNames::new(module, &self.debug_folders, hurry());
                    let names = self.kept.remove(&number).unwrap_or_else(read);
                    for at in group.iter().filter(|at| position(at).1 != NO_CODE) {
                        let frames = names.frames(module, position(at).1, profile);
                        keep(profile, frames, at);
                    }
                    let own = statics.iter().filter(|place| place.module == number);
                    named.variables.extend(own.filter_map(|&place| {
                        Some((place, names.variable(module, place.address)?))
                    }));
                    if !is_last && !names.was_slow() && allowance::is_ample() {
                        self.kept.insert(number, names);
                    }
                }
                Location::Jit { process, .. } => {
                    let map = modules.perf_maps[&process].read();
                    group.iter().for_each(|at| keep(profile, vec![map.frame(position(at))], at));
                }
                at @ Location::Named(number) => {
                    keep(profile, vec![Frame::clone(&modules.named_frames[&number])], &at)
                }
                Location::Unmapped | Location::Unknown => {
                    let unknown = || vec![Frame::new("[unknown]", FrameKind::Unnamed)];
                    group.iter().for_each(|at| keep(profile, unknown(), at));
                }
            }
        }
        named
    }
}

fn owner(location: &Location) -> Option<(bool, u32)> {
    match *location {
        Location::File { module, .. } => Some((true, module)),
        Location::Jit { process: number, .. } | Location::Named(number) => Some((false, number)),
        Location::Unmapped | Location::Unknown => None,
    }
}

/// The address, where there is one, and the offset.
fn position(location: &Location) -> (u64, u64) {
    match *location {
        Location::File { offset, .. } => (0, offset),
        Location::Jit { address, offset, .. } => (address, offset),
        Location::Named(_) | Location::Unmapped | Location::Unknown => (0, 0),
    }
}
