//! Slow calls or stretches beside the usual ones.

use foldhash::HashMap;
use xprof_core::{Episodes, Label, Nanos, Plan, Sample, Source, State, Tally, counted, percentile};

use super::{Class, Findings, name, reasons};
use crate::groups::Group;
use crate::measure::grouped;

/// The mean time and number of steps in one place: of a slow episode, and of a usual one.
pub struct Contrast<'a, 'b> {
    pub row: &'b Group<'a>,
    pub class: Class,
    pub slow: (Nanos, f64),
    pub usual: (Nanos, f64),
}

fn mean(sum: &Tally, episodes: u64) -> (Nanos, f64) {
    (Nanos(sum.total_ns.0 / episodes.max(1)), sum.count as f64 / episodes.max(1) as f64)
}

impl<'a> Findings<'a> {
    /// What one episode is called, and several.
    pub fn episode_words(&self) -> [String; 2] {
        match &self.profile.run.source {
            Source::Plan(plan) if !plan.functions().is_empty() => ["call", "calls"]
                .map(|it| format!("{it} of {}", name(&plan.functions().join(", ")))),
            _ => ["busy stretch", "busy stretches"].map(String::from),
        }
    }

    /// How many were slow, and how long they and the others took.
    pub fn episodes_sentence(&self) -> Option<String> {
        let (Episodes { slow, usual, .. }, [one, many]) =
            (self.profile.run.episodes.as_ref()?, self.episode_words());
        let Source::Plan(Plan::Why { slow_ns, .. }) = &self.profile.run.source else { return None };
        let (all, least) = (slow.count.saturating_add(usual.count), slow_ns.unwrap_or_default());
        let median = |tally| percentile(&[tally], 50.0).unwrap_or_default();
        Some(match (slow.count, usual.count) {
            (0, 0) => format!("No {one} was seen."),
            (0, _) => format!(
                "None of {} took {least}. The longest took {}.",
                counted(all, &one, &many),
                usual.max_ns
            ),
            (_, 0) => format!(
                "{} took {} at the median, and up to {}.",
                counted(all, &one, &many),
                median(slow),
                slow.max_ns
            ),
            _ => format!(
                "{} of {} {many} took {least} or more, up to {}. The others took {} at the median.",
                grouped(slow.count),
                grouped(all),
                slow.max_ns,
                median(usual)
            ),
        })
    }

    /// The rows of the tables of places, those in which slow episodes differ most first. Empty if all were slow.
    pub fn contrasts(&self) -> Vec<Contrast<'a, '_>> {
        let Some(Episodes { slow, compared, .. }) =
            self.profile.run.episodes.as_ref().filter(|it| it.compared > 0)
        else {
            return Vec::new();
        };
        let key = |sample: &'a Sample| {
            let class = if sample.label == Label::OnCpu { Class::Running } else { Class::Waiting };
            let kind = reasons::kind(self.profile, sample);
            let has_place = sample.label != Label::OffCpu(State::Runnable) && kind != reasons::GIL;
            (kind, has_place.then(|| Vec::from_iter(self.place_of(sample, class).names())))
        };
        let mut usual = HashMap::<_, Tally>::default();
        self.profile.usual.iter().for_each(|it| usual.entry(key(it)).or_default().merge(&it.tally));
        let rows = [(Class::Waiting, &self.waiting), (Class::Running, &self.running)].into_iter();
        let mut all = Vec::from_iter(
            rows.flat_map(|(class, table)| table.groups.iter().map(move |row| (class, row))).map(
                |(class, row)| {
                    let theirs = usual
                        .get(&key(self.profile.sample(row.members[0])))
                        .cloned()
                        .unwrap_or_default();
                    Contrast {
                        row,
                        class,
                        slow: mean(&row.sum, slow.count),
                        usual: mean(&theirs, *compared),
                    }
                },
            ),
        );
        all.sort_by_key(|it| std::cmp::Reverse(it.slow.0 - it.usual.0));
        all
    }

    /// What sets the slow ones apart most.
    pub fn contrast_sentence(&self) -> Option<String> {
        let Contrast { row, class, slow, usual } = self.contrasts().into_iter().next()?;
        let place = self
            .main_place(&row.members)
            .names()
            .next()
            .map(|it| format!(" in {}", name(&crate::text::short_name(it))));
        let place = place
            .filter(|_| self.profile.sample(row.members[0]).label != Label::OffCpu(State::Runnable))
            .unwrap_or_default();
        let waits = |(time, count): (Nanos, f64)| match format!("{count:.1}").trim_end_matches(".0")
        {
            "0" => format!("for {time}"),
            "1" => format!("once, for {time}"),
            count => format!("{count} times, for {time}"),
        };
        Some(match class {
            Class::Running => {
                format!("A slow one runs for {}{place}; a usual one for {}.", slow.0, usual.0)
            }
            _ => format!("A slow one waits{place} {}; a usual one {}.", waits(slow), waits(usual)),
        })
    }
}
