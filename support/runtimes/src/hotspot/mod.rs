//! HotSpot 11, 17, 21 and 25. The JVM exports tables that describe its own structs, for its debugger.

mod classes;
mod code;
mod layout;
mod methods;
mod numbers;
mod scopes;
mod tables;
mod threads;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

pub use code::{Shape, Site};
pub use layout::{CodeHeap, Layout};
use memchr::memmem;
pub use methods::METHOD_STAMP_SHIFT;
use tables::Tables;

use crate::{Executable, Instance, Memory, Runtime};

pub(crate) const MARK: &str = "gHotSpotVMStructs";
const VERSIONS: [u32; 4] = [11, 17, 21, 25];
/// Each of a JVM's caches starts afresh at this size.
const MOST_CACHED: usize = 1 << 14;

/// A `libjvm.so`.
pub(crate) struct Build {
    major: Option<u32>,
    /// The addresses of the variables that lead to the tables.
    exports: HashMap<&'static str, u64>,
}

/// One running JVM.
pub struct Vm {
    pub layout: Layout,
    tables: Tables,
    /// By pc, and whether that is a leaf's.
    sites: Cache<(u64, bool), Site>,
    /// By address and stamp.
    methods: Cache<u64, methods::Method>,
    threads: Mutex<Arc<[threads::Listed]>>,
}

/// It is locked only for a moment, and never while the process is read.
struct Cache<K, V>(Mutex<HashMap<K, Arc<V>>>);

impl<K: Hash + Eq, V> Cache<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    fn keep(&self, key: K, value: V) -> Arc<V> {
        let (mut all, value) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Arc::new(value));
        if all.len() >= MOST_CACHED {
            all.clear();
        }
        all.insert(key, value.clone());
        value
    }
}

/// From the text that `java -Xinternalversion` prints. Java 8 calls itself 1.8 there.
fn major_version(constants: &[u8]) -> Option<u32> {
    const BEFORE: &[u8] = b" JRE (";
    memmem::find_iter(constants, BEFORE).find_map(|at| {
        let version = &constants[at + BEFORE.len()..];
        let version = version.strip_prefix(b"1.").unwrap_or(version);
        str::from_utf8(version.split(|it| !it.is_ascii_digit()).next()?).ok()?.parse().ok()
    })
}

/// Whether this symbol of the JVM's is of a function that compiled code calls to release a contended monitor.
pub fn is_monitor_release(symbol: &[u8]) -> bool {
    [
        "monitor_exit_helper",
        "complete_monitor_unlocking",
        "Runtime111monitorexit",
        "ObjectMonitor4exit",
        "ExitEpilog",
        "exit_epilog",
    ]
    .iter()
    .any(|it| memmem::find(symbol, it.as_bytes()).is_some())
}

impl Build {
    pub fn recognise(executable: &dyn Executable) -> Option<Self> {
        executable.export(MARK)?;
        let exports = tables::EXPORTS.iter().filter_map(|&it| Some((it, executable.export(it)?)));
        let major = executable.section(".rodata").and_then(|constants| major_version(&constants));
        Some(Self { major, exports: exports.collect() })
    }
}

impl Runtime for Build {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn has_instances(&self) -> bool {
        self.major.is_some_and(|major| VERSIONS.contains(&major))
    }

    fn instance(&self, bias: u64, memory: &Memory<'_>) -> Option<Instance> {
        let tables =
            Tables::read(&|name| Some(self.exports.get(name)?.wrapping_add(bias)), memory)?;
        let layout = Layout::read(self.major?, &tables, memory)?;
        let (sites, methods, threads) = (Cache::new(), Cache::new(), Mutex::default());
        Some(Instance::HotSpot(Arc::new(Vm { layout, tables, sites, methods, threads })))
    }

    fn shortcoming(&self) -> Option<String> {
        let version = self.major.map_or("an unknown Java".into(), |it| format!("Java {it}"));
        (!self.has_instances()).then(|| {
            format!(
                "is of {version}, so its stacks have only native frames, and names from a perf map. xprof reads \
                 the frames of HotSpot 11, 17, 21 and 25."
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Waiter, garbage};

    /// Each field and type that the code asks for gets a small offset or size.
    fn made_up_tables(seed: u64) -> Tables {
        let sources = [
            include_str!("classes.rs"),
            include_str!("code.rs"),
            include_str!("layout.rs"),
            include_str!("methods.rs"),
            include_str!("scopes.rs"),
            include_str!("threads.rs"),
        ];
        let names = sources.into_iter().flat_map(|it| it.split(['"', '|']));
        Tables(names.map(|name| (name.into(), garbage::hash((seed, name)) % 16 * 8)).collect())
    }

    #[test]
    fn garbage_is_walked_to_an_end() {
        let with_sites = garbage::walk_all(|seed, memory| {
            let (tables, major) = (made_up_tables(seed), VERSIONS[seed as usize % 4]);
            Layout::read(major, &tables, memory);
            let heaps = vec![CodeHeap { addresses: 0..4096, segment_map: 8192 }];
            let layout = Layout {
                major,
                heaps,
                next_thread: seed as u32 % 3 * 8,
                segment_shift: 3,
                ..Layout::default()
            };
            let (sites, methods, threads) = (Cache::new(), Cache::new(), Mutex::default());
            let vm = Vm { layout, tables, sites, methods, threads };
            vm.awaited(Waiter { thread_pointer: 0, sp: 512, futex: 0 }, memory);
            let look_at = |&at: &u64| {
                vm.blocker(8 * at, memory);
                vm.stamped(8 * at, memory).and_then(|it| vm.interpreted(it, at, memory));
                vm.releasing(8 * at, memory);
                vm.site(8 * at, at % 2 == 0, memory).is_some()
            };
            (0..16).filter(look_at).count() > 0
        });
        assert!(with_sites > 10, "{with_sites}");
    }

    #[test]
    fn java_8_is_not_taken_for_its_vms_version() {
        let versions = [
            &b"OpenJDK 64-Bit Server VM (25.392-b08) for linux-amd64 JRE (1.8.0_392-b08), built on"
                [..],
            b" JRE (%s)\0OpenJDK 64-Bit Server VM (25+36) for linux-amd64 JRE (25+36), built on",
            b"another JVM",
        ];
        assert_eq!(versions.map(major_version), [Some(8), Some(25), None]);
    }
}
