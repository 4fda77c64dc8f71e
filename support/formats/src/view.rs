//! How a profile is shown.

use xprof_core::{Detail, Failure, Label, Profile, Quantity, Sample, State};

use crate::{Interval, text};

#[derive(Clone, Debug, Default)]
pub struct View {
    /// Without one, microseconds or an import's own.
    pub unit: Option<Unit>,
    /// Each adds a root frame, the first outermost.
    pub group_by: Vec<GroupBy>,
    /// Whether stacks start at their leaves.
    pub invert: bool,
    /// Whether lines end at their labels, as if nothing were blamed.
    pub hides_wakers: bool,
    /// The columns that a summary may use, if it is for a terminal.
    pub width: Option<usize>,
    /// The rows in each of a summary's tables.
    pub top: Option<usize>,
    /// Whether a summary has the largest stacks, all statistics, and the details of cost and unwinding.
    pub is_verbose: bool,
    /// The files from which `xprof report` can read the profile, as a shell needs them.
    pub saved_as: Option<String>,
    /// The recordings that were merged into the profile.
    pub intervals: Vec<Interval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Ns,
    Us,
    Ms,
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupBy {
    Pid,
    Thread,
    State,
    Cgroup,
    Lock,
    Caller,
    Query,
    Listener,
    Object,
}

impl GroupBy {
    pub const ALL: [Self; 9] = [
        Self::Pid,
        Self::Thread,
        Self::State,
        Self::Cgroup,
        Self::Lock,
        Self::Caller,
        Self::Query,
        Self::Listener,
        Self::Object,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pid => "pid",
            Self::Thread => "thread",
            Self::State => "state",
            Self::Cgroup => "cgroup",
            Self::Lock => "lock",
            Self::Caller => "caller",
            Self::Query => "query",
            Self::Listener => "listener",
            Self::Object => "object",
        }
    }

    /// The group that `sample` is in: `?` if that is not known.
    pub(crate) fn value(self, profile: &Profile, sample: &Sample) -> String {
        self.known_value(profile, sample).unwrap_or_else(|| "?".into())
    }

    pub(crate) fn known_value(self, profile: &Profile, sample: &Sample) -> Option<String> {
        let (thread, context) = (profile.thread_of(sample), &sample.context);
        let is_known = |id: u32| id != 0 || !profile.run.source.is_import();
        let merged = thread.filter(|it| it.merged.is_some());
        match self {
            Self::Pid if merged.is_some_and(|it| it.pid.0 == 0) => Some("ended".into()),
            Self::Thread if merged.is_some() => merged.map(|it| format!("{} ended", it.name)),
            Self::State => (sample.label != Label::Absent).then(|| sample.label.kind().into()),
            Self::Pid => thread.filter(|it| is_known(it.pid.0)).map(|it| it.pid.to_string()),
            Self::Thread => {
                thread.filter(|it| is_known(it.tid.0)).map(|it| format!("{} {}", it.name, it.tid))
            }
            Self::Cgroup => thread.and_then(|thread| thread.cgroup.clone()),
            Self::Lock | Self::Listener => match &sample.label {
                Label::Lock(name) | Label::Listener(name) => Some(name.clone()),
                _ => None,
            },
            Self::Object => Some(object_of(profile, sample).unwrap_or_else(|| "none".into())),
            Self::Caller => {
                context.caller.map(|id| text::frame_name(&profile.frames[id.0 as usize]))
            }
            Self::Query => context.query.map(|id| match &*profile.queries[id.0 as usize] {
                "" => "none".into(),
                query => query.into(),
            }),
        }
    }
}

/// What the sample's waits were for.
pub(crate) fn object_of(profile: &Profile, sample: &Sample) -> Option<String> {
    match (profile.object_of(sample), &sample.label) {
        (Some(object), _) => Some(object.into()),
        (None, Label::Lock(name)) => Some(format!("lock {name}")),
        (None, _) => None,
    }
}

impl View {
    pub(crate) fn columns(&self) -> usize {
        const USUAL: usize = 80;
        const FEWEST: usize = 60;
        self.width.unwrap_or(USUAL).max(FEWEST)
    }

    /// Whether rows with a slight share are shown.
    pub(crate) fn shows_small(&self) -> bool {
        self.is_verbose || self.top.is_some()
    }

    pub(crate) fn rows(&self) -> usize {
        const USUAL: usize = 5;
        self.top.unwrap_or(USUAL)
    }

    /// For a profile that has waits, and does not tell what they were for.
    pub fn lacks_objects(&self, profile: &Profile) -> Option<&'static str> {
        let is_lacking = self.group_by.contains(&GroupBy::Object)
            && profile.objects.is_empty()
            && profile.samples.iter().any(|it| {
                matches!(
                    it.label,
                    Label::OffCpu(State::Sleep | State::Io) | Label::Waiting | Label::Absent
                )
            });
        is_lacking.then_some("no object is known, except locks: only the eBPF backend records files, sockets, pipes and children")
    }

    /// Refuses a grouping by something that is not recorded.
    pub fn check(&self, quantity: &Quantity, detail: Detail) -> Result<(), Failure> {
        self.group_by.iter().try_for_each(|key| {
            let fix = match key {
                GroupBy::Lock | GroupBy::Caller if *quantity != Quantity::LockWait => {
                    "trace with xprof lockwait"
                }
                GroupBy::Listener if *quantity != Quantity::AcceptLatency => {
                    "trace with xprof accept-latency"
                }
                GroupBy::Object
                    if matches!(quantity, Quantity::OnCpu | Quantity::AcceptLatency) =>
                {
                    "trace with xprof offcpu, wall or lockwait"
                }
                GroupBy::Query if *quantity == Quantity::AcceptLatency => {
                    "trace with xprof lockwait, offcpu or wall"
                }
                GroupBy::Query if !detail.queries => {
                    "trace with --group-by query: statements are read only then"
                }
                _ => return Ok(()),
            };
            Err(Failure::new(
                format!("this profile of {quantity} has no {} to group by", key.name()),
                fix,
            ))
        })
    }

    /// Refuses what `profile` cannot give, and gives a note on what it gives only in part.
    pub fn check_with(&self, profile: &Profile) -> Result<Option<&'static str>, Failure> {
        let source = &profile.run.source;
        self.check(&source.quantity(), profile.run.detail)?;
        let (is_time, mut samples) = (source.scale().is_time(), profile.samples.iter());
        let is_uncounted = |sample: &Sample| sample.tally.count == 0 && source.is_import();
        match self.unit {
            Some(Unit::Count) if is_time && samples.clone().any(is_uncounted) => {
                match samples.all(is_uncounted) {
                    true => Err(Failure::new(
                        "the capture has times, but does not count their events",
                        "leave --unit count out",
                    )),
                    false => Ok(Some("--unit count leaves out what the capture did not count.")),
                }
            }
            Some(Unit::Ns | Unit::Us | Unit::Ms) if !is_time => {
                Ok(Some("The numbers are not known to be times, so --unit does not apply."))
            }
            _ => Ok(None),
        }
    }
}
