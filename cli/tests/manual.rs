//! The help, the man pages, the completions and the reference agree, and the manual's links lead somewhere.

mod common;

use std::path::Path;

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

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|it: char| !it.is_alphanumeric() && it != '-' && it != '_', "")
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = [root.join("docs"), root].into_iter().flat_map(|it| it.read_dir().unwrap());
    let pages =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension() == Some("md".as_ref()));
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|it| Some(it.split_once(')')?.0));
        for link in links.filter(|it| !it.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let mut headings = text.lines().filter(|it| it.starts_with('#')).map(anchor);
            count += 1;
            if !file.exists() || !heading.is_empty() && !headings.any(|it| it == heading) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(count > 100 && broken.is_empty(), "{broken:#?}");
}
