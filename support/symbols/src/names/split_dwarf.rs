//! Split DWARF: a program that was built with `-gsplit-dwarf` leaves its inlined calls in `.dwo` files, or in one
//! `.dwp` file beside it. Both are looked for in the root of its process.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use gimli::Reader;
use xprof_host::patience;
use xprof_host::root::Root;

use super::dwarf::{Bytes, Raw, SectionReader, read_sections};
use crate::Moment;
use crate::allowance::Claim;
use crate::files::root_of;

pub struct SplitFiles {
    module: PathBuf,
    /// A thread that has mapped the module.
    mapper: Option<Moment>,
    package: OnceCell<Option<gimli::DwarfPackage<Bytes>>>,
    claim: Arc<Claim>,
}

fn path_of(bytes: &Option<Bytes>) -> Option<PathBuf> {
    Some(OsStr::from_bytes(&bytes.as_ref()?.to_slice().ok()?).into())
}

impl SplitFiles {
    pub fn new(module: &Path, mapper: Option<Moment>) -> Self {
        Self { module: module.into(), mapper, package: OnceCell::new(), claim: Arc::default() }
    }

    /// Reads the file at `path` with `load`, which is given its sections.
    fn read<T: Send + 'static>(
        &self,
        path: PathBuf,
        load: fn(SectionReader<'_>) -> Option<T>,
    ) -> Option<T> {
        let (mapper, claim) = (self.mapper, self.claim.clone());
        let read = move || {
            let root = mapper.map_or_else(Root::own, |it| root_of(it).or_else(|_| Root::own()))?;
            Ok(read_sections(
                &root.open(&path)?,
                gimli::SectionId::dwo_name,
                (false, u64::MAX),
                &claim,
                |it, _| load(it),
            ))
        };
        patience::within(patience::LONG, read).ok()?.ok()?
    }

    /// Only a file with the unit's id is taken.
    pub fn unit(&self, wanted: SplitDwarfLoad<Bytes>) -> Option<Arc<Raw>> {
        let read_package = || {
            self.read(self.module.with_added_extension("dwp"), |sections| {
                // A package has no such section.
                let empty = sections(gimli::SectionId::DebugAranges);
                gimli::DwarfPackage::load(|id| Ok::<_, gimli::Error>(sections(id)), empty).ok()
            })
        };
        let packaged = self.package.get_or_init(read_package).as_ref();
        let packaged = packaged.and_then(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let own_file = |path| {
            let mut raw =
                self.read(path, |sections| Raw::load(|id| Ok::<_, ()>(sections(id))).ok())?;
            raw.make_dwo(&wanted.parent);
            let id = raw.unit(raw.units().next().ok()??).ok()?.dwo_id;
            (id == Some(wanted.dwo_id)).then_some(raw)
        };
        let name = path_of(&wanted.path)?;
        let as_built = path_of(&wanted.comp_dir).unwrap_or_default().join(&name);
        let beside = name.file_name().map(|name| self.module.with_file_name(name));
        packaged.or_else(|| [as_built].into_iter().chain(beside).find_map(own_file)).map(Arc::new)
    }
}
