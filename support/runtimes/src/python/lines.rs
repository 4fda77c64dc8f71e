//! A code object's table from instructions to lines, in its three formats.

/// Before 3.10: pairs of how far the address and the line move on.
fn by_changes(table: &[u8], first: i64, offset: u64) -> Option<i64> {
    let (mut address, mut line) = (0, first);
    for &[bytes, lines] in table.as_chunks().0 {
        address += u64::from(bytes);
        if address > offset {
            break;
        }
        line += i64::from(lines as i8);
    }
    Some(line)
}

/// 3.10: pairs of a range's length, and how its line differs from the last one's.
fn by_ranges(table: &[u8], first: i64, offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, first);
    table.as_chunks().0.iter().find_map(|&[bytes, lines]| {
        let change = Some(lines as i8).filter(|&it| it != i8::MIN);
        (end, line) = (end + u64::from(bytes), line + i64::from(change.unwrap_or(0)));
        (offset < end).then_some(change.map(|_| line))
    })?
}

/// Six bits in each byte, the lowest first. The lowest of all is the sign.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let length = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)? + 1;
    let number = bytes[..length].iter().rev().fold(0, |sum, it| sum << 6 | i64::from(it & 0x3f));
    Some(if number & 1 == 1 { -(number >> 1) } else { number >> 1 })
}

/// From 3.11 on: entries whose first byte alone has its top bit set. It gives their form and their range's length.
fn by_locations(table: &[u8], first: i64, offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, first);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let change = match entry[0] >> 3 & 0xf {
            0..10 => Some(0),
            form @ 10..13 => Some(i64::from(form) - 10),
            13 | 14 => Some(signed_number(&entry[1..])?),
            _ => None,
        };
        (end, line) = (end + 2 * u64::from((entry[0] & 7) + 1), line + change.unwrap_or(0));
        if offset < end {
            return change.map(|_| line);
        }
    }
    None
}

/// The line of the instruction `offset` bytes into a function that begins on the line `first`.
pub fn line(minor: u32, table: &[u8], first: u32, offset: u64) -> Option<u32> {
    let find = match minor {
        ..10 => by_changes,
        10 => by_ranges,
        _ => by_locations,
    };
    find(table, first.into(), offset)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_moves_on_and_back() {
        let lines = |minor, table: &[u8]| [0, 2, 4, 6].map(|at| line(minor, table, 100, at));
        assert_eq!(lines(9, &[0, 1, 2, 40, 4, 0xfb]), [101, 141, 141, 136].map(Some));
        assert_eq!(lines(10, &[2, 1, 2, 0x80, 2, 0xfb]), [Some(101), None, Some(96), None]);
        // One line on; no line; 40 lines back, for two instructions.
        let table = [0xd8, 4, 9, 0xf8, 0xe9, 0x51, 0x01];
        assert_eq!(lines(11, &table), [Some(101), None, Some(61), Some(61)]);
    }

    #[test]
    fn a_damaged_table_gives_no_line() {
        assert_eq!(line(12, &[0xf0, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f, 0x7f], 1, 0), None);
        assert_eq!(line(9, &[0, 0x81], 1, 0), None);
    }
}
