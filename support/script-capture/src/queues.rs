//! The names of listeners, and which of them a plan selects.

use xprof_core::Plan;

use crate::{Kind, Reason};

pub fn is_earlier(reason: &Reason) -> bool {
    matches!(reason.kind, Kind::UnixEarlier | Kind::TcpEarlier)
}

/// The kernel keeps the path as it was bound, which may be relative to any folder.
fn is_path(bound: &str, wanted: &str) -> bool {
    let ends = |whole: &str, end: &str| {
        let end = end.trim_start_matches("./");
        !end.starts_with(['/', '@']) && whole.strip_suffix(end).is_some_and(|it| it.ends_with('/'))
    };
    bound == wanted || ends(bound, wanted) || ends(wanted, bound)
}

/// None if the plan selects another listener.
pub fn name(plan: &Plan, Reason { kind, message, object, .. }: &Reason) -> Option<String> {
    let Plan::AcceptLatency { port, path, .. } = plan else { return None };
    match kind {
        Kind::UnixQueue | Kind::UnixEarlier => path
            .as_ref()
            .is_none_or(|path| is_path(message, path))
            .then(|| format!("unix:{message}")),
        Kind::TcpQueue | Kind::TcpEarlier if port.is_none_or(|port| u64::from(port) == *object) => {
            Some(match message.contains(':') {
                true => format!("tcp:[{message}]:{object}"),
                false => format!("tcp:{message}:{object}"),
            })
        }
        _ => None,
    }
}

/// Whether the plan names this very listener.
pub fn is_selected(plan: &Plan, reason: &Reason) -> bool {
    let Plan::AcceptLatency { port, path, .. } = plan else { return false };
    if reason.kind == Kind::UnixQueue { path.is_some() } else { port.is_some() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_relative_path_matches_whole_components() {
        let same = [
            ("/run/a.sock", "/run/a.sock"),
            ("a.sock", "/run/a.sock"),
            ("/run/a.sock", "./a.sock"),
        ];
        assert!(same.iter().all(|(bound, wanted)| super::is_path(bound, wanted)));
        let others =
            [("/run/aa.sock", "a.sock"), ("/run/a.sock", "/var/run/a.sock"), ("@a", "/@a")];
        assert!(!others.iter().any(|(bound, wanted)| super::is_path(bound, wanted)));
    }
}
