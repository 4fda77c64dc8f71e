//! A profile with better names for some of its frames.

use std::collections::HashMap;

use xprof_core::{Frame, FrameId, Nanos, Profile, ProfileBuilder};

use crate::copier::Copier;

/// `named` gives a frame's replacement, and then the calls inlined into it.
pub fn renamed(profile: &Profile, named: &HashMap<FrameId, Vec<Frame>>) -> Profile {
    let mut builder = ProfileBuilder::default();
    let mut copier = Copier::new(profile, &mut builder);
    copier.rename_frames(named);
    copier.copy_all(1, Nanos::ZERO);
    builder.finish(profile.run.clone())
}
