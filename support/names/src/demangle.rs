//! From a linker's symbol to the name in the source.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// A symbol may refer back to its own parts, and so double its name with every few bytes. One whose
/// name would be longer than this stays mangled.
const LONGEST_NAME: usize = 64 << 10;

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() + text.len() <= LONGEST_NAME).then(|| self.0.push_str(text)).ok_or(fmt::Error)
    }
}

/// What compilers append to the copies and pieces of a function that they make.
const CLONE_SUFFIXES: [&str; 10] = [
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "part",
    "specialized",
    "__part",
    "__uniq",
];

pub fn bare_name(symbol: &[u8]) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    let symbol = without_clone_suffixes(without_version(&symbol));
    let symbol = symbol.strip_prefix("__GI_").unwrap_or(symbol);
    rust(symbol).or_else(|| cpp(symbol)).unwrap_or_else(|| symbol.to_owned())
}

/// The same for a name that another tool has printed, and has demangled wholly, partly or not at all.
pub fn bare_printed_name(mut name: &str) -> String {
    for (start, end) in [(" (.llvm.", ')'), (" [clone ", ']')] {
        name = name.split_once(start).filter(|_| name.ends_with(end)).map_or(name, |parts| parts.0);
    }
    let name = bare_name(name.as_bytes());
    hashed_rust(&name).unwrap_or_else(|| without_parameters(&name).into())
}

/// A C++ demangler leaves Rust's hash and escapes in place. Mangled again, they can be removed.
fn hashed_rust(name: &str) -> Option<String> {
    name.rsplit_once("::h").filter(|(_, hash)| hash.len() == 16)?;
    let parts: String = name.split("::").map(|part| format!("{}{part}", part.len())).collect();
    rust(&format!("_ZN{parts}E"))
}

/// Only the last list goes, so that the parentheses of templates, lambdas and `operator()` stay.
fn without_parameters(name: &str) -> &str {
    let qualifiers = [" &&", " &", " volatile", " const"];
    let call = qualifiers.iter().fold(name, |rest, word| rest.strip_suffix(word).unwrap_or(rest));
    if !call.ends_with(')') {
        return name;
    }
    let mut depth = 0;
    let opening = call.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    let is_function = |it: &&str| {
        let is_operator = it.rsplit(':').next() == Some("operator");
        !it.is_empty() && !it.ends_with([' ', ':', '.']) && !is_operator
    };
    opening.map(|at| &call[..at]).filter(is_function).unwrap_or(name)
}

/// Go's symbols may hold an `@` in a module's path; a version holds no `/`, and follows no `.`.
fn without_version(symbol: &str) -> &str {
    let versioned = symbol.split_once('@').filter(|(name, _)| !name.contains(['/', '.']));
    versioned.map_or(symbol, |(name, _)| name)
}

fn without_clone_suffixes(mut symbol: &str) -> &str {
    loop {
        let unnumbered = match symbol.rsplit_once('.') {
            Some((rest, last)) if last.bytes().all(|byte| byte.is_ascii_digit()) => rest,
            _ => symbol,
        };
        match unnumbered.rsplit_once('.') {
            Some((rest, last)) if !rest.is_empty() && CLONE_SUFFIXES.contains(&last) => {
                symbol = rest
            }
            _ => return symbol,
        }
    }
}

/// The older Rust mangling is C++'s with a hash at the end, so the hash tells them apart.
fn rust(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    let mut bare = Bounded::default();
    write!(bare, "{name:#}").ok()?;
    let Bounded(bare) = bare;
    (symbol.starts_with("_R") || bare != name.to_string()).then_some(bare)
}

fn cpp(symbol: &str) -> Option<String> {
    let parsed = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
    let (mut name, options) =
        (Bounded::default(), DemangleOptions::new().no_params().no_return_type());
    parsed.structured_demangle(&mut name, &options).ok().map(|()| name.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_names_lose_only_their_last_parameters() {
        for (printed, name) in [
            ("shop::Box<void (int)>::operator()(int) const", "shop::Box<void (int)>::operator()"),
            ("shop::Box::operator()", "shop::Box::operator()"),
            ("(anonymous namespace)::step(int (*)()) [clone .cold]", "(anonymous namespace)::step"),
            ("run(int)::{lambda()#1}::operator()() &&", "run(int)::{lambda()#1}::operator()"),
            ("main.(*Till).Open", "main.(*Till).Open"),
            ("open (till.py:12)", "open (till.py:12)"),
            ("_$LT$a..B$u20$as$u20$c..D$GT$::e::h0123456789abcdef", "<a::B as c::D>::e"),
            ("<a::B<T> as c::D>::e::h0123456789abcdef (.llvm.77)", "<a::B<T> as c::D>::e"),
            ("take<[u8; 2]>", "take<[u8; 2]>"),
            ("_Z4pickIdET_S0_", "pick<double>"),
        ] {
            assert_eq!(bare_printed_name(printed), name);
        }
    }

    #[test]
    fn names_are_bare() {
        for (symbol, name) in [
            ("clock_nanosleep@@GLIBC_2.17", "clock_nanosleep"),
            ("__GI___libc_write", "__libc_write"),
            ("visit.constprop.0.isra.0", "visit"),
            ("visit.part.3.cold", "visit"),
            ("visit.llvm.1234567", "visit"),
            ("main.serve.func1.2", "main.serve.func1.2"),
            ("example.org/a@v1.Run", "example.org/a@v1.Run"),
            ("f", "f"),
            ("_ZN12_GLOBAL__N_14stepEi", "(anonymous namespace)::step"),
            ("_ZN4shop3BoxIiEclEv.cold", "shop::Box<int>::operator()"),
            ("_Z4pickIdET_S0_", "pick<double>"),
            ("_ZN4shop4till17h0123456789abcdefE.llvm.42", "shop::till"),
            ("_RNvCs1234_4shop4till", "shop::till"),
            ("_Z9cut", "_Z9cut"),
        ] {
            assert_eq!(bare_name(symbol.as_bytes()), name);
        }
        assert_eq!(bare_name(b"caf\xe9"), "caf\u{fffd}");
    }

    #[test]
    fn a_name_that_keeps_doubling_stays_mangled() {
        let doubled = |last| {
            let pairs = ('1'..='9').chain('A'..=last).map(|it| format!("S0_IS{it}_S{it}_E"));
            format!("_Z1fI1aIiiE{}Evv", pairs.collect::<String>())
        };
        assert!(bare_name(doubled('A').as_bytes()).starts_with("f<a<int, int>, a<a<int, int>, "));
        assert_eq!(bare_name(doubled('Z').as_bytes()), doubled('Z'));
    }
}
