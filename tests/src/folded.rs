//! Reads folded text strictly, so that every test also checks the format.

use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub frames: Vec<String>,
    pub weight: f64,
}

#[derive(Clone, PartialEq)]
pub struct Folded(pub Vec<Line>);

impl Line {
    /// Whether these frames follow each other directly. `..` stands for any number of others, and a
    /// `*` at either end of a name for any text.
    pub fn has(&self, pattern: &str) -> bool {
        let mut rest = &self.frames[..];
        pattern.split(";..;").all(|run| {
            let run: Vec<&str> = run.split(';').collect();
            let fits = |frames: &[String]| {
                frames.iter().zip(&run).all(|(frame, name)| matches(name, frame))
            };
            rest.windows(run.len())
                .position(fits)
                .map(|at| rest = &rest[at + run.len()..])
                .is_some()
        })
    }

    /// Whether the stack starts where the process did.
    pub fn reaches_entry(&self) -> bool {
        self.frames[1] == "_start"
    }
}

fn matches(pattern: &str, frame: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => frame.contains(pattern.trim_matches('*')),
        (Some(end), None) => frame.ends_with(end),
        (None, Some(start)) => frame.starts_with(start),
        (None, None) => frame == pattern,
    }
}

impl Folded {
    pub fn parse(text: &str) -> Self {
        assert!(text.is_empty() || text.ends_with('\n'), "the last line is cut short");
        let split =
            |line| str::rsplit_once(line, ' ').unwrap_or_else(|| panic!("no weight: {line}"));
        let lines: Vec<(&str, &str)> = text.lines().map(split).collect();
        assert!(lines.is_sorted_by(|a, b| a.0 < b.0), "lines are not sorted and merged");
        let parse = |(stack, weight): (&str, &str)| {
            let frames: Vec<String> = stack.split(';').map(Into::into).collect();
            assert!(frames.len() > 1 && frames.iter().all(|frame| !frame.is_empty()), "{stack}");
            let labelled = stack.split(";--;").next().unwrap().ends_with(']');
            assert!(labelled && !stack.contains(char::is_control), "{stack}");
            assert!(!stack.contains("bpf_trace") && !stack.contains("@GLIBC"), "{stack}");
            Line {
                frames,
                weight: weight.parse::<u64>().unwrap_or_else(|_| panic!("{stack} {weight}")) as f64,
            }
        };
        Self(lines.into_iter().map(parse).collect())
    }

    pub fn select(&self, keep: impl Fn(&Line) -> bool) -> Self {
        Self(self.0.iter().filter(|line| keep(line)).cloned().collect())
    }

    /// See [`Line::has`].
    pub fn with(&self, pattern: &str) -> Self {
        self.select(|line| line.has(pattern))
    }

    /// The lines whose stacks are marked as cut short or lost.
    pub fn broken(&self) -> Self {
        self.select(|line| line.has("[truncated]") || line.has("[lost]"))
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|line| line.weight).sum()
    }

    /// The weight under `pattern`, which must occur.
    #[track_caller]
    pub fn under(&self, pattern: &str) -> f64 {
        let total = self.with(pattern).total();
        assert!(total > 0.0, "nothing under {pattern} in:\n{self:?}");
        total
    }

    /// The time off the CPU under `stack`, in the system call of a nap. Each kernel has such a function.
    #[track_caller]
    pub fn napping(&self, stack: &str) -> f64 {
        self.select(|line| !line.has("[on-cpu]")).under(&format!("{stack};..;*nanosleep_[k]"))
    }

    #[track_caller]
    pub fn assert_none(&self, pattern: &str) {
        let found = self.with(pattern);
        assert!(found.0.is_empty(), "expected nothing under {pattern}:\n{found:?}");
    }

    /// The first frames.
    pub fn roots(&self) -> BTreeSet<&str> {
        self.0.iter().map(|line| line.frames[0].as_str()).collect()
    }
}

/// The heaviest lines.
impl fmt::Debug for Folded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<&Line> = self.0.iter().collect();
        lines.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        lines.iter().take(12).try_for_each(|line| {
            let text = line.frames.join(";");
            // The start of a long stack says least.
            let end = &text[text.ceil_char_boundary(text.len().saturating_sub(1200))..];
            writeln!(f, "{}{end} {}", if end == text { "" } else { "..." }, line.weight)
        })
    }
}
