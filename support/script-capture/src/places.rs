//! Names the frames of a live trace from the files of this machine.

use std::collections::HashMap;
use std::path::PathBuf;

use xprof_core::{FrameKind, ProfileBuilder};
use xprof_symbols::Jumps;
use xprof_symbols::Location;
use xprof_symbols::names::Namer;
use xprof_waits::locks::Vocabulary;

use crate::Place;

pub struct Places {
    pub namer: Namer,
    pub vocabulary: Vocabulary,
    jumps: Jumps,
    /// Only of code in files. A JIT may name its code later.
    known: HashMap<Location, Vec<Place>>,
}

impl Places {
    pub fn new(debug_folders: Vec<PathBuf>) -> Self {
        let (vocabulary, jumps, known) = Default::default();
        Self { namer: Namer::new(debug_folders), vocabulary, jumps, known }
    }

    /// Innermost first: more than one where calls were inlined.
    pub fn at(&mut self, location: Location, profile: &mut ProfileBuilder) -> Vec<Place> {
        if let Some(known) = self.known.get(&location) {
            return known.clone();
        }
        let frames = self.namer.frames(location, profile).into_iter().rev();
        let place = |frame| {
            let call =
                self.jumps.call(&self.vocabulary, &self.namer.code.modules, &frame, location);
            let place =
                Place { lock: call.kind, ..Place::new(call.file, call.name.map(Into::into)) };
            let is_nameless = frame.kind == FrameKind::Unnamed && frame.module.is_none();
            Place { frame: (!is_nameless).then(|| profile.frame(frame)), ..place }
        };
        let places: Vec<Place> = frames.map(place).collect();
        if matches!(location, Location::File { .. }) {
            self.known.insert(location, places.clone());
        }
        places
    }
}
