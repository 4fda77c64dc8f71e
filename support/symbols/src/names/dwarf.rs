//! Inlined calls, files and lines, from DWARF.

use std::fs::File;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use foldhash::HashMap;
use gimli::{EndianReader, LittleEndian, Reader, SectionId};
use object::{CompressionFormat, Object, ObjectSection, ReadCache};
use xprof_host::user;
use xprof_names::bare_name;
use xprof_runtimes::SourceFrame;

use super::debug_file::Places;
use super::debug_info::Trouble;
use super::split_dwarf::SplitFiles;
use super::units::Units;
use crate::allowance::{Budgeted, Claim};
use crate::elf::{Elf, read_section};

/// A section's bytes, shared without copying them again.
#[derive(Clone, Debug)]
pub struct Shared(Arc<Vec<u8>>);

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

pub type Bytes = EndianReader<LittleEndian, Shared>;
pub type Raw = gimli::Dwarf<Bytes>;
pub type SectionReader<'a> = &'a dyn Fn(SectionId) -> Bytes;
/// The name and build id of a file of shared debug information.
type SharedLink = (Vec<u8>, Vec<u8>);

/// DWARF as it is in the file.
pub struct Sections {
    pub raw: Arc<Raw>,
    pub by_id: HashMap<SectionId, Bytes>,
    _claim: Claim,
}

pub struct Dwarf {
    units: Units,
    split: Option<SplitFiles>,
}

impl Sections {
    /// It is refused if it has more than `largest` bytes when unpacked.
    pub fn read(file: &File, path: &Path, places: &Places, largest: u64) -> Result<Self, Trouble> {
        let claim = Claim::default();
        let read = |file: &File| {
            let name = |id: SectionId| is_used(id).then(|| id.name());
            read_sections(
                file,
                name,
                (may_be_zstd(file, places), largest),
                &claim,
                |sections, link| {
                    let mut by_id = HashMap::default();
                    let raw = Raw::load(|id| Ok(by_id.entry(id).or_insert(sections(id)).clone()))?;
                    Ok((raw, by_id, link))
                },
            )?
        };
        let (mut raw, by_id, link) = read(file)?;
        if let Some((name, build_id)) = link {
            let shared = places.find_shared(path, &name, &build_id).ok_or(Trouble::Unreadable)?;
            raw.set_sup(read(&shared.file)?.0);
        }
        Ok(Self { raw: Arc::new(raw), by_id, _claim: claim })
    }
}

impl Dwarf {
    pub fn parse(sections: &Sections, split: Option<SplitFiles>) -> Option<Self> {
        Some(Self { units: Units::new(sections)?, split })
    }

    /// The function at `address`, and then the calls inlined into it there.
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let Some(context) = self.units.covering(address) else { return Vec::new() };
        let mut lookup = context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(Ok(found)) => break found,
                LookupResult::Output(Err(_)) => return Vec::new(),
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split.as_ref().and_then(|it| it.unit(load)))
                }
            }
        };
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

/// Has `load` take the sections, which have the names that `name` gives, if they fit the `claim` and take at
/// most `largest` bytes.
pub fn read_sections<T>(
    file: &File,
    name: fn(SectionId) -> Option<&'static str>,
    (allows_zstd, largest): (bool, u64),
    claim: &Claim,
    load: impl FnOnce(SectionReader<'_>, Option<SharedLink>) -> T,
) -> Result<T, Trouble> {
    let (cache, reading) = (ReadCache::new(file), Claim::default());
    let trouble = || if reading.was_refused() { Trouble::TooLarge } else { Trouble::Unreadable };
    let elf = Elf::parse(Budgeted::new(&cache, &reading)).map_err(|_| trouble())?;
    let mut bytes = 0u64;
    let mut measure = |id| {
        let section = name(id).and_then(|name| elf.section_by_name(name));
        let Some(range) = section.and_then(|it| it.compressed_file_range().ok()) else {
            return Ok(());
        };
        bytes = bytes.saturating_add(range.uncompressed_size.max(range.compressed_size));
        let is_safe = range.format != CompressionFormat::Zstandard || allows_zstd;
        if is_safe { Ok(()) } else { Err(Trouble::Unreadable) }
    };
    gimli::DwarfSections::load(&mut measure)?;
    [SectionId::DebugCuIndex, SectionId::DebugTuIndex].into_iter().try_for_each(measure)?;
    if bytes > largest || !claim.grow(bytes.saturating_mul(BYTES_WHEN_PARSED)) {
        return Err(Trouble::TooLarge);
    }
    // The claim covers the sections now, both in the cache and unpacked.
    let unbudgeted = Elf::parse(&cache).map_err(|_| Trouble::Unreadable)?;
    let sections = |id| {
        let section = name(id).and_then(|name| read_section(&unbudgeted, name));
        Bytes::new(Shared(Arc::new(section.unwrap_or_default().bytes)), LittleEndian)
    };
    let link = elf.gnu_debugaltlink().ok().flatten();
    Ok(load(&sections, link.map(|(name, build_id)| (name.to_vec(), build_id.to_vec()))))
}
