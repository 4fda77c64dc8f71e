//! A comparison in the user's own functions.

use std::cmp::Reverse;

use foldhash::HashMap;
use indexmap::IndexMap;
use xprof_core::{Label, State};
use xprof_waits::layers::Layer;

use super::{Change, Changes, Comparison};
use crate::findings::{Class, Findings, Places};
use crate::fold::{labels, roots};
use crate::functions::counted_stack;
use crate::groups::Topic;
use crate::text;

/// So many of the stacks that changed most are named.
const NAMED_STACKS: usize = 100;

impl Comparison<'_> {
    /// The time that is not set aside, by function and operation.
    pub(super) fn places(&self) -> Changes {
        let side = |profile| {
            let findings = Findings::without_tables(profile, &self.measure);
            let key = |id| {
                let label = &profile.sample(id).label;
                let place = (*label != Label::OffCpu(State::Runnable)).then(|| findings.place(id));
                Some((
                    place.map(|it| (it.function.map(|it| &*it.name), it.library, it.operation)),
                    label.kind(),
                ))
            };
            let name = |id| {
                let (sample, path) = (profile.sample(id), findings.place(id).path());
                match sample.label {
                    Label::OffCpu(State::Runnable) => "waiting for a CPU".into(),
                    Label::Absent => path,
                    _ => format!("{path} [{}]", sample.label.kind()).trim_start().into(),
                }
            };
            let ids =
                findings.samples_of(Class::Waiting).chain(findings.samples_of(Class::Running));
            findings
                .split(ids, key)
                .into_iter()
                .map(|(_, weight, ids)| (name(ids[0]), weight))
                .collect()
        };
        self.paired(Topic::Place, self.profiles.map(side))
    }

    /// The stacks that changed most. Each is named by its place, and by the innermost of its functions that
    /// changed as it did. Also gives whether, for one of the first `shown`, that is a caller of the place.
    pub(super) fn named_stacks(&self, shown: usize) -> (Vec<Change>, bool) {
        let growths = HashMap::from_iter(
            self.function_totals.iter().map(|it| (it.name.as_str(), it.growth())),
        );
        let places = self.profiles.map(Places::of);
        let changed = self.stacks().filter(|it| it.1.growth() != 0);
        let mut ranked =
            Vec::from_iter(changed.map(|(line, it)| (Reverse(it.after.abs_diff(it.before)), line)));
        ranked.sort_unstable();

        let (mut rows, mut has_caller) = (IndexMap::<String, Change>::new(), false);
        for (_, line) in ranked.into_iter().take(NAMED_STACKS) {
            let ([before, after], (side, sample)) =
                (self.weights(&self.lines, line), self.lines.first(line));
            let change = Change { before, after, ..Change::default() };
            let (places, stack) = (&places[side], counted_stack(sample));
            let place = match sample.label {
                Label::OnCpu | Label::Absent | Label::Listener(_) => places.of_any(stack),
                _ => places.of_wait(stack, sample.context.caller),
            };
            let ids = &places.ids(stack)[..place.function.map_or(0, |_| place.depth + 1)];
            let changed_alike = ids.iter().rposition(|&id| {
                let growth =
                    growths.get(&*text::frame_name(places.frame(id))).copied().unwrap_or(0);
                places.layer(id) < Layer::System
                    && 2 * growth * change.growth().signum() >= change.growth().abs()
            });
            let caller = changed_alike.filter(|&at| at < place.depth).map(|at| {
                let gap = if at + 1 < place.depth { " > …" } else { "" };
                format!("{}{gap} > ", text::short_name(&places.frame(ids[at]).name))
            });
            has_caller |= caller.is_some() && rows.len() < shown;
            let roots = String::from_iter(
                roots(places.profile, &self.view, sample).into_iter().map(|it| it + ": "),
            );
            let name = format!(
                "{roots}{}{} {}",
                caller.unwrap_or_default(),
                place.path(),
                labels(sample).join(" ")
            );
            let row = rows
                .entry(name.clone())
                .or_insert_with(|| Change { name: name.trim().into(), ..Change::default() });
            (row.before, row.after) =
                (row.before.saturating_add(change.before), row.after.saturating_add(change.after));
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_key(|it| Reverse(it.growth().abs()));
        (rows, has_caller)
    }
}
