//! A sample without a stack has its one frame on the header's line, among any other fields of `perf script -F`:
//! `[addr [symbol]] [data_src] [weight] [ins_lat] ip symbol (module) [registers] [branches] [insn] [phys_addr] [page sizes]`.

use super::header::ADDRESS_WIDTH;
use crate::text::{self, is_digits};

const LATER_FIELDS: [&str; 7] = ["ABI:0", "ABI:1", "ABI:2", "insn:", "ilen:", "IPC:", "N/A"];
/// A branch is `from/to/prediction/transaction/abort/cycles`.
const SLASHES_IN_A_BRANCH: usize = 5;

fn is_later_field(word: &str) -> bool {
    let is_size = word.strip_suffix(['B', 'K', 'M', 'G']).is_some_and(is_digits);
    let is_branch = word.contains("/-/") && word.matches('/').count() >= SLASHES_IN_A_BRANCH;
    is_size || is_branch || LATER_FIELDS.contains(&word)
}

/// The frame in `fields`, which start without a space. None if they have several numbers and no name to tell the frame by.
pub fn own_frame(fields: &str) -> Option<&str> {
    let (mut frame, mut number, mut numbers) = (None::<(usize, usize)>, None, 0);
    let (mut is_open, mut end) = (false, 0);
    for word in fields.split_ascii_whitespace() {
        let start = end + text::indentation(&fields[end..]);
        // phys_addr alone has no space before its sixteen columns.
        let is_padded = end == 0 || start + word.len() - end >= ADDRESS_WIDTH - 1;
        end = start + word.len();
        if is_padded && text::hex(word).is_some() {
            (number, numbers, is_open) = (Some(start), numbers + 1, false);
        } else if is_later_field(word) {
            (number, is_open) = (None, false);
        } else if let Some(address) = number.take().filter(|_| !word.starts_with('|')) {
            (frame, is_open) = (Some((address, end)), true);
        } else if is_open {
            frame = frame.map(|(address, _)| (address, end));
        }
    }
    match frame {
        Some((start, end)) => Some(&fields[start..end]),
        None => (numbers < 2).then(|| text::first_word(fields).0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frame_is_found_among_other_fields() {
        let frame = "55a83a3e291b IPC::f(int, ABI::a) const+0xcb (/opt/my app)";
        for before in
            ["", "0     ", "7ffc1000 heap (anon)     ", "1e05080021 |OP N/A|BLK  N/A     "]
        {
            for after in [
                "",
                " ABI:2    AX:0x0",
                " ilen: 4 insn: 8b 44",
                "               0 4K N/A",
                " 0x1/0x2/P/-/-/0  0x3/0x4/M/-/-/0",
            ] {
                assert_eq!(
                    own_frame(&format!("{before}{frame}{after}")),
                    Some(frame),
                    "{before}|{after}"
                );
            }
        }
        assert_eq!(own_frame("55a83a3e291b ABI:2"), Some("55a83a3e291b"));
        assert_eq!(own_frame("0     55a83a3e291b"), None);
    }
}
