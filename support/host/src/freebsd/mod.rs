//! FreeBSD's process information. What makes no system call is tested on every system.

pub mod answers;
#[cfg(target_os = "freebsd")]
pub mod sysctl;
