//! What stacks are made of.

use crate::ModuleId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: String,
    pub build_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    User,
    /// Inlined into the frame before it.
    Inlined,
    /// A user frame whose name is `module+0xoffset`.
    Unnamed,
    Kernel,
    /// Not a function: see [`Marker`].
    Marker,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: String,
    pub kind: FrameKind,
    pub module: Option<ModuleId>,
    /// The instruction's position in the module's file.
    pub offset: Option<u64>,
    /// Of an unnamed frame: that position in memory, from the module's first byte. A debug file knows no other.
    pub address: Option<u64>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Frame {
    pub fn new(name: impl Into<String>, kind: FrameKind) -> Self {
        Self {
            name: name.into(),
            kind,
            module: None,
            offset: None,
            address: None,
            file: None,
            line: None,
        }
    }
}

/// A frame that stands for frames that are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    Truncated,
    Lost,
    Unsampled,
    /// An imported record has no frames, and nothing else to stand under.
    NoStack,
    /// The callers of rare stacks, which were given up to save memory.
    Merged,
}

impl Marker {
    pub const ALL: [Self; 5] =
        [Self::Truncated, Self::Lost, Self::Unsampled, Self::NoStack, Self::Merged];

    pub fn name(self) -> &'static str {
        match self {
            Self::Truncated => "[truncated]",
            Self::Lost => "[lost]",
            Self::Unsampled => "[unsampled]",
            Self::NoStack => "[no stack]",
            Self::Merged => "[merged]",
        }
    }
}
