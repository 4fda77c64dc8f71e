//! The page's colours: one for each kind of label, and one for each of the main locks.

use serde_json::{Value, json};
use xprof_core::{Label, Profile};

use crate::colours::{COLOURS, colour_of};
use crate::groups::{Tables, Topic};
use crate::lanes::{awaited_lock, lock_of};
use crate::measure::Measure;
use crate::text;

const LOCK_COLOURS: [[u8; 3]; 6] = [
    [250, 170, 80],
    [240, 135, 170],
    [100, 205, 190],
    [175, 160, 245],
    [195, 205, 100],
    [125, 185, 240],
];
const OTHER_LOCKS: [u8; 3] = [200, 180, 160];
/// A lock with less than one part in so many of the waiting is not a main one.
const PARTS: u64 = 200;

#[derive(Default)]
pub struct Palette {
    locks: Vec<String>,
}

impl Palette {
    pub fn of(profile: &Profile, measure: &Measure) -> Self {
        if profile.is_path() {
            return Self::default();
        }
        let locks =
            Tables { profile, measure }.groups(|it| awaited_lock(profile, it).map(Into::into));
        let all = measure.sum(locks.iter().map(|lock| &lock.sum));
        let main = locks
            .into_iter()
            .take(LOCK_COLOURS.len())
            .filter(|it| measure.exact(&it.sum) >= all / PARTS);
        Self { locks: main.map(|lock| lock.name).collect() }
    }

    /// A position in `kinds`.
    pub fn kind(&self, label: &Label) -> usize {
        let main = lock_of(label).and_then(|name| self.locks.iter().position(|lock| lock == name));
        main.map_or(colour_of(label.kind()), |at| COLOURS.len() + at)
    }

    pub fn kinds(&self) -> Value {
        let usual = COLOURS.iter().map(|&(name, _, rgb)| match name {
            "lock" if !self.locks.is_empty() => ("other locks", OTHER_LOCKS),
            _ => (name, rgb),
        });
        let all = usual.chain(self.locks.iter().map(String::as_str).zip(LOCK_COLOURS));
        all.map(|(name, rgb)| json!({ "name": text::printable(name), "rgb": rgb })).collect()
    }

    /// The kind of a row of a table.
    pub fn kind_in(&self, topic: &Topic, name: &str) -> usize {
        match topic {
            Topic::State => colour_of(name),
            Topic::Listener => colour_of("listener"),
            _ => self.kind(&Label::Lock(name.into())),
        }
    }

    pub fn is_main(&self, kind: usize) -> bool {
        kind != colour_of("lock") || self.locks.is_empty()
    }
}
