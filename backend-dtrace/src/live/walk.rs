//! Names a walk of frame pointers, and mends it with the unwind data of the files.

use std::collections::VecDeque;

use xprof_core::{LossKind, ProfileBuilder};
use xprof_script_capture::{Place, Places, up_to_start};
use xprof_symbols::unwind::{Cfa, Rule, Step, arch};
use xprof_symbols::{Location, Moment};

use crate::frames;
use crate::freebsd_stacks::ends_in_starter;

enum Frame {
    Address(u64),
    /// dtrace still names the executable of a process to which it has attached for `--function`.
    Named(Place),
}

pub struct UserStack {
    /// Leaf first.
    frames: VecDeque<Frame>,
    /// The word at the stack pointer, or 0.
    top: u64,
    /// The walk was asked for at most this many frames.
    limit: usize,
    /// The leaf's caller is among the frames, whatever the leaf's code is like.
    has_caller: bool,
}

/// What lies between a frame and the next one that a walk finds.
enum Above {
    Nothing,
    /// The process's mappings are not known.
    Unknown,
    /// The frame is the start of its thread.
    Start,
    /// The code has no frame yet, so its caller's address is at the top of the stack.
    CallerAtTop,
    /// The code keeps no frame pointer, so the walk has passed its caller by.
    HiddenCaller,
}

fn above(rule: &Rule) -> Above {
    match rule {
        Rule::Outermost => Above::Start,
        Rule::Step(Step {
            cfa: Cfa::Offset { register: arch::SP, offset }, signal: false, ..
        }) => {
            if *offset == 8 {
                Above::CallerAtTop
            } else {
                Above::HiddenCaller
            }
        }
        _ => Above::Nothing,
    }
}

impl UserStack {
    pub fn printed(top: u64, lines: &[String], limit: usize) -> Self {
        let frame = |line: &String| {
            let address = line.rsplit('`').next().and_then(|it| it.strip_prefix("0x"));
            let address = address.and_then(|digits| u64::from_str_radix(digits, 16).ok());
            address.map_or_else(|| Frame::Named(frames::place(line)), Frame::Address)
        };
        Self { frames: lines.iter().map(frame).collect(), top, limit, has_caller: false }
    }

    pub fn from_leaf(top: u64, leaf: u64, limit: usize) -> Self {
        Self { frames: [Frame::Address(leaf)].into(), top, limit, has_caller: false }
    }

    pub fn add_caller(&mut self, address: u64) {
        self.frames.extend((address != 0).then_some(Frame::Address(address)));
    }

    pub fn is_leaf_alone(&self) -> bool {
        self.frames.len() == 1
    }

    /// At a function's entry the kernel adds its caller.
    pub fn note_entry(&mut self) {
        self.has_caller = true;
    }

    /// At a function's return, its frame has gone, and the leaf's address lies beyond its end.
    pub fn note_return_from(&mut self, function: &str) {
        if self.frames.pop_front().is_some() {
            self.frames.push_front(Frame::Address(self.top));
            self.frames.push_front(Frame::Named(frames::place(function)));
            self.limit += 1;
        }
    }

    /// Leaf first, and why they do not reach the root if they do not.
    pub fn name(
        mut self,
        moment: Moment,
        places: &mut Places,
        profile: &mut ProfileBuilder,
    ) -> (Vec<Place>, Option<LossKind>) {
        let count = self.frames.len();
        let mut walk = Walk { named: Vec::new(), believed: 0, flaw: LossKind::NoFramePointer };
        let mut is_leaf = true;
        while let Some(frame) = self.frames.pop_front() {
            match walk.add(frame, is_leaf, moment, places, profile) {
                Above::Start => return (walk.named, None),
                Above::Unknown => break,
                Above::Nothing => {}
                _ if is_leaf && self.has_caller => {}
                Above::CallerAtTop if is_leaf && self.top != 0 => {
                    self.frames.push_front(Frame::Address(self.top))
                }
                Above::CallerAtTop | Above::HiddenCaller => walk.named.push(Place::default()),
            }
            is_leaf = false;
        }
        let Walk { mut named, believed, flaw } = walk;
        let is_all_code = believed == named.len() && flaw != LossKind::ExitedUnnamed;
        named.truncate(believed);
        // A leaf alone may be what is left of a walk that faulted.
        let has_ended = is_all_code && (2..self.limit).contains(&count);
        let whole = up_to_start(&named, &places.vocabulary)
            .or((has_ended && ends_in_starter(&named)).then_some(named.len()));
        named.truncate(whole.unwrap_or(usize::MAX));
        let flaw = if is_all_code && count >= self.limit { LossKind::TooDeep } else { flaw };
        (named, (count > 0 && whole.is_none()).then_some(flaw))
    }
}

/// The frames so far.
struct Walk {
    named: Vec<Place>,
    /// How many of them lead up to an address in known code. A walk may go on beyond the last real frame.
    /// But an address that a known one follows is real too, and of code that a JIT has made with mprotect.
    believed: usize,
    /// Why the stack is not whole, if it ends here.
    flaw: LossKind,
}

impl Walk {
    fn add(
        &mut self,
        frame: Frame,
        is_leaf: bool,
        moment: Moment,
        places: &mut Places,
        profile: &mut ProfileBuilder,
    ) -> Above {
        let address = match frame {
            Frame::Named(place) => {
                self.named.push(place);
                self.believed = self.named.len();
                return Above::Nothing;
            }
            // One less than a return address lies within the call.
            Frame::Address(address) => address.saturating_sub(u64::from(!is_leaf)),
        };
        let code = &mut places.namer.code;
        let (location, is_code) = match code.locate(moment, address) {
            Location::Unknown => {
                self.flaw = LossKind::ExitedUnnamed;
                return Above::Unknown;
            }
            Location::Unmapped => (code.locate_generated(moment, address), false),
            known => (known, !code.is_data(known)),
        };
        let row = code.row(location);
        self.named.extend(places.at(location, profile));
        if is_code || is_leaf {
            self.believed = self.named.len();
            self.flaw = match row.rule {
                Rule::Broken(why) if why != LossKind::NoUnwindRule => why,
                _ => LossKind::NoFramePointer,
            };
        }
        match above(&row.rule) {
            Above::HiddenCaller if places.namer.code.modules.is_runtimes(location) => {
                Above::Nothing
            }
            above => above,
        }
    }
}
