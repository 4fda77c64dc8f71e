//! Finds the rule for an address in a file's `.eh_frame`.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice,
    LittleEndian, Operation, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use xprof_core::LossKind;

use super::{Cfa, CodeReader, Place, Register, Row, Rule, Step, arch};
use crate::elf::{Image, Section};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

/// Start-up code without unwind data, such as the dynamic loader's, is no longer than this. FreeBSD 13
/// has its `_start` in C.
const ENTRY_CODE_BYTES: u64 = if cfg!(target_os = "freebsd") { 320 } else { 128 };
const ADDRESS_BYTES: u8 = 8;
/// Of functions. Less code than this before one is taken for padding.
const ALIGNMENT: u64 = 16;
const MOST_CODE_SEGMENTS: usize = 16;

pub struct Table {
    /// Where each function starts and its entry lies, for a file with no sorted table of its own.
    index: Option<Vec<(u64, usize)>>,
}

pub struct Function {
    pub start: u64,
    /// Equal to `start` if the length is not known.
    pub end: u64,
    pub returns_from_signal: bool,
}

fn section(image: &Image) -> (EhFrame<Slice<'_>>, BaseAddresses) {
    let bases = BaseAddresses::default().set_eh_frame(image.eh_frame.address);
    let bases = bases.set_eh_frame_hdr(image.eh_frame_hdr.address);
    let mut frames = EhFrame::new(&image.eh_frame.bytes, LittleEndian);
    frames.set_vendor(arch::VENDOR);
    (frames, bases)
}

fn parse_header(header: &Section) -> Option<gimli::ParsedEhFrameHdr<Slice<'_>>> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
    EhFrameHdr::new(&header.bytes, LittleEndian).parse(&bases, ADDRESS_BYTES).ok()
}

pub fn eh_frame_address(header: &Section) -> Option<u64> {
    parse_header(header)?.eh_frame_ptr().direct().ok()
}

fn for_each_entry(image: &Image, mut visit: impl FnMut(&Entry<'_>)) {
    let (frames, bases) = section(image);
    let (mut entries, mut last_cie) = (frames.entries(&bases), None);
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let entry = partial.parse(|frames, bases, offset| {
            let is_same = |cie: &gimli::CommonInformationEntry<_>| cie.offset() == offset.0;
            let cie = last_cie.take().filter(is_same);
            let cie = cie.map_or_else(|| frames.cie_from_offset(bases, offset), Ok)?;
            Ok(last_cie.insert(cie).clone())
        });
        entry.iter().for_each(&mut visit);
    }
}

/// The addresses of the code that has no unwind data, in order. Padding between functions is left out.
pub fn undescribed(image: &Image) -> Vec<Range<u64>> {
    let mut described = Vec::new();
    for_each_entry(image, |entry| described.push(entry.initial_address()..entry.end_address()));
    described.sort_unstable_by_key(|range| range.start);
    let mut gaps = Vec::new();
    for code in image.code().take(MOST_CODE_SEGMENTS) {
        let mut from = code.start;
        for next in described.iter().filter(|range| code.contains(&range.start)) {
            let is_padding =
                next.start.saturating_sub(from) < ALIGNMENT && next.start % ALIGNMENT == 0;
            gaps.extend((from < next.start && !is_padding).then_some(from..next.start));
            from = from.max(next.end);
        }
        gaps.extend((from < code.end).then_some(from..code.end));
    }
    gaps
}

impl Table {
    pub fn new(image: &Image) -> Self {
        if parse_header(&image.eh_frame_hdr).is_some_and(|header| header.table().is_some()) {
            return Self { index: None };
        }
        let mut index = Vec::new();
        for_each_entry(image, |entry| index.push((entry.initial_address(), entry.offset())));
        index.sort_unstable();
        Self { index: Some(index) }
    }

    pub fn bytes(&self) -> usize {
        self.index.as_deref().map_or(0, size_of_val)
    }

    fn entry<'a>(&self, image: &'a Image, address: u64) -> Option<Entry<'a>> {
        let (frames, bases) = section(image);
        let offset = match &self.index {
            Some(index) => index[..index.partition_point(|entry| entry.0 <= address)].last()?.1,
            None => {
                let header = parse_header(&image.eh_frame_hdr)?;
                let found = header.table()?.lookup(address, &bases).ok()?.direct().ok()?;
                found.checked_sub(image.eh_frame.address)? as usize
            }
        };
        let entry = frames.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset);
        entry.ok().filter(|entry| entry.contains(address))
    }

    /// The function around `address`, which the unwind data knows even in a stripped file.
    pub fn function(&self, image: &Image, address: u64) -> Option<Function> {
        let Some(entry) = self.entry(image, address) else {
            return entry_point(image, address).map(|start| Function {
                start,
                end: start,
                returns_from_signal: false,
            });
        };
        Some(Function {
            start: entry.initial_address(),
            end: entry.end_address(),
            returns_from_signal: entry.is_signal_trampoline(),
        })
    }

    pub fn row(&self, image: &Image, address: u64, code: &CodeReader) -> Row {
        // Linkers describe their stubs with expressions on the pc, or not at all.
        if let Some((name, range)) = image.stubs.iter().find(|(_, range)| range.contains(&address))
        {
            let step = arch::stub_step(name, address - range.start, code);
            return Row::single(step.map_or(Rule::FramePointer, Rule::Step));
        }
        match self.entry(image, address) {
            Some(entry) if Some(entry.initial_address()) == image.entry => {
                Row::single(Rule::Outermost)
            }
            Some(entry) => translate(image, &entry, address)
                .unwrap_or_else(|| Row::single(Rule::Broken(LossKind::NoUnwindRule))),
            None if entry_point(image, address).is_some() => Row::single(Rule::Outermost),
            None => Row::single(arch::step_by_pattern(code).map_or(Rule::FramePointer, Rule::Step)),
        }
    }
}

/// The entry point, if `address`, which has no unwind data, is in the code that follows it.
fn entry_point(image: &Image, address: u64) -> Option<u64> {
    let entry = image.entry?;
    let distance = address.checked_sub(entry).filter(|&it| it < ENTRY_CODE_BYTES)?;
    (distance == 0 || !image.symbols.any_starts_in(entry + 1..=address)).then_some(entry)
}

fn translate(image: &Image, entry: &Entry<'_>, address: u64) -> Option<Row> {
    let (frames, bases) = section(image);
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(&frames, &bases, &mut context, address).ok()?;
    let with = |rule| Row {
        rule,
        before: address - row.start_address(),
        after: row.end_address() - address,
    };
    if entry.is_signal_trampoline() {
        return Some(with(Rule::Step(arch::signal_step())));
    }
    let return_address = row.register(gimli::Register(arch::RETURN_COLUMN));
    if return_address.map_or(arch::UNSAVED_RETURN.is_none(), |rule| rule == RegisterRule::Undefined)
    {
        return Some(with(Rule::Outermost));
    }
    let operations = |expression: &UnwindExpression<usize>| {
        let mut rest = expression.get(&frames).ok()?.operations(entry.cie().encoding());
        std::iter::from_fn(|| rest.next().transpose()).collect::<Result<Vec<_>, _>>().ok()
    };
    let cfa = match row.cfa() {
        &CfaRule::RegisterAndOffset { register, offset } => {
            Cfa::Offset { register: register.0, offset }
        }
        CfaRule::Expression(expression) => cfa_of(&operations(expression)?)?,
    };
    let place = |(register, rule): &(gimli::Register, RegisterRule<usize>)| {
        let place = match rule {
            RegisterRule::SameValue => return None,
            &RegisterRule::Offset(offset) => Place::AtCfa(offset),
            RegisterRule::Register(other) => Place::InRegister(other.0),
            RegisterRule::Expression(expression) => match operations(expression).as_deref() {
                Some([only]) => {
                    register_offset(only).map_or(Place::Unknown, |(r, n)| Place::AtRegister(r, n))
                }
                _ => Place::Unknown,
            },
            _ => Place::Unknown,
        };
        Some((
            if register.0 == arch::RETURN_COLUMN { arch::RETURN_ADDRESS } else { register.0 },
            place,
        ))
    };
    let mut step = Step { cfa, places: row.registers().filter_map(place).collect(), signal: false };
    if step.place_of(arch::RETURN_ADDRESS).is_none() {
        step.places.extend(arch::UNSAVED_RETURN.map(|place| (arch::RETURN_ADDRESS, place)));
    }
    Some(with(Rule::Step(step)))
}

fn register_offset(operation: &Operation<Slice<'_>>) -> Option<(Register, i64)> {
    match *operation {
        Operation::RegisterOffset { register, offset, .. } => Some((register.0, offset)),
        _ => None,
    }
}

/// The expressions that compilers write for a realigned stack, and OpenSSL for its assembly.
fn cfa_of(operations: &[Operation<Slice<'_>>]) -> Option<Cfa> {
    let (first, rest) = operations.split_first()?;
    let (register, offset) = register_offset(first)?;
    match *rest {
        [] => Some(Cfa::Offset { register, offset }),
        [Operation::Deref { .. }] => Some(Cfa::Stored { register, offset, addend: 0 }),
        [Operation::Deref { .. }, Operation::PlusConstant { value }] => {
            Some(Cfa::Stored { register, offset, addend: value as i64 })
        }
        _ => None,
    }
}
