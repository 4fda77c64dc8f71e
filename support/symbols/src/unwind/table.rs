//! Finds the rule for an address of a file, from the best source that describes it.

use std::ops::Range;

use xprof_core::LossKind;

use super::cfi::Cfi;
use super::derived::{Derived, WORKING_BYTES};
use super::{CodeReader, Row, Rule, arch, go};
use crate::allowance::Claim;
use crate::elf::Image;
use crate::files::Excerpts;

/// Start-up code without unwind data, such as the dynamic loader's, is no longer than this. FreeBSD 13
/// has its `_start` in C.
const ENTRY_CODE_BYTES: u64 = if cfg!(target_os = "freebsd") { 320 } else { 128 };
/// Of functions. Less code than this before one is taken for padding.
const ALIGNMENT: u64 = 16;
const MOST_CODE_SECTIONS: usize = 64;

pub struct Table {
    cfi: Cfi,
    /// The addresses of the code that has no unwind data, in order. Padding between functions is left out.
    pub undescribed: Vec<Range<u64>>,
    derived: Derived,
}

pub struct Function {
    pub start: u64,
    /// Equal to `start` if the length is not known.
    pub end: u64,
    pub returns_from_signal: bool,
}

fn gaps(image: &Image, mut described: Vec<Range<u64>>) -> Vec<Range<u64>> {
    described.extend(image.runtime.iter().map(|it| it.own_code()).filter(|it| !it.is_empty()));
    described.extend(image.stubs.iter().map(|it| it.1.clone()));
    described.sort_unstable_by_key(|range| range.start);
    let mut gaps = Vec::new();
    let text = if image.text.is_empty() { image.code().collect() } else { image.text.clone() };
    for code in text.into_iter().take(MOST_CODE_SECTIONS) {
        let mut from = code.start;
        let later = &described[described.partition_point(|range| range.start < code.start)..];
        for next in later.iter().take_while(|range| range.start < code.end) {
            let is_padding =
                next.start.saturating_sub(from) < ALIGNMENT && next.start % ALIGNMENT == 0;
            let has_symbol = || image.symbols.starting_at(from).is_some();
            gaps.extend(
                (from < next.start && (!is_padding || has_symbol())).then_some(from..next.start),
            );
            from = from.max(next.end);
        }
        gaps.extend((from < code.end).then_some(from..code.end));
    }
    gaps.sort_unstable_by_key(|gap| gap.start);
    gaps.dedup_by(|next, last| next.start < last.end);
    gaps
}

/// Whether `address` is one less than the return address that makecontext gives a context's function.
pub fn precedes_context_start(image: &Image, address: u64, code: &CodeReader) -> bool {
    let next = image.symbols.starting_at(address.wrapping_add(1));
    matches!(next, Some(b"__start_context" | b"__startcontext"))
        || arch::precedes_context_start(code)
}

impl Table {
    pub fn new(image: &Image) -> Self {
        let (cfi, described) = Cfi::new(image);
        Self { cfi, undescribed: gaps(image, described), derived: Derived::default() }
    }

    /// Derives rules for the undescribed code, as far as `excerpts` have it and memory allows.
    pub fn derive(&mut self, image: &Image, excerpts: &Excerpts) {
        let code = |gap: &Range<u64>| {
            Some((
                gap.start,
                excerpts.get(image.offset_of(gap.start)?, (gap.end - gap.start) as usize)?,
            ))
        };
        let working = Claim::default();
        let parts = self.undescribed.iter().filter_map(code);
        let parts = parts.filter(|part| working.grow(part.1.len() as u64 * WORKING_BYTES));
        // The cold part of a function is jumped to from its middle.
        let is_whole = |name: &[u8]| memchr::memmem::find(name, b".cold").is_none();
        let named = self.undescribed.iter().flat_map(|gap| image.symbols.starting_in(gap.clone()));
        let named = named.filter(|it| is_whole(it.0)).map(|it| it.1.start);
        let mut entries =
            Vec::from_iter(named.chain(image.starts.iter().copied()).chain(image.entry));
        entries.sort_unstable();
        self.derived = Derived::new(parts, &entries, image.entry);
    }

    pub fn bytes(&self) -> usize {
        self.cfi.bytes() + size_of_val(&self.undescribed[..]) + self.derived.bytes()
    }

    /// The function around `address`, which the unwind data knows even in a stripped file.
    pub fn function(&self, image: &Image, address: u64) -> Option<Function> {
        let Some(entry) = self.cfi.entry(image, address) else {
            let start = self.entry_point(image, address)?;
            return Some(Function { start, end: start, returns_from_signal: false });
        };
        let Range { start, end } = entry.addresses();
        Some(Function { start, end, returns_from_signal: entry.returns_from_signal() })
    }

    /// The start of the stretch of undescribed code that `address` is in. This is quick.
    pub fn gap_around(&self, address: u64) -> Option<u64> {
        let up_to = &self.undescribed[..self.undescribed.partition_point(|it| it.start <= address)];
        up_to.last().filter(|gap| gap.contains(&address)).map(|gap| gap.start)
    }

    pub fn row(&self, image: &Image, address: u64, code: &CodeReader) -> Row {
        let broken = || Row::single(Rule::Broken(LossKind::NoUnwindRule));
        // Linkers describe their stubs with expressions on the pc, or not at all.
        if let Some((name, range)) = image.stubs.iter().find(|(_, range)| range.contains(&address))
        {
            return Row::single(Rule::Step(arch::stub_step(name, address - range.start, code)));
        }
        if let Some(runtime) = image.runtime_at(address) {
            return runtime.frame(address).map_or_else(broken, |frame| go::row(frame, address));
        }
        if precedes_context_start(image, address, code) {
            return Row::single(Rule::Outermost);
        }
        if let Some(entry) = self.cfi.entry(image, address) {
            let is_first = Some(entry.addresses().start) == image.entry;
            return if is_first {
                Row::single(Rule::Outermost)
            } else {
                entry.row(address).unwrap_or_else(broken)
            };
        }
        let by_pattern = arch::rule_by_pattern(code).map(Row::single);
        let at_entry = || self.entry_point(image, address).map(|_| Row::single(Rule::Outermost));
        let row = by_pattern.or_else(at_entry).or_else(|| self.derived.row(address));
        row.unwrap_or_else(|| {
            if self.gap_around(address).is_some() {
                Row::single(Rule::FramePointer)
            } else {
                broken()
            }
        })
    }

    /// The entry point, if `address`, which has no unwind data, is in the code that follows it.
    fn entry_point(&self, image: &Image, address: u64) -> Option<u64> {
        let entry = image.entry?;
        address.checked_sub(entry).filter(|&it| it < ENTRY_CODE_BYTES)?;
        let others = entry.saturating_add(1)..address.saturating_add(1);
        let is_named_otherwise = image.symbols.starting_in(others).any(|it| !it.1.is_empty());
        let has_caller = self.derived.row(address).is_some_and(|it| it.rule != Rule::Outermost);
        (!is_named_otherwise && !has_caller).then_some(entry)
    }
}
