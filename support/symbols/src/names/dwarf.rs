//! Inlined calls, files and lines, from DWARF.

use std::convert::Infallible;
use std::fs::File;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use gimli::{EndianReader, LittleEndian, Reader, SectionId};
use object::{CompressionFormat, Object, ObjectSection, ReadCache};
use xprof_host::user;
use xprof_names::bare_name;

use super::debug_file::Places;
use super::debug_info::Trouble;
use crate::allowance::{Budgeted, Claim};
use crate::elf::{Elf, read_section};

/// A section's bytes, shared without copying them again.
#[derive(Clone, Debug)]
struct Shared(Arc<Vec<u8>>);

impl Deref for Shared {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: the vector is never changed, so its bytes stay in place when the Arc moves.
unsafe impl gimli::StableDeref for Shared {}
// SAFETY: clones of the Arc lead to the same bytes.
unsafe impl gimli::CloneStableDeref for Shared {}

/// What looking names up takes, for each byte of the sections.
const BYTES_WHEN_PARSED: u64 = 2;

type Raw = gimli::Dwarf<EndianReader<LittleEndian, Shared>>;
/// The name and build id of a file of shared debug information.
type SharedLink = (Vec<u8>, Vec<u8>);

/// DWARF as it is in the file.
pub struct Sections {
    raw: Arc<Raw>,
    _claim: Claim,
}

pub struct Dwarf(addr2line::Context<EndianReader<LittleEndian, Shared>>);

pub struct SourceFrame {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Sections {
    /// It is refused if it has more than `largest` bytes when unpacked.
    pub fn read(file: &File, path: &Path, places: &Places, largest: u64) -> Result<Self, Trouble> {
        let claim = Claim::default();
        let (mut raw, link) = read_sections(file, places, largest, &claim)?;
        if let Some((name, build_id)) = link {
            let shared = places.find_shared(path, &name, &build_id).ok_or(Trouble::Unreadable)?;
            raw.set_sup(read_sections(&shared.file, places, largest, &claim)?.0);
        }
        Ok(Self { raw: Arc::new(raw), _claim: claim })
    }
}

impl Dwarf {
    pub fn parse(sections: &Sections) -> Option<Self> {
        addr2line::Context::from_arc_dwarf(sections.raw.clone()).ok().map(Self)
    }

    /// The function at `address`, and then the calls inlined into it there.
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let Ok(mut found) = self.0.find_frames(address).skip_all_loads() else { return Vec::new() };
        let mut frames = Vec::new();
        loop {
            let frame = match found.next() {
                Ok(Some(frame)) => frame,
                Ok(None) => break,
                Err(_) => return Vec::new(),
            };
            let name = frame.function.as_ref().and_then(|function| function.name.to_slice().ok());
            frames.push(SourceFrame {
                name: name.map(|name| bare_name(&name)),
                file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
                line: frame.location.and_then(|location| location.line),
            });
        }
        frames.reverse();
        frames
    }
}

/// Unpacking zstd does not stop at the size that a section claims, so it is only for the machine's own files.
fn may_be_zstd(file: &File, places: &Places) -> bool {
    !places.is_foreign
        && file.metadata().is_ok_and(|meta| [0, user::own_uid()].contains(&meta.uid()))
}

fn is_used(id: SectionId) -> bool {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes)
}

fn read_sections(
    file: &File,
    places: &Places,
    largest: u64,
    claim: &Claim,
) -> Result<(Raw, Option<SharedLink>), Trouble> {
    let (cache, reading) = (ReadCache::new(file), Claim::default());
    let trouble = || if reading.was_refused() { Trouble::TooLarge } else { Trouble::Unreadable };
    let elf = Elf::parse(Budgeted::new(&cache, &reading)).map_err(|_| trouble())?;
    let mut bytes = 0u64;
    gimli::DwarfSections::load(|id| {
        let section = elf.section_by_name(id.name()).filter(|_| is_used(id));
        let Some(range) = section.and_then(|it| it.compressed_file_range().ok()) else {
            return Ok(());
        };
        bytes = bytes.saturating_add(range.uncompressed_size.max(range.compressed_size));
        let is_safe = range.format != CompressionFormat::Zstandard || may_be_zstd(file, places);
        if is_safe { Ok(()) } else { Err(Trouble::Unreadable) }
    })?;
    if bytes > largest || !claim.grow(bytes.saturating_mul(BYTES_WHEN_PARSED)) {
        return Err(Trouble::TooLarge);
    }
    // The claim covers the sections now, both in the cache and unpacked.
    let unbudgeted = Elf::parse(&cache).map_err(|_| Trouble::Unreadable)?;
    let Ok(raw) = Raw::load(|id| {
        let section = if is_used(id) { read_section(&unbudgeted, id.name()) } else { None };
        let bytes = Shared(Arc::new(section.unwrap_or_default().bytes));
        Ok::<_, Infallible>(EndianReader::new(bytes, LittleEndian))
    });
    let link = elf.gnu_debugaltlink().ok().flatten();
    Ok((raw, link.map(|(name, build_id)| (name.to_vec(), build_id.to_vec()))))
}
