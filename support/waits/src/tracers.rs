//! Kernel frames that belong to a tracer, and not to the thread that it traces.

use crate::starts_with_any;

const BPF_GLUE: [&str; 2] = ["bpf_trace_", "traceiter_"];
const OTHER_GLUE: [&str; 4] = ["trace_event_raw_event_", "perf_trace_", "event_probe__", "lttng_"];
const CALL_HOOKS: [&str; 5] =
    ["bpf_", "traceiter_", "trace_call_bpf", "perf_call_bpf", "perf_syscall_"];
const MODULES: [&str; 6] = ["dtrace.ko", "sdt.ko", "fbt.ko", "profile.ko", "bpf", "ftrace"];
const PROBES: [&str; 8] = [
    "bpf_prog_",
    "bpf_trace",
    "bpf_trampoline",
    "traceiter_",
    "kprobe_",
    "ftrace_",
    "dtrace_",
    "sdt_probe",
];

/// Whether the function leads from a tracepoint to a BPF program.
pub fn is_bpf_glue(name: &str) -> bool {
    starts_with_any(name, &BPF_GLUE)
}

/// Likewise to any tracer. perf's own set-up has such names too, so this is only for the stack of a
/// tracepoint.
pub fn is_glue(name: &str) -> bool {
    is_bpf_glue(name) || starts_with_any(name, &OTHER_GLUE)
}

/// Whether the function leads from a system call or a kernel function to a BPF program.
pub fn is_call_hook(name: &str) -> bool {
    starts_with_any(name, &CALL_HOOKS)
}

/// Whether a frame at the leaf of a script's stack is the probe itself.
pub fn is_probe(module: &str, name: &str) -> bool {
    MODULES.contains(&module) || starts_with_any(name, &PROBES)
}
