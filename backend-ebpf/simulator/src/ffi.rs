//! What `kernel.c` defines. The addresses of the kernel's structs are plain numbers here.

use std::ffi::{CStr, c_char, c_int};

#[repr(C)]
pub struct MapDefinition {
    pub name: Name,
    pub kind: u32,
    pub flags: u32,
    pub entries: u32,
    pub key_bytes: u32,
    pub value_bytes: usize,
}

#[repr(C)]
pub struct Program {
    pub name: Name,
    pub section: Name,
    pub run: unsafe extern "C" fn(context: u64) -> c_int,
}

/// A string literal of the C.
#[repr(transparent)]
pub struct Name(*const c_char);

impl Name {
    pub fn text(&self) -> &'static str {
        // SAFETY: only the C makes these, from literals.
        unsafe { CStr::from_ptr(self.0) }.to_str().unwrap()
    }
}

/// The twin of `task_facts` in fake_tasks.h.
#[derive(Clone, Default)]
#[repr(C)]
pub struct TaskFacts {
    pub process: u64,
    pub leader: u64,
    pub parent: u64,
    pub pid: u64,
    pub tgid: u64,
    pub state: u64,
    pub voluntary_switches: u64,
    pub forced_switches: u64,
    pub runtime: u64,
    pub exec_id: u64,
    pub call: i64,
    pub arguments: [u64; 3],
    pub result: u64,
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    pub cookie: u64,
    pub cpu: u64,
    pub throttled_ns: u64,
    pub queued_at: u64,
    pub run_delay: u64,
    pub queue_clock: u64,
    pub name: [u8; 16],
    pub on_cpu: bool,
    pub on_run_queue: bool,
    pub in_iowait: bool,
    pub is_frozen: bool,
    pub has_signal: bool,
    pub has_exited: bool,
}

/// The twin of `socket_facts` in fake_sockets.h.
#[derive(Default)]
#[repr(C)]
pub struct SocketFacts {
    pub listener: u64,
    pub peer: u64,
    pub next: u64,
    pub state: u64,
    pub port: u64,
    pub inode_number: u64,
    pub depth: u64,
    pub backlog: u64,
    pub established_us: u64,
    pub has_file: bool,
}

unsafe extern "C" {
    pub safe static PROCESS_BYTES: u64;
    pub safe static TASK_BYTES: u64;
    pub safe static SOCKET_BYTES: u64;
    /// These two count from the start of a process.
    pub safe static SIGLOCK_OFFSET: u64;
    pub safe static MMAP_LOCK_OFFSET: u64;
    /// This counts from the start of a CPU's idle task.
    pub safe static RUN_QUEUE_LOCK_OFFSET: u64;
    /// These three count from the start of a sock.
    pub safe static SOCKET_OFFSET: u64;
    pub safe static FILE_OFFSET: u64;
    pub safe static PACKET_OFFSET: u64;

    pub safe fn program_at(index: u64) -> Option<&'static Program>;
    pub safe fn map_at(index: u64) -> Option<&'static MapDefinition>;
    pub fn load_config(config: *const u8, bytes: usize) -> bool;
    pub fn set_task(task: u64, facts: &TaskFacts);
    pub fn set_descriptor(process: u64, fd: u64, file: u64);
    pub fn set_socket(sock: u64, facts: &SocketFacts);
    #[link_name = "simulated_task_user_registers"]
    pub safe fn registers_of(task: u64) -> u64;
}
