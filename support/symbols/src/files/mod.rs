//! Finds the very file that a process has mapped, reads what will be needed of it, and closes it.
//!
//! An open file would keep its disk space and its file system in use. All of this may block, so it runs
//! on a loader.

mod excerpts;

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub use excerpts::{Excerpts, Extent};
use xprof_core::{LossKind, Nanos, Tid};
use xprof_host::machine::is_out_of_files;
use xprof_host::root::{self, Root};

use crate::Moment;
use crate::mappings::FileId;
use crate::module::{Content, Loaded};
use crate::names::debug_file::Places;

/// Changes whenever a file is written to or replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    inode: (u64, u64),
    length: u64,
    /// Since 1970.
    pub changed_at: Nanos,
}

impl Stamp {
    pub fn of(meta: &Metadata) -> Self {
        let seconds = Nanos((meta.ctime() as u64).saturating_mul(1_000_000_000));
        let changed_at = seconds + Nanos(meta.ctime_nsec() as u64);
        Self { inode: (meta.dev(), meta.ino()), length: meta.len(), changed_at }
    }
}

/// A file, and how it can be reached.
#[derive(Clone)]
pub struct Origin {
    pub id: FileId,
    /// A thread that maps it, and where.
    pub mapper: Option<(Moment, Range<u64>)>,
    /// Since 1970. None if that was before the trace.
    pub mapped_at: Option<Nanos>,
}

/// The files that are in memory, so that another path or process need not read them again.
#[derive(Clone, Default)]
pub struct Cache(Arc<Mutex<HashMap<Stamp, Weak<Loaded>>>>);

pub struct Found {
    pub content: Content,
    /// The identity of the mapper's root.
    pub root: Option<(u64, u64)>,
}

/// The root of a thread, or of its process if the thread has ended.
pub fn root_of(moment: Moment) -> io::Result<Root> {
    Root::of(moment.tid).or_else(|_| Root::of(Tid(moment.pid.0)))
}

impl Origin {
    /// By its path in the mapper's root; else through the live mapping, which works for a deleted file
    /// but waits for the process's memory lock; and else in xprof's root, as after a chroot. If the mapper
    /// has gone, the roots of `others` are tried too. Gives the root that it was found in.
    pub fn open(&self, others: &[Tid]) -> io::Result<(File, Option<Root>)> {
        let mut shortage = None;
        let mut note = |error| shortage = shortage.take().or(Some(error).filter(is_out_of_files));
        let mut home = self.mapper.as_ref().and_then(|it| root_of(it.0).map_err(&mut note).ok());
        if let Some(file) = home.as_ref().and_then(|it| self.open_in(it).map_err(&mut note).ok()) {
            return Ok((file, home));
        }
        let others = others.iter().filter(|_| home.is_none()).map(|&tid| Root::of(tid));
        for root in std::iter::once(Root::own()).chain(others) {
            match root.and_then(|root| Ok((self.open_in(&root)?, Some(root)))) {
                Ok(found) => return Ok(found),
                Err(error) => note(error),
            }
        }
        for (moment, range) in self.mapper.iter() {
            for tid in [moment.tid, Tid(moment.pid.0)] {
                let live = root::open_mapped(tid, range.start, range.end).map_err(&mut note);
                if let Some(file) = live.ok().filter(|file| self.is_inode(file)) {
                    return Ok((file, home.take()));
                }
            }
        }
        Err(shortage.unwrap_or_else(|| io::ErrorKind::NotFound.into()))
    }

    /// Overlayfs may use the high bits of an inode number for the layer.
    fn is_inode(&self, file: &File) -> bool {
        file.metadata().is_ok_and(|meta| meta.ino() as u32 == self.id.inode as u32)
    }

    /// A file that changed after it was mapped may be another one under a reused inode number.
    fn open_in(&self, root: &Root) -> io::Result<File> {
        let path = Some(&self.id.path).filter(|path| path.is_absolute());
        let file = root.open(path.ok_or(io::ErrorKind::NotFound)?)?;
        let meta = file.metadata()?;
        let has_numbers = |device| {
            self.is_inode(&file)
                && (root::device_numbers(&meta) == device || root::has_virtual_device(&file))
        };
        let is_same = self.id.device.is_none_or(has_numbers)
            && self.mapped_at.is_none_or(|mapped_at| Stamp::of(&meta).changed_at <= mapped_at);
        if is_same { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn load(&self, others: &[Tid], cache: &Cache) -> Found {
        let load = || {
            let (file, home) = self.open(others)?;
            let root = home.as_ref().and_then(|home| home.identity().ok());
            let stamp = Stamp::of(&file.metadata()?);
            let cache = || cache.0.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(loaded) = cache().get(&stamp).and_then(Weak::upgrade) {
                return Ok(Found { content: Content::Elf(loaded), root });
            }
            let content = Content::read(&file, &self.id.path, &Places::of_target(home));
            let mut cache = cache();
            cache.retain(|_, loaded| loaded.strong_count() > 0);
            if let Content::Elf(loaded) = &content {
                cache.insert(stamp, Arc::downgrade(loaded));
            }
            io::Result::Ok(Found { content, root })
        };
        load().unwrap_or_else(|error| {
            let why = if is_out_of_files(&error) {
                LossKind::TooManyFiles
            } else {
                LossKind::UnreadableFile
            };
            Found { content: Content::Unread(why), root: None }
        })
    }
}
