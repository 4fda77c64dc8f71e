//! The JVM's description of itself: the offsets of fields, the addresses of static ones, and the sizes of types.

use std::collections::HashMap;

use crate::Memory;
use crate::reader::{Struct, word};

/// Each table, the distance between its entries, and the offsets in an entry.
pub const EXPORTS: [&str; 11] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];
const MOST_ENTRIES: u64 = 8192;
const LONGEST_NAME: usize = 128;

/// By names such as `Method::_constMethod` for a field, and `Method` for a type.
pub struct Tables(pub(super) HashMap<String, u64>);

/// The entries of a table, each with its name, up to the one that has none.
fn entries(
    first: Struct<'_>,
    stride: u64,
    name: u64,
) -> impl Iterator<Item = (String, Struct<'_>)> {
    let entries = (0..MOST_ENTRIES).map(move |at| first.after(at.wrapping_mul(stride)));
    entries.map_while(move |it| Some((it.text(name as u32, LONGEST_NAME)?, it)))
}

impl Tables {
    pub fn read(export: &dyn Fn(&str) -> Option<u64>, memory: &Memory<'_>) -> Option<Self> {
        let values = EXPORTS.iter().map(|name| word(memory, export(name)?));
        let [
            fields,
            stride,
            owner,
            name,
            is_static,
            offset,
            address,
            types,
            type_stride,
            type_name,
            size,
        ] = values.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let field = |(owner, entry): (String, Struct)| {
            let value =
                entry.word(if entry.int(is_static as u32)? == 0 { offset } else { address } as u32);
            Some((format!("{owner}::{}", entry.text(name as u32, LONGEST_NAME)?), value?))
        };
        let fields = entries(Struct::at(memory, fields), stride, owner).filter_map(field);
        let types = entries(Struct::at(memory, types), type_stride, type_name);
        let sizes = types.filter_map(|(name, entry)| Some((name, entry.word(size as u32)?)));
        Some(Self(fields.chain(sizes).collect()))
    }

    /// The offset of a field, or the size of a type. `names` are those that it has had, with `|` between them.
    pub fn offset(&self, names: &str) -> Option<u32> {
        self.value(names)?.try_into().ok()
    }

    /// The address of a static field.
    pub fn value(&self, names: &str) -> Option<u64> {
        names.split('|').find_map(|name| self.0.get(name).copied())
    }

    /// A static field.
    pub fn variable<'a>(&self, names: &str, memory: &'a Memory<'a>) -> Option<Struct<'a>> {
        Some(Struct::at(memory, self.value(names)?))
    }

    /// Those of the JVM's options that are switches, and are on.
    pub fn switched_on<const N: usize>(
        &self,
        names: [&str; N],
        memory: &Memory<'_>,
    ) -> Option<[bool; N]> {
        let first = self.variable("JVMFlag::flags", memory)?.follow(0)?;
        let [stride, name, address] =
            ["JVMFlag", "JVMFlag::_name", "JVMFlag::_addr"].map(|it| self.offset(it));
        let mut are_on = [false; N];
        for (found, flag) in entries(first, stride?.into(), name?.into()) {
            if let Some(at) = names.iter().position(|&name| name == found) {
                are_on[at] = flag.follow(address?)?.byte(0)? != 0;
            }
        }
        Some(are_on)
    }
}
