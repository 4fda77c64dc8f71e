//! Lock functions that have no name. glibc's `sem_wait`, `pthread_join` and others jump to a function
//! that has none without debug symbols, and so leave no frame of their own.

use std::collections::HashMap;

use xprof_core::{Frame, FrameKind};
use xprof_waits::locks::{Call, Kind, Vocabulary};

use crate::functions::ends::{self, Links};
use crate::module::{Content, Loaded};
use crate::{Location, Modules};

/// For each library, the kinds of the functions that its lock functions end by jumping to.
#[derive(Default)]
pub struct Jumps(HashMap<u32, HashMap<u64, Kind>>);

impl Jumps {
    pub fn call<'a>(
        &mut self,
        vocabulary: &Vocabulary,
        modules: &'a Modules,
        frame: &'a Frame,
        location: Location,
    ) -> Call<'a> {
        let name = (frame.kind != FrameKind::Unnamed).then_some(frame.name.as_str());
        let Location::File { module: index, offset } = location else {
            return Call { name, file: "", kind: None };
        };
        let module = &modules.files[&index];
        let file = module.path.file_name().and_then(|file| file.to_str()).unwrap_or_default();
        let kind = match &module.content {
            Content::Elf(loaded)
                if cfg!(target_arch = "x86_64")
                    && name.is_none()
                    && vocabulary.is_library(file) =>
            {
                let kinds = self.0.entry(index).or_insert_with(|| targets(vocabulary, loaded));
                let extent =
                    loaded.image.address_of(offset).and_then(|at| ends::extent(loaded, at));
                extent.and_then(|extent| kinds.get(&extent.start).copied())
            }
            _ => None,
        };
        Call { name, file, kind }
    }
}

fn targets(vocabulary: &Vocabulary, loaded: &Loaded) -> HashMap<u64, Kind> {
    let mut kinds = HashMap::<u64, Option<Kind>>::new();
    for (symbol, range) in loaded.image.symbols.functions() {
        let Some(kind) = vocabulary.kind_of(&String::from_utf8_lossy(symbol)) else { continue };
        for start in
            ends::find(loaded, &Links::default(), range).into_iter().flat_map(|ends| ends.followed)
        {
            // A helper of several kinds tells nothing.
            kinds.entry(start).or_insert(Some(kind)).take_if(|known| *known != kind);
        }
    }
    kinds.into_iter().filter_map(|(start, kind)| Some((start, kind?))).collect()
}
