//! The tables that all samples of one request share.

use std::hash::Hash;

use foldhash::HashMap;
use indexmap::IndexSet;
use xprof_core::{Frame, FrameId, FrameKind, Marker, Profile, StackId};

use super::proto::{self, AnyValue, Attribute, Function, Line, Location, Mapping, Stack};
use crate::text;

/// About what an entry takes in a request, besides its text or its positions.
const ENTRY_BYTES: usize = 24;

/// The first entry of each table must be empty.
struct Table<T>(IndexSet<T>);

impl<T: Default + Hash + Eq> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::from([T::default()]))
    }
}

impl<T: Hash + Eq> Table<T> {
    fn position(&mut self, entry: T, size: usize, bytes: &mut usize) -> i32 {
        let (at, is_new) = self.0.insert_full(entry);
        *bytes += usize::from(is_new) * (ENTRY_BYTES + size);
        at as i32
    }

    fn into_vec(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}

#[derive(Default)]
pub struct Dictionary {
    strings: Table<String>,
    attributes: Table<Attribute>,
    mappings: Table<Mapping>,
    functions: Table<Function>,
    locations: Table<Location>,
    stacks: Table<Stack>,
    located: HashMap<FrameId, i32>,
    pub bytes: usize,
}

pub fn value(of: &str) -> Option<AnyValue> {
    Some(AnyValue { text: Some(text::printable(of)) })
}

impl Dictionary {
    pub fn string(&mut self, of: &str) -> i32 {
        self.strings.position(text::printable(of), of.len(), &mut self.bytes)
    }

    pub fn attribute(&mut self, key: &str, text: &str) -> i32 {
        let attribute = Attribute { key: self.string(key), value: value(text) };
        self.attributes.position(attribute, text.len(), &mut self.bytes)
    }

    fn location(&mut self, profile: &Profile, frame: &Frame) -> i32 {
        let mapping = frame.module.map_or(0, |id| {
            let module = &profile.modules[id.0 as usize];
            let build_id = module
                .build_id
                .iter()
                .map(|it| self.attribute("process.executable.build_id.gnu", it));
            let mapping =
                Mapping { attributes: build_id.collect(), filename: self.string(&module.path) };
            self.mappings.position(mapping, 0, &mut self.bytes)
        });
        let (name, file) =
            (crate::pprof::function_name(frame), frame.file.as_deref().unwrap_or(""));
        let function = Function { name: self.string(&name), filename: self.string(file) };
        let function = self.functions.position(function, 0, &mut self.bytes);
        let lines = vec![Line { function, line: frame.line.unwrap_or(0).into() }];
        self.locations.position(Location { mapping, lines }, 0, &mut self.bytes)
    }

    pub fn stack(&mut self, profile: &Profile, stack: StackId) -> i32 {
        let mut locations = Vec::new();
        for &id in profile.stacks[stack.0 as usize].iter().rev() {
            let location = self.located.get(&id).copied().unwrap_or_else(|| {
                let new = self.location(profile, &profile.frames[id.0 as usize]);
                self.located.insert(id, new);
                new
            });
            locations.push(location);
        }
        if locations.is_empty() {
            locations.push(
                self.location(profile, &Frame::new(Marker::NoStack.name(), FrameKind::Marker)),
            );
        }
        let size = 3 * locations.len();
        self.stacks.position(Stack { locations }, size, &mut self.bytes)
    }

    pub fn finish(self) -> proto::Dictionary {
        proto::Dictionary {
            mappings: self.mappings.into_vec(),
            locations: self.locations.into_vec(),
            functions: self.functions.into_vec(),
            links: vec![proto::Link {}],
            strings: self.strings.into_vec(),
            attributes: self.attributes.into_vec(),
            stacks: self.stacks.into_vec(),
        }
    }
}
