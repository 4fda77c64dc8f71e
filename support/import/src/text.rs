//! Small pieces of text that several formats have.

use xprof_core::Nanos;

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let next = |sum: u64, byte: u8| {
        sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    };
    text.bytes().try_fold(0, next).filter(|_| !text.is_empty())?.try_into().ok()
}

pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().filter(|_| !text.starts_with('+'))
}

/// With `0x` before it.
pub fn address(text: &str) -> Option<u64> {
    hex(text.strip_prefix("0x")?)
}

/// `12.5`, or `12,5` as some locales print it.
pub fn seconds(text: &str) -> Option<Nanos> {
    let point = text.bytes().position(|byte| !byte.is_ascii_digit())?;
    let (whole, fraction) = (&text[..point], text[point..].strip_prefix(['.', ','])?);
    let missing = 9usize.checked_sub(fraction.len())?;
    let fraction = number::<u64>(fraction)? * 10u64.pow(missing as u32);
    Some(Nanos(number::<u64>(whole)?.saturating_mul(1_000_000_000)) + Nanos(fraction))
}

/// The first word, and the rest without the space before it.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let (word, rest) =
        text.split_at(text.bytes().position(|it| it.is_ascii_whitespace()).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// `name (inside)`, where both may have spaces and parentheses of their own.
pub fn parenthesised(text: &str) -> Option<(&str, &str)> {
    let body = text.strip_suffix(')')?;
    let mut depth = 1;
    let balanced = body.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    let opens = |&at: &usize| at == 0 || body[..at].ends_with([' ', '\t']);
    let at = balanced.filter(opens).or_else(|| Some(body.rfind(" (/")? + 1))?;
    Some((body[..at].trim_ascii_end(), &body[at + 1..]))
}

/// `name+0x12`, or `name+0x12/0x40` with the function's size, without the numbers.
pub fn without_offset(symbol: &str) -> (&str, Option<u64>) {
    let split = symbol.rsplit_once("+0x").and_then(|(name, numbers)| {
        Some((name, Some(hex(numbers.split_once("/0x").map_or(numbers, |parts| parts.0))?)))
    });
    split.unwrap_or((symbol, None))
}

/// Likewise, where the offset may also be bpftrace's decimal `name+18`.
pub fn bare_symbol(symbol: &str) -> &str {
    let decimal = symbol.rsplit_once('+').filter(|(_, offset)| is_digits(offset));
    decimal.map_or(without_offset(symbol).0, |(name, _)| name)
}

/// `12:34:56`, perhaps with a fraction.
pub fn is_time_of_day(word: &str) -> bool {
    let whole = word.split_once('.').map_or(word, |it| it.0);
    whole.len() == 8 && whole.split(':').all(|part| part.len() == 2 && is_digits(part))
}

/// A shell's prompt or a comment, which come along when text is copied from a terminal.
pub fn is_prompt(line: &str) -> bool {
    let line = line.trim_ascii_start();
    let line = match line.split_once(") ") {
        Some((environment, rest)) if environment.starts_with('(') => rest,
        _ => line,
    };
    let mut words = line.split_ascii_whitespace();
    let first = words.next().unwrap_or("");
    let is_sign = |word: &str| ["$", "#", "%", ">", "❯", "➜"].contains(&word);
    let ends_prompt = |word: &str| word.ends_with(['$', '#', '%']) || word.ends_with("~>");
    let is_shells =
        first.contains('@') || ["bash-", "-bash-", "sh-"].iter().any(|it| first.starts_with(it));
    let is_windows = (first == "PS" || first.contains(":\\")) && line.contains('>');
    is_sign(first)
        || !first.contains([';', '`'])
            && (is_windows
                || is_shells && [first].into_iter().chain(words).take(3).any(ends_prompt))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_are_told_from_data() {
        for prompt in [
            "$ profile -f 30",
            "# offcputime 5",
            "root@db:/srv# offcputime -f 5",
            "[me@db logs]$ head -n 20",
            "me@db ~ % cat x 1",
            "(venv) me@db:~$ py-spy -d 10",
            "PS C:\\Users\\me> type out.txt",
            "bash-5.2$ run 3",
        ] {
            assert!(is_prompt(prompt), "{prompt}");
        }
        for data in [
            "#_1;main 2",
            "a@b;operator> 3",
            "Vec<u8> 4",
            "Web Content 7",
            "scala.Foo$ 7",
            "app`Foo<int>::~Foo<int>",
        ] {
            assert!(!is_prompt(data), "{data}");
        }
    }

    #[test]
    fn parentheses_nest() {
        assert_eq!(
            parenthesised("f(int) (/a b/c (deleted))"),
            Some(("f(int)", "/a b/c (deleted)"))
        );
        assert_eq!(parenthesised("f (/odd)/c)"), Some(("f", "/odd)/c")));
        assert_eq!(parenthesised("f(int)"), None);
    }
}
