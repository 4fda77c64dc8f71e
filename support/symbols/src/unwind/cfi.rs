//! Call frame information: a file's `.eh_frame` and `.debug_frame`.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    Operation, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use super::expression::{ENCODING, Expression};
use super::{Cfa, Place, Register, Row, Rule, Step, arch};
use crate::elf::{Image, Section};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Fde<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;
/// Where each function starts and its entry lies.
type Index = Vec<(u64, usize)>;

pub struct Cfi {
    /// None if the file has a sorted table of its own.
    eh_index: Option<Index>,
    debug_index: Index,
}

/// One function's unwind data.
pub struct Entry<'a> {
    image: &'a Image,
    fde: Fde<'a>,
    is_in_debug_frame: bool,
}

fn bases(image: &Image) -> BaseAddresses {
    let bases = BaseAddresses::default().set_eh_frame(image.eh_frame.address);
    bases.set_eh_frame_hdr(image.eh_frame_hdr.address)
}

fn eh_frame(image: &Image) -> EhFrame<Slice<'_>> {
    let mut frames = EhFrame::new(&image.eh_frame.bytes, LittleEndian);
    frames.set_vendor(arch::VENDOR);
    frames
}

fn debug_frame(image: &Image) -> DebugFrame<Slice<'_>> {
    let mut frames = DebugFrame::new(&image.debug_frame, LittleEndian);
    frames.set_vendor(arch::VENDOR);
    frames.set_address_size(ENCODING.address_size);
    frames
}

fn parse_header(header: &Section) -> Option<gimli::ParsedEhFrameHdr<Slice<'_>>> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
    EhFrameHdr::new(&header.bytes, LittleEndian).parse(&bases, ENCODING.address_size).ok()
}

pub fn eh_frame_address(header: &Section) -> Option<u64> {
    parse_header(header)?.eh_frame_ptr().direct().ok()
}

/// The addresses of each function in the section, and where its entry lies. A linker leaves the entries of
/// the functions that it has dropped at zero.
fn list<'a>(frames: impl UnwindSection<Slice<'a>>, image: &Image) -> Vec<(Range<u64>, usize)> {
    let (bases, mut listed) = (bases(image), Vec::new());
    let (mut entries, mut last_cie) = (frames.entries(&bases), None);
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let fde = partial.parse(|frames, bases, offset| {
            let at = gimli::UnwindOffset::into(offset);
            let cie =
                last_cie.take().filter(|cie: &gimli::CommonInformationEntry<_>| cie.offset() == at);
            let cie = cie.map_or_else(|| frames.cie_from_offset(bases, offset), Ok)?;
            Ok(last_cie.insert(cie).clone())
        });
        let fde = fde.ok().filter(|it| it.initial_address() != 0);
        listed.extend(fde.map(|it| (it.initial_address()..it.end_address(), it.offset())));
    }
    listed
}

fn index(listed: &[(Range<u64>, usize)]) -> Index {
    let mut index = Vec::from_iter(listed.iter().map(|(range, offset)| (range.start, *offset)));
    index.sort_unstable();
    index
}

fn look_up(index: &Index, address: u64) -> Option<usize> {
    Some(index[..index.partition_point(|entry| entry.0 <= address)].last()?.1)
}

fn fde_at<'a, S: UnwindSection<Slice<'a>>>(
    frames: S,
    image: &Image,
    offset: usize,
    address: u64,
) -> Option<Fde<'a>> {
    let fde = frames.fde_from_offset(&bases(image), offset.into(), S::cie_from_offset);
    fde.ok().filter(|fde| fde.contains(address))
}

impl Cfi {
    /// Also gives the addresses that it describes.
    pub fn new(image: &Image) -> (Self, Vec<Range<u64>>) {
        let (eh, debug) = (list(eh_frame(image), image), list(debug_frame(image), image));
        let has_table = parse_header(&image.eh_frame_hdr).is_some_and(|it| it.table().is_some());
        let cfi = Self { eh_index: (!has_table).then(|| index(&eh)), debug_index: index(&debug) };
        (cfi, eh.into_iter().chain(debug).map(|(range, _)| range).collect())
    }

    pub fn bytes(&self) -> usize {
        self.eh_index.iter().chain([&self.debug_index]).map(|it| size_of_val(&it[..])).sum()
    }

    fn eh_offset(&self, image: &Image, address: u64) -> Option<usize> {
        if let Some(index) = &self.eh_index {
            return look_up(index, address);
        }
        let header = parse_header(&image.eh_frame_hdr)?;
        let found = header.table()?.lookup(address, &bases(image)).ok()?.direct().ok()?;
        Some(found.checked_sub(image.eh_frame.address)? as usize)
    }

    pub fn entry<'a>(&self, image: &'a Image, address: u64) -> Option<Entry<'a>> {
        let eh = self
            .eh_offset(image, address)
            .and_then(|at| fde_at(eh_frame(image), image, at, address));
        let is_in_debug_frame = eh.is_none();
        let debug =
            || fde_at(debug_frame(image), image, look_up(&self.debug_index, address)?, address);
        Some(Entry { image, fde: eh.or_else(debug)?, is_in_debug_frame })
    }
}

impl<'a> Entry<'a> {
    pub fn addresses(&self) -> Range<u64> {
        self.fde.initial_address()..self.fde.end_address()
    }

    pub fn returns_from_signal(&self) -> bool {
        self.fde.is_signal_trampoline()
    }

    pub fn row(&self, address: u64) -> Option<Row> {
        match self.is_in_debug_frame {
            true => self.row_in(debug_frame(self.image), address),
            false => self.row_in(eh_frame(self.image), address),
        }
    }

    fn row_in(&self, frames: impl UnwindSection<Slice<'a>>, address: u64) -> Option<Row> {
        let mut context = UnwindContext::new();
        let row = self
            .fde
            .unwind_info_for_address(&frames, &bases(self.image), &mut context, address)
            .ok()?;
        let with = |rule| Row {
            rule,
            before: address - row.start_address(),
            after: row.end_address() - address,
        };
        if self.returns_from_signal() {
            return Some(with(Rule::Step(arch::signal_step())));
        }
        let return_address = row.register(gimli::Register(arch::RETURN_COLUMN));
        if return_address
            .map_or(arch::UNSAVED_RETURN.is_none(), |rule| rule == RegisterRule::Undefined)
        {
            return Some(with(Rule::Outermost));
        }
        let code =
            |expression: &UnwindExpression<usize>| Some(expression.get(&frames).ok()?.0.slice());
        let cfa = match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Offset { register: register.0, offset }
            }
            CfaRule::Expression(expression) => cfa_of(code(expression)?)?,
        };
        let place = |(register, rule): &(gimli::Register, RegisterRule<usize>)| {
            let place = match rule {
                RegisterRule::SameValue => return None,
                &RegisterRule::Offset(offset) => Some(Place::AtCfa(offset)),
                &RegisterRule::ValOffset(offset) => Some(Place::NearCfa(offset)),
                RegisterRule::Register(other) => Some(Place::InRegister(other.0)),
                RegisterRule::Expression(expression) => code(expression).and_then(place_at),
                RegisterRule::ValExpression(expression) => {
                    code(expression).and_then(Expression::new).map(Place::Computed)
                }
                _ => None,
            };
            let register =
                if register.0 == arch::RETURN_COLUMN { arch::RETURN_ADDRESS } else { register.0 };
            Some((register, place.unwrap_or(Place::Unknown)))
        };
        let mut step =
            Step { cfa, places: row.registers().filter_map(place).collect(), signal: false };
        if step.place_of(arch::RETURN_ADDRESS).is_none() {
            step.places.extend(arch::UNSAVED_RETURN.map(|place| (arch::RETURN_ADDRESS, place)));
        }
        Some(with(Rule::Step(with_stubs_push(step))))
    }
}

/// On arm64, glibc's lazy binding leaves out of its CFA the two words that the linker's stub has pushed. Its return
/// address then seems to lie in the caller's frame.
fn with_stubs_push(mut step: Step) -> Step {
    const PUSHED: i64 = 16;
    if step.place_of(arch::RETURN_ADDRESS) == Some(Place::AtCfa(PUSHED - 8))
        && step.place_of(arch::SP).is_none()
    {
        step.places.push((arch::SP, Place::NearCfa(PUSHED)));
    }
    step
}

/// For an expression that begins with a register plus an offset: those two, and the operations that follow.
fn from_register(code: &[u8]) -> Option<(Register, i64, Vec<Operation<Slice<'_>>>)> {
    let mut rest = gimli::Expression(Slice::new(code, LittleEndian)).operations(ENCODING);
    let Operation::RegisterOffset { register, offset, .. } = rest.next().ok()?? else {
        return None;
    };
    let rest = std::iter::from_fn(|| rest.next().transpose()).collect::<Result<_, _>>();
    Some((register.0, offset, rest.ok()?))
}

fn place_at(code: &[u8]) -> Option<Place> {
    match from_register(code) {
        Some((register, offset, rest)) if rest.is_empty() => {
            Some(Place::AtRegister(register, offset))
        }
        _ => Expression::new(code).map(Place::AtComputed),
    }
}

/// The kernel's walker can follow the simple forms, such as compilers write for a realigned stack.
fn cfa_of(code: &[u8]) -> Option<Cfa> {
    let simple = from_register(code).and_then(|(register, offset, rest)| match rest[..] {
        [] => Some(Cfa::Offset { register, offset }),
        [Operation::Deref { size: 8, .. }] => Some(Cfa::Stored { register, offset }),
        _ => None,
    });
    simple.or_else(|| Expression::new(code).map(Cfa::Computed))
}
