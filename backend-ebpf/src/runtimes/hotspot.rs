//! Walks and names the Java frames of a stack.

use std::sync::Arc;

use xprof_core::{FrameKind, LossKind};
use xprof_runtimes::hotspot::{Site, Vm, is_monitor_release};
use xprof_runtimes::{Memory, SourceFrame};
use xprof_symbols::unwind::{self, Arrival, Cursor, Row, Rule, hotspot};
use xprof_symbols::{Code, Location};

use super::RawFrame;
use crate::process_memory::ProcessMemory;
use crate::teacher::mix;

/// The rule at the cursor, with the stamp of its code. None outside the code cache. Code that was seen before is
/// taken to be still there, until `named` looks. `seen` is the stamp that the probes saw there, or zero.
pub fn row(
    vm: &Arc<Vm>,
    cursor: &Cursor,
    seen: u64,
    stack: &mut dyn unwind::Memory,
    process: &ProcessMemory,
) -> Option<(Row, u64)> {
    let (pc, is_leaf) = (cursor.pc, cursor.arrival == Arrival::Start);
    vm.layout.has_code_at(pc).then_some(())?;
    if vm.layout.interpreter.contains(&pc) {
        return Some((hotspot::interpreted_row(&cursor.registers, stack), 0));
    }
    let is_as_seen = |site: &Arc<Site>| seen == 0 || site.stamp == seen;
    let ask = || {
        let vm = vm.clone();
        let site = process.answer([pc, is_leaf.into()], move |memory| vm.site(pc, is_leaf, memory));
        site.ok_or(LossKind::SlowProcess)?.filter(is_as_seen).ok_or(LossKind::NoUnwindRule)
    };
    Some(match vm.known_site(pc, is_leaf).filter(is_as_seen).map_or_else(ask, Ok) {
        Ok(site) => (hotspot::row(&site), site.stamp),
        Err(why) => (Row::single(Rule::Broken(why)), seen),
    })
}

/// The words of a frame with these registers. `step_interpreted` and `stamp_compiled` in the probes are the twins.
pub fn words(
    vm: &Vm,
    [pc, sp, fp]: [u64; 3],
    stamp: u64,
    is_leaf: bool,
    stack: &mut dyn unwind::Memory,
) -> [u64; 2] {
    if !vm.layout.interpreter.contains(&pc) {
        let slot = vm.known_site(pc, is_leaf).and_then(|site| site.original_pc_slot);
        return [stamp, slot.and_then(|it| stack.word(sp.checked_add(it.into())?)).unwrap_or(0)];
    }
    let mut slot = |below: u64| stack.word(fp.checked_sub(below).filter(|&it| it >= sp)?);
    [slot(hotspot::METHOD_SLOT), slot(vm.layout.bytecode_slot.into()).filter(|_| !is_leaf)]
        .map(|it| it.unwrap_or(0))
}

/// The method at a frame, and then those inlined into it. None if they are not known for certain.
fn methods(
    vm: &Vm,
    frame: &RawFrame,
    [is_leaf, is_first, is_release]: [bool; 3],
    memory: &Memory<'_>,
) -> Option<Vec<SourceFrame>> {
    if vm.layout.interpreter.contains(&frame.pc) {
        let [method, bytecode] = frame.words;
        // A call that has yet to make its frame is still its caller's time.
        if method == 0 && is_leaf {
            return Some(Vec::new());
        }
        let stamped = if frame.is_from_copy { vm.stamped(method, memory)? } else { method };
        return Some(vec![vm.interpreted(stamped, bytecode, memory)?]);
    }
    let [stamp, original_pc] = frame.words;
    let (pc, is_leaf) = original_pc.checked_sub(1).map_or((frame.pc, is_leaf), |pc| (pc, false));
    let is_certain = is_leaf || !frame.is_from_copy;
    let known = vm.known_site(pc, is_leaf).filter(|it| it.stamp == stamp && is_certain);
    // The probes may have walked it before they knew of the JVM.
    let site = known
        .or_else(|| vm.site(pc, is_leaf, memory))
        .filter(|it| stamp == 0 || stamp == it.stamp)?;
    // By the time that a copy is walked, other code may lie at a return address. It will hardly have a call there.
    (is_certain || site.is_described || is_first).then_some(())?;
    let releasing =
        (is_release && site.frames.len() == 1).then(|| vm.releasing(pc, memory)).flatten();
    let releasing = releasing.filter(|it| it[0].name == site.frames[0].name);
    releasing.or_else(|| Some(site.frames.clone())).filter(|it| !it.is_empty())
}

/// The frames' locations, leaf first. A Java frame that cannot be named stays generated code.
pub fn named(
    vm: &Arc<Vm>,
    frames: &[RawFrame],
    process: &ProcessMemory,
    code: &mut Code,
) -> Vec<Location> {
    let is_java = |vm: &Vm, frame: &RawFrame| vm.layout.has_code_at(frame.pc);
    let identity = frames.iter().flat_map(|it| [it.pc, it.words[0], it.words[1]]).fold(0, mix);
    let (own_vm, own_frames) = (vm.clone(), frames.to_vec());
    let mut natives = frames.iter().take_while(|it| !is_java(vm, it));
    let is_release = natives.any(|it| is_monitor_release(code.modules.native(it.location).symbol));
    let name_all = move |memory: &Memory<'_>| {
        let mut is_first = true;
        let name = |(at, frame)| {
            let methods = is_java(&own_vm, frame).then(|| {
                methods(&own_vm, frame, [at == 0, is_first, is_release && is_first], memory)
            })??;
            // The innermost method may have called a stub.
            is_first &= methods.iter().all(|it| it.file.is_none());
            Some(methods)
        };
        Vec::from_iter(own_frames.iter().enumerate().map(name))
    };
    // A walk that is short of something will be done again.
    let is_due = frames.iter().any(|it| is_java(vm, it)) && !process.is_lacking();
    let mut names = is_due
        .then(|| process.answer([identity, 0], name_all))
        .flatten()
        .unwrap_or_default()
        .into_iter();
    let mut locations = Vec::new();
    for frame in frames {
        let Some(methods) = names.next().flatten() else {
            locations.push(frame.location);
            continue;
        };
        let kind = |at| if at == 0 { FrameKind::User } else { FrameKind::Inlined };
        locations
            .extend(methods.into_iter().enumerate().rev().map(|(at, it)| code.name(it, kind(at))));
    }
    locations
}
