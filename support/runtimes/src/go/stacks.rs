//! A Go thread has two stacks: that of its goroutine, and a *system stack* on which the scheduler and C run.
//! A few functions move between them, and a walk has to follow.

use std::ops::Range;

/// Offsets in the runtime's structs for a goroutine (g) and a thread (m). `bpf/runtimes/go.h` has their twins.
const G_STACK_LOW: u64 = 0;
pub(super) const G_STACK_HIGH: u64 = 8;
const G_THREAD: u64 = 48;
pub(super) const G_SAVED_SP: u64 = 56;
pub(super) const G_SAVED_PC: u64 = 64;
/// The offset of a thread's goroutine, and of a goroutine's saved link register: from Go 1.25 on, and before.
const LAYOUTS: [(u64, u64); 2] = [(184, 88), (192, 96)];

pub(super) const IS_ARM64: bool = cfg!(target_arch = "aarch64");
/// Where `asmcgocall` keeps its two words, in the various versions.
const C_CALL_SLOTS: [u64; 4] = [0, 8, 40, 48];
const LARGEST_C_CALL: u64 = 96;

/// How a function moves the stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// To the system stack, for good.
    LeavesGoroutine,
    /// To the system stack, for one call.
    SystemStack,
    /// Likewise, from the prologue of a function that needs a larger stack or is being preempted.
    GrowsStack,
    CallsC,
    /// Back to the goroutine's stack, for C that calls Go.
    CalledBack,
    /// In some other way, while its frame pointer stays.
    Borrows,
}

/// Where the walk goes on from a frame that may have switched.
#[derive(Debug, PartialEq, Eq)]
pub enum Crossing {
    /// The function's own frame lies at this stack pointer.
    At(u64),
    Caller {
        sp: u64,
        return_address: u64,
        link: u64,
    },
    Root,
    Lost,
}

/// What a thread's structs said when its stack was taken.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stacks {
    /// Where the system stack goes on when the goroutine next switches to it.
    pub system_sp: u64,
    /// The address of its struct. It and the rest are zero if the thread has none.
    pub goroutine: u64,
    pub goroutine_stack: Range<u64>,
    /// The goroutine's registers, as it left its stack.
    pub saved_sp: u64,
    pub saved_pc: u64,
    pub saved_link: u64,
}

type Word<'a> = dyn FnMut(u64) -> Option<u64> + 'a;

impl Stacks {
    /// `g` may be the address of any of a thread's goroutines. None if it is not.
    pub fn read(g: u64, word: &mut Word<'_>) -> Option<Self> {
        let mut field = |address: u64, offset| word(address.checked_add(offset)?);
        let thread = field(g, G_THREAD)?;
        let system = field(thread, 0).filter(|&it| field(it, G_THREAD) == Some(thread))?;
        let system_sp = field(system, G_SAVED_SP)?;
        let running = LAYOUTS.into_iter().find_map(|(offset, link)| {
            let goroutine = field(thread, offset).filter(|&it| it != 0)?;
            (field(goroutine, G_THREAD)? == thread).then_some((goroutine, link))
        });
        let Some((goroutine, link)) = running else {
            return Some(Self { system_sp, ..Self::default() });
        };
        let mut own = |offset| field(goroutine, offset);
        Some(Self {
            system_sp,
            goroutine,
            goroutine_stack: own(G_STACK_LOW)?..own(G_STACK_HIGH)?,
            saved_sp: own(G_SAVED_SP)?,
            saved_pc: own(G_SAVED_PC)?,
            saved_link: own(link)?,
        })
    }

    /// For a frame of `bytes` whose registers are `sp` and `fp`.
    pub fn cross(
        &mut self,
        (switch, bytes): (Switch, u64),
        (sp, fp): (u64, Option<u64>),
        word: &mut Word<'_>,
    ) -> Crossing {
        let on_goroutine = self.goroutine_stack.contains(&sp);
        let saved = Some(self.saved_sp).filter(|&it| it != 0);
        let found = match switch {
            Switch::CalledBack if on_goroutine => self.return_to_c(sp.wrapping_add(bytes), word),
            Switch::CalledBack => Some(sp),
            _ if on_goroutine => Some(sp),
            Switch::LeavesGoroutine => return Crossing::Root,
            Switch::GrowsStack => {
                let (return_address, link) = (self.saved_pc, self.saved_link);
                return saved.map_or(Crossing::Root, |sp| Crossing::Caller {
                    sp,
                    return_address,
                    link,
                });
            }
            Switch::SystemStack if sp == self.system_sp => saved,
            Switch::SystemStack => Some(sp),
            Switch::CallsC => {
                let kept = C_CALL_SLOTS.map(|offset| word(sp.wrapping_add(offset)).unwrap_or(0));
                // Called on the system stack, it keeps its old stack pointer in place of the goroutine.
                let is_just_above =
                    |old: &u64| old.wrapping_sub(sp).wrapping_sub(1) < LARGEST_C_CALL;
                match self.goroutine != 0 && kept.contains(&self.goroutine) {
                    true => saved,
                    false => kept.into_iter().find(is_just_above),
                }
            }
            Switch::Borrows if bytes == 0 => Some(sp),
            Switch::Borrows => {
                fp.map(|fp| fp.wrapping_add(8).wrapping_sub(if IS_ARM64 { 0 } else { bytes }))
            }
        };
        found.map_or(Crossing::Lost, Crossing::At)
    }

    /// `cgocallback` has a frame on each stack. Above the goroutine's, which ends at `end`, lies that of the
    /// call to C. The system stack's holds the `system_sp` from before.
    fn return_to_c(&mut self, end: u64, word: &mut Word<'_>) -> Option<u64> {
        let sp = self.system_sp;
        self.saved_sp = end.wrapping_add(if IS_ARM64 { 0 } else { 8 });
        self.system_sp = word(sp.wrapping_add(if IS_ARM64 { 16 } else { 0 }))?;
        Some(sp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_leads_to_the_goroutine_only_once_it_has_been_made() {
        let running = Stacks {
            system_sp: 9000,
            goroutine: 77,
            goroutine_stack: 1000..2000,
            saved_sp: 1500,
            saved_pc: 5,
            saved_link: 6,
        };
        let cross = |stacks: &Stacks, switch, sp| {
            stacks.clone().cross((switch, 8), (sp, None), &mut |at| (at == 8992).then_some(77))
        };
        use {Crossing::*, Switch::*};
        assert_eq!(
            [1400, 9000, 8000].map(|sp| cross(&running, SystemStack, sp)),
            [At(1400), At(1500), At(8000)]
        );
        assert_eq!([8984, 8000].map(|sp| cross(&running, CallsC, sp)), [At(1500), Lost]);
        assert_eq!([1400, 9000].map(|sp| cross(&running, LeavesGoroutine, sp)), [At(1400), Root]);
        assert_eq!(
            [&running, &Stacks::default()].map(|stacks| cross(stacks, GrowsStack, 9000)),
            [Caller { sp: 1500, return_address: 5, link: 6 }, Root]
        );
    }
}
