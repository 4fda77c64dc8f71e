//! Tells waits for I/O from other uninterruptible ones, where the scheduler's own flag is not known.

use crate::starts_with_any;

/// Most kernels leave the scheduler's own functions out of the stacks in /proc, so there the usual
/// callers of io_schedule have to stand for it.
const LINUX_LEAVES: [&str; 8] = [
    "iomap_dio_rw",
    "sync_dirty_buffer",
    "wait_on_buffer",
    "blk_mq_get_tag",
    "folio_wait_bit",
    "rq_qos_wait",
    "submit_bio_wait",
    "wait_on_page_bit",
];

/// The wait messages of FreeBSD's buffer cache, pagers, GEOM, NFS and ZFS.
const FREEBSD_MESSAGES: [&str; 22] = [
    "biord", "biowr", "bo_wwait", "getblk", "flswai", "wdrain", "physrd", "physwr", "rawrd",
    "vnread", "vnsrd", "swread", "swwrt", "gread", "gwrite", "gflush", "gdelete", "ggetattr",
    "gzone", "nfsreq", "zio->io_", "zcw->zcw",
];

/// `names` are the functions of a Linux kernel stack, leaf first.
pub fn is_in_stack(names: &[impl AsRef<str>]) -> bool {
    names.iter().any(|name| name.as_ref().starts_with("io_schedule"))
        || names.first().is_some_and(|leaf| starts_with_any(leaf.as_ref(), &LINUX_LEAVES))
}

/// FreeBSD has no state for I/O, but each wait has a message.
pub fn is_message(message: &str) -> bool {
    starts_with_any(message, &FREEBSD_MESSAGES)
}
