//! The backends of this build, and the choice among them.

use std::path::PathBuf;

use xprof_core::{Backend, Failure, Request, Support};

use crate::args::Tracing;
use crate::{Error, message};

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
        xprof_systemtap::SystemTap { module, unwind, command, progress: message::line }
    }
}

/// The best first.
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

/// The first that can serve the request, and its notices. If none can, the best one's reason counts.
pub fn choose(
    options: &Tracing,
    request: &Request,
) -> Result<(Box<dyn Backend>, Vec<String>), Error> {
    let mut refusal: Option<Failure> = None;
    for backend in candidates(&options.backend, Extras::of(options)?)? {
        let notices = match (backend.check(request), &mut refusal) {
            (Support::Exact, _) => Vec::new(),
            (Support::Degraded(notices), _) => notices,
            (Support::Unavailable(failure), None) => {
                refusal = Some(failure);
                continue;
            }
            (Support::Unavailable(failure), Some(first)) => {
                first.cause += &format!(". Nor can {} serve: {}", backend.name(), failure.cause);
                continue;
            }
        };
        if let Some(Failure { cause, .. }) = refusal {
            message::line(&format!("using {}, because {cause}", backend.name()));
        }
        return Ok((backend, notices));
    }
    Err(refusal.unwrap_or_else(|| Failure::new("there is no backend", "report this")).into())
}
