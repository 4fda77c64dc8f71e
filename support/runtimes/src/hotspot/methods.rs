//! Methods, which give frames their names and lines.

use std::ops::Range;
use std::sync::Arc;

use super::numbers::Numbers;
use super::{Vm, classes};
use crate::reader::Struct;
use crate::{Memory, SourceFrame};

/// A method's stamp lies above its address in one word: see `bpf/runtimes/hotspot.h`.
pub const METHOD_STAMP_SHIFT: u32 = 48;
const HAS_LINES: u8 = 1;
const MOST_TABLE_BYTES: u64 = 16 << 10;
/// In a table of lines, two numbers follow this byte. Any other holds both itself.
const WIDE_ENTRY: u8 = 0xff;

pub struct Method {
    name: String,
    file: Option<String>,
    /// The addresses of its bytecodes.
    code: Range<u64>,
    /// The position of each line's first bytecode, and the line.
    lines: Vec<(u16, u16)>,
}

fn lines(table: &[u8], major: u32) -> Vec<(u16, u16)> {
    let (mut numbers, mut last) = (Numbers::new(table, major), (0u16, 0u16));
    let next = || {
        let (bytes, lines) = match numbers.byte().filter(|&it| it != 0)? {
            WIDE_ENTRY => (numbers.signed()?, numbers.signed()?),
            both => ((both >> 3).into(), (both & 7).into()),
        };
        last = (last.0.wrapping_add(bytes as u16), last.1.wrapping_add(lines as u16));
        Some(last)
    };
    std::iter::from_fn(next).collect()
}

impl Method {
    /// `position` is that of a bytecode.
    pub fn frame(&self, position: Option<u64>) -> SourceFrame {
        let before = |at: u64| self.lines.iter().filter(move |it| u64::from(it.0) <= at);
        let line = position.and_then(|at| before(at).max_by_key(|it| it.0));
        SourceFrame {
            name: Some(self.name.clone()),
            file: self.file.clone(),
            line: line.map(|it| it.1.into()),
        }
    }
}

impl Vm {
    /// Its address with its stamp, as the probes give it.
    pub fn stamped(&self, method: u64, memory: &Memory<'_>) -> Option<u64> {
        let layout = &self.layout;
        let path = [layout.const_method, layout.constants, layout.pool_holder, layout.class_name];
        let name = path.into_iter().try_fold(Struct::at(memory, method), Struct::follow)?;
        let stamp = name.short(layout.symbol_hash)? ^ (name.address >> 3) as u16;
        Some(method ^ u64::from(stamp) << METHOD_STAMP_SHIFT)
    }

    fn read_method(&self, method: Struct) -> Option<Method> {
        let (tables, layout) = (&self.tables, &self.layout);
        let fixed = method.follow(layout.const_method)?;
        let pool = fixed.follow(layout.constants)?;
        let class = pool.follow(layout.pool_holder)?;
        let own_name = classes::constant(
            pool,
            fixed.short(tables.offset("ConstMethod::_name_index")?)?,
            tables,
        )?;
        let file = match tables.offset("ConstantPool::_source_file_name_index") {
            Some(offset) => pool.short(offset),
            None => class.short(tables.offset("InstanceKlass::_source_file_name_index")?),
        };
        let code = fixed.after(tables.offset("ConstMethod")?.into());
        let table = code.after(fixed.short(tables.offset("ConstMethod::_code_size")?)?.into());
        let end = fixed
            .after(8 * u64::from(fixed.int(tables.offset("ConstMethod::_constMethod_size")?)?));
        let has_lines = fixed
            .byte(tables.offset("ConstMethod::_flags._flags|ConstMethod::_flags")?)?
            & HAS_LINES
            != 0;
        let table_bytes = if has_lines {
            end.address.checked_sub(table.address)?.min(MOST_TABLE_BYTES)
        } else {
            0
        };
        Some(Method {
            name: format!("{}.{own_name}", classes::name(class, tables)?),
            file: file
                .filter(|&it| it != 0)
                .and_then(|index| classes::constant(pool, index, tables)),
            code: code.address..table.address,
            lines: lines(&table.bytes(0, table_bytes as usize)?, layout.major),
        })
    }

    /// None if its class has been unloaded since it got the stamp.
    pub(super) fn method(&self, stamped: u64, memory: &Memory<'_>) -> Option<Arc<Method>> {
        self.methods.get(&stamped).or_else(|| {
            let address = stamped % (1 << METHOD_STAMP_SHIFT);
            let method = self.read_method(Struct::at(memory, address))?;
            (self.stamped(address, memory)? == stamped).then(|| self.methods.keep(stamped, method))
        })
    }

    /// An interpreted frame. A leaf has no `bytecode` pointer. Another frame's must lead into its method.
    pub fn interpreted(
        &self,
        stamped: u64,
        bytecode: u64,
        memory: &Memory<'_>,
    ) -> Option<SourceFrame> {
        let method = self.method(stamped, memory)?;
        let is_inside = method.code.contains(&bytecode);
        (is_inside || bytecode == 0 || method.code.is_empty())
            .then(|| method.frame(is_inside.then(|| bytecode - method.code.start)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_table_of_lines_has_short_and_wide_entries() {
        let table = [0xff, 0, 100, 4 << 3 | 1, 0xff, 80, 5, 0, 9];
        assert_eq!(super::lines(&table, 17), [(0, 50), (4, 51), (44, 48)]);
    }
}
