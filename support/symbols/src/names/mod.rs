//! Names for locations. A name comes from a symbol that covers the address, or it is
//! `module+0xoffset`: never the nearest symbol.

pub(crate) mod debug_file;
#[cfg(target_os = "linux")]
mod debuginfod;
mod dwarf;
#[cfg(target_os = "linux")]
mod later;
pub(crate) mod module_names;
mod namer;
pub(crate) mod perf_map;
pub(crate) mod symbol_table;

use std::collections::HashMap;
use std::ops::Range;

#[cfg(target_os = "linux")]
pub use debuginfod::Watcher;
#[cfg(target_os = "linux")]
pub use later::Sources;
use module_names::ModuleNames;
pub use namer::{Namer, build_id};
use xprof_core::{Frame, FrameId, FrameKind, ProfileBuilder};

use crate::{Code, Location, Static};

const NO_CODE: u64 = u64::MAX;

#[derive(Default)]
pub struct Names {
    /// The frames at each location, outermost first: more than one where calls were inlined.
    pub frames: HashMap<Location, Vec<FrameId>>,
    /// The variable around each place that a symbol covers, and its addresses.
    pub variables: HashMap<Static, (String, Range<u64>)>,
}

/// Modules are done one by one, so that one's debug information can go before the next one's is read.
pub fn name_all(
    code: &mut Code,
    mut locations: Vec<Location>,
    statics: &[Static],
    profile: &mut ProfileBuilder,
    hurry: &dyn Fn() -> bool,
) -> Names {
    // A library that holds a lock need not be on any stack.
    locations.extend(
        statics.iter().map(|place| Location::File { module: place.module, offset: NO_CODE }),
    );
    locations.sort_unstable();
    locations.dedup();
    let mut named = Names::default();
    for group in locations.chunk_by(|a, b| owner(a) == owner(b)) {
        let mut keep = |profile: &mut ProfileBuilder, frames: Vec<Frame>, location: &Location| {
            named
                .frames
                .insert(*location, frames.into_iter().map(|frame| profile.frame(frame)).collect());
        };
        match group[0] {
            Location::File { module: index, .. } => {
                let module = &mut code.modules[index as usize];
                let names =
                    module.names.take().unwrap_or_else(|| ModuleNames::new(module, hurry()));
                for at in group.iter().filter(|at| position(at).1 != NO_CODE) {
                    let frames = names.frames(module, position(at).1, profile);
                    keep(profile, frames, at);
                }
                let own = statics.iter().filter(|place| place.module == index);
                named.variables.extend(
                    own.filter_map(|&place| Some((place, names.variable(module, place.address)?))),
                );
                module.names = code.keeps_names.then_some(names);
            }
            Location::Jit { process, .. } => {
                let map = code.read_perf_map(process);
                group.iter().for_each(|at| keep(profile, vec![map.frame(position(at))], at));
            }
            Location::Unmapped | Location::Unknown => {
                let unknown = || vec![Frame::new("[unknown]", FrameKind::Unnamed)];
                group.iter().for_each(|at| keep(profile, unknown(), at));
            }
        }
    }
    named
}

fn owner(location: &Location) -> Option<(bool, u32)> {
    match *location {
        Location::File { module, .. } => Some((true, module)),
        Location::Jit { process, .. } => Some((false, process)),
        Location::Unmapped | Location::Unknown => None,
    }
}

/// The address, where there is one, and the offset.
fn position(location: &Location) -> (u64, u64) {
    match *location {
        Location::File { offset, .. } => (0, offset),
        Location::Jit { address, offset, .. } => (address, offset),
        Location::Unmapped | Location::Unknown => (0, 0),
    }
}
