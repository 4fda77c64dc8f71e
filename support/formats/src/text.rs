//! Names come from traced processes. Here they are made harmless for terminals, XML and folded text.

use xprof_core::{Frame, FrameKind};
use xprof_waits::python_frame;

pub const KERNEL_SUFFIX: &str = "_[k]";
const UNITS: [&str; 4] = ["ns", "µs", "ms", "s"];
/// A no-break space, which keeps a time on one line with its unit.
const GLUE: &str = "\u{a0}";

/// Besides control characters: those that break lines, reorder text, or are not allowed in XML.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

pub fn printable(text: &str) -> String {
    text.replace(is_unsafe, "?")
}

/// JSON in which the characters that serde_json leaves alone are escaped too.
pub fn json_line(value: &impl serde::Serialize) -> String {
    let escaped =
        |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    serde_json::to_string(value).unwrap_or_default().chars().map(escaped).collect::<String>() + "\n"
}

/// A name as one frame of a folded line.
pub fn frame(name: &str) -> String {
    if name.trim().is_empty() { "?".into() } else { printable(name).replace(';', ":") }
}

pub fn frame_name(of: &Frame) -> String {
    frame(&of.name) + if of.kind == FrameKind::Kernel { KERNEL_SUFFIX } else { "" }
}

/// A line's last frame. Readers take a number after a space there for a second weight.
pub fn last_frame(name: &str) -> String {
    let name = frame(name);
    match name.trim_end().rsplit_once(char::is_whitespace) {
        Some((rest, last)) if last.chars().all(|c| c.is_ascii_digit() || c == '.') => {
            format!("{rest}_{last}")
        }
        _ => name.trim_end().into(),
    }
}

/// A line's first frame. Readers trim a line, and take one that starts with `# ` for a comment.
pub fn root_frame(name: &str) -> String {
    let name = frame(name);
    let name = name.trim_start();
    name.strip_prefix("# ").map_or_else(|| name.into(), |rest| format!("#_{rest}"))
}

/// At most `width` characters.
pub fn shortened(text: &str, width: Option<usize>) -> String {
    match width {
        Some(width) if text.chars().count() > width => {
            text.chars().take(width.saturating_sub(1)).chain(['…']).collect()
        }
        _ => text.into(),
    }
}

/// A function's name for a sentence or a table. Python's loses its file. A long one loses its generic arguments, and then its start.
pub fn short_name(name: &str) -> String {
    const LONGEST: usize = 56;
    let name = frame(python_frame(name).map_or(name, |it| it.0));
    if name.chars().count() <= LONGEST {
        return name;
    }
    let (mut short, mut depth) = (String::new(), 0u32);
    for (at, c) in name.char_indices() {
        // A `<` at the start opens Rust's `<Type as Trait>`.
        let opens = c == '<' && at > 0 && !name[..at].ends_with("operator");
        let closes = c == '>' && depth > 0 && !name[..at].ends_with('-');
        if depth == 0 {
            short.push(c);
            short.extend(opens.then_some("…>"));
        }
        depth = depth + u32::from(opens) - u32::from(closes);
    }
    let end = ending(&short, Some(LONGEST));
    match end.find("::").filter(|_| end != short) {
        Some(at) => format!("…{}", &end[at..]),
        None => end,
    }
}

/// `text` after `start`, in lines of `width` columns. Those after the first begin with `indent`.
pub fn wrapped(start: &str, text: &str, indent: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width).initial_indent(start).subsequent_indent(indent);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    let is_unit = |word: &str| UNITS.contains(&word.trim_end_matches([',', '.', ':', ')']));
    let glued = |(at, word)| {
        [
            if at == 0 {
                ""
            } else if is_unit(word) {
                GLUE
            } else {
                " "
            },
            word,
        ]
    };
    let text = String::from_iter(text.split(' ').enumerate().flat_map(glued));
    textwrap::wrap(&text, options).iter().map(|line| line.trim_end().replace(GLUE, " ")).collect()
}

/// The last `width` characters at most.
pub fn ending(text: &str, width: Option<usize>) -> String {
    let backwards: String = text.chars().rev().collect();
    shortened(&backwards, width).chars().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_their_ends() {
        let many = "Argument, ".repeat(6);
        assert_eq!(short_name("take<[u8; 2]>"), "take<[u8: 2]>");
        assert_eq!(
            short_name(&format!("shop::Map<{many}fn() -> X<Y>>::find")),
            "shop::Map<…>::find"
        );
        assert_eq!(short_name(&format!("{}::Map::find", "a".repeat(99))), "…::Map::find");
    }

    #[test]
    fn a_time_is_not_parted_from_its_unit() {
        assert_eq!(wrapped("", "waited 1.5 ms, twice", " ", 11), ["waited", " 1.5 ms,", " twice"]);
    }

    #[test]
    fn a_name_stays_one_frame_of_plain_text() {
        assert_eq!(frame("take<[u8; 2]>"), "take<[u8: 2]>");
        assert_eq!(frame("a\nb\x1b[2J\u{9b}\u{202e}"), "a?b?[2J??");
        assert_eq!(frame(""), "?");
        assert_eq!(
            ["pool 2 ", "v 1.5", "a b", "7"].map(last_frame),
            ["pool_2", "v_1.5", "a b", "7"]
        );
        assert_eq!(root_frame(" # 1"), "#_1");
    }
}
