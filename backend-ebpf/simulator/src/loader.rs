//! What user space can do: load and attach the programs, and read the maps. A test can also make
//! the kernel fall short here, in the ways that a real one does.

use std::os::fd::OwnedFd;

use bytemuck::Pod;

use crate::ffi::{self, Program};
use crate::helpers::with_kernel;
use crate::machine::{CPUS, Machine, Task, XPROF};
use crate::maps::Map;

fn program_named(name: &str) -> &'static Program {
    let mut programs = (0..).map_while(|index| ffi::program_at(index));
    programs
        .find(|it| it.name.text() == name)
        .unwrap_or_else(|| panic!("there is no program {name}"))
}

impl Machine {
    /// Makes the maps. Those that are named in `sizes` get that many entries.
    pub fn load(&mut self, config: &impl Pod, sizes: &[(&str, u32)]) {
        let config = bytemuck::bytes_of(config);
        // SAFETY: the C reads the bytes only if they are as many as it expects.
        assert!(unsafe { ffi::load_config(config.as_ptr(), config.len()) });
        let maps = (0..).map_while(|index| ffi::map_at(index)).map(|definition| {
            let size = sizes.iter().find(|(name, _)| *name == definition.name.text());
            Map::new(definition, size.map_or(definition.entries, |size| size.1) as usize)
        });
        with_kernel(|kernel| {
            kernel.maps = maps.collect();
            kernel.ring.capacity = kernel.map_named("ring").capacity as u64;
        });
    }

    /// `place` is a tracepoint or a function. It must be the one in the program's section, if that names one.
    pub fn attach(&mut self, program: &str, place: &'static str) {
        let program = program_named(program);
        let section = program.section.text();
        let named = section.split_once('/').map(|(_, named)| named);
        assert_eq!(named.unwrap_or(place), place);
        self.attached.push((named.map_or(place, |_| section), program));
    }

    /// Runs an iterator over every task, or over every open file.
    pub fn sweep(&mut self, program: &str) {
        let program = program_named(program);
        let meta = [0u64];
        let tasks = (CPUS..self.threads.len()).filter(|&index| !self.threads[index].is_freed);
        for task in Vec::from_iter(tasks.map(Task)) {
            let is_over_files = program.section.text() == "iter/task_file";
            for file in if is_over_files { self.files_of(task) } else { vec![0] } {
                let context = [meta.as_ptr() as u64, self.address(task), file];
                self.run_program(program, XPROF, context.as_ptr() as u64);
            }
        }
    }

    /// An array, for mapping into memory.
    pub fn array(&self, map: &str) -> OwnedFd {
        with_kernel(|kernel| {
            kernel.map_named(map).array.as_ref().unwrap().fd().try_clone_to_owned()
        })
        .unwrap()
    }

    /// Each CPU's copy of the first value of an array.
    pub fn per_cpu<V: Pod>(&self, map: &str) -> [V; CPUS] {
        with_kernel(|kernel| {
            let map = kernel.map_named(map);
            assert_eq!(size_of::<V>(), map.definition.value_bytes);
            let address = |cpu| map.lookup(&0u32.to_ne_bytes(), cpu).unwrap();
            // SAFETY: a value of that size lies there, and any bytes are a valid `V`.
            std::array::from_fn(|cpu| unsafe { (address(cpu) as *const V).read_unaligned() })
        })
    }

    /// The entries of a hash map, in no order.
    pub fn entries<K: Pod, V: Pod>(&self, map: &str) -> Vec<(K, V)> {
        with_kernel(|kernel| {
            let Map { entries, definition, .. } = kernel.map_named(map);
            let entries = entries.iter().map(|(key, value)| {
                let words = Vec::from_iter(value.iter().map(|word| word.get()));
                let value = &bytemuck::cast_slice(&words)[..definition.value_bytes];
                (bytemuck::pod_read_unaligned(key), bytemuck::pod_read_unaligned(value))
            });
            entries.collect()
        })
    }

    /// Removes and gives the entries whose keys are `wanted`.
    pub fn drain<K: Pod, V: Pod>(&mut self, map: &str, wanted: impl Fn(&K) -> bool) -> Vec<(K, V)> {
        let mut entries = self.entries(map);
        entries.retain(|(key, _)| wanted(key));
        for (key, _) in &entries {
            with_kernel(|kernel| kernel.map_named(map).delete(bytemuck::bytes_of(key)));
        }
        entries
    }

    pub fn insert<K: Pod, V: Pod>(&mut self, map: &str, key: K, value: V) {
        let (key, value) = (bytemuck::bytes_of(&key), bytemuck::bytes_of(&value));
        assert_eq!(with_kernel(|kernel| kernel.map_named(map).update(key, value, 0, true)), 0);
    }

    pub fn read_ring(&mut self) -> Vec<Vec<u8>> {
        with_kernel(|kernel| kernel.ring.take())
    }

    /// Leaves out the program's next run, as the kernel does if it is already running on that CPU.
    pub fn skip(&mut self, program: &'static str) -> &mut Self {
        assert!(self.attached.iter().any(|(_, attached)| attached.name.text() == program));
        self.to_skip.push(program);
        self
    }

    /// A hash map is full from now on when it has this many entries.
    pub fn limit(&mut self, map: &str, entries: usize) -> &mut Self {
        with_kernel(|kernel| kernel.map_named(map).capacity = entries);
        self
    }

    /// While this is set, a map that allocates its entries as it goes gets no more.
    pub fn set_out_of_memory(&mut self, is_out: bool) -> &mut Self {
        with_kernel(|kernel| kernel.is_out_of_memory = is_out);
        self
    }

    /// Keeps the ring at least this full, as if user space had fallen behind.
    pub fn clog_ring(&mut self, sixteenths: u64) -> &mut Self {
        with_kernel(|kernel| kernel.ring.clogged_bytes = kernel.ring.capacity / 16 * sixteenths);
        self
    }

    /// From now on the clock moves by `ns` each time that a probe walks its kernel stack.
    pub fn set_stack_cost(&mut self, ns: u64) -> &mut Self {
        with_kernel(|kernel| kernel.stack_cost = ns);
        self
    }
}
