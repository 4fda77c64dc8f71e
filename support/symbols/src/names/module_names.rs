//! Names the code of one module, from the best source that it has.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use xprof_core::{Frame, FrameKind, ProfileBuilder};

use super::debug_file::hex;
use super::debug_info::{DebugInfo, Trouble};
use super::dwarf::Dwarf;
use super::symbol_table::SymbolTable;
use crate::module::{Content, Loaded, Module};
use xprof_names::bare_name;

#[derive(Default)]
pub struct ModuleNames {
    debug: Arc<DebugInfo>,
    dwarf: Option<Dwarf>,
    notices: Vec<String>,
}

impl ModuleNames {
    /// `folders` hold more debug files. In a `hurry`, only the symbols that are in memory are used.
    pub fn new(module: &Module, folders: &[PathBuf], hurry: bool) -> Self {
        let Content::Elf(loaded) = &module.content else { return Self::default() };
        let early = loaded.debug.clone();
        if hurry {
            let notice = "Debug information was skipped, because of a second interrupt.";
            return Self {
                debug: early.unwrap_or_default(),
                dwarf: None,
                notices: vec![notice.into()],
            };
        }
        let read_late = || {
            let (origin, path) = (module.origin.clone(), module.path.clone());
            DebugInfo::read_late(loaded.clone(), origin, path, folders.into()).map(Arc::new)
        };
        let debug = match early {
            Some(early) if early.trouble.is_none() => early,
            Some(early) if !loaded.image.has_dwarf => {
                read_late().filter(|it| it.sections.is_some()).unwrap_or(early)
            }
            Some(early) if early.trouble == Some(Trouble::TooLarge) => read_late().unwrap_or(early),
            // A part that it shares with other files may be in one of xprof's own folders.
            early => read_late()
                .filter(|it| it.trouble != Some(Trouble::Gone))
                .or(early)
                .unwrap_or_default(),
        };
        let mut names = Self::of(debug);
        let is_damaged = names.debug.sections.is_some() && names.dwarf.is_none();
        let trouble = names.debug.trouble.or(is_damaged.then_some(Trouble::Unreadable));
        let cut = loaded
            .claim
            .was_refused()
            .then_some("its symbols are too large for xprof's memory budget");
        let said = cut.into_iter().chain(trouble.map(Trouble::describe));
        names.notices = said.map(|it| format!("{}: {it}.", module.path.display())).collect();
        names
    }

    pub fn of(debug: Arc<DebugInfo>) -> Self {
        Self { dwarf: debug.sections.as_ref().and_then(Dwarf::parse), debug, notices: Vec::new() }
    }

    /// Whether another try may find more.
    pub fn was_slow(&self) -> bool {
        self.debug.trouble == Some(Trouble::Slow)
    }

    pub fn variable(&self, module: &Module, address: u64) -> Option<(String, Range<u64>)> {
        let tables = [&module.content.loaded()?.image.symbols, &self.debug.symbols];
        let (name, range) = tables.iter().find_map(|table| table.variable(address))?;
        Some((bare_name(name), range))
    }

    /// The function at `offset` in the file, and then the calls inlined into it there.
    pub fn frames(&self, module: &Module, offset: u64, profile: &mut ProfileBuilder) -> Vec<Frame> {
        let loaded = module.content.loaded();
        let id = profile.module(xprof_core::Module {
            path: module.path.display().to_string(),
            build_id: loaded.and_then(|loaded| loaded.image.build_id.as_deref()).map(hex),
        });
        self.notices.iter().for_each(|notice| profile.notice(notice));
        let unnamed = |start: u64| {
            let name =
                format!("{}+{start:#x}", module.path.file_name().unwrap_or_default().display());
            Frame { module: Some(id), offset: Some(offset), ..Frame::new(name, FrameKind::Unnamed) }
        };
        let Some((Loaded { image, table, .. }, address)) =
            loaded.and_then(|it| Some((it, it.image.address_of(offset)?)))
        else {
            return vec![unnamed(offset)];
        };
        let function = table.function(image, address);
        // A signal trampoline's unwind entry starts one byte early, for unwinders' sake.
        let start = function.map(|f| f.start.saturating_add(u64::from(f.returns_from_signal)));
        // The entry point is `_start` by the linker's definition, whatever has been stripped.
        let fallback = (start.is_some() && start == image.entry).then_some("_start");
        let bare = Frame {
            address: Some(address.wrapping_sub(image.base)),
            ..unnamed(start.unwrap_or(address).wrapping_sub(image.base))
        };
        self.name(bare, Place { address, start, own: &image.symbols, fallback })
    }

    /// Gives `bare` a name if it can, and adds the calls inlined there.
    pub fn name(&self, bare: Frame, Place { address, start, own, fallback }: Place) -> Vec<Frame> {
        let mut source = self.dwarf.iter().flat_map(|dwarf| dwarf.frames(address)).peekable();
        let outer = source.next();
        let tables = [own, &self.debug.symbols];
        let symbol = tables.iter().find_map(|table| table.covering(address));
        let symbol = symbol.or_else(|| tables.iter().find_map(|table| table.starting_at(start?)));
        let name = symbol.filter(|symbol| !symbol.is_empty()).map(bare_name);
        let name = name.or(fallback.map(Into::into)).or_else(|| outer.as_ref()?.name.clone());

        // gcc splits some functions and inlines a part back. Under an alias that would look like a
        // call of one name by the other.
        let source_name = outer.as_ref().and_then(|outer| outer.name.as_ref());
        source.next_if(|call| call.name.as_ref() == source_name && call.name != name);

        let (module, offset) = (bare.module, bare.offset);
        let frame = |name, kind| Frame { module, offset, ..Frame::new(name, kind) };
        let mut first = name.map_or(bare, |name| frame(name, FrameKind::User));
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

/// An instruction, by the addresses of the link.
pub struct Place<'a> {
    pub address: u64,
    /// Of its function.
    pub start: Option<u64>,
    /// The module's own symbols.
    pub own: &'a SymbolTable,
    /// Its name if no symbol gives one.
    pub fallback: Option<&'static str>,
}
