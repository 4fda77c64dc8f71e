//! Joins the named user and kernel frames of a stack, and marks what is missing.

use std::collections::HashMap;

use xprof_core::{FrameId, LossKind, Marker, ProfileBuilder};
use xprof_symbols::names::Names;
use xprof_symbols::unwind::End;
use xprof_symbols::{Location, Modules};

use crate::announced::Ref;
use crate::glossary::SKIPPED;
use crate::kernel_stacks::KernelFrames;
use crate::user_stacks::{UserStack, UserStacks};

pub struct Frames<'a> {
    pub stacks: &'a UserStacks,
    pub names: Names,
    pub kernel: HashMap<u64, KernelFrames>,
    /// The frames of each of the stacks' locations, which spares a lookup for every frame of every stack.
    of_locations: Vec<Vec<FrameId>>,
    /// Likewise, whether a walk has only guessed at its caller.
    is_left_by_guess: Vec<bool>,
}

/// Frames, root first, and what is wrong with them if anything is.
pub struct Stack {
    pub frames: Vec<FrameId>,
    pub flaw: Option<LossKind>,
}

impl<'a> Frames<'a> {
    pub fn new(
        stacks: &'a UserStacks,
        modules: &Modules,
        names: Names,
        kernel: HashMap<u64, KernelFrames>,
    ) -> Self {
        let frames_of = |location| names.frames.get(location).cloned().unwrap_or_default();
        Self {
            of_locations: stacks.locations.iter().map(frames_of).collect(),
            is_left_by_guess: stacks
                .locations
                .iter()
                .map(|&it| modules.is_left_by_guess(it))
                .collect(),
            stacks,
            names,
            kernel,
        }
    }

    /// Root first.
    pub fn user(&self, stack: Ref) -> impl DoubleEndedIterator<Item = (FrameId, Location)> {
        let stack = self.stacks.announced.get(stack).into_iter();
        stack.flat_map(|stack| stack.frames.iter().rev()).flat_map(|&at| {
            let location = self.stacks.locations[at as usize];
            self.of_locations[at as usize].iter().map(move |&frame| (frame, location))
        })
    }

    /// Root first.
    pub fn kernel(&self, stack: u64) -> &[FrameId] {
        self.kernel.get(&stack).map_or(&[], |stack| &stack.frames)
    }

    pub fn join(&self, user_stack: Ref, kernel_stack: u64, profile: &mut ProfileBuilder) -> Stack {
        let has_guess =
            |frames: &[u32]| frames.iter().any(|&at| self.is_left_by_guess[at as usize]);
        let mut flaw = match self.stacks.announced.get(user_stack) {
            Some(&UserStack { end: End::Truncated(why), .. }) => Some(why),
            Some(stack) if has_guess(&stack.frames) => Some(LossKind::GuessedCaller),
            None if user_stack == SKIPPED => Some(LossKind::Unsampled),
            None if user_stack != Ref::None => Some(LossKind::StackLost),
            _ => None,
        };
        let marker = |flaw| match flaw {
            LossKind::StackLost => Marker::Lost,
            LossKind::Unsampled => Marker::Unsampled,
            _ => Marker::Truncated,
        };
        let mut frames = Vec::from_iter(flaw.map(|flaw| profile.marker(marker(flaw))));
        frames.extend(self.user(user_stack).map(|(frame, _)| frame));
        match self.kernel.get(&kernel_stack) {
            Some(kernel) => {
                frames.extend(&kernel.frames);
                flaw = flaw.or((kernel.truncated).then_some(LossKind::TooDeep));
            }
            None if flaw == Some(LossKind::StackLost) => {}
            None => {
                frames.push(profile.marker(Marker::Lost));
                flaw = Some(LossKind::StackLost);
            }
        }
        Stack { frames, flaw }
    }
}
