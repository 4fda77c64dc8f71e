//! Events for which the kernel does not run a probe. Nothing makes it skip one on demand, so these
//! cases take away what the probe has left.

use xprof_tests::{Process, Report, Sandbox, Trace, assert_contains, cases};

use crate::accept_latency::server;

cases![Ebpf, Root: tcp_connections_are_timed_without_their_arrivals, a_unix_one_is_only_counted];

/// Empties the tracer's table of queued connections, and says how many it had.
fn forget_arrivals(tracer: &Process) -> usize {
    let mut arrivals = crate::bpf_state::open::<4>(tracer, "arrivals");
    let sockets: Vec<u64> = arrivals.keys().map(Result::unwrap).collect();
    sockets.iter().filter(|socket| arrivals.remove(socket).is_ok()).count()
}

fn without_arrivals<'a>(sandbox: &'a Sandbox, kind: &str) -> (Process, Trace<'a>) {
    let mut server = server(sandbox, "halting", kind);
    let trace = sandbox.start(&["accept-latency", "--pid", &server.pid()]);
    server.go();
    server.await_stdout("arrived most");
    assert!(forget_arrivals(&trace.process) >= 3);
    server.go();
    server.await_stdout("latency");
    (server, trace)
}

/// One is accepted. The other two stay until the listener closes, or until the trace ends.
fn tcp_connections_are_timed_without_their_arrivals(sandbox: &Sandbox) {
    for closes in [true, false] {
        let (server, trace) = without_arrivals(sandbox, "tcp");
        let report = if closes {
            trace.finish_after(server)
        } else {
            Report { truth: server.await_stdout("latency"), ..trace.interrupt() }
        };
        let left = if closes {
            report.before("closed") - report.before("arrived")
        } else {
            report.after("arrived")
        };
        assert_eq!(report.losses(), []);
        assert_eq!(report.number("/listeners/0/tally/count"), 3.0);
        report.assert_waited("take;accept", "latency");
        (left * 2.0).assert_holds("left", report.under("[never accepted]"));
    }
}

fn a_unix_one_is_only_counted(sandbox: &Sandbox) {
    let (_server, trace) = without_arrivals(sandbox, "unix");
    let report = trace.interrupt();
    assert_eq!((report.number("/listeners/0/tally/count"), report.total()), (1.0, 0.0));
    assert_contains(&report.stderr, "1 connection is counted without a time");
}
