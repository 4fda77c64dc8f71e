//! Changes to a guest.

use std::fs;

/// Changes a file in /proc or /sys until it is dropped.
pub struct Setting(&'static str, String);

impl Setting {
    pub fn change(path: &'static str, value: &str) -> Self {
        assert!(crate::is_emulated(), "only a guest is ours to change");
        let before = fs::read_to_string(path).unwrap();
        fs::write(path, value).unwrap();
        Self(path, before)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(self.0, &self.1).unwrap();
    }
}
