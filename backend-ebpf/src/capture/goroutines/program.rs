//! A Go executable, with the places of the runtime's functions in it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use xprof_runtimes::go;
use xprof_symbols::functions::{GoPlaces, GoProgram};

use crate::abi;

/// Its device, its inode's number, and when that last changed.
pub type FileId = (u64, u64, i64, i64);

pub struct Probed {
    pub id: FileId,
    pub go: GoProgram,
    pub places: Vec<(&'static str, GoPlaces)>,
    /// The cookies of those in which goroutines wait, by their addresses.
    pub waits: Vec<(u64, u64)>,
}

pub fn file_id(file: &File) -> Option<FileId> {
    file.metadata().ok().map(|it| (it.dev(), it.ino(), it.ctime(), it.ctime_nsec()))
}

/// None for a function in which goroutines do not wait.
pub fn cookie(function: &str) -> Option<u64> {
    match function {
        go::ACQUIRE => Some(abi::COOKIE_SEMAPHORE.into()),
        go::PARK => Some(abi::COOKIE_PARK.into()),
        _ => None,
    }
}

impl Probed {
    /// None unless it is a Go program.
    pub fn read(file: &File, wanted: &[&'static str]) -> Option<Self> {
        let (go, mut places, mut waits) = (GoProgram::read(file)?, Vec::new(), Vec::new());
        for &name in wanted {
            // A wrapper for assembly has the same name, and is shorter.
            let function = go.program.addresses_of(name).max_by_key(|it| it.end - it.start);
            let found = function.and_then(|it| Some((it.start, GoProgram::places(file, &it)?)));
            waits.extend(found.as_ref().map(|it| it.0).zip(cookie(name)));
            places.extend(found.map(|it| (name, it.1)));
        }
        Some(Self { id: file_id(file)?, go, places, waits })
    }
}
