//! What a module's debug information adds to its own symbols.
//!
//! What may go with the target is read with the module: its own DWARF, and debug files beside it or in its
//! container. The rest, and what is too large for that, is read when names are needed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xprof_host::patience;
use xprof_host::root::Root;

use super::debug_file::{DebugFile, Places};
use super::dwarf::Sections;
use super::symbol_table::SymbolTable;
use crate::allowance::{self, Claim};
use crate::elf::Image;
use crate::files::{Origin, Stamp, root_of};
use crate::module::Loaded;

/// No more DWARF than this is read before it is needed.
const LARGEST_EARLY: u64 = 64 << 20;

#[derive(Default)]
pub struct DebugInfo {
    pub symbols: SymbolTable,
    pub sections: Option<Sections>,
    /// Why it has no sections although its file has.
    pub trouble: Option<Trouble>,
    _claim: Claim,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Unreadable,
    TooLarge,
    Gone,
    Slow,
}

impl Trouble {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unreadable => "its debug information is unreadable",
            Self::TooLarge => "its debug information is too large for xprof's memory budget",
            Self::Gone => "it was deleted or changed before its debug information was read",
            Self::Slow => "the file system did not give its debug information in time",
        }
    }
}

impl DebugInfo {
    fn with(sections: Result<Sections, Trouble>) -> Self {
        Self {
            trouble: sections.as_ref().err().copied(),
            sections: sections.ok(),
            ..Self::default()
        }
    }

    pub fn of(debug: DebugFile, places: &Places, largest: u64) -> Self {
        let DebugFile { file, path, mut image, claim } = debug;
        image.symbols.choose_names(true);
        let sections = image.has_dwarf.then(|| Sections::read(&file, &path, places, largest));
        Self {
            symbols: image.symbols,
            _claim: claim,
            ..sections.map(Self::with).unwrap_or_default()
        }
    }

    /// None if there is none in the file or in `places`.
    pub fn read_early(file: &File, path: &Path, image: &Image, places: &Places) -> Option<Self> {
        let largest = if allowance::is_ample() { LARGEST_EARLY } else { 0 };
        match image.has_dwarf {
            true => Some(Self::with(Sections::read(file, path, places, largest))),
            false => Some(Self::of(places.find(path, image)?, places, largest)),
        }
    }

    /// From wherever it is now.
    pub fn read_late(
        loaded: Arc<Loaded>,
        origin: Option<Origin>,
        path: PathBuf,
        folders: Vec<PathBuf>,
    ) -> Option<Self> {
        let read = move || {
            if !loaded.image.has_dwarf {
                let mapper = origin.and_then(|origin| origin.mapper);
                let home = mapper.and_then(|it| root_of(it.0).ok()).or_else(|| Root::own().ok());
                let places = Places::all(home, &folders);
                return Ok(places
                    .find(&path, &loaded.image)
                    .map(|it| Self::of(it, &places, u64::MAX)));
            }
            let is_same =
                |file: &File| file.metadata().is_ok_and(|it| Stamp::of(&it) == loaded.stamp);
            let opened =
                origin.and_then(|origin| origin.open(&[]).ok()).filter(|it| is_same(&it.0));
            let sections = opened.ok_or(Trouble::Gone).and_then(|(file, home)| {
                Sections::read(&file, &path, &Places::all(home, &folders), u64::MAX)
            });
            Ok(Some(Self::with(sections)))
        };
        patience::within(patience::LONG, read)
            .unwrap_or_else(|_| Some(Self::with(Err(Trouble::Slow))))
    }
}
