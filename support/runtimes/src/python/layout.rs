//! Where the interpreter's structs keep what. It is the same on x86-64 and arm64, and throughout a minor version.

use crate::Executable;

const RUNTIME: &str = "_PyRuntime";
/// From 3.13 on, `_PyRuntime` begins with a table of offsets, and that with these bytes.
const COOKIE: &[u8] = b"xdebugpy";
const TABLE_BYTES: u64 = 512;
const FREE_THREADED: usize = 16;

/// The first three are addresses, and the rest from `next_interpreter` on are offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Of the pointer to the newest interpreter.
    pub interpreters: u64,
    /// Of the type of code objects.
    pub code_type: u64,
    /// Zero from 3.12 on, where each interpreter points to its own.
    pub gil: u64,
    pub minor: u32,
    pub next_interpreter: u32,
    pub first_thread: u32,
    pub interpreter_gil: u32,
    pub next_thread: u32,
    pub thread_interpreter: u32,
    pub thread_id: u32,
    /// Of the innermost frame: in the thread's state, or in 3.11 and 3.12 in its innermost cframe.
    pub thread_frame: u32,
    /// From 3.10 to 3.12, each native call of the evaluator has a *cframe* on the native stack.
    pub thread_cframe: u32,
    pub previous_cframe: u32,
    pub previous_frame: u32,
    pub frame_code: u32,
    pub frame_instruction: u32,
    /// Of the byte that tells a call from native code: `is_entry` in 3.11, and later `owner`.
    pub frame_mark: u32,
    /// From 3.11 on, the name has its class before it.
    pub code_name: u32,
    pub code_file: u32,
    pub code_lines: u32,
    pub code_first_line: u32,
    /// From 3.11 on, a frame points to its instruction, and those lie in the code object.
    pub code_instructions: u32,
    /// Of a string's characters, if they are ASCII and if not.
    pub ascii_text: u32,
    pub other_text: u32,
}

/// `interpreters` and `gil` count from `_PyRuntime`.
pub(super) const PYTHON_3_9: Layout = Layout {
    interpreters: 32,
    code_type: 0,
    gil: 352,
    minor: 9,
    next_interpreter: 0,
    first_thread: 8,
    interpreter_gil: 0,
    next_thread: 8,
    thread_interpreter: 16,
    thread_id: 176,
    thread_frame: 24,
    thread_cframe: 0,
    previous_cframe: 0,
    previous_frame: 24,
    frame_code: 32,
    frame_instruction: 104,
    frame_mark: 0,
    code_name: 112,
    code_file: 104,
    code_lines: 120,
    code_first_line: 40,
    code_instructions: 0,
    ascii_text: 48,
    other_text: 72,
};

const PYTHON_3_10: Layout = Layout {
    minor: 10,
    thread_cframe: 48,
    previous_cframe: 8,
    frame_instruction: 96,
    ..PYTHON_3_9
};

const PYTHON_3_11: Layout = Layout {
    interpreters: 40,
    gil: 360,
    minor: 11,
    first_thread: 16,
    thread_id: 152,
    thread_frame: 8,
    thread_cframe: 56,
    previous_cframe: 16,
    previous_frame: 48,
    frame_instruction: 56,
    frame_mark: 68,
    code_name: 128,
    code_file: 112,
    code_lines: 136,
    code_first_line: 72,
    code_instructions: 184,
    ..PYTHON_3_9
};

const PYTHON_3_12: Layout = Layout {
    gil: 0,
    minor: 12,
    first_thread: 72,
    interpreter_gil: 384,
    thread_id: 136,
    thread_frame: 0,
    previous_cframe: 8,
    previous_frame: 8,
    frame_code: 0,
    frame_mark: 70,
    code_first_line: 68,
    code_instructions: 192,
    ascii_text: 40,
    other_text: 56,
    ..PYTHON_3_11
};

struct Table(Vec<u8>);

impl Table {
    fn of(executable: &dyn Executable) -> Option<Self> {
        let bytes = executable.read(executable.export(RUNTIME)?, TABLE_BYTES)?;
        bytes.starts_with(COOKIE).then_some(Self(bytes))
    }

    fn entry(&self, at: usize) -> Option<u32> {
        u64::from_ne_bytes(*self.0.get(at..)?.first_chunk()?).try_into().ok()
    }

    /// The table has a part for each struct. These are where the parts for threads, frames and code begin, and
    /// where an interpreter's GIL is listed.
    fn layout(&self, minor: u32, [threads, frames, code, gil]: [usize; 4]) -> Option<Layout> {
        Some(Layout {
            minor,
            interpreters: self.entry(40)?.into(),
            next_interpreter: self.entry(64)?,
            first_thread: self.entry(72)?,
            interpreter_gil: self.entry(gil)?,
            next_thread: self.entry(threads + 16)?,
            thread_interpreter: self.entry(threads + 24)?,
            thread_frame: self.entry(threads + 32)?,
            thread_id: self.entry(threads + 40)?,
            previous_frame: self.entry(frames + 8)?,
            frame_code: self.entry(frames + 16)?,
            frame_instruction: self.entry(frames + 24)?,
            frame_mark: self.entry(frames + 40)?,
            code_file: self.entry(code + 8)?,
            code_name: self.entry(code + 24)?,
            code_lines: self.entry(code + 32)?,
            code_first_line: self.entry(code + 40)?,
            code_instructions: self.entry(code + 72)?,
            ..PYTHON_3_12
        })
    }
}

pub fn is_free_threaded(minor: u32, executable: &dyn Executable) -> bool {
    minor >= 13 && Table::of(executable).and_then(|it| it.entry(FREE_THREADED)) == Some(1)
}

impl Layout {
    /// By the addresses of the link.
    pub(super) fn of(minor: u32, executable: &dyn Executable) -> Option<Self> {
        let layout = match minor {
            9 => PYTHON_3_9,
            10 => PYTHON_3_10,
            11 => PYTHON_3_11,
            12 => PYTHON_3_12,
            13 => Table::of(executable)?.layout(minor, [152, 224, 272, 112])?,
            14 => Table::of(executable)?.layout(minor, [176, 248, 312, 120])?,
            _ => return None,
        };
        let code_type = executable.export("PyCode_Type")?;
        Some(Self { code_type, ..layout.moved(executable.export(RUNTIME)?) })
    }

    pub(super) fn moved(self, by: u64) -> Self {
        let [interpreters, code_type, gil] = [self.interpreters, self.code_type, self.gil]
            .map(|address| if address == 0 { 0 } else { address.wrapping_add(by) });
        Self { interpreters, code_type, gil, ..self }
    }
}
