//! Puts a thread's Python calls in their places among its native frames, and folds the interpreter's frames away.

use super::Interpreter;

/// A frame larger than this lies between two stacks.
const LARGEST_FRAME: u64 = 1 << 20;
/// The interpreter's functions that tell what no Python frame does: collecting garbage, and waiting for work.
const TELLING: [&str; 4] =
    ["gc_collect", "_PyGC_Collect", "collect_with_callback", "_queue_SimpleQueue_get"];

/// What the merge needs to know of a native frame.
#[derive(Clone, Copy, Default)]
pub struct Native<'a> {
    pub pc: u64,
    /// Zero if it is not known.
    pub sp: u64,
    /// The name of its file, if the interpreter is in that.
    pub interpreter: Option<&'a str>,
    pub symbol: &'a [u8],
    /// It lies in no file.
    pub is_generated: bool,
}

/// A position among the native frames or among the calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merged {
    Native(usize),
    Python(usize),
}

/// Other files that have the interpreter in them have a program's own code too.
fn is_only_interpreter(file_name: &str) -> bool {
    file_name.contains("python")
}

impl Native<'_> {
    fn is_folded(&self) -> bool {
        let starts = |start: &str| self.symbol.starts_with(start.as_bytes());
        let is_interpreters = |file| is_only_interpreter(file) || starts("Py") || starts("_Py");
        self.interpreter.is_some_and(is_interpreters) && !TELLING.into_iter().any(starts)
    }
}

/// For each call that a native frame has made, the position of that frame, if it is known.
fn callers(
    python: &Interpreter,
    natives: &[Native],
    anchors: &[u64],
    is_whole: bool,
) -> Vec<Option<usize>> {
    if python.layout.minor > 9 {
        let holds = |pair: &[Native], anchor: u64| {
            (pair[0].sp..pair[1].sp).contains(&anchor) && pair[1].sp - pair[0].sp < LARGEST_FRAME
        };
        return anchors
            .iter()
            .map(|&it| natives.windows(2).position(|pair| holds(pair, it)))
            .collect();
    }
    // Python 3.9 has no anchors, but one native frame for each call. The innermost may not have begun its call.
    let evaluators = (0..natives.len()).filter(|&at| python.evaluator.contains(&natives[at].pc));
    let unknown = std::iter::repeat(None);
    if !is_whole {
        return evaluators.map(Some).chain(unknown).take(anchors.len()).collect();
    }
    let mut callers = Vec::from_iter(evaluators.rev().map(Some).chain(unknown).take(anchors.len()));
    callers.reverse();
    callers
}

/// All lists are leaf first. `anchors` are those of the calls, and `is_whole` is about the native frames.
pub fn merge(
    python: &Interpreter,
    natives: &[Native],
    anchors: &[u64],
    is_whole: bool,
) -> Vec<Merged> {
    if anchors.is_empty() {
        return (0..natives.len()).map(Merged::Native).collect();
    }
    let callers = callers(python, natives, anchors, is_whole);
    // Calls without a place are the outermost ones.
    let root = natives.len().saturating_sub(1);
    let outermost =
        natives[..root].iter().rposition(|it| it.interpreter.is_some()).filter(|_| is_whole);
    let (mut merged, mut placed, mut was_caller) = (Vec::new(), 0, false);
    for (at, native) in natives.iter().enumerate() {
        let made = callers.iter().rposition(|&caller| caller == Some(at));
        let up_to = if Some(at) == outermost { anchors.len() } else { made.map_or(0, |it| it + 1) };
        merged.extend((placed..up_to).map(Merged::Python));
        placed = placed.max(up_to);
        // Under `python -X perf`, generated code with the function's name calls the evaluator.
        let is_folded = made.is_some() || native.is_folded() || was_caller && native.is_generated;
        merged.extend((!is_folded || is_whole && at == root).then_some(Merged::Native(at)));
        was_caller = made.is_some();
    }
    merged.extend((placed..anchors.len()).map(Merged::Python));
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::python::Layout;
    use crate::python::layout::PYTHON_3_9;

    /// In `natives`, `e` is the evaluator, `i` another frame of the interpreter, `g` its collector and `c` other code.
    /// Each takes 100 bytes. In the result the calls are digits.
    fn merged(minor: u32, natives: &str, anchors: &[u64], is_whole: bool) -> String {
        let python = Interpreter { layout: Layout { minor, ..PYTHON_3_9 }, evaluator: 1..2 };
        let native = |(at, letter): (u64, char)| Native {
            pc: (letter == 'e').into(),
            sp: 100 * at,
            interpreter: (letter != 'c').then_some("python3"),
            symbol: if letter == 'g' { b"gc_collect_main" } else { b"" },
            is_generated: false,
        };
        let frames = Vec::from_iter((1u64..).zip(natives.chars()).map(native));
        let shown = |it| match it {
            Merged::Native(at) => natives[at..=at].to_owned(),
            Merged::Python(at) => at.to_string(),
        };
        merge(&python, &frames, anchors, is_whole).into_iter().map(shown).collect()
    }

    #[test]
    fn calls_go_where_their_anchors_lie() {
        assert_eq!(merged(12, "cgiiciici", &[0, 450, 650], true), "cg01c2ci");
        assert_eq!(merged(12, "ciic", &[250, 9000], false), "c0c1");
        assert_eq!(merged(12, "ciici", &[250, 9000], true), "c01ci");
    }

    #[test]
    fn without_anchors_evaluators_are_counted() {
        assert_eq!(merged(9, "eiecieci", &[0, 0], true), "0c1ci");
        assert_eq!(merged(9, "ceice", &[0, 0, 0], false), "c0c12");
    }

    #[test]
    fn a_thread_without_calls_keeps_the_interpreters_frames() {
        assert_eq!(merged(12, "ciic", &[], true), "ciic");
    }
}
