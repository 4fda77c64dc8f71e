//! A file to be read, whose start tells what it is.

use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use xprof_core::Failure;

/// A file that is not recognised within this many bytes is not read any further.
const START_BYTES: u64 = 256 << 10;
const GZIP: &[u8] = &[0x1f, 0x8b];
/// A file that is read whole may unpack to this many bytes, or to so many times its size. Recordings pack about 10 to 1.
const FREELY_UNPACKED: u64 = 16 << 20;
const MOST_GROWTH: u64 = 200;

pub struct Input<'a> {
    start: Vec<u8>,
    rest: Box<dyn Read + 'a>,
    /// How many bytes have been read from the file itself.
    stored: Rc<Cell<u64>>,
}

pub(crate) fn unreadable(name: &str, error: &io::Error) -> Failure {
    let fix = match error.raw_os_error() {
        Some(_) => "check the file and the disk that it is on",
        None => "check it with gunzip -t; if it is sound, unpack it first",
    };
    Failure::new(format!("{name} cannot be read: {error}"), fix)
}

/// What follows a start that ended in a fault.
struct Fault(io::ErrorKind, String);

impl Read for Fault {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::new(self.0, self.1.clone()))
    }
}

/// Counts the bytes that are read from it.
struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| self.1.set(self.1.get() + length as u64))
    }
}

/// Fails once it has given far more than the `stored` bytes that it comes from.
struct Bounded<R> {
    unpacked: Counted<R>,
    stored: Rc<Cell<u64>>,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unpacked.1.get() > FREELY_UNPACKED.max(MOST_GROWTH * self.stored.get()) {
            let cause =
                format!("it unpacks to more than {MOST_GROWTH} times its size, which is the limit");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        self.unpacked.read(buffer)
    }
}

impl<'a> Input<'a> {
    /// `name` is for messages. gzip, a byte order mark, and UTF-16 with one, are accepted.
    pub fn open(mut input: impl Read + 'a, name: &str) -> Result<Self, Failure> {
        let mut magic = Vec::new();
        let read = input.by_ref().take(GZIP.len() as u64).read_to_end(&mut magic);
        read.map_err(|error| unreadable(name, &error))?;
        let (is_packed, stored) = (magic == GZIP, Rc::<Cell<u64>>::default());
        let input = Counted(Cursor::new(magic).chain(input), stored.clone());
        let input: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let mut rest =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut start = Vec::new();
        let rest: Box<dyn Read> = match rest.by_ref().take(START_BYTES).read_to_end(&mut start) {
            Ok(_) => Box::new(rest),
            Err(error) if start.is_empty() => return Err(unreadable(name, &error)),
            Err(error) => Box::new(Fault(error.kind(), error.to_string())),
        };
        Ok(Self { start, rest, stored })
    }

    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// All of it, the start too.
    pub fn into_text(self) -> impl Read + 'a {
        Cursor::new(self.start).chain(self.rest)
    }

    /// Likewise, for a reader that keeps all of it in memory, which a small gzipped file must not fill.
    pub fn into_bounded(self) -> impl Read + 'a {
        Bounded { stored: self.stored.clone(), unpacked: Counted(self.into_text(), Rc::default()) }
    }

    /// From this byte of the start on, with a replacement character for all that is not UTF-8.
    pub(crate) fn into_utf8(mut self, from: usize) -> impl Read + 'a {
        self.start.drain(..from);
        DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .build(self.into_bounded())
    }
}
