//! Questions to the kernel. Most are under `kern.proc`, and about the process `id`.

use std::ffi::{CStr, c_char, c_int};
use std::{io, ptr};

use libc::kinfo_proc;
use nix::errno::Errno;

const FIRST_ROOM: usize = 16 << 10;
const MOST_ROOM: usize = 256 << 20;

/// Up to `room` bytes of the answer, and whether that is all of it.
pub fn start(question: c_int, id: u32, room: usize) -> io::Result<(Vec<u8>, bool)> {
    // To the kernel, -1 would mean this process.
    let id = c_int::try_from(id).map_err(|_| io::Error::from_raw_os_error(libc::ESRCH))?;
    let name = [libc::CTL_KERN, libc::KERN_PROC, question, id];
    let (mut answer, mut length) = (vec![0u8; room], room);
    // SAFETY: the kernel reads `name`, and writes `length` and at most that many bytes of `answer`.
    let result = unsafe {
        let answer = answer.as_mut_ptr().cast();
        libc::sysctl(name.as_ptr(), name.len() as u32, answer, &mut length, ptr::null(), 0)
    };
    if result != 0 && Errno::last() != Errno::ENOMEM {
        return Err(io::Error::last_os_error());
    }
    answer.truncate(length);
    Ok((answer, result == 0))
}

/// Asking for the size first would not save the loop: processes come and go between the calls.
pub fn whole(question: c_int, id: u32) -> io::Result<Vec<u8>> {
    let mut room = FIRST_ROOM;
    while room <= MOST_ROOM {
        if let (answer, true) = start(question, id, room)? {
            return Ok(answer);
        }
        room *= 4;
    }
    Err(io::ErrorKind::OutOfMemory.into())
}

/// The answer to a question that lists processes or threads; none if it is refused.
pub fn processes(question: c_int, id: u32) -> Vec<kinfo_proc> {
    let answer = whole(question, id).unwrap_or_default();
    let read = |record: &[u8]| {
        // SAFETY: the record has the struct's size, and any bits suit its integers and pointers.
        unsafe { record.as_ptr().cast::<kinfo_proc>().read_unaligned() }
    };
    let records = answer.chunks_exact(size_of::<kinfo_proc>()).map(read);
    records.take_while(|record| record.ki_structsize as usize == size_of::<kinfo_proc>()).collect()
}

pub fn set_limit(id: u32, resource: c_int, limit: libc::rlimit) -> io::Result<()> {
    let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_RLIMIT, id as c_int, resource];
    let (new, size) = ((&raw const limit).cast(), size_of_val(&limit));
    // SAFETY: the kernel reads `name` and `limit`, and writes nothing.
    let result = unsafe {
        libc::sysctl(name.as_ptr(), name.len() as u32, ptr::null_mut(), ptr::null_mut(), new, size)
    };
    Ok(Errno::result(result).map(drop)?)
}

/// The string in a field of a record.
pub fn text(field: &[c_char]) -> Vec<u8> {
    field.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect()
}

pub fn number(name: &CStr) -> Option<c_int> {
    let (mut value, mut length): (c_int, _) = (0, size_of::<c_int>());
    // SAFETY: the name ends in a NUL, and the kernel writes at most `length` bytes of `value`.
    let result = unsafe {
        libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut length, ptr::null(), 0)
    };
    (result == 0).then_some(value)
}
