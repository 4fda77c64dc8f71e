//! Finds a module's separate debug file where gdb would, and makes sure that it belongs.
//!
//! The module's owner chose its links. They may lead anywhere in the process's own root, but in
//! xprof's only to the folders that hold debug files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use xprof_host::patience;
use xprof_host::root::Root;

use crate::allowance::Claim;
use crate::elf::Image;
use crate::module::read_image;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub file: File,
    pub path: PathBuf,
    pub image: Image,
    pub claim: Claim,
}

impl DebugFile {
    /// None unless the file has that build id.
    #[cfg(target_os = "linux")]
    pub fn read(file: File, path: &Path, build_id: &[u8]) -> Option<Self> {
        let (image, claim) = read_image(&file)?;
        (image.build_id.as_deref() == Some(build_id)).then(|| Self {
            file,
            path: path.into(),
            image,
            claim,
        })
    }
}

/// Where a module's debug files may be. It holds roots open, so it must not be kept.
#[derive(Clone, Default)]
pub struct Places {
    /// The root that the module was found in.
    home: Option<Arc<Root>>,
    /// That is another root than xprof's.
    pub is_foreign: bool,
    /// xprof's root, if its folders of debug files are to be searched.
    own: Option<Arc<Root>>,
    /// Absolute paths in that, from `--debug-dir`.
    folders: Vec<PathBuf>,
}

/// What tells the right file.
#[derive(Clone)]
enum Proof {
    BuildId(Vec<u8>),
    Checksum(u32),
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(format!(".build-id/{}/{}.debug", hex(first), hex(rest)).into())
}

/// Without `..`, and without the root, so that it can be put below a folder.
fn below(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => _ = plain.pop(),
            _ => {}
        }
        plain
    })
}

impl Places {
    /// Those that may go with the target: beside the module, and in a container's own folder of debug files.
    pub fn of_target(home: Option<Root>) -> Self {
        let identity = |root: &Root| root.identity().ok();
        let is_foreign = home
            .as_ref()
            .is_some_and(|it| identity(it) != Root::own().ok().as_ref().and_then(identity));
        Self { home: home.map(Arc::new), is_foreign, ..Self::default() }
    }

    pub fn all(home: Option<Root>, folders: &[PathBuf]) -> Self {
        Self {
            own: Root::own().ok().map(Arc::new),
            folders: folders.into(),
            ..Self::of_target(home)
        }
    }

    pub fn find(&self, module: &Path, image: &Image) -> Option<DebugFile> {
        let link = image.debug_link.as_ref();
        let name = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name());
        let proof = image.build_id.clone().map(Proof::BuildId);
        let proof = proof.or(link.map(|&(_, checksum)| Proof::Checksum(checksum)))?;
        let mut beside = Vec::new();
        let mut inside = Vec::from_iter(image.build_id.as_deref().and_then(by_build_id));
        if let Some((name, folder)) = name.zip(module.parent()) {
            beside.extend([folder.join(name), folder.join(".debug").join(name)]);
            inside.extend([below(folder).join(name), name.into()]);
        }
        beside.retain(|path| path != module);
        inside.extend(usual_names(module));
        self.first_match(beside, &inside, proof)
    }

    /// For a module of which only a recording is left.
    #[cfg(target_os = "linux")]
    pub fn find_by_build_id(&self, module: &Path, build_id: &[u8]) -> Option<DebugFile> {
        let inside: Vec<_> = by_build_id(build_id).into_iter().chain(usual_names(module)).collect();
        self.first_match(Vec::new(), &inside, Proof::BuildId(build_id.into()))
    }

    /// The file into which dwz has moved what several debug files share.
    pub fn find_shared(&self, from: &Path, link: &[u8], build_id: &[u8]) -> Option<DebugFile> {
        let named = Path::new("/").join(below(&from.parent()?.join(OsStr::from_bytes(link))));
        let folders = self.folders.iter().map(PathBuf::as_path).chain([Path::new(DEBUG_FOLDER)]);
        let inside = folders.filter_map(|folder| Some(named.strip_prefix(folder).ok()?.into()));
        let inside: Vec<PathBuf> = inside.chain(by_build_id(build_id)).collect();
        self.first_match(vec![named], &inside, Proof::BuildId(build_id.into()))
    }

    /// `at_home` are paths in the module's root; `inside` are paths in any folder of debug files.
    fn first_match(
        &self,
        at_home: Vec<PathBuf>,
        inside: &[PathBuf],
        proof: Proof,
    ) -> Option<DebugFile> {
        let under = |folder: PathBuf| inside.iter().map(move |path| folder.join(path));
        // One may be an unpacked package.
        let given =
            self.folders.iter().flat_map(|it| [it.clone(), it.join(below(DEBUG_FOLDER.as_ref()))]);
        let in_container = under(DEBUG_FOLDER.into()).filter(|_| self.is_foreign);
        let searches = [
            (self.home.clone(), in_container.chain(at_home).collect::<Vec<_>>()),
            (self.own.clone(), given.chain([DEBUG_FOLDER.into()]).flat_map(under).collect()),
        ];
        let try_path = move |root: &Root, path: PathBuf| {
            let file = root.open(&path).ok()?;
            let (image, claim) = read_image(&file)?;
            let belongs = match &proof {
                Proof::BuildId(id) => image.build_id.as_ref() == Some(id),
                Proof::Checksum(sum) => crc(&file) == Some(*sum),
            };
            // A stripped copy has the same build id.
            (belongs && image.is_unstripped).then_some(DebugFile { file, path, image, claim })
        };
        let search = move || {
            Ok(searches.into_iter().find_map(|(root, paths)| {
                let root = root?;
                paths.into_iter().find_map(|path| try_path(&root, path))
            }))
        };
        patience::within(patience::LONG, search).ok()?
    }
}

/// What people call a debug file, or the program before it was stripped.
fn usual_names(module: &Path) -> Vec<PathBuf> {
    let stems = [below(module)].into_iter().chain(module.file_name().map(Into::into));
    stems.flat_map(|stem| [stem.with_added_extension("debug"), stem]).collect()
}

fn crc(mut file: &File) -> Option<u32> {
    file.rewind().ok()?;
    let (mut reader, mut sum) = (BufReader::new(file), crc32fast::Hasher::new());
    loop {
        let chunk = reader.fill_buf().ok()?;
        if chunk.is_empty() {
            return Some(sum.finalize());
        }
        sum.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out_of_its_folder() {
        for (path, expected) in
            [("/usr/bin/a", "usr/bin/a"), ("/a/../../../etc/b", "etc/b"), ("..", "")]
        {
            assert_eq!(below(path.as_ref()), Path::new(expected));
        }
    }
}
