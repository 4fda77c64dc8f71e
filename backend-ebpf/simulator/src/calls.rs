//! What a thread runs: its system calls, its stacks, and the probes on its code.
//!
//! Every user stack has two frames, linked by a frame pointer. The leaf is always the same
//! instruction, and its caller is the function that the test has named.

use std::ops::Range;

use crate::ffi::{self, TaskFacts};
use crate::machine::{Machine, Task};

/// The places for the programs whose sections name none.
pub const SAMPLE: &str = "sample";
pub const FUNCTION_ENTRY: &str = "function entry";
pub const FUNCTION_RETURN: &str = "function return";

pub const KALLSYMS: &str = "\
ffffffff81000000 T do_syscall_64
ffffffff81001000 T asm_sysvec_apic_timer_interrupt
ffffffff81002000 T bpf_trace_run4
ffffffff81003000 T _etext
";
const IN_SYSTEM_CALL: u64 = 0xffff_ffff_8100_0010;
const IN_INTERRUPT: u64 = 0xffff_ffff_8100_1010;
const IN_PROBE: u64 = 0xffff_ffff_8100_2010;

const PAGE_BYTES: usize = 4096;
pub const USER_STACK: Range<u64> = 0x7000_0000..0x7000_0000 + PAGE_BYTES as u64;
/// The caller's frame pointer lies here, with the return address above it.
const FRAME: u64 = USER_STACK.start + 0x800;
const FRAME_BYTES: u64 = 64;
const LEAF_PC: u64 = 0x1000;
const FUNCTIONS_START: u64 = 0x10_0000;
const FUNCTION_BYTES: u64 = 0x100;

/// Why a thread is in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// A page fault or an interrupt.
    None,
    Read,
    Write,
    /// A wait for the mutex at this address.
    Futex(u64),
    /// These three have a descriptor.
    Listen(u64),
    Connect(u64),
    Accept(u64),
}

impl Call {
    /// Its number on x86-64, and its arguments.
    fn registers(self) -> (i64, [u64; 3]) {
        const FUTEX_WAIT_PRIVATE: u64 = 128;
        const CONTENDED: u64 = 2;
        match self {
            Self::None => (-1, [0; 3]),
            Self::Read => (0, [0; 3]),
            Self::Write => (1, [0; 3]),
            Self::Futex(address) => (202, [address, FUTEX_WAIT_PRIVATE, CONTENDED]),
            Self::Listen(fd) => (50, [fd, 0, 0]),
            Self::Connect(fd) => (42, [fd, 0, 0]),
            Self::Accept(fd) => (43, [fd, 0, 0]),
        }
    }
}

pub fn first_registers() -> TaskFacts {
    TaskFacts { call: -1, pc: LEAF_PC, sp: FRAME - FRAME_BYTES, fp: FRAME, ..TaskFacts::default() }
}

/// Leaf first.
pub fn kernel_frames(in_interrupt: bool) -> &'static [u64] {
    if in_interrupt {
        &[IN_PROBE, IN_INTERRUPT, IN_SYSTEM_CALL]
    } else {
        &[IN_PROBE, IN_SYSTEM_CALL]
    }
}

pub fn user_stack(return_address: u64) -> [u8; PAGE_BYTES] {
    let mut page = [0; PAGE_BYTES];
    page[(FRAME + 8 - USER_STACK.start) as usize..][..8]
        .copy_from_slice(&return_address.to_ne_bytes());
    page
}

impl Machine {
    pub(crate) fn return_address(&mut self, function: &'static str) -> u64 {
        let index =
            self.functions.iter().position(|&known| known == function).unwrap_or_else(|| {
                self.functions.push(function);
                self.functions.len() - 1
            });
        FUNCTIONS_START + index as u64 * FUNCTION_BYTES + FUNCTION_BYTES / 2
    }

    /// None for the leaf's instruction.
    pub fn function_at(&self, pc: u64) -> Option<&'static str> {
        self.functions.get((pc.checked_sub(FUNCTIONS_START)? / FUNCTION_BYTES) as usize).copied()
    }

    /// Reads a word of a thread's stack as it is now, as user space does through `/proc`.
    pub fn read_user_word(&mut self, tid: u32, address: u64) -> u64 {
        let thread = self.threads.iter().find(|thread| thread.facts.pid == tid.into()).unwrap();
        let page = user_stack(self.return_address(thread.function));
        bytemuck::pod_read_unaligned(&page[(address - USER_STACK.start) as usize..][..8])
    }

    /// The running thread enters the kernel from `function`.
    #[track_caller]
    pub fn enter(&mut self, task: Task, function: &'static str, call: Call) -> &mut Self {
        self.assert_running(task);
        let thread = self.thread(task);
        thread.function = function;
        (thread.facts.call, thread.facts.arguments) = call.registers();
        let number = thread.facts.call as u64;
        self.fire("tp_btf/sys_enter", task, &[ffi::registers_of(self.address(task)), number]);
        if let Call::Connect(_) = call {
            self.fire("sys_enter_connect", task, &[]);
        }
        self
    }

    /// What the thread's system call will return.
    pub fn set_result(&mut self, task: Task, result: i64) -> &mut Self {
        self.thread(task).facts.result = result as u64;
        self
    }

    /// `tracepoint` is the call's own.
    pub(crate) fn end_call(&mut self, task: Task, tracepoint: &str, result: u64) {
        self.thread(task).facts.result = result;
        self.fire("tp_btf/sys_exit", task, &[ffi::registers_of(self.address(task)), result]);
        self.fire(tracepoint, task, &[]);
    }

    /// The sampling timer interrupts the thread in `function`.
    #[track_caller]
    pub fn sample(&mut self, task: Task, function: &'static str) -> &mut Self {
        self.enter(task, function, Call::None).fire(SAMPLE, task, &[]);
        self
    }

    /// `caller` calls the timed function, `depth` frames down the stack.
    #[track_caller]
    pub fn call_timed(&mut self, task: Task, caller: &'static str, depth: u64) -> &mut Self {
        self.enter(task, caller, Call::None).hit_uprobe(FUNCTION_ENTRY, task, depth)
    }

    pub fn return_from_timed(&mut self, task: Task, depth: u64) -> &mut Self {
        self.hit_uprobe(FUNCTION_RETURN, task, depth)
    }

    /// Moves the stack pointer without passing a return, as `longjmp` does.
    pub fn jump_to_depth(&mut self, task: Task, depth: u64) -> &mut Self {
        self.thread(task).facts.sp = FRAME - (depth + 1) * FRAME_BYTES;
        self
    }

    fn hit_uprobe(&mut self, place: &str, task: Task, depth: u64) -> &mut Self {
        let registers = ffi::registers_of(self.address(task));
        self.jump_to_depth(task, depth).fire_with_context(place, task, registers);
        self
    }
}
