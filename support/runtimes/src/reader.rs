//! Reads a process's memory. Any address may be garbage, so a read gives None rather than a fault.

use crate::until_zero;

/// Reads up to a number of bytes of a process's memory, at an address.
pub type Memory<'a> = dyn Fn(u64, usize) -> Option<Vec<u8>> + 'a;

pub(crate) fn word(memory: &Memory<'_>, address: u64) -> Option<u64> {
    Struct::at(memory, address).word(0)
}

pub(crate) fn half_word(memory: &Memory<'_>, address: u64) -> Option<u32> {
    Struct::at(memory, address).int(0)
}

/// The fields of a struct, by their offsets.
#[derive(Clone, Copy)]
pub(crate) struct Struct<'a> {
    pub memory: &'a Memory<'a>,
    pub address: u64,
}

impl<'a> Struct<'a> {
    pub fn at(memory: &'a Memory<'a>, address: u64) -> Self {
        Self { memory, address }
    }

    /// What lies `bytes` further on.
    pub fn after(self, bytes: u64) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }

    /// Exactly `length` bytes.
    pub fn bytes(self, offset: u32, length: usize) -> Option<Vec<u8>> {
        let read = || (self.memory)(self.after(offset.into()).address, length);
        if length == 0 { Some(Vec::new()) } else { read().filter(|it| it.len() == length) }
    }

    fn array<const N: usize>(self, offset: u32) -> Option<[u8; N]> {
        self.bytes(offset, N)?.try_into().ok()
    }

    pub fn byte(self, offset: u32) -> Option<u8> {
        self.array(offset).map(u8::from_ne_bytes)
    }

    pub fn short(self, offset: u32) -> Option<u16> {
        self.array(offset).map(u16::from_ne_bytes)
    }

    pub fn int(self, offset: u32) -> Option<u32> {
        self.array(offset).map(u32::from_ne_bytes)
    }

    pub fn word(self, offset: u32) -> Option<u64> {
        self.array(offset).map(u64::from_ne_bytes)
    }

    /// What a field points to. None for a null pointer too.
    pub fn follow(self, offset: u32) -> Option<Self> {
        self.word(offset).filter(|&it| it != 0).map(|address| Self { address, ..self })
    }

    /// This struct and those that follow it in a linked list, up to `most`.
    pub fn list(self, next: u32, most: usize) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), move |it| it.follow(next)).take(most)
    }

    /// The C string that a field points to, up to `most` bytes.
    pub fn text(self, offset: u32, most: usize) -> Option<String> {
        let bytes = (self.memory)(self.follow(offset)?.address, most)?;
        Some(String::from_utf8_lossy(until_zero(&bytes)).into())
    }
}
