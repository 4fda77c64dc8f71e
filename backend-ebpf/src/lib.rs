//! The eBPF backend, for Linux 6.1 and later. ARCHITECTURE.md describes how it works.
//!
//! This crate is internal to xprof; its interface may change in any version.
#![cfg(target_os = "linux")]

mod abi;
mod assemble;
mod capture;
mod control;
mod kernel_stacks;
mod ledger;
mod live_stack;
mod maps;
mod probes;
mod requirements;
mod settings;
mod sideband;
mod sys;
mod teacher;
mod threads;
mod user_stacks;

use xprof_core::{Backend, Capture, Failure, Finding, Plan, Request, Support, Target};

pub struct Ebpf;

const NAME: &str = "ebpf";

impl Backend for Ebpf {
    fn name(&self) -> &'static str {
        NAME
    }

    fn check(&self, plan: &Plan, target: &Target) -> Support {
        match requirements::shortcomings(plan, target) {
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
