//! pprof's files. tests/reports has those of Go's own profilers.

use prost::Message;
use xprof_formats::pprof::proto;

use crate::common::{assert_refused, fixture, report_of, total, xprof};

fn pprof_of(text: &str) -> Vec<u8> {
    let file = tempfile::Builder::new().suffix(".pb.gz").tempfile().unwrap();
    report_of(text, &["-o", file.path().to_str().unwrap()]);
    std::fs::read(file.path()).unwrap()
}

fn decoded(packed: &[u8]) -> proto::Profile {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(packed), &mut bytes).unwrap();
    proto::Profile::decode(&bytes[..]).unwrap()
}

#[test]
fn xprofs_own_keeps_its_weights_counts_and_labels() {
    for name in ["v1.json", "v1-lockwait.json", "v1-sampled.json", "v1-accept-latency.json"] {
        let (recording, packed) = (fixture(name), pprof_of(&fixture(name)));
        for unit in ["ns", "count"] {
            let (status, text, notes) = xprof(&["report", "-", "--unit", unit], &packed);
            assert_eq!(status, 0, "{notes}");
            assert_eq!(
                total(&text),
                total(&report_of(&recording, &["--unit", unit])),
                "{name} {unit}"
            );
        }
    }
    for text in ["shop;main;read_[k];[io] 12\nshop;main;[on-cpu] 3\n", "a;b 1.25\n"] {
        let mut lines = Vec::from_iter(text.lines());
        lines.sort_unstable();
        assert_eq!(Vec::from_iter(xprof(&["report", "-"], &pprof_of(text)).1.lines()), lines);
    }
}

#[test]
fn it_has_the_period_and_the_names_that_pyroscope_demands() {
    let samples = "app 7 1.5: 10 page-faults:\n\t401000 main (/app)\n";
    for (text, name) in [(&*fixture("v1.json"), "wall"), (samples, "page_faults")] {
        let file = decoded(&pprof_of(text));
        let names = [file.sample_type[1], file.period_type.unwrap()]
            .map(|it| &file.string_table[it.kind as usize]);
        assert_eq!((names.map(String::as_str), file.period), ([name; 2], 1));
    }
}

#[test]
fn what_it_lacks_is_named() {
    let changed = |change: fn(&mut proto::Profile)| {
        let mut file = decoded(&pprof_of("a;b 3\n"));
        change(&mut file);
        file.encode_to_vec()
    };
    assert_refused(changed(|it| it.sample[0].value[1] = -3), &[], "negative values");
    assert_refused(changed(|it| it.sample[0].location_id[0] = 99), &[], "no location 99");
    assert_refused(changed(|it| it.function[0].name = -1), &[], "no string -1");
    assert_refused(changed(|it| it.sample[0].value.clear()), &[], "do not match");
    assert_refused(changed(|it| it.sample.clear()), &[], "caught nothing");
    let whole = changed(|_| ());
    (0..whole.len())
        .step_by(7)
        .for_each(|cut| assert!(xprof(&["report", "-"], &whole[..cut]).0 <= 1));
}
