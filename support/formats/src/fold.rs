//! Merges samples into the lines that folded text, the flame graphs and the summary all show.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use xprof_core::{
    Frame, Label, Marker, Profile, Sample, SampleId, Sequences, StackId, Tally, ThreadId,
};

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

/// All that [`labels`] depends on.
type Labelled<'a> = (&'a Label, Option<&'a str>, [bool; 2]);

/// The pieces of all lines. Each is a frame with the `;` after it, or the last frame of a line.
struct Pieces<'a> {
    profile: &'a Profile,
    view: &'a View,
    texts: IndexSet<String, RandomState>,
    by_frame: Vec<Option<u32>>,
    by_thread: HashMap<Option<ThreadId>, Option<u32>>,
    by_label: HashMap<Labelled<'a>, Vec<u32>>,
    /// What a piece becomes at the start of a line, and at its end.
    at_ends: [HashMap<u32, u32>; 2],
}

impl<'a> Pieces<'a> {
    fn turn_to(&mut self, profile: &'a Profile) {
        (self.profile, self.by_frame) = (profile, vec![None; profile.frames.len()]);
        self.by_thread.clear();
    }

    fn push_process(&mut self, thread: Option<ThreadId>, line: &mut Vec<u32>) {
        if !self.by_thread.contains_key(&thread) {
            let piece = self.profile.process_of(thread).map(|it| self.piece(text::root_frame(it)));
            self.by_thread.insert(thread, piece);
        }
        line.extend(self.by_thread[&thread]);
    }

    fn push_labels(
        &mut self,
        sample @ Sample { label, context, .. }: &'a Sample,
        line: &mut Vec<u32>,
    ) {
        let key = (
            label,
            context.wait_event.as_deref(),
            [context.queued_before_start, context.never_accepted],
        );
        if let Some(pieces) = self.by_label.get(&key) {
            return line.extend(pieces);
        }
        let pieces = Vec::from_iter(labels(sample).into_iter().map(|it| self.piece(it)));
        line.extend(&pieces);
        self.by_label.insert(key, pieces);
    }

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

    fn spell_all(&mut self, profiles: &[&'a Profile], mut take: impl FnMut(&[u32])) {
        let mut line = Vec::new();
        for profile in profiles {
            self.turn_to(profile);
            for sample in &profile.samples {
                self.spell(sample, &mut line);
                take(&line);
            }
        }
    }

    /// Replaces `line` with the pieces of the sample's.
    fn spell(&mut self, sample: &'a Sample, line: &mut Vec<u32>) {
        let (profile, view) = (self.profile, self.view);
        line.clear();
        line.extend(groups(profile, view, sample).into_iter().map(|it| self.piece(it)));
        self.push_process(sample.thread, line);
        let stack_at = line.len();
        self.push_stack(sample.stack, line);
        // With no thread, `[lost]` stands for the process too.
        let is_lost = |root: &Frame| root.name == Marker::Lost.name();
        if sample.thread.is_none() && profile.frames_of(sample.stack).next().is_some_and(is_lost) {
            line.remove(stack_at);
        }
        self.push_labels(sample, line);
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

/// The lines of one profile, or of two together, in the order of their frames. A line goes by its position.
///
/// Each is kept as the positions of its pieces in `texts`, in as few bytes as that takes. The texts are
/// sorted, so these keys sort as the lines would, and take a fraction of their memory.
#[derive(Default)]
pub struct Lines<'a> {
    profiles: Vec<&'a Profile>,
    texts: Vec<String>,
    width: usize,
    /// By sample. The numbers of the second profile's follow those of the first's.
    keys: Sequences<u8>,
    /// The samples in the order of their lines, and where each line's end in that.
    order: Vec<u32>,
    ends: Vec<u32>,
}

impl<'a> Lines<'a> {
    pub fn of(profiles: &[&'a Profile], view: &View) -> Self {
        let (texts, by_frame, by_thread, by_label, at_ends) = Default::default();
        let mut pieces =
            Pieces { profile: profiles[0], view, texts, by_frame, by_thread, by_label, at_ends };
        let mut frames = 0;
        pieces.spell_all(profiles, |line| frames += line.len());
        let mut order = Vec::from_iter(0..pieces.texts.len());
        order.sort_unstable_by_key(|&at| &pieces.texts[at]);
        let mut positions = vec![0u32; order.len()];
        (0..).zip(&order).for_each(|(position, &at)| positions[at] = position);
        let width = order.len().checked_ilog(256).unwrap_or(0) as usize + 1;
        let (mut keys, mut key) = (Sequences::with_room(frames * width), Vec::new());
        pieces.spell_all(profiles, |line| {
            key.resize(line.len() * width, 0);
            for (at, shift) in (0..width).zip((0..width).rev()) {
                let bytes = key[at..].iter_mut().step_by(width).zip(line);
                bytes.for_each(|(byte, &piece)| {
                    *byte = (positions[piece as usize] >> (8 * shift)) as u8
                });
            }
            keys.push_slice(&key);
        });
        pieces.texts.sort_unstable();
        let mut order = Vec::from_iter(0..keys.len() as u32);
        order.sort_by_key(|&at| &keys[at as usize]);
        let key_at = |at: usize| order.get(at).map(|&it| &keys[it as usize]);
        let ends = (1..=order.len())
            .filter(|&at| key_at(at - 1) != key_at(at))
            .map(|at| at as u32)
            .collect();
        Self {
            profiles: profiles.into(),
            texts: pieces.texts.into_iter().collect(),
            width,
            keys,
            order,
            ends,
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    fn numbers(&self, line: usize) -> &[u32] {
        &self.order
            [line.checked_sub(1).map_or(0, |it| self.ends[it]) as usize..self.ends[line] as usize]
    }

    /// The samples that it merges, each as the position of its profile and its position in that.
    pub fn members(&self, line: usize) -> impl Iterator<Item = (usize, usize)> {
        let first = self.profiles[0].samples.len();
        let split = move |at: usize| at.checked_sub(first).map_or((0, at), |at| (1, at));
        self.numbers(line).iter().map(move |&at| split(at as usize))
    }

    /// Each with the position of its profile.
    pub fn samples(&self, line: usize) -> impl Iterator<Item = (usize, &'a Sample)> {
        self.members(line).map(|(side, at)| (side, &self.profiles[side].samples[at]))
    }

    pub fn first(&self, line: usize) -> (usize, &'a Sample) {
        self.samples(line).next().expect("a line has a sample")
    }

    /// In the profile at `side`.
    pub fn weight(&self, line: usize, side: usize, measure: &Measure) -> u64 {
        measure.sum(self.samples(line).filter(|it| it.0 == side).map(|it| &it.1.tally))
    }

    fn key(&self, line: usize) -> &[u8] {
        &self.keys[self.numbers(line)[0] as usize]
    }

    /// Lines that begin alike have the same positions there.
    pub fn pieces(&self, line: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        let position =
            |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        self.key(line).chunks(self.width).map(position)
    }

    /// The name of each piece's frame.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|it| it.trim_end_matches(';'))
    }

    pub fn text(&self, line: usize) -> String {
        self.pieces(line).map(|it| self.texts[it].as_str()).collect()
    }
}

/// In the order of their frames. Each line's text is made only as it is asked for.
pub fn fold<'a>(profile: &'a Profile, view: &View) -> impl Iterator<Item = Line<'a>> + use<'a> {
    let lines = Lines::of(&[profile], view);
    (0..lines.len()).map(move |at| {
        let mut tally = Tally::default();
        lines.samples(at).for_each(|(_, sample)| tally.merge(&sample.tally));
        let members = lines.numbers(at).iter().map(|&it| SampleId(it)).collect();
        Line { frames: lines.text(at), sample: lines.first(at).1, members, tally }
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
