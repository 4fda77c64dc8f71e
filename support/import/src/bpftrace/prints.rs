//! One map, which a script may print many times. If it clears the map in between, the prints add up. If it does
//! not, each holds all those before it. The text does not say which, but only a cleared value can fall or vanish.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use xprof_core::Subject;

use crate::amount::Amount;
use crate::collector::Collector;
use crate::series::Series;

/// A number of events, which is 0 if it is not known, and their weight.
pub type Value = (u64, Amount);

fn plus(one: Value, other: Value) -> Value {
    (one.0.saturating_add(other.0), one.1.plus(other.1))
}

#[derive(Default)]
struct History {
    /// The number of the print that `latest` is from.
    print: u64,
    latest: Value,
    /// In the print before that.
    previous: Amount,
    sum: Value,
}

pub struct Prints {
    pub series: Series,
    keys: IndexMap<Subject, History, RandomState>,
    print: u64,
    /// Of the entry before. Within a print, the entries rise.
    last_rank: Amount,
    /// Of the latest print's first entry. `print(@, 10)` leaves out keys below that.
    least_rank: Amount,
    has_repeated: bool,
    has_fallen: bool,
}

impl Prints {
    pub fn new(series: Series) -> Self {
        Self {
            series,
            keys: IndexMap::default(),
            print: 0,
            last_rank: Amount::default(),
            least_rank: Amount::default(),
            has_repeated: false,
            has_fallen: false,
        }
    }

    /// bpftrace sorts a map by `rank`. An entry that `stands_apart` from the one before starts another print.
    pub fn add(&mut self, key: Subject, value: Value, rank: Amount, stands_apart: bool) {
        if stands_apart || rank < self.last_rank {
            (self.print, self.least_rank) = (self.print + 1, rank);
        }
        self.last_rank = rank;
        self.series.records += 1;
        let print = self.print;
        let key = self.keys.entry(key).or_insert_with(|| History { print, ..History::default() });
        if key.print != print {
            self.has_repeated = true;
            self.has_fallen |= key.latest.1 < key.previous;
            (key.print, key.previous, key.latest) = (print, key.latest.1, Value::default());
        }
        // The stacks of two processes, or of two places in a function, are one key here.
        (key.latest, key.sum) = (plus(key.latest, value), plus(key.sum, value));
    }

    pub fn size(&self) -> usize {
        self.keys.len()
    }

    pub fn finish(mut self, into: &mut Collector) {
        let name = self.series.name.clone();
        let added = format!("{name} added");
        let is_asked = into.options.event.as_ref() == Some(&added);
        let is_gone = |it: &History| it.print != self.print && it.latest.1 > self.least_rank;
        let is_lower = |it: &History| it.latest.1 < it.previous || self.has_repeated && is_gone(it);
        let has_fallen = self.has_fallen || self.keys.values().any(is_lower);
        if is_asked {
            self.series.name = added;
        } else if has_fallen {
            let notice = format!(
                "{name} was printed several times and cleared in between, so its prints are added."
            );
            self.series.notices.push(notice);
        } else if self.has_repeated {
            self.series.notices.push(format!(
                "{name} was printed several times and no value fell, so each key has its last value. \
                 If the script cleared the map after each print, use --event '{added}'."
            ));
        }
        for (key, history) in self.keys {
            let (count, amount) = if is_asked || has_fallen { history.sum } else { history.latest };
            self.series.add((key, None), count, amount);
        }
        into.series(&name, || self.series);
    }
}
