//! Stacks from the frames that the script prints.

use std::collections::HashSet;

use xprof_core::{LossKind, Pid, ProfileBuilder};
use xprof_script_capture::{Place, Stacks, up_to_start};
use xprof_symbols::bare_name;
use xprof_symbols::locks::Vocabulary;

use crate::records::Machine;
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

pub struct UserFrame {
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

pub fn kernel_place(text: &str) -> Place {
    kernel_symbol(text).map_or_else(Place::default, |(name, _, module)| {
        Place::new(module, Some(bare_name(name.as_bytes())))
    })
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

#[derive(Default)]
pub struct Known {
    vocabulary: Vocabulary,
    /// The names of the module's files, without their folders.
    pub files: HashSet<String>,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The frames of one stack, as far as they have come.
#[derive(Default)]
pub struct Partial {
    pub kernel: Vec<Place>,
    pub user: Vec<UserFrame>,
}

impl Partial {
    /// SystemTap's unwinder does not say whether it reached the root. The last frame's file does, or
    /// else its name.
    pub fn into_stacks(
        mut self,
        pid: Pid,
        mut machine: Option<&mut Box<dyn Machine>>,
        Known { vocabulary, files }: &Known,
        profile: &mut ProfileBuilder,
    ) -> Stacks {
        // A sample may fall in the module's own work, which counts for the function that it hooks.
        let own = self.kernel.iter().rposition(|place| place.module.starts_with("stap_"));
        let kernel_is_cut = self.kernel.len() >= KERNEL_FRAMES;
        self.kernel.drain(..own.map_or(0, |outermost| outermost + 1));
        let mut stacks = Stacks { kernel_is_cut, ..Stacks::of_kernel(self.kernel, KERNEL_FRAMES) };
        let Some(last) = self.user.last() else { return stacks };
        let mut is_judged = false;
        for frame in &self.user {
            let named = machine.as_mut().and_then(|machine| machine.name(frame, pid, profile));
            is_judged = named.is_some();
            let (places, is_root) = named.unwrap_or_else(|| (vec![frame.by_its_symbol()], false));
            stacks.user.extend(places);
            if is_root {
                return stacks;
            }
        }
        let is_whole = !is_judged && up_to_start(&stacks.user, vocabulary).is_some();
        stacks.flaw = match last.class {
            _ if self.user.len() >= USER_FRAMES => Some(LossKind::TooDeep),
            Class::Unfollowed if files.contains(&last.file) => Some(LossKind::NoMappings),
            Class::NoData | Class::Unfollowed => {
                profile.notice(format!("The module has no unwind data for {}.", last.file));
                Some(LossKind::NotInModule)
            }
            Class::OtherFile => Some(LossKind::OtherFile),
            _ => (!is_whole).then_some(LossKind::NoUnwindRule),
        };
        stacks
    }
}
