//! Finds a module's separate debug file where gdb would, and makes sure that it belongs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xprof_host::patience;
use xprof_host::root::Root;

use crate::elf::Image;
use crate::module::read_image;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub file: File,
    pub path: PathBuf,
    pub image: Image,
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(format!("{DEBUG_FOLDER}/.build-id/{}/{}.debug", hex(first), hex(rest)).into())
}

pub fn find(module_path: &Path, image: &Image, roots: &[Arc<Root>]) -> Option<DebugFile> {
    let mut paths: Vec<PathBuf> =
        image.build_id.as_deref().and_then(by_build_id).into_iter().collect();
    if let (Some((name, _)), Some(folder)) = (&image.debug_link, module_path.parent()) {
        let name = OsStr::from_bytes(name);
        let mirrored = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        paths.extend([folder.join(name), folder.join(".debug").join(name), mirrored.join(name)]);
    }
    paths.retain(|path| path != module_path);
    first_match(paths, image.build_id.clone(), image.debug_link.as_ref().map(|link| link.1), roots)
}

/// The file into which dwz has moved what several debug files share.
pub fn find_shared(
    from: &Path,
    link: &[u8],
    build_id: &[u8],
    roots: &[Arc<Root>],
) -> Option<DebugFile> {
    let named = from.parent().map(|folder| folder.join(OsStr::from_bytes(link)));
    let paths = named.into_iter().chain(by_build_id(build_id)).collect();
    first_match(paths, Some(build_id.to_vec()), None, roots)
}

fn first_match(
    paths: Vec<PathBuf>,
    build_id: Option<Vec<u8>>,
    checksum: Option<u32>,
    roots: &[Arc<Root>],
) -> Option<DebugFile> {
    let roots = roots.to_vec();
    let search = move || {
        let try_path = |root: &Root, path: &PathBuf| {
            let file = root.open(path).ok()?;
            let image = read_image(&file)?;
            let belongs = match build_id {
                Some(_) => image.build_id == build_id,
                None => checksum.is_some() && crc(&file) == checksum,
            };
            belongs.then(|| DebugFile { file, path: path.clone(), image })
        };
        Ok(roots.iter().find_map(|root| paths.iter().find_map(|path| try_path(root, path))))
    };
    patience::within(patience::LONG, search).ok()?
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
