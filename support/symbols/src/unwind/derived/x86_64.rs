//! Decodes x86-64.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register as Named,
};

use super::instruction::Effect::{Load, Set, Store, Zero};
use super::instruction::{Effect, Flow, Instruction, Listing, Processor, Register};

const BASE: Register = 3;
const FP: Register = 6;
const SP: Register = 7;

pub const PROCESSOR: Processor = Processor { decode, sp: SP, fp: FP, base: BASE, link: None };

/// Of a whole general register.
fn number(register: Named) -> Option<Register> {
    const FIRST_EIGHT: [Register; 8] = [0, 2, 1, BASE, SP, FP, 4, 5];
    let at = register.is_gpr64().then(|| register.number())?;
    Some(FIRST_EIGHT.get(at).copied().unwrap_or(at as Register))
}

fn flow(it: &iced_x86::Instruction) -> Flow {
    let target = (it.op0_kind() == OpKind::NearBranch64).then(|| it.near_branch_target());
    match (it.mnemonic(), it.flow_control(), target) {
        (Mnemonic::Nop, ..) => Flow::Padding,
        (Mnemonic::Syscall, ..) => Flow::SystemCall,
        (Mnemonic::Hlt | Mnemonic::Int3, ..) | (_, FlowControl::Exception, _) => Flow::Trap,
        (_, FlowControl::Call | FlowControl::IndirectCall, _) => Flow::Call(target),
        (_, FlowControl::UnconditionalBranch, Some(target)) => Flow::Jump(target),
        (_, FlowControl::IndirectBranch, _) => Flow::Indirect,
        (_, FlowControl::Return, _) => Flow::Return,
        (.., Some(target)) => Flow::Branch(target),
        _ => Flow::Next,
    }
}

/// None unless these are all that it does to registers.
fn effects(it: &iced_x86::Instruction) -> Option<Vec<Effect>> {
    let [first, second] = [it.op0_register(), it.op1_register()].map(number);
    let memory = || {
        let base = number(it.memory_base()).filter(|_| it.memory_index() == Named::None)?;
        Some((base, i32::try_from(it.memory_displacement64() as i64).ok()?))
    };
    let constant = || i32::try_from(it.try_immediate(1).ok()? as i64).ok();
    let in_memory = |operand| it.op_kind(operand) == OpKind::Memory;
    Some(match it.mnemonic() {
        Mnemonic::Push | Mnemonic::Pushfq => {
            [Set(SP, SP, -8)].into_iter().chain(first.map(|it| Store(it, SP, 0))).collect()
        }
        Mnemonic::Pop | Mnemonic::Popfq if first != Some(SP) => {
            first.map(|it| Load(it, SP, 0)).into_iter().chain([Set(SP, SP, 8)]).collect()
        }
        Mnemonic::Leave => vec![Set(SP, FP, 0), Load(FP, SP, 0), Set(SP, SP, 8)],
        Mnemonic::Add => vec![Set(first?, first?, constant()?)],
        Mnemonic::Sub => vec![Set(first?, first?, constant()?.checked_neg()?)],
        Mnemonic::Lea => vec![Set(first?, memory()?.0, memory()?.1)],
        Mnemonic::Mov if in_memory(0) => vec![Store(second?, memory()?.0, memory()?.1)],
        Mnemonic::Mov if in_memory(1) => {
            vec![Load(first.filter(|it| [FP, BASE].contains(it))?, memory()?.0, memory()?.1)]
        }
        Mnemonic::Mov => vec![Set(first?, second?, 0)],
        Mnemonic::Xor if it.op0_register() == it.op1_register() => {
            vec![Zero(number(it.op0_register().full_register())?)]
        }
        _ => return None,
    })
}

fn decode(code: &[u8], address: u64, listing: &mut Listing) {
    let (mut decoder, mut info) =
        (Decoder::with_ip(64, code, address, DecoderOptions::NONE), InstructionInfoFactory::new());
    while decoder.can_decode() {
        let (at, address) = (decoder.position(), decoder.ip());
        // Linkers fill the room between sections with zeros, of any number.
        if code[at] == 0 && listing.instructions.last().is_some_and(|it| is_an_end(it.flow)) {
            listing.instructions.push(Instruction::new(address, 1, Flow::Trap));
            decoder.set_ip(address.wrapping_add(1));
            let _ = decoder.set_position(at + 1);
            continue;
        }
        let it = decoder.decode();
        let mut instruction = Instruction::new(address, it.len() as u8, flow(&it));
        match effects(&it) {
            Some(effects) => instruction = instruction.with(&effects),
            None if instruction.flow == Flow::Next => {
                let used = info.info(&it).used_registers().iter();
                let written =
                    used.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead));
                let numbers = written.filter_map(|it| number(it.register().full_register()));
                instruction.spoils = numbers.fold(0, |bits, number| bits | 1 << number);
            }
            None => {}
        }
        listing.instructions.push(instruction);
        match it.mnemonic() {
            Mnemonic::Lea if it.is_ip_rel_memory_operand() => {
                listing.mentioned.push(it.ip_rel_memory_address())
            }
            Mnemonic::Mov => listing.mentioned.extend(it.try_immediate(1).ok()),
            _ => {}
        }
    }
}

fn is_an_end(flow: Flow) -> bool {
    matches!(flow, Flow::Return | Flow::Trap | Flow::Jump(_) | Flow::Indirect | Flow::Padding)
}
