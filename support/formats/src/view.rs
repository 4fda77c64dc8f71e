//! How a profile is shown.

use xprof_core::{Detail, Failure, Label, Plan, Profile, Sample, Tally};

use crate::text;

#[derive(Clone, Debug, Default)]
pub struct View {
    pub unit: Unit,
    /// Each adds a root frame, the first outermost.
    pub group_by: Vec<GroupBy>,
    /// The columns that a summary may use, if it is for a terminal.
    pub width: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    Ns,
    #[default]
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
}

impl GroupBy {
    pub const ALL: [Self; 8] = [
        Self::Pid,
        Self::Thread,
        Self::State,
        Self::Cgroup,
        Self::Lock,
        Self::Caller,
        Self::Query,
        Self::Listener,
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
        }
    }

    /// The group that `sample` is in: `?` if that is not known.
    pub(crate) fn value(self, profile: &Profile, sample: &Sample) -> String {
        let (thread, context) = (profile.thread_of(sample), &sample.context);
        let value = match self {
            Self::State => Some(sample.label.kind().into()),
            Self::Pid => thread.map(|thread| thread.pid.to_string()),
            Self::Thread => thread.map(|thread| format!("{} {}", thread.name, thread.tid)),
            Self::Cgroup => thread.and_then(|thread| thread.cgroup.clone()),
            Self::Lock | Self::Listener => match &sample.label {
                Label::Lock(name) | Label::Listener(name) => Some(name.clone()),
                _ => None,
            },
            Self::Caller => {
                context.caller.map(|id| text::frame_name(&profile.frames[id.0 as usize]))
            }
            Self::Query => context.query.map(|id| match &*profile.queries[id.0 as usize] {
                "" => "none".into(),
                query => query.into(),
            }),
        };
        value.unwrap_or_else(|| "?".into())
    }
}

impl View {
    /// Refuses a grouping by something that is not recorded.
    pub fn check(&self, plan: &Plan, detail: Detail) -> Result<(), Failure> {
        self.group_by.iter().try_for_each(|key| {
            let fix = match key {
                GroupBy::Lock | GroupBy::Caller if !matches!(plan, Plan::LockWait { .. }) => {
                    "trace with xprof lockwait"
                }
                GroupBy::Listener if !matches!(plan, Plan::AcceptLatency { .. }) => {
                    "trace with xprof accept-latency"
                }
                GroupBy::Query if matches!(plan, Plan::AcceptLatency { .. }) => {
                    "trace with xprof lockwait, offcpu or wall"
                }
                GroupBy::Query if !detail.queries => {
                    "trace with --group-by query: statements are read only then"
                }
                _ => return Ok(()),
            };
            Err(Failure::new(
                format!("this {} profile has no {} to group by", plan.name(), key.name()),
                fix,
            ))
        })
    }
}

impl Unit {
    /// The quantity before rounding: nanoseconds, or the count.
    pub(crate) fn exact(self, tally: &Tally) -> u64 {
        if self == Self::Count { tally.count } else { tally.total_ns.0 }
    }

    /// How many of the exact quantity make one of this unit.
    pub(crate) fn size(self) -> u64 {
        match self {
            Self::Ns | Self::Count => 1,
            Self::Us => 1_000,
            Self::Ms => 1_000_000,
        }
    }

    pub(crate) fn rounded(self, tally: &Tally) -> u64 {
        self.round(self.exact(tally))
    }

    pub(crate) fn round(self, exact: u64) -> u64 {
        exact.saturating_add(self.size() / 2) / self.size()
    }

    pub(crate) fn name(self, plan: &Plan) -> &'static str {
        match self {
            Self::Ns => "ns",
            Self::Us => "us",
            Self::Ms => "ms",
            Self::Count => plan.events(),
        }
    }
}
