//! Frames and maps as bpftrace prints them.

use crate::common::{assert_in_order, notes_on, report_of};

fn print(values: &[(&str, u64)]) -> String {
    values
        .iter()
        .map(|(name, value)| format!("@[\n    {name}+12\n    main+9\n]: {value}\n"))
        .collect()
}

#[test]
fn a_map_that_is_never_cleared_counts_once() {
    let prints = [print(&[("a", 1), ("b", 10)]), print(&[("c", 2), ("a", 4), ("b", 35)])];
    for between in ["\n", "", "10:20:30\n"] {
        let text = prints.join(between);
        assert_eq!(report_of(&text, &[]), "main;a 4\nmain;b 35\nmain;c 2\n");
        assert_in_order(&notes_on(&text, &[]), &["its last value", "--event '@ added'"]);
        assert_eq!(report_of(&text, &["--event", "@ added"]), "main;a 5\nmain;b 45\nmain;c 2\n");
    }
}

#[test]
fn a_value_that_falls_shows_that_the_prints_add_up() {
    let text = [10, 7, 20].map(|value| print(&[("a", value)])).join("\n");
    assert_eq!(report_of(&text, &[]), "main;a 37\n");
    assert!(notes_on(&text, &[]).contains("cleared in between"));
}

#[test]
fn so_does_a_key_that_vanishes_unless_only_the_top_is_printed() {
    let first = print(&[("a", 100), ("b", 700)]);
    let cleared = format!("{first}\n{}", print(&[("c", 5), ("a", 170)]));
    assert_eq!(report_of(&cleared, &[]), "main;a 270\nmain;b 700\nmain;c 5\n");
    let top = format!("{first}\n{}", print(&[("c", 150), ("b", 800)]));
    assert_eq!(report_of(&top, &[]), "main;a 100\nmain;b 800\nmain;c 150\n");
}

#[test]
fn two_processes_with_one_stack_are_not_two_prints() {
    let text = print(&[("a", 10), ("a", 20), ("a", 30)]);
    for text in [text.replace('\n', "\n\n"), text] {
        assert_eq!(report_of(&text, &[]), "main;a 60\n");
    }
}

#[test]
fn so_it_is_with_histograms() {
    let entry = |count| format!("@us[\n    a+1\n]: \n[4, 8)    {count} |@@@   |\n\n");
    assert_eq!(report_of(&(entry(3) + &entry(5)), &[]), "a 8\n");
    assert_eq!(report_of(&(entry(3) + "\n" + &entry(5)), &[]), "a 5\n");
}

#[test]
fn places_in_the_source_are_no_part_of_a_name() {
    let text = "@[\n    [inlined] step@/src/a@2/app.c:2\n    work+40@app.c:9\n    memcpy@@GLIBC_2.14+3\n]: 5\n";
    assert_eq!(report_of(text, &[]), "memcpy;work;step 5\n");
    let text = "@[\n\t401132 step+0 (inlined)\n\t401132 work+40 (/srv/app)\n]: 5\n";
    assert_eq!(report_of(text, &[]), "work;step 5\n");
}
