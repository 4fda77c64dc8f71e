//! The code cache: what lies at a pc, and how its frame is laid out.

use std::sync::Arc;

use super::Vm;
use super::scopes::Position;
use crate::reader::Struct;
use crate::{Memory, SourceFrame};

/// As in `bpf/runtimes/hotspot.h`.
const MOST_SEGMENT_HOPS: usize = 64;
const FREE_SEGMENT: u8 = 0xff;
const LONGEST_NAME: usize = 64;
const LONGEST_PROLOGUE: u64 = 512;
/// An epilogue is shorter than this.
const BYTES_AHEAD: usize = 48;
/// Stubs that keep no frame, by the starts of their blobs' names.
const FRAMELESS: [&str; 4] = ["vtable", "I2C/C2I", "InlineCacheBuffer", "MethodHandles adapters"];
/// A virtual thread's outer frames are kept on the heap, and this stub stands in their place.
const CONTINUATIONS: &str = "continuation";

/// How the frame at an instruction is laid out, once its prologue has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It has so many bytes, with the return address and the caller's frame pointer at the top.
    Sized(u64),
    FramePointer,
    Frameless,
    /// Nothing leads to its caller.
    Cut,
}

/// An instruction of generated code.
pub struct Site {
    /// Tells the code from what has been at this address before.
    pub stamp: u64,
    /// The method and then those inlined into it, or else the name of a stub. Empty if that cannot be read.
    pub frames: Vec<SourceFrame>,
    /// False for a place in a method of which the JVM says nothing.
    pub is_described: bool,
    pub shape: Shape,
    /// For a leaf that is in a prologue, the code that it has run.
    pub behind: Option<Vec<u8>>,
    /// For a leaf, the code that it is about to run.
    pub ahead: Vec<u8>,
    /// For a call in code that has been discarded: how far above its stack pointer the frame keeps its true return address.
    pub original_pc_slot: Option<u32>,
}

impl Vm {
    /// The blob around `pc`, with its stamp.
    fn blob<'a>(&self, pc: u64, memory: &'a Memory<'a>) -> Option<(Struct<'a>, u64)> {
        let layout = &self.layout;
        let heap = layout.heaps.iter().find(|heap| heap.addresses.contains(&pc))?;
        let mut segment = (pc - heap.addresses.start) >> layout.segment_shift;
        for _ in 0..MOST_SEGMENT_HOPS {
            match Struct::at(memory, heap.segment_map).after(segment).byte(0)? {
                FREE_SEGMENT => return None,
                0 => break,
                back => segment = segment.checked_sub(back.into())?,
            }
        }
        let block = Struct::at(memory, heap.addresses.start).after(segment << layout.segment_shift);
        let blob = block.after(layout.block_header.into());
        Some((
            blob,
            u64::from(blob.int(layout.compile_id)?) << 32 | blob.address & u64::from(u32::MAX),
        ))
    }

    /// The place that an int field of a blob gives, counting from `base`.
    pub(super) fn part<'a>(
        &self,
        blob: Struct,
        field: &str,
        base: Struct<'a>,
    ) -> Option<Struct<'a>> {
        Some(base.after(blob.int(self.tables.offset(field)?)?.into()))
    }

    /// Where the frame keeps its return address, if the call at `pc` is to return to a handler instead.
    fn original_pc_slot(&self, blob: Struct, pc: u64) -> Option<u32> {
        let at = self.layout.deopt_handlers;
        let handler = |second: u32| match self.layout.major {
            25.. => Some(blob.after(blob.int(at.checked_add(4 * second)?)?.into()).address),
            _ => blob.word(at.checked_add(8 * second)?),
        };
        [0, 1]
            .map(handler)
            .contains(&pc.checked_add(1))
            .then(|| blob.int(self.layout.original_pc_slot))?
    }

    /// Where a blob's code begins; and for a compiled method, where its prologue begins and ends.
    fn landmarks(&self, blob: Struct) -> Option<(u64, Option<[u64; 2]>)> {
        let (tables, is_new) = (&self.tables, self.layout.major >= 25);
        let code = match is_new {
            true => self.part(blob, "CodeBlob::_code_offset", blob)?,
            false => blob.follow(tables.offset("CodeBlob::_code_begin")?)?,
        };
        let prologue = || {
            let start = match is_new {
                true => {
                    code.after(
                        blob.short(tables.offset("nmethod::_verified_entry_offset")?)?.into(),
                    )
                    .address
                }
                false => blob.word(tables.offset("nmethod::_verified_entry_point")?)?,
            };
            // It is an int before Java 25, and -1 if it is not known.
            let end = blob.short(tables.offset("CodeBlob::_frame_complete_offset")?)? as i16;
            Some([start, code.after(u64::try_from(end).ok()?).address])
        };
        Some((code.address, prologue()))
    }

    fn read_site(&self, pc: u64, is_leaf: bool, (blob, stamp): (Struct, u64)) -> Option<Site> {
        let (tables, memory) = (&self.tables, blob.memory);
        let name = blob.text(tables.offset("CodeBlob::_name")?, LONGEST_NAME)?;
        let (code, prologue) = self.landmarks(blob)?;
        let is_method = matches!(name.as_str(), "nmethod" | "native nmethod");
        let shape = match blob.int(tables.offset("CodeBlob::_frame_size")?)? as i32 {
            words @ 2.. => Shape::Sized(8 * words as u64),
            _ if is_method || FRAMELESS.iter().any(|it| name.starts_with(it)) => Shape::Frameless,
            _ if name.contains(CONTINUATIONS) => Shape::Cut,
            _ => Shape::FramePointer,
        };
        let prologue = prologue.filter(|&[_, end]| is_leaf && is_method && pc < end);
        let behind = prologue.and_then(|[start, _]| {
            let length = Some(pc.saturating_sub(start)).filter(|&it| it <= LONGEST_PROLOGUE)?;
            Struct::at(memory, start).bytes(0, length as usize)
        });
        let call_stub =
            tables.variable("StubRoutines::_call_stub_return_address", memory)?.word(0)?;
        let name = if call_stub == pc.wrapping_add(1) { "call_stub".into() } else { name };
        let position = match (prologue, is_leaf) {
            (Some(_), _) => Position::Anywhere,
            (None, true) => Position::Running(pc.checked_sub(code)?),
            (None, false) => Position::Call(pc.checked_sub(code)?),
        };
        let is_described = name != "nmethod" || self.describes(blob, pc.checked_sub(code)?);
        let frames = match is_method {
            true => self.compiled_frames(blob, position),
            false => Some(vec![SourceFrame {
                name: Some(format!("jvm::{name}")),
                file: None,
                line: None,
            }]),
        };
        let ahead = is_leaf.then(|| memory(pc, BYTES_AHEAD)).flatten().unwrap_or_default();
        let original_pc_slot = self.original_pc_slot(blob, pc).filter(|_| is_method);
        Some(Site {
            stamp,
            frames: frames.unwrap_or_default(),
            is_described,
            shape,
            behind,
            ahead,
            original_pc_slot,
        })
    }

    /// The methods around a call that releases a monitor.
    pub fn releasing(&self, pc: u64, memory: &Memory<'_>) -> Option<Vec<SourceFrame>> {
        self.compiled_frames(self.blob(pc, memory)?.0, Position::Release)
    }

    /// What was last found at `pc`. The code may have been replaced since.
    pub fn known_site(&self, pc: u64, is_leaf: bool) -> Option<Arc<Site>> {
        self.sites.get(&(pc, is_leaf))
    }

    /// What lies at `pc` now, or what did last if the process cannot be read any more.
    pub fn site(&self, pc: u64, is_leaf: bool, memory: &Memory<'_>) -> Option<Arc<Site>> {
        let known = self.known_site(pc, is_leaf);
        let Some(blob) = self.blob(pc, memory) else { return known };
        let read = || Some(self.sites.keep((pc, is_leaf), self.read_site(pc, is_leaf, blob)?));
        known.filter(|known| known.stamp == blob.1).or_else(read)
    }
}
