//! Reads an ELF file's symbols: its two tables, MiniDebugInfo, and what its stubs lead to.

use std::io::Read;

use lzma_rust2::XzReader;
use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as Le, Object, ReadRef, SymbolIndex, elf};

use super::symbol_table::{Binding, Import, SymbolTable};
use crate::allowance::{self, Claim};
use crate::elf::{Elf, LARGEST_SECTION, read_section, relocations};
use crate::unwind::arch;

/// Linkers put the relocations that have a symbol last. The others can take many megabytes.
const LAST_RELOCATIONS: u64 = 16384;
/// Both for what is unpacked and for the dictionary.
const LARGEST_MINI: u64 = 128 << 20;

type Symbols<'data, R> = object::read::elf::SymbolTable<'data, elf::FileHeader64<Le>, R>;

pub fn read<'data, R: ReadRef<'data>>(file: &Elf<'data, R>, claim: &Claim) -> SymbolTable {
    let mut table = SymbolTable::default();
    add_all(&mut table, file, file.elf_symbol_table(), claim);
    let first_name = add_all(&mut table, file, file.elf_dynamic_symbol_table(), claim);
    add_imports(&mut table, file, first_name);
    let unpacked = unpack_mini(file, claim).unwrap_or_default();
    if let Ok(mini) = Elf::parse(&unpacked[..]) {
        add_all(&mut table, &mini, mini.elf_symbol_table(), claim);
    }
    table.finish();
    table
}

/// Gives where the names of these symbols start in `table`.
fn add_all<'data, R: ReadRef<'data>>(
    table: &mut SymbolTable,
    file: &Elf<'data, R>,
    symbols: &Symbols<'data, R>,
    claim: &Claim,
) -> Option<usize> {
    let section = file.elf_section_table().section(symbols.string_section()).ok();
    let names =
        section.filter(|it| it.sh_size(Le) <= LARGEST_SECTION)?.data(Le, file.data()).ok()?;
    claim.grow((symbols.len() * SymbolTable::SYMBOL_BYTES) as u64).then_some(())?;
    let first_name = table.add_names(names);
    for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(Le)) {
        let name = symbol.st_name(Le) as usize;
        let add = match symbol.st_type() {
            _ if name >= names.len() => continue,
            elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolTable::add,
            elf::STT_OBJECT => SymbolTable::add_variable,
            _ => continue,
        };
        let binding = match symbol.st_bind() {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_WEAK => Binding::Weak,
            _ => Binding::Global,
        };
        add(table, symbol.st_value(Le), symbol.st_size(Le), first_name + name, binding);
    }
    Some(first_name)
}

fn add_imports<'data, R: ReadRef<'data>>(
    table: &mut SymbolTable,
    file: &Elf<'data, R>,
    first_name: Option<usize>,
) {
    let others = if file.section_by_name(".plt.got").is_some() { LAST_RELOCATIONS } else { 0 };
    let sections = [(".rela.plt", u64::MAX), (".rela.iplt", u64::MAX), (".rela.dyn", others)];
    for slot in sections.into_iter().flat_map(|(name, most)| relocations(file, name, most)) {
        let named = || {
            let symbol =
                file.elf_dynamic_symbol_table().symbol(SymbolIndex(slot.r_sym(Le, false) as usize));
            Some(Import::Named(first_name? + symbol.ok()?.st_name(Le) as usize))
        };
        let import = match slot.r_type(Le, false) {
            arch::RELATIVE => None,
            arch::INDIRECT => Some(Import::ChosenBy(slot.r_addend(Le) as u64)),
            _ => named(),
        };
        import.into_iter().for_each(|import| table.add_import(slot.r_offset(Le), import));
    }
}

/// MiniDebugInfo, as Fedora ships it: an ELF file with the symbols that stripping removed, packed with xz.
fn unpack_mini<'data, R: ReadRef<'data>>(file: &Elf<'data, R>, claim: &Claim) -> Option<Vec<u8>> {
    let packed = read_section(file, ".gnu_debugdata")?.bytes;
    let (most, mut unpacked) = (LARGEST_MINI.min(allowance::left() as u64 / 2), Vec::new());
    let reader = XzReader::new_mem_limit(&packed[..], false, (most >> 10) as u32);
    reader.take(most).read_to_end(&mut unpacked).ok()?;
    claim.grow(unpacked.len() as u64).then_some(unpacked)
}
