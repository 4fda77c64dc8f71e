//! Parses only the compilation units that names are asked from. libc has thousands, which together take 20 MB.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{DebugInfoOffset, Reader, Section, SectionId};

use super::dwarf::{Bytes, Raw, Sections};

type Context = Rc<addr2line::Context<Bytes>>;

pub struct Units {
    whole: Arc<Raw>,
    sections: HashMap<SectionId, Bytes>,
    /// The code of each unit, in order. It is empty unless the file has `.debug_aranges`.
    ranges: Vec<(Range<u64>, DebugInfoOffset)>,
    /// None for a unit that needs others.
    single: RefCell<HashMap<DebugInfoOffset, Option<Context>>>,
    all: OnceCell<Option<Context>>,
}

fn ranges_of(raw: &Raw) -> gimli::Result<Vec<(Range<u64>, DebugInfoOffset)>> {
    let (mut ranges, mut headers, mut units) =
        (Vec::new(), raw.debug_aranges.headers(), raw.units());
    // This tells a damaged file.
    while units.next()?.is_some() {}
    while let Some(header) = headers.next()? {
        let mut entries = header.entries();
        while let Some(gimli::Range { begin, end }) = entries.next()?.map(|it| it.range()) {
            ranges.extend(
                (0 < begin && begin < end).then_some((begin..end, header.debug_info_offset())),
            );
        }
    }
    ranges.sort_unstable_by_key(|it| it.0.start);
    Ok(ranges)
}

fn refers_to_others(raw: &Raw, header: &gimli::UnitHeader<Bytes>) -> gimli::Result<bool> {
    let abbreviations = raw.abbreviations(header)?;
    let mut entries = header.entries_raw(&abbreviations, None)?;
    while !entries.is_empty() {
        let attributes = entries.read_abbreviation()?.map_or(&[][..], |it| it.attributes());
        if attributes
            .iter()
            .any(|it| [gimli::DW_FORM_ref_addr, gimli::DW_FORM_indirect].contains(&it.form()))
        {
            return Ok(true);
        }
        entries.skip_attributes(attributes)?;
    }
    Ok(false)
}

impl Units {
    /// None if the DWARF is damaged.
    pub fn new(Sections { raw, by_id, .. }: &Sections) -> Option<Self> {
        let ranges = raw.sup().map_or_else(|| ranges_of(raw).unwrap_or_default(), |_| Vec::new());
        let (single, all) = Default::default();
        let units = Self { whole: raw.clone(), sections: by_id.clone(), ranges, single, all };
        (!units.ranges.is_empty() || units.all().is_some()).then_some(units)
    }

    fn all(&self) -> Option<Context> {
        let parse = || addr2line::Context::from_arc_dwarf(self.whole.clone()).ok().map(Rc::new);
        self.all.get_or_init(parse).clone()
    }

    fn parse_one(&self, offset: DebugInfoOffset) -> Option<Context> {
        let header = self.whole.debug_info.header_from_offset(offset).ok()?;
        refers_to_others(&self.whole, &header).ok().filter(|refers| !refers)?;
        let mut unit = self.whole.debug_info.reader().clone();
        unit.skip(offset.0).and_then(|()| unit.truncate(header.length_including_self())).ok()?;
        let section = |id| match id {
            SectionId::DebugInfo => Ok(unit.clone()),
            SectionId::DebugAranges => Ok(unit.range(0..0)),
            _ => self.sections.get(&id).cloned().ok_or(()),
        };
        addr2line::Context::from_dwarf(Raw::load(section).ok()?).ok().map(Rc::new)
    }

    /// What to look `address` up in.
    pub fn covering(&self, address: u64) -> Option<Context> {
        let before = &self.ranges[..self.ranges.partition_point(|it| it.0.start <= address)];
        let unit = before.last().filter(|it| it.0.contains(&address)).map(|it| it.1);
        let single = |offset| {
            self.single.borrow_mut().entry(offset).or_insert_with(|| self.parse_one(offset)).clone()
        };
        unit.and_then(single).or_else(|| self.all())
    }
}
