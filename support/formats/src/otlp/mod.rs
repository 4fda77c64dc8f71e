//! A profile as requests of OpenTelemetry's protocol. docs/fleets.md says what they carry.
//!
//! A store keeps a series for each set of labels, so ids, statements, objects and the names of locks are left out.

mod dictionary;
pub mod proto;

use std::collections::BTreeMap;
use std::io;

use dictionary::Dictionary;
use foldhash::HashMap;
use prost::Message;
use xprof_core::{Label, Nanos, Profile, Quantity, Sample, StackId};

use crate::pprof;

/// Both are well within Pyroscope's default limits for a profile.
const MOST_SAMPLES: usize = 8000;
const MOST_BYTES: usize = 2 << 20;
/// Of one label in one profile. The lightest values beyond these become `OTHER`.
const MOST_VALUES: usize = 100;
const OTHER: &str = "other";
const SERVICE: &str = "service.name";
const CONTAINER_ID_LENGTH: usize = 64;

pub type Attributes = BTreeMap<String, String>;

/// The first two of `Labels` belong to the resource.
const RESOURCE_LABELS: usize = 2;
const LABELS: [&str; 5] =
    [SERVICE, "container.id", "process.executable.name", "xprof.state", "xprof.wait_event"];
type Labels<'a> = [Option<&'a str>; LABELS.len()];

/// Docker, containerd, CRI-O and Podman all put it into the name of the container's cgroup.
fn container_id(cgroup: &str) -> Option<&str> {
    cgroup.rsplit(|it: char| !it.is_ascii_hexdigit()).find(|it| it.len() == CONTAINER_ID_LENGTH)
}

fn labels<'a>(profile: &'a Profile, sample: &'a Sample, service: Option<&'a str>) -> Labels<'a> {
    let process = profile.process_of(sample.thread);
    // Each kernel worker has a name of its own, such as `kworker/3:1`.
    let process = process
        .map(|name| name.split_once('/').filter(|it| !it.0.is_empty()).map_or(name, |it| it.0));
    let cgroup = profile.thread_of(sample).and_then(|it| it.cgroup.as_deref());
    [
        service.or(process).or(Some("unknown_service")),
        cgroup.and_then(container_id),
        process,
        (sample.label != Label::Absent).then(|| sample.label.kind()),
        sample.context.wait_event.as_deref(),
    ]
}

fn bound(rows: &mut [(Labels, StackId, Nanos)], label: usize) {
    let mut weights = HashMap::<&str, Nanos>::default();
    for (labels, _, weight) in &*rows {
        labels[label].into_iter().for_each(|value| *weights.entry(value).or_default() += *weight);
    }
    let mut ranked = Vec::from_iter(weights);
    ranked.sort_unstable_by_key(|&(value, weight)| (std::cmp::Reverse(weight), value));
    let surplus = HashMap::from_iter(ranked.into_iter().skip(MOST_VALUES));
    for (labels, ..) in rows {
        labels[label] =
            labels[label].map(|value| if surplus.contains_key(value) { OTHER } else { value });
    }
}

/// In the order of their resources, and each different from the others.
fn rows<'a>(profile: &'a Profile, service: Option<&'a str>) -> Vec<(Labels<'a>, StackId, Nanos)> {
    let row = |it: &'a Sample| (labels(profile, it, service), it.stack, it.tally.total_ns);
    let mut rows = Vec::from_iter(profile.samples.iter().map(row).filter(|it| it.2 > Nanos::ZERO));
    (0..LABELS.len()).for_each(|label| bound(&mut rows, label));
    rows.sort_unstable_by_key(|it| (it.0, it.1.0));
    rows.dedup_by(|later, kept| {
        let is_same = (later.0, later.1) == (kept.0, kept.1);
        kept.2 += if is_same { later.2 } else { Nanos::ZERO };
        is_same
    });
    rows
}

/// One request, as it is being filled.
struct Draft<'a> {
    profile: &'a Profile,
    shared: &'a Attributes,
    now: Nanos,
    dictionary: Dictionary,
    groups: Vec<(Labels<'a>, Vec<proto::Sample>)>,
    samples: usize,
}

impl<'a> Draft<'a> {
    fn add(&mut self, (labels, stack, weight): (Labels<'a>, StackId, Nanos)) -> io::Result<()> {
        let own = LABELS.into_iter().zip(labels).skip(RESOURCE_LABELS);
        let sample = proto::Sample {
            attributes: own
                .filter_map(|(key, value)| Some(self.dictionary.attribute(key, value?)))
                .collect(),
            stack: self.dictionary.stack(self.profile, stack),
            values: vec![pprof::signed(weight.0)?],
        };
        match self
            .groups
            .last_mut()
            .filter(|it| it.0[..RESOURCE_LABELS] == labels[..RESOURCE_LABELS])
        {
            Some((_, samples)) => samples.push(sample),
            None => self.groups.push((labels, vec![sample])),
        }
        self.samples += 1;
        Ok(())
    }

    fn resource(&self, labels: Labels) -> proto::Resource {
        let mut all =
            BTreeMap::from_iter(self.shared.iter().map(|(key, value)| (&**key, &**value)));
        let own = LABELS.into_iter().zip(labels).take(RESOURCE_LABELS);
        all.extend(own.filter_map(|(key, value)| Some((key, value?))));
        let pair = |(key, value): (&str, _)| proto::KeyValue {
            key: key.into(),
            value: dictionary::value(value),
        };
        proto::Resource { attributes: all.into_iter().map(pair).collect() }
    }

    /// Leaves it empty.
    fn take(&mut self) -> Vec<u8> {
        let (run, (_, kind, unit)) = (&self.profile.run, pprof::types(self.profile));
        let kind = proto::ValueType {
            kind: self.dictionary.string(&kind),
            unit: self.dictionary.string(&unit),
        };
        // Pyroscope knows off-CPU time by its having no period, and names any other profile after its period.
        let has_period = run.source.quantity() != Quantity::OffCpu;
        let start = run.window.on_the_clock().map_or(self.now - run.window.length_ns, |it| it.from);
        let groups = std::mem::take(&mut self.groups).into_iter().map(|(labels, samples)| {
            let profile = proto::Profile {
                sample_type: Some(kind),
                samples,
                time_unix_nano: start.0,
                duration_nano: run.window.length_ns.0,
                period_type: has_period.then_some(kind),
                period: if has_period { pprof::period(self.profile) } else { 0 },
            };
            let scope = Some(proto::Scope {
                name: "xprof".into(),
                version: env!("CARGO_PKG_VERSION").into(),
            });
            let scope_profiles = vec![proto::ScopeProfiles { scope, profiles: vec![profile] }];
            proto::ResourceProfiles { resource: Some(self.resource(labels)), scope_profiles }
        });
        let resource_profiles = groups.collect();
        self.samples = 0;
        let dictionary = Some(std::mem::take(&mut self.dictionary).finish());
        proto::Request { resource_profiles, dictionary }.encode_to_vec()
    }
}

/// The bodies of the requests; none for an empty profile. The profile's tags take precedence over the `given` attributes.
/// A capture without a date is sent as ending `now`, counted from 1970.
pub fn requests(profile: &Profile, given: &Attributes, now: Nanos) -> io::Result<Vec<Vec<u8>>> {
    let (host, tags) = (&profile.run.host.name, &profile.run.tags);
    let mut shared =
        Attributes::from_iter((!host.is_empty()).then(|| ("host.name".into(), host.clone())));
    shared.extend(given.clone().into_iter().chain(tags.clone()));
    let service = tags.get(SERVICE).or(tags.get("service")).or(given.get(SERVICE));
    let mut draft = Draft {
        profile,
        shared: &shared,
        now,
        dictionary: Dictionary::default(),
        groups: Vec::new(),
        samples: 0,
    };
    let mut requests = Vec::new();
    for row in rows(profile, service.map(String::as_str)) {
        draft.add(row)?;
        if draft.samples == MOST_SAMPLES || draft.dictionary.bytes > MOST_BYTES {
            requests.push(draft.take());
        }
    }
    requests.extend((draft.samples > 0).then(|| draft.take()));
    Ok(requests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_has_its_own_way_to_name_a_cgroup() {
        let id = "ab12".repeat(16);
        for path in [
            "/system.slice/docker-ID.scope",
            "/docker/ID",
            "/kubepods.slice/kubepods-pod0f_1e.slice/cri-containerd-ID.scope",
            "/machine.slice/libpod-ID.scope/container",
        ] {
            assert_eq!(container_id(&path.replace("ID", &id)), Some(&*id), "{path}");
        }
        assert_eq!(container_id("/system.slice/postgresql.service"), None);
    }
}
