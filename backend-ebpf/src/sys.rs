//! The system calls that aya does not offer.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use aya_obj::generated::{
    bpf_attach_type, bpf_attr, bpf_cmd, perf_event_attr, perf_sw_ids, perf_type_id,
};
use bytemuck::Pod;

pub const PAGE_BYTES: usize = 4096;
/// In place of a perf event's thread or CPU.
const EVERY: i32 = -1;

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
/// What `fill` puts in the arguments must point at live buffers of the sizes that `command` takes.
pub unsafe fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<libc::c_long> {
    // SAFETY: all zeros is a valid bpf_attr, and the caller answers for the rest.
    unsafe {
        let mut attr: bpf_attr = std::mem::zeroed();
        fill(&mut attr);
        checked(libc::syscall(libc::SYS_bpf, command as u32, &mut attr, size_of::<bpf_attr>()))
    }
}

/// # Safety
/// As for [`bpf`], and `command` must give a new descriptor.
pub unsafe fn bpf_descriptor(
    command: bpf_cmd,
    fill: impl FnOnce(&mut bpf_attr),
) -> io::Result<OwnedFd> {
    // SAFETY: the caller answers for both.
    unsafe { bpf(command, fill).map(|fd| OwnedFd::from_raw_fd(fd as i32)) }
}

/// Memory shared with the kernel, which may change it at any time.
pub struct Shared {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: the mapping belongs to no thread, and is reached only through atomics.
unsafe impl Send for Shared {}

impl Shared {
    pub fn map(fd: BorrowedFd<'_>, length: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks an unused place for the mapping.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, fd.as_raw_fd(), 0)
        };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        Ok(Self { start: start.ok_or_else(io::Error::last_os_error)?, length })
    }

    fn place<T>(&self, offset: usize) -> *mut T {
        assert!(offset.is_multiple_of(size_of::<T>()) && offset + size_of::<T>() <= self.length);
        self.start.as_ptr().wrapping_add(offset).cast()
    }

    pub fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the place is aligned and inside the mapping, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.place(offset)) }
    }

    pub fn half_word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: as for `word`.
        unsafe { AtomicU32::from_ptr(self.place(offset)) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `map`, and no reference into it is left.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.length) };
    }
}

/// A BPF hash map. `K` and `V` are checked against its sizes when it is made.
pub struct Table<K, V> {
    map: aya::maps::MapData,
    types: std::marker::PhantomData<(K, V)>,
}

impl<K: Pod, V: Pod> Table<K, V> {
    pub fn new(map: aya::maps::MapData) -> io::Result<Self> {
        let info = map.info().map_err(io::Error::other)?;
        if [info.key_size(), info.value_size()] != [size_of::<K>() as u32, size_of::<V>() as u32] {
            return Err(io::Error::other("a map's sizes differ from those of its Rust types"));
        }
        Ok(Self { map, types: std::marker::PhantomData })
    }

    fn call(
        &self,
        command: bpf_cmd,
        fill: impl FnOnce(&mut bpf_attr, u32),
    ) -> (io::Result<()>, bpf_attr) {
        // SAFETY: all zeros is a valid bpf_attr.
        let mut attr: bpf_attr = unsafe { std::mem::zeroed() };
        fill(&mut attr, self.map.fd().as_fd().as_raw_fd() as u32);
        // SAFETY: each caller in this impl points `attr` at live buffers of the map's sizes.
        let result = unsafe {
            libc::syscall(libc::SYS_bpf, command as u32, &mut attr, size_of::<bpf_attr>())
        };
        (checked(result).map(drop), attr)
    }

    fn call_on(&self, command: bpf_cmd, flags: u32, key: &K, value: &mut V) -> io::Result<()> {
        let fill = |attr: &mut bpf_attr, fd| {
            attr.__bindgen_anon_2.map_fd = fd;
            attr.__bindgen_anon_2.flags = flags.into();
            attr.__bindgen_anon_2.key = std::ptr::from_ref(key) as u64;
            attr.__bindgen_anon_2.__bindgen_anon_1.value = std::ptr::from_mut(value) as u64;
        };
        self.call(command, fill).0
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut value = V::zeroed();
        self.call_on(bpf_cmd::BPF_MAP_LOOKUP_ELEM, 0, key, &mut value).ok().map(|()| value)
    }

    pub fn remove(&self, key: &K) -> Option<V> {
        let mut value = V::zeroed();
        self.call_on(bpf_cmd::BPF_MAP_LOOKUP_AND_DELETE_ELEM, 0, key, &mut value)
            .ok()
            .map(|()| value)
    }

    pub fn insert(&self, key: &K, mut value: V) -> io::Result<()> {
        self.call_on(bpf_cmd::BPF_MAP_UPDATE_ELEM, 0, key, &mut value)
    }

    /// It fails if the key is there.
    pub fn insert_new(&self, key: &K, mut value: V) -> io::Result<()> {
        const NOEXIST: u32 = 1;
        self.call_on(bpf_cmd::BPF_MAP_UPDATE_ELEM, NOEXIST, key, &mut value)
    }

    pub fn for_each(&self, mut visit: impl FnMut(&K, &V)) -> io::Result<()> {
        self.scan(|key, value| {
            visit(key, value);
            true
        })
    }

    /// Visits and then removes the entries whose keys are `wanted`. The probes must have done with those.
    pub fn drain(
        &self,
        mut wanted: impl FnMut(&K) -> bool,
        mut visit: impl FnMut(&K, &V),
    ) -> io::Result<()> {
        let mut keys = Vec::new();
        let scanned = self.for_each(|key, value| {
            if wanted(key) {
                visit(key, value);
                keys.push(*key);
            }
        });
        let (removed, _) = self.call(bpf_cmd::BPF_MAP_DELETE_BATCH, |attr, fd| {
            attr.batch.map_fd = fd;
            attr.batch.count = keys.len() as u32;
            attr.batch.keys = keys.as_ptr() as u64;
        });
        scanned.and(removed)
    }

    /// Visits every entry, until `visit` returns false. It reads whole buckets, so unlike key-by-key
    /// iteration it neither restarts nor skips while the probes add and delete entries.
    pub fn scan(&self, mut visit: impl FnMut(&K, &V) -> bool) -> io::Result<()> {
        const BATCH: usize = 256;
        let (mut keys, mut values) = (vec![K::zeroed(); BATCH], vec![V::zeroed(); BATCH]);
        let mut cursor = 0u64;
        loop {
            let (result, attr) = self.call(bpf_cmd::BPF_MAP_LOOKUP_BATCH, |attr, fd| {
                attr.batch.map_fd = fd;
                attr.batch.count = BATCH as u32;
                attr.batch.keys = keys.as_mut_ptr() as u64;
                attr.batch.values = values.as_mut_ptr() as u64;
                attr.batch.in_batch = &raw mut cursor as u64;
                attr.batch.out_batch = &raw mut cursor as u64;
            });
            let last = match result {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                result => result.is_err(),
            };
            // SAFETY: `batch` is the member that this command fills in.
            let count = unsafe { attr.batch.count } as usize;
            if !keys.iter().zip(&values).take(count).all(|(key, value)| visit(key, value)) || last {
                return Ok(());
            }
        }
    }
}

/// For an event whose program runs on all CPUs, whichever it is opened on.
pub fn any_cpu() -> io::Result<u32> {
    Ok(xprof_host::machine::online_cpus()?.first().copied().unwrap_or(0))
}

/// Opens a perf event on one CPU, for all processes. It is a software one unless `fill` says otherwise.
pub fn perf_event(
    id: perf_sw_ids,
    cpu: u32,
    fill: impl FnOnce(&mut perf_event_attr),
) -> io::Result<OwnedFd> {
    open_perf_event(id, EVERY, cpu as i32, fill)
}

/// Opens a software event for one thread, on all CPUs.
pub fn thread_event(id: perf_sw_ids, tid: u32, period: u64) -> io::Result<OwnedFd> {
    open_perf_event(id, tid as i32, EVERY, |attr| attr.__bindgen_anon_1.sample_period = period)
}

fn open_perf_event(
    id: perf_sw_ids,
    tid: i32,
    cpu: i32,
    fill: impl FnOnce(&mut perf_event_attr),
) -> io::Result<OwnedFd> {
    const NO_GROUP: i32 = -1;
    const CLOSE_ON_EXEC: libc::c_ulong = 8;
    // SAFETY: all zeros is a valid perf_event_attr.
    let mut attr: perf_event_attr = unsafe { std::mem::zeroed() };
    attr.size = size_of_val(&attr) as u32;
    attr.type_ = perf_type_id::PERF_TYPE_SOFTWARE as u32;
    attr.config = id as u64;
    fill(&mut attr);
    // SAFETY: `attr` outlives the call, and a successful one returns a descriptor that is ours.
    unsafe {
        let call = libc::SYS_perf_event_open;
        let fd = checked(libc::syscall(call, &attr, tid, cpu, NO_GROUP, CLOSE_ON_EXEC))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

pub fn start_iterator(program: BorrowedFd<'_>) -> io::Result<File> {
    // SAFETY: no memory is passed.
    unsafe {
        let link = bpf_descriptor(bpf_cmd::BPF_LINK_CREATE, |attr| {
            attr.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
            attr.link_create.attach_type = bpf_attach_type::BPF_TRACE_ITER as u32;
        })?;
        let fill = |attr: &mut bpf_attr| attr.iter_create.link_fd = link.as_raw_fd() as u32;
        bpf_descriptor(bpf_cmd::BPF_ITER_CREATE, fill).map(File::from)
    }
}

/// Mounts a file system nowhere: only the descriptor leads to it.
pub fn detached_mount(kind: &CStr) -> io::Result<OwnedFd> {
    const CLOSE_ON_EXEC: u32 = 1;
    const CREATE: u32 = 6;
    // SAFETY: `kind` is the only memory passed, and each descriptor that comes back is ours.
    unsafe {
        let owned = |result| checked(result).map(|fd| OwnedFd::from_raw_fd(fd as i32));
        let context = owned(libc::syscall(libc::SYS_fsopen, kind.as_ptr(), CLOSE_ON_EXEC))?;
        checked(libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), CREATE, 0usize, 0usize, 0))?;
        owned(libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOSE_ON_EXEC, 0))
    }
}

/// Runs `program` on each sample of `event`, until the event is closed.
pub fn attach_to_event(event: BorrowedFd<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
    const SET_BPF: libc::Ioctl = 0x4004_2408;
    // SAFETY: the argument is a number, not a pointer.
    checked(unsafe { libc::ioctl(event.as_raw_fd(), SET_BPF, program.as_raw_fd()) }.into())
        .map(drop)
}

/// A descriptor that becomes readable when the process has exited.
pub fn pidfd(pid: xprof_core::Pid) -> io::Result<OwnedFd> {
    // SAFETY: no memory is passed, and a successful call returns a descriptor that is ours.
    unsafe {
        checked(libc::syscall(libc::SYS_pidfd_open, pid.0, 0))
            .map(|fd| OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Returns true when one of `fds` is readable, and false when a signal comes or `timeout` has passed.
pub fn wait_for_input(fds: impl IntoIterator<Item = RawFd>, timeout: Duration) -> bool {
    let watch = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut fds: Vec<_> = fds.into_iter().map(watch).collect();
    let millis = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX);
    // SAFETY: the length is that of the vector.
    unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as libc::nfds_t, millis) > 0 }
}

/// Asks for a mapping as large as all that lies below the stack, for which there is no room.
pub fn map_in_vain() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let length = (&raw const flags as usize).saturating_sub(1 << 30);
    // SAFETY: the kernel would pick an unused place, which is then given back.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), length, libc::PROT_NONE, flags, -1, 0);
        if start != libc::MAP_FAILED {
            libc::munmap(start, length);
        }
    }
}

/// Returns once every probe that was running has ended.
pub fn wait_for_running_probes() {
    const GRACE_PERIOD: i32 = 1;
    // SAFETY: no memory is passed.
    if unsafe { libc::syscall(libc::SYS_membarrier, GRACE_PERIOD, 0, 0) } < 0 {
        // Kernels with nohz_full refuse that. A probe takes microseconds.
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Wakes a thread that waits for it in `wait_for_input`.
#[derive(Clone)]
pub struct Bell(Arc<File>);

impl Bell {
    pub fn new() -> io::Result<Self> {
        // SAFETY: no memory is passed, and a successful call returns a descriptor that is ours.
        unsafe {
            let fd = checked(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK).into())?;
            Ok(Self(Arc::new(File::from_raw_fd(fd as i32))))
        }
    }

    pub fn ring(&self) {
        // It fails only if it is ringing already.
        let _ = (&*self.0).write(&1u64.to_ne_bytes());
    }

    /// Returns when it has rung since the last call, a signal comes, or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) {
        if wait_for_input([self.0.as_raw_fd()], timeout) {
            let _ = (&*self.0).read(&mut [0; 8]);
        }
    }
}

impl AsRawFd for Bell {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
