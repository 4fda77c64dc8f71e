//! Names the code of one module, from the best source that it has.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use xprof_core::{Frame, FrameKind, ProfileBuilder};
use xprof_names::bare_name;
use xprof_runtimes::SourceFrame;

use super::debug_file::hex;
use super::debug_info::{DebugInfo, Trouble};
use super::dwarf::Dwarf;
use super::split_dwarf::SplitFiles;
use super::symbol_table::SymbolTable;
use crate::module::{Content, Loaded, Module};
use crate::unwind::{arch, precedes_context_start};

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
        let mapper = module.origin.as_ref().and_then(|origin| Some(origin.mapper.as_ref()?.0));
        let mut names = Self::of(debug, Some(SplitFiles::new(&module.path, mapper)));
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

    pub fn of(debug: Arc<DebugInfo>, split: Option<SplitFiles>) -> Self {
        let dwarf = debug.sections.as_ref().and_then(|it| Dwarf::parse(it, split));
        Self { dwarf, debug, notices: Vec::new() }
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
        let Some((loaded @ Loaded { image, table, .. }, address)) =
            loaded.and_then(|it| Some((it, it.image.address_of(offset)?)))
        else {
            return vec![unnamed(offset)];
        };
        if let Some(runtime) = image.runtime_at(address) {
            let mut calls = runtime.calls(address).into_iter();
            if let Some(outer @ SourceFrame { name: Some(_), .. }) = calls.next() {
                return joined(unnamed(offset), outer, calls);
            }
        }
        if let Some(name) = planted_name(loaded, address, offset) {
            return joined(
                unnamed(offset),
                SourceFrame { name: Some(name), file: None, line: None },
                [],
            );
        }
        let function = table.function(image, address);
        // A signal trampoline's unwind entry starts one byte early, for unwinders' sake.
        let start = function.map(|f| f.start.saturating_add(u64::from(f.returns_from_signal)));
        let start = self.unsized_start(loaded, address).or(start);
        // The entry point is `_start` by the linker's definition, whatever has been stripped.
        let fallback = (start.is_some() && start == image.entry).then_some("_start");
        let bare = Frame {
            address: Some(address.wrapping_sub(image.base)),
            ..unnamed(start.unwrap_or(address).wrapping_sub(image.base))
        };
        self.name(bare, Place { address, start, own: &image.symbols, fallback })
    }

    /// Start-up files and much assembly give their symbols no size. In a full table, the next one ends them.
    fn unsized_start(&self, Loaded { image, table, .. }: &Loaded, address: u64) -> Option<u64> {
        let up_to = table.gap_around(address)?..address.saturating_add(1);
        let full =
            [&self.debug.symbols].into_iter().chain(image.is_unstripped.then_some(&image.symbols));
        let last = full
            .flat_map(|it| it.last_starting_in(up_to.clone()))
            .max_by_key(|it| (it.start, it.end))?;
        last.is_empty().then_some(last.start)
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

        let twins = tables.iter().find(|table| table.covering(address).is_some());
        let twins = twins.into_iter().flat_map(|table| table.twins(address));
        let name = name.map(|name| with_twins(name, twins));
        let (file, line) = outer.map_or((None, None), |outer| (outer.file, outer.line));
        joined(bare, SourceFrame { name, file, line }, source)
    }
}

/// The frame of a function, which stays `bare` if it has no name, and those of the calls inlined into it.
fn joined(
    bare: Frame,
    outer: SourceFrame,
    inlined: impl IntoIterator<Item = SourceFrame>,
) -> Vec<Frame> {
    let (module, offset) = (bare.module, bare.offset);
    let frame = |name, kind| Frame { module, offset, ..Frame::new(name, kind) };
    let first = outer.name.map_or(bare, |name| frame(name, FrameKind::User));
    let inlined = inlined.into_iter().filter_map(|call| {
        Some(Frame { file: call.file, line: call.line, ..frame(call.name?, FrameKind::Inlined) })
    });
    [Frame { file: outer.file, line: outer.line, ..first }].into_iter().chain(inlined).collect()
}

/// For code that no symbol covers in any build: the linker's stubs, and the start of a context.
fn planted_name(loaded: &Loaded, address: u64, offset: u64) -> Option<String> {
    let (image, code) = (&loaded.image, loaded.code_around(offset));
    let Some((_, stubs)) = image.stubs.iter().find(|(_, range)| range.contains(&address)) else {
        return precedes_context_start(image, address, &code).then(|| "__start_context".into());
    };
    let slot = arch::stub_slot(address, address - stubs.start, &code);
    let import = slot.and_then(|slot| image.symbols.import(slot)).map(bare_name);
    Some(import.filter(|name| !name.is_empty()).map_or("[plt]".into(), |name| name + "@plt"))
}

/// Nothing tells which of several functions with the same code was called.
fn with_twins<'a>(name: String, twins: impl Iterator<Item = &'a [u8]>) -> String {
    const MOST_COUNTED: usize = 100;
    let mut others = BTreeSet::from_iter(twins.take(MOST_COUNTED).map(bare_name));
    others.remove(&name);
    match others.first() {
        None => name,
        Some(other) if others.len() == 1 => format!("{name} (or {other})"),
        Some(_) => format!("{name} (or others with the same code)"),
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
