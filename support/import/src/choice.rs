//! Which of a capture's series becomes the profile.

use std::cmp::Reverse;

use xprof_core::Failure;

use crate::Kind;
use crate::declined::caught_nothing;
use crate::series::Series;
use crate::trace::{WHY_NO_LOCK_EVENTS, is_lock_event};

const OTHERS_NAMED: usize = 12;

/// Without a tracepoint's group, or a map's `@`.
fn short(name: &str) -> &str {
    name.rsplit([':', '@']).next().unwrap_or(name)
}

fn listed(all: &[Series]) -> String {
    let names = all.iter().map(|series| format!("{} ({})", series.name, series.records));
    let more = (all.len() > OTHERS_NAMED).then(|| "...".into());
    names.take(OTHERS_NAMED).chain(more).collect::<Vec<_>>().join(", ")
}

fn refusal(all: &[Series], wanted: Option<&str>, kind: Kind, is_all_read: bool) -> Failure {
    let (cause, fix) = match wanted.zip(all.first()) {
        Some((event, main)) if main.name.is_empty() => {
            (format!("it has no events to take {event} from"), "leave --event out")
        }
        Some((event, _)) => (
            format!("it has no event {event}; it has {}", listed(all)),
            "give --event one that it has, or leave --event out",
        ),
        None if is_all_read && kind != Kind::Ftrace => return caught_nothing(),
        None if is_all_read => ("it has no events, so ftrace caught nothing".into(), ""),
        None => (
            format!("it looks like {}, but has no record that can be read", kind.name()),
            "check that the tool recorded something, and that the file is whole",
        ),
    };
    let is_of_locks = wanted.map_or(kind == Kind::Ftrace && is_all_read, is_lock_event);
    Failure::new(cause, if is_of_locks { WHY_NO_LOCK_EVENTS } else { fix })
}

/// The one that is `wanted`, or else the main one.
pub fn choose(
    mut all: Vec<Series>,
    wanted: Option<&str>,
    kind: Kind,
    is_all_read: bool,
) -> Result<Series, Failure> {
    all.retain(|series| series.records > 0);
    all.sort_by_key(|series| Reverse((series.rank, series.records)));
    let is_meant = |it: &Series| {
        wanted.is_some_and(|name| short(&it.name) == name || it.aliases.contains(&short(name)))
    };
    let exact = all.iter().position(|it| wanted.is_none_or(|name| it.name == name));
    let at = exact.or_else(|| all.iter().position(is_meant));
    let mut chosen = all.remove(at.ok_or_else(|| refusal(&all, wanted, kind, is_all_read))?);
    if !all.is_empty() {
        let (name, others) = (&chosen.name, listed(&all));
        chosen.notices.push(format!("This is {name} alone. --event selects another: {others}."));
    }
    Ok(chosen)
}
