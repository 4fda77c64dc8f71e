//! The contents of the BPF maps and of the ring buffer.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_long;

use crate::CPUS;
use crate::ffi::MapDefinition;
use crate::memory::Memory;

const MAP_ARRAY: u32 = 2;
const MAP_PERCPU_ARRAY: u32 = 6;
const F_NO_PREALLOC: u32 = 1;
const UPDATE_NOEXIST: u64 = 1;
const RECORD_HEADER_BYTES: u64 = 8;

/// The probes write to a value through the address that a look-up gave them.
type Value = Vec<Cell<u64>>;

pub struct Map {
    pub definition: &'static MapDefinition,
    pub capacity: usize,
    /// None for a hash map.
    pub array: Option<Memory>,
    pub entries: HashMap<Vec<u8>, Value>,
    /// The kernel keeps a deleted value readable until the programs that may hold it have ended.
    deleted: Vec<Value>,
}

impl Map {
    pub fn new(definition: &'static MapDefinition, capacity: usize) -> Self {
        let copies = match definition.kind {
            MAP_ARRAY => Some(1),
            MAP_PERCPU_ARRAY => Some(CPUS),
            _ => None,
        };
        let array = copies.map(|copies| Memory::new(copies * capacity * definition.value_bytes));
        Self { definition, capacity, array, entries: HashMap::new(), deleted: Vec::new() }
    }

    /// The address of the value, as `cpu` sees it.
    pub fn lookup(&self, key: &[u8], cpu: usize) -> Option<u64> {
        let Some(array) = &self.array else { return Some(self.entries.get(key)?.as_ptr() as u64) };
        let index = bytemuck::pod_read_unaligned::<u32>(key) as usize;
        let copy = if self.definition.kind == MAP_PERCPU_ARRAY { cpu } else { 0 };
        let offset = (copy * self.capacity + index) * self.definition.value_bytes;
        (index < self.capacity).then_some(array.addresses.start + offset as u64)
    }

    /// For a hash map. Gives zero, or the kernel's error.
    pub fn update(&mut self, key: &[u8], value: &[u8], flags: u64, can_allocate: bool) -> c_long {
        let exists = self.entries.contains_key(key);
        let error = if exists && flags == UPDATE_NOEXIST {
            libc::EEXIST
        } else if !exists && self.entries.len() >= self.capacity {
            libc::E2BIG
        } else if !can_allocate && self.definition.flags & F_NO_PREALLOC != 0 {
            libc::ENOMEM
        } else {
            let mut words = vec![0u64; value.len().div_ceil(size_of::<u64>())];
            bytemuck::cast_slice_mut(&mut words)[..value.len()].copy_from_slice(value);
            let words = words.into_iter().map(Cell::new).collect();
            self.deleted.extend(self.entries.insert(key.into(), words));
            0
        };
        (-error).into()
    }

    pub fn delete(&mut self, key: &[u8]) -> c_long {
        let Some(value) = self.entries.remove(key) else { return (-libc::ENOENT).into() };
        self.deleted.push(value);
        0
    }
}

#[derive(Default)]
pub struct Ring {
    pub capacity: u64,
    /// Room that counts as taken, whatever user space reads.
    pub clogged_bytes: u64,
    unread_bytes: u64,
    unread: Vec<Vec<u8>>,
}

impl Ring {
    pub fn used_bytes(&self) -> u64 {
        self.clogged_bytes + self.unread_bytes
    }

    pub fn output(&mut self, record: &[u8]) -> c_long {
        let bytes = RECORD_HEADER_BYTES + (record.len() as u64).next_multiple_of(8);
        if self.used_bytes() + bytes >= self.capacity {
            return (-libc::EAGAIN).into();
        }
        self.unread_bytes += bytes;
        self.unread.push(record.into());
        0
    }

    pub fn take(&mut self) -> Vec<Vec<u8>> {
        self.unread_bytes = 0;
        std::mem::take(&mut self.unread)
    }
}
