//! Stacks from the frames that the script prints.

use std::collections::{HashMap, HashSet};

use xprof_core::{LossKind, Pid, ProfileBuilder};
use xprof_names::bare_name;
use xprof_script_capture::{Place, Stacks, up_to_start};
use xprof_waits::locks::Vocabulary;

use crate::machine::Machine;
use crate::script::{KERNEL_FRAMES, USER_FRAMES};

/// Where a user frame lies. Captures hold the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// In a file that the module was built with.
    Known = 1,
    Vdso = 2,
    /// In no file. Its distance is its address.
    Generated = 3,
    NoData = 4,
    /// In another file than the module has for that path.
    OtherFile = 5,
    /// In a process whose program SystemTap does not know of. The file is that program's name.
    Unfollowed = 6,
}

impl Class {
    pub fn numbered(number: u8) -> Option<Self> {
        let all = [
            Self::Known,
            Self::Vdso,
            Self::Generated,
            Self::NoData,
            Self::OtherFile,
            Self::Unfollowed,
        ];
        all.into_iter().find(|&class| class as u8 == number)
    }
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only a live trace reads all"))]
pub struct UserFrame {
    /// One process that has it.
    pub pid: Pid,
    pub class: Class,
    pub distance: u64,
    pub file: String,
    /// The nearest symbol below it.
    pub symbol: String,
}

/// From `name+0x1f/0x40 [module]`: the name, the offset and the module. None for a bare address.
pub fn kernel_symbol(text: &str) -> Option<(&str, &str, &str)> {
    let (name, rest) = text.split_once('+')?;
    let (offset, rest) = rest.split_once('/')?;
    Some((name, offset, rest.split(['[', ']', ' ']).nth(2).unwrap_or_default()))
}

impl UserFrame {
    fn by_its_symbol(&self) -> Place {
        if self.class == Class::Unfollowed {
            return Place::default();
        }
        let is_named = !self.symbol.is_empty() && !self.symbol.starts_with("0x");
        let file = file_name(&self.file).trim_matches(['[', ']']);
        Place::new(file, is_named.then(|| bare_name(self.symbol.as_bytes())))
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// A user frame, and its calls, innermost first.
struct Named {
    frame: UserFrame,
    places: Vec<Place>,
    /// Whether a thread starts there, if its file has told.
    is_root: Option<bool>,
}

/// All that have been described, by their ids.
#[derive(Default)]
pub struct Frames {
    kernel: HashMap<u64, Place>,
    user: HashMap<u64, Named>,
    /// The names of the module's files, without their folders.
    pub files: HashSet<String>,
    vocabulary: Vocabulary,
}

impl Frames {
    pub fn add_kernel(&mut self, id: u64, symbol: &str) {
        let named =
            |(name, _, module): (&str, _, _)| Place::new(module, Some(bare_name(name.as_bytes())));
        self.kernel.insert(id, kernel_symbol(symbol).map_or_else(Place::default, named));
    }

    pub fn add_user(
        &mut self,
        id: u64,
        frame: UserFrame,
        machine: Option<&mut Box<dyn Machine>>,
        profile: &mut ProfileBuilder,
    ) {
        self.user.entry(id).or_insert_with(|| {
            let (places, is_root) = machine.and_then(|it| it.name(&frame, profile)).unzip();
            Named { places: places.unwrap_or_else(|| vec![frame.by_its_symbol()]), is_root, frame }
        });
    }

    /// None if a frame's description was dropped. SystemTap's unwinder does not say whether it reached
    /// the root. The last frame's file does, or else its name.
    pub fn stacks(
        &self,
        kernel: &[u64],
        user: &[u64],
        profile: &mut ProfileBuilder,
    ) -> Option<Stacks> {
        let kernel = kernel.iter().map(|id| self.kernel.get(id).cloned()).collect::<Option<_>>()?;
        let mut stacks = Stacks::of_kernel(kernel, KERNEL_FRAMES);
        let mut last = None;
        for id in user {
            let named = last.insert(self.user.get(id)?);
            stacks.user.extend_from_slice(&named.places);
            if named.is_root == Some(true) {
                return Some(stacks);
            }
        }
        let Some(Named { frame, is_root, .. }) = last else { return Some(stacks) };
        stacks.flaw = match frame.class {
            _ if user.len() >= USER_FRAMES => Some(LossKind::TooDeep),
            Class::Unfollowed if self.files.contains(&frame.file) => Some(LossKind::NoMappings),
            Class::NoData | Class::Unfollowed => {
                profile.notice(format!("The module has no unwind data for {}.", frame.file));
                Some(LossKind::NotInModule)
            }
            Class::OtherFile => Some(LossKind::OtherFile),
            _ if is_root.is_none() && up_to_start(&stacks.user, &self.vocabulary).is_some() => None,
            _ => Some(LossKind::NoUnwindRule),
        };
        Some(stacks)
    }
}
