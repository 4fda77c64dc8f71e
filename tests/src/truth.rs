//! What a workload has measured of itself. See `workloads/truth.h`.

use crate::{Bracket, MS, is_emulated};

/// The longest that the host is taken to keep an emulated CPU waiting.
const STALL: f64 = 20.0 * MS;

/// The `name number` lines that a workload printed.
pub struct Truth(pub String);

impl Truth {
    pub fn all(&self, name: &str) -> Vec<f64> {
        let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
        self.0.lines().filter_map(value).collect()
    }

    #[track_caller]
    pub fn sum(&self, name: &str) -> f64 {
        let values = self.all(name);
        assert!(!values.is_empty(), "the workload did not tell {name}:\n{}", self.0);
        values.iter().sum()
    }

    /// A nap's least rests on the thread's CPU clock, which stops shortly before the probes run. If an
    /// emulated CPU stalls in between, no clock of the thread shows it. Each figure may have one such stall.
    fn stall(&self, name: &str) -> f64 {
        if is_emulated() && !self.all(&format!("{name} naps")).is_empty() { STALL } else { 0.0 }
    }

    /// All that was told of `name`, added up.
    #[track_caller]
    pub fn bracket(&self, name: &str) -> Bracket {
        Bracket {
            least: self.sum(&format!("{name} least")) - self.stall(name),
            most: self.sum(&format!("{name} most")),
        }
    }

    /// One for each time that `name` was told.
    pub fn brackets(&self, name: &str) -> Vec<Bracket> {
        let stall = self.stall(name);
        let bracket = |(least, most)| Bracket { least: least - stall, most };
        self.pairs(name, ["least", "most"]).map(bracket).collect()
    }

    /// The values of the lines `NAME FIRST` and `NAME SECOND`, in pairs.
    pub fn pairs(&self, name: &str, ends: [&str; 2]) -> impl Iterator<Item = (f64, f64)> + use<> {
        let [first, second] = ends.map(|end| self.all(&format!("{name} {end}")));
        assert_eq!(first.len(), second.len(), "{name}:\n{}", self.0);
        first.into_iter().zip(second)
    }

    /// What a sampler at `hz` can find of the CPU time `name`.
    #[track_caller]
    pub fn sampled(&self, name: &str, hz: f64) -> Bracket {
        self.bracket(name).give_or_take(self.sampling_error(hz))
    }

    /// A sampler may be one sample out in each stretch that the thread ran for. Those errors are
    /// nearly independent, with a deviation of at most half a sample each. This is six deviations of their
    /// sum, and a bias for each stretch: the sampler's interrupt also runs other threads' timers that are
    /// about to be due, so preemptions tend to come just after a sample.
    #[track_caller]
    pub fn sampling_error(&self, hz: f64) -> f64 {
        const BIAS_NS: f64 = 100_000.0;
        let stretches = self.sum("stretches");
        stretches.min(3.0 * stretches.sqrt()) * 1e9 / hz + stretches * BIAS_NS
    }
}
