//! Sharing out a queue's waiting among the threads that were there to end it.

use std::ops::Range;

use crate::Nanos;

/// Each range is the part of all the waiting during which one thread existed. Where ranges overlap
/// their threads share equally. Gives each one's share.
pub fn shares(ranges: &[Range<u64>]) -> Vec<Nanos> {
    let mut edges: Vec<(u64, i64)> = ranges
        .iter()
        .filter(|range| !range.is_empty())
        .flat_map(|range| [(range.start, 1), (range.end, -1)])
        .collect();
    edges.sort_unstable();
    // At each edge, the share of a thread that had been there all along.
    let (mut so_far, mut sum, mut present, mut last) = (Vec::new(), 0, 0, 0);
    for &(at, change) in &edges {
        sum += (at - last).checked_div(present).unwrap_or(0);
        so_far.push(sum);
        (present, last) = (present.saturating_add_signed(change), at);
    }
    let up_to = |at: u64| so_far[edges.partition_point(|edge| edge.0 < at)];
    let share = |range: &Range<u64>| {
        if range.is_empty() { 0 } else { up_to(range.end) - up_to(range.start) }
    };
    ranges.iter().map(share).map(Nanos).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_are_shared_and_gaps_are_nobodys() {
        assert_eq!(
            shares(&[0..100, 40..60, 200..210, 7..7, 210..220]),
            [90, 10, 10, 0, 10].map(Nanos)
        );
        assert_eq!(shares(&[]), []);
    }
}
