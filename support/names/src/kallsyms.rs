//! Kernel names, from the text of /proc/kallsyms.

use std::ops::Range;

use crate::demangle::bare_name;

/// Kallsyms gives no sizes. Beyond this distance the address is in something that it does not list.
const LARGEST_SYMBOL: u64 = 128 << 10;

/// Without CONFIG_KALLSYMS_ALL a few markers are all that it lists of data.
const FEWEST_VARIABLES: usize = 1000;

struct Symbol {
    address: u64,
    name: Range<u32>,
    is_code: bool,
}

#[derive(Default)]
pub struct KernelSymbols {
    names: Vec<u8>,
    /// Sorted, with one name for each address.
    symbols: Vec<Symbol>,
    lists_variables: bool,
    /// The functions that the kernel leaves out of a sleeping thread's stack.
    pub scheduler_code: Range<u64>,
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
            // arm64 marks where code and data begin in a module, also inside a function.
            if name.starts_with(b"$") {
                continue;
            }
            let start = table.names.len() as u32;
            match name {
                b"__sched_text_start" => table.scheduler_code.start = address,
                b"__sched_text_end" => table.scheduler_code.end = address,
                _ => {}
            }
            // Padding, and the marks of sections, only end what lies before them.
            if !(name.starts_with(b"__pfx_")
                || name.starts_with(b"__") && name.ends_with(b"_text_start"))
            {
                table.names.extend_from_slice(name);
            }
            let is_code = matches!(kind, b"t" | b"T" | b"w" | b"W");
            table.symbols.push(Symbol { address, name: start..table.names.len() as u32, is_code });
        }
        // Of several names for an address, the kernel lists its favourite first. But a system call
        // without arguments shares its code with the 32-bit one, whose name would mislead.
        let is_32_bit =
            |name: &Range<u32>| table.names[name.start as usize..].starts_with(b"__ia32_");
        table.symbols.sort_by_key(|Symbol { address, name, is_code }| {
            (*address, name.is_empty(), !is_code, is_32_bit(name))
        });
        table.symbols.dedup_by_key(|symbol| symbol.address);
        table.lists_variables =
            table.symbols.iter().filter(|symbol| !symbol.is_code).count() >= FEWEST_VARIABLES;
        table
    }

    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    fn raw_name(&self, symbol: &Symbol) -> &[u8] {
        &self.names[symbol.name.start as usize..symbol.name.end as usize]
    }

    /// With the distance from its start.
    fn covering(&self, address: u64, is_code: bool) -> Option<(String, u64)> {
        let symbol =
            self.symbols[..self.symbols.partition_point(|s| s.address <= address)].last()?;
        let offset = address - symbol.address;
        let fits = symbol.is_code == is_code && !symbol.name.is_empty() && offset < LARGEST_SYMBOL;
        fits.then(|| (bare_name(self.raw_name(symbol)), offset))
    }

    pub fn name(&self, address: u64) -> Option<String> {
        self.covering(address, true).map(|(name, _)| name)
    }

    /// The variable's name, and the distance from its start if there is any.
    pub fn variable(&self, address: u64) -> Option<String> {
        let (name, offset) = self.covering(address, false).filter(|_| self.lists_variables)?;
        Some(if offset == 0 { name } else { format!("{name}+{offset:#x}") })
    }

    /// Each function's symbol and addresses, in order.
    pub fn functions(&self) -> impl Iterator<Item = (&[u8], Range<u64>)> {
        let code =
            self.symbols.windows(2).filter(|pair| pair[0].is_code && !pair[0].name.is_empty());
        code.map(|pair| (self.raw_name(&pair[0]), pair[0].address..pair[1].address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_named_only_if_all_are_listed() {
        let listing = |count: u64| {
            (1..=count).map(|n| format!("{:x} b lock{n}\n", n * 64)).collect::<String>()
        };
        let name = |count| KernelSymbols::parse(listing(count).as_bytes()).variable(136);
        assert_eq!([name(2000), name(5)], [Some("lock2+0x8".into()), None]);
    }

    #[test]
    fn only_code_is_named() {
        let text = "9000 t $x\t[ext4]\n9000 t in_module\t[ext4]\n9008 t $d\t[ext4]\n1000 T schedule\n1100 t poll.isra.0\n1200 D jiffies\n";
        let table = KernelSymbols::parse(text.as_bytes());
        let names = [0xfff, 0x10ff, 0x1100, 0x1200, 0x9010, 0x90000].map(|at| table.name(at));
        let expected = [None, Some("schedule"), Some("poll"), None, Some("in_module"), None];
        assert_eq!(names.each_ref().map(Option::as_deref), expected);
        assert!(KernelSymbols::parse(&b"0000000000000000 T hidden\n"[..]).is_empty());
    }
}
