//! A file to be read, whose start tells what it is.

use std::io::{self, Cursor, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use xprof_core::Failure;

/// A file that is not recognised within this many bytes is not read any further.
const START_BYTES: u64 = 64 << 10;

pub struct Input<R> {
    start: Vec<u8>,
    rest: DecodeReaderBytes<R, Vec<u8>>,
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::new(format!("{name} cannot be read: {error}"), "check the path and its permissions")
}

impl<R: Read> Input<R> {
    /// `name` is for messages. A byte order mark, and UTF-16 with one, are accepted.
    pub fn open(input: R, name: &str) -> Result<Self, Failure> {
        let mut rest =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut start = Vec::new();
        let read = rest.by_ref().take(START_BYTES).read_to_end(&mut start);
        read.map_err(|error| unreadable(name, &error))?;
        Ok(Self { start, rest })
    }

    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// All of it, the start too.
    pub fn into_text(self) -> impl Read {
        Cursor::new(self.start).chain(self.rest)
    }
}
