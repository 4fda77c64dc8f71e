//! The time on the CPU: each thread's measured time, divided among its samples.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::{
    Context, Flawed, Label, LossKind, Marker, Nanos, Plan, ProfileBuilder, Subject, Tally,
    ThreadId, divide,
};

#[derive(Default)]
struct Running {
    time: Nanos,
    samples: IndexMap<Flawed, u64>,
}

#[derive(Default)]
pub struct CpuTime(BTreeMap<Option<ThreadId>, Running>);

impl CpuTime {
    pub fn ran(&mut self, thread: Option<ThreadId>, time: Nanos) {
        self.0.entry(thread).or_default().time += time;
    }

    pub fn sampled(&mut self, subject: Flawed, count: u64) {
        let sum = self.0.entry(subject.0.thread).or_default().samples.entry(subject).or_default();
        *sum = sum.saturating_add(count);
    }

    /// `oncpu` measures no time, so there each sample stands for one period.
    pub fn add_to(self, profile: &mut ProfileBuilder, plan: &Plan) {
        for (thread, running) in self.0 {
            let counts: Vec<u64> = running.samples.values().copied().collect();
            let time = match (plan, plan.period()) {
                (Plan::OnCpu { .. }, Some(period)) => {
                    counts.iter().map(|&count| Nanos(period.0.saturating_mul(count))).sum()
                }
                _ => running.time,
            };
            if counts.is_empty() {
                let marker = profile.marker(Marker::Unsampled);
                let subject = Subject {
                    thread,
                    stack: profile.stack(vec![marker]),
                    label: Label::OnCpu,
                    context: Context::default(),
                };
                profile.add((subject, Some(LossKind::Unsampled)), &Tally::untimed(0, time));
            }
            for ((subject, count), part) in running.samples.into_iter().zip(divide(time, &counts)) {
                profile.add(subject, &Tally::untimed(count, part));
            }
        }
    }
}
