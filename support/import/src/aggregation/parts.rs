//! A script may print several aggregations with no title between them, such as counts and then times. Another
//! begins where the order of the values breaks. Where they have none, it begins where the first stack comes again.

use std::cmp::Ordering;

use indexmap::IndexSet;

use crate::amount::Amount;
use crate::collector::Collector;

/// What `--event` calls the sum of all parts.
const ALL: &str = "all";
/// Nanoseconds after counts keep a rising order. They are told by a stack that comes again, this many times as heavy.
const LEAP: u64 = 1000;
/// Within one aggregation a stack comes again for each process, so a repeat after fewer others says little.
const FEWEST_BEFORE_REPEAT: usize = 3;

pub struct Parts {
    /// How a value compares with the one before it, if they are sorted.
    order: Option<Ordering>,
    last: Option<Amount>,
    /// The hashes of this part's stacks, as they were printed.
    stacks: IndexSet<u64>,
    number: usize,
}

impl Parts {
    /// `values` are the capture's first. Sorted by key, they would rise as often as they fall.
    pub fn new(values: &[Amount]) -> Self {
        let steps = |order| values.windows(2).filter(|it| it[1].cmp(&it[0]) == order).count();
        let is_usual = |&order: &Ordering| steps(order) >= (2 * steps(order.reverse())).max(1);
        let order = [Ordering::Greater, Ordering::Less].into_iter().find(is_usual);
        Self { order, last: None, stacks: IndexSet::new(), number: 1 }
    }

    /// The name of the series that the next record is in.
    pub fn name_for(&mut self, stack: u64, value: Amount, into: &mut Collector) -> String {
        if into.options.event.as_deref() == Some(ALL) {
            return ALL.into();
        }
        let repeated =
            self.stacks.get_index_of(&stack).filter(|_| self.stacks.len() >= FEWEST_BEFORE_REPEAT);
        let begins_another = |last: Amount| match self.order {
            None => repeated == Some(0),
            Some(order) => {
                last.cmp(&value) == order
                    || repeated.is_some() && last > Amount::default() && value >= last.times(LEAP)
            }
        };
        if self.last.replace(value).is_some_and(begins_another) {
            self.stacks.clear();
            self.number += 1;
            if self.number == 2 {
                into.profile.notice(format!(
                    "Another aggregation seems to start before line {}, so the parts are kept apart. \
                     If one aggregation was printed and cleared again and again, --event {ALL} adds them.",
                    into.line
                ));
            }
        }
        self.stacks.insert(stack);
        if self.number == 1 { "sums".into() } else { format!("sums{}", self.number) }
    }
}
