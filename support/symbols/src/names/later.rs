//! Names the unnamed frames of a finished profile, by their modules' build ids.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xprof_core::{Frame, FrameId, FrameKind, Module, Profile};

use super::debug_file::{DebugFile, Places};
use super::debug_info::DebugInfo;
use super::module_names::{ModuleNames, Place};
use super::symbol_table::SymbolTable;

/// No linker makes a longer one.
const LONGEST_BUILD_ID: usize = 64;

/// Asks a server for a debug file, by its build id and its module's name. The error is a notice.
pub type Fetch<'a> = dyn FnMut(&[u8], &str) -> Result<Option<DebugFile>, String> + 'a;

fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let bytes: Vec<u8> = text.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
    (2..=LONGEST_BUILD_ID).contains(&bytes.len()).then_some(bytes)
}

/// Of the function of an unnamed frame, from the module's first byte.
fn start_of(frame: &Frame) -> Option<u64> {
    u64::from_str_radix(frame.name.rsplit_once("+0x")?.1, 16).ok()
}

/// Looks in `folders` and the system's own, and then calls `fetch`.
pub fn complete(profile: Profile, folders: &[PathBuf], fetch: &mut Fetch<'_>) -> Profile {
    let places = Places::all(None, folders);
    let mut unnamed = BTreeMap::<_, Vec<(FrameId, &Frame)>>::new();
    for (at, frame) in (0..).zip(&profile.frames).filter(|it| it.1.kind == FrameKind::Unnamed) {
        frame
            .module
            .into_iter()
            .for_each(|id| unnamed.entry(id).or_default().push((FrameId(at), frame)));
    }
    let (mut named, mut notices) = (HashMap::new(), Vec::new());
    for (id, frames) in unnamed {
        let found = find(&profile.modules[id.0 as usize], &places, fetch);
        let Some(debug) = found.unwrap_or_else(|notice| {
            notices.push(notice);
            None
        }) else {
            continue;
        };
        let (base, own) = (debug.image.base, &SymbolTable::default());
        let names = ModuleNames::of(Arc::new(DebugInfo::of(debug, &places, u64::MAX)), None);
        for (id, frame) in frames {
            let [address, start] = [frame.address, start_of(frame)].map(|it| it?.checked_add(base));
            let Some(at) = address.or(start) else { continue };
            let mut frames =
                names.name(frame.clone(), Place { address: at, start, own, fallback: None });
            // Without the instruction, what is inlined at the function's start would mislead.
            if address.is_none() {
                frames.truncate(1);
                frames[0].line = None;
            }
            named.insert(id, frames);
        }
    }
    let mut profile =
        if named.is_empty() { profile } else { xprof_analysis::renamed(&profile, &named) };
    notices.retain(|notice| !profile.notices.contains(notice));
    notices.dedup();
    profile.notices.extend(notices);
    profile
}

fn find(
    module: &Module,
    places: &Places,
    fetch: &mut Fetch<'_>,
) -> Result<Option<DebugFile>, String> {
    let Some(build_id) = module.build_id.as_deref().and_then(unhex) else { return Ok(None) };
    let path = Path::new(&module.path);
    let fetch = || fetch(&build_id, &path.file_name().unwrap_or_default().to_string_lossy());
    places.find_by_build_id(path, &build_id).map_or_else(fetch, |found| Ok(Some(found)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_recordings_build_id_is_only_ever_bytes() {
        assert_eq!(super::unhex("00fF"), Some(vec![0, 255]));
        for text in ["", "ab", "../../x", "ab/cd", "é1", &"ab".repeat(65)] {
            assert_eq!(super::unhex(text), None, "{text}");
        }
    }
}
