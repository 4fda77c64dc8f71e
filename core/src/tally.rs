//! The statistics kept for each stack.

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// `Bucket(from, to, count)`: this many events lasted at least `from` and less than `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket(pub Nanos, pub Nanos, pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub total_ns: Nanos,
    /// Of the events that were timed one by one, as is the histogram. Zero if none was.
    pub min_ns: Nanos,
    pub max_ns: Nanos,
    /// The buckets that are not empty, in order.
    pub histogram: Vec<Bucket>,
}

impl Tally {
    /// Events of which only the sum is known, such as samples.
    pub fn untimed(count: u64, total_ns: Nanos) -> Self {
        Self { count, total_ns, ..Self::default() }
    }

    pub fn merge(&mut self, other: &Self) {
        if !other.histogram.is_empty() {
            let first = self.histogram.is_empty();
            self.min_ns = if first { other.min_ns } else { self.min_ns.min(other.min_ns) };
            self.max_ns = self.max_ns.max(other.max_ns);
        }
        self.count = self.count.saturating_add(other.count);
        self.total_ns += other.total_ns;
        for &bucket in &other.histogram {
            match self.histogram.binary_search_by_key(&(bucket.0, bucket.1), |b| (b.0, b.1)) {
                Ok(at) => self.histogram[at].2 = self.histogram[at].2.saturating_add(bucket.2),
                Err(at) => self.histogram.insert(at, bucket),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(ns: u64, from: u64) -> Tally {
        let histogram = vec![Bucket(Nanos(from), Nanos(from * 2), 1)];
        Tally { count: 1, total_ns: Nanos(ns), min_ns: Nanos(ns), max_ns: Nanos(ns), histogram }
    }

    #[test]
    fn merging_keeps_extremes_and_orders_buckets() {
        let mut sum = Tally::untimed(2, Nanos(1000));
        for other in [wait(70, 64), wait(9, 8), Tally::untimed(1, Nanos(5)), wait(100, 64)] {
            sum.merge(&other);
        }
        assert_eq!((sum.count, sum.total_ns), (6, Nanos(1184)));
        assert_eq!((sum.min_ns, sum.max_ns), (Nanos(9), Nanos(100)));
        let expected = [Bucket(Nanos(8), Nanos(16), 1), Bucket(Nanos(64), Nanos(128), 2)];
        assert_eq!(sum.histogram, expected);
    }
}
