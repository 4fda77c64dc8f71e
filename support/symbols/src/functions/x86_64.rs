//! Where control leaves a stretch of x86-64 code.

use std::ops::Range;

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Return,
    /// To an address outside, or to the stretch's own start.
    Jump(u64),
    /// To the address that is stored there.
    JumpThrough(u64),
    /// To a computed address, and not in the way of a `switch`.
    JumpAnywhere,
}

fn decode(code: &[u8], address: u64) -> Vec<Instruction> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().collect()
}

/// Compilers index a table of addresses, or add an entry of a table of distances to its address.
fn is_switch(jump: &Instruction, before: &[Instruction]) -> bool {
    const NO_TRACK: Register = Register::DS;
    let adds = |add: &Instruction| {
        add.mnemonic() == Mnemonic::Add && add.op0_register() == jump.op0_register()
    };
    match jump.op0_kind() {
        _ if jump.segment_prefix() == NO_TRACK => true,
        OpKind::Register => before.iter().rev().take(4).any(adds),
        _ => false,
    }
}

/// Each exit, with its instruction's address. None unless all of the bytes are instructions and
/// every branch within them lands on one: a probe in the middle of an instruction would damage it.
pub fn exits(code: &[u8], range: &Range<u64>) -> Option<Vec<(u64, Exit)>> {
    let instructions = decode(code, range.start);
    let mut exits = Vec::new();
    for (at, instruction) in instructions.iter().enumerate() {
        let exit = match instruction.flow_control() {
            _ if instruction.code() == Code::INVALID => return None,
            FlowControl::Return => Exit::Return,
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                let target = instruction.near_branch_target();
                if target != range.start && range.contains(&target) {
                    instructions.binary_search_by_key(&target, Instruction::ip).ok()?;
                    continue;
                }
                Exit::Jump(target)
            }
            FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => {
                Exit::JumpThrough(instruction.ip_rel_memory_address())
            }
            FlowControl::IndirectBranch if !is_switch(instruction, &instructions[..at]) => {
                Exit::JumpAnywhere
            }
            _ => continue,
        };
        exits.push((instruction.ip(), exit));
    }
    Some(exits)
}

pub const STUB_BYTES: u64 = 16;
/// The relocation that stands for an address in the same file.
pub const RELATIVE: u32 = object::elf::R_X86_64_RELATIVE;

/// Where the linker's stub at `address` finds the function that it stands for.
pub fn stub_slot(code: &[u8], address: u64) -> Option<u64> {
    let jump = decode(code, address)
        .into_iter()
        .find(|instruction| instruction.flow_control() != FlowControl::Next)?;
    jump.is_ip_rel_memory_operand().then(|| jump.ip_rel_memory_address())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exits_of(code: &[u8]) -> Option<Vec<(u64, Exit)>> {
        exits(code, &(100..100 + code.len() as u64))
    }

    #[test]
    fn a_byte_that_looks_like_ret_is_not_one() {
        // mov ebx, eax; ret
        assert_eq!(exits_of(&[0x89, 0xc3, 0xc3]), Some(vec![(102, Exit::Return)]));
    }

    #[test]
    fn jumps_out_are_exits_and_a_switch_is_not() {
        // jne start; jmp +16; add rax, rdx; jmp rax; jmp rcx
        let code = [0x75, 0xfe, 0xeb, 0x10, 0x48, 0x01, 0xd0, 0xff, 0xe0, 0xff, 0xe1];
        let expected = [(100, Exit::Jump(100)), (102, Exit::Jump(120)), (109, Exit::JumpAnywhere)];
        assert_eq!(exits_of(&code), Some(expected.into()));
    }

    #[test]
    fn code_with_data_in_it_is_refused() {
        // A jump over one byte, which swallows the instruction after it. Then a cut-off one.
        assert_eq!(exits_of(&[0xeb, 0x01, 0xb0, 0xc3]), None);
        assert_eq!(exits_of(&[0xc3, 0x48]), None);
    }
}
