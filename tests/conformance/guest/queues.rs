//! Accept queues of the whole machine.

use xprof_tests::{Folded, Sandbox, Setting, assert_contains, cases};

use crate::accept_latency::{self as shared, server};

cases![
    Guest, Ebpf: the_bare_command_finds_the_server, system_calls_serve_where_functions_cannot_be_hooked
];

fn the_bare_command_finds_the_server(sandbox: &Sandbox) {
    assert_contains(&sandbox.xprof(&["doctor"]).stdout, "hooks kernel functions");
    let (unix, tcp) = (server(sandbox, "slow", "unix"), server(sandbox, "slow", "tcp"));
    let xprof = sandbox.spawn_xprof(&["accept-latency", "unix"]);
    xprof.await_stderr("tracing ");
    let truth = unix.run_on();
    tcp.run_on();
    xprof.signal(libc::SIGINT);
    let report = Folded::parse(&xprof.finish().expect_status(0).stdout);
    assert_eq!(report.under("serve;take;accept;[listener: unix:*"), report.total());
    let waited = truth.bracket("latency").in_microseconds(report.0.len());
    waited.assert_holds("microseconds", report.total());
}

fn system_calls_serve_where_functions_cannot_be_hooked(sandbox: &Sandbox) {
    let _setting = Setting::change("/proc/sys/kernel/ftrace_enabled", "0");
    assert_contains(&sandbox.xprof(&["doctor"]).stdout, "hooks system calls");
    shared::a_sleeping_handler_is_blamed(sandbox);
    shared::accepts_through_io_uring_are_timed(sandbox);
    shared::waiting_for_room_is_not_time_in_the_queue(sandbox);
    shared::connections_cross_the_window(sandbox);
    shared::a_closing_listener_leaves_its_connections_unaccepted(sandbox);
}
