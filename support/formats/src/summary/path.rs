//! The tables of a critical path.

use xprof_core::{Episodes, Nanos, SampleId, Tally, percentile};

use super::tables::{LEAST_PERCENT, percent};
use crate::findings::{Contrast, Findings};
use crate::grid::Grid;
use crate::{View, intervals, text};

fn in_order(findings: &Findings, view: &View) -> Grid {
    let (mut grid, legs) = (
        Grid::new(&["from", "for"], "the path, in order of time"),
        findings.legs(2 * view.rows() + 2),
    );
    legs.iter()
        .for_each(|it| grid.add([it.start, it.length].map(|it| it.to_string()), &it.caption));
    grid
}

/// By process, or by thread. Once one is shorter, another path may be the longest.
fn savings(findings: &Findings, view: &View) -> Grid {
    let (mut grid, by_thread) =
        (Grid::new(&["saves up to", "share"], "shortening"), findings.is_in_one_process());
    let all = (0..findings.profile.samples.len() as u32).map(SampleId);
    let owners = findings.split(all, |id| Some(findings.owner(id, by_thread)));
    let is_shown = |weight| {
        owners.len() > 1 && (view.shows_small() || findings.share(weight) >= LEAST_PERCENT)
    };
    for (_, weight, ids) in owners.iter().take(view.rows()).filter(|it| is_shown(it.1)) {
        let caption = findings
            .caption(ids.iter().map(|&id| (id, findings.profile.sample(id).tally.total_ns)));
        grid.add([findings.measure.shown(*weight), percent(findings.share(*weight))], &caption);
    }
    grid
}

fn distribution(findings: &Findings, Episodes { slow, usual, .. }: &Episodes) -> Grid {
    let mut grid = Grid::new(&["count", "p50", "p90", "p99", "max"], &findings.episode_words()[1]);
    let mut all = slow.clone();
    all.merge(usual);
    for (tally, name) in [(&all, "all"), (slow, "slow")].into_iter().filter(|it| it.0.count > 0) {
        let times = [50.0, 90.0, 99.0].map(|it| percentile(&[tally], it).unwrap_or_default());
        let Tally { count, max_ns, .. } = *tally;
        grid.add(
            [count.to_string()]
                .into_iter()
                .chain(times.into_iter().chain([max_ns]).map(|it| it.to_string())),
            name,
        );
    }
    grid
}

fn slowest(episodes: &Episodes, view: &View) -> Grid {
    let mut grid = Grid::new(&["the slowest, at", "took"], "thread");
    for it in episodes.slowest.iter().take(view.rows()) {
        let start = intervals::local_time(Nanos(it.start_unix_us.saturating_mul(1000)), "%T%.3f");
        grid.add(
            [start, it.length_ns.to_string()],
            &text::printable(&format!("{} {}", it.name, it.tid)),
        );
    }
    grid
}

fn contrasts(findings: &Findings, view: &View) -> Grid {
    let mut grid = Grid::new(&["a slow one", "a usual one"], "where");
    let is_shown = |it: &Contrast| {
        view.shows_small() || findings.share(findings.measure.exact(&it.row.sum)) >= LEAST_PERCENT
    };
    for Contrast { row, slow, usual, .. } in
        findings.contrasts().into_iter().filter(is_shown).take(view.rows())
    {
        grid.add([slow.0, usual.0].map(|it| it.to_string()), &row.caption());
    }
    grid
}

/// Empty for any other profile.
pub fn tables(findings: &Findings, view: &View) -> Vec<Vec<String>> {
    let grids = match &findings.profile.run.episodes {
        _ if !findings.profile.is_path() => Vec::new(),
        None => vec![in_order(findings, view), savings(findings, view)],
        Some(it) => vec![
            contrasts(findings, view),
            distribution(findings, it),
            slowest(it, view),
            savings(findings, view),
        ],
    };
    grids.iter().map(|grid| grid.lines(view.columns())).collect()
}
