//! Names the Python frames of a stack, and merges them with its native ones.

use std::mem::take;
use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice};
use foldhash::HashMap;
use xprof_core::{FrameKind, LossKind};
use xprof_runtimes::python::{Call, Code, Interpreter, Layout, Merged, Native, merge};
use xprof_runtimes::{Memory, SourceFrame};
use xprof_symbols::unwind::End;

use super::{RawFrame, Runtimes};
use crate::abi::{self, code_record, python_frame};
use crate::process_memory::ProcessMemory;
use crate::user_stacks::Walked;

#[derive(Clone)]
enum Sent {
    Whole(Arc<Code>),
    /// A name was too long for its record, or not in memory. These are the object's address and its header.
    Partly(u64, Vec<u8>),
}

/// The code objects that the probes have sent since the last snapshot, and those from the time before that.
#[derive(Default)]
pub struct Codes([HashMap<u64, Sent>; 2]);

fn pointers(layout: &Layout, header: &[u8]) -> [Option<u64>; 3] {
    [layout.code_name, layout.code_file, layout.code_lines]
        .map(|at| abi::take(&mut header.get(at as usize..)?))
}

/// The code object that had this header, if it is still there.
fn read_again(layout: &Layout, address: u64, header: &[u8], memory: &Memory<'_>) -> Option<Code> {
    let is_same = pointers(layout, &memory(address, header.len())?) == pointers(layout, header);
    is_same.then(|| Code::read(layout, address, memory))?
}

impl Codes {
    pub fn add(&mut self, layout: &Layout, record: &code_record, line_bytes: usize) {
        let header = bytes_of(&record.header);
        let lengths = [record.name_bytes as usize, record.file_bytes as usize, line_bytes];
        let copies = [&record.name[..], &record.file, &record.lines].into_iter().zip(lengths);
        let copies = copies
            .map(|(words, length)| cast_slice::<_, u8>(words).get(..length).unwrap_or_default());
        let parts = pointers(layout, header)
            .into_iter()
            .zip(copies)
            .chain([(Some(record.address), header)]);
        let parts = Vec::from_iter(parts);
        let memory = |address: u64, length: usize| {
            let rests = parts
                .iter()
                .filter_map(|(start, bytes)| bytes.get(address.checked_sub((*start)?)? as usize..));
            rests.max_by_key(|rest| rest.len()).map(|rest| rest[..length.min(rest.len())].to_vec())
        };
        let sent = Code::read(layout, record.address, &memory).map(|it| Sent::Whole(it.into()));
        self.0[0]
            .insert(record.id, sent.unwrap_or_else(|| Sent::Partly(record.address, header.into())));
    }

    pub fn renew(&mut self) {
        self.0[1] = take(&mut self.0[0]);
    }

    fn get(&mut self, id: u64, layout: Layout, process: &ProcessMemory) -> Option<Arc<Code>> {
        match self.0.iter().find_map(|codes| codes.get(&id))?.clone() {
            Sent::Whole(code) => Some(code),
            Sent::Partly(address, header) => {
                let read = move |memory: &Memory<'_>| {
                    read_again(&layout, address, &header, memory).map(Arc::new)
                };
                let code = process.answer([id, 0], read)??;
                self.0[0].insert(id, Sent::Whole(code.clone()));
                Some(code)
            }
        }
    }
}

impl Runtimes {
    /// The calls that the probes have sent, and what is wrong with them if anything is.
    pub fn sent_calls(
        &mut self,
        python: &Interpreter,
        (frames, end): (&[python_frame], u32),
        process: &ProcessMemory,
    ) -> (Vec<Call>, Option<LossKind>) {
        let call = |it: &python_frame| {
            let unknown = || Some(SourceFrame { name: None, file: None, line: None });
            let code = self.codes.get(it.code, python.layout, process);
            Call {
                frame: code.map_or_else(unknown, |code| code.frame(it.instruction)),
                anchor: it.anchor,
            }
        };
        let flaw = match end {
            abi::END_WHOLE => None,
            abi::END_TOO_DEEP => Some(LossKind::TooDeep),
            abi::END_COPY_SKIPPED => Some(LossKind::CopySkipped),
            _ => Some(LossKind::NoUnwindRule),
        };
        (frames.iter().map(call).collect(), flaw)
    }
}

/// Likewise, those that a thread is in now.
pub fn present_calls(
    python: &Arc<Interpreter>,
    thread_pointer: u64,
    process: &ProcessMemory,
) -> (Vec<Call>, Option<LossKind>) {
    const MOST: usize = abi::MAX_PYTHON_FRAMES as usize;
    let python = python.clone();
    match process
        .answer([thread_pointer, 0], move |memory| python.calls(thread_pointer, MOST, memory))
    {
        Some((calls, true)) => (calls, None),
        Some((calls, false)) if calls.len() == MOST => (calls, Some(LossKind::TooDeep)),
        Some((calls, false)) => (calls, Some(LossKind::UnreadableProcess)),
        None => (Vec::new(), Some(LossKind::SlowProcess)),
    }
}

pub fn merged(
    python: &Interpreter,
    (frames, end): (&[RawFrame], End),
    (mut calls, flaw): (Vec<Call>, Option<LossKind>),
    code: &mut xprof_symbols::Code,
) -> Walked {
    let native =
        |it: &RawFrame| Native { pc: it.pc, sp: it.words[0], ..code.modules.native(it.location) };
    let (natives, anchors) = (
        Vec::from_iter(frames.iter().map(native)),
        Vec::from_iter(calls.iter().map(|it| it.anchor)),
    );
    let order = merge(python, &natives, &anchors, end == End::Whole);
    let location = |it| match it {
        Merged::Native(at) => Some(frames[at].location),
        Merged::Python(at) => Some(code.name(calls[at].frame.take()?, FrameKind::User)),
    };
    (
        order.into_iter().filter_map(location).collect(),
        flaw.filter(|_| end == End::Whole).map_or(end, End::Truncated),
    )
}
