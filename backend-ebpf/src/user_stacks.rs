//! The user stacks that ids stand for.

use xprof_symbols::Location;
use xprof_symbols::unwind::End;

use crate::announced::{Announced, Ref};
use crate::{Ids, IndexSet};

/// Frames are leaf first, as positions in `UserStacks::locations`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct UserStack {
    pub frames: Box<[u32]>,
    pub end: End,
}

impl UserStack {
    fn at(
        frames: impl IntoIterator<Item = Location>,
        end: End,
        all: &mut IndexSet<Location>,
    ) -> Self {
        Self { frames: frames.into_iter().map(|at| all.insert_full(at).0 as u32).collect(), end }
    }
}

/// Locations, leaf first, and how the walk ended.
pub type Walked = (Vec<Location>, End);

#[derive(Default)]
pub struct UserStacks {
    pub locations: IndexSet<Location>,
    pub announced: Announced<UserStack>,
}

impl UserStacks {
    pub fn insert(&mut self, id: u64, (frames, end): Walked) {
        self.announced.insert(id, UserStack::at(frames, end, &mut self.locations));
    }

    pub fn locations_of(&self, stack: &UserStack) -> impl DoubleEndedIterator<Item = Location> {
        stack.frames.iter().map(|&at| self.locations[at as usize])
    }

    fn copy(&self, stack: &UserStack, to: &mut IndexSet<Location>) -> UserStack {
        UserStack::at(self.locations_of(stack), stack.end, to)
    }

    /// See [`Announced::renewed`].
    pub fn renewed(&self, held: &Ids) -> Self {
        let (mut locations, mut moved) = (IndexSet::default(), vec![None; self.locations.len()]);
        let mut new_place = |&at: &u32| {
            *moved[at as usize]
                .get_or_insert_with(|| locations.insert_full(self.locations[at as usize]).0 as u32)
        };
        let announced = self.announced.renewed(held, |stack| UserStack {
            frames: stack.frames.iter().map(&mut new_place).collect(),
            end: stack.end,
        });
        Self { locations, announced }
    }

    /// See [`Announced::adopt`].
    pub fn adopt(&mut self, from: &Self, stack: Ref) -> Ref {
        self.announced.adopt(&from.announced, stack, |stack| from.copy(stack, &mut self.locations))
    }
}
