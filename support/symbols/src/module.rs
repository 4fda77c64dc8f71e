//! A program or library, as far as it has been read into memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use object::{ReadCache, ReadRef};
use xprof_core::{Frame, LossKind};
use xprof_host::machine;
use xprof_runtimes::python::Native;
use xprof_waits::locks::Vocabulary;

use crate::Location;
use crate::allowance::Claim;
use crate::elf::{Image, Purpose};
use crate::files::{Excerpts, Extent, Origin, Stamp};
use crate::names::debug_file::Places;
use crate::names::debug_info::DebugInfo;
use crate::names::perf_map::PerfMapFile;
use crate::unwind::{Row, Rule, Table};

/// Larger programs and debug files are not read.
const LARGEST_FILE: u64 = 8 << 30;

pub struct Loaded {
    pub image: Image,
    pub table: Table,
    excerpts: Excerpts,
    pub stamp: Stamp,
    /// What was read at once, since it may go with the target.
    pub debug: Option<Arc<DebugInfo>>,
    pub claim: Claim,
}

impl Loaded {
    fn of<'a>(
        data: impl ReadRef<'a>,
        extent: Extent,
        read: &dyn Fn(u64, &mut [u8]) -> bool,
    ) -> Result<Self, LossKind> {
        let claim = Claim::default();
        let length =
            data.len().ok().filter(|&it| it <= LARGEST_FILE).ok_or(LossKind::FileTooLarge)?;
        let image = Image::read(data, Purpose::Unwinding, &claim);
        let lacks_rules = image.as_ref().is_none_or(|image| image.frame_bytes() == 0);
        // The entries of its unwind data are listed, which takes no more than the data twice.
        let lists = 2 * image.as_ref().map_or(0, |image| image.frame_bytes() as u64);
        if lacks_rules && claim.was_refused() || !claim.grow(lists) {
            return Err(LossKind::FileTooLarge);
        }
        let image = image.ok_or(LossKind::UnreadableFile)?;
        let mut table = Table::new(&image);
        let excerpts = Excerpts::read(&image, &table.undescribed, extent, length, read, &claim);
        table.derive(&image, &excerpts);
        claim.shrink_to(image.bytes() + table.bytes() + excerpts.bytes());
        Ok(Self { image, table, excerpts, stamp: Stamp::default(), debug: None, claim })
    }

    /// Its symbols still have all their aliases.
    pub fn read(file: &File, extent: Extent) -> Result<Self, LossKind> {
        let stamp = Stamp::of(&file.metadata().map_err(|_| LossKind::UnreadableFile)?);
        let read = |offset, bytes: &mut [u8]| file.read_exact_at(bytes, offset).is_ok();
        Ok(Self { stamp, ..Self::of(&ReadCache::new(file), extent, &read)? })
    }

    /// The code at these addresses.
    pub fn code(&self, range: &Range<u64>) -> Option<&[u8]> {
        const LARGEST_FUNCTION: u64 = 16 << 20;
        let length =
            range.end.checked_sub(range.start).filter(|&length| length <= LARGEST_FUNCTION)?;
        self.excerpts.get(self.image.offset_of(range.start)?, length as usize)
    }

    /// Reads code around an offset of the file.
    pub fn code_around<'a>(&'a self, offset: u64) -> impl Fn(i64, usize) -> Option<&'a [u8]> {
        move |from, length| self.excerpts.get(offset.checked_add_signed(from)?, length)
    }
}

#[derive(Clone)]
pub enum Content {
    Elf(Arc<Loaded>),
    /// Some other file: a JIT may keep its code in one.
    NotElf,
    Unread(LossKind),
}

impl Content {
    pub fn loaded(&self) -> Option<&Loaded> {
        let Self::Elf(loaded) = self else { return None };
        Some(loaded)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Elf(one), Self::Elf(two)) => Arc::ptr_eq(one, two),
            (Self::Unread(one), Self::Unread(two)) => one == two,
            (one, two) => matches!((one, two), (Self::NotElf, Self::NotElf)),
        }
    }

    /// Also reads the debug information that the file holds or that `places` have.
    pub fn read(file: &File, path: &Path, places: &Places) -> Self {
        static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(Vocabulary::default);
        let mut magic = [0; 4];
        if file.read_exact_at(&mut magic, 0).is_err() || magic != object::elf::ELFMAG {
            return Self::NotElf;
        }
        // `Jumps` disassembles the lock functions of such a library.
        let has_locks =
            VOCABULARY.is_library(&path.file_name().unwrap_or_default().to_string_lossy());
        let loaded = Loaded::read(file, if has_locks { Extent::All } else { Extent::ForUnwinding });
        loaded.map_or_else(Self::Unread, |mut loaded| {
            // A C library gives its functions many names, and is never linked so that functions are folded.
            loaded.image.symbols.choose_names(!has_locks);
            loaded.debug = DebugInfo::read_early(file, path, &loaded.image, places).map(Arc::new);
            Self::Elf(Arc::new(loaded))
        })
    }

    pub fn vdso() -> Self {
        let bytes = machine::vdso_image().unwrap_or_default();
        let read = |offset, to: &mut [u8]| {
            let part = (&bytes[..]).read_bytes_at(offset, to.len() as u64);
            part.map(|part| to.copy_from_slice(part)).is_ok()
        };
        Loaded::of(&bytes[..], Extent::All, &read).map_or_else(Self::Unread, |mut loaded| {
            loaded.image.symbols.choose_names(false);
            Self::Elf(Arc::new(loaded))
        })
    }
}

/// The file's headers, symbols and unwind data, with the claim for their memory.
pub fn read_image(file: &File) -> Option<(Image, Claim)> {
    file.metadata().ok().filter(|meta| meta.len() <= LARGEST_FILE)?;
    let claim = Claim::default();
    let image = Image::read(&ReadCache::new(file), Purpose::Naming, &claim)?;
    claim.shrink_to(image.bytes());
    Some((image, claim))
}

#[derive(Clone)]
pub struct Module {
    pub path: PathBuf,
    pub content: Content,
    /// Where it was last found, for debug information that was too large to read then.
    pub origin: Option<Origin>,
}

impl Module {
    /// The unwind rule for the instruction at `offset`.
    pub fn row(&self, offset: u64) -> Row {
        let loaded = match &self.content {
            Content::Elf(loaded) => loaded,
            &Content::Unread(why) => return Row::single(Rule::Broken(why)),
            Content::NotElf => return Row::single(Rule::Broken(LossKind::UnreadableFile)),
        };
        let Some(address) = loaded.image.address_of(offset) else {
            return Row::single(Rule::Broken(LossKind::NoUnwindRule));
        };
        loaded.table.row(&loaded.image, address, &loaded.code_around(offset))
    }
}

/// What the numbers in locations stand for. A clone is cheap, and can be named on another thread.
#[derive(Clone, Default)]
pub struct Modules {
    pub(crate) files: HashMap<u32, Module>,
    pub(crate) perf_maps: HashMap<u32, PerfMapFile>,
    pub(crate) named_frames: HashMap<u32, Arc<Frame>>,
}

impl Modules {
    pub(crate) fn loaded_at(&self, location: Location) -> Option<(&Module, &Loaded, u64)> {
        let Location::File { module, offset } = location else { return None };
        let module = self.files.get(&module)?;
        Some((module, module.content.loaded()?, offset))
    }

    /// Whether a walk leaves this place of a file by the frame pointer, for want of anything better. If the code
    /// keeps none, that skips callers.
    pub fn is_left_by_guess(&self, location: Location) -> bool {
        self.loaded_at(location).is_some_and(|(module, loaded, offset)| {
            loaded.image.address_of(offset).and_then(|at| loaded.table.gap_around(at)).is_some()
                && module.row(offset).rule == Rule::FramePointer
        })
    }

    /// The frame, as far as its location tells what Python's merge asks.
    pub fn native(&self, location: Location) -> Native<'_> {
        let in_interpreter = self.loaded_at(location).filter(|(_, Loaded { image, .. }, _)| {
            image.runtime.as_ref().is_some_and(|it| it.has_instances())
        });
        let Some((module, Loaded { image, .. }, offset)) = in_interpreter else {
            return Native {
                is_generated: matches!(location, Location::Jit { .. }),
                ..Native::default()
            };
        };
        let symbol = image.address_of(offset).and_then(|at| image.symbols.covering(at));
        Native {
            interpreter: Some(
                module.path.file_name().and_then(|it| it.to_str()).unwrap_or_default(),
            ),
            symbol: symbol.unwrap_or_default(),
            ..Native::default()
        }
    }

    /// Whether this is Go's code, which keeps frame pointers although its rules do not use them.
    pub fn is_runtimes(&self, location: Location) -> bool {
        self.loaded_at(location).is_some_and(|(_, Loaded { image, .. }, offset)| {
            image.address_of(offset).and_then(|at| image.runtime_at(at)).is_some()
        })
    }
}
