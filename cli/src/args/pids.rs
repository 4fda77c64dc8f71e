//! Lets `--pid` take the output of pgrep or pidof, quoted or not.

use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The numbers in a word that has nothing else but white space and commas.
fn numbers(word: &OsStr) -> Option<Vec<&str>> {
    let parts = word.to_str()?.split(|c: char| c == ',' || c.is_whitespace());
    let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
    let is_number = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
    (!parts.is_empty() && parts.iter().all(is_number)).then_some(parts)
}

/// The command line with the pids after each `--pid` as one word, with commas between them. clap cannot do that
/// itself, since other words may follow the last pid. A further word that names a file is no pid.
pub fn with_joined_pids(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let (mut words, mut joined) = (words.peekable(), Vec::new());
    while let Some(word) = words.next_if(|word| word != "--") {
        let attached = word.to_str().and_then(|it| it.strip_prefix("--pid=")).map(OsString::from);
        let first = match attached.filter(|it| numbers(it).is_some()) {
            None if word == "--pid" || word == "-p" => words.next_if(|it| numbers(it).is_some()),
            attached => attached,
        };
        let Some(first) = first else {
            joined.push(word);
            continue;
        };
        let is_pid = |it: &OsString| numbers(it).is_some() && !Path::new(it).is_file();
        let all =
            Vec::from_iter([first].into_iter().chain(std::iter::from_fn(|| words.next_if(is_pid))));
        let pids = Vec::from_iter(all.iter().filter_map(|it| numbers(it)).flatten());
        joined.push(format!("--pid={}", pids.join(",")).into());
    }
    joined.into_iter().chain(words).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pids_are_joined_however_they_come() {
        let joined = |words: &[&str]| with_joined_pids(words.iter().map(OsString::from));
        for words in [&["-p", "1\n2\n3\n"][..], &["--pid", "1", "2", "3"], &["--pid=1 2", "3"]] {
            assert_eq!(joined(&[words, &["unix"]].concat()), ["--pid=1,2,3", "unix"]);
        }
        for words in [&["--", "ps", "-p", "1", "2"][..], &["--pid", "", "-d", "1"], &["--pid", "x"]]
        {
            assert_eq!(joined(words), words);
        }
    }
}
