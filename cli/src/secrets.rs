//! Masks what looks like a secret in a command line, which would otherwise reach every output.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

const MASK: &str = "***";
/// A name with one of these parts has a secret for its value.
const SECRET_NAME: &str = r"[\w.-]*(?:pass(?:word|wd|phrase)?s?|pwd|secrets?|tokens?|credentials?|auth|cookie|signature|(?:api|access|private|secret|license|\w[_.-])key)(?:[_.-][\w.-]*)?";
/// In a word of a shell or a connection string.
const VALUE: &str = r#"(?:'[^']*'?|"[^"]*"?|[^\s'"&;]+)"#;
/// Programs whose short options take a secret, which may follow at once or as the next word.
const SHORT_OPTIONS: [(&[&str], &str); 6] = [
    (&["sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "cqlsh"], "-p"),
    (&["redis-cli", "redis-benchmark", "valkey-cli"], "-a"),
    (&["sqlcmd", "ipmitool", "mosquitto_pub", "mosquitto_sub"], "-P"),
    (&["ldapsearch", "ldapadd", "ldapmodify"], "-w"),
    (&["curl"], "-u"),
    (&["curl"], "--user"),
];
/// For these `-p` alone asks for the password, and the next word is something else.
const JOINED_PASSWORD: [&str; 2] = ["mysql", "mariadb"];

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("a fixed pattern")
}

/// In each, the first group stays and the rest of the match is masked.
static WITHIN_WORD: LazyLock<[Regex; 8]> = LazyLock::new(|| {
    let programs = |(names, option): &(&[&str], &str)| {
        format!(r"(?:{})\s[^;|&]*?(?-i:{option})\s*", names.join("|"))
    };
    let short = Vec::from_iter(SHORT_OPTIONS.iter().map(programs)).join("|");
    [
        format!(r"^({SECRET_NAME}=)(?s:.+)"),
        format!(r"({SECRET_NAME}=){VALUE}"),
        format!(r"(\s--?{SECRET_NAME}\s+){VALUE}"),
        format!(r#"("{SECRET_NAME}"\s*:\s*){VALUE}"#),
        format!(r#"((?:authorization|{SECRET_NAME}):\s+)[^'"\n]+"#),
        r"((?:password|identified\s+by)\s+)'[^']*'?".into(),
        format!(r"(\b(?:{short})){VALUE}"),
        format!(r"(\b(?:{})\w*\s(?:[^;|&]*?\s)?(?-i:-p)){VALUE}", JOINED_PASSWORD.join("|")),
    ]
    .map(|pattern| regex(&pattern))
});

/// A URL's password, or its user if it has none, since that is then often a token.
fn without_credentials(word: &str) -> String {
    static URL: LazyLock<Regex> = LazyLock::new(|| regex(r"(://(?:[^/\s:@]*:)?)[^\s/]*@"));
    URL.replace_all(word, format!("${{1}}{MASK}@")).into()
}

fn within_word(word: &str) -> String {
    let mask =
        |word: String, pattern: &Regex| pattern.replace_all(&word, format!("${{1}}{MASK}")).into();
    WITHIN_WORD.iter().fold(without_credentials(word), mask)
}

pub fn masked(words: &[String]) -> Vec<String> {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| regex(&format!("^--?{SECRET_NAME}$")));
    // A program may come after `env`, `sudo` or the like.
    let (mut separate, mut joined, mut follows_option) = (Vec::new(), Vec::new(), false);
    let mask = |word: &String| {
        if std::mem::take(&mut follows_option) && !word.starts_with("--") {
            return MASK.into();
        }
        follows_option = OPTION.is_match(word) && !word.starts_with("--no-")
            || separate.contains(&word.as_str());
        let option =
            separate.iter().chain(&joined).find(|it| word.starts_with(**it) && word != *it);
        let option = option.filter(|it| it.len() == 2 || word[it.len()..].starts_with('='));
        let shown = option.map_or_else(|| within_word(word), |it| format!("{it}{MASK}"));
        let program = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        separate.extend(SHORT_OPTIONS.iter().filter(|it| it.0.contains(&&*program)).map(|it| it.1));
        joined.extend(JOINED_PASSWORD.iter().any(|it| program.starts_with(it)).then_some("-p"));
        shown
    };
    words.iter().map(mask).collect()
}

#[cfg(test)]
mod tests {
    /// Words are parted by `|`.
    fn masked(line: &str) -> String {
        super::masked(&Vec::from_iter(line.split('|').map(String::from))).join("|")
    }

    #[test]
    fn secrets_are_masked_wherever_they_stand() {
        for line in [
            "env|PGPASSWORD=§|MYSQL_PWD=§|AWS_SECRET_ACCESS_KEY=§|GITHUB_TOKEN=§|psql",
            "app|--password=§|--api-key|§|-Ddb.password=§|--port|5432",
            "psql|postgres://me:§@db/shop?password=§&sslmode=require|host=db password=§ user=me",
            "git|clone|https://§@example.org/a.git",
            "sudo|/usr/bin/mysql|-uroot|-p§|shop",
            "redis-cli|-a|§|get|a",
            "curl|-u|§|-H|Authorization: §|-d|{\"password\": §",
            "sh|-c|TOKEN2=1; export DB_PASS=§; app --token § && mysql -u a -p§; sshpass -p § ssh b",
        ] {
            assert_eq!(masked(&line.replace('§', "hunter2")), line.replace('§', "***"));
        }
        assert_eq!(masked("env|PASSWORD=two words; more"), "env|PASSWORD=***");
        assert_eq!(masked("app|amqp://me:p@ss@host"), "app|amqp://me:***@host");
        assert_eq!(
            masked("psql|-c|alter role a password 'b c'"),
            "psql|-c|alter role a password ***"
        );
    }

    #[test]
    fn other_words_stay() {
        for line in [
            "psql|-p|5432|--no-password|shop",
            "mysql|-p|shop",
            "git|log|--author=me|--|compass.c",
            "sort|--key=2|-u|a|/etc/passwd",
            "curl|--user-agent|x|http://example.org:80/a@b?monkey=1",
            "sh|-c|find / -name 'token*' -print; sleep 1",
        ] {
            assert_eq!(masked(line), line);
        }
    }
}
