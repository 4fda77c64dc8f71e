//! The layouts of runtimes, as the probes take them.

use bytemuck::Zeroable;
use xprof_runtimes::{Instance, hotspot, python};

use crate::abi::{self, code_heap, hotspot_layout, python_layout, runtime};

/// A struct that has those fields of `from`, and the rest as given.
macro_rules! copying {
    ($from:expr, $to:ident { $($field:ident),+; $($rest:tt)* }) => {
        $to { $($field: $from.$field.into(),)+ $($rest)* }
    };
}

fn of_python(layout: &python::Layout) -> python_layout {
    copying!(layout, python_layout {
        interpreters, code_type, gil, minor, next_interpreter, first_thread, interpreter_gil, next_thread,
        thread_interpreter, thread_id, thread_frame, thread_cframe, previous_cframe, previous_frame, frame_code,
        frame_instruction, frame_mark, code_name, code_file, code_lines, ascii_text;
    })
}

fn of_hotspot(layout: &hotspot::Layout) -> hotspot_layout {
    let heap = |it: &hotspot::CodeHeap| code_heap {
        start: it.addresses.start,
        end: it.addresses.end,
        segment_map: it.segment_map,
    };
    let heaps = std::array::from_fn(|at| layout.heaps.get(at).map_or(code_heap::zeroed(), heap));
    copying!(layout, hotspot_layout {
        threads, object_base, class_base, major, segment_shift, block_header, compile_id, deopt_handlers,
        original_pc_slot, bytecode_slot,
        const_method, constants, pool_holder, class_name, symbol_hash, next_thread, thread_count, thread_array,
        stack_base, stack_size, pending_monitor, thread_object, monitor_object, park_blocker, object_shift,
        class_shift, has_narrow_objects, has_narrow_classes, header_class_shift, has_coloured_pointers;
        heaps,
        interpreter_start: layout.interpreter.start,
        interpreter_end: layout.interpreter.end,
        unused: 0,
    })
}

pub fn of(instance: &Instance, number: u32) -> runtime {
    let blank = runtime { instance: number, ..runtime::zeroed() };
    match instance {
        Instance::Python(it) => {
            runtime { kind: abi::RUNTIME_PYTHON, python: of_python(&it.layout), ..blank }
        }
        Instance::HotSpot(it) => {
            runtime { kind: abi::RUNTIME_HOTSPOT, hotspot: of_hotspot(&it.layout), ..blank }
        }
    }
}
