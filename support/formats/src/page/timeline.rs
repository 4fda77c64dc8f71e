//! The page's timeline, in which each sample and each holder is described once.

use std::cmp::Reverse;

use indexmap::IndexSet;
use serde_json::{Value, json};
use xprof_core::{LossKind, Profile, SampleId, SingleWait, Source, State};

use super::palette::Palette;
use crate::colours::colour_of;
use crate::findings::{Findings, name};
use crate::groups::Topic;
use crate::lanes::{self, LockLane, ThreadLane};
use crate::{culprits, text};

/// A sentence on the moment at which the most threads waited for one lock.
pub fn pile_up(locks: &[LockLane], threads: usize) -> Option<String> {
    let peaks = locks.iter().filter_map(|lock| Some((lock.peak()?, &lock.name)));
    let (peak, lock) = peaks.min_by_key(|(peak, _)| Reverse((peak.waiters, peak.span.1)))?;
    let who = match peak.waiters {
        ..=1 => return None,
        all if all >= threads => format!("all {all}"),
        some => format!("{some} of the {threads}"),
    };
    let (start, length, lock) = (peak.span.0, peak.span.1, name(lock));
    Some(format!(
        "At {start}, {who} threads in the timeline waited for {lock} at once, for {length}."
    ))
}

/// Then a living thread ran whenever the timeline shows no wait.
fn has_every_wait(Profile { run, losses, .. }: &Profile) -> bool {
    let lacks_some = |kind| {
        matches!(
            kind,
            LossKind::NotInTimeline | LossKind::BelowMinimum | LossKind::Idle | LossKind::Untracked
        )
    };
    matches!(&run.source, Source::Plan(plan) if plan.states() == State::ALL && !plan.finds_path())
        && !run.is_filtered
        && !losses.iter().any(|loss| lacks_some(loss.kind))
}

pub fn of(
    Findings { profile, places, .. }: &Findings,
    palette: &Palette,
    threads: &[ThreadLane],
    locks: &[LockLane],
) -> Value {
    let (mut samples, mut holders) = (IndexSet::new(), IndexSet::new());
    let mut flat = |&SingleWait(sample, start, length): &SingleWait| {
        [start.0, length.0, samples.insert_full(sample).0 as u64]
    };
    let thread = |lane: &ThreadLane| {
        let name = match lane.tid {
            0 => lane.name.clone(),
            tid if tid == lane.pid && !lane.title.is_empty() => format!("{tid} {}", lane.title),
            tid if profile.is_path() && !lane.title.is_empty() => format!("{tid} {}", lane.title),
            tid => format!("{tid} {}", lane.name),
        };
        let [spans, hits] =
            [&lane.waits, &lane.hits].map(|it| Value::from_iter(it.iter().flat_map(&mut flat)));
        let life = lane.life.map(|it| [it.from, it.to]);
        json!({ "name": name, "tid": lane.tid, "spans": spans, "hits": hits, "life": life })
    };
    let threads: Value = threads.iter().map(thread).collect();
    let mut lock_rows = Vec::new();
    for lane in locks {
        let steps = lane.waiters().into_iter().flat_map(|(time, waiters)| [time.0, waiters as u64]);
        let held = lane
            .holders
            .iter()
            .flat_map(|(span, holder)| [span.0.0, span.1.0, holders.insert_full(holder).0 as u64]);
        let kind = palette.kind_in(&Topic::Lock, &lane.name);
        lock_rows.push(json!({
            "name": lane.name, "kind": kind, "isMain": palette.is_main(kind),
            "waiters": steps.collect::<Value>(), "spans": held.collect::<Value>(),
        }));
    }
    let wait = |&id: &SampleId| {
        let sample = profile.sample(id);
        let lock = lanes::awaited_lock(profile, sample);
        json!({
            "sample": id.0,
            "label": text::printable(&sample.label.to_string()),
            "kind": lock.map_or(palette.kind(&sample.label), |it| palette.kind_in(&Topic::Lock, it)),
            "lock": lock.map(text::printable),
            "object": profile.object_of(sample).map(text::printable),
            "place": lanes::place(places, sample),
            "culprit": sample.context.waker.as_ref().map(|waker| {
                format!("{} {}", culprits::link(sample, waker), culprits::culprit(places, waker))
            }),
        })
    };
    json!({
        "length": profile.run.window.length_ns.0.max(1),
        "threads": threads,
        "locks": lock_rows,
        "waits": samples.iter().map(wait).collect::<Value>(),
        "holders": holders,
        "hasEveryWait": has_every_wait(profile),
        "isPath": profile.is_path(),
        "runningKind": colour_of("on-cpu"),
        "holdersAreInferred": profile.holds.is_empty(),
    })
}
