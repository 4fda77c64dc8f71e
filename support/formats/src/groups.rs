//! A profile's tallies by state, lock, listener and so on, for every output that has tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use xprof_core::{Hold, Label, Nanos, Profile, Sample, SampleId, State, Tally, Waker, percentile};

use crate::findings::Places;
use crate::measure::Measure;
use crate::view::object_of;
use crate::{GroupBy, View, culprits, functions, text};

/// Enough to get from a lock's own code to its user.
const HOLDER_FRAMES: usize = 4;
/// A histogram's first row is for times below 2 to this power, in nanoseconds.
const FIRST_ROW: u32 = 10;

pub const TIMES: [&str; 5] = ["mean", "min", "max", "p50", "p99"];
pub const QUEUE: [&str; 4] = ["peak depth", "backlog", "overflows", "never accepted"];

pub struct Group<'a> {
    pub name: String,
    /// Its process's title in a table by pid, or what its waits were for.
    pub title: Option<String>,
    pub sum: Tally,
    /// Empty for holds, which are no samples.
    pub members: Vec<SampleId>,
    parts: Vec<&'a Tally>,
}

impl<'a> Group<'a> {
    fn new(name: String, parts: Vec<&'a Tally>) -> Self {
        let mut sum = Tally::default();
        parts.iter().for_each(|tally| sum.merge(tally));
        Self { name, title: None, sum, members: Vec::new(), parts }
    }

    pub fn of_samples(name: String, profile: &'a Profile, members: Vec<SampleId>) -> Self {
        let parts = members.iter().map(|&id| &profile.sample(id).tally).collect();
        Self { members, ..Self::new(name, parts) }
    }

    /// Its name, and its title after that.
    pub fn caption(&self) -> String {
        match &self.title {
            Some(reason) if reason.starts_with("for ") => format!("{}, {reason}", self.name),
            Some(title) => format!("{} {title}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn of_all(name: String, groups: &[Self]) -> Self {
        Self::new(name, groups.iter().flat_map(|group| &group.parts).copied().collect())
    }

    /// In the order of `TIMES`.
    pub fn times(&self, measure: &Measure) -> [Option<Nanos>; 5] {
        let sum = &self.sum;
        let timed = |time: Nanos| (!sum.histogram.is_empty()).then_some(time);
        [
            sum.total_ns.0.checked_div(sum.count).map(Nanos).filter(|_| measure.scale.is_time()),
            timed(sum.min_ns),
            timed(sum.max_ns),
            percentile(&self.parts, 50.0),
            percentile(&self.parts, 99.0),
        ]
    }
}

/// What a table's rows are.
#[derive(Clone, PartialEq, Eq)]
pub enum Topic {
    /// The findings: waits and CPU time by their places.
    Waiting,
    Running,
    /// Both, in a comparison.
    Place,
    State,
    Process,
    Lock,
    Listener,
    WaitEvent,
    HeldLock,
    Holder,
    Culprit,
    Object,
    /// Processes by pid.
    Titled,
    Function,
    /// Any other keys of `--group-by`, by their names.
    Keys(String),
}

impl Topic {
    pub fn title(&self) -> &str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Place => "where",
            Self::State => "state",
            Self::Process => "process",
            Self::Lock => "lock",
            Self::Listener => "listener",
            Self::WaitEvent => "wait event",
            Self::HeldLock => "held lock",
            Self::Holder => "held lock, holder",
            Self::Culprit => "culprit",
            Self::Object => "object",
            Self::Titled => "pid, title",
            Self::Function => "function",
            Self::Keys(names) => names,
        }
    }

    /// Holds are no part of the profile's total, so they have no share of it.
    pub fn has_shares(&self) -> bool {
        !matches!(self, Self::HeldLock | Self::Holder)
    }

    pub fn is_general(&self) -> bool {
        matches!(self, Self::State | Self::Process | Self::Titled)
    }
}

/// The heaviest first.
pub struct Table<'a> {
    pub topic: Topic,
    pub groups: Vec<Group<'a>>,
}

impl Table<'_> {
    pub fn empty(topic: Topic) -> Self {
        Self { topic, groups: Vec::new() }
    }

    /// In the order of `QUEUE`, if the group is a listener.
    pub fn queue(&self, profile: &Profile, group: &Group) -> [Option<u64>; 4] {
        let mut listeners = profile.listeners.iter().filter(|_| self.topic == Topic::Listener);
        let listener = listeners.find(|listener| listener.name == group.name);
        listener
            .map(|it| [Some(it.peak_depth), it.backlog, it.overflows, Some(it.never_accepted)])
            .unwrap_or_default()
    }
}

pub struct Tables<'a, 'b> {
    pub profile: &'a Profile,
    pub measure: &'b Measure,
}

impl<'a> Tables<'a, '_> {
    /// The heaviest first.
    fn ranked(&self, items: impl Iterator<Item = (String, &'a Tally)>) -> Vec<Group<'a>> {
        let mut parts = BTreeMap::<String, Vec<&Tally>>::new();
        items.for_each(|(name, tally)| parts.entry(name).or_default().push(tally));
        self.sorted(parts.into_iter().map(|(name, it)| Group::new(name, it)).collect())
    }

    fn sorted(&self, mut groups: Vec<Group<'a>>) -> Vec<Group<'a>> {
        groups.sort_by_key(|group| Reverse(self.measure.exact(&group.sum)));
        groups
    }

    /// Of the samples that are in one.
    pub fn groups(&self, group_of: impl Fn(&Sample) -> Option<String>) -> Vec<Group<'a>> {
        let mut members = BTreeMap::<String, Vec<SampleId>>::new();
        for (id, sample) in (0..).map(SampleId).zip(&self.profile.samples) {
            group_of(sample).into_iter().for_each(|name| members.entry(name).or_default().push(id));
        }
        self.sorted(
            members
                .into_iter()
                .map(|(name, it)| Group::of_samples(name, self.profile, it))
                .collect(),
        )
    }

    fn of(&self, topic: Topic, group_of: impl Fn(&Sample) -> Option<String>) -> Table<'a> {
        Table { topic, groups: self.groups(group_of) }
    }

    pub fn by(&self, keys: &[GroupBy]) -> Table<'a> {
        let topic = match keys {
            [GroupBy::State] => Topic::State,
            [GroupBy::Lock] => Topic::Lock,
            [GroupBy::Listener] => Topic::Listener,
            [GroupBy::Object] => Topic::Object,
            _ => Topic::Keys(Vec::from_iter(keys.iter().map(|key| key.name())).join(", ")),
        };
        let name = |sample: &Sample| {
            let values = Vec::from_iter(keys.iter().map(|key| key.value(self.profile, sample)));
            (!keys.is_empty()).then(|| values.join(", "))
        };
        let mut table = self.of(topic, name);
        if keys.contains(&GroupBy::Pid) {
            let mut titles = self.titles(name);
            table.groups.iter_mut().for_each(|group| group.title = titles.remove(&group.name));
        }
        table
    }

    /// For each group, the title or else the name of its process. After an exec that is the one with the most time.
    fn titles(&self, group_of: impl Fn(&Sample) -> Option<String>) -> BTreeMap<String, String> {
        let mut heaviest = BTreeMap::<String, &Sample>::new();
        for sample in &self.profile.samples {
            let known = heaviest.entry(group_of(sample).unwrap_or_default()).or_insert(sample);
            if sample.tally.total_ns > known.tally.total_ns {
                *known = sample;
            }
        }
        let title = |(name, sample)| {
            let thread = self.profile.thread_of(sample).filter(|it| it.merged.is_none())?;
            let title = [&thread.title, &thread.process].into_iter().find(|it| !it.is_empty())?;
            Some((name, title.clone()))
        };
        heaviest.into_iter().filter_map(title).collect()
    }

    /// Empty unless there are several, and a title tells more than their names.
    pub fn titled_processes(&self) -> Table<'a> {
        let has_title = self.profile.threads.iter().any(|thread| !thread.title.is_empty());
        let groups = self.by(if has_title { &[GroupBy::Pid] } else { &[] }).groups;
        Table { topic: Topic::Titled, groups: if groups.len() > 1 { groups } else { Vec::new() } }
    }

    /// Of the waits that were not idle, without their runnable ends. Empty if the labels tell it all.
    pub fn objects(&self) -> Table<'a> {
        self.of(Topic::Object, |sample| {
            let is_telling = !self.profile.objects.is_empty()
                && !sample.context.is_idle
                && sample.label != Label::OffCpu(State::Runnable);
            is_telling.then(|| object_of(self.profile, sample))?
        })
    }

    /// Whom the waits that were not idle are blamed on, timers and interrupts aside.
    pub fn culprits(&self) -> Table<'a> {
        let places = Places::of(self.profile);
        self.of(Topic::Culprit, |sample| {
            let waker = sample.context.waker.as_ref().filter(|_| !sample.context.is_idle)?;
            let is_named = waker.pid.is_some()
                || [Waker::THROTTLED, Waker::UNKNOWN].contains(&&*waker.process);
            is_named.then(|| culprits::culprit(&places, waker))
        })
    }

    pub fn states(&self) -> Table<'a> {
        self.of(Topic::State, |sample| GroupBy::State.known_value(self.profile, sample))
    }

    pub fn processes(&self) -> Table<'a> {
        self.of(Topic::Process, |sample| self.profile.process_of(sample.thread).map(Into::into))
    }

    pub fn locks(&self) -> Table<'a> {
        self.of(Topic::Lock, |sample| match &sample.label {
            Label::Lock(name) => Some(name.clone()),
            _ => None,
        })
    }

    /// Empty if no caller is known.
    pub fn callers(&self) -> Table<'a> {
        let is_known = self.profile.samples.iter().any(|sample| sample.context.caller.is_some());
        self.by(if is_known { &[GroupBy::Caller] } else { &[] })
    }

    pub fn wait_events(&self) -> Table<'a> {
        self.of(Topic::WaitEvent, |sample| sample.context.wait_event.clone())
    }

    /// Of folded text, only the samples tell.
    pub fn listeners(&self) -> Table<'a> {
        if self.profile.listeners.is_empty() {
            let name =
                |it: &Label| if let Label::Listener(name) = it { Some(name.clone()) } else { None };
            return self.of(Topic::Listener, |sample| name(&sample.label));
        }
        let items = self.profile.listeners.iter().map(|it| (it.name.clone(), &it.tally));
        let mut groups = self.ranked(items);
        for (id, sample) in (0..).map(SampleId).zip(&self.profile.samples) {
            let is_its = |it: &&mut Group| matches!(&sample.label, Label::Listener(name) if *name == it.name);
            groups.iter_mut().find(is_its).into_iter().for_each(|group| group.members.push(id));
        }
        Table { topic: Topic::Listener, groups }
    }

    pub fn holds(&self) -> [Table<'a>; 2] {
        let table = |topic, name: &dyn Fn(&Hold) -> String| {
            let items = self.profile.holds.iter().map(|it| (name(it), &it.tally));
            Table { topic, groups: self.ranked(items) }
        };
        [
            table(Topic::HeldLock, &|hold| hold.lock.clone()),
            table(Topic::Holder, &|hold| format!("{}, {}", hold.lock, holder(self.profile, hold))),
        ]
    }

    /// All that have a row.
    pub fn all(&self, view: &View) -> Vec<Table<'a>> {
        let mut all =
            vec![self.locks(), self.callers(), self.listeners(), self.culprits(), self.objects()];
        all.extend(self.holds());
        all.extend([self.wait_events(), self.states(), self.processes(), self.titled_processes()]);
        let asked = self.by(&view.group_by);
        all.retain(|table| table.topic != asked.topic);
        all.insert(0, asked);
        all.retain(|table| !table.groups.is_empty());
        all
    }
}

pub fn holder(profile: &Profile, hold: &Hold) -> String {
    let (thread, stack) =
        (&profile.threads[hold.thread.0 as usize], &profile.stacks[hold.stack.0 as usize]);
    let place = functions::callers(profile, stack, stack.len(), HOLDER_FRAMES);
    let place = if place.is_empty() { place } else { format!(" in {place}") };
    text::printable(&format!("{} {}{place}", thread.name, thread.tid))
}

/// `(bound, count)` for each doubling, from the first that is used to the last.
pub fn doublings(tally: &Tally) -> Vec<(Nanos, u64)> {
    let mut rows = BTreeMap::<u32, u64>::new();
    for bucket in &tally.histogram {
        let row = rows.entry((u64::BITS - bucket.0.0.leading_zeros()).max(FIRST_ROW)).or_default();
        *row = row.saturating_add(bucket.2);
    }
    let ends = rows.keys().next().zip(rows.keys().last());
    let row = |row| {
        (Nanos(1u64.checked_shl(row).unwrap_or(u64::MAX)), rows.get(&row).copied().unwrap_or(0))
    };
    ends.into_iter().flat_map(|(&first, &last)| first..=last).map(row).collect()
}
