//! Decodes arm64. Instructions have one length and few forms, so no disassembler is needed.

use super::instruction::Effect::{Load, Set, Store, Zero};
use super::instruction::{Flow, Instruction, Listing, Processor, Register};

const FP: Register = 29;
const LINK: Register = 30;
/// In most instructions this number stands for zero.
const SP: Register = 31;
const NOP: u32 = 0xd503_201f;

pub const PROCESSOR: Processor = Processor { decode, sp: SP, fp: FP, base: 19, link: Some(LINK) };

fn bits(word: u32, from: u32, count: u32) -> u32 {
    word >> from & ((1 << count) - 1)
}

fn signed(word: u32, from: u32, count: u32) -> i32 {
    (word << (32 - from - count)) as i32 >> (32 - count)
}

fn register(word: u32, from: u32) -> Register {
    bits(word, from, 5) as Register
}

/// For a register that cannot be the stack pointer.
fn spoilt(register: Register) -> u32 {
    1 << register & !(1 << SP)
}

fn flow(word: u32, address: u64) -> Flow {
    let target =
        |from, count| address.wrapping_add_signed(4 * i64::from(signed(word, from, count)));
    match word {
        NOP => Flow::Padding,
        _ if word >> 16 == 0 || word & 0xffe0_001f == 0xd420_0000 => Flow::Trap,
        _ if word & 0xffe0_001f == 0xd400_0001 => Flow::SystemCall,
        _ if word >> 26 == 0b00_0101 => Flow::Jump(target(0, 26)),
        _ if word >> 26 == 0b10_0101 => Flow::Call(Some(target(0, 26))),
        _ if word >> 24 == 0x54 || bits(word, 25, 6) == 0b01_1010 => Flow::Branch(target(5, 19)),
        _ if bits(word, 25, 6) == 0b01_1011 => Flow::Branch(target(5, 14)),
        _ if word >> 25 == 0b110_1011 => match bits(word, 21, 3) {
            0 => Flow::Indirect,
            1 => Flow::Call(None),
            _ => Flow::Return,
        },
        _ => Flow::Next,
    }
}

/// A load or store with a constant offset, of one register or two.
fn transfer(word: u32, plain: Instruction) -> Option<Instruction> {
    const AFTER: u32 = 1;
    const BEFORE: u32 = 3;
    let is_general = bits(word, 26, 1) == 0;
    let (count, is_whole, is_load, offset, indexing) = match (bits(word, 27, 3), bits(word, 24, 2))
    {
        (0b101, 0 | 1) => {
            let scale = if is_general { 2 + (word >> 31) } else { 2 + (word >> 30) };
            (
                2,
                word >> 30 == 2,
                bits(word, 22, 1) == 1,
                signed(word, 15, 7) << scale,
                bits(word, 23, 2),
            )
        }
        (0b111, 0) if bits(word, 21, 1) == 0 => {
            (1, word >> 30 == 3, bits(word, 22, 2) != 0, signed(word, 12, 9), bits(word, 10, 2))
        }
        (0b111, 1) => {
            (1, word >> 30 == 3, bits(word, 22, 2) != 0, (bits(word, 10, 12) << 3) as i32, 0)
        }
        _ => return None,
    };
    let (base, at) = (register(word, 5), if indexing == AFTER { 0 } else { offset });
    let (mut effects, mut spoils) = (Vec::new(), 0);
    let moved = [(register(word, 0), at), (register(word, 10), at + 8)].into_iter().take(count);
    for (moved, at) in moved.filter(|it| is_general && it.0 != SP) {
        match (is_whole, is_load) {
            (true, true) => effects.push(Load(moved, base, at)),
            (true, false) => effects.push(Store(moved, base, at)),
            (false, true) => spoils |= spoilt(moved),
            (false, false) => {}
        }
    }
    effects.extend(matches!(indexing, AFTER | BEFORE).then_some(Set(base, base, offset)));
    Some(Instruction { spoils, ..plain.with(&effects) })
}

/// `constant` is a register that the instruction before has set to a number, with that number.
fn describe(word: u32, plain: Instruction, constant: Option<(Register, i32)>) -> Instruction {
    let (to, from) = (register(word, 0), register(word, 5));
    let add = |amount: i32| {
        plain.with(&[Set(to, from, if bits(word, 30, 1) == 1 { -amount } else { amount })])
    };
    let spoiling = |spoils| Instruction { spoils, ..plain };
    match word {
        // add and sub with a constant; with an extended register, as for a large frame; and `and` and its like.
        _ if word & 0xbf80_0000 == 0x9100_0000 => {
            add((bits(word, 10, 12) << (12 * bits(word, 22, 1))) as i32)
        }
        _ if word & 0xbfe0_0000 == 0x8b20_0000 => match constant {
            Some((register, amount))
                if u32::from(register) == bits(word, 16, 5) && bits(word, 10, 3) == 0 =>
            {
                add(amount)
            }
            _ => spoiling(1 << to),
        },
        _ if bits(word, 23, 6) == 0b10_0100 && bits(word, 29, 2) != 3 => spoiling(1 << to),
        // mov from zero, as a constant and as a register.
        _ if to != SP && [0x5280_0000, 0x2a1f_03e0].contains(&(word & 0x7fff_ffe0)) => {
            plain.with(&[Zero(to)])
        }
        // Conditional comparisons keep flags where others have a register.
        _ if word & 0x1fe0_0000 == 0x1a40_0000 => plain,
        _ if bits(word, 26, 3) == 0b100 || bits(word, 25, 3) == 0b101 => spoiling(spoilt(to)),
        _ => transfer(word, plain).unwrap_or_else(|| {
            let is_other_load = word & 0x0e40_0000 == 0x0840_0000;
            spoiling(if is_other_load { spoilt(to) } else { 0 })
        }),
    }
}

fn decode(code: &[u8], address: u64, listing: &mut Listing) {
    let (mut constant, mut pages) = (None, [0u64; 32]);
    for (address, bytes) in (0..).map(|at| address.wrapping_add(4 * at)).zip(code.as_chunks().0) {
        let word = u32::from_le_bytes(*bytes);
        let plain = Instruction::new(address, 4, flow(word, address));
        listing.instructions.push(if plain.flow == Flow::Next {
            describe(word, plain, constant)
        } else {
            plain
        });
        let (to, from) = (register(word, 0), register(word, 5));
        constant = (word & 0xffe0_0000 == 0xd280_0000).then_some((to, bits(word, 5, 16) as i32));
        // An address is made by adr, or by adrp and add.
        let distance = i64::from(signed(word, 5, 19)) << 2 | i64::from(bits(word, 29, 2));
        match word & 0x9f00_0000 {
            0x1000_0000 => listing.mentioned.push(address.wrapping_add_signed(distance)),
            0x9000_0000 => {
                pages[usize::from(to)] = (address & !0xfff).wrapping_add_signed(distance << 12)
            }
            _ if word & 0xffc0_0000 == 0x9100_0000 && pages[usize::from(from)] != 0 => {
                let page = std::mem::take(&mut pages[usize::from(from)]);
                listing.mentioned.push(page.wrapping_add(bits(word, 10, 12).into()))
            }
            _ => {}
        }
    }
}
