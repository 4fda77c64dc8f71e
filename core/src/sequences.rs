//! Many short lists in one allocation. Stacks are kept so, since there may be millions.

use std::hash::{BuildHasher, Hash};
use std::ops::Index;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequences<T> {
    items: Vec<T>,
    /// Where each list ends in `items`.
    ends: Vec<usize>,
}

impl<T> Default for Sequences<T> {
    fn default() -> Self {
        Self { items: Vec::new(), ends: Vec::new() }
    }
}

impl<T> Sequences<T> {
    /// For so many items in all.
    pub fn with_room(items: usize) -> Self {
        Self { items: Vec::with_capacity(items), ends: Vec::new() }
    }

    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.ends.push(self.items.len());
    }

    pub fn push_slice(&mut self, list: &[T])
    where
        T: Copy,
    {
        self.items.extend_from_slice(list);
        self.ends.push(self.items.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.len()).map(|at| &self[at])
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.items[..]) + size_of_val(&self.ends[..])
    }
}

impl<T> Index<usize> for Sequences<T> {
    type Output = [T];

    fn index(&self, at: usize) -> &[T] {
        &self.items[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }
}

/// Keeps each different list once.
#[derive(Clone)]
pub struct SequenceSet<T> {
    pub(crate) lists: Sequences<T>,
    positions: HashTable<u32>,
    hasher: RandomState,
}

impl<T> Default for SequenceSet<T> {
    fn default() -> Self {
        let (lists, positions, hasher) = Default::default();
        Self { lists, positions, hasher }
    }
}

impl<T: Copy + Hash + Eq> SequenceSet<T> {
    pub fn find(&self, list: &[T]) -> Option<u32> {
        let hash = self.hasher.hash_one(list);
        self.positions.find(hash, |&at| self.lists[at as usize] == *list).copied()
    }

    /// Gives the list's position.
    pub fn insert(&mut self, list: &[T]) -> u32 {
        self.find(list).unwrap_or_else(|| {
            let Self { lists, positions, hasher } = self;
            let at = lists.len() as u32;
            lists.push_slice(list);
            let rehash = |&at: &u32| hasher.hash_one(&lists[at as usize]);
            *positions.insert_unique(hasher.hash_one(list), at, rehash).get()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_list_is_kept_once_and_an_empty_one_counts() {
        let mut set = SequenceSet::default();
        let positions = [&[1, 2][..], &[], &[1], &[1, 2], &[]].map(|list| set.insert(list));
        assert_eq!(positions, [0, 1, 2, 0, 1]);
        assert_eq!(Vec::from_iter(set.lists.iter()), [&[1, 2][..], &[], &[1]]);
    }
}
