//! A program or library: finding the very file that was mapped, and what was read from it.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use object::ReadCache;
use xprof_core::{LossKind, Nanos, Tid};
use xprof_host::root::{self, Root};
use xprof_host::{machine, patience};

use crate::budgeted::Budgeted;
use crate::elf::Image;
use crate::mappings::{FileId, Mapping};
use crate::names::debug_file::Places;
use crate::names::module_names::ModuleNames;
use crate::unwind::{Row, Rule, Table};

/// Larger programs and debug files are not read.
pub const LARGEST_FILE: u64 = 8 << 30;
/// Of its headers, symbols and unwind data together.
pub const LARGEST_IMAGE: u64 = 512 << 20;

pub enum Bytes {
    /// With its size and modification time when it was read.
    File(File, (u64, i64, i64)),
    Memory(Vec<u8>),
}

fn stamp(meta: &Metadata) -> (u64, i64, i64) {
    (meta.len(), meta.mtime(), meta.mtime_nsec())
}

impl Bytes {
    /// The file, unless it has been written to since it was read.
    pub fn unchanged_file(&self) -> Option<&File> {
        let Self::File(file, then) = self else { return None };
        file.metadata().is_ok_and(|now| stamp(&now) == *then).then_some(file)
    }

    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        if let Self::Memory(bytes) = self {
            return bytes.get(offset as usize..)?.get(..length).map(<[u8]>::to_vec);
        }
        let mut bytes = vec![0; length];
        self.unchanged_file()?.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }
}

pub struct Loaded {
    pub image: Image,
    pub table: Table,
    pub bytes: Bytes,
}

impl Loaded {
    /// The code at these addresses.
    pub fn code(&self, range: &Range<u64>) -> Option<Vec<u8>> {
        const LARGEST_FUNCTION: u64 = 16 << 20;
        let length =
            range.end.checked_sub(range.start).filter(|&length| length <= LARGEST_FUNCTION)?;
        self.bytes.read(self.image.offset_of(range.start)?, length as usize)
    }
}

pub enum Content {
    Elf(Box<Loaded>),
    /// Some other file: a JIT may keep its code in one.
    NotElf,
    Unreadable,
}

impl Content {
    fn new(image: Option<Image>, bytes: Bytes) -> Self {
        let loaded =
            |image| Self::Elf(Box::new(Loaded { table: Table::new(&image), image, bytes }));
        image.map_or(Self::Unreadable, loaded)
    }

    pub fn loaded(&self) -> Option<&Loaded> {
        let Self::Elf(loaded) = self else { return None };
        Some(loaded)
    }

    pub fn read(file: File) -> io::Result<Self> {
        let mut magic = [0; 4];
        if file.read_exact_at(&mut magic, 0).is_err() || magic != object::elf::ELFMAG {
            return Ok(Self::NotElf);
        }
        let stamp = stamp(&file.metadata()?);
        Ok(Self::new(read_image(&file), Bytes::File(file, stamp)))
    }
}

pub fn read_image(file: &File) -> Option<Image> {
    file.metadata().ok().filter(|meta| meta.len() <= LARGEST_FILE)?;
    Image::read(Budgeted::new(&ReadCache::new(file), &Cell::new(LARGEST_IMAGE)))
}

pub struct Module {
    pub path: PathBuf,
    pub places: Places,
    pub content: Content,
    /// Kept only if they will be needed again.
    pub names: Option<ModuleNames>,
    rows: HashMap<u64, Rc<Row>>,
}

impl Module {
    pub fn new(path: PathBuf, places: Places, content: Content) -> Self {
        Self { path, places, content, names: None, rows: HashMap::new() }
    }

    /// Stands in the place of one that is no longer needed.
    pub fn vacant() -> Self {
        Self::new(PathBuf::new(), Places::default(), Content::Unreadable)
    }

    pub fn vdso(places: Places) -> Self {
        let bytes = machine::vdso_image().unwrap_or_default();
        let content = Content::new(Image::read(&bytes[..]), Bytes::Memory(bytes));
        Self::new("[vdso]".into(), places, content)
    }

    /// Through the live mapping if possible, which works for deleted files too; else by its path in
    /// the process's root; and else, for a process that has gone, in any of the `others`.
    pub fn open(
        id: &FileId,
        mapping: &Mapping,
        tid: Tid,
        mut places: Places,
        others: Vec<Arc<Root>>,
    ) -> Self {
        let (wanted, home, (start, end)) =
            (id.clone(), places.home.clone(), (mapping.start, mapping.end));
        let mapped_at = (mapping.since > Nanos::ZERO).then(|| machine::unix_time(mapping.since));
        let found = patience::within(patience::LONG, move || {
            let live =
                root::open_mapped(tid, start, end).ok().filter(|file| is_inode(file, &wanted));
            let by_path = |root: Arc<Root>| {
                let file = root.open(&wanted.path).ok()?;
                is_same_file(&file, &wanted, mapped_at).then_some((file, Some(root)))
            };
            // After a chroot, the path is still that of the root outside.
            let (file, root) =
                match (live, home.clone().into_iter().chain(others).find_map(by_path)) {
                    (Some(file), found) => (file, found.map_or(home, |found| found.1)),
                    (None, found) => found.ok_or(io::ErrorKind::NotFound)?,
                };
            Ok((Content::read(file)?, root))
        });
        let content;
        (content, places.home) = found.unwrap_or((Content::Unreadable, None));
        Self::new(id.path.clone(), places, content)
    }

    /// Whatever file has this path now.
    pub fn at_path(path: PathBuf, places: Places) -> Self {
        let (wanted, root) = (path.clone(), places.home.clone());
        let read = move || Content::read(root.ok_or(io::ErrorKind::NotFound)?.open(&wanted)?);
        Self::new(
            path,
            places,
            patience::within(patience::LONG, read).unwrap_or(Content::Unreadable),
        )
    }

    /// Whether this can stand for a new mapping of the same inode.
    pub fn is_current(&self) -> bool {
        match &self.content {
            Content::Elf(loaded) => loaded.bytes.unchanged_file().is_some(),
            Content::NotElf => true,
            Content::Unreadable => false,
        }
    }

    /// The unwind rule for the instruction at `offset`.
    pub fn row(&mut self, offset: u64) -> Rc<Row> {
        let find = || {
            let Content::Elf(loaded) = &self.content else {
                return Row::single(Rule::Broken(LossKind::UnreadableFile));
            };
            let Some(address) = loaded.image.address_of(offset) else {
                return Row::single(Rule::Broken(LossKind::NoUnwindRule));
            };
            let code =
                |from: i64, length| loaded.bytes.read(offset.checked_add_signed(from)?, length);
            loaded.table.row(&loaded.image, address, &code)
        };
        self.rows.entry(offset).or_insert_with(|| Rc::new(find())).clone()
    }
}

/// Overlayfs may use the high bits of an inode number for the layer.
fn is_inode(file: &File, id: &FileId) -> bool {
    file.metadata().is_ok_and(|meta| meta.ino() as u32 == id.inode as u32)
}

/// A file that changed after it was mapped may be another one under a reused inode number.
fn is_same_file(file: &File, id: &FileId, mapped_at: Option<Nanos>) -> bool {
    let Ok(meta) = file.metadata() else { return false };
    let changed_at = Nanos((meta.ctime() as u64).saturating_mul(1_000_000_000));
    let changed_at = changed_at + Nanos(meta.ctime_nsec() as u64);
    let has_numbers = |device| {
        is_inode(file, id)
            && (root::device_numbers(&meta) == device || root::has_virtual_device(file))
    };
    id.path.is_absolute()
        && id.device.is_none_or(has_numbers)
        && mapped_at.is_none_or(|mapped_at| changed_at <= mapped_at)
}
