//! A short title for a process, such as `cc1 parser.c`.
//!
//! Any word of a command line may be a secret. So a title takes only a word that is known to be something
//! else: a source file, a crate, a module or a subcommand.

const LONGEST: usize = 60;
const SOURCE_ENDINGS: [&str; 24] = [
    "c", "cc", "cpp", "cxx", "m", "s", "S", "f", "f90", "rs", "go", "java", "jar", "kt", "scala",
    "py", "rb", "pl", "php", "js", "mjs", "ts", "lua", "sh",
];
/// The start of a program's name, and its option whose value says what it works on.
const TELLING_OPTIONS: [(&str, &str); 4] =
    [("rustc", "--crate-name"), ("clippy", "--crate-name"), ("python", "-m"), ("compile", "-p")];
const SHELLS: [&str; 4] = ["sh", "dash", "bash", "zsh"];
/// Their first argument is data, and no subcommand.
const TAKE_TEXT: [&str; 7] = ["echo", "printf", "yes", "expr", "test", "grep", "mkpasswd"];
const SECRET_PARTS: [&str; 5] = ["pass", "secret", "token", "key", "auth"];
const WORDS_OF_OWN_TITLE: usize = 6;

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_plain(word: &str) -> bool {
    !word.starts_with('-') && word.chars().all(|it| it.is_alphanumeric() || "_-+./".contains(it))
}

/// What a server has written over its arguments, less what a backend of PostgreSQL is doing just now.
fn own_title(text: &str) -> String {
    let is_harmless =
        |word: &&str| !word.starts_with('-') && !word.contains(['=', '"']) && !word.contains("://");
    let mut words =
        Vec::from_iter(text.split_whitespace().take_while(is_harmless).take(WORDS_OF_OWN_TITLE));
    let client = words.iter().position(|word| *word == "[local]" || word.ends_with(')'));
    if let Some(at) = client.filter(|_| text.starts_with("postgres:")) {
        words.truncate(at + 1);
        words[at] = words[at].split('(').next().unwrap_or_default();
    }
    words.join(" ")
}

/// `words` begin with the program.
fn subject(program: &str, words: &[&str]) -> Option<String> {
    if let [_, "-c", command, ..] = words
        && SHELLS.contains(&program)
    {
        let words = Vec::from_iter(
            command.split_whitespace().take_while(|word| !word.contains([';', '|', '&'])),
        );
        let inner = file_name(words.first().filter(|word| is_plain(word))?);
        return Some(format!("-c {inner} {}", subject(inner, &words).unwrap_or_default()));
    }
    let pairs = || words.windows(2).map(|pair| (pair[0], pair[1])).filter(|pair| is_plain(pair.1));
    let is_telling =
        |before: &str| TELLING_OPTIONS.iter().any(|it| program.starts_with(it.0) && before == it.1);
    let is_source = |&(before, word): &(&str, &str)| {
        let is_value = before == "-o"
            || before.starts_with('-')
                && SECRET_PARTS.iter().any(|part| before.to_lowercase().contains(part));
        let ending = word.rsplit_once('.').map_or("", |parts| parts.1);
        let is_class = program == "java" && ending.starts_with(char::is_uppercase);
        !is_value && (is_class || SOURCE_ENDINGS.contains(&ending))
    };
    let is_command = |word: &&str| match program {
        "sleep" => is_plain(word),
        _ => is_plain(word) && word.chars().all(|it| it.is_ascii_lowercase() || it == '-'),
    };
    let told = pairs().find(|pair| is_telling(pair.0)).map(|pair| pair.1);
    let path = pairs().find(is_source).map(|pair| pair.1);
    // Cargo gives all build scripts one name, but their folders tell the packages.
    let told = match (told, path) {
        (Some(name), Some(path)) if name.starts_with("build_script_") => {
            Some(path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..]))
        }
        _ => told,
    };
    let command = || words.get(1).copied().filter(is_command);
    told.or(path.map(file_name))
        .or_else(command)
        .filter(|_| !TAKE_TEXT.contains(&program))
        .map(Into::into)
}

/// `command_line` has a zero after each word. The title is empty if it would be only the process's `name`.
pub fn title(name: &str, command_line: &[u8]) -> String {
    let text = String::from_utf8_lossy(command_line);
    let words = Vec::from_iter(text.split('\0').filter(|word| !word.is_empty()));
    let title = match words[..] {
        [own, ..] if own.split(' ').next().is_some_and(|first| first.ends_with(':')) => {
            own_title(own)
        }
        // A script has its own name, and its interpreter's command line.
        [_, script, ..] if file_name(script) == name => {
            subject(name, &words[1..]).map(|it| format!("{name} {it}")).unwrap_or_default()
        }
        _ => subject(name, &words).map(|it| format!("{name} {it}")).unwrap_or_default(),
    };
    title.trim_end().chars().take(LONGEST).collect()
}

#[cfg(test)]
mod tests {
    /// Words are parted by `|`.
    fn title(line: &str) -> String {
        let name = super::file_name(line.split(['|', ':']).next().unwrap());
        super::title(name, line.replace('|', "\0").as_bytes())
    }

    #[test]
    fn a_title_tells_what_the_process_works_on() {
        for (line, expected) in [
            ("/usr/lib/gcc/cc1|-quiet|-I|include|src/parser.c|-o|/tmp/cc1.s", "cc1 parser.c"),
            ("as|--64|-o|a.s|/tmp/b.s", "as b.s"),
            ("rustc|--crate-name|serde|--edition=2021|src/lib.rs", "rustc serde"),
            (
                "rustc|--crate-name|build_script_build|/src/libc-0.2.1/build.rs",
                "rustc libc-0.2.1/build.rs",
            ),
            ("python3|-m|http.server", "python3 http.server"),
            ("java|-Xmx1g|-cp|lib|com.shop.Main", "java com.shop.Main"),
            ("git|fetch|origin", "git fetch"),
            ("sh|-c|sleep 0.1", "sh -c sleep 0.1"),
            (
                "postgres: ann shop 10.0.0.7(4711) idle in transaction|",
                "postgres: ann shop 10.0.0.7",
            ),
            ("postgres: ann shop [local] UPDATE waiting", "postgres: ann shop [local]"),
            ("nginx: worker process", "nginx: worker process"),
            ("find|/", ""),
            ("", ""),
        ] {
            assert_eq!(title(line), expected);
        }
    }

    #[test]
    fn no_secret_gets_in() {
        for line in [
            "mysql|-phunter",
            "psql|postgres://me:hunter@db/a.c",
            "app|--password|hunter.py",
            "env|TOKEN=hunter.js|app",
            "echo|hunter",
            "redis-cli|auth|hunter",
            "sh|-c|PASS=hunter app",
            "sh|-c|echo hunter|cat",
            "worker: queue password=hunter",
        ] {
            assert!(!title(line).contains("hunter"), "{line}");
        }
    }
}
