//! Makes samples of the steps of paths.

use std::collections::VecDeque;

use xprof_core::{
    Context, Label, LossKind, Marker, ProfileBuilder, SampleId, Subject, Tally, Thread, Wait,
};

use super::history::History;
use super::part::{Part, is_program};
use super::steps::{Key, Steps, What};
use crate::Aggregate;
use crate::copier::Copier;

/// The parts that the history has events of, and the number of the first.
pub type Parts<'a> = (&'a VecDeque<Part>, u32);

/// Calls `add` with each total's position, subject and flaw.
fn for_each_subject(
    steps: &Steps,
    history: &History,
    (parts, first): Parts,
    to: &mut ProfileBuilder,
    mut add: impl FnMut(usize, Subject, Option<LossKind>),
) {
    let via = |key: &Key| Some(steps.chains[key.via as usize].clone()).filter(|it| !it.is_empty());
    let mut keys = Vec::from_iter(steps.totals.keys().enumerate());
    keys.sort_unstable_by_key(|&(_, key)| (key.what, key.track, key.via));
    let part_of =
        |key: &Key| if let What::Sample(source) = key.what { Some(source.part) } else { None };
    for keys in keys.chunk_by(|a, b| part_of(a.1) == part_of(b.1)) {
        let Some(part) = part_of(keys[0].1).map(|number| &parts[(number - first) as usize]) else {
            for &(at, key) in keys {
                let (marker, label, flaw) = match key.what {
                    What::Lost => (Marker::Lost, Label::Unknown, LossKind::PathLost),
                    _ => (Marker::Unsampled, Label::OnCpu, LossKind::Unsampled),
                };
                let (thread, marker) =
                    (to.thread(history.track(key.track).thread.clone()), to.marker(marker));
                let context = Context { via: via(key), ..Context::default() };
                add(
                    at,
                    Subject { thread: Some(thread), stack: to.stack(&[marker]), label, context },
                    Some(flaw),
                );
            }
            continue;
        };
        let mut copier = Copier::new(&part.profile, to);
        for &(at, key) in keys {
            let What::Sample(source) = key.what else { continue };
            let mut sample = part.profile.sample(source.sample).clone();
            // Only a program outside the target is still to blame.
            sample.context.waker.take_if(|it| {
                !is_program(&part.profile, it)
                    || it.thread.as_ref().is_some_and(|it| history.has_id(it.0))
            });
            (sample.context.via, sample.context.is_idle) = (via(key), false);
            let subject = copier.subject(&sample);
            let latest = &history.track(key.track).thread;
            if let Some(known) =
                part.profile.thread_of(&sample).filter(|it| it.process == latest.process)
            {
                copier.to.thread(Thread {
                    title: latest.title.clone(),
                    end: latest.end,
                    ..known.clone()
                });
            }
            add(at, subject, part.flaws.get(&source.sample).copied());
        }
    }
}

pub fn add_slow(mut steps: Steps, history: &History, parts: Parts, all: &mut Aggregate) {
    steps.place_runs();
    let mut subjects = Vec::new();
    for_each_subject(&steps, history, parts, &mut all.profile, |at, subject, flaw| {
        subjects.push((at, (subject, flaw)))
    });
    let mut ids = vec![SampleId(0); subjects.len()];
    subjects
        .into_iter()
        .for_each(|(at, subject)| ids[at] = all.add_waits(subject, &steps.totals[at]));
    for wait in steps.timeline.into_waits() {
        all.add_to_timeline(Wait {
            length: wait.length,
            start: wait.start,
            account: ids[wait.account as usize],
        });
    }
}

/// These keep only what a comparison needs.
pub fn add_usual(mut steps: Steps, history: &History, parts: Parts, to: &mut ProfileBuilder) {
    steps.place_runs();
    let mut subjects = Vec::new();
    for_each_subject(&steps, history, parts, to, |at, subject, _| subjects.push((at, subject)));
    for (at, subject) in subjects {
        let Tally { count, total_ns, .. } = steps.totals[at];
        let context = Context { via: None, waker: None, ..subject.context };
        to.add_usual(Subject { context, ..subject }, &Tally::untimed(count, total_ns));
    }
}
