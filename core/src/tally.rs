//! The statistics kept for each stack.

use smallvec::SmallVec;

use crate::Nanos;

/// `Bucket(from, to, count)`: this many events lasted at least `from` and less than `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket(pub Nanos, pub Nanos, pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub total_ns: Nanos,
    /// Of the events that were timed one by one, as is the histogram. Zero if none was.
    pub min_ns: Nanos,
    pub max_ns: Nanos,
    /// The buckets that are not empty, in order. Most tallies have one, which takes no allocation.
    pub histogram: SmallVec<[Bucket; 1]>,
}

impl Tally {
    /// Events of which only the sum is known, such as samples.
    pub fn untimed(count: u64, total_ns: Nanos) -> Self {
        Self { count, total_ns, ..Self::default() }
    }

    /// One event, in a bucket that is at most a sixteenth as wide as the event is long.
    pub fn of(length: Nanos) -> Self {
        let width = 1 << length.0.checked_ilog2().unwrap_or(0).saturating_sub(4);
        let from = Nanos(length.0 - length.0 % width);
        let histogram = [Bucket(from, from + Nanos(width), 1)].into();
        Self { count: 1, total_ns: length, min_ns: length, max_ns: length, histogram }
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

    /// Takes one event of this length out of all but the total. False if no bucket has such an event.
    /// An extreme that went with it becomes the bound of the nearest bucket, unless one event is left.
    pub fn uncount(&mut self, length: Nanos) -> bool {
        let holds = |it: &Bucket| (it.0..it.1).contains(&length) && it.2 > 0;
        let Some(at) = self.histogram.iter().position(holds) else { return false };
        self.count = self.count.saturating_sub(1);
        self.histogram[at].2 -= 1;
        self.histogram.retain(|bucket| bucket.2 > 0);
        let (min, max) = (self.min_ns, self.max_ns);
        (self.min_ns, self.max_ns) = match self.histogram[..] {
            [] => (Nanos::ZERO, Nanos::ZERO),
            [Bucket(_, _, 1)] if length == max => (min, min),
            [Bucket(_, _, 1)] => (max, max),
            [first, ..] => {
                let bound = self.histogram.iter().map(|it| it.1).max().unwrap_or_default();
                (min.max(first.0), max.min(bound - Nanos(1)))
            }
        };
        true
    }
}

/// The length that `percent` of the timed events of all `tallies` do not exceed; None if none was
/// timed. It is an estimate: events count as spread evenly over their bucket, or over the part of
/// it between their tally's extremes. So it is exact for tallies of one event.
pub fn percentile(tallies: &[&Tally], percent: f64) -> Option<Nanos> {
    let mut ranges = Vec::new();
    for tally in tallies {
        for (at, &Bucket(from, to, count)) in tally.histogram.iter().enumerate() {
            let (from, to) = (from.max(tally.min_ns), (to - Nanos(1)).min(tally.max_ns));
            // The extremes themselves are known exactly.
            let lowest = u64::from(at == 0).min(count);
            let highest = u64::from(at + 1 == tally.histogram.len()).min(count - lowest);
            let parts =
                [(from, from, lowest), (from, to, count - lowest - highest), (to, to, highest)];
            ranges.extend(parts.into_iter().filter(|part| part.2 > 0));
        }
    }
    let wanted = ranges.iter().map(|range| range.2 as f64).sum::<f64>() * percent / 100.0;
    let (mut low, mut high, mut below) = (0, ranges.iter().map(|range| range.1.0).max()?, 0.0);
    while low < high {
        let middle = Nanos(low.midpoint(high));
        let part = |&(from, to, count): &(Nanos, Nanos, u64)| {
            count as f64
                * if middle >= to { 1.0 } else { (middle - from).percent_of(to - from) / 100.0 }
        };
        let is_enough = below + ranges.iter().map(part).sum::<f64>() >= wanted;
        (low, high) = if is_enough { (low, middle.0) } else { (middle.0 + 1, high) };
        ranges.retain(|&(from, to, count)| {
            below += if to.0 <= low { count as f64 } else { 0.0 };
            to.0 > low && from.0 <= high
        });
    }
    Some(Nanos(low))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(ns: u64, from: u64) -> Tally {
        let histogram = [Bucket(Nanos(from), Nanos(from * 2), 1)].into();
        Tally { count: 1, total_ns: Nanos(ns), min_ns: Nanos(ns), max_ns: Nanos(ns), histogram }
    }

    #[test]
    fn percentiles_are_exact_for_single_waits_and_within_a_bucket_otherwise() {
        let waits = [wait(70, 64), wait(9, 8), wait(100, 64)];
        let at = |tallies: &[&Tally], percent| percentile(tallies, percent).map(|ns| ns.0);
        assert_eq!([50.0, 99.0].map(|p| at(&waits.each_ref(), p)), [Some(70), Some(100)]);
        let mut even = Tally::default();
        (1100..=1300).for_each(|ns| even.merge(&wait(ns, 1024)));
        assert_eq!([50.0, 99.0, 100.0].map(|p| at(&[&even], p)), [1200, 1299, 1300].map(Some));
        even.merge(&wait(5000, 4096));
        assert!((1200..2048).contains(&at(&[&even], 50.0).unwrap()));
        assert_eq!(at(&[&Tally::untimed(3, Nanos(9))], 50.0), None);
    }

    #[test]
    fn fine_buckets_keep_percentiles_within_a_sixteenth() {
        let mut sum = Tally::default();
        (0..100).for_each(|at| sum.merge(&Tally::of(Nanos(if at < 60 { 1100 } else { 2000 }))));
        let [p50, p90] = [50.0, 90.0].map(|p| percentile(&[&sum], p).unwrap().0);
        assert!(p50.abs_diff(1100) <= 1100 / 16 && p90.abs_diff(2000) <= 2000 / 16, "{p50} {p90}");
        assert_eq!(Tally::of(Nanos::ZERO).histogram[..], [Bucket(Nanos(0), Nanos(1), 1)]);
    }

    #[test]
    fn an_event_can_be_taken_out_again() {
        let mut sum = Tally::default();
        [wait(9, 8), wait(70, 64), wait(300, 256)].iter().for_each(|it| sum.merge(it));
        assert!(!sum.uncount(Nanos(40)) && sum.uncount(Nanos(300)));
        assert_eq!((sum.count, sum.min_ns, sum.max_ns), (2, Nanos(9), Nanos(127)));
        let mut two = wait(9, 8);
        two.merge(&wait(70, 64));
        assert!(two.uncount(Nanos(70)));
        assert_eq!(two, Tally { total_ns: Nanos(79), ..wait(9, 8) });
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
        assert_eq!(sum.histogram[..], expected);
    }
}
