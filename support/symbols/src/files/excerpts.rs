//! The parts of a file's code that may have to be looked at after the file is closed.

use std::ops::Range;

use crate::allowance::Claim;
use crate::elf::Image;

/// Unwinding looks this far around an instruction.
const MARGIN: u64 = 16;
/// Parts that are closer than this are read as one.
const NEAR: u64 = 256;
/// Of code without unwind data, from which rules are derived. That takes about 0.1 s for each MB.
const MOST_UNDESCRIBED: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The linker's stubs, and code without unwind data.
    ForUnwinding,
    /// For a file whose functions are disassembled.
    All,
}

/// Each with its offset in the file, in that order.
#[derive(Default)]
pub struct Excerpts(Vec<(u64, Vec<u8>)>);

fn wanted(image: &Image, undescribed: &[Range<u64>], extent: Extent) -> Vec<Range<u64>> {
    if extent == Extent::All {
        return image.code().collect();
    }
    let mut bytes = 0u64;
    let undescribed = undescribed.iter().filter(|gap| {
        let length = Some(gap.end - gap.start)
            .filter(|length| bytes.saturating_add(*length) <= MOST_UNDESCRIBED);
        length.inspect(|length| bytes += length).is_some()
    });
    image.stubs.iter().map(|(_, range)| range).chain(undescribed).cloned().collect()
}

impl Excerpts {
    /// `read` fills a buffer from an offset of the file, which has `length` bytes.
    pub fn read(
        image: &Image,
        undescribed: &[Range<u64>],
        extent: Extent,
        length: u64,
        read: &dyn Fn(u64, &mut [u8]) -> bool,
        claim: &Claim,
    ) -> Self {
        let in_file = |addresses: Range<u64>| {
            let start = image.offset_of(addresses.start)?;
            let end = start.checked_add(addresses.end - addresses.start)?.saturating_add(MARGIN);
            Some(start.saturating_sub(MARGIN)..end.min(length)).filter(|it| !it.is_empty())
        };
        let mut parts =
            Vec::from_iter(wanted(image, undescribed, extent).into_iter().filter_map(in_file));
        parts.sort_unstable_by_key(|part| part.start);
        parts.dedup_by(|next, last| {
            let is_near = next.start <= last.end.saturating_add(NEAR);
            last.end = if is_near { last.end.max(next.end) } else { last.end };
            is_near
        });
        let read_part = |part: Range<u64>| {
            let length = Some(part.end - part.start).filter(|&length| claim.grow(length))?;
            let mut bytes = vec![0; length as usize];
            read(part.start, &mut bytes).then_some((part.start, bytes))
        };
        Self(parts.into_iter().filter_map(read_part).collect())
    }

    pub fn get(&self, offset: u64, length: usize) -> Option<&[u8]> {
        let (start, bytes) = self.0[..self.0.partition_point(|part| part.0 <= offset)].last()?;
        bytes.get(usize::try_from(offset - start).ok()?..)?.get(..length)
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, bytes)| bytes.len()).sum()
    }
}
