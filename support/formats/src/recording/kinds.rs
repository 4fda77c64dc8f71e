//! The recording's words for kinds of losses, frames and labels. A later xprof may write others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xprof_core::{FrameKind, Label, LossKind, Role, State};

/// Defines a kind's word, and the kind of a word.
macro_rules! words {
    ($word_of:ident, $kind_of:ident, $type:ident { $($kind:ident $word:literal,)* }) => {
        pub fn $word_of(kind: $type) -> &'static str {
            match kind {
                $($type::$kind => $word,)*
            }
        }

        pub fn $kind_of(word: &str) -> Option<$type> {
            match word {
                $($word => Some($type::$kind),)*
                _ => None,
            }
        }
    };
}

words!(loss_word, loss_kind, LossKind {
    StackLost "stack-lost",
    CopySkipped "copy-skipped",
    BeyondCopy "beyond-copy",
    TooDeep "too-deep",
    NoUnwindRule "no-unwind-rule",
    GuessedCaller "guessed-caller",
    UnreadableFile "unreadable-file",
    UnreadableProcess "unreadable-process",
    SlowFile "slow-file",
    SlowProcess "slow-process",
    TooManyFiles "too-many-files",
    FileTooLarge "file-too-large",
    Merged "merged",
    ForeignProgram "foreign-program",
    Unsampled "unsampled",
    MissedSwitch "missed-switch",
    MissedProbe "missed-probe",
    Untracked "untracked",
    MappingsLost "mappings-lost",
    BelowMinimum "below-minimum",
    Idle "idle",
    Unfinished "unfinished",
    NotInTimeline "not-in-timeline",
    UnseenArrival "unseen-arrival",
    UnseenAccept "unseen-accept",
    NotInEvents "not-in-events",
    NoFramePointer "no-frame-pointer",
    ExitedUnnamed "exited-unnamed",
    EarlierWait "earlier-wait",
    Dropped "dropped",
    DroppedRecords "dropped-records",
    ProbeError "probe-error",
    Unjudged "unjudged",
    NotInModule "not-in-module",
    OtherFile "other-file",
    NoMappings "no-mappings",
    BeganEarlier "began-earlier",
    NoSwitchIn "no-switch-in",
    LostEvents "lost-events",
    Unpaired "unpaired",
    Timeless "timeless",
    PathLost "path-lost",
    Other "other",
});

words!(frame_word, frame_kind, FrameKind {
    User "user",
    Inlined "inlined",
    Unnamed "unnamed",
    Kernel "kernel",
    Marker "marker",
});

words!(role_word, role, Role {
    Woke "woke",
    Held "held",
    Holds "holds",
    Ran "ran",
});

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum WireLabel {
    Plain(String),
    /// One key, such as `lock`, with its name.
    Named(BTreeMap<String, Value>),
}

impl From<&Label> for WireLabel {
    fn from(label: &Label) -> Self {
        match label {
            Label::Lock(name) | Label::Listener(name) => {
                Self::Named([(label.kind().into(), name.as_str().into())].into())
            }
            Label::Other(text) => Self::Plain(text.clone()),
            _ => Self::Plain(label.kind().into()),
        }
    }
}

impl From<WireLabel> for Label {
    fn from(label: WireLabel) -> Self {
        match label {
            WireLabel::Plain(word) => (State::ALL.map(Self::OffCpu).into_iter())
                .chain([Self::OnCpu, Self::Unknown, Self::Waiting, Self::Absent])
                .find(|label| label.kind() == word)
                .unwrap_or(Self::Other(word)),
            WireLabel::Named(mut entries) => match entries.pop_first() {
                Some((kind, Value::String(name))) if kind == "lock" => Self::Lock(name),
                Some((kind, Value::String(name))) if kind == "listener" => Self::Listener(name),
                Some((kind, Value::String(name))) => Self::Other(format!("{kind}: {name}")),
                Some((kind, _)) => Self::Other(kind),
                None => Self::Unknown,
            },
        }
    }
}
