//! What the ids in the kernel's keys stand for. The kernel sends each stack, cause and waker once.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexSet;

use crate::abi;

/// What an id turned out to mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ref {
    None,
    Known(u32),
    /// Its record has not arrived. If it never does, it is lost.
    Pending(u64),
}

pub struct Announced<T> {
    values: IndexSet<T>,
    ids: HashMap<u64, u32>,
}

impl<T> Default for Announced<T> {
    fn default() -> Self {
        Self { values: IndexSet::new(), ids: HashMap::new() }
    }
}

impl<T: Hash + Eq> Announced<T> {
    pub fn insert(&mut self, id: u64, value: T) {
        self.ids.insert(id, self.values.insert_full(value).0 as u32);
    }

    /// A ticket is good for one use.
    pub fn resolve(&mut self, id: u64) -> Ref {
        let reference = self.peek(id);
        if abi::is_ticket(id) {
            self.ids.remove(&id);
        }
        reference
    }

    /// Leaves a ticket unspent.
    pub fn peek(&self, id: u64) -> Ref {
        match self.ids.get(&id) {
            Some(&index) => Ref::Known(index),
            None if id == 0 => Ref::None,
            None => Ref::Pending(id),
        }
    }

    pub fn get(&self, reference: Ref) -> Option<&T> {
        let index = match reference {
            Ref::None => return None,
            Ref::Known(index) => index,
            Ref::Pending(id) => *self.ids.get(&id)?,
        };
        self.values.get_index(index as usize)
    }
}
