//! Sound captures that are not read are refused for their true cause. The texts follow the tools' format strings.

use crate::common::assert_refused;
use crate::recorded::gzip;

#[test]
fn each_other_tool_that_prints_stacks_is_named() {
    let stack = "\n    vfs_read+0x1\n    do_syscall_64+0x2\n    -     cp (7)\n        5\n";
    for (tool, heading) in [
        ("capable", "TIME      UID    PID    COMM             CAP  NAME                 AUDIT"),
        (
            "compactsnoop",
            "COMM           PID    NODE ZONE         ORDER MODE      LAT(ms)           STATUS",
        ),
        ("criticalstat", "Finding critical section with IRQ disabled for > 100us"),
        (
            "deadlock",
            "Tracing... Hit Ctrl-C to end.\n----------------\nPotential Deadlock Detected!",
        ),
        ("funcslower", "Tracing function calls slower than 1 ms... Ctrl+C to quit."),
        ("klockstat", "            Caller   Avg Spin  Count   Max spin Total spin"),
        ("klockstat", "            Caller  Avg Wait    Count   Max Wait   Total Wait"),
        ("memleak", "[10:20:30] Top 10 stacks with outstanding allocations:"),
        ("oomkill", "Tracing OOM kills... Ctrl-C to stop."),
        ("opensnoop", "PID    COMM              FD ERR PATH"),
        (
            "tcpdrop",
            "TIME     PID     IP SADDR:SPORT          > DADDR:DPORT          STATE (FLAGS)",
        ),
        ("bcc's trace", "PID     TID     COMM            FUNC             -"),
        ("futexctn", "app[7] lock 0x55d0c0a01123 contended 5 times, 12 avg usecs [max: 20, min 3]"),
        ("biostacks", "Tracing block I/O with init stacks. Hit Ctrl-C to end."),
        ("bpftrace printed one by one", "Attaching 1 probe..."),
    ] {
        let text = format!("{heading}{stack}");
        assert_refused(text.replace(' ', "\u{a0}"), &[], tool);
        assert_refused(text, &[], tool);
    }
}

#[test]
fn a_capture_that_caught_nothing_is_called_that() {
    for text in [
        "Attaching 2 probes...\n^C\n\n",
        "Tracing off-CPU time (us) of PID 7 by user + kernel stack for 5 secs.\n\n",
        "Sampling at 49 Hertz of all threads by user + kernel stack... Hit Ctrl-C to end.\n",
        "dtrace: description 'profile-99 ' matched 1 probe\n",
        "dtrace: script 'a.d' matched 2 probes\nCPU     ID                    FUNCTION:NAME\n  0      2      :END\n",
        "# ========\n# perf version : 6.1\n# ========\n",
        "# tracer: nop\n#\n",
        "",
    ] {
        assert_refused(text, &[], "caught nothing");
    }
}

#[test]
fn other_json_is_never_called_damaged() {
    for (text, whose) in [
        (
            "{\"type\": \"attached_probes\"}\n{\"type\": \"map\", \"data\": \"xprof\"}\n",
            "bpftrace's",
        ),
        (
            r#"{"$schema": "https://www.speedscope.app/s.json", "version": "0.1", "exporter": "xprof"}"#,
            "speedscope's",
        ),
        (r#"{"traceEvents": [{"name": "a"},"#, "trace events"),
        (r#"{"format": 7, "version": "x"}"#, "not an xprof recording"),
    ] {
        assert_refused(text, &[], whose);
    }
}

#[test]
fn a_small_gzipped_recording_cannot_fill_the_memory() {
    let bomb = [gzip(br#"{"format":"xprof","version":1,"#), packed_spaces().repeat(1000)].concat();
    assert_refused(bomb, &[], "unpacks to more than 200 times its size");
}

fn packed_spaces() -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut packed, &vec![b' '; 4 << 20]).unwrap();
    packed.finish().unwrap()
}
