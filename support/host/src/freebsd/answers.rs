//! The meaning of sysctl's answers. Names are those of <sys/proc.h> and <sys/user.h>, and offsets
//! are of fields that the libc crate lacks.

use std::collections::HashMap;

use xprof_core::{State, Tid};

const SSLEEP: u8 = 3;
const SSTOP: u8 = 4;
const SWAIT: u8 = 6;
const SLOCK: u8 = 7;
const P_KPROC: u32 = 0x4;
const TDF_SINTR: u32 = 0x8;
const TDF_IDLETD: u32 = 0x20;

const KINFO_KSTACK_SIZE: usize = 1096;
const KKST_STATE: usize = 4;
const KKST_TRACE: std::ops::Range<usize> = 8..1032;
const KKST_STATE_STACKOK: u32 = 0;

const KF_FD: usize = 8;
const KF_FILE_FSID: usize = 288;
const KF_FILE_FILEID: usize = 304;
const KF_FD_TYPE_TEXT: i32 = -5;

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

/// The device and inode of the executable, from the start of the answer to KERN_PROC_FILEDESC.
pub fn executable_identity(mut answer: &[u8]) -> Option<(u64, u64)> {
    loop {
        let size = u32::from_ne_bytes(field(answer, 0)?);
        let (record, rest) = answer.split_at_checked(size as usize)?;
        if i32::from_ne_bytes(field(record, KF_FD)?) == KF_FD_TYPE_TEXT {
            let number = |offset| field(record, offset).map(u64::from_ne_bytes);
            return number(KF_FILE_FSID).zip(number(KF_FILE_FILEID));
        }
        answer = rest;
    }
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
