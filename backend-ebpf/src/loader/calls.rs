//! The system calls that load and attach programs.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use aya_obj::generated::bpf_attach_type::*;
use aya_obj::generated::bpf_prog_type::*;
use aya_obj::generated::{bpf_cmd, perf_sw_ids};
use aya_obj::{Function, ProgramSection};

use super::kernel_types;
use crate::sys::{self, bpf, bpf_descriptor};

pub fn load_types(types: &[u8]) -> io::Result<OwnedFd> {
    // SAFETY: `types` outlives the call.
    unsafe {
        bpf_descriptor(bpf_cmd::BPF_BTF_LOAD, |attr| {
            attr.__bindgen_anon_7.btf = types.as_ptr() as u64;
            attr.__bindgen_anon_7.btf_size = types.len() as u32;
        })
    }
}

/// For a map of constants, whose one value has the size of `value`.
pub fn fill_and_freeze(map: BorrowedFd<'_>, value: &[u8]) -> io::Result<()> {
    let (first, fd) = (0u32, map.as_raw_fd() as u32);
    // SAFETY: the key and the value outlive the call, and the kernel only reads them.
    unsafe {
        bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, |attr| {
            attr.__bindgen_anon_2.map_fd = fd;
            attr.__bindgen_anon_2.key = &raw const first as u64;
            attr.__bindgen_anon_2.__bindgen_anon_1.value = value.as_ptr() as u64;
        })?;
        bpf(bpf_cmd::BPF_MAP_FREEZE, |attr| attr.__bindgen_anon_2.map_fd = fd).map(drop)
    }
}

/// The program's type, how it is attached, and the kernel's id for the place of that.
fn type_of(section: &ProgramSection, place: &str) -> io::Result<[u32; 3]> {
    let traced = |how, prefix: &str| {
        let id = kernel_types::get()?.ids.get(&format!("{prefix}{place}"));
        let id = id.ok_or_else(|| io::Error::other(format!("this kernel has no {place}")))?;
        Ok([BPF_PROG_TYPE_TRACING as u32, how as u32, *id])
    };
    match section {
        ProgramSection::BtfTracePoint => traced(BPF_TRACE_RAW_TP, "btf_trace_"),
        ProgramSection::Iter { .. } => traced(BPF_TRACE_ITER, "bpf_iter_"),
        ProgramSection::FEntry { .. } => traced(BPF_TRACE_FENTRY, ""),
        ProgramSection::FExit { .. } => traced(BPF_TRACE_FEXIT, ""),
        ProgramSection::TracePoint => Ok([BPF_PROG_TYPE_TRACEPOINT as u32, 0, 0]),
        ProgramSection::PerfEvent => Ok([BPF_PROG_TYPE_PERF_EVENT as u32, 0, 0]),
        ProgramSection::UProbe { .. } | ProgramSection::URetProbe { .. } => {
            Ok([BPF_PROG_TYPE_KPROBE as u32, 0, 0])
        }
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// The verifier explains itself in `log`, unless that is empty.
pub fn load_program(
    section: &ProgramSection,
    place: &str,
    code: &Function,
    types: BorrowedFd<'_>,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let [kind, attachment, place] = type_of(section, place)?;
    let (functions, lines) = (code.func_info.func_info_bytes(), code.line_info.line_info_bytes());
    loop {
        // SAFETY: each buffer outlives the call, and goes with its own size.
        let loaded = unsafe {
            bpf_descriptor(bpf_cmd::BPF_PROG_LOAD, |attr| {
                let it = &mut attr.__bindgen_anon_3;
                let room = it.prog_name.len() - 1;
                it.prog_name[..room]
                    .iter_mut()
                    .zip(code.name.bytes())
                    .for_each(|(to, byte)| *to = byte as _);
                (it.prog_type, it.expected_attach_type, it.attach_btf_id) =
                    (kind, attachment, place);
                (it.insns, it.insn_cnt) =
                    (code.instructions.as_ptr() as u64, code.instructions.len() as u32);
                (it.license, it.prog_btf_fd) =
                    (c"Dual MIT/GPL".as_ptr() as u64, types.as_raw_fd() as u32);
                (it.func_info, it.func_info_cnt) =
                    (functions.as_ptr() as u64, code.func_info.len() as u32);
                (it.line_info, it.line_info_cnt) =
                    (lines.as_ptr() as u64, code.line_info.len() as u32);
                it.func_info_rec_size = code.func_info_rec_size as u32;
                it.line_info_rec_size = code.line_info_rec_size as u32;
                if !log.is_empty() {
                    (it.log_level, it.log_buf, it.log_size) =
                        (1, log.as_mut_ptr() as u64, log.len() as u32);
                }
            })
        };
        // A signal ends the verifier's work.
        if !loaded.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            return loaded;
        }
    }
}

/// Attaches a program to the tracepoint or function that it was loaded for, until the link is closed.
pub fn attach(program: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    // SAFETY: no memory is passed.
    unsafe {
        bpf_descriptor(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, |attr| {
            attr.raw_tracepoint.prog_fd = program.as_raw_fd() as u32;
        })
    }
}

/// Likewise to an instruction of `file` in every process, or to the return from the function that begins there.
pub fn attach_uprobe(
    program: BorrowedFd<'_>,
    (file, offset): (&File, u64),
    is_return: bool,
    cookie: u64,
) -> io::Result<OwnedFd> {
    let kind = fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?;
    let kind = kind.trim().parse().map_err(io::Error::other)?;
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let event = sys::perf_event(perf_sw_ids::PERF_COUNT_SW_DUMMY, sys::any_cpu()?, |attr| {
        (attr.type_, attr.config) = (kind, is_return.into());
        attr.__bindgen_anon_3.uprobe_path = path.as_ptr() as u64;
        attr.__bindgen_anon_4.probe_offset = offset;
    })?;
    // SAFETY: no memory is passed. The link keeps the event open.
    unsafe {
        bpf_descriptor(bpf_cmd::BPF_LINK_CREATE, |attr| {
            attr.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
            attr.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd() as u32;
            attr.link_create.attach_type = BPF_PERF_EVENT as u32;
            attr.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
        })
    }
}
