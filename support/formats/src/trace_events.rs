//! Trace-event JSON, for Perfetto: a track of waits and samples for each thread, and for each lock a counter of
//! its waiters and a track of its holders.

use std::io::{self, Write};

use serde_json::{Value, json};
use xprof_core::{Label, Nanos, Profile, SingleWait, Span};

use crate::findings::Places;
use crate::fold::weighed;
use crate::measure::Measure;
use crate::{View, culprits, lanes, summary, text};

/// Above any real pid. It owns the tracks that are no thread's.
const OWN_PID: u32 = i32::MAX as u32;

struct Events<'a> {
    out: &'a mut dyn Write,
    count: u64,
}

fn microseconds(time: Nanos) -> f64 {
    time.0 as f64 / 1e3
}

impl Events<'_> {
    fn add(&mut self, event: Value) -> io::Result<()> {
        self.count += 1;
        write!(self.out, "{}\n{event}", if self.count == 1 { "" } else { "," })
    }

    fn name(&mut self, what: &str, (pid, tid): (u32, u32), name: &str) -> io::Result<()> {
        self.add(
            json!({ "ph": "M", "name": what, "pid": pid, "tid": tid, "args": { "name": name } }),
        )
    }

    fn slice(
        &mut self,
        (pid, tid): (u32, u32),
        name: &str,
        span: Span,
        args: Value,
    ) -> io::Result<()> {
        let (ts, dur) = (microseconds(span.0), microseconds(span.1));
        self.add(json!({ "ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args }))
    }

    /// For spans that may overlap, which a thread's slices may not.
    fn overlapping(
        &mut self,
        name: &str,
        Span(start, length): Span,
        args: &Value,
    ) -> io::Result<()> {
        let id = self.count;
        [("b", start), ("e", start + length)].into_iter().try_for_each(|(phase, time)| {
            self.add(json!({
                "ph": phase, "cat": "xprof", "id": id, "name": name, "pid": OWN_PID, "tid": OWN_PID,
                "ts": microseconds(time), "args": args,
            }))
        })
    }

    fn timeline(&mut self, profile: &Profile) -> io::Result<()> {
        let places = &Places::of(profile);
        for (lane, spare) in lanes::threads(profile).iter().zip((0..OWN_PID).rev()) {
            let tid = if lane.tid == 0 { spare } else { lane.tid };
            let track = (if lane.pid == 0 { tid } else { lane.pid }, tid);
            self.name("process_name", track, &lane.process)?;
            self.name("thread_name", track, &lane.name)?;
            for &SingleWait(id, time, _) in &lane.hits {
                let ((pid, tid), ts) = (track, microseconds(time));
                let name = lanes::place(places, profile.sample(id));
                self.add(
                    json!({ "ph": "i", "s": "t", "name": name, "pid": pid, "tid": tid, "ts": ts }),
                )?;
            }
            let mut free_from = Nanos::ZERO;
            for &SingleWait(id, start, length) in &lane.waits {
                let (sample, span) = (profile.sample(id), Span(start, length));
                let name = text::printable(&sample.label.to_string());
                let mut args = json!({ "stack": lanes::place(places, sample) });
                if let Some(waker) = &sample.context.waker {
                    args["ended by"] = culprits::culprit(places, waker).into();
                }
                if matches!(sample.label, Label::Listener(_)) {
                    self.overlapping(&name, span, &args)?;
                } else if start < free_from {
                    args["thread"] = format!("{} {}", lane.name, lane.tid).into();
                    self.overlapping(&name, span, &args)?;
                } else {
                    free_from = start + length;
                    self.slice(track, &name, span, args)?;
                }
            }
        }
        for lane in lanes::locks(places) {
            let name = format!("waiters for {}", lane.name);
            for (time, waiters) in lane.waiters() {
                let (ts, args) = (microseconds(time), json!({ "threads": waiters }));
                self.add(
                    json!({ "ph": "C", "name": name, "pid": OWN_PID, "ts": ts, "args": args }),
                )?;
            }
            let role = if lane.holders_are_inferred { "released by" } else { "holder" };
            for (span, holder) in &lane.holders {
                self.overlapping(&format!("{} held", lane.name), *span, &json!({ role: holder }))?;
            }
        }
        Ok(())
    }

    /// Each box of the flame graph as a slice. One of a unit that is no time is a microsecond.
    fn flame(&mut self, profile: &Profile, view: &View) -> io::Result<()> {
        let measure = Measure::of(profile, view);
        let lines = weighed(profile, view, &measure);
        let time = |exact: u64| match measure.is_time() {
            true => Nanos(exact),
            false => Nanos((exact as f64 * 1e3 / measure.size as f64) as u64),
        };
        let (mut open, mut boxes, mut so_far) =
            (Vec::<usize>::new(), Vec::<(&str, Span)>::new(), 0u64);
        for line in &lines {
            let names = line.frames.split(';');
            open.truncate(
                open.iter()
                    .zip(names.clone())
                    .take_while(|(at, name)| boxes[**at].0 == *name)
                    .count(),
            );
            for name in names.skip(open.len()) {
                open.push(boxes.len());
                boxes.push((name, Span(time(so_far), Nanos::ZERO)));
            }
            so_far = so_far.saturating_add(measure.exact(&line.tally));
            open.iter().for_each(|&at| boxes[at].1.1 = time(so_far) - boxes[at].1.0);
        }
        let track = (OWN_PID, OWN_PID);
        self.name("thread_name", track, "stacks, not in order of time")?;
        boxes.into_iter().try_for_each(|(name, span)| self.slice(track, name, span, json!({})))
    }
}

pub fn write(profile: &Profile, view: &View, out: &mut dyn Write) -> io::Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut events = Events { out, count: 0 };
    events.name("process_name", (OWN_PID, OWN_PID), &text::printable(&summary::title(profile)))?;
    if profile.run.detail.timeline {
        events.timeline(profile)
    } else {
        events.flame(profile, view)
    }?;
    writeln!(out, "\n]}}")
}

pub fn caveat(profile: &Profile) -> Option<String> {
    let text = "without a timeline, the trace events are the flame graph, not in order of time";
    (!profile.run.detail.timeline).then(|| text.into())
}
