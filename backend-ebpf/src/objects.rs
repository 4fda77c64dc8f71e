//! What waits were for, in words. See `bpf/objects/objects.h`.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;

use xprof_waits::idle::Expected;

use crate::abi::{self, object_record};
use crate::addresses::unix_address;

const TIMER_FILE: &str = "[timerfd]";
/// Reading one of these is waiting for work.
const SOURCES_OF_WORK: [&str; 7] =
    ["[eventfd]", "[signalfd]", "[eventpoll]", "inotify", "/dev/pts/", "/dev/tty", "/dev/ptmx"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    kind: u32,
    flags: u32,
    /// Empty if it has none.
    name: String,
    /// The process at its far end, and whether that is the waiter's own.
    peer: Option<(String, bool)>,
}

fn path(flags: u32, parts: &[u8]) -> String {
    let parts = Vec::from_iter(
        parts.split(|&byte| byte == 0).filter(|part| !part.is_empty()).map(String::from_utf8_lossy),
    );
    let root = match parts.len() {
        _ if flags & abi::OBJECT_ROOTED != 0 => "/",
        ..=1 => "",
        _ => "…",
    };
    let mut path = PathBuf::from(root);
    path.extend(parts.iter().rev().map(|part| &**part));
    path.extend((flags & abi::OBJECT_MERGED != 0).then_some("*"));
    PathBuf::from_iter(path.components()).display().to_string()
}

fn address(record: &object_record) -> String {
    let object_record { flags, port, own_port, address: [a, b, c, d, ..], .. } = *record;
    let host = match Ipv6Addr::from(record.address).to_canonical() {
        _ if flags & abi::OBJECT_MERGED != 0 => "*".into(),
        _ if u32::from(record.family) == abi::AF_INET => IpAddr::from([a, b, c, d]).to_string(),
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    };
    match flags {
        _ if flags & abi::OBJECT_LISTENS != 0 => format!("listener on port {own_port}"),
        _ if flags & abi::OBJECT_ACCEPTED != 0 => format!("{host}:* to port {own_port}"),
        _ => format!("{host}:{port}"),
    }
}

impl Object {
    /// All that an id tells by itself.
    pub fn of_id(id: u64) -> Self {
        Self { kind: id as u32 % abi::OBJECT_KINDS, flags: 0, name: String::new(), peer: None }
    }

    pub fn read(record: &object_record, text: &[u8]) -> Self {
        let (blank, flags) = (Self::of_id(record.id), record.flags);
        let name = match blank.kind {
            abi::OBJECT_TCP | abi::OBJECT_UDP => address(record),
            abi::OBJECT_UNIX if flags & abi::OBJECT_LISTENS != 0 => {
                format!("listener on {}", unix_address(text))
            }
            abi::OBJECT_UNIX if flags & abi::OBJECT_ACCEPTED != 0 => {
                format!("client of {}", unix_address(text))
            }
            abi::OBJECT_UNIX => unix_address(text),
            _ => path(flags, text),
        };
        if name == TIMER_FILE {
            Self::of_id(abi::OBJECT_TIMER.into())
        } else {
            Self { flags, name, ..blank }
        }
    }

    pub fn with_peer(self, name: String, is_own: bool) -> Self {
        Self { peer: Some((name, is_own)), ..self }
    }

    pub fn is_pipe_or_child(&self) -> bool {
        matches!(self.kind, abi::OBJECT_PIPE | abi::OBJECT_CHILD)
    }

    pub fn is_child(&self) -> bool {
        self.kind == abi::OBJECT_CHILD
    }

    pub fn file(&self) -> Option<&str> {
        (self.kind == abi::OBJECT_FILE && !self.name.is_empty()).then_some(&self.name)
    }

    pub fn expected(&self) -> Expected {
        let is_source = || SOURCES_OF_WORK.iter().any(|start| self.name.starts_with(start));
        match self.kind {
            _ if self.flags & abi::OBJECT_SENDS != 0 => Expected::Answer,
            _ if self.flags & (abi::OBJECT_LISTENS | abi::OBJECT_ACCEPTED) != 0 => Expected::Work,
            _ if matches!(self.peer, Some((_, true))) => Expected::OwnWord,
            abi::OBJECT_POLL => Expected::Work,
            abi::OBJECT_FILE if is_source() => Expected::Work,
            _ => Expected::Answer,
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            abi::OBJECT_FILE => "file",
            abi::OBJECT_TCP => "tcp",
            abi::OBJECT_UDP => "udp",
            abi::OBJECT_UNIX => "unix",
            abi::OBJECT_PIPE => "pipe",
            abi::OBJECT_CHILD => "child",
            abi::OBJECT_POLL => "poll",
            abi::OBJECT_TIMER => "timer",
            _ => "none",
        })?;
        if !self.name.is_empty() {
            write!(f, " {}", self.name)?;
        }
        match &self.peer {
            Some((name, _)) if self.is_child() => write!(f, " {name}"),
            Some((name, _)) => write!(f, " ({name})"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;
    use crate::abi::{OBJECT_ACCEPTED, OBJECT_MERGED, OBJECT_ROOTED};

    #[test]
    fn paths_are_put_together_from_their_ends() {
        for (flags, parts, expected) in [
            (OBJECT_ROOTED, "journal\0db\0srv\0", "/srv/db/journal"),
            (OBJECT_ROOTED | OBJECT_MERGED, "db\0srv\0", "/srv/db/*"),
            (OBJECT_ROOTED, "./a/b\0srv\0", "/srv/a/b"),
            (OBJECT_ROOTED, "/etc/hosts\0jail\0", "/etc/hosts"),
            (0, "deep\0too\0", "…/too/deep"),
            (0, "[eventfd]\0", "[eventfd]"),
        ] {
            assert_eq!(path(flags, parts.as_bytes()), expected);
        }
    }

    #[test]
    fn a_client_has_no_port() {
        let address = "::ffff:10.0.0.9".parse::<Ipv6Addr>().unwrap().octets();
        let named = |flags| {
            let (id, family) = (abi::OBJECT_TCP.into(), abi::AF_INET6 as u16);
            let record = object_record {
                id,
                flags,
                family,
                address,
                port: 5432,
                own_port: 80,
                ..Zeroable::zeroed()
            };
            Object::read(&record, &[]).to_string()
        };
        assert_eq!(
            [0, OBJECT_MERGED, OBJECT_ACCEPTED].map(named),
            ["tcp 10.0.0.9:5432", "tcp *:5432", "tcp 10.0.0.9:* to port 80"]
        );
    }
}
