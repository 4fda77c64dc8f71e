//! Records that wait for a loader, each for the one load that it needs.

use std::collections::{BTreeMap, HashMap};

use xprof_core::Nanos;
use xprof_host::loaders::{Lane, LoadId};

use crate::process_memory::ProcessMemory;

/// For an entry, beside what it holds.
const ENTRY_BYTES: usize = 256;

pub struct Parked {
    pub record: Vec<u8>,
    /// The id that the record defines, and its time.
    pub id: u64,
    pub time: Nanos,
    pub memory: ProcessMemory,
}

impl Parked {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.record.len() + self.memory.bytes()
    }
}

pub struct Parking {
    /// In the order of their coming, for each load.
    records: BTreeMap<(LoadId, u64), Parked>,
    count: u64,
    bytes_by_lane: HashMap<Lane, usize>,
    room: isize,
}

impl Parking {
    pub fn new(most_bytes: usize) -> Self {
        let (records, count, bytes_by_lane) = Default::default();
        Self { records, count, bytes_by_lane, room: most_bytes as isize }
    }

    pub fn park(&mut self, load: LoadId, parked: Parked) {
        self.count += 1;
        self.room -= parked.bytes() as isize;
        *self.bytes_by_lane.entry(load.lane).or_default() += parked.bytes();
        self.records.insert((load, self.count), parked);
    }

    fn remove(&mut self, key: (LoadId, u64)) -> Option<Parked> {
        let (parked, lane) = (self.records.remove(&key)?, key.0.lane);
        self.room += parked.bytes() as isize;
        let bytes = self.bytes_by_lane.remove(&lane)? - parked.bytes();
        self.bytes_by_lane.extend((bytes > 0).then_some((lane, bytes)));
        Some(parked)
    }

    /// Those that waited for `load`, oldest first.
    pub fn release(&mut self, load: LoadId) -> Vec<Parked> {
        let keys = Vec::from_iter(self.records.range((load, 0)..=(load, u64::MAX)).map(|it| *it.0));
        keys.into_iter().filter_map(|key| self.remove(key)).collect()
    }

    /// If there are too many, the oldest of the lane that has the most. So a stuck lane loses only its own.
    pub fn evict(&mut self) -> Option<Parked> {
        let lanes = Some(&self.bytes_by_lane).filter(|_| self.room < 0)?;
        let (&lane, _) = lanes.iter().max_by_key(|(_, bytes)| **bytes)?;
        let (&key, _) = self.records.range((LoadId::before_all(lane), 0)..).next()?;
        self.remove(key)
    }

    /// Each with the load that it waits for.
    pub fn iter(&self) -> impl Iterator<Item = (LoadId, &Parked)> {
        self.records.iter().map(|(&(load, _), parked)| (load, parked))
    }
}

#[cfg(test)]
mod tests {
    use xprof_core::Pid;

    use super::*;

    #[test]
    fn the_fullest_lane_loses_its_oldest_record() {
        let [stuck, healthy] = [1, 2].map(|pid| LoadId::before_all(Lane::Process(Pid(pid))));
        let mut parking = Parking::new(3 * ENTRY_BYTES);
        let mut evicted = Vec::new();
        for (id, load) in (0..).zip([healthy, stuck, stuck, stuck, stuck]) {
            let parked =
                Parked { record: Vec::new(), id, time: Nanos(id), memory: Default::default() };
            parking.park(load, parked);
            evicted.extend(parking.evict().map(|it| it.id));
        }
        let mut released = |load| Vec::from_iter(parking.release(load).iter().map(|it| it.id));
        assert_eq!(
            [evicted, released(stuck), released(healthy)],
            [vec![1, 2], vec![3, 4], vec![0]]
        );
    }
}
