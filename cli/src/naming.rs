//! The last steps before a profile is written: names from `--debug-dir` and debuginfod, `--tag` and `--no-idle`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use xprof_core::{Failure, Profile};

use crate::{Error, args};

pub struct Finisher {
    tags: BTreeMap<String, String>,
    no_idle: bool,
    #[cfg(target_os = "linux")]
    sources: sources::Sources,
}

/// As absolute paths without links.
pub fn debug_folders(options: &args::Names) -> Result<Vec<PathBuf>, Error> {
    if !cfg!(target_os = "linux") && !options.debug_dir.is_empty() {
        return Err(Error::usage("--debug-dir needs Linux", "run xprof report there"));
    }
    let resolve = |folder: &PathBuf| {
        let found = folder.canonicalize().and_then(|it| it.read_dir().map(|_| it));
        found.map_err(|error| {
            let cause = format!("cannot read --debug-dir {}: {error}", folder.display());
            Failure::new(cause, "name the folder that holds the debug files").into()
        })
    };
    options.debug_dir.iter().map(resolve).collect()
}

impl Finisher {
    pub fn new(names: &args::Names, tags: &args::Tags, no_idle: bool) -> Result<Self, Error> {
        let mut all = BTreeMap::new();
        for (key, value) in &tags.tag {
            if all.insert(key.clone(), value.clone()).is_some() {
                return Err(Error::usage(
                    format!("--tag {key} is given twice"),
                    "give it one value",
                ));
            }
        }
        #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
        let folders = debug_folders(names)?;
        Ok(Self {
            tags: all,
            no_idle,
            #[cfg(target_os = "linux")]
            sources: sources::Sources::new(folders),
        })
    }

    pub fn finish(&mut self, mut profile: Profile) -> Profile {
        profile.run.tags.extend(self.tags.clone());
        #[cfg(target_os = "linux")]
        let profile = self.sources.complete(profile);
        if self.no_idle { xprof_analysis::without_idle(profile) } else { profile }
    }
}

#[cfg(target_os = "linux")]
mod sources {
    use std::path::PathBuf;

    use xprof_core::Profile;
    use xprof_host::signals;
    use xprof_net::{Debuginfod, Wanted, Watcher};
    use xprof_symbols::names::{self, DebugFile};

    use crate::message;
    use crate::status_line::StatusLine;

    pub struct Sources {
        folders: Vec<PathBuf>,
        servers: Option<Debuginfod>,
    }

    impl Sources {
        pub fn new(folders: Vec<PathBuf>) -> Self {
            Self { folders, servers: Debuginfod::from_environment() }
        }

        pub fn complete(&mut self, profile: Profile) -> Profile {
            if self.folders.is_empty() && self.servers.is_none() {
                return profile;
            }
            self.servers.iter_mut().for_each(Debuginfod::begin_round);
            let mut download = Download::default();
            names::complete(profile, &self.folders, &mut |build_id, module| {
                let Some(servers) = &mut self.servers else { return Ok(None) };
                let read = &|file, path: &_| DebugFile::read(file, path, build_id);
                servers
                    .fetch(Wanted { build_id: &names::hex(build_id), module, read }, &mut download)
            })
        }
    }

    /// A line for each download that is not over at once, and on a terminal its size so far.
    #[derive(Default)]
    struct Download(Option<(String, StatusLine)>);

    impl Watcher for Download {
        fn progress(&mut self, module: &str, bytes: u64, of: Option<u64>) -> bool {
            self.0.take_if(|(shown, _)| shown != module);
            let (_, line) = self.0.get_or_insert_with(|| {
                message::line(&format!("asking debuginfod for the names of {module}"));
                (module.into(), StatusLine::new(false))
            });
            let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / 1e6);
            line.show(
                &(megabytes(bytes)
                    + &of.map(|of| format!(" of {}", megabytes(of))).unwrap_or_default()),
            );
            !signals::hurry_requested()
        }
    }
}
