//! The sentences on code that has no names, and on how to get them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use xprof_core::{Frame, FrameKind, ModuleId, Nanos, Profile, counted};

const SHOWN_MODULES: usize = 5;
/// With less of the time than this, a module is not worth a word.
const LEAST_PERCENT: f64 = 1.0;
const GENERATED: &str = "[jit]+";

/// The share of the time on stacks with unnamed frames of each module. None is generated code.
fn shares(profile: &Profile) -> Vec<(Option<ModuleId>, f64)> {
    let mut by_stack = vec![Nanos::ZERO; profile.stacks.len()];
    profile.samples.iter().for_each(|it| by_stack[it.stack.0 as usize] += it.tally.total_ns);
    let mut times = BTreeMap::<_, Nanos>::new();
    for (stack, time) in profile.stacks.iter().zip(by_stack) {
        let frames = stack.iter().map(|id| &profile.frames[id.0 as usize]);
        let unnamed = frames.filter(|frame| frame.kind == FrameKind::Unnamed);
        let known = unnamed.filter(|it| it.module.is_some() || it.name.starts_with(GENERATED));
        let modules: BTreeSet<_> = known.map(|frame| frame.module).collect();
        modules.into_iter().for_each(|module| *times.entry(module).or_default() += time);
    }
    let (mut times, total) = (Vec::from_iter(times), profile.total());
    times.sort_by_key(|&(_, time)| Reverse(time));
    let shares = times.into_iter().map(|(module, time)| (module, time.percent_of(total)));
    shares.filter(|&(_, share)| share >= LEAST_PERCENT).collect()
}

/// For the files whose names are missing on a large share of the time.
pub(crate) fn in_one_line(profile: &Profile) -> Option<String> {
    const NOTABLE_PERCENT: f64 = 10.0;
    let shares = if profile.run.source.is_import() { Vec::new() } else { shares(profile) };
    let notable = shares.iter().take_while(|it| it.1 >= NOTABLE_PERCENT);
    let mut files =
        notable.map(|(id, _)| match id.map(|id| &profile.modules[id.0 as usize].path) {
            Some(path) => path.rsplit('/').next().unwrap_or(path),
            None => "generated code",
        });
    let (first, others) = (files.next()?, files.count() as u64);
    let others =
        (others > 0).then(|| format!(" and {}", counted(others, "other file", "other files")));
    Some(format!("Names are missing in {first}{}. See -v for the fix.", others.unwrap_or_default()))
}

/// Nothing for an import, which has no build ids to go by.
pub(crate) fn lines(profile: &Profile) -> Vec<String> {
    if profile.run.source.is_import() {
        return Vec::new();
    }
    let (shares, mut lines) = (shares(profile), Vec::new());
    let files =
        shares.iter().filter_map(|&(id, share)| Some((&profile.modules[id?.0 as usize], share)));
    let files: Vec<_> = files.collect();
    for (module, share) in files.iter().take(SHOWN_MODULES) {
        let id =
            module.build_id.as_ref().map_or("no build id".into(), |id| format!("build id {id}"));
        lines.push(format!(
            "Names are missing in {} ({id}), on stacks with {share:.0}% of the time.",
            module.path
        ));
    }
    if let Some(more @ 1..) = files.len().checked_sub(SHOWN_MODULES) {
        lines
            .push(format!("{} names.", counted(more as u64, "more file lacks", "more files lack")));
    }
    if files.iter().any(|(module, _)| module.build_id.is_some()) {
        lines.push(
            "    advice: install the debug package, set DEBUGINFOD_URLS, or give --debug-dir; \
             the last two also work later, with xprof report"
                .into(),
        );
    } else if !files.is_empty() {
        lines.push("    advice: trace a build that has its symbols".into());
    }
    if let Some((_, share)) = shares.iter().find(|(module, _)| module.is_none()) {
        lines.push(format!(
            "Names are missing in generated code, on stacks with {share:.0}% of the time."
        ));
        let is_from_map = |frame: &Frame| frame.kind == FrameKind::User && frame.module.is_none();
        let advice = match profile.frames.iter().any(is_from_map) {
            true => {
                "a perf map names only a part of it. If another process has none, switch that on too. For Java, \
                     run jcmd PID Compiler.perfmap again just before the trace ends"
            }
            false => {
                "switch the perf map on, with python -X perf or node --perf-basic-prof \
                      --interpreted-frames-native-stack. Java needs -XX:+PreserveFramePointer, and a \
                      fresh jcmd PID Compiler.perfmap before the trace ends"
            }
        };
        lines.push(format!("    advice: {advice}"));
    }
    lines
}
