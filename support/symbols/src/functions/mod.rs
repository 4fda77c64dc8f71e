//! Finds the functions that `--function` means, and where to probe them.

pub(crate) mod ends;
mod go;
pub(crate) mod x86_64;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};
use wildmatch::WildMatch;
use xprof_core::{Binary, Failure, LossKind};
use xprof_host::root::Root;

use crate::elf::Elf;
use crate::files::Extent;
use crate::module::Loaded;
use crate::names::debug_file::Places;
use ends::Links;
pub use go::{GoProgram, Places as GoPlaces};
use xprof_names::bare_name;

const GO_SECTIONS: [&str; 3] = [".go.buildinfo", ".note.go.buildid", ".gopclntab"];
const NEAR_NAMES: usize = 5;
const LEAST_SIMILARITY: f64 = 0.5;

/// The places are offsets in the file.
#[derive(Debug)]
pub struct Function {
    pub name: String,
    /// Its position among the programs.
    pub program: usize,
    pub entry: u64,
    /// The entries that it can reach without a new call, perhaps its own among them.
    pub jumps_to: Vec<u64>,
    /// `ret` instructions, at one of which a call ends.
    pub returns: Vec<u64>,
    /// Jumps that leave the file, where it takes a return probe to see the end.
    pub departures: Vec<u64>,
    /// In a Go program, its address. Its calls belong to goroutines there, not to threads.
    pub go_address: Option<u64>,
}

fn has_any_section<'a>(file: &Elf<'a, &'a ReadCache<&'a File>>, names: &[&str]) -> bool {
    names.iter().any(|name| file.section_by_name(name).is_some())
}

pub fn is_go(binary: &Binary) -> bool {
    Elf::parse(&ReadCache::new(&binary.file)).is_ok_and(|file| has_any_section(&file, &GO_SECTIONS))
}

/// Go and exceptions read return addresses, and so crash under a probe that replaces one.
pub fn reads_return_addresses(binary: &Binary) -> bool {
    Elf::parse(&ReadCache::new(&binary.file)).is_ok_and(|file| {
        has_any_section(&file, &GO_SECTIONS) || has_any_section(&file, &[".gcc_except_table"])
    })
}

struct Program<'a> {
    file: &'a File,
    /// None for a Go program.
    native: Option<(Loaded, Links)>,
    /// Each function's bare name, symbol and addresses.
    symbols: Vec<(String, String, Range<u64>)>,
}

impl<'a> Program<'a> {
    fn read(binary: &'a Binary, places: &Places) -> Result<Self, Failure> {
        let name = &binary.name;
        let unreadable = || {
            Failure::new(
                format!("{name} cannot be read as a 64-bit ELF file"),
                "leave --function out",
            )
        };
        let cache = ReadCache::new(&binary.file);
        let file = Elf::parse(&cache).map_err(|_| unreadable())?;
        if has_any_section(&file, &GO_SECTIONS) {
            let go = GoProgram::read(&binary.file).ok_or_else(|| {
                Failure::new(
                    format!("{name} is a Go program whose tables xprof cannot read"),
                    "build it with Go 1.18 or later",
                )
            })?;
            let named =
                |(name, range)| (String::from_utf8_lossy(name).into_owned(), String::new(), range);
            return Ok(Self {
                file: &binary.file,
                native: None,
                symbols: go.program.functions().map(named).collect(),
            });
        }
        let links = Links::read(&file);
        let loaded = Loaded::read(&binary.file, Extent::All).map_err(|why| match why {
            LossKind::FileTooLarge => Failure::new(
                format!("{name} is too large for xprof's memory budget"),
                why.explain().1,
            ),
            _ => unreadable(),
        })?;
        let debug = places.find(Path::new(name), &loaded.image);
        let tables =
            [Some(&loaded.image.symbols), debug.as_ref().map(|debug| &debug.image.symbols)];
        let named = |(symbol, range)| {
            (bare_name(symbol), String::from_utf8_lossy(symbol).into_owned(), range)
        };
        let symbols = tables.into_iter().flatten().flat_map(|table| table.functions()).map(named);
        // The cold part of a function is jumped to, never called.
        let symbols = symbols.filter(|(_, symbol, _)| !symbol.contains(".cold")).collect();
        Ok(Self { file: &binary.file, native: Some((loaded, links)), symbols })
    }

    /// Adds to `notices` what cannot be timed.
    fn plan(
        &self,
        program: usize,
        name: &str,
        range: Range<u64>,
        notices: &mut Vec<String>,
    ) -> Option<Function> {
        let undecoded = || format!("{name} is not timed: its code could not be decoded safely.");
        let instant = || format!("{name} is not timed: it returns at once.");
        let Some((loaded, links)) = &self.native else {
            match GoProgram::places(self.file, &range) {
                None => notices.push(undecoded()),
                Some(places) if places.returns.contains(&places.entry) => notices.push(instant()),
                Some(GoPlaces { entry, returns }) => {
                    let (name, go_address, [jumps_to, departures]) =
                        (name.into(), Some(range.start), Default::default());
                    return Some(Function {
                        name,
                        program,
                        entry,
                        jumps_to,
                        returns,
                        departures,
                        go_address,
                    });
                }
            }
            return None;
        };
        let range = if range.is_empty() { ends::extent(loaded, range.start) } else { Some(range) };
        let found = range.and_then(|range| Some((range.start, ends::find(loaded, links, range)?)));
        let Some((start, ends)) = found else {
            notices.push(undecoded());
            return None;
        };
        if ends.returns.contains(&start) {
            notices.push(instant());
            return None;
        }
        if ends.escapes {
            notices.push(format!("Calls of {name} may be missing: it can end in a jump that cannot be probed harmlessly."));
        }
        let offset = |&address: &u64| loaded.image.offset_of(address);
        Some(Function {
            name: name.into(),
            program,
            entry: offset(&start)?,
            jumps_to: ends
                .followed
                .iter()
                .chain(ends.loops.then_some(&start))
                .filter_map(offset)
                .collect(),
            returns: ends.returns.iter().filter_map(offset).collect(),
            departures: ends.departures.iter().filter_map(offset).collect(),
            go_address: None,
        })
    }
}

/// The functions whose names, or symbols, match a pattern. Each pattern must match some.
pub fn find(
    binaries: &[Binary],
    patterns: &[String],
    debug_folders: &[PathBuf],
    notices: &mut Vec<String>,
) -> Result<Vec<Function>, Failure> {
    let places = Places::all(Root::own().ok(), debug_folders);
    let programs: Vec<Program> =
        binaries.iter().map(|binary| Program::read(binary, &places)).collect::<Result<_, _>>()?;
    let mut matched = BTreeMap::new();
    for pattern in patterns {
        let (glob, mut any) = (WildMatch::new(pattern), false);
        for (at, program) in programs.iter().enumerate() {
            for (name, symbol, range) in &program.symbols {
                if glob.matches(name) || symbol == pattern {
                    matched.entry((at, range.start)).or_insert((name, range.clone()));
                    any = true;
                }
            }
        }
        if !any {
            return Err(no_match(pattern, binaries, &programs));
        }
    }
    let plan = |((at, _), (name, range)): ((usize, u64), (&String, _))| {
        programs[at].plan(at, name, range, notices)
    };
    let functions: Vec<Function> = matched.into_iter().filter_map(plan).collect();
    if functions.is_empty() {
        return Err(Failure::new(notices.join(" "), "time a function that calls it"));
    }
    Ok(functions)
}

fn no_match(pattern: &str, binaries: &[Binary], programs: &[Program]) -> Failure {
    let files: Vec<&str> = binaries.iter().map(|binary| binary.name.as_str()).collect();
    let names =
        programs.iter().flat_map(|program| &program.symbols).map(|symbol| symbol.0.as_str());
    let fix = match near_names(pattern, names)[..] {
        [] => "check the name. An inlined function cannot be timed, nor one in a library; a stripped file needs its debug file".into(),
        ref near => format!("did you mean {}?", near.join(", ")),
    };
    Failure::new(format!("no function in {} matches {pattern}", files.join(" or ")), fix)
}

/// Names that hold the wanted one come first, such as the same name in a namespace.
fn near_names<'a>(pattern: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = pattern.replace(['*', '?'], "").to_lowercase();
    let score = |name: &'a str| {
        let lower = name.to_lowercase();
        let holds = f64::from(u8::from(lower.contains(&wanted)));
        (strsim::normalized_damerau_levenshtein(&lower, &wanted) + holds, name)
    };
    let mut near: Vec<_> =
        names.map(score).filter(|(score, _)| *score >= LEAST_SIMILARITY).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    near.into_iter().take(NEAR_NAMES).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn near_names_are_ranked() {
        let names = ["main", "shop::till::take_lock", "take_look", "TakeLock", "take_look"];
        let near = super::near_names("take_lock", names.into_iter());
        assert_eq!(near, ["shop::till::take_lock", "TakeLock", "take_look"]);
    }
}
