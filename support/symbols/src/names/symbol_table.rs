//! The symbols of one ELF file.

use std::ops::{Range, RangeInclusive};

struct Symbol {
    address: u64,
    size: u64,
    name: usize,
    exported: bool,
}

#[derive(Default)]
pub struct SymbolTable {
    symbols: Vec<Symbol>,
    variables: Vec<Symbol>,
    /// The file's string tables, end to end.
    names: Vec<u8>,
}

fn name_at(names: &[u8], start: usize) -> &[u8] {
    names[start..].split(|&byte| byte == 0).next().unwrap_or_default()
}

fn covering(sorted: &[Symbol], address: u64) -> Option<&Symbol> {
    let up_to = &sorted[..sorted.partition_point(|symbol| symbol.address <= address)];
    up_to
        .iter()
        .rev()
        .find(|symbol| symbol.size > 0)
        .filter(|symbol| address - symbol.address < symbol.size)
}

impl SymbolTable {
    /// Returns where the table starts, to be added to its symbols' name offsets.
    pub fn add_names(&mut self, string_table: &[u8]) -> usize {
        self.names.extend_from_slice(string_table);
        self.names.len() - string_table.len()
    }

    pub fn add(&mut self, address: u64, size: u64, name: usize, exported: bool) {
        self.symbols.push(Symbol { address, size, name, exported });
    }

    pub fn add_variable(&mut self, address: u64, size: u64, name: usize, exported: bool) {
        self.variables.push(Symbol { address, size, name, exported });
    }

    /// Before `sort`, under each of their names.
    pub fn functions(&self) -> impl Iterator<Item = (&[u8], Range<u64>)> {
        self.symbols.iter().map(|symbol| self.describe(symbol))
    }

    fn describe(&self, symbol: &Symbol) -> (&[u8], Range<u64>) {
        (
            name_at(&self.names, symbol.name),
            symbol.address..symbol.address.saturating_add(symbol.size),
        )
    }

    pub fn any_starts_in(&self, range: RangeInclusive<u64>) -> bool {
        self.symbols.iter().any(|symbol| symbol.size > 0 && range.contains(&symbol.address))
    }

    /// Must precede look-ups. Of several names for one function, it keeps the one that its callers
    /// know: exported, with the fewest leading underscores, and then the shortest.
    pub fn sort(&mut self) {
        let names = &self.names;
        let rank = |symbol: &Symbol| {
            let name = name_at(names, symbol.name);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (symbol.size == 0, !symbol.exported, underscores, name.len(), name)
        };
        for symbols in [&mut self.symbols, &mut self.variables] {
            symbols.sort_by(|a, b| a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b))));
            symbols.dedup_by_key(|symbol| symbol.address);
        }
    }

    pub fn covering(&self, address: u64) -> Option<&[u8]> {
        covering(&self.symbols, address).map(|symbol| self.describe(symbol).0)
    }

    pub fn variable(&self, address: u64) -> Option<(&[u8], Range<u64>)> {
        covering(&self.variables, address).map(|symbol| self.describe(symbol))
    }

    /// For assembly that gives its symbols no size.
    pub fn starting_at(&self, address: u64) -> Option<&[u8]> {
        let at = self.symbols.binary_search_by_key(&address, |symbol| symbol.address).ok()?;
        Some(name_at(&self.names, self.symbols[at].name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_covering_symbol_names_an_address_and_the_public_alias_wins() {
        let mut table = SymbolTable::default();
        table.add_names(b"rd\0__read\0read\0label");
        table.add(100, 10, 0, false);
        table.add(100, 10, 3, true);
        table.add(100, 10, 10, true);
        table.add(104, 0, 15, true);
        table.sort();
        let found = [99, 100, 109, 110].map(|address| table.covering(address));
        assert_eq!(found, [None, Some(&b"read"[..]), Some(b"read"), None]);
        assert_eq!(table.starting_at(104), Some(&b"label"[..]));
    }
}
