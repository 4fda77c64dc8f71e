//! The types of `bpf/abi.h`, and the ring buffer's records.

#[allow(non_camel_case_types, dead_code)]
mod generated;

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
pub use generated::*;
use xprof_core::{Label, State};
use xprof_symbols::unwind::Copied;

#[expect(clippy::large_enum_variant, reason = "one lives only while it is handled")]
pub enum Record<'a> {
    Thread(thread_record),
    KernelStack(kernel_stack_record, Vec<u64>),
    UserStack(user_stack_record, Frames),
    /// With its frames, and with its own bytes and those of the pieces that follow it.
    Copy(copy_record, user_stack_record, Frames, Vec<Copied<'a>>),
    Piece(user_stack_record),
    Waits(waits_record),
    Count(count_record),
    Program(program_record),
    /// With its query.
    Cause(cause_record, &'a [u8]),
    Waker(waker_record),
    SingleWait(single_wait_record),
    Listener(listener_record),
    Accept(accept_record),
    FullQueue(full_queue_record),
    /// With its text.
    Object(object_record, &'a [u8]),
    /// With its command line.
    Title(title_record, &'a [u8]),
    /// With how many bytes of `lines` it has.
    Code(Box<code_record>, usize),
}

/// Both lists are leaf first.
pub struct Frames {
    pub python: Vec<python_frame>,
    /// Each frame's pc, and the words that its runtime adds or else zeros.
    pub native: Vec<[u64; 3]>,
}

/// Takes a `T` off the front of `bytes`.
pub fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

fn take_words(bytes: &mut &[u8], count: usize) -> Option<Vec<u64>> {
    (0..count).map(|_| take(bytes)).collect()
}

type Stack = (user_stack_record, Frames);

fn take_stack(bytes: &mut &[u8]) -> Option<Stack> {
    let stack: user_stack_record = take(bytes)?;
    let python = (0..stack.python_count).map(|_| take(bytes)).collect::<Option<_>>()?;
    let frame = |_| {
        let mut words = [0; 3];
        let sent = words.get_mut(..stack.frame_words.into())?;
        sent.iter_mut().try_for_each(|word| take(bytes).map(|it| *word = it))?;
        Some(words)
    };
    Some((
        stack,
        Frames { python, native: (0..stack.frame_count).map(frame).collect::<Option<_>>()? },
    ))
}

fn take_copy<'a>(bytes: &mut &'a [u8]) -> Option<(copy_record, Stack, Copied<'a>)> {
    let (copy, stack): (copy_record, _) = (take(bytes)?, take_stack(bytes)?);
    Some((copy, stack, (copy.stack_address, bytes.split_off(..copy.stack_bytes as usize)?)))
}

fn take_code(bytes: &[u8]) -> Option<Record<'static>> {
    let mut code = Box::new(code_record::zeroed());
    bytemuck::bytes_of_mut(&mut *code).get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(Record::Code(code, bytes.len().checked_sub(offset_of!(code_record, lines))?))
}

impl<'a> Record<'a> {
    /// None for a record whose only job was to wake user space.
    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        let kind = take::<u32>(&mut { bytes })?;
        let bytes = &mut bytes;
        Some(match kind {
            RECORD_THREAD => Self::Thread(take(bytes)?),
            RECORD_KERNEL_STACK => {
                Self::KernelStack(take(bytes)?, take_words(bytes, bytes.len() / 8)?)
            }
            RECORD_USER_STACK => {
                take_stack(bytes).map(|(stack, frames)| Self::UserStack(stack, frames))?
            }
            RECORD_COPY => {
                let (copy, (stack, frames), first) = take_copy(bytes)?;
                let pieces = std::iter::from_fn(|| Some(take_copy(bytes)?.2));
                Self::Copy(copy, stack, frames, [first].into_iter().chain(pieces).collect())
            }
            RECORD_PIECE => Self::Piece(take_copy(bytes)?.1.0),
            RECORD_WAITS => Self::Waits(take(bytes)?),
            RECORD_COUNT => Self::Count(take(bytes)?),
            RECORD_PROGRAM => Self::Program(take(bytes)?),
            RECORD_CAUSE => Self::Cause(take(bytes)?, bytes),
            RECORD_WAKER => Self::Waker(take(bytes)?),
            RECORD_SINGLE_WAIT => Self::SingleWait(take(bytes)?),
            RECORD_LISTENER => Self::Listener(take(bytes)?),
            RECORD_ACCEPT => Self::Accept(take(bytes)?),
            RECORD_FULL_QUEUE => Self::FullQueue(take(bytes)?),
            RECORD_OBJECT => Self::Object(take(bytes)?, bytes),
            RECORD_TITLE => Self::Title(take(bytes)?, bytes),
            RECORD_CODE => take_code(bytes)?,
            _ => return None,
        })
    }
}

impl counters {
    pub fn combine(mut self, other: &Self, how: fn(u64, u64) -> u64) -> Self {
        let words = bytemuck::cast_slice_mut::<_, u64>(std::slice::from_mut(&mut self));
        for (word, &other) in words.iter_mut().zip(bytemuck::cast_slice(&[*other])) {
            *word = how(*word, other);
        }
        self
    }
}

impl listener {
    /// Its own, and that of the thread that holds it.
    pub fn ids(&self) -> [u64; 2] {
        [self.id, thread_id(self.owner)]
    }
}

impl key {
    /// The ids of its thread, stacks, cause, waker and object.
    pub fn ids(self) -> [u64; 6] {
        [
            thread_id(self.thread),
            self.user_stack,
            self.kernel_stack,
            self.cause,
            self.waker,
            self.object,
        ]
    }
}

impl thread {
    /// The keys under which this thread's unfinished time may still be recorded.
    pub fn keys(&self) -> [key; 3] {
        [self.key, self.span.key, self.interrupted.key]
    }

    /// Those of the threads, stacks, causes and wakers that it refers to.
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        let others =
            [self.pending_waker, self.blockage.who, self.late.user_stack, self.late.kernel_stack];
        self.keys().into_iter().flat_map(key::ids).chain(others)
    }

    /// The keys of the histories that its wait may be divided by: its user lock's, its span's, its CPU's and its
    /// interrupted part's. Zero for none.
    pub fn histories(&self) -> [u64; 4] {
        let is_kernel_lock =
            u32::from(self.span.phase) != SPAN_NONE && u32::from(self.span.lock) != LOCK_FUNCTION;
        let user = if self.history == HISTORY_UNREAD.into() { 0 } else { self.history };
        [
            user,
            if is_kernel_lock { self.span.address } else { 0 },
            self.queue.cpu + 1,
            self.interrupted.history,
        ]
    }

    /// Whether its present wait is the one in which it was seen. One that polls for its lock runs in between.
    pub fn is_as_seen(&self, seen: &sighting) -> bool {
        self.switches == seen.switches || self.deadline != 0 && seen.instance != 0
    }

    /// None if it runs, unless that is between two polls of its lock.
    pub fn waiting_since(&self) -> Option<u64> {
        match self.key.state {
            STATE_ON_CPU => {
                Some(self.interrupted.since).filter(|&since| since != 0 && self.deadline != 0)
            }
            _ => Some(self.present_wait().1),
        }
    }

    /// It has not run since the wait in its entry began.
    pub fn is_still_waiting(&self) -> bool {
        self.key.state != STATE_ON_CPU && self.ran_after_window == 0
    }

    /// The key that its stacks belong to, and since when. The twin of `present_wait` in budget.h.
    pub fn present_wait(&self) -> (key, u64) {
        match u32::from(self.span.phase) == SPAN_OPEN {
            true => (self.span.key, self.span.since),
            false => (self.key, self.since),
        }
    }

    /// The key of its wait from `since` to `end`. The twin of `settle_key` in budget.h, except that
    /// it also takes late stacks for a short wait.
    pub fn settled(&self, mut key: key, since: u64, end: u64) -> key {
        if key.site != 0 && end.saturating_sub(since) >= LONG_WAIT_NS.into() {
            (key.site, key.halvings) = (key.site | SITE_LONG as u16, 0);
        }
        if self.late.since == since && since != 0 {
            (key.user_stack, key.kernel_stack) = (self.late.user_stack, self.late.kernel_stack);
        }
        key
    }
}

/// Up to the first zero.
pub fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

/// Of a key's `thread`.
pub fn thread_id(thread: u64) -> u64 {
    thread & !(1 << ODD_INTERVAL_BIT)
}

pub fn is_odd(thread: u64) -> bool {
    thread != thread_id(thread)
}

pub fn is_ticket(id: u64) -> bool {
    id >> TICKET_BIT == 1
}

/// Then a key's `cause` is a listener.
pub fn is_about_queue(state: u32) -> bool {
    state % STATE_PART >= STATE_ACCEPTED
}

pub fn is_unaccepted(state: u32) -> bool {
    matches!(state, STATE_UNACCEPTED | STATE_UNACCEPTED_OLD)
}

pub fn is_old(state: u32) -> bool {
    matches!(state, STATE_ACCEPTED_OLD | STATE_UNACCEPTED_OLD)
}

pub fn is_charge(state: u32) -> bool {
    matches!(
        state,
        STATE_CHARGE_WAITING | STATE_CHARGE_RUNNING | STATE_CHARGE_SAMPLE | STATE_CHARGE_FROM
    )
}

pub fn state_number(state: State) -> u32 {
    match state {
        State::Runnable => STATE_RUNNABLE,
        State::Sleep => STATE_SLEEP,
        State::Io => STATE_IO,
        State::Blocked => STATE_BLOCKED,
        State::Stopped => STATE_STOPPED,
    }
}

pub fn label(number: u32) -> Label {
    match State::ALL.into_iter().find(|&state| state_number(state) == number) {
        Some(state) => Label::OffCpu(state),
        None if matches!(number, STATE_ON_CPU | STATE_CPU_TIME) => Label::OnCpu,
        None => Label::Unknown,
    }
}
