//! What every part of xprof agrees on: a [`Plan`] and a [`Target`] go into a [`Backend`], and a
//! [`Profile`] comes out. Nothing here calls the operating system.
//!
//! This crate is internal to xprof; its interface may change in any version.

mod backend;
mod blame;
mod builder;
mod cost;
mod culprit;
mod episode;
mod estimate;
mod frame;
mod label;
mod listener;
mod loss;
mod plan;
mod profile;
mod quantity;
mod run;
mod sequences;
mod size;
mod tally;
mod target;
mod timeline;
mod units;

pub use backend::{Backend, Capture, Failure, Finding, Progress, Request, Support, Verdict};
pub use blame::shares;
pub use builder::{Flawed, ProfileBuilder, Subject};
pub use cost::{Budget, Cost, ProbeCost, Sampling};
pub use culprit::{Member, Role, Standstill, Waker};
pub use episode::{Episode, Episodes};
pub use estimate::{Witness, apportion};
pub use frame::{Frame, FrameKind, Marker, Module};
pub use label::{Label, State};
pub use listener::{Accept, Listener};
pub use loss::{Loss, LossKind};
pub use plan::{Detail, LockScope, Plan, SocketFamily};
pub use profile::{
    Context, FrameId, Hold, Merged, ModuleId, ObjectId, ProcessIdentity, Profile, QueryId, Sample,
    SampleId, SingleWait, StackId, StackQuality, Thread, ThreadId, ThreadIdentity,
};
pub use quantity::{Quantity, Scale, Source};
pub use run::{Host, Run, Walks, Window};
pub use sequences::Sequences;
pub use tally::{Bucket, Tally, percentile};
pub use target::{Binary, LINUX_NAME_BYTES, Target, Tree};
pub use timeline::{SampleTimes, Span, TimeRange, Timeline, Wait};
pub use units::{Nanos, Pid, Tid, counted, divide};
