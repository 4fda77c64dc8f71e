//! The table that Go calls pclntab. It is found through the runtime's `moduledata`, as the runtime finds it,
//! since some ways of linking give it no section of its own.

use std::ops::Range;

use crate::{Executable, SourceFrame, until_zero};

/// Where the two formats differ.
struct Format {
    magic: u32,
    /// The word of `moduledata` that points to the functions' data.
    data_word: usize,
    /// Of a function's entry, without its two lists.
    function_bytes: usize,
    /// Of an inlined call's entry, and the places in it of the name and of an instruction at the call.
    inlined: [usize; 3],
}

/// Of Go 1.18 and 1.19, and of later versions.
const FORMATS: [Format; 2] = [
    Format { magic: 0xffff_fff0, data_word: 38, function_bytes: 40, inlined: [20, 12, 16] },
    Format { magic: 0xffff_fff1, data_word: 40, function_bytes: 44, inlined: [16, 4, 8] },
];
const MODULE_WORDS: usize = 41;
/// The last function's inlined calls take no more than this.
const LARGEST_TREE: u64 = 1 << 20;
const MOST_INLINED: usize = 128;
const LONGEST_NAME: usize = 4096;
/// Positions in a function's two lists.
const INLINED_INDEX: usize = 2;
const INLINED_TREE: usize = 3;

pub struct Table {
    format: &'static Format,
    pub code: Range<u64>,
    /// The addresses of the variables that start as zeros and may hold pointers.
    pub variables: Range<u64>,
    /// Instructions' lengths are multiples of this.
    quantum: u64,
    names: Vec<u8>,
    /// For each compilation unit, the offsets of its files' names.
    units: Vec<u8>,
    files: Vec<u8>,
    /// Lists of values that change from one instruction to another.
    values: Vec<u8>,
    /// It starts with an index: the offsets of each function's code and of its entry.
    functions: Vec<u8>,
    count: usize,
    data: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    table: &'a Table,
    entry: &'a [u8],
    pub start: u64,
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn text(bytes: &[u8], at: u32) -> &[u8] {
    let rest = bytes.get(at as usize..).unwrap_or_default();
    until_zero(&rest[..rest.len().min(LONGEST_NAME)])
}

fn take_varint(bytes: &mut &[u8]) -> Option<u32> {
    let length = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rev().fold(0, |sum, digit| sum << 7 | u32::from(digit & 0x7f)))
}

/// It begins with a pointer to the table's header, and six slices of what follows that.
fn looks_like_module(words: &[u64]) -> bool {
    let is_slice = |at: usize| words[at] > words[0] && words[at + 1] == words[at + 2];
    words[1].wrapping_sub(words[0]) <= 256 && [1, 4, 7, 10, 13, 16].into_iter().all(is_slice)
}

impl Table {
    pub fn find(executable: &dyn Executable) -> Option<Self> {
        let words = executable.words(".go.module").or_else(|| executable.words(".noptrdata"))?;
        let module = words.array_windows::<MODULE_WORDS>().find(|it| looks_like_module(*it))?;
        let header = executable.read(module[0], 8)?;
        let slice =
            |at: usize, width| executable.read(module[at], module[at + 1].checked_mul(width)?);
        let mut table = Self {
            format: FORMATS.iter().find(|format| number(&header, 0) == Some(format.magic))?,
            code: module[22]..module[21],
            variables: module[28]..module[29],
            quantum: (*header.get(6)?).into(),
            names: slice(1, 1)?,
            units: slice(4, 4)?,
            files: slice(7, 1)?,
            values: slice(10, 1)?,
            functions: slice(13, 1)?,
            count: usize::try_from(module[17]).ok()?.checked_sub(1)?,
            data: Vec::new(),
        };
        // If the code is in several sections, the offsets leave out what lies between those.
        let last = table.start_of(table.count)?;
        (last == table.code.end).then_some(())?;
        let trees = table.functions().filter_map(|it| it.inlined_tree());
        let length = trees.max().map_or(0, |last| last as u64 + LARGEST_TREE);
        table.data = executable.read(module[table.format.data_word], length).unwrap_or_default();
        Some(table)
    }

    pub fn bytes(&self) -> usize {
        let Self { names, units, files, values, functions, data, .. } = self;
        [names, units, files, values, functions, data].iter().map(|it| it.len()).sum()
    }

    fn start_of(&self, index: usize) -> Option<u64> {
        self.code.start.checked_add(number(&self.functions, index.checked_mul(8)?)?.into())
    }

    fn function(&self, index: usize) -> Option<Function<'_>> {
        let entry = self.functions.get(number(&self.functions, index * 8 + 4)? as usize..)?;
        let entry = Some(entry).filter(|it| it.len() >= self.format.function_bytes)?;
        Some(Function { table: self, entry, start: self.start_of(index)? })
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        (0..self.count).map_while(|at| self.function(at))
    }

    pub fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let offset = self.code.contains(&address).then(|| address - self.code.start)?;
        let index = self.functions.as_chunks::<8>().0.get(..self.count)?;
        let up_to = index.partition_point(|it| number(it, 0).map(u64::from) <= Some(offset));
        self.function(up_to.checked_sub(1)?)
    }
}

impl<'a> Function<'a> {
    fn field(&self, at: usize) -> u32 {
        number(self.entry, at).unwrap_or(0)
    }

    pub fn name(&self) -> &'a [u8] {
        text(&self.table.names, self.field(4))
    }

    fn flags(&self) -> u8 {
        self.entry[self.table.format.function_bytes - 3]
    }

    pub fn is_root(&self) -> bool {
        self.flags() & 1 != 0
    }

    /// To a value that the table cannot follow.
    pub fn sets_stack_pointer(&self) -> bool {
        self.flags() & 2 != 0
    }

    /// The values of the list at `offset`, each with the instructions that have it.
    fn values(&self, offset: u32) -> impl Iterator<Item = (i32, Range<u64>)> {
        let rest = self.table.values.get(offset as usize..).filter(|_| offset != 0);
        let (mut rest, mut value, mut start) = (rest.unwrap_or_default(), -1i32, self.start);
        std::iter::from_fn(move || {
            let change = take_varint(&mut rest).filter(|&it| it != 0 || start == self.start)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let length = u64::from(take_varint(&mut rest)?) * self.table.quantum;
            let end = start.checked_add(length).filter(|&end| end > start)?;
            Some((value, std::mem::replace(&mut start, end)..end))
        })
    }

    /// The value that the list at `offset` has for an instruction, and the instructions that share it.
    fn value(&self, offset: u32, address: u64) -> Option<(u32, Range<u64>)> {
        let (value, addresses) = self.values(offset).find(|it| address < it.1.end)?;
        Some((value.try_into().ok()?, addresses))
    }

    pub fn addresses(&self) -> Option<Range<u64>> {
        Some(self.start..self.values(self.field(16)).last()?.1.end)
    }

    pub fn frame_bytes(&self, address: u64) -> Option<(u64, Range<u64>)> {
        self.value(self.field(16), address).map(|(bytes, addresses)| (bytes.into(), addresses))
    }

    /// The entry ends in a list of offsets of values, and then one of offsets of data.
    fn listed(&self, at: usize) -> Option<u32> {
        number(self.entry, self.table.format.function_bytes + 4 * at)
    }

    fn value_lists(&self) -> usize {
        self.field(28) as usize
    }

    fn inlined_tree(&self) -> Option<usize> {
        let count = usize::from(self.entry[self.table.format.function_bytes - 1]);
        let offset =
            self.listed(self.value_lists() + INLINED_TREE).filter(|_| INLINED_TREE < count);
        offset.filter(|&it| it != u32::MAX).map(|it| it as usize)
    }

    /// The name of the innermost call that was inlined at an instruction, and an instruction of its caller.
    fn inlined_at(&self, address: u64) -> Option<(&[u8], u64)> {
        let [bytes, name, call] = self.table.format.inlined;
        let list = self.listed(INLINED_INDEX).filter(|_| INLINED_INDEX < self.value_lists())?;
        let at = self.inlined_tree()? + self.value(list, address)?.0 as usize * bytes;
        let [name, call] = [name, call].map(|field| number(&self.table.data, at + field));
        Some((text(&self.table.names, name?), self.start.checked_add(call?.into())?))
    }

    fn source(&self, name: &[u8], address: u64) -> SourceFrame {
        let shown = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let file = self.value(self.field(20), address).and_then(|(file, _)| {
            number(&self.table.units, 4 * (self.field(32) as usize + file as usize))
        });
        SourceFrame {
            name: Some(shown(name)).filter(|it| !it.is_empty()),
            file: file.map(|at| shown(text(&self.table.files, at))).filter(|it| !it.is_empty()),
            line: self.value(self.field(24), address).map(|(line, _)| line),
        }
    }

    /// This function, and then the calls inlined into it at an instruction.
    pub fn calls(&self, mut address: u64) -> Vec<SourceFrame> {
        let mut calls = Vec::new();
        while let Some((name, call)) =
            self.inlined_at(address).filter(|_| calls.len() < MOST_INLINED)
        {
            calls.push(self.source(name, address));
            address = call;
        }
        calls.push(self.source(self.name(), address));
        calls.reverse();
        calls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_each_instruction_its_value_and_ends_with_the_code() {
        // 0 for 4 bytes, 200 for 130 bytes, and 0 for one.
        let values = vec![0, 2, 4, 0x90, 0x03, 0x82, 0x01, 0x8f, 0x03, 1, 0];
        let (names, units, files, functions, data) = Default::default();
        let (format, code) = (&FORMATS[1], 0..0);
        let table = Table {
            format,
            code,
            variables: 0..0,
            quantum: 1,
            names,
            units,
            files,
            values,
            functions,
            count: 0,
            data,
        };
        let function = Function { table: &table, entry: &[], start: 1000 };
        assert_eq!(
            [1003, 1004, 1134, 1135].map(|address| function.value(1, address)),
            [Some((0, 1000..1004)), Some((200, 1004..1134)), Some((0, 1134..1135)), None]
        );
    }
}
