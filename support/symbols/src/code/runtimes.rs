//! The runtimes that processes have mapped, and the frames that those name.

use std::path::PathBuf;
use std::sync::Arc;

use xprof_core::{Frame, FrameKind};
use xprof_runtimes::{Runtime, SourceFrame, may_have_instances};

use super::{Code, Location, Moment};

/// A file that has Python or a JVM in it, as a process has it mapped.
pub struct MappedRuntime {
    pub runtime: Arc<dyn Runtime>,
    /// How far above the addresses of its link.
    pub bias: u64,
    pub path: PathBuf,
}

impl Code {
    /// The runtime in the file that a process has at `address`, which is `location`.
    pub fn runtime_at(&self, address: u64, location: Location) -> Option<MappedRuntime> {
        let (module, loaded, offset) = self.modules.loaded_at(location)?;
        let runtime = loaded.image.runtime.as_ref().filter(|it| it.own_code().is_empty())?.clone();
        let bias = address.wrapping_sub(loaded.image.code_address_of(offset)?);
        Some(MappedRuntime { runtime, bias, path: module.path.clone() })
    }

    /// Looks in those of the process's files whose names suggest one. As `locate`, it has them read.
    pub fn runtime_of(&mut self, moment: Moment) -> Option<MappedRuntime> {
        let files = self.mappings.at(moment.pid, moment.time)?.files();
        let likely = files.filter(|it| {
            it.1.file_name().and_then(|it| it.to_str()).is_some_and(may_have_instances)
        });
        Vec::from_iter(likely.map(|it| it.0)).into_iter().find_map(|start| {
            let location = self.locate(moment, start);
            self.runtime_at(start, location)
        })
    }

    /// The location that stands for this frame.
    pub fn name(
        &mut self,
        SourceFrame { name, file, line }: SourceFrame,
        kind: FrameKind,
    ) -> Location {
        let frame =
            name.map_or(Frame::new("[unknown]", FrameKind::Unnamed), |it| Frame::new(it, kind));
        let frame = Frame { file, line, ..frame };
        Location::Named(self.frame_numbers.get(&frame).copied().unwrap_or_else(|| {
            let (number, frame) = (self.new_number(), Arc::new(frame));
            self.modules.named_frames.insert(number, frame.clone());
            self.frame_numbers.insert(frame, number);
            number
        }))
    }
}
