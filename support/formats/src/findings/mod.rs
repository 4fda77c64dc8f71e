//! What a profile shows, for the summary and the page alike: where threads waited and for what, where they
//! ran, and which time is set aside.

mod episodes;
mod legs;
mod next;
mod places;
mod reasons;
mod sentences;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::hash::Hash;

pub use episodes::Contrast;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
pub use next::Next;
pub use places::{Place, Places};
pub use sentences::{NAME, name};
use xprof_core::{Label, Nanos, Profile, Quantity, Sample, SampleId, State};

use crate::groups::{Group, Table, Topic};
use crate::measure::Measure;
use crate::text;

/// The calls in which a parent waits for its child.
const REAPS: [&str; 7] = ["wait", "wait3", "wait4", "waitid", "waitpid", "vfork", "system"];
/// These wait for their jobs on pipes that nobody may write to.
const BUILD_TOOLS: [&str; 4] = ["make", "gmake", "bmake", "ninja"];

/// What a sample's time is to the reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Running,
    Waiting,
    /// Waiting for work.
    Idle,
    /// Waiting for another traced process, whose own time tells more.
    Delegated,
}

impl Class {
    pub fn is_set_aside(self) -> bool {
        matches!(self, Self::Idle | Self::Delegated)
    }
}

pub struct Findings<'a> {
    pub profile: &'a Profile,
    pub measure: Measure,
    pub places: Places<'a>,
    /// By sample.
    pub classes: Vec<Class>,
    /// The weight that is not set aside. The shares of findings are of this.
    pub active: u64,
    pub waiting: Table<'a>,
    pub running: Table<'a>,
}

/// Such as the `sort` of `pipe (sort)`, or the `cc1` of `child cc1 parser.c`.
fn peer_of(object: &str) -> Option<&str> {
    match object.split_once(' ')? {
        ("child", title) => title.split(' ').next(),
        ("pipe" | "unix", rest) => Some(rest.strip_suffix(')')?.rsplit_once('(')?.1),
        _ => None,
    }
}

fn classify(places: &Places) -> Vec<Class> {
    let profile = places.profile;
    let names = HashSet::<&str>::from_iter(profile.threads.iter().map(|it| it.process.as_str()));
    let first = profile.threads.first().map(|it| it.process_identity());
    let has_others = !profile.is_path()
        && profile
            .threads
            .iter()
            .any(|it| Some(it.process_identity()) != first || it.merged.is_some());
    let is_delegated = |sample: &Sample| {
        let own = profile.process_of(sample.thread).unwrap_or_default();
        match profile.object_of(sample) {
            Some(object) if let Some(peer) = peer_of(object) => {
                names.contains(peer) && (peer != own || object.starts_with("child"))
            }
            Some("pipe" | "poll") | None if BUILD_TOOLS.contains(&own) => {
                sample.label != Label::OffCpu(State::Io)
            }
            Some("child") | None => {
                let operation = places.of_wait(sample.stack, None).operation;
                operation.is_some_and(|it| REAPS.contains(&it.trim_start_matches('_')))
            }
            Some(_) => false,
        }
    };
    let all_wait = matches!(profile.run.source.quantity(), Quantity::OffCpu | Quantity::LockWait);
    let class = |(sample, is_idle): (&Sample, bool)| match sample.label {
        Label::OnCpu => Class::Running,
        Label::Absent if !all_wait => Class::Running,
        Label::OffCpu(State::Runnable) | Label::Listener(_) | Label::Lock(_) if !is_idle => {
            Class::Waiting
        }
        _ if is_idle => Class::Idle,
        _ if has_others && is_delegated(sample) => Class::Delegated,
        _ => Class::Waiting,
    };
    profile.samples.iter().zip(xprof_analysis::idle_samples(profile)).map(class).collect()
}

impl<'a> Findings<'a> {
    pub fn of(profile: &'a Profile, measure: &Measure) -> Self {
        let mut it = Self::without_tables(profile, measure);
        it.waiting.groups = it.by_place(Class::Waiting);
        it.running.groups = it.by_place(Class::Running);
        it
    }

    pub fn without_tables(profile: &'a Profile, measure: &Measure) -> Self {
        let places = Places::of(profile);
        let (classes, measure) = (classify(&places), measure.clone());
        let [waiting, running] = [Topic::Waiting, Topic::Running].map(Table::empty);
        let mut it = Self { profile, measure, places, classes, active: 0, waiting, running };
        it.active = it.weight_of(Class::Waiting).saturating_add(it.weight_of(Class::Running));
        it
    }

    pub fn samples_of(&self, class: Class) -> impl Iterator<Item = SampleId> + Clone {
        (0..).map(SampleId).zip(&self.classes).filter(move |it| *it.1 == class).map(|it| it.0)
    }

    pub fn weight(&self, ids: impl IntoIterator<Item = SampleId>) -> u64 {
        self.measure.sum(ids.into_iter().map(|id| &self.profile.sample(id).tally))
    }

    pub fn weight_of(&self, class: Class) -> u64 {
        self.weight(self.samples_of(class))
    }

    pub fn share(&self, weight: u64) -> f64 {
        Nanos(weight).percent_of(Nanos(self.active))
    }

    /// For a connection it is where its handler was, if that is known.
    pub fn place(&self, id: SampleId) -> Place<'a> {
        self.place_of(self.profile.sample(id), self.classes[id.0 as usize])
    }

    pub fn place_of(&self, sample: &Sample, class: Class) -> Place<'a> {
        match (sample.handler(), class) {
            (Some(handler), _) => self.places.of_any(handler.stack),
            (None, Class::Running) => self.places.of_running(sample.stack),
            (None, _) if reasons::is_built_in(reasons::kind(self.profile, sample)) => {
                Place { library: None, operation: None, ..self.places.of_wait(sample.stack, None) }
            }
            (None, _) => self.places.of_wait(sample.stack, sample.context.caller),
        }
    }

    /// The samples that have a key, by that key, each with their weight. The heaviest come first.
    pub fn split<K: Hash + Eq>(
        &self,
        ids: impl IntoIterator<Item = SampleId>,
        key: impl Fn(SampleId) -> Option<K>,
    ) -> Vec<(K, u64, Vec<SampleId>)> {
        let mut parts = IndexMap::<K, Vec<SampleId>, RandomState>::default();
        for (id, key) in ids.into_iter().filter_map(|id| Some((id, key(id)?))) {
            parts.entry(key).or_default().push(id);
        }
        let weighed =
            parts.into_iter().map(|(key, ids)| (key, self.weight(ids.iter().copied()), ids));
        let mut parts = Vec::from_iter(weighed.filter(|part| part.1 > 0));
        parts.sort_by_key(|part| Reverse(part.1));
        parts
    }

    /// The key with the most weight, and its percentage of all these samples' weight.
    pub fn main<K: Hash + Eq>(
        &self,
        ids: &[SampleId],
        key: impl Fn(&'a Sample) -> Option<K>,
    ) -> Option<(K, f64)> {
        let parts = self.split(ids.iter().copied(), |id| key(self.profile.sample(id)));
        let all = Nanos(self.weight(ids.iter().copied()));
        parts.into_iter().next().map(|(key, weight, _)| (key, Nanos(weight).percent_of(all)))
    }

    /// A row for each process's name, place and kind of wait. A thread waits for a CPU or the GIL wherever it
    /// happens to be, so those waits have no place.
    pub fn by_place(&self, class: Class) -> Vec<Group<'a>> {
        let profile = self.profile;
        let key = |id| {
            let sample = profile.sample(id);
            let has_place = match sample.label {
                Label::OffCpu(State::Runnable) => false,
                Label::Listener(_) => sample.handler().is_some(),
                _ => reasons::kind(profile, sample) != reasons::GIL,
            };
            let place = if has_place { self.place(id) } else { Place::default() };
            let process = sample
                .handler()
                .map(|it| it.process.as_str())
                .or(profile.process_of(sample.thread));
            let names = (place.function.map(|it| it.name.as_str()), place.library, place.operation);
            Some((process, has_place, names, reasons::kind(profile, sample)))
        };
        let rows = self.split(self.samples_of(class), key);
        let has_several = rows.iter().any(|row| row.0.0 != rows[0].0.0);
        let row = |((process, has_place, ..), _, members): (
            (Option<&str>, bool, _, _),
            _,
            Vec<SampleId>,
        )| {
            let path = if has_place { self.place(members[0]).path() } else { String::new() };
            let process = process.filter(|&it| (has_several || path.is_empty()) && it != path);
            let process = process.map(text::frame);
            let parts =
                Vec::from_iter(process.into_iter().chain((!path.is_empty()).then_some(path)));
            let name = if parts.is_empty() { "?".into() } else { parts.join(": ") };
            let mut group = Group::of_samples(name, profile, members);
            let is_only_listener = has_place && profile.listeners.len() == 1;
            if class != Class::Running && !is_only_listener {
                group.title = Some(format!("for {}", self.reason(&group.members, str::to_owned)));
            }
            group
        };
        rows.into_iter().map(row).collect()
    }
}
