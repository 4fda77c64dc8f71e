//! Files that appear whole or not at all, and belong to the user behind sudo.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xprof_host::signals::{self, RemovedOnDeath};
use xprof_host::user;

use super::folder::{Folder, is_trusted};

const BUFFER_BYTES: usize = 64 << 10;

/// Who may read a new file, less the umask.
#[derive(Clone, Copy)]
pub enum Readers {
    /// For what a trace has found, which tells of other users' processes.
    Owner = 0o600,
    Anyone = 0o666,
}

/// How a file is to be written.
#[derive(Clone, Copy)]
pub struct Manner {
    pub readers: Readers,
    /// Its predecessor is kept as `.old`.
    pub keeps_old: bool,
}

/// The file goes unless it is put in place, even if a signal ends xprof.
struct Temporary {
    file: NamedTempFile,
    _on_death: Option<RemovedOnDeath>,
}

fn is_systems_own(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.starts_with("/proc/self/fd")
        || path.parent() == Some(Path::new("/dev"))
}

fn is_device_or_pipe(meta: &Metadata) -> bool {
    meta.file_type().is_char_device() || meta.file_type().is_fifo() && is_trusted(meta)
}

/// A device or a pipe, such as /dev/null or the shell's `>(...)`, which must not be replaced.
/// Outside /dev a symbolic link is never followed.
pub fn is_stream(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|meta| is_device_or_pipe(&meta) || meta.is_symlink() && is_systems_own(path))
}

pub fn open_stream(path: &Path) -> io::Result<File> {
    if is_systems_own(path) {
        return OpenOptions::new().append(true).open(path);
    }
    // It may have been replaced since it was looked at.
    let file = OpenOptions::new().append(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    is_device_or_pipe(&file.metadata()?)
        .then_some(file)
        .ok_or_else(|| io::Error::other("it was replaced"))
}

/// The folder, and the file's path by way of it.
fn place_of(path: &Path) -> io::Result<(Folder, PathBuf)> {
    let is_folder = fs::symlink_metadata(path).is_ok_and(|meta| meta.is_dir())
        || path.to_string_lossy().ends_with('/');
    let name = path.file_name().filter(|_| !is_folder).ok_or(io::ErrorKind::IsADirectory)?;
    let folder = Folder::open(path.parent().unwrap_or(Path::new("")))?;
    let path = folder.path.join(name);
    Ok((folder, path))
}

fn temporary_in(folder: &Folder, mode: u32) -> io::Result<Temporary> {
    let mut on_death = None;
    let mut cause = None;
    let create = |path: &Path| {
        drop(on_death.take());
        on_death = Some(RemovedOnDeath::new(path));
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
        file.inspect_err(|error| cause = error.raw_os_error())
    };
    let made = tempfile::Builder::new().prefix(".xprof").make_in(&folder.path, create);
    // The temporary name in tempfile's message would only puzzle the user.
    let file = made.map_err(|error| cause.map_or(error, io::Error::from_raw_os_error))?;
    Ok(Temporary { file, _on_death: on_death })
}

/// Nobody may read a file who could not read the one that it replaces. The new file may get another group.
fn mode_for(path: &Path, readers: Readers) -> u32 {
    let Some(old) = fs::symlink_metadata(path).ok().filter(Metadata::is_file) else {
        return readers as u32;
    };
    let others = old.mode() & 0o007;
    let group =
        old.mode() & if old.gid() == user::group_of_new_files() { 0o070 } else { others << 3 };
    readers as u32 & (old.mode() & 0o700 | group | others)
}

pub fn check(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        _ if is_stream(path) => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        Ok(meta) if meta.file_type().is_block_device() || meta.file_type().is_socket() => {
            Err(io::Error::other("it is a disk or a socket"))
        }
        _ => {
            let (folder, _) = place_of(path)?;
            temporary_in(&folder, Readers::Owner as u32)?.file.as_file().write_all(&[0])
        }
    }
}

pub fn fill(
    file: impl Write,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    content(&mut out)?;
    out.flush()
}

/// Some file systems have no owners; the file is then as readable as any there.
fn hand_over(file: &File) {
    if let Some(invoker) = user::invoker() {
        let _ = fchown(file, Some(invoker.uid), Some(invoker.gid));
    }
}

pub fn write(
    path: &Path,
    manner: Manner,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    signals::without_quitting(|| {
        let (folder, path) = &place_of(path)?;
        let Temporary { file, _on_death } = temporary_in(folder, mode_for(path, manner.readers))?;
        fill(file.as_file(), content)?;
        hand_over(file.as_file());
        if manner.keeps_old && fs::symlink_metadata(path).is_ok() {
            fs::rename(path, path.with_added_extension("old"))?;
        }
        file.persist(path).map(drop).map_err(|failed| failed.error)
    })
}

pub fn remove(path: &Path) -> io::Result<()> {
    let (_folder, path) = place_of(path)?;
    fs::remove_file(path)
}

/// Saves a recording under a new name, in the first of a few folders that takes it.
pub fn rescue(content: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<PathBuf> {
    let save_in = |folder: PathBuf| {
        let temporary =
            tempfile::Builder::new().prefix("xprof-").suffix(".json").tempfile_in(folder)?;
        fill(temporary.as_file(), &content)?;
        hand_over(temporary.as_file());
        Ok(temporary.keep()?.1)
    };
    signals::without_quitting(|| {
        save_in(std::env::temp_dir()).or_else(|_: io::Error| save_in("/dev/shm".into()))
    })
}
