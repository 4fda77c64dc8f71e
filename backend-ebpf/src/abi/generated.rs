// Generated from bpf/abi.h by scripts/build-bpf; source digest a750d987879d286bbc2bab061f8c0920

pub const NAME_BYTES: u32 = 16;
pub const MAX_USER_FRAMES: u32 = 512;
pub const MAX_KERNEL_FRAMES: u32 = 127;
pub const MAX_REGISTERS: u32 = 33;
pub const MAX_COPY_PAGES: u32 = 9;
pub const MAX_BINARIES: u32 = 64;
pub const MAX_TOTALS: u32 = 65536;
pub const CODE_EPOCHS: u32 = 4096;
pub const STACK_NONE: u32 = 0;
pub const STACK_LOST: u32 = 1;
pub const TICKET_BIT: u32 = 63;
pub const HISTOGRAM_BUCKETS: u32 = 32;
pub const HISTOGRAM_SHIFT: u32 = 10;
pub const SLOT_UNCHANGED: u32 = 0;
pub const SLOT_UNKNOWN: u32 = 255;
pub const RULE_WAYS: u32 = 4;
pub const RULE_BUCKETS: u32 = 65536;
pub const RULE_SPAN_SHIFT: u32 = 6;
pub const RULE_SPAN_BIT: u32 = 63;
pub const MIX_FACTOR: u64 = 2685821657736338717;
pub const FILTER_TREE: filter = 1;
pub const FILTER_NAME: filter = 2;
pub const FILTER_BINARY: filter = 4;
pub const FILTER_CGROUP: filter = 8;
pub type filter = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct config {
    pub min_ns: u64,
    pub cgroup_id: u64,
    pub name: [u8; 16usize],
    pub filters: u32,
    pub follow_children: u32,
    pub held_pid: u32,
    pub wanted_states: u32,
    pub time_cpu: u32,
    pub ring_bytes: u32,
    pub cpus: u32,
    pub binary_count: u32,
    pub binary_fds: [i32; 64usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct control {
    pub window_start: u64,
    pub window_end: u64,
    pub rescan_asked: u64,
    pub rescan_since: u64,
    pub own_pid_namespace: u64,
    pub own_pid_level: u32,
    pub own_tgid: u32,
    pub cache_line_gap: [u64; 2usize],
    pub last_id: u64,
    pub cache_line_gap2: [u64; 7usize],
    pub code_epochs: [u32; 4096usize],
}
pub const STATE_ON_CPU: state = 0;
pub const STATE_RUNNABLE: state = 1;
pub const STATE_SLEEP: state = 2;
pub const STATE_IO: state = 3;
pub const STATE_BLOCKED: state = 4;
pub const STATE_STOPPED: state = 5;
pub const STATE_UNKNOWN: state = 6;
pub const STATE_CPU_TIME: state = 7;
pub const STATE_COUNT: state = 8;
pub type state = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct key {
    pub thread: u64,
    pub user_stack: u64,
    pub kernel_stack: u64,
    pub state: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct tally {
    pub count: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    pub buckets: [u32; 32usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct wait_totals {
    pub asleep: tally,
    pub runnable: tally,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct thread {
    pub key: key,
    pub since: u64,
    pub woken_at: u64,
    pub exec_at: u64,
    pub cpu_ns: u64,
    pub fingerprint: u64,
    pub pid: u32,
    pub tid: u32,
    pub announced: u32,
    pub ran_after_window: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct member {
    pub held_exec_id: u64,
    pub pid: u32,
    pub held: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct counters {
    pub walked: u64,
    pub copied: u64,
    pub untracked: u64,
    pub totals_added: u64,
    pub short_waits: u64,
    pub short_ns: u64,
    pub lost_events: [u64; 8usize],
    pub lost_amount: [u64; 8usize],
}
pub const RULE_NONE: rule_kind = 0;
pub const RULE_OUTERMOST: rule_kind = 1;
pub const RULE_BROKEN: rule_kind = 2;
pub const RULE_CFA_SP: rule_kind = 3;
pub const RULE_CFA_FP: rule_kind = 4;
pub const RULE_CFA_BASE: rule_kind = 5;
pub const RULE_REALIGNED: rule_kind = 6;
pub const RULE_FRAME_POINTER: rule_kind = 7;
pub const RULE_SIGNAL: rule_kind = 8;
pub type rule_kind = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct rule {
    pub offset: i32,
    pub kind: u8,
    pub fp_slot: u8,
    pub base_slot: u8,
    pub unused: u8,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct rule_entry {
    pub check: u64,
    pub rule: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct rule_bucket {
    pub ways: [rule_entry; 4usize],
}
pub const RECORD_THREAD: record_kind = 0;
pub const RECORD_KERNEL_STACK: record_kind = 1;
pub const RECORD_USER_STACK: record_kind = 2;
pub const RECORD_COPY: record_kind = 3;
pub const RECORD_WAITS: record_kind = 4;
pub const RECORD_COUNT: record_kind = 5;
pub const RECORD_RESCAN: record_kind = 6;
pub type record_kind = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct thread_record {
    pub kind: u32,
    pub pid: u32,
    pub tid: u32,
    pub has_memory: u32,
    pub id: u64,
    pub time: u64,
    pub cgroup_id: u64,
    pub name: [u8; 16usize],
    pub process: [u8; 16usize],
}
pub const ORIGIN_SWITCH: kernel_origin = 0;
pub const ORIGIN_SAMPLE: kernel_origin = 1;
pub const ORIGIN_SWEEP: kernel_origin = 2;
pub type kernel_origin = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct kernel_stack_record {
    pub kind: u32,
    pub origin: u32,
    pub id: u64,
}
pub const END_MISS: walk_end = 0;
pub const END_WHOLE: walk_end = 1;
pub const END_BROKEN: walk_end = 2;
pub const END_TOO_DEEP: walk_end = 3;
pub const END_COPY_SKIPPED: walk_end = 4;
pub const END_FOREIGN: walk_end = 5;
pub type walk_end = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct user_stack_record {
    pub kind: u32,
    pub pid: u32,
    pub tid: u32,
    pub frame_count: u16,
    pub end: u16,
    pub id: u64,
    pub time: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct copy_record {
    pub kind: u32,
    pub after_frame_pointer: u32,
    pub task: u64,
    pub space: u64,
    pub stack_address: u64,
    pub known_registers: u64,
    pub registers: [u64; 33usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct waits_record {
    pub kind: u64,
    pub key: key,
    pub totals: wait_totals,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct count_record {
    pub kind: u64,
    pub key: key,
    pub amount: u64,
}
