//! The symbols of one ELF file.

use std::ops::Range;

/// Names may share bytes, so they can add up to more than their tables, but by no more than this.
const MOST_SHARING: usize = 16;
/// And this much for each symbol, since many local ones may have one name.
const SPARE_NAME_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Local,
    Weak,
    Global,
}

/// The function that a stub jumps to.
#[derive(Clone, Copy)]
pub enum Import {
    Named(usize),
    /// By the function at this address, as the program starts.
    ChosenBy(u64),
}

#[derive(Clone, Copy)]
struct Symbol {
    address: u64,
    size: u64,
    name: usize,
    binding: Binding,
}

#[derive(Default)]
pub struct SymbolTable {
    symbols: Vec<Symbol>,
    variables: Vec<Symbol>,
    /// Functions that share their code with one in `symbols`.
    twins: Vec<Symbol>,
    /// By the address of the slot that the stub jumps through.
    imports: Vec<(u64, Import)>,
    /// The file's string tables, end to end.
    names: Vec<u8>,
}

fn name_at(names: &[u8], start: usize) -> &[u8] {
    let rest = names.get(start..).unwrap_or_default();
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

fn starting_in(sorted: &[Symbol], range: Range<u64>) -> impl Iterator<Item = &Symbol> {
    let from = &sorted[sorted.partition_point(|symbol| symbol.address < range.start)..];
    from.iter().take_while(move |symbol| symbol.address < range.end)
}

impl SymbolTable {
    /// For each symbol, while the table is read and sorted.
    pub const SYMBOL_BYTES: usize = 2 * size_of::<Symbol>();

    pub fn bytes(&self) -> usize {
        let symbols = [&self.symbols, &self.variables, &self.twins].map(|it| size_of_val(&it[..]));
        symbols.iter().sum::<usize>() + size_of_val(&self.imports[..]) + self.names.len()
    }

    /// Returns where the table starts, to be added to its symbols' name offsets.
    pub fn add_names(&mut self, string_table: &[u8]) -> usize {
        self.names.extend_from_slice(string_table);
        self.names.len() - string_table.len()
    }

    pub fn add(&mut self, address: u64, size: u64, name: usize, binding: Binding) {
        self.symbols.push(Symbol { address, size, name, binding });
    }

    pub fn add_variable(&mut self, address: u64, size: u64, name: usize, binding: Binding) {
        self.variables.push(Symbol { address, size, name, binding });
    }

    pub fn add_import(&mut self, slot: u64, import: Import) {
        self.imports.push((slot, import));
    }

    /// Must precede look-ups. Many symbols that point into one long name would take time and memory by the square
    /// of the file's size, so those beyond what an honest file needs are dropped.
    pub fn finish(&mut self) {
        self.imports.sort_unstable_by_key(|import| import.0);
        for symbols in [&mut self.symbols, &mut self.variables] {
            let most = self.names.len() * MOST_SHARING + symbols.len() * SPARE_NAME_BYTES;
            let mut bytes = 0;
            let excess = symbols.iter().position(|symbol| {
                bytes += name_at(&self.names, symbol.name).len();
                bytes > most
            });
            symbols.truncate(excess.unwrap_or(usize::MAX));
            symbols.sort_by_key(|symbol| symbol.address);
        }
    }

    /// Before `choose_names`, under each of their names.
    pub fn functions(&self) -> impl Iterator<Item = (&[u8], Range<u64>)> {
        self.symbols.iter().map(|symbol| self.describe(symbol))
    }

    fn describe(&self, symbol: &Symbol) -> (&[u8], Range<u64>) {
        (
            name_at(&self.names, symbol.name),
            symbol.address..symbol.address.saturating_add(symbol.size),
        )
    }

    pub fn starting_in(&self, range: Range<u64>) -> impl Iterator<Item = (&[u8], Range<u64>)> {
        starting_in(&self.symbols, range).map(|symbol| self.describe(symbol))
    }

    /// The addresses of the last function that starts in `range`.
    pub fn last_starting_in(&self, range: Range<u64>) -> Option<Range<u64>> {
        let last =
            self.symbols[..self.symbols.partition_point(|it| it.address < range.end)].last()?;
        (last.address >= range.start).then(|| self.describe(last).1)
    }

    /// Of several names for one function, it keeps the one that its callers know: exported, with the fewest
    /// leading underscores, and then the shortest. If the file `may_be_folded`, it also keeps the twins.
    pub fn choose_names(&mut self, may_be_folded: bool) {
        let names = &self.names;
        let rank = |symbol: &Symbol| {
            let name = name_at(names, symbol.name);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            (symbol.size == 0, symbol.binding == Binding::Local, underscores, name.len(), name)
        };
        for symbols in [&mut self.symbols, &mut self.variables] {
            let aliases = symbols.chunk_by_mut(|a, b| a.address == b.address);
            aliases.filter(|it| it.len() > 1).for_each(|it| it.sort_by_cached_key(rank));
        }
        // C marks a mere alias as weak, or with an underscore.
        let is_own_function = |symbol: &&Symbol| match name_at(names, symbol.name) {
            [b'_', b'Z' | b'R', ..] => true,
            name => symbol.size > 0 && symbol.binding != Binding::Weak && !name.starts_with(b"_"),
        };
        for aliases in self.symbols.chunk_by(|a, b| a.address == b.address) {
            if may_be_folded && is_own_function(&&aliases[0]) {
                self.twins.extend(aliases[1..].iter().filter(is_own_function));
            }
        }
        self.symbols.dedup_by_key(|symbol| symbol.address);
        self.variables.dedup_by_key(|symbol| symbol.address);
    }

    /// The other functions whose code a compiler or a linker has folded into the one around `address`.
    pub fn twins(&self, address: u64) -> impl Iterator<Item = &[u8]> {
        let start = covering(&self.symbols, address)
            .map_or(0..0, |it| it.address..it.address.saturating_add(1));
        starting_in(&self.twins, start).map(|symbol| self.describe(symbol).0)
    }

    /// The function that a stub reaches through `slot`.
    pub fn import(&self, slot: u64) -> Option<&[u8]> {
        match self.imports[self.imports.binary_search_by_key(&slot, |it| it.0).ok()?].1 {
            Import::Named(name) => Some(name_at(&self.names, name)),
            Import::ChosenBy(address) => self.starting_at(address),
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
        table.add(100, 10, 0, Binding::Local);
        table.add(100, 10, 3, Binding::Global);
        table.add(100, 10, 10, Binding::Global);
        table.add(104, 0, 15, Binding::Global);
        table.choose_names(false);
        let found = [99, 100, 109, 110].map(|address| table.covering(address));
        assert_eq!(found, [None, Some(&b"read"[..]), Some(b"read"), None]);
        assert_eq!(table.starting_at(104), Some(&b"label"[..]));
    }

    #[test]
    fn symbols_cannot_multiply_one_long_name() {
        let kept = |length| {
            let mut table = SymbolTable::default();
            table.add_names(&vec![b'a'; length]);
            (0..1000).for_each(|address| table.add(address, 1, 0, Binding::Local));
            table.finish();
            table.functions().count()
        };
        assert_eq!([kept(200), kept(1 << 20)], [1000, MOST_SHARING]);
    }
}
