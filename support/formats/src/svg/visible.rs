//! Leaves out the frames that are too narrow to be drawn, before inferno gets their text.

use std::ops::Range;

use crate::fold::Lines;

/// The lines `members` as far as they can be seen. They are alike up to there.
pub struct Visible {
    pub members: Range<usize>,
    pub depth: usize,
}

/// A run of lines is cut at the first frame under which they weigh less than `least`. That frame stays, so that its
/// neighbours keep their places. `weights` are by line, and their sum must fit.
pub fn visible(lines: &Lines, weights: &[u64], least: u64) -> Vec<Visible> {
    let (mut done, mut open) = (Vec::new(), vec![Visible { members: 0..lines.len(), depth: 0 }]);
    while let Some(Visible { members, depth }) = open.pop() {
        let piece = |line: usize| lines.pieces(line).nth(depth);
        let mut first = members.start;
        while first < members.end {
            let own = piece(first);
            let end = (first + 1..members.end).find(|&it| piece(it) != own).unwrap_or(members.end);
            let is_wide = weights[first..end].iter().sum::<u64>() >= least.max(1);
            let goes_on = is_wide && lines.pieces(first).len() > depth + 1;
            if goes_on { &mut open } else { &mut done }
                .push(Visible { members: first..end, depth: depth + 1 });
            first = end;
        }
    }
    done
}
