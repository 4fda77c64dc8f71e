//! `xprof report` on other tools' captures. Those in `fixtures/captures` are the real tools' output on
//! xprof's own workloads, mostly excerpts; their totals were worked out apart from xprof.

mod aggregations;
mod bpftrace;
#[path = "../common/mod.rs"]
mod common;
mod declined;
mod event_traces;
mod folded;
mod limits;
mod perf;
mod pprof;
mod properties;
mod recorded;
