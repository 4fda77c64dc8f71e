//! Divides waits that have no stacks among the stacks of a sample of their kind.

use std::collections::BTreeMap;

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

/// The witnesses' weights in each bucket that they have, the shortest first.
fn weights_by_length(witnesses: &[Witness<'_>]) -> Vec<Vec<u64>> {
    let has_odds = witnesses.iter().any(|it| it.stands_for > 0 && it.tally.count > 0);
    let mut by_start = BTreeMap::new();
    for (at, Witness { tally, stands_for }) in witnesses.iter().enumerate() {
        for &Bucket(from, _, count) in &tally.histogram {
            let weights = by_start.entry(from).or_insert_with(|| vec![0u64; witnesses.len()]);
            weights[at] = count.saturating_mul(if has_odds { *stands_for } else { 1 });
        }
    }
    by_start.into_values().filter(|weights| weights.iter().any(|&it| it > 0)).collect()
}

/// One part of `skipped` for each witness. The parts add up to it exactly, in time, in number and
/// in each bucket. None if no witness has a wait.
///
/// Waits are matched with witnesses by rank: the shortest tenth goes to the shortest tenth. Matching them by
/// length would be biased, since taking a deep stack makes a witness longer than the waits that it stands for.
pub fn apportion(skipped: &Tally, witnesses: &[Witness<'_>]) -> Option<Vec<Tally>> {
    let by_count = weights(witnesses, |tally| tally.count)?;
    let times = divide(skipped.total_ns, &weights(witnesses, |tally| tally.total_ns.0)?);
    let mut parts: Vec<Tally> = times.into_iter().map(|time| Tally::untimed(0, time)).collect();
    let ranks = Some(weights_by_length(witnesses)).filter(|it| !it.is_empty());
    let ranks = ranks.unwrap_or_else(|| vec![by_count]);
    let sizes = ranks.iter().map(|weights| weights.iter().copied().fold(0, u64::saturating_add));
    let all = Nanos(skipped.histogram.iter().map(|bucket| bucket.2).sum());
    let mut longest_first = Vec::from_iter(skipped.histogram.iter().rev().copied());
    for (weights, Nanos(mut wanted)) in ranks.iter().zip(divide(all, &Vec::from_iter(sizes))) {
        while let Some(Bucket(from, to, there)) = longest_first.pop_if(|_| wanted > 0) {
            let taken = wanted.min(there);
            wanted -= taken;
            longest_first.extend((there > taken).then_some(Bucket(from, to, there - taken)));
            let counts = parts.iter_mut().zip(divide(Nanos(taken), weights));
            for (part, Nanos(count)) in counts.filter(|(_, count)| count.0 > 0) {
                part.merge(&Tally {
                    count,
                    total_ns: Nanos::ZERO,
                    min_ns: from.max(skipped.min_ns),
                    max_ns: (to - Nanos(1)).min(skipped.max_ns),
                    histogram: [Bucket(from, to, count)].into(),
                });
            }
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
    fn a_witness_that_its_stack_has_lengthened_keeps_its_count() {
        let (cheap, dear) = (waits(&[(10, 2000)]), waits(&[(10, 2400)]));
        let counts = parts(&waits(&[(300, 1900)]), &[(&cheap, 15), (&dear, 15)]);
        assert_eq!([counts[0].0, counts[1].0], [150, 150]);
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
