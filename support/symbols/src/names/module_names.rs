//! Names the code of one module, from the best source that it has.

use std::ops::Range;

use xprof_core::{Frame, FrameKind, ModuleId, ProfileBuilder};

use super::debug_file::{self, hex};
use super::dwarf::Dwarf;
use super::symbol_table::SymbolTable;
use crate::demangle::bare_name;
use crate::module::{Content, Loaded, Module};

pub struct ModuleNames {
    id: ModuleId,
    file_name: String,
    debug_symbols: SymbolTable,
    dwarf: Option<Dwarf>,
}

impl ModuleNames {
    /// In a `hurry`, only what is in memory already is used.
    pub fn new(module: &mut Module, profile: &mut ProfileBuilder, hurry: bool) -> Self {
        let Module { path, roots, content, .. } = module;
        let loaded = match content {
            Content::Elf(loaded) => {
                loaded.image.symbols.sort();
                Some(&**loaded)
            }
            Content::NotElf | Content::Unreadable => None,
        };
        let build_id = loaded.and_then(|loaded| loaded.image.build_id.as_deref()).map(hex);
        let mut names = Self {
            id: profile.module(xprof_core::Module { path: path.display().to_string(), build_id }),
            file_name: path.file_name().unwrap_or_default().display().to_string(),
            debug_symbols: SymbolTable::default(),
            dwarf: None,
        };
        let Some(Loaded { image, bytes, .. }) = loaded else { return names };
        if hurry {
            profile.notice("Debug information was skipped, because of a second interrupt.");
        } else if image.has_dwarf {
            names.dwarf = bytes.unchanged_file().and_then(|file| Dwarf::read(file, path, roots));
            if names.dwarf.is_none() {
                let path = path.display();
                profile
                    .notice(format!("{path}: its debug information has changed or is unreadable."));
            }
        } else if let Some(debug) = debug_file::find(path, image, roots) {
            names.dwarf = Dwarf::read(&debug.file, &debug.path, roots);
            names.debug_symbols = debug.image.symbols;
            names.debug_symbols.sort();
        }
        names
    }

    pub fn variable(&self, content: &Content, address: u64) -> Option<(String, Range<u64>)> {
        let tables = [&content.loaded()?.image.symbols, &self.debug_symbols];
        let (name, range) = tables.iter().find_map(|table| table.variable(address))?;
        Some((bare_name(name), range))
    }

    /// The function at `offset` in the file, and then the calls inlined into it there.
    pub fn frames(&self, content: &Content, offset: u64) -> Vec<Frame> {
        let frame = |name, kind| Frame {
            module: Some(self.id),
            offset: Some(offset),
            ..Frame::new(name, kind)
        };
        let unnamed =
            |start: u64| frame(format!("{}+{start:#x}", self.file_name), FrameKind::Unnamed);
        let Some((loaded, address)) =
            content.loaded().and_then(|l| Some((l, l.image.address_of(offset)?)))
        else {
            return vec![unnamed(offset)];
        };
        let function = loaded.table.function(&loaded.image, address);
        // A signal trampoline's unwind entry starts one byte early, for unwinders' sake.
        let start = function.map(|f| f.start.saturating_add(u64::from(f.returns_from_signal)));
        let mut source = self.dwarf.iter().flat_map(|dwarf| dwarf.frames(address)).peekable();
        let outer = source.next();

        let tables = [&loaded.image.symbols, &self.debug_symbols];
        let symbol = tables.iter().find_map(|table| table.covering(address));
        let symbol = symbol.or_else(|| tables.iter().find_map(|table| table.starting_at(start?)));
        let name = symbol.filter(|symbol| !symbol.is_empty()).map(bare_name);
        // The entry point is `_start` by the linker's definition, whatever has been stripped.
        let is_entry = start.is_some() && start == loaded.image.entry;
        let name =
            name.or(is_entry.then(|| "_start".into())).or_else(|| outer.as_ref()?.name.clone());

        // gcc splits some functions and inlines a part back. Under an alias that would look like a
        // call of one name by the other.
        let source_name = outer.as_ref().and_then(|outer| outer.name.as_ref());
        source.next_if(|call| call.name.as_ref() == source_name && call.name != name);

        let mut first = match name {
            Some(name) => frame(name, FrameKind::User),
            None => unnamed(start.unwrap_or(address).wrapping_sub(loaded.image.base)),
        };
        (first.file, first.line) = outer.map_or((None, None), |outer| (outer.file, outer.line));
        let inlined = source.filter_map(|call| {
            Some(Frame {
                file: call.file,
                line: call.line,
                ..frame(call.name?, FrameKind::Inlined)
            })
        });
        [first].into_iter().chain(inlined).collect()
    }
}
