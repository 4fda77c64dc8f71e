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

    /// By default, a guest's kernel keeps perf events from all who lack CAP_SYS_ADMIN.
    pub fn allow_perf_events() -> Option<Self> {
        crate::is_emulated().then(|| Self::change("/proc/sys/kernel/perf_event_paranoid", "2"))
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(self.0, &self.1).unwrap();
    }
}
