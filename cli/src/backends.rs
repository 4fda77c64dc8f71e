//! The backends of this build, and the choice among them.

use xprof_core::{Backend, Failure, Request, Support};

/// In the order that `auto` tries them.
pub fn all() -> Vec<Box<dyn Backend>> {
    vec![
        #[cfg(target_os = "linux")]
        Box::new(xprof_ebpf::Ebpf),
    ]
}

/// The first that can serve, and its shortcomings. If none can, why the first cannot.
pub fn choose(wanted: &str, request: &Request) -> Result<(Box<dyn Backend>, Vec<String>), Failure> {
    let mut refusal = None;
    for backend in all().into_iter().filter(|backend| wanted == "auto" || wanted == backend.name())
    {
        match backend.check(request) {
            Support::Exact => return Ok((backend, Vec::new())),
            Support::Degraded(notices) => return Ok((backend, notices)),
            Support::Unavailable(failure) => refusal = refusal.or(Some(failure)),
        }
    }
    Err(refusal.unwrap_or_else(|| {
        Failure::new("this build has no tracer for this system", "trace on Linux")
    }))
}
