//! Cuts a stream into lines, a block at a time.

use std::borrow::Cow;
use std::io::Read;

use xprof_core::Failure;

const LONGEST_LINE: usize = 4 << 20;
/// Small enough to stay in the processor's cache.
const BLOCK: u64 = 128 << 10;

pub enum Stop {
    TooLong(Failure),
    /// The whole lines before the fault have been read.
    Broken(Failure),
}

/// Bytes that are not UTF-8 become U+FFFD. A capture that was copied from a web page has no-break spaces for its spaces.
pub fn decoded(bytes: &[u8]) -> Cow<'_, str> {
    const NO_BREAK: &str = "\u{a0}";
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    if text.contains(NO_BREAK) { text.replace(NO_BREAK, " ").into() } else { text }
}

/// A terminal echoes Ctrl-C, and files that were joined have their byte order marks inside.
pub fn cleaned(line: &str) -> &str {
    let line = line.trim_ascii_end();
    line.strip_prefix("^C").or_else(|| line.strip_prefix('\u{feff}')).unwrap_or(line)
}

/// Gives `take` each line and its number, until it says false.
pub fn each(mut input: impl Read, mut take: impl FnMut(u64, &str) -> bool) -> Result<(), Stop> {
    let (mut buffer, mut number) = (Vec::new(), 0);
    loop {
        let begun = buffer.len();
        let read = input.by_ref().take(BLOCK).read_to_end(&mut buffer);
        if matches!(read, Ok(0)) && begun > 0 {
            buffer.push(b'\n');
        }
        let first_end =
            memchr::memchr(b'\n', &buffer[begun..]).map_or(buffer.len(), |at| begun + at);
        if first_end > LONGEST_LINE {
            let cause = format!(
                "line {} is longer than the limit of {} MiB",
                number + 1,
                LONGEST_LINE >> 20
            );
            return Err(Stop::TooLong(Failure::new(
                cause,
                "remove it, or restore its line breaks",
            )));
        }
        let whole = memchr::memrchr(b'\n', &buffer[begun..]).map_or(0, |at| begun + at + 1);
        let text = decoded(&buffer[..whole]);
        let mut from = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()) {
            number += 1;
            if !take(number, cleaned(&text[from..end])) {
                return Ok(());
            }
            from = end + 1;
        }
        buffer.drain(..whole);
        match read {
            Ok(0) => return Ok(()),
            Ok(_) => {}
            Err(error) => {
                let cause = format!("it cannot be read beyond line {number}: {error}");
                return Err(Stop::Broken(Failure::new(cause, "copy it again, or record anew")));
            }
        }
    }
}
