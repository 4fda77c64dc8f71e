//! Finds the stretches in which threads are busy: from one idle wait, or from being made, to the next.

use foldhash::HashMap;
use xprof_core::{Nanos, TimeRange};

use super::history::{Track, TrackId};

#[derive(Default)]
struct Progress {
    /// All waits that had ended by then have been looked at.
    until: Nanos,
    busy_since: Option<Nanos>,
}

#[derive(Default)]
pub struct Stretches(HashMap<TrackId, Progress>);

impl Stretches {
    /// Those of the thread that have ended since the last call, up to `horizon`.
    pub fn ended(&mut self, id: TrackId, track: &Track, horizon: Nanos) -> Vec<TimeRange> {
        let Progress { until, busy_since } = self.0.entry(id).or_default();
        if let Some((born, _)) =
            track.birth.filter(|&(born, maker)| maker.0 != 0 && born > *until && born <= horizon)
        {
            *busy_since = Some(born);
        }
        let new = track.waits.range(track.waits_by(*until)..).take_while(|it| it.end <= horizon);
        let stretch =
            |from: Option<Nanos>, to| Some(TimeRange { from: from?, to }).filter(|it| it.from < to);
        let mut ended = Vec::from_iter(
            new.filter(|it| it.is_idle)
                .filter_map(|it| stretch(busy_since.replace(it.end), it.start)),
        );
        ended.extend(
            track
                .end()
                .filter(|&end| end <= horizon)
                .and_then(|end| stretch(busy_since.take(), end)),
        );
        *until = horizon.max(*until);
        ended
    }

    /// The start of the thread's stretch that had not ended by the last horizon.
    pub fn open(&self, id: TrackId) -> Option<Nanos> {
        self.0.get(&id)?.busy_since
    }

    pub fn forget(&mut self, id: TrackId) {
        self.0.remove(&id);
    }
}
