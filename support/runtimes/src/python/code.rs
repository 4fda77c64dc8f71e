//! Code objects, which give frames their names and lines.

use super::{Layout, lines};
use crate::reader::Struct;
use crate::{Memory, SourceFrame};

/// Offsets in objects: the type; the length of a string or of bytes; a string's flags; the bytes themselves.
const TYPE: u32 = 8;
const LENGTH: u32 = 16;
const STRING_FLAGS: u32 = 32;
const BYTES_DATA: u64 = 32;
const IS_COMPACT: u8 = 0x20;
const IS_ASCII: u8 = 0x40;
/// A longer name is cut, and so is a longer table of lines.
const MOST_CHARACTERS: u64 = 1024;
const MOST_TABLE_BYTES: u64 = 64 << 10;

pub struct Code {
    /// As Python's own perf map spells it.
    name: String,
    file: String,
    minor: u32,
    first_line: u32,
    /// The address of the first instruction.
    instructions: u64,
    lines: Vec<u8>,
    is_table_cut: bool,
}

fn string(object: Struct, layout: &Layout) -> Option<String> {
    let flags = object.byte(STRING_FLAGS).filter(|flags| flags & IS_COMPACT != 0)?;
    let width = Some(usize::from(flags >> 2 & 7)).filter(|it| matches!(it, 1 | 2 | 4))?;
    let start = if flags & IS_ASCII != 0 { layout.ascii_text } else { layout.other_text };
    let bytes = object.bytes(start, object.word(LENGTH)?.min(MOST_CHARACTERS) as usize * width)?;
    let character = |bytes: &[u8]| {
        let number = bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(bytes.chunks(width).map(character).collect())
}

impl Code {
    /// None unless a code object lies at `address`.
    pub fn read(layout: &Layout, address: u64, memory: &Memory<'_>) -> Option<Self> {
        let code = Some(Struct::at(memory, address))
            .filter(|it| it.word(TYPE) == Some(layout.code_type))?;
        let [name, file] =
            [layout.code_name, layout.code_file].map(|at| string(code.follow(at)?, layout));
        let table = code.follow(layout.code_lines)?;
        let length = table.word(LENGTH)?;
        let lines = memory(table.after(BYTES_DATA).address, length.min(MOST_TABLE_BYTES) as usize);
        let (file, lines) = (file?, lines.unwrap_or_default());
        Some(Self {
            name: format!("py::{}:{file}", name?),
            file,
            minor: layout.minor,
            first_line: code.int(layout.code_first_line)?,
            instructions: code.after(layout.code_instructions.into()).address,
            is_table_cut: (lines.len() as u64) < length,
            lines,
        })
    }

    /// None for the frame that Python 3.13 puts under a class's `__init__`, which its own tracebacks leave out.
    pub fn frame(&self, instruction: u64) -> Option<SourceFrame> {
        // A function that has not begun is before its first instruction.
        let offset = match self.minor {
            ..10 => i64::from(instruction as i32),
            10 => 2 * i64::from(instruction as i32),
            _ => instruction.wrapping_sub(self.instructions) as i64,
        };
        let line = u64::try_from(offset).map_or(Some(self.first_line), |offset| {
            let line = lines::line(self.minor, &self.lines, self.first_line, offset);
            // The oldest format does not tell where it ends.
            line.filter(|_| self.minor > 9 || !self.is_table_cut)
        });
        (self.file != "__init__").then(|| SourceFrame {
            name: Some(self.name.clone()),
            file: Some(self.file.clone()),
            line: line.filter(|&line| line > 0),
        })
    }
}
