//! The BPF helpers that need the machine's state. Their callers are the probes, whose pointers and
//! sizes the kernel's verifier has accepted.

use std::cell::RefCell;
use std::ffi::c_long;
use std::ops::Range;

use crate::calls::{self, USER_STACK};
use crate::ffi::MapDefinition;
use crate::maps::{Map, Ring};

const EFAULT: c_long = -libc::EFAULT as c_long;

/// What the helpers work on.
#[derive(Default)]
pub struct Kernel {
    pub now: u64,
    /// How long each walk of a kernel stack takes.
    pub stack_cost: u64,
    pub is_out_of_memory: bool,
    pub maps: Vec<Map>,
    pub ring: Ring,
    /// Where the kernel's structs lie.
    pub heap: Range<u64>,
    pub context: Context,
}

/// Where the present program runs.
#[derive(Default)]
pub struct Context {
    pub cpu: usize,
    pub task: u64,
    /// The only word of the task's user stack that is not zero.
    pub return_address: u64,
    pub in_interrupt: bool,
    /// The program's own variables lie below this address.
    pub stack_top: u64,
}

thread_local! {
    static KERNEL: RefCell<Kernel> = RefCell::default();
}

pub fn with_kernel<T>(work: impl FnOnce(&mut Kernel) -> T) -> T {
    KERNEL.with_borrow_mut(work)
}

impl Kernel {
    pub fn map_named(&mut self, name: &str) -> &mut Map {
        let found = self.maps.iter_mut().find(|map| map.definition.name.text() == name);
        found.unwrap_or_else(|| panic!("there is no map {name}"))
    }

    fn map(&mut self, definition: &MapDefinition) -> &mut Map {
        self.maps.iter_mut().find(|map| std::ptr::eq(map.definition, definition)).unwrap()
    }
}

/// A pointer that a probe has passed to a helper. Only the C makes these.
#[repr(transparent)]
struct Buffer(*mut u8);

impl Buffer {
    fn bytes(&self, length: usize) -> &[u8] {
        // SAFETY: the length is the one that the helper's contract gives this buffer.
        unsafe { std::slice::from_raw_parts(self.0, length) }
    }

    fn key_of(&self, map: &MapDefinition) -> &[u8] {
        self.bytes(map.key_bytes as usize)
    }

    /// Like the kernel's helpers, this fills what `from` does not cover with zeros.
    fn fill(&self, length: u32, from: &[u8]) {
        assert!(from.len() <= length as usize);
        // SAFETY: as for `bytes`. A probe never asks for a copy of a buffer into itself.
        unsafe {
            self.0.write_bytes(0, length as usize);
            self.0.copy_from_nonoverlapping(from.as_ptr(), from.len());
        }
    }

    /// Gives the result of a read that found `from`.
    fn receive(&self, length: u32, from: Option<&[u8]>) -> c_long {
        self.fill(length, from.unwrap_or_default());
        from.map_or(EFAULT, |_| 0)
    }

    fn receive_frames(&self, length: u32, frames: &[u64]) -> c_long {
        self.fill(length, bytemuck::cast_slice(frames));
        size_of_val(frames) as c_long
    }
}

fn holds(range: &Range<u64>, start: u64, length: u32) -> bool {
    range.contains(&start) && u64::from(length) <= range.end - start
}

#[unsafe(no_mangle)]
extern "C" fn simulated_map_lookup(map: &MapDefinition, key: Buffer) -> u64 {
    with_kernel(|kernel| {
        let cpu = kernel.context.cpu;
        kernel.map(map).lookup(key.key_of(map), cpu).unwrap_or(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn simulated_map_update(
    map: &MapDefinition,
    key: Buffer,
    value: Buffer,
    flags: u64,
) -> c_long {
    with_kernel(|kernel| {
        let can_allocate = !kernel.is_out_of_memory;
        kernel.map(map).update(key.key_of(map), value.bytes(map.value_bytes), flags, can_allocate)
    })
}

#[unsafe(no_mangle)]
extern "C" fn simulated_map_delete(map: &MapDefinition, key: Buffer) -> c_long {
    with_kernel(|kernel| kernel.map(map).delete(key.key_of(map)))
}

#[unsafe(no_mangle)]
extern "C" fn simulated_ring_output(
    _ring: u64,
    record: Buffer,
    length: usize,
    _flags: u64,
) -> c_long {
    with_kernel(|kernel| kernel.ring.output(record.bytes(length)))
}

#[unsafe(no_mangle)]
extern "C" fn simulated_ring_query(_ring: u64, _what: u64) -> u64 {
    with_kernel(|kernel| kernel.ring.used_bytes())
}

#[unsafe(no_mangle)]
extern "C" fn simulated_monotonic_ns() -> u64 {
    with_kernel(|kernel| kernel.now)
}

#[unsafe(no_mangle)]
extern "C" fn simulated_current_cpu() -> u32 {
    with_kernel(|kernel| kernel.context.cpu as u32)
}

#[unsafe(no_mangle)]
extern "C" fn simulated_current_task() -> u64 {
    with_kernel(|kernel| kernel.context.task)
}

#[unsafe(no_mangle)]
extern "C" fn simulated_get_stack(_context: u64, to: Buffer, length: u32, _flags: u64) -> c_long {
    with_kernel(|kernel| {
        kernel.now += kernel.stack_cost;
        to.receive_frames(length, calls::kernel_frames(kernel.context.in_interrupt))
    })
}

#[unsafe(no_mangle)]
extern "C" fn simulated_get_task_stack(_task: u64, to: Buffer, length: u32, _flags: u64) -> c_long {
    to.receive_frames(length, calls::kernel_frames(false))
}

/// The probes try addresses that may be anything. Only the heap and their own stack can be read.
#[unsafe(no_mangle)]
extern "C" fn simulated_read_kernel(to: Buffer, length: u32, from: Buffer) -> c_long {
    let here = std::hint::black_box(&raw const length) as u64;
    let readable = with_kernel(|kernel| [kernel.heap.clone(), here..kernel.context.stack_top]);
    let is_readable = readable.iter().any(|range| holds(range, from.0 as u64, length));
    to.receive(length, is_readable.then(|| from.bytes(length as usize)))
}

#[unsafe(no_mangle)]
extern "C" fn simulated_read_user(to: Buffer, length: u32, from: u64) -> c_long {
    let page = calls::user_stack(with_kernel(|kernel| kernel.context.return_address));
    let bytes = || &page[(from - USER_STACK.start) as usize..][..length as usize];
    to.receive(length, holds(&USER_STACK, from, length).then(bytes))
}
