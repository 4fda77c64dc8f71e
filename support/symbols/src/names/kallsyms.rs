//! Kernel function names, from the text of /proc/kallsyms.

use std::ops::Range;

use super::demangle::bare_name;

/// Kallsyms gives no sizes. Beyond this distance the address is in code that it does not list.
const LARGEST_FUNCTION: u64 = 128 << 10;

#[derive(Default)]
pub struct KernelSymbols {
    names: Vec<u8>,
    /// Sorted. The range is empty for data, which only marks the end of the code before it.
    symbols: Vec<(u64, Range<u32>)>,
}

impl KernelSymbols {
    pub fn parse(text: impl std::io::BufRead) -> Self {
        let mut table = Self::default();
        for line in text.split(b'\n').map_while(Result::ok) {
            let mut fields = line.split(u8::is_ascii_whitespace);
            let address = fields
                .next()
                .and_then(|hex| u64::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
            // Hidden addresses read as zero.
            let (Some(address @ 1..), Some(kind), Some(name)) =
                (address, fields.next(), fields.next())
            else {
                continue;
            };
            let start = table.names.len() as u32;
            if matches!(kind, b"t" | b"T" | b"w" | b"W") && !name.starts_with(b"__pfx_") {
                table.names.extend_from_slice(name);
            }
            table.symbols.push((address, start..table.names.len() as u32));
        }
        // Of several names for an address, the kernel lists its favourite first. But a system call
        // without arguments shares its code with the 32-bit one, whose name would mislead.
        let is_32_bit =
            |name: &Range<u32>| table.names[name.start as usize..].starts_with(b"__ia32_");
        table.symbols.sort_by_key(|(address, name)| (*address, name.is_empty(), is_32_bit(name)));
        table.symbols.dedup_by_key(|(address, _)| *address);
        table
    }

    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let up_to = &self.symbols[..self.symbols.partition_point(|symbol| symbol.0 <= address)];
        let (start, name) = up_to.last()?;
        let name = &self.names[name.start as usize..name.end as usize];
        (!name.is_empty() && address - start < LARGEST_FUNCTION).then(|| bare_name(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_is_named() {
        let text =
            "9000 t in_module\t[ext4]\n1000 T schedule\n1100 t poll.isra.0\n1200 D jiffies\n";
        let table = KernelSymbols::parse(text.as_bytes());
        let names = [0xfff, 0x10ff, 0x1100, 0x1200, 0x9010, 0x90000].map(|at| table.name(at));
        let expected = [None, Some("schedule"), Some("poll"), None, Some("in_module"), None];
        assert_eq!(names.each_ref().map(Option::as_deref), expected);
        assert!(KernelSymbols::parse(&b"0000000000000000 T hidden\n"[..]).is_empty());
    }
}
