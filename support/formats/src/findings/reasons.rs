//! What a group of waits was for, and who is to blame for it.

use xprof_core::{Label, Nanos, Profile, Role, Sample, SampleId, State, Waker, counted};

use super::Findings;
use crate::culprits;

/// An object or a culprit with this share of a row's time stands for the row.
const MAIN_PERCENT: f64 = 50.0;
/// From this share on, it is not called "mostly".
pub const ALL_PERCENT: f64 = 95.0;
const NOTABLE_CULPRIT_PERCENT: f64 = 25.0;
pub const GIL: &str = "GIL";

/// What the sample's waits were for, if more is known than their state.
fn object<'a>(profile: &'a Profile, sample: &'a Sample) -> Option<&'a str> {
    let recorded = profile.object_of(sample);
    match &sample.label {
        Label::OffCpu(State::Runnable) => None,
        Label::Lock(name) | Label::Listener(name) if recorded.is_none() => Some(name),
        _ => recorded.map(|it| it.strip_prefix("lock ").unwrap_or(it)),
    }
}

/// Waits of different kinds never share a row. It is the first word of their object, or else their state.
pub fn kind<'a>(profile: &'a Profile, sample: &'a Sample) -> &'a str {
    match object(profile, sample) {
        Some(object) => object.split(' ').next().unwrap_or(object),
        None if sample.context.is_throttled => "throttled",
        None if sample.label == Label::OffCpu(State::Runnable) => "runnable",
        None => sample.context.wait_event.as_deref().unwrap_or(sample.label.kind()),
    }
}

/// Whether the wait is for a lock of Python or Java. What the program has called for it tells the reader nothing.
pub fn is_built_in(kind: &str) -> bool {
    [GIL, "threading.Lock", "monitor"].contains(&kind)
        || kind.starts_with("java.util.concurrent.locks.")
}

fn in_words(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "runnable" => "a CPU",
        "throttled" => "its CPU quota",
        GIL => "the GIL",
        "timer" => "a timer",
        "poll" => "any of several descriptors",
        "pipe" => "a pipe",
        "child" => "a child",
        "io" => "the disk",
        "blocked" => "the kernel",
        "stopped" => "a signal to continue",
        "sleep" | "off-cpu" | "none" | "other" => "a wake-up",
        "unknown" => "something that was not seen",
        _ => return None,
    })
}

/// The deepest folder that has all these files, unless that is the root.
fn shared_folder<'a>(files: &[&'a str]) -> Option<&'a str> {
    let first = files.first()?.strip_prefix("file ")?;
    let folders = first.rmatch_indices('/').map(|(at, _)| &first[..at]).filter(|it| !it.is_empty());
    let has_all = |folder: &&str| {
        let is_inside = |rest: &str| rest.is_empty() || rest.starts_with('/');
        files.iter().all(|file| {
            file["file ".len().min(file.len())..].strip_prefix(folder).is_some_and(is_inside)
        })
    };
    folders.into_iter().find(has_all)
}

impl<'a> Findings<'a> {
    /// For samples of one `kind`. `name` marks up the names in it.
    pub fn reason(&self, ids: &[SampleId], name: impl Fn(&str) -> String) -> String {
        let profile = self.profile;
        let kind = kind(profile, profile.sample(ids[0]));
        let objects = self.split(ids.iter().copied(), |id| object(profile, profile.sample(id)));
        let all = Nanos(self.weight(ids.iter().copied()));
        let main = objects.first().map(|it| (it.0, Nanos(it.1).percent_of(all)));
        let objects = Vec::from_iter(objects.iter().map(|it| it.0));
        let named = |it: &str| in_words(it).map_or_else(|| name(it), String::from);
        let what = match main {
            None => return named(kind),
            Some((main, percent)) if percent >= ALL_PERCENT => named(main),
            Some((main, percent)) if percent >= MAIN_PERCENT => {
                format!("{} ({percent:.0}% of it)", named(main))
            }
            Some(_) if kind == "file" => match shared_folder(&objects) {
                Some(folder) => format!("files in {}", name(folder)),
                None => "many files".into(),
            },
            Some((main, _)) => {
                format!(
                    "{} and {}",
                    named(main),
                    counted(objects.len() as u64 - 1, "other", "others")
                )
            }
        };
        let is_disk =
            |it: &Sample| Some(matches!(it.label, Label::OffCpu(State::Io | State::Blocked)));
        let is_disk = kind == "file" && self.main(ids, is_disk).is_some_and(|it| it.0);
        if is_disk { format!("the disk ({what})") } else { what }
    }

    /// Whether no one object stands for these waits.
    pub fn has_many_objects(&self, ids: &[SampleId]) -> bool {
        self.main(ids, |sample| object(self.profile, sample)).is_some_and(|it| it.1 < ALL_PERCENT)
    }

    /// The main culprit of these waits, if there is one. `name` marks it up. The threads of a pool take turns at a
    /// lock, so those that did the same are one culprit, unless one of them stands for the rest.
    pub fn blame(&self, ids: &[SampleId], name: impl Fn(&str) -> String) -> Option<String> {
        let waker = |sample: &'a Sample| {
            let waker = sample.context.waker.as_deref().filter(|_| sample.handler().is_none());
            waker.filter(|it| !it.process.starts_with('[') || it.process == Waker::UNKNOWN)
        };
        let deed = |id| {
            let waker = waker(self.profile.sample(id))?;
            Some((&waker.process, culprits::doing(&self.places, waker), waker.role))
        };
        let ((_, doing, role), weight, mut alike) =
            self.split(ids.iter().copied(), deed).into_iter().next()?;
        let by_thread =
            self.split(alike.clone(), |id| waker(self.profile.sample(id)).map(culprits::who));
        if let Some(one) = by_thread
            .into_iter()
            .next()
            .filter(|it| Nanos(it.1).percent_of(Nanos(weight)) >= ALL_PERCENT)
        {
            alike = one.2;
        }
        let percent = Nanos(self.weight(alike.iter().copied()))
            .percent_of(Nanos(self.weight(ids.iter().copied())));
        (percent >= NOTABLE_CULPRIT_PERCENT).then_some(())?;
        let wakers = Vec::from_iter(alike.iter().filter_map(|&id| waker(self.profile.sample(id))));
        let who = name(&(culprits::who_all(&wakers) + &doing));
        let (subject, verb) = match role {
            Role::Held | Role::Holds => ("lock", "was held"),
            Role::Ran => ("CPU", "was taken"),
            Role::Woke => ("waits", "were ended"),
        };
        Some(match percent >= ALL_PERCENT {
            true => format!("The {subject} {verb} by {who}."),
            false => format!("For {percent:.0}% of that time, the {subject} {verb} by {who}."),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_share_whole_folders() {
        assert_eq!(shared_folder(&["file /srv/a/x", "file /srv/ab/y", "file /srv"]), Some("/srv"));
        assert_eq!(shared_folder(&["file /srv/x", "file /tmp/x"]), None);
    }
}
