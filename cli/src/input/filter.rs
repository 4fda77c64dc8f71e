//! The filters by process, by frame and by state.

use regex_lite::Regex;
use xprof_analysis::{Candidate, filtered};
use xprof_core::{Failure, Label, Nanos, Profile};
use xprof_formats::frame_name;

use crate::args::Filter;

/// A pattern sees a frame as folded text has it, and also without its `_[k]`.
struct Pattern<'a> {
    regex: &'a Regex,
    /// By frame.
    matches: Vec<bool>,
}

impl<'a> Pattern<'a> {
    fn new(regex: &'a Regex, profile: &Profile) -> Self {
        let frames = profile.frames.iter();
        Self {
            regex,
            matches: frames
                .map(|it| regex.is_match(&it.name) || regex.is_match(&frame_name(it)))
                .collect(),
        }
    }

    fn is_in(&self, profile: &Profile, it: &Candidate) -> bool {
        let stacks = [it.stack].into_iter().chain(it.handler);
        stacks
            .flat_map(|stack| &profile.stacks[stack.0 as usize])
            .any(|id| self.matches[id.0 as usize])
            || *it.label != Label::Absent && self.regex.is_match(&it.label.to_string())
    }
}

fn is_of_process(filter: &Filter, profile: &Profile, it: &Candidate) -> bool {
    // Folded text most often starts with one.
    let root = || profile.frames_of(it.stack).next().map(|frame| &*frame.name);
    let name = profile.process_of(it.thread).or_else(root).unwrap_or("");
    let is_named = |wanted: &String| {
        wanted == name || name.len() == xprof_core::LINUX_NAME_BYTES && wanted.starts_with(name)
    };
    let thread = it.thread.map(|id| &profile.threads[id.0 as usize]);
    // By default perf and ftrace print only the thread's id.
    let id = thread.map(|thread| if thread.pid.0 == 0 { thread.tid.0 } else { thread.pid.0 });
    (filter.process.is_empty() || filter.process.iter().any(is_named))
        && (filter.pid.is_empty() || id.is_some_and(|id| filter.pid.contains(&id)))
}

/// Refuses `--state` for a profile whose lines have no such labels.
fn check_states(profile: &Profile, name: &str, states: &[&str]) -> Result<(), Failure> {
    let has_state = |label: &Label| matches!(label, Label::OnCpu | Label::OffCpu(_));
    if states.is_empty()
        || profile.samples.is_empty()
        || profile.samples.iter().any(|it| has_state(&it.label))
    {
        return Ok(());
    }
    let cause = format!("{name} does not say in which state its threads were, which --state needs");
    Err(Failure::new(cause, "trace with xprof offcpu or wall"))
}

impl Filter {
    fn cuts_threads(&self) -> bool {
        self.frame.len() + self.not_frame.len() + self.state.len() > 0
    }

    fn selects_stacks(&self) -> bool {
        self.cuts_threads() || self.process.len() + self.pid.len() > 0
    }
}

pub fn apply(profile: Profile, name: &str, filter: &Filter) -> Result<Profile, Failure> {
    if !filter.selects_stacks() {
        return Ok(profile);
    }
    let profile = &profile;
    check_states(profile, name, &filter.state)?;
    let [wanted, unwanted] = [&filter.frame, &filter.not_frame].map(|regexes| {
        regexes.iter().map(|regex| Pattern::new(regex, profile)).collect::<Vec<_>>()
    });
    let mut part = filtered(profile, |it| {
        is_of_process(filter, profile, &it)
            && (filter.state.is_empty() || filter.state.contains(&it.label.kind()))
            && wanted.iter().all(|pattern| pattern.is_in(profile, &it))
            && !unwanted.iter().any(|pattern| pattern.is_in(profile, &it))
    });
    part.run.is_filtered |= filter.cuts_threads();
    Ok(part)
}

/// On how much the filters have left of `whole`, if any is set.
pub fn notice(part: &Profile, whole: Nanos, name: &str, filter: &Filter) -> Option<String> {
    let kept = match part.samples.is_empty() {
        true => "nothing".into(),
        false => format!("{:.1}%", part.total().percent_of(whole)),
    };
    let has_others = !part.losses.is_empty() || !part.listeners.is_empty();
    let others =
        if has_others { " Losses and listeners' figures are those of all of it." } else { "" };
    filter.selects_stacks().then(|| format!("The filters keep {kept} of {name}.{others}"))
}
