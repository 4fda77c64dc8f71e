//! Names locations one by one, for a tracer whose stacks come as paths and distances.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xprof_core::{Frame, FrameKind, ProfileBuilder};
use xprof_waits::locks::futex::Variable;

use super::module_names::ModuleNames;
use super::perf_map::PerfMap;
use crate::module::{Module, read_image};
use crate::{Code, Location, Static};

/// A JIT goes on writing its map.
const MAP_IS_FRESH: Duration = Duration::from_secs(1);

pub struct Namer {
    pub code: Code,
    debug_folders: Vec<PathBuf>,
    modules: HashMap<u32, ModuleNames>,
    perf_maps: HashMap<u32, (Instant, PerfMap)>,
}

impl Namer {
    pub fn new(debug_folders: Vec<PathBuf>) -> Self {
        let (modules, perf_maps) = Default::default();
        Self { code: Code::waiting(), debug_folders, modules, perf_maps }
    }

    fn module(&mut self, index: u32) -> (&ModuleNames, &Module) {
        let module = &self.code.modules.files[&index];
        (
            self.modules
                .entry(index)
                .or_insert_with(|| ModuleNames::new(module, &self.debug_folders, false)),
            module,
        )
    }

    /// Outermost first: more than one where calls were inlined.
    pub fn frames(&mut self, location: Location, profile: &mut ProfileBuilder) -> Vec<Frame> {
        match location {
            Location::File { module, offset } => {
                let (names, module) = self.module(module);
                names.frames(module, offset, profile)
            }
            Location::Jit { process, address, offset } => {
                self.perf_maps.retain(|_, (read, _)| read.elapsed() < MAP_IS_FRESH);
                let read = || (Instant::now(), self.code.modules.perf_maps[&process].read());
                let (_, map) = self.perf_maps.entry(process).or_insert_with(read);
                vec![map.frame((address, offset))]
            }
            Location::Named(number) => vec![Frame::clone(&self.code.modules.named_frames[&number])],
            Location::Unmapped | Location::Unknown => {
                vec![Frame::new("[unknown]", FrameKind::Unnamed)]
            }
        }
    }

    pub fn variable(&mut self, place: Static) -> Option<Variable> {
        let (names, module) = self.module(place.module);
        Some(Variable::around(place.address, &names.variable(module, place.address)?))
    }
}

/// None unless it is a 64-bit ELF file. Empty if it has no build id.
pub fn build_id(path: &Path) -> Option<String> {
    let file = xprof_host::root::Root::own().ok()?.open(path).ok()?;
    Some(super::debug_file::hex(&read_image(&file)?.0.build_id.unwrap_or_default()))
}
