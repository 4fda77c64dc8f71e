//! The command that would tell the reader most.

use xprof_core::{Label, Nanos, Plan, Source, State};

use super::{Class, Findings, reasons};
use crate::{View, intervals};

/// `oncpu` has seen little of a target that ran for less of the window than this.
const MOSTLY_RUNNING_PERCENT: f64 = 50.0;
/// A longer target ends in `...`.
const LONGEST_SELECTION: usize = 40;

pub struct Next {
    pub command: String,
    /// What it shows.
    pub purpose: &'static str,
}

/// The command's name, and the options that choose its listeners.
fn plan_words(plan: &Plan) -> String {
    match plan {
        Plan::AcceptLatency { port: Some(port), path: None, .. } => {
            format!("accept-latency --port {port}")
        }
        Plan::Why { functions, slow_ns, thread, .. } => {
            let options = functions.iter().map(|it| format!(" --function '{it}'"));
            let options = options.chain(thread.iter().map(|it| format!(" --thread '{it}'")));
            let min = slow_ns.map(|it| {
                format!(
                    " --min {}",
                    humantime::format_duration(it.into()).to_string().replace(' ', "")
                )
            });
            String::from_iter(["why".into()].into_iter().chain(options).chain(min))
        }
        _ => plan.name().into(),
    }
}

impl Findings<'_> {
    fn trace(&self, words: &str, purpose: &'static str) -> Next {
        let run = &self.profile.run;
        let selection = match run.selection.as_str() {
            "" if run.target == "the whole machine" => String::new(),
            "" => "TARGET".into(),
            it if it.len() > LONGEST_SELECTION => {
                let start = &it[..it.floor_char_boundary(LONGEST_SELECTION - " ...".len())];
                let words = start.rsplit_once(' ').filter(|it| !it.0.ends_with("--"));
                words.map_or(format!("{start}..."), |it| format!("{} ...", it.0))
            }
            it => it.into(),
        };
        Next { command: format!("xprof {words} {selection}").trim_end().into(), purpose }
    }

    /// Another trace, if one would show what this one could not.
    pub fn next_trace(&self) -> Option<Next> {
        let (profile, run) = (self.profile, &self.profile.run);
        let Source::Plan(plan) = &run.source else { return None };
        let with = |option: &str, purpose| {
            Some(self.trace(&format!("{} {option}", plan_words(plan)), purpose))
        };
        let wall = |purpose| Some(self.trace("wall", purpose));
        let waited = Nanos(self.weight_of(Class::Waiting));
        let ran = run.cost.and_then(|cost| cost.target_ns).unwrap_or_default();
        let top = self.waiting.groups.first().filter(|row| {
            row.sum.total_ns > Nanos::ZERO
                && self.measure.exact(&row.sum) >= self.weight_of(Class::Running) / 4
        });
        let top = top.map(|row| profile.sample(row.members[0]));
        match plan {
            _ if profile.standstills.iter().any(|it| it.is_deadlock) => None,
            Plan::AcceptLatency { .. }
                if top.is_some() && !run.detail.blame && run.backend == "ebpf" =>
            {
                with("--blame", "what the server did meanwhile")
            }
            Plan::OnCpu { .. }
                if profile.total().percent_of(run.window.length_ns) < MOSTLY_RUNNING_PERCENT =>
            {
                wall("where it waits")
            }
            Plan::Why { .. } => {
                let (pid, _) = self.main(
                    &self.waiting.groups.first().filter(|_| top.is_some())?.members,
                    |it| it.context.waker.as_ref()?.pid,
                )?;
                let (added, purpose) =
                    (format!("--pid {pid}"), "to follow the path into that process");
                // The first process is the one that the path starts from.
                match run.selection.contains("--pid ") && !run.selection.contains("-- ") {
                    true => Some(Next {
                        command: format!("xprof {} {} {added}", plan_words(plan), run.selection),
                        purpose,
                    }),
                    false => with(&added, purpose).filter(|_| run.selection.contains("-- ")),
                }
            }
            Plan::LockWait { .. } if top.is_none() => wall("all of its time"),
            Plan::OffCpu { .. } if ran > waited && !self.only_waits() && self.measure.is_time() => {
                wall("where it runs")
            }
            Plan::AcceptLatency { .. } | Plan::OnCpu { .. } => None,
            _ if run.detail.blame => {
                let is_backend = top?.context.waker.as_ref()?.state.is_some();
                with("--blame --group-by query", "which statements")
                    .filter(|_| is_backend && !run.detail.queries)
            }
            _ => {
                let top = top?;
                let object = profile.object_of(top);
                match top.label {
                    Label::OffCpu(State::Runnable) if !top.context.is_throttled => {
                        with("--blame", "who has the CPU")
                    }
                    Label::OffCpu(State::Runnable) => None,
                    Label::Lock(_) => with("--blame", "who holds the lock"),
                    _ if object.is_some_and(|it| it.starts_with("lock ")) => {
                        with("--blame", "who holds the lock")
                    }
                    _ => with("--blame", "who ends the waits").filter(|_| {
                        matches!(reasons::kind(profile, top), "pipe" | "unix" | "sleep" | "blocked")
                    }),
                }
            }
        }
    }

    pub fn next(&self, view: &View) -> Option<Next> {
        let report = |options: &str, purpose| {
            Some(Next {
                command: format!("xprof report {} {options}", view.saved_as.as_ref()?),
                purpose,
            })
        };
        let worst = intervals::options_for_worst(&view.intervals)
            .and_then(|it| report(&it, "the worst interval"));
        let has_stacks = !self.profile.samples.is_empty();
        let page = || {
            report("-o report.html", "the flame graph").or_else(|| match &self.profile.run.source {
                Source::Plan(plan) => Some(
                    self.trace(&format!("{} -o report.html", plan_words(plan)), "the flame graph"),
                ),
                Source::Import { .. } => None,
            })
        };
        worst.or_else(|| self.next_trace()).or_else(|| page().filter(|_| has_stacks))
    }
}
