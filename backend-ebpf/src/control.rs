//! User space's side of `struct control`: above all, opening and closing the window.

use std::io;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use xprof_core::{Nanos, Pid};

use crate::abi::{
    CODE_EPOCHS, HOLLOW_SLOTS, MAX_LANDMARKS, MIX_FACTOR, control, hollow, landmark, quotas,
};
use crate::sys::Shared;

/// The time that a profile covers, on the monotonic clock.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Nanos,
    pub end: Nanos,
}

impl Span {
    /// How much of `from..to` lies inside.
    pub fn overlap(self, from: Nanos, to: Nanos) -> Nanos {
        to.min(self.end) - from.max(self.start)
    }
}

/// With the requests for hooks that have been taken.
pub struct Control(Shared, AtomicU32);

impl Control {
    /// The probes start frozen, so that no thread is followed by only some of them.
    pub fn new(map: BorrowedFd<'_>) -> io::Result<Self> {
        let control = Self(Shared::map(map, size_of::<control>())?, AtomicU32::new(0));
        control.set_window(Span { start: Nanos::MAX, end: Nanos::ZERO });
        control.set_closing_time(Nanos::MAX);
        Ok(control)
    }

    /// From here until `open_window`, the probes follow their threads but count nothing.
    pub fn thaw(&self) {
        self.set_window(Span { start: Nanos::MAX, end: Nanos::MAX });
    }

    fn write(&self, offset: usize, words: &[u64]) {
        for (at, &word) in words.iter().enumerate() {
            self.0.word(offset + at * size_of::<u64>()).store(word, SeqCst);
        }
    }

    /// A probe that sees it half written leaves out too much at worst, which truncates one stack.
    pub fn set_hollow(&self, hollow: hollow) {
        let slot = (hollow.tid % u64::from(HOLLOW_SLOTS)) as usize * size_of::<hollow>();
        self.write(offset_of!(control, hollows) + slot, bytemuck::cast_slice(&[hollow]));
    }

    /// False if there is no room for all.
    pub fn set_landmarks(&self, landmarks: &[landmark]) -> bool {
        let fitting = &landmarks[..landmarks.len().min(MAX_LANDMARKS as usize)];
        self.write(offset_of!(control, landmarks), bytemuck::cast_slice(fitting));
        fitting.len() == landmarks.len()
    }

    pub fn expect_servers(&self) {
        self.0.word(offset_of!(control, servers_known)).store(1, SeqCst);
    }

    pub fn expect_runtimes(&self) {
        self.0.word(offset_of!(control, runtimes_known)).store(1, SeqCst);
    }

    /// Adds to the count of goroutines that have entries, and gives the count from before.
    pub fn count_goroutines(&self, change: i64) -> u64 {
        self.0.word(offset_of!(control, goroutines)).fetch_add(change as u64, SeqCst)
    }

    pub fn set_timeline_min(&self, length: Nanos) {
        self.0.word(offset_of!(control, timeline_min)).store(length.0, SeqCst);
    }

    pub fn hook_calls(&self) {
        self.0.word(offset_of!(control, hooks_calls)).store(1, SeqCst);
    }

    /// The bits of `enum hook` that have been asked for since the last call.
    pub fn take_hook_requests(&self) -> u32 {
        let asked = self.0.word(offset_of!(control, hooks_asked)).load(SeqCst) as u32;
        asked & !self.1.fetch_or(asked, SeqCst)
    }

    pub fn note_hook(&self, hook: u32) {
        self.0.word(offset_of!(control, hooks_attached)).fetch_or(hook.into(), SeqCst);
    }

    pub fn hook_resume(&self) {
        self.0.word(offset_of!(control, hooks_resume)).store(1, SeqCst);
    }

    pub fn set_revisit_after(&self, age: Nanos) {
        self.0.word(offset_of!(control, revisit_after)).store(age.0, SeqCst);
    }

    /// The next run of xprof_freezer stands for the time since the last call.
    pub fn begin_freezer_sweep(&self, now: Nanos) {
        let last = self.0.word(offset_of!(control, freezer_until)).swap(now.0, SeqCst);
        self.0.word(offset_of!(control, freezer_since)).store(last, SeqCst);
    }

    /// Whether a wait has gone without stacks since the last call.
    pub fn take_skipped(&self) -> bool {
        self.0.word(offset_of!(control, has_skipped)).swap(0, SeqCst) != 0
    }

    pub fn had_wrong_hops(&self) -> bool {
        self.0.word(offset_of!(control, wrong_hops)).load(SeqCst) != 0
    }

    pub fn joined(&self) -> u64 {
        self.0.word(offset_of!(control, joined)).load(SeqCst)
    }

    pub fn last_id(&self) -> u64 {
        self.0.word(offset_of!(control, last_id)).load(SeqCst)
    }

    /// The start of the next interval.
    pub fn set_seam(&self, is_odd: bool, time: Nanos) {
        let offset = offset_of!(control, seams) + usize::from(is_odd) * size_of::<u64>();
        self.0.word(offset).store(time.0, SeqCst);
    }

    fn set_closing_time(&self, end: Nanos) {
        self.0.word(offset_of!(control, closing_time)).store(end.0, SeqCst);
    }

    fn set_window(&self, span: Span) {
        self.0.word(offset_of!(control, window_end)).store(span.end.0, SeqCst);
        self.0.word(offset_of!(control, window_start)).store(span.start.0, SeqCst);
    }

    /// The probes know the end, so the length is exact even if xprof is kept from running.
    pub fn open_window(&self, start: Nanos, duration: Option<Nanos>) -> Span {
        let span = Span { start, end: start + duration.unwrap_or(Nanos::MAX) };
        self.set_closing_time(span.end);
        self.set_window(span);
        span
    }

    /// Freezes the probes first and reads the clock second, so nothing counted lies past the end.
    pub fn close_window(&self, planned: Span, clock: impl FnOnce() -> Nanos) -> Span {
        self.set_window(Span { end: Nanos::ZERO, ..planned });
        let end = clock().min(planned.end);
        self.set_closing_time(end);
        Span { end, ..planned }
    }

    /// Whether blocked threads may have joined the target. The next sweep counts from then.
    pub fn take_sweep_request(&self) -> bool {
        let asked = self.0.word(offset_of!(control, rescan_asked)).swap(0, SeqCst);
        if asked != 0 {
            self.0.word(offset_of!(control, rescan_since)).store(asked, SeqCst);
        }
        asked != 0
    }

    pub fn reset_quotas(&self) {
        self.write(offset_of!(control, quotas), &[0; size_of::<quotas>() / size_of::<u64>()]);
    }

    /// This also voids what the probes remember of files.
    pub fn forget_trails(&self) {
        // A trail's key begins with the epoch xor a pc, so a small step would only lead to the trail of a nearby pc.
        self.0.word(offset_of!(control, trail_epoch)).fetch_add(MIX_FACTOR, SeqCst);
    }

    /// Makes the kernel forget the rules that it was taught for a process, or for all.
    pub fn forget_rules(&self, pid: Option<Pid>) {
        let slots = pid.map_or(0..CODE_EPOCHS, |pid| pid.0 % CODE_EPOCHS..pid.0 % CODE_EPOCHS + 1);
        for slot in slots {
            let offset = offset_of!(control, code_epochs) + slot as usize * size_of::<u32>();
            self.0.half_word(offset).fetch_add(1, SeqCst);
        }
    }
}
