//! Several profiles as one. Their windows are laid end to end.

use std::mem::take;

use xprof_core::{Failure, Nanos, Profile, ProfileBuilder, Run, SampleId, Sampling, Source};

use crate::coarsened;
use crate::copier::Copier;
use crate::seams::{self, Seams};

/// Takes profiles one at a time, so that memory follows their different stacks and not their number.
pub struct Merger {
    first_name: String,
    first_run: Run,
    /// Until there is a second, the first stays as it is.
    alone: Option<Profile>,
    run: Run,
    builder: ProfileBuilder,
    seams: Seams,
    count: usize,
    total: u64,
    most_bytes: usize,
    has_other_targets: bool,
    lacks_window: bool,
    last_plan: Option<Source>,
    notices: Vec<&'static str>,
}

fn decimals(run: &Run) -> u32 {
    run.source.scale().decimals()
}

impl Merger {
    /// `name` is for messages. Beyond `most_bytes` the result is coarsened.
    pub fn new(name: &str, first: Profile, most_bytes: usize) -> Self {
        Self {
            first_name: name.into(),
            first_run: first.run.clone(),
            run: first.run.clone(),
            builder: ProfileBuilder::default(),
            seams: Seams::default(),
            count: 1,
            total: first.total().0,
            most_bytes,
            has_other_targets: false,
            lacks_window: first.window().is_none(),
            last_plan: Some(first.run.source.clone()).filter(|it| !it.is_import()),
            notices: Vec::new(),
            alone: Some(first),
        }
    }

    pub fn add(&mut self, name: &str, profile: Profile) -> Result<(), Failure> {
        let run = self.joined_run(name, &profile)?;
        let [old, new] =
            [&self.run, &profile.run].map(|it| 10u64.pow(decimals(&run) - decimals(it)));
        let parts = self.total.checked_mul(old).zip(profile.total().0.checked_mul(new));
        self.total = parts.and_then(|(old, new)| old.checked_add(new)).ok_or_else(|| {
            Failure::new(format!("with {name} the total is too large"), "merge fewer files")
        })?;
        if let Some(first) = self.alone.take() {
            self.copy(first, 1, Nanos::ZERO);
        }
        for id in (0..self.builder.samples().len() as u32).take_while(|_| old > 1) {
            self.builder.tally_mut(SampleId(id)).total_ns.0 *= old;
        }
        self.compare(&profile);
        self.copy(profile, new, self.run.window.length_ns);
        (self.run, self.count) = (run, self.count + 1);
        if self.builder.bytes() > self.most_bytes {
            self.seams.close_all(&mut self.builder);
            let so_far = take(&mut self.builder).finish(self.run.clone());
            self.builder = coarsened(&so_far, self.most_bytes / 2);
        }
        Ok(())
    }

    fn copy(&mut self, mut profile: Profile, factor: u64, offset: Nanos) {
        let parts = seams::take_parts(&mut profile);
        let mut copier = Copier::new(&profile, &mut self.builder);
        copier.copy_all(factor, offset);
        self.seams.add(parts, &mut copier, offset);
    }

    /// Notes what `profile` does not share with those before it.
    fn compare(&mut self, profile: &Profile) {
        let (first, other) = (&self.first_run, &profile.run);
        let plan = Some(&other.source).filter(|it| !it.is_import());
        let differences = [
            (
                plan.zip(self.last_plan.as_ref()).is_some_and(|(one, two)| one != two),
                "The files were traced with different options; their times are added.",
            ),
            (
                first.detail.timeline != other.detail.timeline,
                "Only some of the files have a timeline.",
            ),
            (first.tags != other.tags, "Only the tags that all the files share are kept."),
        ];
        self.notices.extend(differences.into_iter().filter(|it| it.0).map(|it| it.1));
        self.has_other_targets |= first.target != other.target;
        self.lacks_window |= profile.window().is_none();
        self.last_plan = plan.cloned().or(self.last_plan.take());
    }

    fn joined_run(&self, name: &str, profile: &Profile) -> Result<Run, Failure> {
        let (mut run, other) = (self.run.clone(), &profile.run);
        let quantity = run.source.quantity();
        let scale = run.source.scale().shared_with(&other.source.scale());
        let Some(scale) = scale.filter(|_| quantity == other.source.quantity()) else {
            let (first_name, one, two) = (&self.first_name, &self.first_run.source, &other.source);
            return Err(Failure::new(
                format!("{first_name} holds {one} and {name} holds {two}, which cannot be added"),
                "report them one by one; --input-unit declares a unit that a file does not state",
            ));
        };
        if run.source.is_import() || other.source.is_import() {
            run.source = Source::Import { quantity, scale };
        }
        if !run.backend.split(", ").any(|backend| backend == other.backend) {
            run.backend = format!("{}, {}", run.backend, other.backend);
        }
        if run.host != other.host {
            run.host = Default::default();
        }
        if run.selection != other.selection {
            run.selection.clear();
        }
        if run.window.start_ns + run.window.length_ns != other.window.start_ns {
            run.window.start_ns = Nanos::ZERO;
        }
        run.is_whole_command &= other.is_whole_command;
        run.is_filtered |= other.is_filtered || run.detail.timeline != other.detail.timeline;
        run.detail.blame |= other.detail.blame;
        run.detail.timeline |= other.detail.timeline;
        run.detail.queries |= other.detail.queries;
        run.window.length_ns += other.window.length_ns;
        run.walks.in_kernel = run.walks.in_kernel.saturating_add(other.walks.in_kernel);
        run.walks.copied = run.walks.copied.saturating_add(other.walks.copied);
        run.walks.hopped = run.walks.hopped.saturating_add(other.walks.hopped);
        run.tags.retain(|key, value| other.tags.get(key) == Some(value));
        run.cost = run.cost.zip(other.cost).map(|(one, two)| one.plus(two));
        run.sampling = run.sampling.into_iter().chain(other.sampling).reduce(Sampling::plus);
        run.episodes = run.episodes.zip(other.episodes.clone()).map(|(one, two)| one.plus(two));
        Ok(run)
    }

    pub fn finish(self) -> Profile {
        let Self { alone, mut run, mut builder, seams, count, notices, .. } = self;
        seams.finish(&mut builder);
        if self.has_other_targets {
            run.target = format!("{count} files");
        }
        if self.lacks_window {
            run.window.length_ns = Nanos::ZERO;
        }
        notices.into_iter().for_each(|notice| builder.notice(notice));
        alone.unwrap_or_else(|| builder.finish(run))
    }
}
