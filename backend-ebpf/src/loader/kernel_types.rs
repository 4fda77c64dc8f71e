//! The little that xprof needs of the kernel's type information (BTF).
//!
//! Parsing all of it, as aya's loader does, would take more time and memory than the rest of a short trace.
//! So one pass picks out the types that the probes name, and aya relocates against only those.

use std::fs::File;
use std::io;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use crate::IndexSet;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

const MAGIC_AND_VERSION: u32 = 0x1_eb9f;
const HEADER_WORDS: usize = 6;
/// Each type begins with its name, its kind and count, and its size or the type that it refers to.
const COMMON_WORDS: usize = 3;

const INT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const FORWARD: u32 = 7;
const TYPEDEF: u32 = 8;
const RESTRICT: u32 = 11;
const FUNCTION: u32 = 12;
const PROTOTYPE: u32 = 13;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;
const FLOAT: u32 = 16;
const DECLARATION_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

/// The types of one BTF file, each as its words.
pub struct Types<'a> {
    words: &'a [[u8; 4]],
    strings: &'a [u8],
    /// Where each begins in `words`, and where the last ends. Ids count from 1.
    starts: Vec<u32>,
}

fn kind_of(info: u32) -> u32 {
    info >> 24 & 0x7f
}

/// The words that follow the common ones: how many for each item, and how many items.
fn items(info: u32) -> Option<(usize, usize)> {
    let count = (info & 0xff_ffff) as usize;
    Some(match kind_of(info) {
        POINTER | FORWARD..=FUNCTION | FLOAT | TYPE_TAG => (1, 0),
        INT | VARIABLE | DECLARATION_TAG => (1, 1),
        ARRAY => (3, 1),
        STRUCT | UNION | SECTION | ENUM64 => (3, count),
        ENUM | PROTOTYPE => (2, count),
        _ => return None,
    })
}

impl<'a> Types<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header: [u32; HEADER_WORDS] = crate::abi::take(&mut &*bytes)?;
        let [magic, header_bytes, types_at, type_bytes, strings_at, string_bytes] = header;
        let body =
            bytes.get(header_bytes as usize..).filter(|_| magic << 8 == MAGIC_AND_VERSION << 8)?;
        let part = |at: u32, length: u32| body.get(at as usize..)?.get(..length as usize);
        let (words, mut starts) = (part(types_at, type_bytes)?.as_chunks().0, vec![0]);
        let mut at = 0;
        while let Some(&info) = words.get(at + 1) {
            let (item_words, count) = items(u32::from_ne_bytes(info))?;
            at += COMMON_WORDS + item_words * count;
            starts.push(at as u32);
        }
        (at == words.len()).then_some(Self {
            words,
            strings: part(strings_at, string_bytes)?,
            starts,
        })
    }

    fn string(&self, offset: u32) -> &'a [u8] {
        let rest = self.strings.get(offset as usize..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }

    /// The id and the name of each type of these kinds.
    fn named(&self, kinds: &[u32]) -> impl Iterator<Item = (u32, &'a [u8])> {
        let word = |at: u32| u32::from_ne_bytes(self.words[at as usize]);
        let all = (1..).zip(&self.starts[..self.starts.len() - 1]);
        all.filter(move |&(_, &at)| kinds.contains(&kind_of(word(at + 1))))
            .map(move |(id, &at)| (id, self.string(word(at))))
    }

    /// A BTF file with the types that `probes` names, and all that those contain. Its pointers lead to void.
    pub fn used_by(&self, probes: &Types) -> Option<Vec<u8>> {
        const ROOTS: [u32; 3] = [STRUCT, UNION, TYPEDEF];
        // A flavour, such as `rq___old`, stands for the type without the suffix.
        let plain = |name: &'_ [u8]| memchr::memmem::find(name, b"___").unwrap_or(name.len());
        let names = HashSet::from_iter(probes.named(&ROOTS).map(|(_, name)| &name[..plain(name)]));
        let roots = self.named(&ROOTS).filter(|(_, name)| !name.is_empty() && names.contains(name));
        let mut kept = IndexSet::from_iter([0].into_iter().chain(roots.map(|(id, _)| id)));
        let (mut words, mut strings, mut done) = (Vec::<u32>::new(), vec![0], 1);
        while let Some(&id) = kept.get_index(done) {
            let range = *self.starts.get(id as usize - 1)? as usize
                ..*self.starts.get(id as usize)? as usize;
            let mut own = Vec::from_iter(self.words[range].iter().copied().map(u32::from_ne_bytes));
            let mut keep = |id: &mut u32| *id = kept.insert_full(*id).0 as u32;
            let mut rename = |offset: &mut u32| {
                let name = self.string(std::mem::replace(offset, strings.len() as u32));
                strings.extend(name.iter().chain([&0]));
            };
            let ([name, info, target], rest) = own.split_first_chunk_mut()?;
            rename(name);
            let parts = rest.chunks_mut(items(*info)?.0);
            match kind_of(*info) {
                POINTER => *target = 0,
                TYPEDEF..=RESTRICT | TYPE_TAG => keep(target),
                ARRAY => rest[..2].iter_mut().for_each(keep),
                STRUCT | UNION => parts.for_each(|member| {
                    rename(&mut member[0]);
                    keep(&mut member[1]);
                }),
                ENUM | ENUM64 => parts.for_each(|variant| rename(&mut variant[0])),
                // Only a typedef of a function leads here, and the probes follow none.
                PROTOTYPE => own = vec![0, POINTER << 24, 0],
                _ => {}
            }
            words.append(&mut own);
            done += 1;
        }
        let [header_bytes, type_bytes] = [HEADER_WORDS, words.len()].map(|count| 4 * count as u32);
        let header =
            [MAGIC_AND_VERSION, header_bytes, 0, type_bytes, type_bytes, strings.len() as u32];
        Some([bytemuck::cast_slice(&header), bytemuck::cast_slice(&words), &strings[..]].concat())
    }

    /// The ids of the typedefs, functions and structs whose names are `wanted`.
    fn ids(&self, wanted: impl Fn(&[u8]) -> bool) -> HashMap<String, u32> {
        let found = self.named(&[TYPEDEF, FUNCTION, STRUCT]).filter(|(_, name)| wanted(name));
        found.map(|(id, name)| (String::from_utf8_lossy(name).into(), id)).collect()
    }
}

pub struct KernelTypes {
    /// See [`Types::used_by`].
    pub used: Vec<u8>,
    /// Of all that a probe may be attached to, and of the features that xprof asks about.
    pub ids: HashMap<String, u32>,
}

/// Gives the file's bytes to `use_them`. Since Linux 6.16 they can be mapped, which spares a copy.
fn with_bytes<T>(use_them: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    // SAFETY: the file shows constant memory of the kernel.
    match unsafe { memmap2::MmapOptions::new().map_copy_read_only(&File::open(PATH)?) } {
        Ok(mapped) => Ok(use_them(&mapped)),
        Err(_) => Ok(use_them(&std::fs::read(PATH)?)),
    }
}

fn is_asked_for(name: &[u8]) -> bool {
    let features = crate::requirements::FEATURES.iter().map(|feature| feature.0);
    let mut names = crate::queue_hooks::FUNCTIONS.iter().map(|hook| hook.1).chain(features);
    name.starts_with(b"btf_trace_")
        || name.starts_with(b"bpf_iter_task")
        || names.any(|it| it.as_bytes() == name)
}

/// It is read once.
pub fn get() -> io::Result<&'static KernelTypes> {
    static READ: LazyLock<io::Result<Option<KernelTypes>>> = LazyLock::new(|| {
        with_bytes(|bytes| {
            let (kernel, probes) = (Types::parse(bytes)?, Types::parse(super::own_types()?)?);
            Some(KernelTypes { used: kernel.used_by(&probes)?, ids: kernel.ids(is_asked_for) })
        })
    });
    match &*READ {
        Ok(types) => {
            types.as_ref().ok_or_else(|| io::Error::other("it has a form that xprof does not know"))
        }
        Err(error) => {
            Err(error.raw_os_error().map_or(error.kind().into(), io::Error::from_raw_os_error))
        }
    }
}

#[cfg(test)]
mod tests {
    use aya_obj::Object;
    use aya_obj::btf::Btf;

    use super::*;

    #[test]
    fn the_few_types_relocate_the_probes_as_all_do() {
        let relocated = |types: Btf| {
            let mut object = Object::parse(super::super::OBJECT).unwrap();
            object.relocate_btf(&types).unwrap();
            format!("{:?}", Vec::from_iter(object.functions.values().map(|it| &it.instructions)))
        };
        let few = Btf::parse(&get().unwrap().used, Default::default()).unwrap();
        assert!(relocated(few) == relocated(Btf::from_sys_fs().unwrap()));
    }

    #[test]
    fn a_cut_file_is_refused() {
        let whole = super::super::own_types().unwrap();
        assert!(Types::parse(whole).is_some());
        assert!(
            [0, 23, 24, whole.len() - 1].iter().all(|&cut| Types::parse(&whole[..cut]).is_none())
        );
    }
}
