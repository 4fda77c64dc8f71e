//! The targets of `scripts/fuzz` that are in this crate, most of whose parsers are private.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use object::ReadCache;
use xprof_core::{Nanos, Pid, ProfileBuilder};
use xprof_names::{KernelSymbols, bare_name, bare_printed_name};

use crate::Mappings;
use crate::elf::Elf;
use crate::files::Extent;
use crate::functions::ends::{self, Links};
use crate::module::{Content, Loaded, Module};
use crate::names::debug_file::Places;
use crate::names::module_names::ModuleNames;
use crate::names::perf_map::PerfMap;

/// Of an input's functions or addresses, so many are looked up.
const MOST_TRIED: usize = 24;

/// A real file, since reading one allocates where reading a slice only borrows.
fn file_of(data: &[u8]) -> File {
    static FILE: LazyLock<File> = LazyLock::new(|| tempfile::tempfile().expect("a scratch file"));
    let written = FILE.write_all_at(data, 0).and_then(|()| FILE.set_len(data.len() as u64));
    written.and_then(|()| FILE.try_clone()).expect("room for the input")
}

/// The numbers in a text, and their neighbours.
fn addresses(text: &[u8]) -> impl Iterator<Item = u64> {
    let words = text.split(|byte| !byte.is_ascii_hexdigit());
    let numbers = words.filter_map(|word| u64::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
    numbers.take(MOST_TRIED).flat_map(|at| [at.wrapping_sub(1), at, at.wrapping_add(1)])
}

/// Addresses in and around its functions.
fn places(Loaded { image, .. }: &Loaded) -> Vec<u64> {
    let functions = image.symbols.functions().map(|(_, range)| range).take(MOST_TRIED);
    let ranges = functions.chain(image.stubs.iter().map(|(_, range)| range.clone()));
    let inside = ranges.flat_map(|it| [it.start, it.start.midpoint(it.end), it.end]);
    let in_runtime =
        image.runtime.iter().map(|it| it.own_code()).map(|it| it.start.midpoint(it.end));
    inside.chain(in_runtime).chain(image.entry).chain([0, u64::MAX]).collect()
}

pub fn elf(data: &[u8]) {
    let file = file_of(data);
    crate::kernel_module_info(data);
    if let Some(server) = crate::runtime_with_state(&file)
        && let Some(watched) = server.watched()
    {
        let memory = |at: u64, most| {
            Some(data.iter().skip(at as usize % data.len()).take(most).copied().collect())
        };
        watched.read_query(&memory, 0, 100);
        server.name_event(watched.read_wait_event(&memory, 0).unwrap_or(0x0100_0999), &memory, 0);
    }
    let links = Elf::parse(&ReadCache::new(&file)).map(|it| Links::read(&it)).unwrap_or_default();
    let Ok(loaded) = &Loaded::read(&file, Extent::All) else { return };
    for (_, range) in loaded.image.symbols.functions().take(MOST_TRIED) {
        ends::extent(loaded, range.start);
        ends::find(loaded, &links, range);
    }
    let places = places(loaded);
    let offsets: Vec<u64> = places.iter().filter_map(|&at| loaded.image.offset_of(at)).collect();
    for &address in &places {
        loaded.table.row(&loaded.image, address, &|_, _| None);
        loaded.table.function(&loaded.image, address);
    }
    // With no places to search, no link in the input leads to another file.
    let content = Content::read(&file, "input".as_ref(), &Places::default());
    let debug = content.loaded().and_then(|loaded| loaded.debug.clone()).unwrap_or_default();
    let module = Module { path: "input".into(), content, origin: None };
    let (names, mut profile) = (ModuleNames::of(debug, None), ProfileBuilder::default());
    for offset in offsets {
        module.row(offset);
        names.frames(&module, offset, &mut profile);
    }
    places.into_iter().for_each(|address| _ = names.variable(&module, address));
}

pub fn perf_map(data: &[u8]) {
    let map = PerfMap::parse(data);
    addresses(data).for_each(|address| _ = map.frame((address, 0)));
}

pub fn maps(data: &[u8]) {
    let (mut mappings, pid) = (Mappings::default(), Pid(1));
    mappings.add_snapshot(pid, Nanos::ZERO, data);
    let Some(layout) = mappings.at(pid, Nanos::ZERO) else { return };
    for address in addresses(data) {
        _ = layout.find(address, Nanos::ZERO).map(|mapping| mapping.offset_of(address));
        layout.file_below(address);
    }
}

pub fn kallsyms(data: &[u8]) {
    let symbols = KernelSymbols::parse(data);
    addresses(data).for_each(|address| _ = (symbols.name(address), symbols.variable(address)));
    assert!(symbols.functions().all(|(name, range)| !name.is_empty() && !range.is_empty()));
}

pub fn names(data: &[u8]) {
    bare_name(data);
    bare_printed_name(&String::from_utf8_lossy(data));
}

pub fn sql(data: &[u8]) {
    let plain = xprof_runtimes::without_literals(&String::from_utf8_lossy(data));
    // Only a quoted name may hold a quote.
    assert!(plain.contains('"') || !plain.contains('\''), "a literal survives in {plain}");
}
