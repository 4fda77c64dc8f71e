//! What the probes need to know of a JVM.

use std::ops::Range;

use super::classes;
use super::tables::Tables;
use crate::Memory;
use crate::reader::Struct;

const MOST_HEAPS: u32 = 3;
/// The words below an interpreted frame's frame pointer at which it keeps its bytecode pointer.
const BYTECODE_SLOT: u32 = if cfg!(target_arch = "aarch64") { 9 } else { 8 };
/// Under UseCompactObjectHeaders, an object's first word has its class from this bit on.
const HEADER_CLASS_SHIFT: u32 = 42;

/// A part of the code cache. It is cut into segments, and a byte of its map for each says how many segments to go
/// back to come nearer to the start of their block.
#[derive(Clone, Debug)]
pub struct CodeHeap {
    pub addresses: Range<u64>,
    pub segment_map: u64,
}

/// Those of type u32 are offsets, unless their names say otherwise.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub major: u32,
    pub heaps: Vec<CodeHeap>,
    pub interpreter: Range<u64>,
    /// The address of the pointer to the list of threads, which in Java 11 is the first thread.
    pub threads: u64,
    /// A narrow pointer is shifted, and added to a base.
    pub object_base: u64,
    pub class_base: u64,
    pub segment_shift: u32,
    /// Of the *blob*, a piece of generated code, in its block.
    pub block_header: u32,
    pub compile_id: u32,
    /// Of two fields in a row: addresses, or from Java 25 on ints that count from the blob.
    pub deopt_handlers: u32,
    /// Of the field that says where a frame keeps its return address once that leads to such a handler.
    pub original_pc_slot: u32,
    /// How far below an interpreted frame's frame pointer it keeps its bytecode pointer.
    pub bytecode_slot: u32,
    /// From a method to the name of its class.
    pub const_method: u32,
    pub constants: u32,
    pub pool_holder: u32,
    pub class_name: u32,
    pub symbol_hash: u32,
    /// Zero unless the threads are a linked list.
    pub next_thread: u32,
    pub thread_count: u32,
    pub thread_array: u32,
    pub stack_base: u32,
    pub stack_size: u32,
    pub pending_monitor: u32,
    pub thread_object: u32,
    pub monitor_object: u32,
    /// In an object of the class java.lang.Thread.
    pub park_blocker: u32,
    pub object_shift: u32,
    pub class_shift: u32,
    pub has_narrow_objects: bool,
    pub has_narrow_classes: bool,
    /// Zero unless an object's first word has its class.
    pub header_class_shift: u32,
    pub has_coloured_pointers: bool,
}

/// With the shift that gives their segments' size.
fn heaps(tables: &Tables, memory: &Memory<'_>) -> Option<(Vec<CodeHeap>, u32)> {
    let list = tables.variable("CodeCache::_heaps", memory)?.follow(0)?;
    let count = list.int(tables.offset("GrowableArrayBase::_len|GenericGrowableArray::_len")?)?;
    let array = list.follow(tables.offset("GrowableArray<int>::_data")?)?;
    let [low, high] =
        ["VirtualSpace::_low_boundary", "VirtualSpace::_high_boundary"].map(|it| tables.offset(it));
    let heap = |at: u32| {
        let heap = array.follow(8 * at)?;
        let [code, map] = ["CodeHeap::_memory", "CodeHeap::_segmap"]
            .map(|it| Some(heap.after(tables.offset(it)?.into())));
        Some(CodeHeap {
            addresses: code?.word(low?)?..code?.word(high?)?,
            segment_map: map?.word(low?)?,
        })
    };
    let shift = array
        .follow(0)?
        .int(tables.offset("CodeHeap::_log2_segment_size")?)
        .filter(|&it| it < 32)?;
    Some(((0..count.min(MOST_HEAPS)).map(heap).collect::<Option<_>>()?, shift))
}

fn interpreter(tables: &Tables, memory: &Memory<'_>) -> Option<Range<u64>> {
    let queue = tables.variable("AbstractInterpreter::_code", memory)?.follow(0)?;
    let start = queue.follow(tables.offset("StubQueue::_stub_buffer")?)?;
    Some(
        start.address
            ..start.after(queue.int(tables.offset("StubQueue::_buffer_limit")?)?.into()).address,
    )
}

fn thread_class<'a>(tables: &Tables, memory: &'a Memory<'a>) -> Option<Struct<'a>> {
    const NAMES: &str = "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]|\
                         SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]";
    tables.variable(NAMES, memory)?.follow(0)
}

/// The base and the shift of one kind of narrow pointers.
fn narrowing(owner: &str, kind: &str, tables: &Tables, memory: &Memory<'_>) -> Option<(u64, u32)> {
    let variable = |it| {
        tables
            .variable(&format!("{owner}::{it}|{owner}::{kind}.{it}|Universe::{kind}.{it}"), memory)
    };
    Some((variable("_base")?.word(0)?, variable("_shift")?.int(0).filter(|&it| it < 32)?))
}

impl Layout {
    /// None until the JVM has loaded its first classes, by when all the rest is settled.
    pub(super) fn read(major: u32, tables: &Tables, memory: &Memory<'_>) -> Option<Self> {
        let park_blocker =
            classes::field_offset(thread_class(tables, memory)?, "parkBlocker", tables)?;
        let (heaps, segment_shift) = heaps(tables, memory)?;
        let (object_base, object_shift) =
            narrowing("CompressedOops", "_narrow_oop", tables, memory)?;
        let (class_base, class_shift) =
            narrowing("CompressedKlassPointers", "_narrow_klass", tables, memory)?;
        let switches = [
            "UseCompressedOops",
            "UseCompressedClassPointers",
            "UseCompactObjectHeaders",
            "UseZGC",
            "ZGenerational",
        ];
        let [has_narrow_objects, has_narrow_classes, is_compact, uses_zgc, is_generational] =
            tables.switched_on(switches, memory)?;
        let offset = |names| tables.offset(names);
        Some(Self {
            major,
            heaps,
            interpreter: interpreter(tables, memory)?,
            threads: tables.value("ThreadsSMRSupport::_java_thread_list|Threads::_thread_list")?,
            object_base,
            class_base,
            segment_shift,
            block_header: offset("HeapBlock")?,
            compile_id: offset("nmethod::_compile_id")?,
            deopt_handlers: offset(
                "nmethod::_deopt_handler_offset|CompiledMethod::_deopt_handler_begin",
            )?,
            original_pc_slot: offset("nmethod::_orig_pc_offset")?,
            bytecode_slot: 8 * BYTECODE_SLOT,
            const_method: offset("Method::_constMethod")?,
            constants: offset("ConstMethod::_constants")?,
            pool_holder: offset("ConstantPool::_pool_holder")?,
            class_name: offset("Klass::_name")?,
            symbol_hash: offset("Symbol::_identity_hash")
                .or(offset("Symbol::_hash_and_refcount").and_then(|it| it.checked_add(2)))?,
            next_thread: offset("JavaThread::_next").unwrap_or(0),
            thread_count: offset("ThreadsList::_length").unwrap_or(0),
            thread_array: offset("ThreadsList::_threads").unwrap_or(0),
            stack_base: offset("JavaThread::_stack_base")?,
            stack_size: offset("JavaThread::_stack_size")?,
            pending_monitor: offset(
                "JavaThread::_current_pending_monitor|Thread::_current_pending_monitor",
            )?,
            thread_object: offset("JavaThread::_threadObj")?,
            monitor_object: offset("ObjectMonitor::_object")?,
            park_blocker,
            object_shift,
            class_shift,
            has_narrow_objects,
            has_narrow_classes,
            header_class_shift: if is_compact { HEADER_CLASS_SHIFT } else { 0 },
            has_coloured_pointers: uses_zgc && (is_generational || major > 21),
        })
    }

    /// Whether the address lies in the code cache.
    pub fn has_code_at(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.addresses.contains(&address))
    }
}
