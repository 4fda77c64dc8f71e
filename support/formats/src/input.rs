//! A file to be read, whose start tells what it is.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use xprof_core::Failure;

/// A file that is not recognised within this many bytes is not read any further.
const START_BYTES: u64 = 256 << 10;
const GZIP: &[u8] = &[0x1f, 0x8b];

pub struct Input<'a> {
    start: Vec<u8>,
    rest: Box<dyn Read + 'a>,
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::new(format!("{name} cannot be read: {error}"), "check the path and its permissions")
}

/// What follows a start that ended in a fault.
struct Fault(io::ErrorKind, String);

impl Read for Fault {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::new(self.0, self.1.clone()))
    }
}

/// Text whose lines end in a carriage return alone.
struct Returns<R>(R);

fn mend_returns(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

impl<R: Read> Read for Returns<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| mend_returns(&mut buffer[..length]))
    }
}

impl<'a> Input<'a> {
    /// `name` is for messages. gzip, a byte order mark, and UTF-16 with one, are accepted.
    pub fn open(mut input: impl Read + 'a, name: &str) -> Result<Self, Failure> {
        let mut magic = Vec::new();
        let read = input.by_ref().take(GZIP.len() as u64).read_to_end(&mut magic);
        read.map_err(|error| unreadable(name, &error))?;
        let (is_packed, input) = (magic == GZIP, Cursor::new(magic).chain(input));
        let input: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let mut rest =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut start = Vec::new();
        let mut rest: Box<dyn Read> = match rest.by_ref().take(START_BYTES).read_to_end(&mut start)
        {
            Ok(_) => Box::new(rest),
            Err(error) if start.is_empty() => return Err(unreadable(name, &error)),
            Err(error) => Box::new(Fault(error.kind(), error.to_string())),
        };
        if start.contains(&b'\r') && !start.contains(&b'\n') {
            mend_returns(&mut start);
            rest = Box::new(Returns(rest));
        }
        Ok(Self { start, rest })
    }

    pub fn start(&self) -> &[u8] {
        &self.start
    }

    pub(crate) fn is_all_in_start(&self) -> bool {
        (self.start.len() as u64) < START_BYTES
    }

    /// All of it, the start too.
    pub fn into_text(self) -> impl Read + 'a {
        Cursor::new(self.start).chain(self.rest)
    }

    /// From this byte of the start on, with a replacement character for all that is not UTF-8.
    pub(crate) fn into_utf8(mut self, from: usize) -> impl Read + 'a {
        self.start.drain(..from);
        DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).build(self.into_text())
    }
}
