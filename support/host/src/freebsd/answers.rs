//! The meaning of sysctl's answers. Names are those of <sys/proc.h> and <sys/user.h>, and offsets
//! are of fields that the libc crate lacks.

use std::collections::HashMap;

use xprof_core::{State, Tid};

use crate::process::CodeRegion;

const SSLEEP: u8 = 3;
const SSTOP: u8 = 4;
const SWAIT: u8 = 6;
const SLOCK: u8 = 7;
const P_KPROC: u32 = 0x4;
const TDF_SINTR: u32 = 0x8;
const TDF_IDLETD: u32 = 0x20;

pub const KINFO_KSTACK_SIZE: usize = 1096;
const KKST_STATE: usize = 4;
const KKST_TRACE: std::ops::Range<usize> = 8..1032;
const KKST_STATE_STACKOK: u32 = 0;

const KF_FD: usize = 8;
const KF_FILE_FSID: usize = 288;
const KF_FILE_FILEID: usize = 304;
const KF_FD_TYPE_TEXT: i32 = -5;

const KVE_TYPE: usize = 4;
const KVE_START: usize = 8;
const KVE_END: usize = 16;
const KVE_OFFSET: usize = 24;
const KVE_VN_FILEID: usize = 32;
const KVE_PROTECTION: usize = 56;
const KVE_VN_FSID: usize = 88;
const KVE_PATH: usize = 136;
const KVME_TYPE_PHYS: u32 = 5;
const KVME_PROT_EXEC: u32 = 4;

fn field<const N: usize>(record: &[u8], offset: usize) -> Option<[u8; N]> {
    record.get(offset..)?.first_chunk().copied()
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Why a thread waits, if it does, from its `ki_stat`, `ki_flag` and `ki_tdflags`.
pub fn waiting_state(stat: u8, process_flags: u32, thread_flags: u32) -> Option<State> {
    // The kernel's own processes take no signals, so even their idle sleeps are uninterruptible.
    let is_at_rest = thread_flags & TDF_SINTR != 0 || process_flags & P_KPROC != 0;
    match stat {
        _ if thread_flags & TDF_IDLETD != 0 => None,
        SSLEEP if is_at_rest => Some(State::Sleep),
        SSLEEP | SLOCK => Some(State::Blocked),
        SWAIT => Some(State::Sleep),
        SSTOP => Some(State::Stopped),
        _ => None,
    }
}

/// Each thread's functions, leaf first, from the answer to KERN_PROC_KSTACK.
pub fn kernel_stacks(answer: &[u8]) -> HashMap<Tid, Vec<String>> {
    let stack = |record: &[u8]| {
        let tid = Tid(u32::from_ne_bytes(field(record, 0)?));
        let is_valid = u32::from_ne_bytes(field(record, KKST_STATE)?) == KKST_STATE_STACKOK;
        let trace = String::from_utf8_lossy(until_nul(record.get(KKST_TRACE)?));
        is_valid.then(|| (tid, trace.lines().filter_map(function).collect()))
    };
    answer.chunks_exact(KINFO_KSTACK_SIZE).filter_map(stack).collect()
}

/// From `#0 0xADDRESS at NAME+0xOFFSET`. The last line may be cut short; `??` is no name.
fn function(line: &str) -> Option<String> {
    let (name, _offset) = line.split_once(" at ")?.1.rsplit_once('+')?;
    (name != "??").then(|| name.into())
}

/// The records of an answer in which each begins with its own size.
fn packed(mut answer: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let size = u32::from_ne_bytes(field(answer, 0)?);
        answer.split_off(..size as usize).filter(|record| !record.is_empty())
    })
}

/// The device and inode of the executable, from the start of the answer to KERN_PROC_FILEDESC.
pub fn executable_identity(answer: &[u8]) -> Option<(u64, u64)> {
    let is_text = |record: &&[u8]| field(record, KF_FD) == Some(KF_FD_TYPE_TEXT.to_ne_bytes());
    let record = packed(answer).find(is_text)?;
    let number = |offset| field(record, offset).map(u64::from_ne_bytes);
    number(KF_FILE_FSID).zip(number(KF_FILE_FILEID))
}

pub fn halves(device: u64) -> (u32, u32) {
    ((device >> 32) as u32, device as u32)
}

/// From the answer to KERN_PROC_VMMAP.
pub fn code_regions(answer: &[u8]) -> Vec<CodeRegion> {
    let region = |record: &[u8]| {
        let number = |offset| field(record, offset).map(u64::from_ne_bytes);
        let is_code = u32::from_ne_bytes(field(record, KVE_PROTECTION)?) & KVME_PROT_EXEC != 0;
        let is_vdso = u32::from_ne_bytes(field(record, KVE_TYPE)?) == KVME_TYPE_PHYS;
        is_code.then_some(CodeRegion {
            addresses: number(KVE_START)?..number(KVE_END)?,
            offset: number(KVE_OFFSET)?,
            path: if is_vdso { b"[vdso]" } else { until_nul(record.get(KVE_PATH..)?) }.into(),
            device: halves(number(KVE_VN_FSID)?),
            inode: number(KVE_VN_FILEID)?,
        })
    };
    packed(answer).filter_map(region).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(size: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
        let mut record = vec![0; size];
        for (offset, bytes) in fields {
            record[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        record
    }

    #[test]
    fn threads_wait_for_different_reasons() {
        const SRUN: u8 = 2;
        const SZOMB: u8 = 5;
        for (stat, process, thread, expected) in [
            (SSLEEP, 0, TDF_SINTR, Some(State::Sleep)),
            (SSLEEP, 0, 0, Some(State::Blocked)),
            (SSLEEP, P_KPROC, 0, Some(State::Sleep)),
            (SLOCK, P_KPROC, 0, Some(State::Blocked)),
            (SWAIT, P_KPROC, 0, Some(State::Sleep)),
            (SWAIT, P_KPROC, TDF_IDLETD, None),
            (SSTOP, 0, TDF_SINTR, Some(State::Stopped)),
            (SRUN, 0, 0, None),
            (SZOMB, 0, 0, None),
        ] {
            assert_eq!(waiting_state(stat, process, thread), expected, "{stat} {process} {thread}");
        }
    }

    #[test]
    fn a_stack_keeps_only_whole_names_of_a_valid_trace() {
        let trace = b"#0 0xffffffff80b1 at mi_switch+0xbc\n#1 0xffffffff80b2 at _sleep+0\n\
            #2 0xffffffff80b3 at ??+0\n#3 0xffffffff80b4 at kern_cl\0#9 0x1 at stale+0x1\n";
        let thread = |tid: u32, state: u32| {
            record(1096, &[(0, &tid.to_ne_bytes()), (4, &state.to_ne_bytes()), (8, trace)])
        };
        let stacks = kernel_stacks(&[thread(100_001, 2), thread(100_002, 0)].concat());
        assert_eq!(stacks, [(Tid(100_002), vec!["mi_switch".into(), "_sleep".into()])].into());
    }

    #[test]
    fn only_executable_memory_is_listed() {
        let entry = |protection: u32| {
            let numbers = [0x1000u64, 0x3000, 0x500, 7].map(u64::to_ne_bytes).concat();
            let (size, device) = (152u32.to_ne_bytes(), (1u64 << 32 | 2).to_ne_bytes());
            let protection = protection.to_ne_bytes();
            record(
                152,
                &[(0, &size), (8, &numbers), (56, &protection), (88, &device), (136, b"/a")],
            )
        };
        let (addresses, path) = (0x1000..0x3000, b"/a".into());
        let expected = CodeRegion { addresses, offset: 0x500, path, device: (1, 2), inode: 7 };
        assert_eq!(code_regions(&[entry(3), entry(5), entry(1)].concat()), [expected]);
    }

    #[test]
    fn the_executable_is_found_among_records_of_any_size() {
        let file = |size: u32, fd: i32, inode: u64| {
            let (length, fd) = (size.to_ne_bytes(), fd.to_ne_bytes());
            let (device, inode) = (u64::MAX.to_ne_bytes(), inode.to_ne_bytes());
            record(size as usize, &[(0, &length), (8, &fd), (288, &device), (304, &inode)])
        };
        let answer = [file(376, -4, 1), file(400, -5, 2)].concat();
        assert_eq!(executable_identity(&answer), Some((u64::MAX, 2)));
        assert_eq!(executable_identity(&answer[..700]), None);
        assert_eq!(executable_identity(&[0; 400]), None);
    }
}
