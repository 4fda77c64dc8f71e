//! Shows an ELF file to the runtimes.

use std::fs::File;
use std::ops::Range;

use object::read::elf::{ProgramHeader, Rela};
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef, elf};
use xprof_runtimes::{Executable, Runtime};

use crate::allowance::{Budgeted, Claim};
use crate::elf::{Elf, read_section, relocations};
use crate::unwind::arch;

pub(crate) struct Shown<'a, 'data, R: ReadRef<'data>>(pub &'a Elf<'data, R>);

impl<'data, R: ReadRef<'data>> Shown<'_, 'data, R> {
    fn loads(&self) -> impl Iterator<Item = &elf::ProgramHeader64<Le>> {
        self.0.elf_program_headers().iter().filter(|header| header.p_type(Le) == elf::PT_LOAD)
    }

    /// The offset of an address in the file, and how many bytes of its segment are left there.
    pub fn place_of(&self, address: u64) -> Option<(u64, u64)> {
        self.loads().find_map(|load| {
            let inside = address.checked_sub(load.p_vaddr(Le))?;
            let left = load.p_filesz(Le).checked_sub(inside).filter(|&left| left > 0)?;
            Some((load.p_offset(Le).checked_add(inside)?, left))
        })
    }
}

impl<'data, R: ReadRef<'data>> Executable for Shown<'_, 'data, R> {
    fn has_section(&self, name: &str) -> bool {
        self.0.section_by_name(name).is_some()
    }

    fn section(&self, name: &str) -> Option<Vec<u8>> {
        Some(read_section(self.0, name)?.bytes)
    }

    fn words(&self, section: &str) -> Option<Vec<u64>> {
        let (start, bytes) = (self.0.section_by_name(section)?.address(), self.section(section)?);
        let mut words =
            Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)));
        let all =
            [".rela.dyn", ".rela"].into_iter().flat_map(|name| relocations(self.0, name, u64::MAX));
        for pointer in all.filter(|it| it.r_type(Le, false) == arch::RELATIVE) {
            if let Some(word) =
                words.get_mut((pointer.r_offset(Le).wrapping_sub(start) / 8) as usize)
            {
                *word = pointer.r_addend(Le) as u64;
            }
        }
        Some(words)
    }

    fn read(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let (offset, left) = self.place_of(address)?;
        Some(self.0.data().read_bytes_at(offset, length.min(left)).ok()?.to_vec())
    }

    fn extent(&self, name: &str) -> Option<Range<u64>> {
        let mut symbols = self.0.dynamic_symbols();
        let symbol = symbols.find(|it| it.is_definition() && it.name() == Ok(name))?;
        Some(symbol.address()..symbol.address().saturating_add(symbol.size()))
    }

    fn code(&self) -> Option<Range<u64>> {
        let code = self.loads().filter(|load| load.p_flags(Le) & elf::PF_X != 0);
        let first = code.min_by_key(|load| load.p_vaddr(Le))?;
        Some(first.p_vaddr(Le)..first.p_vaddr(Le).saturating_add(first.p_memsz(Le)))
    }
}

/// The runtime in this executable whose variables a tracer should watch, if there is one.
pub fn runtime_with_state(file: &File) -> Option<Box<dyn Runtime>> {
    let (cache, claim) = (ReadCache::new(file), Claim::default());
    xprof_runtimes::with_state(&Shown(&Elf::parse(Budgeted::new(&cache, &claim)).ok()?))
}
