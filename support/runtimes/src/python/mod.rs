//! CPython 3.9 to 3.14. A thread's Python calls are a linked list of frames, apart from its native stack.

mod code;
mod layout;
mod lines;
mod merge;
mod threads;

use std::ops::Range;
use std::sync::Arc;

pub use code::Code;
pub use layout::Layout;
pub use merge::{Merged, Native, merge};
pub use threads::{Call, Interpreter};

use crate::{Executable, Instance, Memory, Runtime};

/// It runs all Python code, and every version exports it.
pub(crate) const MARK: &str = "_PyEval_EvalFrameDefault";
const FINAL_RELEASE: u64 = 0xf;

/// An executable or a library that has the interpreter in it.
pub(crate) struct Build {
    /// Such as `3.8`.
    version: String,
    layout: Option<Layout>,
    evaluator: Range<u64>,
}

/// The minor version, and whether it is a final release. Before 3.11 only what is exported tells.
fn version(executable: &dyn Executable) -> Option<(u32, bool)> {
    if let Some(address) = executable.export("Py_Version") {
        let number = u64::from_ne_bytes(*executable.read(address, 8)?.first_chunk()?);
        return Some(((number >> 16) as u8 as u32, number >> 4 & 0xf == FINAL_RELEASE));
    }
    let firsts = [(10, "Py_NewRef"), (9, "PyFrame_GetBack")];
    firsts.into_iter().find(|first| executable.export(first.1).is_some()).map(|it| (it.0, true))
}

impl Build {
    pub fn recognise(executable: &dyn Executable) -> Option<Self> {
        let evaluator = executable.extent(MARK)?;
        let (version, layout) = match version(executable) {
            None => ("3.8 or older".into(), None),
            Some((minor, false)) => (format!("3.{minor}, before its release"), None),
            Some((minor, true)) if layout::is_free_threaded(minor, executable) => {
                (format!("3.{minor}, free-threaded"), None)
            }
            Some((minor, true)) => (format!("3.{minor}"), Layout::of(minor, executable)),
        };
        Some(Self { version, layout, evaluator })
    }
}

impl Runtime for Build {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn has_instances(&self) -> bool {
        self.layout.is_some()
    }

    fn instance(&self, bias: u64, _memory: &Memory<'_>) -> Option<Instance> {
        let Range { start, end } = self.evaluator;
        let evaluator = start.wrapping_add(bias)..end.wrapping_add(bias);
        Some(Instance::Python(Arc::new(Interpreter {
            layout: self.layout?.moved(bias),
            evaluator,
        })))
    }

    fn shortcoming(&self) -> Option<String> {
        self.layout.is_none().then(|| {
            format!(
                "is Python {}, so its stacks have only native frames. xprof reads those of the usual builds of \
                 Python 3.9 to 3.14.",
                self.version
            )
        })
    }
}
