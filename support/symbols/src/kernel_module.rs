//! What a kernel module says of itself.

use std::collections::HashMap;

use crate::elf::{Elf, read_section};

/// The fields that modinfo(8) shows. None if it is no module.
pub fn kernel_module_info(bytes: &[u8]) -> Option<HashMap<String, String>> {
    let section = read_section(&Elf::parse(bytes).ok()?, ".modinfo")?;
    let text = String::from_utf8_lossy(&section.bytes);
    let fields = text.split('\0').filter_map(|field| field.split_once('='));
    Some(fields.map(|(name, value)| (name.into(), value.into())).collect())
}
