//! The lines of a record that are not frames.

use super::dialect::Dialect;
use crate::amount::Amount;
use crate::series::Unit;
use crate::text::{first_word, is_digits, number};

/// The keys by which the classic profile tells its samples from its waits.
pub const ON_CPU: &str = "oncpu";
pub const OFF_CPU: &str = "offcpu";

#[derive(Clone)]
pub struct Value {
    pub amount: Amount,
    pub unit: Unit,
    /// 0 if it is not known.
    pub count: u64,
}

impl Value {
    fn plain(word: &str) -> Option<Self> {
        let amount = Amount::parse(word).filter(|_| is_digits(word))?;
        Some(Self { amount, unit: Unit::Unstated, count: 0 })
    }

    /// A number, or fields such as `n=3 ns=1200`.
    fn marked(text: &str) -> Option<Self> {
        let fields = || text.split_ascii_whitespace().filter_map(|word| word.split_once('='));
        let count = fields().find(|(name, _)| ["n", "count"].contains(name));
        let timed = fields().find_map(|(name, amount)| {
            let count = count.and_then(|(_, count)| number(count)).unwrap_or(0);
            Some(Self { unit: Unit::of_time(name)?, count, ..Self::plain(amount)? })
        });
        timed.or_else(|| Self::plain(count.map_or(text, |(_, count)| count)))
    }
}

/// Keys, and the number after them if there is one.
pub struct Words {
    pub keys: Vec<String>,
    pub value: Option<Value>,
}

impl Words {
    pub fn of(line: &str) -> Self {
        let line = line.trim_ascii();
        let (before, last) = line.rsplit_once([' ', '\t', ',']).unwrap_or(("", line));
        let value = Value::plain(last);
        let keys = if value.is_some() { before } else { line };
        // One space may be part of a name, but not of these two.
        let is_state = |word: &str| [ON_CPU, OFF_CPU].contains(&word.trim_matches(['"', ':']));
        let keys = keys.split([',', '\t']).flat_map(|part| part.split("  ")).flat_map(|key| {
            if key.split(' ').any(is_state) { key.split(' ').collect() } else { vec![key] }
        });
        let bare = |key: &str| match is_state(key) {
            true => key.trim_matches(['"', ':']).to_owned(),
            false => key.trim_matches([' ', '"']).to_owned(),
        };
        Self { keys: keys.map(bare).filter(|key| !key.is_empty()).collect(), value }
    }

    pub fn has_state(&self) -> bool {
        self.keys.iter().any(|key| key == ON_CPU || key == OFF_CPU)
    }
}

/// A line by which a script marks the parts of its records. Records that open with different
/// words are different series.
pub enum Marking<'a> {
    /// `BEGIN n=3 ns=1200` or `@@S name|pid`.
    Opens { series: &'a str, value: Option<Value>, keys: Vec<String> },
    /// `END`, or `@@V 1200`.
    Closes(Option<Value>),
    /// `--` or `@@U`: the user's stack follows.
    EndsKernel,
    /// `@@K`, or raw addresses that follow again with names.
    Nothing,
}

impl<'a> Marking<'a> {
    pub fn of(line: &'a str, dialect: Dialect) -> Option<Self> {
        let (word, rest) = first_word(line);
        let is_capitals =
            word.len() > 1 && word.bytes().all(|it| it.is_ascii_uppercase() || it == b'/');
        Some(match (word, rest) {
            ("--" | "@@U", "") => Self::EndsKernel,
            ("@@K", "") => Self::Nothing,
            ("END", "") => Self::Closes(None),
            ("@@V", _) => Self::Closes(Some(Value::plain(rest)?)),
            _ if word.starts_with("K=") => Self::Nothing,
            _ if word.starts_with("@@") => {
                let name = rest
                    .split('|')
                    .next()
                    .filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()));
                let keys =
                    name.map(|name| name.trim_end_matches("\\0").into()).into_iter().collect();
                Self::Opens { series: word, value: None, keys }
            }
            _ if is_capitals && dialect == Dialect::Systemtap => {
                Self::Opens { series: word, value: Some(Value::marked(rest)?), keys: Vec::new() }
            }
            _ => return None,
        })
    }
}
