//! Where a stack is, in its reader's terms: one of the program's own functions, and the operation that
//! it had called. The frames of the C library, the kernel and runtimes fold into that operation.

use xprof_core::{Frame, FrameId, FrameKind, Profile, StackId};
use xprof_waits::layers::{Layer, is_comprehension, layer};
use xprof_waits::locks::Vocabulary;

use crate::functions::is_scheduler;
use crate::text;

/// A function with a name stands for unnamed ones up to this many frames beneath it.
const UNNAMED_CALLEES: usize = 3;
const PAGE_FAULTS: [&str; 4] = ["page_fault", "do_mem_abort", "handle_mm_fault", "trap_pfault"];

pub struct Places<'a> {
    pub profile: &'a Profile,
    /// By frame.
    layers: Vec<Layer>,
}

#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    pub function: Option<&'a Frame>,
    /// The position of `function` in the stack.
    pub depth: usize,
    /// The function of a system library through which it got to the operation.
    pub library: Option<&'a str>,
    pub operation: Option<&'a str>,
}

impl<'a> Place<'a> {
    /// Outermost first.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        [self.function.map(|it| it.name.as_str()), self.library, self.operation]
            .into_iter()
            .flatten()
    }

    /// Such as `load_orders > PQexec > poll`. Empty if the stack is.
    pub fn path(&self) -> String {
        Vec::from_iter(self.names().map(text::short_name)).join(" > ")
    }
}

impl<'a> Places<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let vocabulary = Vocabulary::default();
        let of_frame = |frame: &Frame| match frame.kind {
            FrameKind::Kernel | FrameKind::Marker => Layer::System,
            _ => {
                let path = frame.module.map_or("", |id| &profile.modules[id.0 as usize].path);
                layer(&frame.name, path, frame.file.as_deref().unwrap_or_default(), &vocabulary)
            }
        };
        Self { profile, layers: profile.frames.iter().map(of_frame).collect() }
    }

    pub fn layer(&self, id: FrameId) -> Layer {
        self.layers[id.0 as usize]
    }

    pub fn frame(&self, id: FrameId) -> &'a Frame {
        &self.profile.frames[id.0 as usize]
    }

    pub fn ids(&self, stack: StackId) -> &'a [FrameId] {
        &self.profile.stacks[stack.0 as usize]
    }

    fn is_named(&self, id: FrameId) -> bool {
        !matches!(self.frame(id).kind, FrameKind::Unnamed | FrameKind::Marker)
    }

    /// The innermost frame of the first of `layers` that the stack has, or of a layer above that one.
    fn innermost(&self, ids: &[FrameId], layers: &[Layer]) -> Option<usize> {
        layers.iter().find_map(|&most| ids.iter().rposition(|&id| self.layer(id) <= most))
    }

    /// `caller` is the frame that asked for a lock, if that is known.
    pub fn of_wait(&self, stack: StackId, caller: Option<FrameId>) -> Place<'a> {
        let ids = self.ids(stack);
        let caller = caller.and_then(|caller| ids.iter().rposition(|&id| id == caller));
        let depth = caller.filter(|&at| self.layer(ids[at]) == Layer::Own).or_else(|| {
            let at = self.innermost(ids, &[Layer::Own, Layer::Library, Layer::Runtime])?;
            let is_better =
                |&it: &usize| self.is_named(ids[it]) && self.layer(ids[it]) == self.layer(ids[at]);
            (at.saturating_sub(UNNAMED_CALLEES)..=at).rfind(is_better).or(Some(at))
        });
        self.place(ids, depth.or(caller), |_| true)
    }

    /// A library's own work is its own. What is inlined into a function is no operation.
    pub fn of_running(&self, stack: StackId) -> Place<'a> {
        let ids = self.ids(stack);
        let depth = self.innermost(ids, &[Layer::Library, Layer::Runtime]);
        self.place(ids, depth, |frame| frame.kind != FrameKind::Inlined)
    }

    /// For the stack of a thread that may have done either.
    pub fn of_any(&self, stack: StackId) -> Place<'a> {
        match self.profile.frames_of(stack).any(is_scheduler) {
            true => self.of_wait(stack, None),
            false => self.of_running(stack),
        }
    }

    fn place(
        &self,
        ids: &[FrameId],
        depth: Option<usize>,
        counts: fn(&Frame) -> bool,
    ) -> Place<'a> {
        let Some(depth) = depth else {
            return Place { operation: self.innermost_name(ids), ..Place::default() };
        };
        let (own, below) = (self.layer(ids[depth]), &ids[depth + 1..]);
        let first_of = |wanted: &dyn Fn(Layer) -> bool| {
            let is_call = |&&id: &&FrameId| {
                let frame = self.frame(id);
                wanted(self.layer(id))
                    && self.is_named(id)
                    && frame.kind != FrameKind::Kernel
                    && !is_comprehension(&frame.name)
                    && counts(frame)
            };
            below.iter().find(is_call).map(|&id| self.frame(id).name.as_str())
        };
        let library = first_of(&|layer| layer == Layer::Library && own == Layer::Own);
        let operation = first_of(&|layer| layer > own.max(Layer::Library));
        let operation = operation.or_else(|| self.kernel_operation(below));
        Place { function: Some(self.frame(ids[depth])), depth, library, operation }
    }

    /// What the kernel did for a function that called nothing with a name.
    fn kernel_operation(&self, ids: &[FrameId]) -> Option<&'a str> {
        let kernel = ids.iter().map(|&id| self.frame(id)).filter(|it| it.kind == FrameKind::Kernel);
        kernel.map(|frame| frame.name.as_str()).find_map(|name| {
            let is_fault = PAGE_FAULTS.iter().any(|it| name.contains(it));
            is_fault.then_some("page fault").or(name.split_once("_sys_").map(|it| it.1))
        })
    }

    /// For a stack that is all the system's: the call, or else the function that called the scheduler.
    fn innermost_name(&self, ids: &[FrameId]) -> Option<&'a str> {
        let frames = || ids.iter().rev().map(|&id| self.frame(id));
        let is_call = |it: &&Frame| it.kind == FrameKind::User && !it.name.starts_with("__");
        let frame = frames().find(is_call).or(frames().find(|it| !is_scheduler(it)));
        frame.map(|it| it.name.as_str())
    }

    /// The program's own frames from `place` outwards, as `inner < outer`.
    pub fn callers(&self, stack: StackId, place: Place, most: usize) -> Option<String> {
        let ids = &self.ids(stack)[..=place.function.map(|_| place.depth)?];
        let layer = self.layer(ids[place.depth]);
        let own = ids.iter().rev().take_while(|&&id| self.layer(id) <= layer).take(most);
        Some(Vec::from_iter(own.map(|&id| text::short_name(&self.frame(id).name))).join(" < "))
    }
}
