//! A compiled module, and whether it suits a request.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use xprof_core::{Failure, LockScope, Nanos, Plan, Request, SocketFamily, State};
use xprof_script_capture::{Dialect, Header};
use xprof_symbols::kernel_module_info;

use crate::dialect::Output;

const LARGEST: u64 = 1 << 30;
const SIGNATURE_END: &[u8] = b"~Module signature appended~\n";

pub struct Module {
    bytes: Vec<u8>,
    name: String,
}

/// The plan without what is a setting, or is left to the reader.
pub fn general(plan: &Plan) -> Plan {
    let min_ns = Nanos::ZERO;
    match plan.clone() {
        Plan::OnCpu { hz } => Plan::OnCpu { hz },
        Plan::OffCpu { .. } => Plan::OffCpu { states: State::ALL.into(), min_ns },
        Plan::Wall { hz, .. } => Plan::Wall { hz, min_ns },
        Plan::Why { .. } => plan.clone(),
        Plan::LockWait { functions, .. } => {
            Plan::LockWait { scope: LockScope::Both, functions, idle: false, min_ns }
        }
        Plan::AcceptLatency { .. } => {
            let families = vec![SocketFamily::Unix, SocketFamily::Tcp];
            Plan::AcceptLatency { families, port: None, path: None, hz: None, min_ns }
        }
    }
}

fn words(plan: &Plan) -> String {
    let rate = plan.hz().map(|hz| format!(" -F {hz}"));
    let functions = plan.functions().iter().map(|name| format!(" --function '{name}'"));
    [plan.name().into()].into_iter().chain(rate).chain(functions).collect()
}

impl Module {
    pub fn read(path: &Path, request: &Request) -> Result<Self, Failure> {
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|it| it.take(LARGEST).read_to_end(&mut bytes));
        read.map_err(|error| {
            let cause = format!("cannot read the module {}: {error}", path.display());
            Failure::new(cause, "check the path and its permissions")
        })?;
        Self::parse(bytes, &path.display().to_string(), request)
    }

    /// `shown` is for messages.
    pub fn parse(bytes: Vec<u8>, shown: &str, request: &Request) -> Result<Self, Failure> {
        let (wanted, kernel) = (general(&request.plan), &request.host.kernel);
        let refuse = |why: &str| {
            let fix =
                format!("build one: xprof module {} --for {kernel} -o FILE.ko ...", words(&wanted));
            Failure::new(format!("{shown} {why}"), fix)
        };
        let foreign = || refuse("is not a whole module of xprof's");
        let info = kernel_module_info(&bytes).ok_or_else(foreign)?;
        let field = |name: &str| info.get(name).ok_or_else(foreign);
        let first_line = field("xprof")?.strip_prefix(Output::MAGIC).ok_or_else(foreign)?;
        let (version, header) = first_line.trim().split_once(' ').ok_or_else(foreign)?;
        if version != Output::VERSION.to_string() {
            return Err(refuse("was built by a newer xprof"));
        }
        let built = serde_json::from_str::<Header>(header).map_err(|_| foreign())?.plan;
        if general(&built) != wanted {
            return Err(refuse(&format!("was built for {}", words(&built))));
        }
        let release = field("vermagic")?.split(' ').next().unwrap_or_default();
        if release != kernel {
            return Err(refuse(&format!("was built for Linux {release}")));
        }
        let name = Some(field("name")?.clone()).filter(|name| is_name(name)).ok_or_else(foreign)?;
        Ok(Self { bytes, name })
    }

    pub fn is_signed(&self) -> bool {
        self.bytes.ends_with(SIGNATURE_END)
    }

    /// staprun needs the file to be called as the module is.
    pub fn save_in(&self, folder: &Path) -> io::Result<PathBuf> {
        let path = folder.join(format!("{}.ko", self.name));
        std::fs::write(&path, &self.bytes).map(|()| path)
    }
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
