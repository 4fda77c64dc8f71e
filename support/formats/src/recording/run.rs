//! The recording's `run`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xprof_core as model;
use xprof_core::{Budget, Detail, Nanos, Plan, Tid};

use super::tables::{Tally, is_default};

/// Defines a struct with the fields of the model's struct of that name, and the conversions both ways.
macro_rules! twin {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? }) => {
        #[derive(Serialize, Deserialize)]
        struct $name {
            $($(#[$attribute])* $field: $type,)*
        }

        impl From<model::$name> for $name {
            fn from(model::$name { $($field),* }: model::$name) -> Self {
                Self { $($field),* }
            }
        }

        impl From<$name> for model::$name {
            fn from($name { $($field),* }: $name) -> Self {
                Self { $($field),* }
            }
        }
    };
}

twin!(Host { name: String, os: String, kernel: String, arch: String, cpus: u32 });
twin!(Window {
    start_unix_us: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    start_ns: Nanos,
    length_ns: Nanos,
});
twin!(Walks {
    in_kernel: u64,
    copied: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    hopped: u64,
});
twin!(ProbeCost { stacks_ns: Nanos, timing_ns: Nanos });
twin!(Sampling {
    budget_ppm: Budget,
    waits: u64,
    total_ns: Nanos,
    skipped: u64,
    skipped_ns: Nanos,
});

twin!(Episode { start_unix_us: u64, length_ns: Nanos, tid: Tid, name: String });

#[derive(Serialize, Deserialize)]
struct Episodes {
    slow: Tally,
    usual: Tally,
    compared: u64,
    slowest: Vec<Episode>,
}

#[derive(Serialize, Deserialize)]
struct Cost {
    probes: Option<ProbeCost>,
    own_ns: Nanos,
    setup_ns: Nanos,
    target_ns: Option<Nanos>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "model::Quantity", rename_all = "kebab-case")]
enum Quantity {
    OnCpu,
    OffCpu,
    Wall,
    LockWait,
    AcceptLatency,
    Path,
    Event(String),
    Unstated,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "model::Scale", rename_all = "kebab-case")]
enum Scale {
    Time { unit_ns: u64 },
    Numbers { unit: Option<String>, decimals: u32 },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "model::Source", rename_all = "kebab-case")]
enum Source {
    Plan(Plan),
    Import {
        #[serde(with = "Quantity")]
        quantity: model::Quantity,
        #[serde(with = "Scale")]
        scale: model::Scale,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten, with = "Source")]
    source: model::Source,
    #[serde(default)]
    detail: Detail,
    target: String,
    #[serde(default, skip_serializing_if = "is_default")]
    selection: String,
    #[serde(default, skip_serializing_if = "is_default")]
    whole_command: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    filtered: bool,
    backend: String,
    host: Host,
    window: Window,
    walks: Walks,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cost: Option<Cost>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sampling: Option<Sampling>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    episodes: Option<Episodes>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, String>,
}

impl From<model::Run> for Run {
    fn from(run: model::Run) -> Self {
        Self {
            source: run.source,
            detail: run.detail,
            target: run.target,
            selection: run.selection,
            whole_command: run.is_whole_command,
            filtered: run.is_filtered,
            backend: run.backend,
            host: run.host.into(),
            window: run.window.into(),
            walks: run.walks.into(),
            cost: run.cost.map(|model::Cost { probes, own_ns, setup_ns, target_ns }| Cost {
                probes: probes.map(Into::into),
                own_ns,
                setup_ns,
                target_ns,
            }),
            sampling: run.sampling.map(Into::into),
            episodes: run.episodes.map(|model::Episodes { slow, usual, compared, slowest }| {
                Episodes {
                    slow: (&slow).into(),
                    usual: (&usual).into(),
                    compared,
                    slowest: slowest.into_iter().map(Into::into).collect(),
                }
            }),
            tags: run.tags,
        }
    }
}

impl From<Run> for model::Run {
    fn from(run: Run) -> Self {
        Self {
            source: run.source,
            detail: run.detail,
            target: run.target,
            selection: run.selection,
            is_whole_command: run.whole_command,
            is_filtered: run.filtered,
            backend: run.backend,
            host: run.host.into(),
            window: run.window.into(),
            walks: run.walks.into(),
            cost: run.cost.map(|Cost { probes, own_ns, setup_ns, target_ns }| model::Cost {
                probes: probes.map(Into::into),
                own_ns,
                setup_ns,
                target_ns,
            }),
            sampling: run.sampling.map(Into::into),
            episodes: run.episodes.map(|Episodes { slow, usual, compared, slowest }| {
                model::Episodes {
                    slow: slow.into(),
                    usual: usual.into(),
                    compared,
                    slowest: slowest.into_iter().map(Into::into).collect(),
                }
            }),
            tags: run.tags,
        }
    }
}
