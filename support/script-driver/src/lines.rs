//! A tracer's output, line by line.

use std::io::{self, BufRead, BufReader, Read};

/// The rest of a longer line is skipped.
const LONGEST_LINE: u64 = 64 << 10;

/// Each line keeps its newline, so that a last one that was cut short can be told. Bytes that are
/// not UTF-8 become U+FFFD.
pub fn lines(input: impl Read) -> impl Iterator<Item = io::Result<String>> {
    let mut input = BufReader::new(input);
    let mut next = move || {
        let mut line = Vec::new();
        let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        if length as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            line.push(b'\n');
        }
        Ok((length > 0).then(|| String::from_utf8_lossy(&line).into_owned()))
    };
    std::iter::from_fn(move || next().transpose())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_odd_and_unfinished_lines() {
        let input = [&b"caf\xe9\n"[..], &[b'x'; 100_000], b"\nnext\ncut"].concat();
        let found: Vec<String> = lines(&input[..]).map(Result::unwrap).collect();
        let long = "x".repeat(LONGEST_LINE as usize) + "\n";
        assert_eq!(found, ["caf\u{fffd}\n", &long, "next\n", "cut"]);
    }
}
