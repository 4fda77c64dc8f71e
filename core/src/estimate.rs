//! Divides waits that have no stacks among the stacks of a sample of their kind.

use crate::{Bucket, Nanos, Tally, divide};

/// Waits whose stacks were taken.
pub struct Witness<'a> {
    pub tally: &'a Tally,
    /// How many were skipped for each of them, on average.
    pub stands_for: u64,
}

/// By what the witnesses stand for; if that is nothing, by their own `amount`.
fn weights(witnesses: &[Witness<'_>], amount: impl Fn(&Tally) -> u64) -> Option<Vec<u64>> {
    let weighed = witnesses.iter().map(|it| amount(it.tally).saturating_mul(it.stands_for));
    let plain = witnesses.iter().map(|it| amount(it.tally));
    let ways: [Vec<u64>; 2] = [weighed.collect(), plain.collect()];
    ways.into_iter().find(|weights| weights.iter().any(|&weight| weight > 0))
}

/// One part of `skipped` for each witness. The parts add up to it exactly, in time, in number and
/// in each bucket. None if no witness has a wait.
pub fn apportion(skipped: &Tally, witnesses: &[Witness<'_>]) -> Option<Vec<Tally>> {
    let by_count = weights(witnesses, |tally| tally.count)?;
    let times = divide(skipped.total_ns, &weights(witnesses, |tally| tally.total_ns.0)?);
    let mut parts: Vec<Tally> = times.into_iter().map(|time| Tally::untimed(0, time)).collect();
    for &Bucket(from, to, count) in &skipped.histogram {
        let alike = |tally: &Tally| {
            tally.histogram.iter().find(|bucket| bucket.0 == from).map_or(0, |bucket| bucket.2)
        };
        let counts = divide(Nanos(count), weights(witnesses, alike).as_ref().unwrap_or(&by_count));
        for (part, Nanos(count)) in parts.iter_mut().zip(counts).filter(|(_, count)| count.0 > 0) {
            part.merge(&Tally {
                count,
                total_ns: Nanos::ZERO,
                min_ns: from.max(skipped.min_ns),
                max_ns: (to - Nanos(1)).min(skipped.max_ns),
                histogram: [Bucket(from, to, count)].into(),
            });
        }
    }
    Some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(groups: &[(u64, u64)]) -> Tally {
        let mut sum = Tally::default();
        for &(count, ns) in groups {
            (0..count).for_each(|_| sum.merge(&Tally::of(Nanos(ns))));
        }
        sum
    }

    fn parts(skipped: &Tally, witnesses: &[(&Tally, u64)]) -> Vec<(u64, u64)> {
        let witnesses: Vec<_> =
            witnesses.iter().map(|&(tally, stands_for)| Witness { tally, stands_for }).collect();
        let parts = apportion(skipped, &witnesses).unwrap();
        let mut sum = Tally::default();
        parts.iter().for_each(|part| sum.merge(part));
        assert_eq!(&sum, skipped);
        parts.iter().map(|part| (part.count, part.total_ns.0)).collect()
    }

    #[test]
    fn witnesses_count_by_their_odds_and_their_lengths() {
        let (quick, slow) = (waits(&[(2, 100)]), waits(&[(1, 1000)]));
        let skipped = waits(&[(14, 100), (3, 1000)]);
        assert_eq!(parts(&skipped, &[(&quick, 7), (&slow, 3)]), [(14, 1400), (3, 3000)]);
    }

    #[test]
    fn a_stack_that_was_never_skipped_gets_nothing_unless_none_was() {
        let (early, late, skipped) = (waits(&[(9, 100)]), waits(&[(1, 100)]), waits(&[(10, 100)]));
        assert_eq!(parts(&skipped, &[(&early, 0), (&late, 7)]), [(0, 0), (10, 1000)]);
        assert_eq!(parts(&skipped, &[(&early, 0), (&late, 0)]), [(9, 900), (1, 100)]);
        assert_eq!(apportion(&skipped, &[]), None);
    }

    #[test]
    fn lengths_that_no_witness_had_are_kept() {
        let skipped = waits(&[(4, 100), (2, 70_000)]);
        assert_eq!(parts(&skipped, &[(&waits(&[(1, 100)]), 3)]), [(6, 140_400)]);
    }
}
