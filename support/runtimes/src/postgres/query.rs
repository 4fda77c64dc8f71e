//! Takes the literals out of a statement, so that its runs group together and its data stays out
//! of reports. Comments go too, since they often carry data.

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

/// What follows the quoted text that `text` starts with. Nothing, if that was cut short.
fn after_quoted(text: &str, backslashes: bool) -> &str {
    let mut chars = text.chars();
    let quote = chars.next();
    while let Some(c) = chars.next() {
        let doubled = Some(c) == quote && chars.clone().next() == quote;
        if doubled || backslashes && c == '\\' {
            chars.next();
        } else if Some(c) == quote {
            break;
        }
    }
    chars.as_str()
}

/// Backslashes escape here too if the string continues an `E` one, or `standard_conforming_strings`
/// is off. Where that would move its end, nothing after it is safe to show.
fn after_plain_string(text: &str) -> &str {
    let rest = after_quoted(text, false);
    if rest.len() == after_quoted(text, true).len() { rest } else { "" }
}

/// Block comments nest.
fn after_comment(mut text: &str) -> &str {
    let mut depth = 0;
    while let Some(first) = text.chars().next() {
        let step = i32::from(text.starts_with("/*")) - i32::from(text.starts_with("*/"));
        text = &text[if step == 0 { first.len_utf8() } else { 2 }..];
        depth += step;
        if depth == 0 {
            break;
        }
    }
    text
}

fn after_dollar_quoted(text: &str) -> Option<&str> {
    let (tag, body) = text.strip_prefix('$')?.split_once('$')?;
    let is_tag = tag.chars().all(is_word) && !tag.starts_with(|c: char| c.is_ascii_digit());
    is_tag.then(|| body.split_once(&format!("${tag}$")).map_or("", |(_, rest)| rest))
}

fn after_number(text: &str) -> Option<&str> {
    text.strip_prefix('.').unwrap_or(text).strip_prefix(|c: char| c.is_ascii_digit())?;
    let rest =
        text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_'));
    let number = &text[..text.len() - rest.len()];
    let exponent = rest
        .strip_prefix(['+', '-'])
        .filter(|_| number.ends_with(['e', 'E']) && !number.contains(['x', 'X']));
    Some(exponent.map_or(rest, |digits| digits.trim_start_matches(|c: char| c.is_ascii_digit())))
}

/// What follows the literal that `text` starts with, if it does. `before` is the statement so far.
fn after_literal<'a>(text: &'a str, before: &str) -> Option<&'a str> {
    let takes_sign =
        before.trim_end().ends_with(['+', '-', '*', '/', '=', '<', '>', '(', '[', ',']);
    let unsigned = text.strip_prefix('-').filter(|_| takes_sign).unwrap_or(text);
    let prefixed = |prefixes: &[&str]| {
        prefixes
            .iter()
            .find_map(|prefix| text.strip_prefix(prefix).filter(|rest| rest.starts_with('\'')))
    };
    if let Some(quoted) = prefixed(&["E", "e"]) {
        return Some(after_quoted(quoted, true));
    }
    let quoted = prefixed(&["", "B", "b", "X", "x", "N", "n", "U&", "u&"]);
    quoted
        .map(after_plain_string)
        .or_else(|| after_dollar_quoted(text))
        .or_else(|| after_number(unsigned))
}

/// On one line, with `?` for each literal.
pub fn without_literals(statement: &str) -> String {
    let (mut rest, mut plain) = (statement, String::new());
    while let Some(first) = rest.chars().next() {
        let gap = match first {
            _ if rest.starts_with("--") => {
                Some(rest.trim_start_matches(|c| !matches!(c, '\n' | '\r')))
            }
            _ if rest.starts_with("/*") => Some(after_comment(rest)),
            _ => first.is_whitespace().then(|| rest.trim_start()),
        };
        rest = if let Some(after) = gap {
            plain.extend((!plain.ends_with(' ')).then_some(' '));
            after
        } else if let Some(after) = after_literal(rest, &plain) {
            plain.push('?');
            after
        } else {
            let after = match first {
                '"' => after_quoted(rest, false),
                _ if is_word(first) => rest.trim_start_matches(is_word),
                _ => &rest[first.len_utf8()..],
            };
            plain.push_str(&rest[..rest.len() - after.len()]);
            after
        };
    }
    plain.trim_matches([' ', ';']).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_literal_survives() {
        for (statement, plain) in [
            ("UPDATE t1 SET a = a + -12 WHERE b=3;", "UPDATE t1 SET a = a + ? WHERE b=?"),
            ("select a-1, 1.5e-3, .5, 0x1F, 1_000, $1, $2", "select a-?, ?, ?, ?, ?, $1, $2"),
            (r"select 'it''s', E'a\'b', 'c\d', x'1f', U&'d'", "select ?, ?, ?, ?, ?"),
            (r"set b='it\'s secret' where a='x'", "set b=?"),
            ("set b=E'x'\n'it\\'s secret' where a=1", "set b=? ?"),
            ("do $$ it's $$, $a$ $$ 7 $a$ a$b$", "do ?, ? a$b$"),
            ("select \"col 'x' 1\", date'2020-01-01'", "select \"col 'x' 1\", date?"),
            ("/* user 'é' /* 7 */ x */ select -- 8\n\t naïve1", "select naïve1"),
            ("insert 'cut sho", "insert ?"),
            ("do $x$ cut", "do ?"),
            ("select /* cut", "select"),
        ] {
            assert_eq!(super::without_literals(statement), plain);
        }
    }
}
