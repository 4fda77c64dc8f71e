//! x86-64: its registers, and rules for the code that toolchains leave without unwind data.

use xprof_runtimes::go::Role;

use super::{Cfa, CodeReader, Place, Register, Rule, Step};

pub const REGISTER_COUNT: usize = 17;
/// rbx, on which the dynamic loader's trampolines base their frames.
pub const BASE: Register = 3;
pub const FP: Register = 6;
pub const SP: Register = 7;
pub const RETURN_ADDRESS: Register = 16;
/// r14, where Go keeps the running goroutine, and how far from the thread pointer it keeps a copy.
pub const GOROUTINE: (Register, i64) = (14, -8);
/// The register by whose rule unwind data tells where the return address is.
pub const RETURN_COLUMN: Register = RETURN_ADDRESS;
/// Where it is if the unwind data does not say.
pub const UNSAVED_RETURN: Option<Place> = None;
pub const ADDRESS_BITS: u64 = u64::MAX;
pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// The relocations that stand for an address in the same file, and for what a function there returns.
pub(crate) const RELATIVE: u32 = object::elf::R_X86_64_RELATIVE;
pub(crate) const INDIRECT: u32 = object::elf::R_X86_64_IRELATIVE;

pub(super) fn callee_saved() -> impl Iterator<Item = Register> {
    [BASE, FP, 12, 13, 14, 15].into_iter()
}

/// A frame that has pushed `bytes` below its return address and saved nothing.
fn frameless(bytes: i64) -> Step {
    let cfa = Cfa::Offset { register: SP, offset: 8 + bytes };
    Step { cfa, places: vec![(RETURN_ADDRESS, Place::AtCfa(-8))], signal: false }
}

pub fn frame_pointer_step() -> Step {
    let mut places = vec![(RETURN_ADDRESS, Place::AtCfa(-8)), (FP, Place::AtCfa(-16))];
    places.extend(callee_saved().filter(|&it| it != FP).map(|register| (register, Place::Unknown)));
    Step { cfa: Cfa::Offset { register: FP, offset: 16 }, places, signal: false }
}

/// Through the ucontext that the kernel leaves on the stack for a signal handler.
pub fn signal_step() -> Step {
    const SAVED: [Register; REGISTER_COUNT] =
        [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, FP, BASE, 1, 0, 2, SP, RETURN_ADDRESS];
    let place = |(register, n): (Register, i64)| (register, Place::AtRegister(SP, 40 + 8 * n));
    let cfa = Cfa::Stored { register: SP, offset: 160 };
    Step { cfa, places: SAVED.into_iter().zip(0..).map(place).collect(), signal: true }
}

/// Go saves the frame pointer at the top of a frame, and no other register unless C has called it.
pub(super) fn go_step(bytes: i64, role: Role) -> Step {
    let mut step = Step { signal: role == Role::Injected, ..frameless(bytes) };
    step.places.extend((bytes > 0).then_some((FP, Place::AtCfa(-16))));
    let saved = callee_saved().filter(|&it| it != FP && role == Role::CalledFromC && bytes >= 48);
    step.places.extend(saved.zip((0..).map(|at| Place::AtCfa(8 * at - 56))));
    step
}

const ENDBR: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// For code `offset` bytes into one of the linker's sections of stubs.
pub(super) fn stub_step(section: &str, offset: u64, code: &CodeReader) -> Step {
    let inside = offset % 16;
    let at_start = |bytes: &[u8]| code(-(inside as i64), bytes.len()) == Some(bytes);
    // An entry that pushes nothing ends in a nop, where the others have their push.
    let pushes_at =
        |at: u64| inside >= at + 5 && code(at as i64 - inside as i64, 1) == Some(&[0x68]);
    frameless(match section {
        // The first entry calls the loader, and has been jumped to after one push.
        ".plt" if offset < 16 && at_start(&[0xff, 0x35]) => 8 + 8 * i64::from(offset >= 6),
        ".plt" => 8 * i64::from(pushes_at(if at_start(&ENDBR) { 4 } else { 6 })),
        _ => 0,
    })
}

/// The slot that a stub jumps through. The stub has an instruction at `address`, `offset` bytes into its section.
pub(crate) fn stub_slot(address: u64, offset: u64, code: &CodeReader) -> Option<u64> {
    const SHORT_STUBS_END: [u8; 2] = [0x66, 0x90];
    let is_short = code(6 - (offset % 8) as i64, 2) == Some(&SHORT_STUBS_END);
    let length = if is_short { 8 } else { 16 };
    let inside = offset % length;
    crate::functions::x86_64::stub_slot(code(-(inside as i64), length as usize)?, address - inside)
}

/// Recognises C library code that has no unwind data on purpose.
pub(super) fn rule_by_pattern(code: &CodeReader) -> Option<Rule> {
    // glibc's clone ends its unwind entry before `syscall; test %rax,%rax; jl; jz; ret`. That is
    // where a parent waits throughout posix_spawn and system.
    const CLONE_TAIL: [u8; 6] = [0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c];
    // `mov $15,%rax; syscall`: rt_sigreturn, which a signal handler returns to.
    const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
    let at = |from, pattern: &[u8]| code(from, pattern.len()) == Some(pattern);
    if [0, -2, -5, -7, -9].into_iter().any(|from| at(from, &CLONE_TAIL)) {
        return Some(Rule::Step(frameless(0)));
    }
    [1, 0, -7, -9].into_iter().any(|from| at(from, &SIGRETURN)).then(|| Rule::Step(signal_step()))
}

/// Whether the next byte begins the code that glibc's makecontext has a context's function return to.
pub(super) fn precedes_context_start(code: &CodeReader) -> bool {
    // `mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi`
    const START: [u8; 10] = [0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff];
    code(if code(1, 4) == Some(&ENDBR) { 5 } else { 1 }, START.len()) == Some(&START)
}

/// Recognises generated code that sets up no frame pointer. The instruction is `at` bytes into `code`.
pub(crate) fn generated_step(code: &[u8], at: usize) -> Option<Step> {
    // `sub $8,%rsp; call *%rcx; add $8,%rsp; ret`, with which `python -X perf` marks each call.
    const TRAMPOLINE: [u8; 11] = [0x48, 0x83, 0xec, 0x08, 0xff, 0xd1, 0x48, 0x83, 0xc4, 0x08, 0xc3];
    let starts =
        |offset: &usize| code.get(at - offset..).is_some_and(|it| it.starts_with(&TRAMPOLINE));
    let offset = (0..=at.min(TRAMPOLINE.len() - 1)).find(starts)?;
    Some(frameless(if (4..10).contains(&offset) { 8 } else { 0 }))
}
