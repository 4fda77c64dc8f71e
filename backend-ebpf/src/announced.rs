//! What the ids in the kernel's keys stand for. The kernel sends each stack, cause and waker once,
//! and again after each snapshot: see `capture/snapshots.rs`.

use std::hash::Hash;

use foldhash::HashMap;

use crate::{Ids, IndexSet, abi};

/// What an id turned out to mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ref {
    None,
    Known(u32),
    /// Its record has not arrived. If it never does, it is lost.
    Pending(u64),
}

#[derive(Clone, Copy)]
struct Meaning {
    index: u32,
    /// It arrived since the last snapshot.
    is_fresh: bool,
}

pub struct Announced<T> {
    values: IndexSet<T>,
    ids: HashMap<u64, Meaning>,
    /// Tickets that were shared before their records came, and so are never spent.
    shared: Ids,
    /// How many ids and values it began with.
    inherited: usize,
}

impl<T> Default for Announced<T> {
    fn default() -> Self {
        let (values, ids, shared, inherited) = Default::default();
        Self { values, ids, shared, inherited }
    }
}

impl<T: Hash + Eq> Announced<T> {
    pub fn insert(&mut self, id: u64, value: T) {
        let index = self.values.insert_full(value).0 as u32;
        self.ids.insert(id, Meaning { index, is_fresh: true });
    }

    /// A ticket is good for one use.
    pub fn resolve(&mut self, id: u64) -> Ref {
        let reference = self.peek(id);
        if abi::is_ticket(id) && !self.shared.contains(&id) {
            self.ids.remove(&id);
        }
        reference
    }

    /// For a use beside the one that spends the ticket, and before it.
    pub fn share(&mut self, id: u64) -> Ref {
        let reference = self.peek(id);
        if abi::is_ticket(id) && reference == Ref::Pending(id) {
            self.shared.insert(id);
        }
        reference
    }

    /// Leaves a ticket unspent.
    pub fn peek(&self, id: u64) -> Ref {
        match self.ids.get(&id) {
            Some(meaning) => Ref::Known(meaning.index),
            None if id == 0 => Ref::None,
            None => Ref::Pending(id),
        }
    }

    pub fn get(&self, reference: Ref) -> Option<&T> {
        let index = match reference {
            Ref::None => return None,
            Ref::Known(index) => index,
            Ref::Pending(id) => self.ids.get(&id)?.index,
        };
        self.values.get_index(index as usize)
    }

    pub fn by_id(&self, id: u64) -> Option<&T> {
        self.get(Ref::Pending(id))
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> {
        self.values.iter()
    }

    /// The number of its ids or values, whichever is larger.
    pub fn len(&self) -> usize {
        self.ids.len().max(self.values.len())
    }

    pub fn growth(&self) -> usize {
        self.len().saturating_sub(self.inherited)
    }

    /// Takes over a value of the table that this one was renewed from.
    pub fn adopt(&mut self, from: &Self, reference: Ref, copy: impl FnOnce(&T) -> T) -> Ref {
        from.get(reference).map_or(reference, |value| self.keep(copy(value)))
    }

    /// Each id with its value.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.ids.iter().map(|(&id, meaning)| (id, &self.values[meaning.index as usize]))
    }

    /// Keeps a value that no id leads to.
    pub fn keep(&mut self, value: T) -> Ref {
        Ref::Known(self.values.insert_full(value).0 as u32)
    }

    /// What is left after a snapshot: copies of those that are fresh or `held`.
    pub fn renewed(&self, held: &Ids, mut copy: impl FnMut(&T) -> T) -> Self {
        let kept =
            Vec::from_iter(self.ids.iter().filter(|(id, it)| it.is_fresh || held.contains(id)));
        let mut next = Self::default();
        next.ids.reserve(kept.len());
        next.values.reserve(kept.len().min(self.values.len()));
        for (&id, meaning) in kept {
            let index =
                next.values.insert_full(copy(&self.values[meaning.index as usize])).0 as u32;
            next.ids.insert(id, Meaning { index, is_fresh: false });
        }
        next.shared.extend(self.shared.iter().filter(|id| held.contains(id)));
        next.inherited = next.len();
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_ticket_serves_both_uses_whenever_its_record_comes() {
        let ticket = 1 << abi::TICKET_BIT;
        for arrival in 0..3 {
            let (mut all, mut uses) = (Announced::default(), Vec::new());
            for step in 0..3 {
                match uses.len() {
                    _ if step == arrival => all.insert(ticket, 'a'),
                    0 => uses.push(all.share(ticket)),
                    _ => uses.push(all.resolve(ticket)),
                }
            }
            assert!(uses.iter().all(|&it| all.get(it) == Some(&'a')), "{arrival}");
        }
    }

    #[test]
    fn an_id_lasts_one_more_snapshot_or_while_it_is_held() {
        let mut first = Announced::default();
        [(1, 'a'), (2, 'b'), (3, 'c')].into_iter().for_each(|(id, it)| first.insert(id, it));
        let mut second = first.renewed(&Ids::default(), |&it| it);
        assert_eq!(second.values().len(), 3);
        second.insert(3, 'c');
        let third = second.renewed(&Ids::from_iter([1]), |&it| it);
        assert_eq!([1, 2, 3].map(|id| third.by_id(id).copied()), [Some('a'), None, Some('c')]);
    }
}
