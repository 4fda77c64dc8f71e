//! The backends of this build, and the choice among them.

use std::path::PathBuf;

use xprof_core::{Backend, Failure, Request, Support};

use crate::Error;
use crate::args::Tracing;

/// Why `auto` never takes SystemTap by itself.
pub const PRICE_OF_SYSTEMTAP: &str = "It loads a kernel module, which taints the kernel and interrupts \
     other processes' system calls";

/// What only SystemTap is told.
#[derive(Default)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct Extras {
    module: Option<PathBuf>,
    unwind: Vec<PathBuf>,
    command: Option<PathBuf>,
}

impl Extras {
    pub fn of(options: &Tracing) -> Result<Self, Error> {
        let Tracing { backend, module, unwind, target, .. } = options;
        let given = [("--module", module.is_some()), ("--unwind", !unwind.is_empty())];
        let may_be_systemtap =
            backend == xprof_systemtap::NAME || backend == "auto" && cfg!(target_os = "linux");
        if let Some((option, _)) = given.iter().find(|option| option.1 && !may_be_systemtap) {
            return Err(Error::usage(format!("{option} is for SystemTap alone"), "leave it out"));
        }
        let command = target.command.first().map(Into::into);
        Ok(Self { module: module.clone(), unwind: unwind.clone(), command })
    }

    #[cfg(target_os = "linux")]
    pub fn into_systemtap(self) -> xprof_systemtap::SystemTap {
        let Self { module, unwind, command } = self;
        xprof_systemtap::SystemTap { module, unwind, command, progress: crate::message::line }
    }
}

/// The one to use, and then any that the user could ask for in its place.
#[cfg(target_os = "linux")]
pub fn candidates(wanted: &str, extras: Extras) -> Result<Vec<Box<dyn Backend>>, Failure> {
    Ok(match wanted {
        xprof_dtrace::NAME => vec![Box::new(xprof_dtrace::Dtrace)],
        _ if wanted == xprof_systemtap::NAME || extras.module.is_some() => {
            vec![Box::new(extras.into_systemtap())]
        }
        "auto" if xprof_systemtap::SystemTap::is_installed() => {
            vec![Box::new(xprof_ebpf::Ebpf), Box::new(extras.into_systemtap())]
        }
        _ => vec![Box::new(xprof_ebpf::Ebpf)],
    })
}

#[cfg(not(target_os = "linux"))]
pub fn candidates(wanted: &str, _: Extras) -> Result<Vec<Box<dyn Backend>>, Failure> {
    match wanted {
        "auto" | xprof_dtrace::NAME => Ok(vec![Box::new(xprof_dtrace::Dtrace)]),
        _ => Err(Failure::new(format!("--backend {wanted} needs Linux"), "leave --backend out")),
    }
}

/// The backend for the request, and its notices.
pub fn choose(
    wanted: &str,
    extras: Extras,
    request: &Request,
) -> Result<(Box<dyn Backend>, Vec<String>), Failure> {
    let mut candidates = candidates(wanted, extras)?.into_iter();
    let backend =
        candidates.next().ok_or_else(|| Failure::new("there is no backend", "report this"))?;
    let mut failure = match backend.check(request) {
        Support::Exact => return Ok((backend, Vec::new())),
        Support::Degraded(notices) => return Ok((backend, notices)),
        Support::Unavailable(failure) => failure,
    };
    for other in candidates {
        let name = other.name();
        match other.check(request) {
            Support::Unavailable(it) => {
                failure.cause += &format!(". Nor can {name} serve: {}", it.cause)
            }
            _ => {
                failure.fix +=
                    &format!(". Or add --backend {name}, which would serve. {PRICE_OF_SYSTEMTAP}")
            }
        }
    }
    Err(failure)
}
