//! The filters by process and by frame.

use regex_lite::Regex;
use xprof_analysis::{Candidate, filtered};
use xprof_core::{Label, Profile};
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
        profile.stacks[it.stack.0 as usize].iter().any(|id| self.matches[id.0 as usize])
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

pub fn apply(profile: Profile, name: &str, filter: &Filter) -> Profile {
    if filter.process.len() + filter.pid.len() + filter.frame.len() + filter.not_frame.len() == 0 {
        return profile;
    }
    let [wanted, unwanted] = [&filter.frame, &filter.not_frame].map(|regexes| {
        regexes.iter().map(|regex| Pattern::new(regex, &profile)).collect::<Vec<_>>()
    });
    let mut part = filtered(&profile, |it| {
        is_of_process(filter, &profile, &it)
            && wanted.iter().all(|pattern| pattern.is_in(&profile, &it))
            && !unwanted.iter().any(|pattern| pattern.is_in(&profile, &it))
    });
    let kept = match part.samples.is_empty() {
        true => "nothing".into(),
        false => format!("{:.1}%", part.total().percent_of(profile.total())),
    };
    let has_others = !part.losses.is_empty() || !part.listeners.is_empty();
    let others =
        if has_others { " Losses and listeners' figures are those of all of it." } else { "" };
    part.notices.push(format!("The filters keep {kept} of {name}.{others}"));
    part
}
