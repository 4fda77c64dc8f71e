//! A thread's two stacks, with their names.

use xprof_core::{Frame, FrameId, FrameKind, LossKind, Marker, Module, ProfileBuilder};
use xprof_waits::locks::{self, Call, Vocabulary};
use xprof_waits::{interrupts, starts_with_any, tracers};

/// The functions in which a process or a thread starts.
const ROOTS: [&str; 10] = [
    "dl_start$",
    "start$",
    "start1$",
    "main$",
    "libc_start",
    "rtld_start",
    "thread_start$",
    "start_thread$",
    "clone$",
    "clone3$",
];

/// One frame. A bare address has neither part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub module: String,
    pub name: Option<String>,
    /// Where xprof has named it from its file.
    pub frame: Option<FrameId>,
    /// The kind of lock that its code is for, where it has no name.
    pub lock: Option<locks::Kind>,
}

/// Both are leaf first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stacks {
    pub kernel: Vec<Place>,
    pub user: Vec<Place>,
    /// Why the user stack does not reach its root.
    pub flaw: Option<LossKind>,
    pub kernel_is_cut: bool,
}

impl Place {
    pub fn new(module: &str, name: Option<String>) -> Self {
        Self { module: module.into(), name, ..Self::default() }
    }

    pub fn call(&self) -> Call<'_> {
        Call { name: self.name.as_deref(), file: &self.module, kind: self.lock }
    }

    pub fn is_bare(&self) -> bool {
        self.name.is_none() && self.module.is_empty()
    }

    /// Empty if it has no name.
    fn function(&self) -> &str {
        self.name.as_deref().unwrap_or("")
    }

    fn is_any(&self, starts: &[&str]) -> bool {
        self.name.as_ref().is_some_and(|name| starts_with_any(name, starts))
    }

    /// Without its file there is no telling a module's unnamed functions apart.
    pub fn frame(&self, kind: FrameKind, profile: &mut ProfileBuilder) -> FrameId {
        if let Some(frame) = self.frame {
            return frame;
        }
        let mut frame = match (&self.name, self.module.as_str()) {
            (Some(name), _) => Frame::new(name, kind),
            (None, module) => Frame::new(
                format!("[{}]", if module.is_empty() { "unknown" } else { module }),
                if kind == FrameKind::User { FrameKind::Unnamed } else { kind },
            ),
        };
        frame.module = (kind == FrameKind::User && !self.module.is_empty())
            .then(|| profile.module(Module { path: self.module.clone(), build_id: None }));
        profile.frame(frame)
    }
}

/// For a walk that does not say how it ended: how many of its frames lead up to a place where threads
/// start. None if it reaches none.
pub fn up_to_start(places: &[Place], vocabulary: &Vocabulary) -> Option<usize> {
    let is_runtime = |place: &&Place| vocabulary.is_library(&place.module) || place.is_any(&ROOTS);
    if let Some(root) = places.iter().rposition(|place| place.is_any(&ROOTS)) {
        return Some(root + places[root..].iter().take_while(is_runtime).count());
    }
    // Without symbols, the C library's start of a thread is known by its calling the program.
    matches!(places, [.., called, last]
        if last.name.is_none() && is_runtime(&last) && !is_runtime(&called) && !called.is_bare())
    .then_some(places.len())
}

impl Stacks {
    /// Leaves out the tracer's own frames. It was asked for at most `limit`.
    pub fn of_kernel(mut kernel: Vec<Place>, limit: usize) -> Self {
        let kernel_is_cut = kernel.len() >= limit;
        // A probe's own work counts for the function that it hooks. An interrupt of that work stays.
        let is_hook = |place: &Place| {
            place.module.starts_with("stap_") || tracers::is_bpf_glue(place.function())
        };
        while let Some(hook) = kernel.iter().rposition(is_hook) {
            let interrupt =
                kernel[..hook].iter().rposition(|place| interrupts::is_entry(place.function()));
            kernel.drain(interrupt.map_or(0, |entry| entry + 1)..=hook);
        }
        let is_tracers =
            |place: &&Place| place.is_bare() || tracers::is_probe(&place.module, place.function());
        kernel.drain(..kernel.iter().take_while(is_tracers).count());
        while kernel.pop_if(|place| place.is_bare()).is_some() {}
        Self { kernel, kernel_is_cut, ..Self::default() }
    }

    pub fn missing(why: LossKind) -> Self {
        Self { flaw: Some(why), ..Self::default() }
    }

    pub fn kernel_names(&self) -> Vec<&str> {
        self.kernel.iter().map(Place::function).collect()
    }

    pub fn has_kernel_frame(&self, starts: &[&str]) -> bool {
        self.kernel.iter().any(|place| place.is_any(starts))
    }

    /// Root first, and with what is wrong with them.
    pub fn frames(&self, profile: &mut ProfileBuilder) -> (Vec<FrameId>, Option<LossKind>) {
        let kernel_flaw = self.kernel_is_cut.then_some(LossKind::TooDeep);
        let mut frames = Vec::new();
        for (places, flaw, kind) in [
            (&self.user, self.flaw, FrameKind::User),
            (&self.kernel, kernel_flaw, FrameKind::Kernel),
        ] {
            let marker =
                if flaw == Some(LossKind::Dropped) { Marker::Lost } else { Marker::Truncated };
            frames.extend(flaw.map(|_| profile.marker(marker)));
            let runs = places.chunk_by(|a, b| a == b && a.name.is_none() && a.frame.is_none());
            frames.extend(runs.rev().map(|run| run[0].frame(kind, profile)));
        }
        (frames, self.flaw.or(kernel_flaw))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_go_and_their_interrupts_stay() {
        let names = "__traceiter_waking try_to_wake_up hrtimer_wakeup asm_sysvec_timer probe_1 \
            __traceiter_sys_exit do_syscall_64";
        let places = names.split(' ').map(|name| Place::new("", Some(name.into())));
        assert_eq!(
            Stacks::of_kernel(places.collect(), 64).kernel_names(),
            ["try_to_wake_up", "hrtimer_wakeup", "asm_sysvec_timer", "do_syscall_64"]
        );
    }
}
