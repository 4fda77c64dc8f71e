//! The eBPF backend, for Linux 6.1 and later. ARCHITECTURE.md describes how it works.
//!
//! This crate is internal to xprof; its interface may change in any version.
#![cfg(target_os = "linux")]

mod abi;
mod addresses;
mod announced;
mod assemble;
mod capture;
mod causes;
mod control;
mod drainer;
mod entry_costs;
mod glossary;
mod hooks;
mod hot;
mod inbox;
mod inspector;
mod interval;
mod kernel_stacks;
mod landmarks;
mod ledger;
mod listeners;
mod loader;
mod maps;
mod namer;
mod objects;
mod parking;
mod pieces;
mod privileges;
mod probes;
mod process_memory;
mod queue_hooks;
mod requirements;
mod runtimes;
mod servers;
mod settings;
mod shares;
mod sideband;
#[cfg(all(test, target_arch = "x86_64"))]
mod simulated;
mod sys;
mod teacher;
mod threads;
mod titles;
mod tracefs;
mod unwinder;
mod user_stacks;

pub use capture::replay::{Replayed, replay};
use xprof_core::{Backend, Capture, Failure, Finding, Request, Support};

/// Of threads, stacks, causes, wakers, objects and listeners, as the probes number them.
type Ids = foldhash::HashSet<u64>;
type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

pub struct Ebpf;

const NAME: &str = "ebpf";

impl Backend for Ebpf {
    fn name(&self) -> &'static str {
        NAME
    }

    fn check(&self, request: &Request) -> Support {
        match requirements::shortcomings(request) {
            Ok(notices) if notices.is_empty() => Support::Exact,
            Ok(notices) => Support::Degraded(notices),
            Err(failure) => Support::Unavailable(failure),
        }
    }

    fn diagnose(&self) -> Vec<Finding> {
        requirements::diagnose()
    }

    fn start(&self, request: Request) -> Result<Box<dyn Capture>, Failure> {
        Ok(Box::new(capture::EbpfCapture::start(request)?))
    }
}
