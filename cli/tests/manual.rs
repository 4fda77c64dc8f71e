//! The help, the man pages, the completions and the reference agree.

mod common;

use common::xprof;

const REFERENCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/usage.md");

fn printed(arguments: &[&str]) -> String {
    let (status, stdout, stderr) = xprof(arguments, b"");
    assert_eq!(status, 0, "{stderr}");
    stdout
}

fn commands() -> Vec<String> {
    let help = printed(&["--help"]);
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(Into::into).collect()
}

#[test]
fn each_option_is_in_the_page_the_completions_and_the_reference() {
    let reference = std::fs::read_to_string(REFERENCE).unwrap();
    let shells = ["bash", "zsh"].map(|shell| printed(&["completions", shell]));
    assert!(commands().len() > 10);
    for command in commands() {
        let (help, page) =
            (printed(&[&command, "--help"]), printed(&["man", &command]).replace("\\-", "-"));
        assert!(
            help.contains("\nExample") && page.contains(&format!("xprof {command}")),
            "{command}"
        );
        assert!(
            page.contains(".SH EXAMPLES") && reference.contains(&format!("`xprof {command}")),
            "{command}"
        );
        let options =
            help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        for option in options.filter_map(|line| {
            line.split([' ', ',', '.']).find(|word| word.starts_with("--") && *word != "--help")
        }) {
            for text in [&page, &reference].into_iter().chain(&shells) {
                assert!(text.contains(option), "{command} {option} is not in:\n{text:.200}");
            }
        }
    }
    assert_eq!(xprof(&["man", "nonsense"], b"").0, 2);
}
