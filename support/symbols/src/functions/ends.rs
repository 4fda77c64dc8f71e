//! Finds the instructions at which a call of a function ends.
//!
//! A return probe would be simpler, but it replaces the return address, and an exception or a
//! panic that unwinds through it then aborts the program. So the `ret` instructions are probed,
//! also those of the functions that this one ends by jumping to.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, ReadRef, RelocationTarget};

use super::x86_64::{self as arch, Exit};
use crate::elf::Elf;
use crate::module::Loaded;
use crate::unwind::{Cfa, Rule, arch::SP};

/// Jumps are followed into this many functions.
const MOST_FOLLOWED: usize = 32;
/// Imports that may unwind, by the start of their names: C++, and C that calls back.
const UNWINDING: [&str; 7] = ["_Z", "_R", "__cxa_", "_Unwind_", "pthread_once", "qsort", "bsearch"];

/// What a slot of the global offset table will hold.
#[derive(Clone, Copy)]
enum Slot {
    Own(u64),
    Import { may_unwind: bool },
}

/// How a file's indirect jumps lead on.
#[derive(Default)]
pub struct Links {
    slots: HashMap<u64, Slot>,
    has_exceptions: bool,
}

impl Links {
    pub fn read<'data, R: ReadRef<'data>>(file: &Elf<'data, R>) -> Self {
        let symbols = file.dynamic_symbol_table();
        let tables = [".got", ".got.plt"].map(|name| file.section_by_name(name));
        let tables = tables
            .iter()
            .flatten()
            .map(|table| table.address()..table.address().saturating_add(table.size()));
        let tables: Vec<Range<u64>> = tables.collect();
        let slot = |(address, relocation): (u64, object::Relocation)| {
            // Any other pointer is the program's to change.
            tables.iter().find(|table| table.contains(&address))?;
            let slot = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    let name = symbols.as_ref()?.symbol_by_index(index).ok()?.name().ok()?;
                    Slot::Import {
                        may_unwind: UNWINDING.iter().any(|start| name.starts_with(start)),
                    }
                }
                _ if relocation.flags()
                    == (object::RelocationFlags::Elf { r_type: arch::RELATIVE }) =>
                {
                    Slot::Own(relocation.addend() as u64)
                }
                _ => Slot::Import { may_unwind: false },
            };
            Some((address, slot))
        };
        Self {
            slots: file.dynamic_relocations().into_iter().flatten().filter_map(slot).collect(),
            has_exceptions: file.section_by_name(".gcc_except_table").is_some(),
        }
    }
}

/// As addresses.
#[derive(Debug, Default)]
pub struct Ends {
    pub returns: BTreeSet<u64>,
    /// Jumps to code that is not known, where a return probe does no harm.
    pub departures: BTreeSet<u64>,
    /// The starts of the functions that it jumps to.
    pub followed: Vec<u64>,
    /// It can leave in a way that none of these catches.
    pub escapes: bool,
    /// It jumps back to its own start.
    pub loops: bool,
}

/// None if the function cannot be decoded.
pub fn find(loaded: &Loaded, links: &Links, function: Range<u64>) -> Option<Ends> {
    let mut ends = Ends::default();
    let mut parts = vec![function.clone()];
    let mut done = 0;
    while let Some(part) = parts.get(done).cloned() {
        done += 1;
        let exits = loaded.code(&part).and_then(|code| arch::exits(code, &part));
        if exits.is_none() && done == 1 {
            return None;
        }
        ends.escapes |= exits.is_none();
        for (at, exit) in exits.into_iter().flatten() {
            match destination(loaded, links, exit) {
                _ if exit == Exit::Return => _ = ends.returns.insert(at),
                Slot::Own(target) if parts.iter().any(|part| part.contains(&target)) => {
                    ends.loops |= target == function.start
                }
                Slot::Own(target) => {
                    match extent(loaded, target).filter(|_| parts.len() <= MOST_FOLLOWED) {
                        Some(next) => parts.push(next),
                        None => ends.escapes = true,
                    }
                }
                Slot::Import { .. } if !has_no_frame(loaded, at) => {}
                Slot::Import { may_unwind: true } => ends.escapes = true,
                Slot::Import { may_unwind: false } => _ = ends.departures.insert(at),
            }
        }
    }
    ends.followed = parts[1..].iter().map(|part| part.start).collect();
    Some(ends)
}

fn destination(loaded: &Loaded, links: &Links, exit: Exit) -> Slot {
    let slot = match exit {
        Exit::Jump(target)
            if loaded.image.stubs.iter().any(|(_, stubs)| stubs.contains(&target)) =>
        {
            let stub = loaded.code(&(target..target.saturating_add(arch::STUB_BYTES)));
            stub.and_then(|code| arch::stub_slot(code, target))
        }
        Exit::Jump(target) => return Slot::Own(target),
        Exit::JumpThrough(slot) => Some(slot),
        Exit::JumpAnywhere | Exit::Return => None,
    };
    match slot.and_then(|slot| links.slots.get(&slot)) {
        Some(&known) => known,
        None => Slot::Import { may_unwind: links.has_exceptions },
    }
}

/// The function around `address`, by its unwind data or else its symbol.
pub fn extent(loaded: &Loaded, address: u64) -> Option<Range<u64>> {
    let unwound = loaded.table.function(&loaded.image, address).map(|found| found.start..found.end);
    let by_symbol = || {
        loaded
            .image
            .symbols
            .functions()
            .map(|(_, range)| range)
            .find(|range| range.contains(&address))
    };
    unwound.filter(|range| !range.is_empty()).or_else(by_symbol)
}

/// Only a jump with the return address on top of the stack can be a call in disguise.
fn has_no_frame(loaded: &Loaded, address: u64) -> bool {
    let row = loaded.table.row(&loaded.image, address, &|_, _| None);
    matches!(row.rule, Rule::Step(step) if step.cfa == Cfa::Offset { register: SP, offset: 8 })
}
