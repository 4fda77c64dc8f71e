//! Fetches debug files by build id. The cache and the variables are those of elfutils' client.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::NamedTempFile;
use xprof_host::user;

use crate::transfer::{Request, Transfer};

/// For a server's first answer, and for all downloads of one report. A server may have to unpack a large package.
const USUAL_TIMEOUT: Duration = Duration::from_secs(90);
const USUAL_MAXTIME: Duration = Duration::from_secs(300);
/// An empty file in the cache says that no server had it for this long, and so long a failed server rests.
const MISS_LASTS: Duration = Duration::from_secs(600);
const LARGEST_FILE: u64 = 8 << 30;
const TICK: Duration = Duration::from_millis(100);

pub trait Watcher {
    /// Says how a download is getting on. False gives it up.
    fn progress(&mut self, module: &str, bytes: u64, of: Option<u64>) -> bool;
}

/// A debug file that is asked for.
pub struct Wanted<'a, T> {
    /// In hex.
    pub build_id: &'a str,
    /// For messages.
    pub module: &'a str,
    /// Reads a file from the given path. None if it is not the right one.
    pub read: &'a dyn Fn(File, &Path) -> Option<T>,
}

struct Server {
    url: String,
    /// `ima:enforcing` is in force for it.
    needs_signature: bool,
    /// When it failed, if it is left alone for that.
    failed: Option<Instant>,
}

pub struct Debuginfod {
    servers: Vec<Server>,
    cache: Option<PathBuf>,
    timeout: Duration,
    maxtime: Duration,
    maxsize: u64,
    round_began: Instant,
}

/// Zero stands for no limit.
fn limit(name: &str) -> Option<u64> {
    let number: u64 = env::var(name).ok()?.trim().parse().ok()?;
    Some(if number == 0 { u64::MAX } else { number })
}

/// `sudo -E` keeps another user's folders in the environment, and root must not write through those.
fn cache() -> Option<PathBuf> {
    let set = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let named = set("DEBUGINFOD_CACHE_PATH")
        .or(set("XDG_CACHE_HOME").map(|it| it.join("debuginfod_client")));
    let usual = user::own_home().map(|home| home.join(".cache/debuginfod_client"));
    let is_own = |folder: &Path| {
        let mut existing = folder.ancestors().filter_map(|it| fs::symlink_metadata(it).ok());
        existing.all(|meta| [0, user::own_uid()].contains(&meta.uid()))
    };
    let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok();
    let folders = named.into_iter().chain(usual).filter_map(|it| std::path::absolute(it).ok());
    folders.into_iter().find(|folder| is_own(folder) && make(folder) && is_own(folder))
}

/// The lines of the form `Name: value` in the file that DEBUGINFOD_HEADERS_FILE names.
fn headers() -> io::Result<Vec<(String, String)>> {
    let Some(path) = env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|it| !it.is_empty()) else {
        return Ok(Vec::new());
    };
    let text = fs::read_to_string(path).map_err(|error| {
        io::Error::other(format!("DEBUGINFOD_HEADERS_FILE cannot be read: {error}"))
    })?;
    let lines = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once(':'));
    Ok(lines.map(|(name, value)| (name.trim().into(), value.trim().into())).collect())
}

/// A URL may hold a password, which must not reach a recording.
fn shown(server: &str) -> &str {
    let rest = server.split_once("://").map_or(server, |it| it.1);
    let authority = rest.split('/').next().unwrap_or(rest);
    authority.rsplit('@').next().filter(|host| !host.is_empty()).unwrap_or(rest)
}

impl Debuginfod {
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let (mut servers, mut needs_signature) = (Vec::new(), false);
        for word in urls.split_whitespace() {
            match word.strip_prefix("ima:") {
                Some(policy) => needs_signature = policy != "ignore",
                None => servers.push(Server {
                    url: word.trim_end_matches('/').into(),
                    needs_signature,
                    failed: None,
                }),
            }
        }
        let seconds =
            |name, usual| limit(name).map_or(usual, |it| Duration::from_secs(it.min(1 << 30)));
        (!servers.is_empty()).then(|| Self {
            servers,
            cache: cache(),
            timeout: seconds("DEBUGINFOD_TIMEOUT", USUAL_TIMEOUT),
            maxtime: seconds("DEBUGINFOD_MAXTIME", USUAL_MAXTIME),
            maxsize: limit("DEBUGINFOD_MAXSIZE").unwrap_or(u64::MAX).min(LARGEST_FILE),
            round_began: Instant::now(),
        })
    }

    pub fn begin_round(&mut self) {
        self.round_began = Instant::now();
        self.servers
            .iter_mut()
            .for_each(|server| _ = server.failed.take_if(|failed| failed.elapsed() > MISS_LASTS));
    }

    /// None if no server has it. The error is a notice.
    pub fn fetch<T>(
        &mut self,
        Wanted { build_id, module, read }: Wanted<'_, T>,
        watcher: &mut dyn Watcher,
    ) -> Result<Option<T>, String> {
        let folder = self.cache.as_ref().map(|cache| cache.join(build_id));
        let folder = folder.filter(|folder| fs::create_dir_all(folder).is_ok());
        let kept = folder.as_ref().map(|folder| folder.join("debuginfo"));
        if let Some((file, path)) = kept.as_ref().and_then(|it| Some((File::open(it).ok()?, it))) {
            let age = file
                .metadata()
                .ok()
                .filter(|meta| meta.len() == 0)
                .and_then(|it| it.modified().ok()?.elapsed().ok());
            let found = read(file, path);
            if found.is_some() || age.is_some_and(|age| age < MISS_LASTS) {
                return Ok(found);
            }
        }
        let temporary = || folder.as_ref().map_or_else(NamedTempFile::new, NamedTempFile::new_in);
        let mut trouble = None;
        for at in (0..self.servers.len())
            .filter(|&at| self.servers[at].failed.is_none())
            .collect::<Vec<_>>()
        {
            let server = &self.servers[at].url;
            let url = format!("{server}/buildid/{build_id}/debuginfo");
            let got = temporary().and_then(|to| {
                if self.servers[at].needs_signature {
                    return Err(io::Error::other(
                        "ima:enforcing asks for signatures, which xprof cannot check; fill the cache with debuginfod-find",
                    ));
                }
                let is_there = self.download(url, to.reopen()?, module, watcher)?;
                let found = read(to.reopen()?, kept.as_deref().unwrap_or(to.path()));
                if found.is_some() {
                    kept.iter().zip([to]).for_each(|(kept, to)| drop(to.persist(kept)));
                } else if is_there {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "it sent another file"));
                }
                Ok(found)
            });
            match got {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None) => {}
                Err(error) => {
                    let server = shown(server);
                    trouble = Some(format!(
                        "debuginfod at {server} gave no names for {module}: {error}."
                    ));
                    self.servers[at].failed =
                        (error.kind() != io::ErrorKind::InvalidData).then(Instant::now);
                }
            }
        }
        if trouble.is_none() && self.servers.iter().all(|server| server.failed.is_none()) {
            kept.iter().for_each(|kept| drop(temporary().map(|empty| empty.persist(kept))));
        }
        trouble.map_or(Ok(None), Err)
    }

    /// False if the server does not have it. A name server or a socket can block, so a thread does the work.
    fn download(
        &self,
        url: String,
        to: File,
        module: &str,
        watcher: &mut dyn Watcher,
    ) -> io::Result<bool> {
        let left = || self.maxtime.saturating_sub(self.round_began.elapsed());
        let too_long = || {
            io::Error::other(format!(
                "downloads took over {} s (DEBUGINFOD_MAXTIME)",
                self.maxtime.as_secs()
            ))
        };
        let request =
            Request { url, headers: headers()?, timeout: left() + TICK * 2, maxsize: self.maxsize };
        let (transfer, (done, outcome)) = (Arc::<Transfer>::default(), channel());
        let shared = transfer.clone();
        thread::Builder::new().spawn(move || done.send(shared.run(&request, to)))?;
        let began = Instant::now();
        loop {
            match outcome.recv_timeout(TICK) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("the download broke off"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            let (bytes, size) = (transfer.bytes.load(Relaxed), transfer.size.load(Relaxed));
            if !watcher.progress(module, bytes, Some(size).filter(|&size| size != 0)) {
                return Err(io::Error::other("it was interrupted"));
            } else if left().is_zero() {
                return Err(too_long());
            } else if bytes == 0 && began.elapsed() > self.timeout {
                let seconds = self.timeout.as_secs();
                return Err(io::Error::other(format!(
                    "no answer in {seconds} s (DEBUGINFOD_TIMEOUT)"
                )));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_server_is_shown_without_its_password() {
        assert_eq!(super::shown("https://me:s@cret@example.org:8/a@b"), "example.org:8");
    }
}
