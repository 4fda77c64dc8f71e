//! What a runtime may ask of the file that it is looked for in.

use std::ops::Range;

/// Addresses are those of the link. A read that would pass the memory budget gives None.
pub trait Executable {
    fn has_section(&self, name: &str) -> bool;

    fn section(&self, name: &str) -> Option<Vec<u8>>;

    /// A section as words, with its pointers as they are once the file is loaded at its link's addresses.
    fn words(&self, section: &str) -> Option<Vec<u64>>;

    /// Up to `length` bytes: fewer if their segment ends.
    fn read(&self, address: u64, length: u64) -> Option<Vec<u8>>;

    /// The addresses of a symbol that it exports.
    fn extent(&self, name: &str) -> Option<Range<u64>>;

    fn export(&self, name: &str) -> Option<u64> {
        Some(self.extent(name)?.start)
    }

    /// Its first segment of code.
    fn code(&self) -> Option<Range<u64>>;
}
