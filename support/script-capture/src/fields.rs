//! The words of a record.

use std::str::FromStr;

use xprof_core::Nanos;

use crate::Kind;

/// The rest of a line.
pub struct Fields<'a>(pub &'a str);

impl Fields<'_> {
    fn word(&mut self) -> &str {
        let text = self.0.trim_start();
        let word;
        (word, self.0) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        word
    }

    pub fn number<T: FromStr>(&mut self) -> Option<T> {
        self.word().parse().ok()
    }

    pub fn hex(&mut self) -> Option<u64> {
        u64::from_str_radix(self.word(), 16).ok()
    }

    /// Two numbers in one hexadecimal word, of which the second has `bits`.
    pub fn pair(&mut self, bits: u32) -> Option<(u64, u64)> {
        let both = self.hex()?;
        Some((both >> bits, both % (1 << bits)))
    }

    pub fn time(&mut self) -> Option<Nanos> {
        self.number().map(Nanos)
    }

    pub fn text(&mut self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(&bytes).into())
    }

    /// In quotes, with C's escapes. A zero byte ends them.
    pub fn bytes(&mut self) -> Option<Vec<u8>> {
        let mut rest = self.0.trim_start().strip_prefix('"')?;
        let mut bytes = Vec::new();
        loop {
            let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
            bytes.extend(plain.as_bytes());
            let Some(escape) = special.strip_prefix('\\') else {
                self.0 = &special[1..];
                let length = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
                bytes.truncate(length);
                return Some(bytes);
            };
            if let Some(length) =
                [('u', 4), ('U', 8)].iter().find(|it| escape.starts_with(it.0)).map(|it| it.1)
            {
                let code = u32::from_str_radix(escape.get(1..=length)?, 16).ok()?;
                bytes.extend(char::from_u32(code).unwrap_or('\u{fffd}').to_string().as_bytes());
                rest = &escape[1 + length..];
                continue;
            }
            let digits =
                escape.bytes().take(3).take_while(|byte| (b'0'..b'8').contains(byte)).count();
            let letter = escape.bytes().next().filter(u8::is_ascii)?;
            bytes.push(match b"abtnvfr".iter().position(|&known| known == letter) {
                Some(at) => 7 + at as u8,
                None if digits > 0 => u8::from_str_radix(&escape[..digits], 8).ok()?,
                None => letter,
            });
            rest = &escape[digits.max(1)..];
        }
    }

    pub fn kind(&mut self) -> Option<Kind> {
        Kind::numbered(self.number()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_anything() {
        let mut fields = Fields(r#" "a \"b\"\n#x\\\303\251\0" "\0" 7"#);
        assert_eq!(fields.text().unwrap(), "a \"b\"\n#x\\é");
        assert_eq!((fields.text().unwrap(), fields.number()), (String::new(), Some(7)));
        assert_eq!(Fields(r#""caf\u00E9\U0001F600!""#).text().unwrap(), "café😀!");
        for broken in ["\"\\u00é\"", "\"open", "\"\\", "\"\\é\"", "\"\\777\"", "bare"] {
            assert_eq!(Fields(broken).text(), None, "{broken}");
        }
    }
}
