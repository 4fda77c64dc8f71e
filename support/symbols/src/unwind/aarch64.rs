//! arm64: its registers, and rules for the code that toolchains leave without unwind data.

use xprof_runtimes::go::Role;

use super::{Cfa, CodeReader, Place, Register, Rule, Step};

pub const REGISTER_COUNT: usize = 33;
pub const FP: Register = 29;
/// Unwind data tells where the return address is by this register's rule.
pub const RETURN_COLUMN: Register = 30;
pub const SP: Register = 31;
/// The pc. After a signal it differs from the link register.
pub const RETURN_ADDRESS: Register = 32;
/// Where it is if the unwind data does not say.
pub const UNSAVED_RETURN: Option<Place> = Some(Place::InRegister(RETURN_COLUMN));
/// x28, where Go keeps the running goroutine, and how far from the thread pointer it keeps a copy.
pub const GOROUTINE: (Register, i64) = (28, 16);
/// The bits above these may hold a pointer's signature.
pub const ADDRESS_BITS: u64 = (1 << 48) - 1;
pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// The relocations that stand for an address in the same file, and for what a function there returns.
pub(crate) const RELATIVE: u32 = object::elf::R_AARCH64_RELATIVE;
pub(crate) const INDIRECT: u32 = object::elf::R_AARCH64_IRELATIVE;

pub(super) fn callee_saved() -> impl Iterator<Item = Register> {
    19..=FP
}

/// The frame's record is taken to be at its top, as clang and JITs put it.
pub fn frame_pointer_step() -> Step {
    let mut places = vec![(RETURN_ADDRESS, Place::AtCfa(-8)), (FP, Place::AtCfa(-16))];
    places.extend((19..FP).map(|register| (register, Place::Unknown)));
    Step { cfa: Cfa::Offset { register: FP, offset: 16 }, places, signal: false }
}

/// Through the ucontext that the kernel leaves on the stack for a signal handler.
pub fn signal_step() -> Step {
    let saved_at = |register: Register| 312 + 8 * i64::from(register);
    let place = |register| (register, Place::AtRegister(SP, saved_at(register)));
    let cfa = Cfa::Stored { register: SP, offset: saved_at(SP) };
    Step { cfa, places: (0..=RETURN_ADDRESS).map(place).collect(), signal: true }
}

/// Go saves the link register at the bottom of a frame, unless C has called it.
pub(super) fn go_step(bytes: i64, role: Role) -> Step {
    let saved = if bytes == 0 { Place::InRegister(RETURN_COLUMN) } else { Place::AtCfa(-bytes) };
    let places = match role {
        Role::CalledFromC if bytes > 0 => {
            vec![(RETURN_ADDRESS, Place::AtCfa(-8)), (FP, Place::AtCfa(-16))]
        }
        // The handler has pushed the link register of the code that it interrupted.
        Role::Injected => vec![
            (RETURN_ADDRESS, saved),
            (RETURN_COLUMN, Place::AtCfa(0)),
            (SP, Place::NearCfa(16)),
        ],
        _ if bytes == 0 => vec![(RETURN_ADDRESS, saved)],
        _ => vec![(RETURN_ADDRESS, saved), (FP, Place::Unknown)],
    };
    Step {
        cfa: Cfa::Offset { register: SP, offset: bytes },
        places,
        signal: role == Role::Injected,
    }
}

/// For code `offset` bytes into one of the linker's sections of stubs.
pub(super) fn stub_step(section: &str, offset: u64, code: &CodeReader) -> Step {
    const PUSH_X16_X30: [u8; 4] = [0xf0, 0x7b, 0xbf, 0xa9];
    const FIRST_ENTRY_BYTES: u64 = 32;
    // The first entry pushes two registers for the loader, perhaps after a landing pad.
    let has_pushed =
        |at: u64| offset >= at + 4 && code(at as i64 - offset as i64, 4) == Some(&PUSH_X16_X30);
    let has_pushed =
        section == ".plt" && offset < FIRST_ENTRY_BYTES && (has_pushed(0) || has_pushed(4));
    let cfa = Cfa::Offset { register: SP, offset: if has_pushed { 16 } else { 0 } };
    Step { cfa, places: vec![(RETURN_ADDRESS, Place::InRegister(RETURN_COLUMN))], signal: false }
}

/// The slot that a stub jumps through. The stub has an instruction at `address`.
pub(crate) fn stub_slot(address: u64, _offset: u64, code: &CodeReader) -> Option<u64> {
    const LANDING_PAD: u32 = 0xd503_245f;
    let word = |at: i64| Some(u32::from_le_bytes(*code(at, 4)?.first_chunk()?));
    let first = if word(0)? == LANDING_PAD { 4 } else { 0 };
    // `adrp x16, page; ldr x17, [x16, #offset]`
    let at = (0..5)
        .map(|back| first - 4 * back)
        .find(|&at| word(at).is_some_and(|it| it & 0x9f00_001f == 0x9000_0010))?;
    let pages = i64::from((word(at)? << 8) as i32 >> 13) << 2 | i64::from(word(at)? >> 29 & 3);
    let page = (address.wrapping_add_signed(at) & !0xfff).wrapping_add_signed(pages << 12);
    Some(page.wrapping_add(u64::from(word(at + 4)? >> 10 & 0xfff) * 8))
}

/// Recognises the code that a signal handler returns to, which has no unwind data.
pub(super) fn rule_by_pattern(code: &CodeReader) -> Option<Rule> {
    // `mov x8, #139; svc #0`
    const SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
    let at = |from| code(from, SIGRETURN.len()) == Some(&SIGRETURN);
    [1, 0, -4, -8].into_iter().any(at).then(|| Rule::Step(signal_step()))
}

/// Whether the next byte begins the code that glibc's makecontext has a context's function return to.
pub(super) fn precedes_context_start(code: &CodeReader) -> bool {
    // After a landing pad or a nop, `mov x0, x19; cbnz x0, ..; b ..`
    let word =
        |at: i64| code(1 + 4 * at, 4).and_then(|it| Some(u32::from_le_bytes(*it.first_chunk()?)));
    let matches = |(at, mask, bits)| word(at).is_some_and(|it| it & mask == bits);
    let start = [
        (0, 0xffff_f01f, 0xd503_201f),
        (1, u32::MAX, 0xaa13_03e0),
        (2, 0xff00_001f, 0xb500_0000),
        (3, 0xfc00_0000, 0x1400_0000),
    ];
    start.into_iter().all(matches)
}

/// No runtime is known to leave out the frame pointer here.
pub(crate) fn generated_step(_code: &[u8], _at: usize) -> Option<Step> {
    None
}
