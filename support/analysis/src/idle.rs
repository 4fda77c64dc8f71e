//! Idle waits in profiles whose tracer could not tell them, and leaving them out.

use foldhash::HashMap;
use xprof_core::{
    Frame, FrameKind, Label, LossKind, Nanos, Profile, ProfileBuilder, Sample, State,
};
use xprof_waits::idle::Sleep;
use xprof_waits::locks::{Call, Kind, Vocabulary};

use crate::copier::Copier;

fn seems_idle(profile: &Profile, sample: &Sample, vocabulary: &Vocabulary) -> bool {
    let (kernel, user): (Vec<&Frame>, _) =
        profile.frames_of(sample.stack).rev().partition(|it| it.kind == FrameKind::Kernel);
    let calls = Vec::from_iter(user.iter().map(|frame| {
        let path = frame.module.map_or("", |id| &profile.modules[id.0 as usize].path);
        let name = (frame.kind != FrameKind::Unnamed).then_some(frame.name.as_str());
        Call { name, file: path.rsplit('/').next().unwrap_or(path), kind: None }
    }));
    let [kernel, user] =
        [kernel, user].map(|frames| Vec::from_iter(frames.into_iter().map(|it| it.name.as_str())));
    let lock = Some(vocabulary.classify(&calls).kind).filter(|&kind| kind != Kind::Futex);
    Sleep {
        event: sample.context.wait_event.as_deref(),
        lock,
        expected: None,
        user: &user,
        kernel: &kernel,
    }
    .is_idle()
}

/// Whether each sample is idle. Waits whose objects are not known are judged by their labels and stacks.
pub fn idle_samples(profile: &Profile) -> Vec<bool> {
    let (vocabulary, mut verdicts) = (Vocabulary::default(), HashMap::default());
    let is_idle = |sample: &Sample| match &sample.label {
        // Whatever a critical path waits for holds it up.
        _ if profile.is_path() => false,
        _ if sample.context.is_idle || sample.context.object.is_some() => sample.context.is_idle,
        Label::Lock(name) => Kind::of_label(name).is_some_and(Kind::is_idle),
        Label::OffCpu(State::Sleep) | Label::Waiting | Label::Absent => *verdicts
            .entry((sample.stack, sample.context.wait_event.clone()))
            .or_insert_with(|| seems_idle(profile, sample, &vocabulary)),
        _ => false,
    };
    profile.samples.iter().map(is_idle).collect()
}

pub fn mark_idle(profile: &mut Profile) {
    let flags = idle_samples(profile);
    profile.samples.iter_mut().zip(flags).for_each(|(sample, flag)| sample.context.is_idle = flag);
}

/// The idle waits become a loss.
pub fn without_idle(mut profile: Profile) -> Profile {
    mark_idle(&mut profile);
    let mut builder = ProfileBuilder::default();
    let mut copier = Copier::new(&profile, &mut builder);
    let mut ids = Vec::new();
    for sample @ Sample { tally, context, .. } in &profile.samples {
        let subject = (!context.is_idle).then(|| copier.subject(sample));
        ids.push(subject.map(|subject| copier.to.keep(subject, tally)));
        if context.is_idle {
            copier.to.lose(LossKind::Idle, tally.count, tally.total_ns);
        }
    }
    drop(copier);
    profile.timeline.retain(|wait| ids[wait.0.0 as usize].is_some());
    Copier::new(&profile, &mut builder).copy_rest(|id| ids[id.0 as usize], Nanos::ZERO);
    builder.finish(profile.run)
}
