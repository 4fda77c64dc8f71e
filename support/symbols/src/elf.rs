//! Reads what xprof needs from an ELF file.
//!
//! It is read into memory rather than mapped: the file's owner may truncate or overwrite it, which
//! would crash xprof or change the names of code that has already run.

use std::ops::Range;
use std::sync::Arc;

use object::read::elf::{Dyn, ElfFile64, ElfSection64, FileHeader, ProgramHeader};
use object::{
    CompressedFileRange, CompressionFormat, LittleEndian as Le, Object, ObjectSection, ReadRef,
    SectionKind, elf,
};
use xprof_runtimes::Runtime;

use crate::allowance::{Budgeted, Claim};
use crate::names::elf_symbols;
use crate::names::symbol_table::SymbolTable;
use crate::runtime::Shown;

/// No section, packed or unpacked, is read beyond this size.
pub const LARGEST_SECTION: u64 = 2 << 30;
/// The most that deflate can pack. Memory for the size that a section claims is taken before unpacking.
const LARGEST_RATIO: u64 = 1032;

pub type Elf<'data, R> = ElfFile64<'data, Le, R>;

#[derive(Default)]
pub struct Section {
    pub address: u64,
    pub bytes: Vec<u8>,
}

struct Segment {
    offsets: Range<u64>,
    address: u64,
    is_code: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Naming,
    /// And naming.
    Unwinding,
}

/// Addresses are those of the link, before the file is loaded anywhere.
pub struct Image {
    segments: Vec<Segment>,
    /// The address that the file's first byte has.
    pub base: u64,
    /// The address after its last variable.
    pub end: u64,
    /// Where a process starts, if this file can start one.
    pub entry: Option<u64>,
    pub build_id: Option<Vec<u8>>,
    /// The debug file's name and checksum.
    pub debug_link: Option<(Vec<u8>, u32)>,
    pub has_dwarf: bool,
    /// It has DWARF or a full symbol table.
    pub is_unstripped: bool,
    pub symbols: SymbolTable,
    pub eh_frame: Section,
    pub eh_frame_hdr: Section,
    pub debug_frame: Vec<u8>,
    /// The linker's sections of stubs, which jump to functions.
    pub stubs: Vec<(&'static str, Range<u64>)>,
    /// Of the sections that begin with a function.
    pub starts: Vec<u64>,
    /// The sections of code, since a segment of code may hold data too. Empty if the file lists none.
    pub text: Vec<Range<u64>>,
    pub runtime: Option<Arc<dyn Runtime>>,
}

impl Image {
    pub fn read<'data, R: ReadRef<'data>>(
        data: R,
        purpose: Purpose,
        claim: &Claim,
    ) -> Option<Self> {
        let data = Budgeted::new(data, claim);
        let file = Elf::parse(data).ok()?;
        let headers = file.elf_program_headers();
        let of_type = |kind| headers.iter().filter(move |header| header.p_type(Le) == kind);
        let segment = |header: &elf::ProgramHeader64<Le>| Segment {
            offsets: header.p_offset(Le)..header.p_offset(Le).saturating_add(header.p_filesz(Le)),
            address: header.p_vaddr(Le),
            is_code: header.p_flags(Le) & elf::PF_X != 0,
        };
        let segments: Vec<Segment> = of_type(elf::PT_LOAD).map(segment).collect();
        let addresses = |section: &ElfSection64<'data, '_, Le, _>| {
            section.address()..section.address().saturating_add(section.size())
        };
        let stub = |name| Some((name, addresses(&file.section_by_name(name)?)));
        // Whatever is still used of the old code that BOLT leaves behind has unwind data.
        let is_text = |section: &ElfSection64<'data, '_, Le, _>| {
            section.kind() == SectionKind::Text && section.name() != Ok(".bolt.org.text")
        };
        let eh_frame_hdr = of_type(elf::PT_GNU_EH_FRAME).find_map(|header| {
            let size = header.p_filesz(Le).min(LARGEST_SECTION);
            let bytes = data.read_bytes_at(header.p_offset(Le), size).ok()?.to_vec();
            Some(Section { address: header.p_vaddr(Le), bytes })
        });
        let mut image = Self {
            base: segments
                .first()
                .map_or(0, |first| first.address.wrapping_sub(first.offsets.start)),
            segments,
            end: of_type(elf::PT_LOAD)
                .map(|load| load.p_vaddr(Le).saturating_add(load.p_memsz(Le)))
                .max()
                .unwrap_or(0),
            entry: starts_processes(&file).then(|| file.entry()).filter(|&entry| entry != 0),
            build_id: file.build_id().ok().flatten().map(<[u8]>::to_vec),
            debug_link: file.gnu_debuglink().ok().flatten().map(|(name, crc)| (name.to_vec(), crc)),
            has_dwarf: file.has_debug_symbols(),
            is_unstripped: file.has_debug_symbols() || !file.elf_symbol_table().is_empty(),
            symbols: SymbolTable::default(),
            eh_frame: Section::default(),
            eh_frame_hdr: eh_frame_hdr.unwrap_or_default(),
            debug_frame: Vec::new(),
            stubs: [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(stub).collect(),
            starts: [".init", ".fini"]
                .into_iter()
                .filter_map(|it| Some(stub(it)?.1.start))
                .collect(),
            text: file.sections().filter(is_text).map(|it| addresses(&it)).collect(),
            runtime: None,
        };
        if purpose == Purpose::Unwinding {
            image.read_unwind_data(&file, claim);
        }
        // If memory is short, unwinding matters more than names.
        image.symbols = elf_symbols::read(&file, claim);
        Some(image)
    }

    fn read_unwind_data<'data, R: ReadRef<'data>>(&mut self, file: &Elf<'data, R>, claim: &Claim) {
        let named = read_section(file, ".eh_frame").filter(|it| !it.bytes.is_empty());
        self.eh_frame = named.or_else(|| self.eh_frame_by_header(file.data())).unwrap_or_default();
        self.runtime = xprof_runtimes::describing(&Shown(file)).map(Arc::from);
        let has_own_tables = self.runtime.as_ref().is_some_and(|it| !it.own_code().is_empty());
        // Unpacking zstd does not stop at the size that a section claims.
        let packing =
            file.section_by_name(".debug_frame").and_then(|it| it.compressed_file_range().ok());
        let packing =
            packing.filter(|it| it.format != CompressionFormat::Zstandard && !has_own_tables);
        if packing.is_some_and(|it| claim.grow(it.uncompressed_size)) {
            self.debug_frame = read_section(file, ".debug_frame").unwrap_or_default().bytes;
        }
    }

    /// Of its call frame information.
    pub fn frame_bytes(&self) -> usize {
        self.eh_frame.bytes.len() + self.debug_frame.len()
    }

    pub fn bytes(&self) -> usize {
        let tables =
            self.eh_frame_hdr.bytes.len() + self.runtime.as_ref().map_or(0, |it| it.bytes());
        self.frame_bytes() + tables + self.symbols.bytes() + size_of_val(&self.segments[..])
    }

    pub fn runtime_at(&self, address: u64) -> Option<&dyn Runtime> {
        self.runtime.as_deref().filter(|runtime| runtime.own_code().contains(&address))
    }

    /// The addresses of each segment that holds code.
    pub fn code(&self) -> impl Iterator<Item = Range<u64>> {
        let addresses =
            |it: &Segment| it.address..it.address.saturating_add(it.offsets.end - it.offsets.start);
        self.segments.iter().filter(|segment| segment.is_code).map(addresses)
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.offsets.contains(&offset))?;
        segment.address.checked_add(offset - segment.offsets.start)
    }

    /// For an offset in an executable mapping, whose first page may begin with another segment.
    pub fn code_address_of(&self, offset: u64) -> Option<u64> {
        let segment =
            self.segments.iter().find(|segment| segment.is_code && offset < segment.offsets.end)?;
        Some(segment.address.wrapping_sub(segment.offsets.start).wrapping_add(offset))
    }

    pub fn is_code_at(&self, offset: u64) -> bool {
        self.segments.iter().any(|segment| segment.is_code && segment.offsets.contains(&offset))
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let offset =
                address.checked_sub(segment.address)?.checked_add(segment.offsets.start)?;
            segment.offsets.contains(&offset).then_some(offset)
        })
    }

    /// For a file without section headers: from where the header points to its segment's end.
    fn eh_frame_by_header<'data>(&self, data: impl ReadRef<'data>) -> Option<Section> {
        let address = crate::unwind::eh_frame_address(&self.eh_frame_hdr)?;
        self.segments.iter().find_map(|segment| {
            let offset =
                address.checked_sub(segment.address)?.checked_add(segment.offsets.start)?;
            let size = segment.offsets.end.checked_sub(offset)?.min(LARGEST_SECTION);
            Some(Section { address, bytes: data.read_bytes_at(offset, size).ok()?.to_vec() })
        })
    }
}

/// A library's entry address means nothing. The dynamic loader and static programs need no others.
fn starts_processes<'data, R: ReadRef<'data>>(file: &Elf<'data, R>) -> bool {
    let headers = file.elf_program_headers();
    let dynamic = headers.iter().find_map(|header| header.dynamic(Le, file.data()).ok()?);
    let needs_others = dynamic.into_iter().flatten().any(|tag| tag.d_tag(Le) == elf::DT_NEEDED);
    file.elf_header().e_type(Le) == elf::ET_EXEC
        || headers.iter().any(|header| header.p_type(Le) == elf::PT_INTERP)
        || !needs_others
}

/// Only debug sections are ever packed: the loader would not unpack the others.
fn is_credible(name: &str, range: &CompressedFileRange) -> bool {
    (range.format == CompressionFormat::None || name.starts_with(".debug_"))
        && range.compressed_size.max(range.uncompressed_size) <= LARGEST_SECTION
        && range.uncompressed_size <= range.compressed_size * LARGEST_RATIO
}

pub fn read_section<'data, R: ReadRef<'data>>(file: &Elf<'data, R>, name: &str) -> Option<Section> {
    let section = file.section_by_name(name)?;
    if !is_credible(name, &section.compressed_file_range().ok()?) {
        return None;
    }
    let bytes = section.uncompressed_data().ok()?.into_owned();
    Some(Section { address: section.address(), bytes })
}

/// The last entries of a section of relocations, up to `most`.
pub fn relocations<'data, R: ReadRef<'data>>(
    file: &Elf<'data, R>,
    name: &str,
    most: u64,
) -> &'data [elf::Rela64<Le>] {
    const ENTRY_BYTES: u64 = size_of::<elf::Rela64<Le>>() as u64;
    let read = |(offset, size): (u64, u64)| {
        let count = (size.min(LARGEST_SECTION) / ENTRY_BYTES).min(most);
        let start = offset.checked_add((size / ENTRY_BYTES - count) * ENTRY_BYTES)?;
        file.data().read_slice_at(start, count as usize).ok()
    };
    file.section_by_name(name).and_then(|it| read(it.file_range()?)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Option<Image> {
        Image::read(bytes, Purpose::Unwinding, &Claim::default())
    }

    #[test]
    fn damaged_files_are_refused_or_read_but_never_panic() {
        let vdso = xprof_host::machine::vdso_image().unwrap();
        assert!(!read(&vdso).unwrap().eh_frame.bytes.is_empty());
        assert!(read(&vdso[..40]).is_none());
        for at in 0..vdso.len() {
            let mut damaged = vdso.clone();
            damaged[at] ^= 0xff;
            if let Some(mut image) = read(&damaged) {
                let table = crate::unwind::Table::new(&image);
                for address in (0..vdso.len() as u64).step_by(251) {
                    table.row(&image, address, &|_, _| None);
                    image.symbols.choose_names(true);
                    image.symbols.covering(address);
                }
            }
        }
    }

    #[test]
    fn a_few_bytes_cannot_claim_a_huge_section() {
        let packed = |name, uncompressed_size| {
            let format = CompressionFormat::Zlib;
            is_credible(
                name,
                &CompressedFileRange { format, offset: 0, compressed_size: 100, uncompressed_size },
            )
        };
        assert!(packed(".debug_info", 100_000));
        assert!(!packed(".debug_info", LARGEST_SECTION));
        assert!(!packed(".eh_frame", 200));
    }

    #[test]
    fn the_entry_point_may_be_the_last_address() {
        let mut image = read(&xprof_host::machine::vdso_image().unwrap()).unwrap();
        image.entry = Some(u64::MAX);
        let table = crate::unwind::Table::new(&image);
        let start = |address| table.function(&image, address).map(|function| function.start);
        assert_eq!([start(u64::MAX), start(0)], [Some(u64::MAX), None]);
    }
}
