// Generated from bpf/abi.h by scripts/build-bpf.

pub const NAME_BYTES: u32 = 16;
pub const MAX_USER_FRAMES: u32 = 512;
pub const MAX_KERNEL_FRAMES: u32 = 127;
pub const MAX_REGISTERS: u32 = 33;
pub const MAX_COPY_PAGES: u32 = 9;
pub const USUAL_PIECES: u32 = 6;
pub const MAX_PIECES: u32 = 20;
pub const HOLLOW_SLOTS: u32 = 512;
pub const MAX_RETURN_PROBES: u32 = 8;
pub const MAX_BINARIES: u32 = 64;
pub const MAX_TOTALS: u32 = 65536;
pub const SEEN_BUCKETS: u32 = 65536;
pub const CODE_EPOCHS: u32 = 4096;
pub const MAX_LANDMARKS: u32 = 12;
pub const MAX_HIDDEN_CALLS: u32 = 32;
pub const MAX_SERVERS: u32 = 64;
pub const MAX_RUNTIMES: u32 = 4096;
pub const MAX_PYTHON_FRAMES: u32 = 512;
pub const MAX_CODE_HEAPS: u32 = 3;
pub const MAX_GOROUTINES: u32 = 65536;
pub const MAX_RETAKES: u32 = 4096;
pub const FILE_NAME_BYTES: u32 = 48;
pub const QUERY_BYTES: u32 = 1024;
pub const TITLE_BYTES: u32 = 2048;
pub const PATH_BYTES: u32 = 1024;
pub const HISTORY_TURNS: u32 = 32;
pub const GROUP_SLOTS: u32 = 4096;
pub const MAX_WANTED: u32 = 16384;
pub const MAX_PORTRAITS: u32 = 256;
pub const MAX_ARRIVALS: u32 = 200000;
pub const TICK_SHIFT: u32 = 10;
pub const ADDRESS_BYTES: u32 = 112;
pub const AF_UNIX: u32 = 1;
pub const AF_INET: u32 = 2;
pub const AF_INET6: u32 = 10;
pub const SPARE_SCRATCHES: u32 = 2;
pub const BUSY_ROUND_NS: u32 = 20000000;
pub const EVENT_CLASS_SHIFT: u32 = 24;
pub const EVENT_CLASS_LWLOCK: u32 = 1;
pub const EVENT_CLASS_LOCK: u32 = 3;
pub const EVENT_CLASS_TIMEOUT: u32 = 9;
pub const COOKIE_JUMPED_TO_BIT: u32 = 32;
pub const COOKIE_SEMAPHORE: u32 = 65536;
pub const COOKIE_PARK: u32 = 65537;
pub const GOROUTINE_BIT: u32 = 62;
pub const STATE_PART: u32 = 256;
pub const STACK_NONE: u32 = 0;
pub const STACK_LOST: u32 = 1;
pub const STACK_SKIPPED: u32 = 2;
pub const TICKET_BIT: u32 = 63;
pub const LONG_WAIT_NS: u32 = 1000000;
pub const SITE_KNOWN: u32 = 1;
pub const SITE_LONG: u32 = 2;
pub const SITE_FLAG_BITS: u32 = 2;
pub const ODD_INTERVAL_BIT: u32 = 63;
pub const WAKER_UNKNOWN: u32 = 1;
pub const WAKER_THROTTLED: u32 = 2;
pub const WAKER_IDLE: u32 = 3;
pub const HISTOGRAM_BUCKETS: u32 = 32;
pub const HISTOGRAM_SHIFT: u32 = 10;
pub const HOT_SLOTS: u32 = 2048;
pub const PAST_HOLDERS: u32 = 4;
pub const HISTORY_OF_SERVER: u32 = 1;
pub const HISTORY_UNREAD: u32 = 1;
pub const DEADLINE_PASSED: u32 = 1;
pub const DEADLINE_UNREAD: u32 = 2;
pub const MODE_READS: u32 = 1;
pub const MODE_WRITES: u32 = 2;
pub const TASK_PORTRAYED: u32 = 1;
pub const SLOT_UNCHANGED: u32 = 0;
pub const SLOT_UNKNOWN: u32 = 255;
pub const RULE_WAYS: u32 = 4;
pub const RULE_BUCKETS: u32 = 65536;
pub const RULE_SPAN_SHIFT: u32 = 6;
pub const RULE_SPAN_BIT: u32 = 63;
pub const MIX_FACTOR: u64 = 2685821657736338717;
pub const FUTEX_VALUE_LARGE: u32 = 4;
pub const FUTEX_VALUE_MINUS_ONE: u32 = 5;
pub const FILTER_TREE: filter = 1;
pub const FILTER_NAME: filter = 2;
pub const FILTER_BINARY: filter = 4;
pub const FILTER_CGROUP: filter = 8;
pub type filter = ::std::os::raw::c_uint;
pub const WATCH_KERNEL_LOCKS: watch = 1;
pub const WATCH_USER_LOCKS: watch = 2;
pub const WATCH_FUNCTIONS: watch = 4;
pub const WATCH_WAKERS: watch = 8;
pub const WATCH_TIMELINE: watch = 16;
pub const WATCH_QUERIES: watch = 32;
pub const WATCH_UNIX_QUEUES: watch = 64;
pub const WATCH_TCP_QUEUES: watch = 128;
pub const WATCH_ACCEPTORS: watch = 256;
pub const WATCH_OBJECTS: watch = 512;
pub const WATCH_PATH: watch = 1024;
pub type watch = ::std::os::raw::c_uint;
pub const HOOK_WAKING: hook = 1;
pub const HOOK_WAKEUP: hook = 2;
pub type hook = ::std::os::raw::c_uint;
pub const CPU_UNTIMED: cpu_timing = 0;
pub const CPU_BY_SWITCHES: cpu_timing = 1;
pub const CPU_BY_CLOCK: cpu_timing = 2;
pub type cpu_timing = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct config {
    pub min_ns: u64,
    pub cgroup_id: u64,
    pub pinned_binaries: u64,
    pub name: [u8; 16usize],
    pub filters: u32,
    pub follow_children: u32,
    pub held_pid: u32,
    pub wanted_states: u32,
    pub time_cpu: u32,
    pub ring_bytes: u32,
    pub cpus: u32,
    pub watch: u32,
    pub port: u32,
    pub budget_ppm: u32,
    pub has_seams: u32,
    pub binary_count: u32,
    pub guards_queue_stamps: u32,
    pub trail_mask: u32,
    pub binary_fds: [i32; 64usize],
}
pub const LANDMARK_NONE: landmark_kind = 0;
pub const LANDMARK_INTERRUPT: landmark_kind = 1;
pub const LANDMARK_SOFTIRQ: landmark_kind = 2;
pub const LANDMARK_TASK: landmark_kind = 3;
pub const LANDMARK_LOOPBACK: landmark_kind = 4;
pub type landmark_kind = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct landmark {
    pub start: u64,
    pub length: u32,
    pub kind: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct server {
    pub wait_event: i64,
    pub query: i64,
    pub backend: i64,
    pub awaited_lock: u64,
    pub stamp: u64,
}
pub const RUNTIME_NONE: runtime_kind = 0;
pub const RUNTIME_PYTHON: runtime_kind = 1;
pub const RUNTIME_HOTSPOT: runtime_kind = 2;
pub type runtime_kind = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct python_layout {
    pub interpreters: u64,
    pub code_type: u64,
    pub gil: u64,
    pub minor: u32,
    pub next_interpreter: u32,
    pub first_thread: u32,
    pub interpreter_gil: u32,
    pub next_thread: u32,
    pub thread_interpreter: u32,
    pub thread_id: u32,
    pub thread_frame: u32,
    pub thread_cframe: u32,
    pub previous_cframe: u32,
    pub previous_frame: u32,
    pub frame_code: u32,
    pub frame_instruction: u32,
    pub frame_mark: u32,
    pub code_name: u32,
    pub code_file: u32,
    pub code_lines: u32,
    pub ascii_text: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct code_heap {
    pub start: u64,
    pub end: u64,
    pub segment_map: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct hotspot_layout {
    pub heaps: [code_heap; 3usize],
    pub interpreter_start: u64,
    pub interpreter_end: u64,
    pub threads: u64,
    pub object_base: u64,
    pub class_base: u64,
    pub major: u32,
    pub segment_shift: u32,
    pub block_header: u32,
    pub compile_id: u32,
    pub deopt_handlers: u32,
    pub original_pc_slot: u32,
    pub bytecode_slot: u32,
    pub const_method: u32,
    pub constants: u32,
    pub pool_holder: u32,
    pub class_name: u32,
    pub symbol_hash: u32,
    pub next_thread: u32,
    pub thread_count: u32,
    pub thread_array: u32,
    pub stack_base: u32,
    pub stack_size: u32,
    pub pending_monitor: u32,
    pub thread_object: u32,
    pub monitor_object: u32,
    pub park_blocker: u32,
    pub object_shift: u32,
    pub class_shift: u32,
    pub has_narrow_objects: u32,
    pub has_narrow_classes: u32,
    pub header_class_shift: u32,
    pub has_coloured_pointers: u32,
    pub unused: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct runtime {
    pub kind: u32,
    pub instance: u32,
    pub python: python_layout,
    pub hotspot: hotspot_layout,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct hollow {
    pub below: u64,
    pub word: u64,
    pub end: u64,
    pub tid: u64,
}
pub const OBJECT_NONE: object_kind = 0;
pub const OBJECT_FILE: object_kind = 1;
pub const OBJECT_TCP: object_kind = 2;
pub const OBJECT_UDP: object_kind = 3;
pub const OBJECT_UNIX: object_kind = 4;
pub const OBJECT_PIPE: object_kind = 5;
pub const OBJECT_CHILD: object_kind = 6;
pub const OBJECT_POLL: object_kind = 7;
pub const OBJECT_TIMER: object_kind = 8;
pub const OBJECT_FOLDER: object_kind = 9;
pub const OBJECT_LOCK: object_kind = 10;
pub const OBJECT_KINDS: object_kind = 16;
pub type object_kind = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct quotas {
    pub of_kind: [u32; 16usize],
    pub of_group: [u32; 4096usize],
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
    pub servers_known: u64,
    pub timeline_min: u64,
    pub closing_time: u64,
    pub hooks_calls: u64,
    pub hooks_resume: u64,
    pub has_skipped: u64,
    pub wrong_hops: u64,
    pub revisit_after: u64,
    pub seams: [u64; 2usize],
    pub trail_epoch: u64,
    pub last_id: u64,
    pub joined: u64,
    pub goroutines: u64,
    pub last_urged: u64,
    pub gap_after: [u64; 2usize],
    pub hooks_asked: u64,
    pub hooks_attached: u64,
    pub runtimes_known: u64,
    pub freezer_since: u64,
    pub freezer_until: u64,
    pub landmarks: [landmark; 12usize],
    pub binaries: [u64; 64usize],
    pub code_epochs: [u32; 4096usize],
    pub hollows: [hollow; 512usize],
    pub quotas: quotas,
}
pub const STATE_ON_CPU: state = 0;
pub const STATE_RUNNABLE: state = 1;
pub const STATE_SLEEP: state = 2;
pub const STATE_IO: state = 3;
pub const STATE_BLOCKED: state = 4;
pub const STATE_STOPPED: state = 5;
pub const STATE_LOCK: state = 6;
pub const STATE_UNKNOWN: state = 7;
pub const STATE_CPU_TIME: state = 8;
pub const STATE_ENDED: state = 9;
pub const STATE_BORN: state = 10;
pub const STATE_ACCEPTED: state = 11;
pub const STATE_UNACCEPTED: state = 12;
pub const STATE_ACCEPTED_OLD: state = 13;
pub const STATE_UNACCEPTED_OLD: state = 14;
pub const STATE_ARRIVED_UNSEEN: state = 15;
pub const STATE_LEFT_UNSEEN: state = 16;
pub const STATE_CHARGE_WAITING: state = 17;
pub const STATE_CHARGE_RUNNING: state = 18;
pub const STATE_CHARGE_SAMPLE: state = 19;
pub const STATE_CHARGE_FROM: state = 20;
pub const STATE_COUNT: state = 21;
pub type state = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct key {
    pub thread: u64,
    pub user_stack: u64,
    pub kernel_stack: u64,
    pub state: u32,
    pub site: u16,
    pub halvings: u16,
    pub cause: u64,
    pub waker: u64,
    pub object: u64,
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
pub struct hot_totals {
    pub owner: u64,
    pub key: key,
    pub totals: wait_totals,
}
pub const SPAN_NONE: span_phase = 0;
pub const SPAN_BUSY: span_phase = 1;
pub const SPAN_OPEN: span_phase = 2;
pub const SPAN_ENDED: span_phase = 3;
pub type span_phase = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct span {
    pub key: key,
    pub since: u64,
    pub ended_at: u64,
    pub address: u64,
    pub witness: u64,
    pub exec_id: u64,
    pub phase: u8,
    pub lock: u8,
    pub nested: u16,
    pub flags: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct interrupted {
    pub key: key,
    pub since: u64,
    pub ended_at: u64,
    pub history: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct late_stacks {
    pub since: u64,
    pub user_stack: u64,
    pub kernel_stack: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct retake {
    pub since: u64,
    pub kernel_stack: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct debts {
    pub drawn: u64,
    pub fixed: u64,
    pub usual_ns: u32,
    pub is_drawn: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct turn {
    pub end: u64,
    pub who: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct past_holder {
    pub pthread: u64,
    pub who: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct history {
    pub count: u64,
    pub grain: u64,
    pub present: u64,
    pub holder: u64,
    pub past: [past_holder; 4usize],
    pub turns: [turn; 32usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct blockage {
    pub from: u64,
    pub until: u64,
    pub who: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct thread_note {
    pub switches: u64,
    pub history: u64,
    pub holder: u64,
    pub holder_tid: u64,
    pub doing: u64,
    pub seen_at: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct peer {
    pub name: [u64; 2usize],
    pub title: u64,
    pub start_time: u64,
    pub pid: u32,
    pub is_own: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct run_queue {
    pub address: u64,
    pub throttled_before: u64,
    pub throttled_ns: u64,
    pub cpu: u64,
    pub delay_before: u64,
    pub clock_offset: u64,
    pub woke_early: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct thread {
    pub key: key,
    pub span: span,
    pub pending_waker: u64,
    pub since: u64,
    pub woken_at: u64,
    pub exec_at: u64,
    pub cpu_ns: u64,
    pub runtime: u64,
    pub switches: u64,
    pub final_runtime: u64,
    pub frozen_ns: u64,
    pub first_sp: u64,
    pub first_pc: u64,
    pub fingerprint: u64,
    pub pid: u32,
    pub tid: u32,
    pub announced: u32,
    pub ran_after_window: u32,
    pub lock_hash: u64,
    pub goes_on: u64,
    pub deadline: u64,
    pub debts: debts,
    pub resumed_at: u64,
    pub late: late_stacks,
    pub seam: u64,
    pub interrupted: interrupted,
    pub history: u64,
    pub blockage: blockage,
    pub queue: run_queue,
    pub peer: peer,
    pub polled: u64,
    pub events: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct crossing {
    pub task: u64,
    pub seam: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct seen_bucket {
    pub ids: [u64; 2usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct listener {
    pub id: u64,
    pub sock: u64,
    pub inode_number: u64,
    pub owner: u64,
    pub waiting: u64,
    pub announced: u64,
    pub emptied: u64,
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
pub struct arrival {
    pub since: u64,
    pub queue: u64,
    pub listener_sock: u64,
    pub listener: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct meter {
    pub ns: u64,
    pub runs: u64,
    pub gap: u64,
    pub readings: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct counters {
    pub work: meter,
    pub stacks: meter,
    pub target_ns: u64,
    pub walked: u64,
    pub copied: u64,
    pub hopped: u64,
    pub unhopped: u64,
    pub untracked: u64,
    pub unfinished: u64,
    pub unsent: u64,
    pub entries: u64,
    pub mappings: u64,
    pub interrupts: u64,
    pub totals_added: u64,
    pub short_waits: u64,
    pub short_ns: u64,
    pub lost_events: [u64; 21usize],
    pub lost_amount: [u64; 21usize],
}
pub const AWAITS_NOTHING: awaited = 0;
pub const AWAITS_FUTEX: awaited = 1;
pub const AWAITS_FLOCK: awaited = 2;
pub const AWAITS_FCNTL: awaited = 3;
pub const AWAITS_WRITER: awaited = 4;
pub const AWAITS_READER: awaited = 5;
pub const AWAITS_CHILD: awaited = 6;
pub const AWAITS_KERNEL_LOCK: awaited = 7;
pub const AWAITS_LATCH: awaited = 8;
pub type awaited = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct wanted {
    pub within: u64,
    pub number: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct sighting {
    pub task: u64,
    pub switches: u64,
    pub pid_namespace: u64,
    pub process_start_time: u64,
    pub thread_pointer: u64,
    pub sp: u64,
    pub instance: u64,
    pub exit_futex: u64,
    pub server: u64,
    pub code_start: u64,
    pub arguments: [u64; 4usize],
    pub file: u64,
    pub inode: u64,
    pub pid: u32,
    pub tid: u32,
    pub inner_tid: u32,
    pub parent: u32,
    pub awaited: u32,
    pub is_asleep: u32,
    pub owner_pid: u32,
    pub owner_tid: u32,
    pub name: [u8; 16usize],
    pub process: [u8; 16usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct opener {
    pub file: u64,
    pub inode: u64,
    pub pid: u32,
    pub tid: u32,
    pub fd: u32,
    pub mode: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct portrait {
    pub key: key,
    pub is_own: u64,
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
pub const RULE_FROM_LEAF: rule_kind = 9;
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
pub const RECORD_PIECE: record_kind = 4;
pub const RECORD_WAITS: record_kind = 5;
pub const RECORD_COUNT: record_kind = 6;
pub const RECORD_REQUEST: record_kind = 7;
pub const RECORD_PROGRAM: record_kind = 8;
pub const RECORD_CAUSE: record_kind = 9;
pub const RECORD_WAKER: record_kind = 10;
pub const RECORD_SINGLE_WAIT: record_kind = 11;
pub const RECORD_LISTENER: record_kind = 12;
pub const RECORD_ACCEPT: record_kind = 13;
pub const RECORD_FULL_QUEUE: record_kind = 14;
pub const RECORD_OBJECT: record_kind = 15;
pub const RECORD_TITLE: record_kind = 16;
pub const RECORD_CODE: record_kind = 17;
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
    pub start_time: u64,
    pub process_start_time: u64,
    pub name: [u8; 16usize],
    pub process: [u8; 16usize],
}
pub const ORIGIN_SWITCH: kernel_origin = 0;
pub const ORIGIN_PROBE: kernel_origin = 1;
pub const ORIGIN_SAMPLE: kernel_origin = 2;
pub const ORIGIN_SWEEP: kernel_origin = 3;
pub type kernel_origin = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct kernel_stack_record {
    pub kind: u32,
    pub origin: u16,
    pub hidden_calls: u16,
    pub id: u64,
}
pub const END_MISS: walk_end = 0;
pub const END_FROM_LEAF: walk_end = 1;
pub const END_WHOLE: walk_end = 2;
pub const END_BROKEN: walk_end = 3;
pub const END_TOO_DEEP: walk_end = 4;
pub const END_COPY_SKIPPED: walk_end = 5;
pub const END_FOREIGN: walk_end = 6;
pub type walk_end = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct python_frame {
    pub code: u64,
    pub instruction: u64,
    pub anchor: u64,
}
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
    pub code_version: u64,
    pub program: u64,
    pub instance: u32,
    pub python_count: u16,
    pub python_end: u8,
    pub frame_words: u8,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct code_record {
    pub kind: u32,
    pub instance: u32,
    pub id: u64,
    pub address: u64,
    pub name_bytes: u32,
    pub file_bytes: u32,
    pub header: [u64; 18usize],
    pub name: [u64; 32usize],
    pub file: [u64; 64usize],
    pub lines: [u64; 512usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct replaced_return {
    pub sp: u64,
    pub address: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct go_stacks {
    pub system_sp: u64,
    pub goroutine: u64,
    pub low: u64,
    pub high: u64,
    pub saved_sp: u64,
    pub saved_pc: u64,
    pub saved_link: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct copy_record {
    pub kind: u32,
    pub after_frame_pointer: u32,
    pub task: u64,
    pub space: u64,
    pub stack_address: u64,
    pub stack_bytes: u64,
    pub known_registers: u64,
    pub registers: [u64; 33usize],
    pub thread_pointer: u64,
    pub go: go_stacks,
    pub trampoline: u64,
    pub replaced: [replaced_return; 8usize],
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
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct single_wait_record {
    pub kind: u64,
    pub key: key,
    pub start: u64,
    pub asleep: u64,
    pub woken_at: u64,
    pub runnable: u64,
    pub given: u64,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct program_record {
    pub kind: u64,
    pub inode: u64,
    pub stamp: u64,
    pub program: u64,
    pub time: u64,
    pub process_start_time: u64,
    pub code_start: u64,
    pub inode_number: u32,
    pub pid: u32,
    pub tid: u64,
}
pub const LOCK_NONE: lock = 0;
pub const LOCK_KERNEL: lock = 1;
pub const LOCK_FUNCTION: lock = 2;
pub const LOCK_UNSEEN: lock = 3;
pub const LOCK_FUTEX: lock = 4;
pub const LOCK_FUTEX_BITSET: lock = 5;
pub const LOCK_FUTEX_PI: lock = 6;
pub const LOCK_FUTEX_REQUEUE: lock = 7;
pub const LOCK_FUTEX_RESTARTED: lock = 8;
pub const LOCK_SYSV: lock = 9;
pub const LOCK_FLOCK: lock = 10;
pub const LOCK_FCNTL: lock = 11;
pub const LOCK_NAP: lock = 12;
pub const LOCK_GIL: lock = 13;
pub const LOCK_MONITOR: lock = 14;
pub const LOCK_BLOCKER: lock = 15;
pub const LOCK_GOROUTINE: lock = 16;
pub type lock = ::std::os::raw::c_uint;
pub const NAMED_NOT: lock_name = 0;
pub const NAMED_MMAP_LOCK: lock_name = 1;
pub const NAMED_PAGE_TABLE_LOCK: lock_name = 2;
pub const NAMED_SIGLOCK: lock_name = 3;
pub const NAMED_RUN_QUEUE: lock_name = 4;
pub const NAMED_I_RWSEM: lock_name = 5;
pub type lock_name = ::std::os::raw::c_uint;
pub const FLAG_SPIN: lock_flag = 1;
pub const FLAG_READ: lock_flag = 2;
pub const FLAG_WRITE: lock_flag = 4;
pub const FLAG_RT: lock_flag = 8;
pub const FLAG_PERCPU: lock_flag = 16;
pub const FLAG_MUTEX: lock_flag = 32;
pub type lock_flag = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct cause_record {
    pub kind: u32,
    pub pid: u32,
    pub tid: u64,
    pub id: u64,
    pub time: u64,
    pub task: u64,
    pub thread_pointer: u64,
    pub sp: u64,
    pub site: u64,
    pub holder: u64,
    pub scope: u64,
    pub server: u64,
    pub code_start: u64,
    pub object: u64,
    pub parked_for: u64,
    pub lock: u8,
    pub name: u8,
    pub flags: u16,
    pub wait_event: u32,
    pub query_bytes: u32,
    pub instance: u32,
    pub file: [u8; 48usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct waker_record {
    pub kind: u32,
    pub in_interrupt: u32,
    pub id: u64,
    pub pid: u64,
    pub user_stack: u64,
    pub kernel_stack: u64,
    pub tid: u64,
    pub process_start_time: u64,
    pub doing: u64,
    pub name: [u8; 16usize],
    pub process: [u8; 16usize],
}
pub const OBJECT_MERGED: object_flag = 16;
pub const OBJECT_SENDS: object_flag = 32;
pub const OBJECT_LISTENS: object_flag = 64;
pub const OBJECT_ACCEPTED: object_flag = 128;
pub const OBJECT_ROOTED: object_flag = 256;
pub type object_flag = ::std::os::raw::c_uint;
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct object_record {
    pub kind: u32,
    pub flags: u32,
    pub id: u64,
    pub base: u64,
    pub peer: peer,
    pub family: u16,
    pub port: u16,
    pub own_port: u16,
    pub text_bytes: u16,
    pub address: [u8; 16usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct title_record {
    pub kind: u32,
    pub pid: u32,
    pub process_start_time: u64,
    pub process: [u8; 16usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct queue_state {
    pub is_known: u32,
    pub depth: u32,
    pub backlog: u32,
    pub drops: u32,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct listener_record {
    pub kind: u32,
    pub family: u16,
    pub port: u16,
    pub id: u64,
    pub file_inode: u64,
    pub file_device: u64,
    pub queue: queue_state,
    pub address: [u8; 112usize],
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct accept_record {
    pub kind: u64,
    pub key: key,
    pub since: u64,
    pub end: u64,
    pub queue: queue_state,
}
#[repr(C)]
#[derive(bytemuck::Pod, bytemuck::Zeroable, Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct full_queue_record {
    pub kind: u64,
    pub address: [u8; 112usize],
}
