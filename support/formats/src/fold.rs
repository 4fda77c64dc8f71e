//! Merges samples into the lines that folded text, the flame graphs and the summary all show.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use xprof_core::{Frame, Label, Marker, Profile, Sample, SampleId, Sequences, StackId, Tally};

use crate::measure::Measure;
use crate::{GroupBy, View, text};

/// Stands between a wait and the stack that ended it.
const BLAME: &str = "--";

pub struct Line<'a> {
    /// Joined with `;`: the groups, the process, the stack, the label, and the waker.
    pub frames: String,
    /// The first of the samples that it merges.
    pub sample: &'a Sample,
    pub members: Vec<SampleId>,
    pub tally: Tally,
}

/// The pieces of all lines. Each is a frame with the `;` after it, or the last frame of a line.
struct Pieces<'a> {
    profile: &'a Profile,
    view: &'a View,
    texts: IndexSet<String, RandomState>,
    by_frame: Vec<Option<u32>>,
    /// What a piece becomes at the start of a line, and at its end.
    at_ends: [HashMap<u32, u32>; 2],
}

impl Pieces<'_> {
    fn piece(&mut self, mut frame: String) -> u32 {
        frame.push(';');
        self.texts.insert_full(frame).0 as u32
    }

    fn push_stack(&mut self, stack: StackId, line: &mut Vec<u32>) {
        for id in &self.profile.stacks[stack.0 as usize] {
            let at = id.0 as usize;
            let piece = self.by_frame[at]
                .unwrap_or_else(|| self.piece(text::frame_name(&self.profile.frames[at])));
            line.push(*self.by_frame[at].insert(piece));
        }
    }

    fn move_to_end(&mut self, piece: &mut u32, is_last: bool) {
        let Self { texts, at_ends, .. } = self;
        *piece = *at_ends[usize::from(is_last)].entry(*piece).or_insert_with(|| {
            let frame = texts[*piece as usize].trim_end_matches(';');
            let moved =
                if is_last { text::last_frame(frame) } else { text::root_frame(frame) + ";" };
            texts.insert_full(moved).0 as u32
        });
    }

    /// Replaces `line` with the pieces of the sample's.
    fn spell(&mut self, sample: &Sample, line: &mut Vec<u32>) {
        let (profile, view) = (self.profile, self.view);
        line.clear();
        line.extend(roots(profile, view, sample).into_iter().map(|it| self.piece(it)));
        let stack_at = line.len();
        self.push_stack(sample.stack, line);
        // With no thread, `[lost]` stands for the process too.
        let is_lost = |root: &Frame| root.name == Marker::Lost.name();
        if sample.thread.is_none() && profile.frames_of(sample.stack).next().is_some_and(is_lost) {
            line.remove(stack_at);
        }
        line.extend(labels(sample).into_iter().map(|it| self.piece(it)));
        if let Some(waker) = sample.context.waker.as_ref().filter(|_| !view.hides_wakers) {
            line.push(self.piece(BLAME.into()));
            let waker_at = line.len();
            self.push_stack(waker.stack, line);
            line[waker_at..].reverse();
            line.push(self.piece(text::frame(&waker.process)));
        }
        if view.invert {
            line[view.group_by.len()..].reverse();
        }
        if line.is_empty() {
            line.push(self.piece(Marker::NoStack.name().into()));
        }
        let last = line.len() - 1;
        self.move_to_end(&mut line[0], false);
        self.move_to_end(&mut line[last], true);
    }
}

/// Each sample's line as the positions of its pieces in `texts`, in as few bytes as that takes. The texts are
/// sorted, so these keys sort as the lines would, and take a fraction of their memory.
struct Keys {
    texts: Vec<String>,
    width: usize,
    keys: Sequences<u8>,
}

impl Keys {
    fn of(profile: &Profile, view: &View) -> Self {
        let (texts, at_ends) = Default::default();
        let by_frame = vec![None; profile.frames.len()];
        let (mut pieces, mut line) =
            (Pieces { profile, view, texts, by_frame, at_ends }, Vec::new());
        profile.samples.iter().for_each(|sample| pieces.spell(sample, &mut line));
        let mut order = Vec::from_iter(0..pieces.texts.len());
        order.sort_unstable_by_key(|&at| &pieces.texts[at]);
        let mut positions = vec![0u32; order.len()];
        (0..).zip(&order).for_each(|(position, &at)| positions[at] = position);
        let width = order.len().checked_ilog(256).unwrap_or(0) as usize + 1;
        let mut keys = Sequences::default();
        for sample in &profile.samples {
            pieces.spell(sample, &mut line);
            let bytes =
                |&piece: &u32| positions[piece as usize].to_be_bytes().into_iter().skip(4 - width);
            keys.push(line.iter().flat_map(bytes));
        }
        pieces.texts.sort_unstable();
        Self { texts: pieces.texts.into_iter().collect(), width, keys }
    }

    fn key(&self, sample: u32) -> &[u8] {
        &self.keys[sample as usize]
    }

    fn text(&self, sample: u32) -> String {
        let position =
            |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        self.key(sample).chunks(self.width).map(|it| self.texts[position(it)].as_str()).collect()
    }
}

/// In the order of their frames. Each line's text is made only as it is asked for.
pub fn fold<'a>(profile: &'a Profile, view: &View) -> impl Iterator<Item = Line<'a>> + use<'a> {
    let keys = Keys::of(profile, view);
    let mut order = Vec::from_iter(0..profile.samples.len() as u32);
    order.sort_unstable_by_key(|&at| (keys.key(at), at));
    let mut order = order.into_iter().peekable();
    std::iter::from_fn(move || {
        let first = order.next()?;
        let sample = &profile.samples[first as usize];
        let (mut tally, mut members) = (Tally::default(), vec![SampleId(first)]);
        tally.merge(&sample.tally);
        while let Some(next) = order.next_if(|&next| keys.key(next) == keys.key(first)) {
            tally.merge(&profile.samples[next as usize].tally);
            members.push(SampleId(next));
        }
        Some(Line { frames: keys.text(first), sample, members, tally })
    })
}

/// Only the lines that have a weight.
pub fn weighed<'a>(profile: &'a Profile, view: &View, measure: &Measure) -> Vec<Line<'a>> {
    fold(profile, view).filter(|line| measure.exact(&line.tally) > 0).collect()
}

/// The frames before the process: the groups, and on a critical path those who were waiting.
pub fn groups(profile: &Profile, view: &View, sample: &Sample) -> Vec<String> {
    let group =
        |key: &GroupBy| text::frame(&format!("[{}: {}]", key.name(), key.value(profile, sample)));
    let via = sample
        .context
        .via
        .iter()
        .flat_map(|it| it.iter())
        .map(|it| text::frame(&format!("[via: {it}]")));
    view.group_by.iter().map(group).chain(via).collect()
}

/// The frames before the stack: the groups and the process.
pub fn roots(profile: &Profile, view: &View, sample: &Sample) -> Vec<String> {
    let process = profile.process_of(sample.thread).map(text::root_frame);
    groups(profile, view, sample).into_iter().chain(process).collect()
}

/// The frames after the stack: the wait event or the marks, if there are any, and the label.
pub fn labels(sample: &Sample) -> Vec<String> {
    let event = sample.context.wait_event.iter().map(|event| format!("[wait: {event}]"));
    let marks = [
        (sample.context.queued_before_start, "[queued before start]"),
        (sample.context.never_accepted, "[never accepted]"),
    ];
    let marks = marks.into_iter().filter(|mark| mark.0).map(|mark| mark.1.into());
    let label = (sample.label != Label::Absent).then(|| sample.label.to_string());
    event.chain(marks).chain(label).map(|label| text::frame(&label)).collect()
}
