//! Every real capture, also as mail, Windows and terminals leave it.

use std::io::Write;

use crate::common::{assert_in_order, assert_refused, fixture, notes_on, report_of, total, xprof};

/// The options, and the total in the capture's own unit.
pub const CAPTURES: [(&str, &[&str], u64); 29] = [
    ("bcc/offcputime-0.26.txt", &[], 347),
    ("bcc/offcputime-0.31-verbose.txt", &[], 1377),
    ("bcc/profile-0.31.folded", &[], 16),
    ("bpftrace/keys-0.17.txt", &[], 39),
    ("bpftrace/keys-0.17.txt", &["--event", "@s"], 10),
    ("bpftrace/keys-0.17.txt", &["--event", "h"], 39),
    ("bpftrace/offcpu-0.17.txt", &[], 2_801_933),
    ("bpftrace/offcpu-0.23.txt", &[], 1_572_154),
    ("dtrace-linux/classic.txt", &["--unit", "ns", "--input-unit", "997hz,ms"], CLASSIC),
    ("dtrace-linux/futex.txt", &[], 2_703_044_238),
    ("dtrace-linux/futex.txt", &["--event", "histograms"], 27),
    ("dtrace-linux/inflight.txt", &[], 4_333_979_423),
    ("dtrace-linux/offcpu.txt", &[], 1_630_804_679),
    ("dtrace-linux/oncpu.txt", &[], 199),
    ("kernel-locks/babeltrace2-no-lock-events.txt", &["--unit", "ns"], 3_230_321_369),
    ("kernel-locks/ftrace.txt", &[], 624_323),
    ("kernel-locks/perf-script-no-stacks.txt", &["--unit", "ns"], 2_341_607_929),
    ("kernel-locks/perf-script.txt", &[], 778_727),
    ("perf/off-cpu.txt", &[], 5_015_045),
    ("perf/off-cpu.txt", &["--event", "offcpu-time"], 644_086),
    ("perf/oncpu-dwarf.txt", &[], 5_015_045),
    ("perf/sched-switch.txt", &[], 5),
    ("systemtap/klock.txt", &[], 2_478_124_386),
    ("systemtap/limits-and-formats.txt", &[], 7),
    ("systemtap/offcpu.txt", &[], 643_533_810),
    ("systemtap/oncpu.txt", &[], 302),
    ("systemtap/postgres.txt", &[], 1_805_191_912),
    ("systemtap/stap51-on-6.1.txt", &[], 597),
    ("systemtap/ulock.txt", &["--event", "MARK/PG"], 2_594_791_330),
];
const CLASSIC: u64 = 6 * 1_003_009 + 60 * 1_000_000;

pub fn capture(name: &str) -> String {
    fixture(&format!("captures/{name}"))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

fn variants(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    let is_json = text.starts_with('{');
    vec![
        ("CRLF and a BOM", windows.clone().into()),
        ("UTF-16LE", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("blank lines around", format!("\n\n{text}\n \n").into()),
        ("a blank line after each", text.replace('\n', "\n\n").into()),
        ("trailing spaces", text.replace('\n', "  \n").into()),
        ("no-break spaces", text.replace("  ", if is_json { "  " } else { "\u{a0} " }).into()),
        ("a prompt", format!("me@db:~$ sudo ./trace.sh -f 30\n{text}\nme@db:~$ ").into()),
        ("a title", format!("Slow again, taken on 3 May 2026\n==========\n\n{text}").into()),
        ("no final newline", text.trim_end().into()),
        ("gzip in two members", [gzip(first), gzip(second)].concat()),
    ]
}

#[test]
fn totals_are_right() {
    for (name, options, expected) in CAPTURES {
        assert_eq!(total(&report_of(&capture(name), options)), expected, "{name} {options:?}");
    }
}

#[test]
fn the_result_survives_any_way_of_saving() {
    let own = ["v1.json", "v2-import.json", "dtrace-1-linux-wall.txt", "systemtap-1-wall.txt"];
    let own = own.map(|name| (name, fixture(name), &[][..]));
    for (name, text, options) in
        CAPTURES.map(|it| (it.0, capture(it.0), it.1)).into_iter().chain(own)
    {
        let expected = report_of(&text, options);
        for (how, bytes) in variants(&text) {
            let (status, found, stderr) = xprof(&[&["report", "-"], options].concat(), &bytes);
            assert_eq!((status, &found), (0, &expected), "{name}, {how}: {stderr}");
        }
    }
}

#[test]
fn a_recording_of_an_import_gives_the_same_reports() {
    for (name, options, _) in CAPTURES {
        let (view, event) = options.split_at(if options.contains(&"--unit") { 2 } else { 0 });
        let recording = report_of(&capture(name), &[event, &["--format", "json"]].concat());
        for format in ["folded", "summary", "csv"] {
            let direct = report_of(&capture(name), &[options, &["--format", format]].concat());
            assert_eq!(
                report_of(&recording, &[view, &["--format", format]].concat()),
                direct,
                "{name}"
            );
        }
    }
}

#[test]
fn stacks_have_their_order_their_sides_and_none_of_the_tracer() {
    for (name, parts) in [
        (
            "bcc/offcputime-0.26.txt",
            [
                "pe_postgres;__libc_init_first;main;",
                ";recv;entry_SYSCALL_64_after_hwframe_[k];",
                ";__schedule_[k] 189\n",
            ],
        ),
        (
            "bcc/offcputime-0.31-verbose.txt",
            [
                "pe_postgres;libc.so.6+0x2724a;main;",
                ";XLogFlush;pe_postgres+0x1eea44;",
                ";__schedule_[k] 1095\n",
            ],
        ),
        (
            "bpftrace/offcpu-0.17.txt",
            [
                "pe_find;0x7fe0c2c56043;entry_SYSCALL_64_after_hwframe_[k];",
                ";dx_probe_[k];",
                ";__schedule_[k] 17275\n",
            ],
        ),
        (
            "bpftrace/keys-0.17.txt",
            ["worker;[key: 31474];", "do_nanosleep_[k];schedule_[k];", "__schedule_[k] 30\n"],
        ),
        (
            "perf/oncpu-dwarf.txt",
            [
                "pe_find;pe_find+0x6be0;__libc_start_main;",
                ";fstatat64;entry_SYSCALL",
                ";__ext4_iget_[k];[on-cpu] 1003009\n",
            ]
            .map(|it| it.trim_start_matches(';')),
        ),
        (
            "systemtap/offcpu.txt",
            [
                "_start;__libc_start_main;",
                ";nanosleep;clock_nanosleep;entry_",
                ";__schedule_[k] 583732501\n",
            ],
        ),
        (
            "kernel-locks/ftrace.txt",
            [
                "wl;entry_SYSCALL_64_after_hwframe_[k];",
                "vm_mmap_pgoff_[k];",
                "_slowpath_[k];[lock: rwsem 0x5bde4b31 (write)] 167946\n",
            ],
        ),
    ] {
        assert_in_order(&report_of(&capture(name), &[]), &parts);
    }
}

#[test]
fn a_tracers_failure_is_no_empty_success() {
    for (name, cause) in [
        ("err-no-kernel-debuginfo", "debuginfo"),
        ("err-no-systemmap-uretprobe", "list of functions"),
        ("err-no-tracepoint", "no tracepoints"),
    ] {
        assert_refused(capture(&format!("systemtap/{name}.txt")), &[], cause);
    }
    let notes = notes_on(&capture("systemtap/limits-and-formats.txt"), &[]);
    assert_in_order(&notes, &["105 events or stacks were lost", "Its tracer said: MAXACTION"]);
}

#[test]
fn an_unknown_format_is_refused_with_the_known_ones() {
    for text in
        ["<html>\n<p>1</p>\n", "a,b\n1,2\n", "int main() {\n    return 0;\n}\n", "{\"a\": 1}", ""]
    {
        assert_refused(text, &[], "folded stacks; perf script; DTrace aggregations");
    }
    assert_refused("PERFILE2h\0\0\0\na`b\n\0\0 a;b 1\n", &[], "perf script -i FILE");
    assert_refused(std::fs::read(env!("CARGO_BIN_EXE_xprof")).unwrap(), &[], "no format");
    assert_refused("See the file\n  `COPYING' of\nthe year 2007\n", &[], "no format");
    assert_refused(include_str!("../../../README.md"), &[], "no format");
    assert_refused("{\"a\":\n".repeat(100_000), &[], "is JSON, but not");
}
