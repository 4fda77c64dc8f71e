//! The symbols of one ELF file.

use std::ops::{Range, RangeInclusive};

/// Names may share bytes, so they can add up to more than their tables, but by no more than this.
const MOST_SHARING: usize = 16;
/// And this much for each symbol, since many local ones may have one name.
const SPARE_NAME_BYTES: usize = 256;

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
    let rest = &names[start..];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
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
    /// For each symbol, while the table is read and sorted.
    pub const SYMBOL_BYTES: usize = 2 * size_of::<Symbol>();

    pub fn bytes(&self) -> usize {
        size_of_val(&self.symbols[..]) + size_of_val(&self.variables[..]) + self.names.len()
    }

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

    /// Many symbols that point into one long name would take time and memory by the square of the
    /// file's size. Those beyond what an honest file needs are dropped.
    pub fn drop_excess(&mut self) {
        for symbols in [&mut self.symbols, &mut self.variables] {
            let most = self.names.len() * MOST_SHARING + symbols.len() * SPARE_NAME_BYTES;
            let mut bytes = 0;
            let excess = symbols.iter().position(|symbol| {
                bytes += name_at(&self.names, symbol.name).len();
                bytes > most
            });
            symbols.truncate(excess.unwrap_or(usize::MAX));
        }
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
            symbols.sort_by_key(|symbol| symbol.address);
            for aliases in symbols.chunk_by_mut(|a, b| a.address == b.address) {
                if aliases.len() > 1 {
                    aliases.sort_by_cached_key(rank);
                }
            }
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

    #[test]
    fn symbols_cannot_multiply_one_long_name() {
        let kept = |length| {
            let mut table = SymbolTable::default();
            table.add_names(&vec![b'a'; length]);
            (0..1000).for_each(|address| table.add(address, 1, 0, false));
            table.drop_excess();
            table.functions().count()
        };
        assert_eq!([kept(200), kept(1 << 20)], [1000, MOST_SHARING]);
    }
}
