//! Text as a string of C, D or SystemTap. A user's text reaches a script only so, or after a check
//! that it needs no escapes.

/// Whatever could end the string, a comment or the line becomes an escape.
pub fn string(text: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' => "\\\"".into(),
        b'\n' => "\\n".into(),
        _ if byte.is_ascii_alphanumeric() || b" #%,-.:[]_{}".contains(&byte) => {
            char::from(byte).into()
        }
        _ => format!("\\{byte:03o}"),
    };
    // These two end a block of C in SystemTap, even within a string.
    format!("\"{}\"", text.iter().map(escape).collect::<String>().replace("%}", "%\\175"))
}

/// A format with which printf prints `text`.
pub fn format(text: &str) -> String {
    string(text.replace('%', "%%").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_leaves_the_string() {
        assert_eq!(string(b"a\\\"/ {x}\n*/$1\xe97"), r#""a\134\"\057 {x}\n\052\057\0441\3517""#);
        assert_eq!(string(b"{%}"), r#""{%\175""#);
        assert_eq!(format("5%s\n"), r#""5%%s\n""#);
    }
}
