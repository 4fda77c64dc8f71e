//! The recording's tables. References are positions.

use serde::{Deserialize, Serialize};
use xprof_core::{FrameId, Nanos, Pid, Sequences, Tid};

use super::kinds::WireLabel;
use super::run::Run;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Tables that it does not know are ignored. The two largest are converted row by row as they are read.
#[derive(Deserialize)]
pub struct Recording {
    pub run: Run,
    pub modules: Vec<Module>,
    pub frames: Vec<Frame>,
    #[serde(deserialize_with = "super::reading::stacks")]
    pub stacks: Sequences<FrameId>,
    pub threads: Vec<Thread>,
    #[serde(default)]
    pub queries: Vec<String>,
    #[serde(default)]
    pub objects: Vec<String>,
    #[serde(deserialize_with = "super::reading::samples")]
    pub samples: Vec<xprof_core::Sample>,
    #[serde(default)]
    pub usual: Vec<Sample>,
    #[serde(default)]
    pub timeline: Vec<(u32, Nanos, Nanos)>,
    #[serde(default)]
    pub cpu_timeline: Vec<(u32, Nanos, Nanos)>,
    #[serde(default)]
    pub listeners: Vec<Listener>,
    #[serde(default)]
    pub holds: Vec<Hold>,
    #[serde(default)]
    pub standstills: Vec<Standstill>,
    pub losses: Vec<Loss>,
    pub notices: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub build_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub name: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub module: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub offset: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub address: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub line: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub pid: Pid,
    pub tid: Tid,
    pub process: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cgroup: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub process_start_ns: Nanos,
    #[serde(default, skip_serializing_if = "is_default")]
    pub start_ns: Nanos,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end_ns: Nanos,
    #[serde(default, skip_serializing_if = "is_default")]
    pub merged: Option<Merged>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Merged {
    pub threads: u64,
    pub processes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub thread: Option<u32>,
    pub stack: u32,
    pub label: WireLabel,
    #[serde(default, skip_serializing_if = "is_default")]
    pub caller: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_event: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub query: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub object: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waker: Option<Box<Waker>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub via: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub throttled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub queued_before_start: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_accepted: bool,
    pub tally: Tally,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Waker {
    pub process: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pid: Option<Pid>,
    pub stack: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tid: Option<Tid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub statement: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Standstill {
    pub deadlock: bool,
    pub waiters: u64,
    pub length_ns: Nanos,
    pub members: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub who: Waker,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits_for: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub total_ns: Nanos,
    pub min_ns: Nanos,
    pub max_ns: Nanos,
    pub histogram: Box<[(Nanos, Nanos, u64)]>,
}

#[derive(Serialize, Deserialize)]
pub struct Listener {
    pub name: String,
    pub tally: Tally,
    pub never_accepted: u64,
    pub queued_before_start: u64,
    pub peak_depth: u64,
    pub backlog: Option<u64>,
    pub overflows: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Hold {
    pub lock: String,
    pub thread: u32,
    pub stack: u32,
    pub tally: Tally,
    pub spans: Vec<(Nanos, Nanos)>,
}

#[derive(Serialize, Deserialize)]
pub struct Loss {
    pub kind: String,
    pub count: u64,
    pub total_ns: Nanos,
}
