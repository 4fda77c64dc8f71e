//! Classes: their names, their ancestors and their fields.

use super::numbers::Numbers;
use super::tables::Tables;
use crate::reader::Struct;

const LONGEST_NAME: u16 = 1024;
const MOST_ANCESTORS: usize = 64;
const MOST_FIELD_BYTES: u32 = 64 << 10;
/// Before Java 21 a field takes six shorts. Its offset is in the last two, above this many flags.
const FIELD_BYTES: usize = 12;
const OFFSET_SHIFT: u32 = 2;
/// From Java 21 on, each of these flags of a field adds a number to its entry.
const FLAGS_WITH_NUMBERS: u32 = 0b10101;

/// None if it cannot be a name, as when a pointer was stale.
pub fn symbol(symbol: Struct, tables: &Tables) -> Option<String> {
    let length = symbol
        .short(tables.offset("Symbol::_length")?)
        .filter(|it| (1..=LONGEST_NAME).contains(it))?;
    let bytes = symbol.bytes(tables.offset("Symbol::_body")?, length.into())?;
    Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|it| !it.contains(char::is_control))
}

/// The name at a position of a constant pool, whose entries follow it.
pub fn constant(pool: Struct, index: u16, tables: &Tables) -> Option<String> {
    let entries = pool.after(tables.offset("ConstantPool")?.into());
    symbol(entries.follow(8 * u32::from(index))?, tables)
}

/// Such as `java.lang.Thread`. A hidden class, as of a lambda, loses the address that differs from run to run.
pub fn name(class: Struct, tables: &Tables) -> Option<String> {
    let name = symbol(class.follow(tables.offset("Klass::_name")?)?, tables)?.replace('/', ".");
    let plain = ["+0x", ".0x"].into_iter().find_map(|mark| Some(name.rsplit_once(mark)?.0));
    Some(plain.unwrap_or(&name).into())
}

/// The class itself, or its ancestor, that has this name.
pub fn ancestor<'a>(class: Struct<'a>, wanted: &str, tables: &Tables) -> Option<Struct<'a>> {
    let mut line = class.list(tables.offset("Klass::_super")?, MOST_ANCESTORS);
    line.find(|&it| name(it, tables).as_deref() == Some(wanted))
}

/// The elements of one of the JVM's own arrays, of `width` bytes each.
fn elements(array: Struct, width: u32, tables: &Tables) -> Option<Vec<u8>> {
    let bytes = array.int(tables.offset("Array<int>::_length")?)?.checked_mul(width)?;
    array.bytes(tables.offset("Array<u1>::_data")?, bytes.min(MOST_FIELD_BYTES) as usize)
}

/// The position of each field's name in the constant pool, with the field's offset.
fn fields(class: Struct, tables: &Tables) -> Option<Vec<(u16, u32)>> {
    let Some(stream) = tables.offset("InstanceKlass::_fieldinfo_stream") else {
        let bytes = elements(class.follow(tables.offset("InstanceKlass::_fields")?)?, 2, tables)?;
        let count = class.short(tables.offset("InstanceKlass::_java_fields_count")?)?;
        let field = |&[_, _, n0, n1, .., o0, o1, o2, o3]: &[u8; FIELD_BYTES]| {
            (u16::from_le_bytes([n0, n1]), u32::from_le_bytes([o0, o1, o2, o3]) >> OFFSET_SHIFT)
        };
        return Some(bytes.as_chunks().0.iter().take(count.into()).map(field).collect());
    };
    let bytes = elements(class.follow(stream)?, 1, tables)?;
    let mut numbers = Numbers::new(&bytes, 21);
    let (count, _injected) = (numbers.unsigned()?, numbers.unsigned()?);
    let field = |_| {
        let [name, _signature, offset, _access, flags] = [(); 5].map(|()| numbers.unsigned());
        (0..(flags? & FLAGS_WITH_NUMBERS).count_ones())
            .try_for_each(|_| numbers.unsigned().map(drop))?;
        Some((name?.try_into().ok()?, offset?))
    };
    (0..count).map(field).collect()
}

/// Of a field that the class itself declares, in its objects.
pub fn field_offset(class: Struct, wanted: &str, tables: &Tables) -> Option<u32> {
    let pool = class.follow(tables.offset("InstanceKlass::_constants")?)?;
    let is_wanted = |field: &(u16, u32)| constant(pool, field.0, tables).as_deref() == Some(wanted);
    Some(fields(class, tables)?.into_iter().find(is_wanted)?.1)
}
