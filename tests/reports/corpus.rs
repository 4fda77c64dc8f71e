//! The test captures of FlameGraph and inferno, and examples from FreeBSD's manual, in the folder
//! that XPROF_CORPUS names. `NAME.expected` is what their own tools make of `NAME.txt`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use xprof_tests::{Sandbox, cases};

cases![Corpus: totals_and_depths_agree_with_the_published_results, the_other_totals_are_right];

/// The published results miss these files' last samples, which no blank line follows: their depths
/// and weights.
const MISSED: [(&str, usize, f64); 2] =
    [("dd-stacks-01", 3, 10_101_010.0), ("mirageos-stacks-01", 3, 1.0)];

fn corpus() -> PathBuf {
    std::env::var_os("XPROF_CORPUS").unwrap().into()
}

fn report(sandbox: &Sandbox, file: &Path) -> String {
    sandbox.xprof(&["report", file.to_str().unwrap()]).expect_status(0).stdout
}

/// Without xprof's label.
fn stacks(folded: &str) -> impl Iterator<Item = (Vec<&str>, f64)> {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap()).map(|(stack, weight)| {
        (stack.trim_end_matches(";[on-cpu]").split(';').collect(), weight.parse().unwrap())
    })
}

fn by_depth(folded: &str) -> BTreeMap<usize, f64> {
    let mut weights = BTreeMap::new();
    stacks(folded).for_each(|(frames, weight)| *weights.entry(frames.len()).or_default() += weight);
    weights
}

/// The places of the frames whose plain names no convention changes.
fn landmarks(folded: &str) -> Vec<(usize, &str)> {
    let names =
        ["main", "_start", "start_thread", "thread_start", "vfs_read", "_lwp_start", "sys_syscall"];
    let places = stacks(folded).flat_map(|(frames, _)| frames.into_iter().enumerate());
    let places =
        places.map(|(at, name)| (at, name.rsplit('`').next().unwrap().trim_end_matches("_[k]")));
    let mut found: Vec<_> = places.filter(|(_, name)| names.contains(name)).collect();
    found.sort_unstable();
    found.dedup();
    found
}

fn totals_and_depths_agree_with_the_published_results(sandbox: &Sandbox) {
    let files =
        ["perf", "dtrace"].into_iter().flat_map(|tool| fs::read_dir(corpus().join(tool)).unwrap());
    let results: Vec<PathBuf> = files
        .map(|it| it.unwrap().path())
        .filter(|it| it.extension().is_some_and(|it| it == "expected"))
        .collect();
    assert!(results.len() >= 16);
    for result in results {
        let (found, published) =
            (report(sandbox, &result.with_extension("txt")), fs::read_to_string(&result).unwrap());
        let mut expected = by_depth(&published);
        for (_, depth, weight) in MISSED.iter().filter(|it| result.file_stem().unwrap() == it.0) {
            *expected.entry(*depth).or_default() += weight;
        }
        assert_eq!(by_depth(&found), expected, "{result:?}");
        assert_eq!(landmarks(&found), landmarks(&published), "{result:?}");
    }
}

fn the_other_totals_are_right(sandbox: &Sandbox) {
    for (name, expected) in [
        ("dtrace/freebsd-fbt-quantize.txt", 6.0),
        ("dtrace/freebsd-fbt-stack.txt", 2.0),
        ("dtrace/freebsd-mib-stack.txt", 1.0),
        ("folded/before.txt", 65.0),
        ("folded/after.txt", 80.0),
        ("folded/before_fractionals.txt", 67.084_398_325),
    ] {
        let total: f64 = by_depth(&report(sandbox, &corpus().join(name))).values().sum();
        assert!((total - expected).abs() < 1e-10, "{name}: {total}");
    }
}
