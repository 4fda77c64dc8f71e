//! The backends of this build, and the choice among them.

use xprof_core::{Backend, Failure};

pub fn named(wanted: &str) -> Result<Box<dyn Backend>, Failure> {
    match wanted {
        #[cfg(target_os = "linux")]
        "auto" | "ebpf" => Ok(Box::new(xprof_ebpf::Ebpf)),
        #[cfg(not(target_os = "linux"))]
        "ebpf" => Err(Failure::new("--backend ebpf needs Linux", "leave --backend out")),
        _ => Ok(Box::new(xprof_dtrace::Dtrace)),
    }
}
