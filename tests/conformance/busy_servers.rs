//! `accept-latency` under load.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

use xprof_tests::{
    Process, Sandbox, Setting, assert_contains, assert_near, assert_share, await_asleep, cases,
    field, is_emulated,
};

use crate::accept_latency::{assert_true, run_wrapped, server};

cases![
    Ebpf, Root:
        a_full_buffer_loses_no_connection,
        events_end_when_their_reader_does,
        events_that_a_stalled_reader_never_gets_are_counted,
        the_tracepoints_of_all_calls_serve_with_a_notice;
    Ebpf, Root, Alone: a_discarded_twin_is_not_a_lost_connection;
    Ebpf, Root, Alone, Nginx: nginx_counts_the_same_connections_and_memory_stays_flat
];

fn nginx(sandbox: &Sandbox, listen: &str, location: &str) -> Process {
    let program = sandbox.copy(xprof_tests::nginx_path());
    let name = &program.name;
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"));
    let settings = format!(
        "daemon off; user root; worker_processes 2; pid {name}.pid; error_log stderr notice; events {{}}
         http {{ access_log off; {} server {{ listen {listen};
           location / {{ {location}; }} location /status {{ stub_status; }} }} }}",
        folders.join(" ")
    );
    fs::write(sandbox.path(&format!("{name}.conf")), settings).unwrap();
    let folder = sandbox.path("");
    let nginx = sandbox.spawn(&[
        &program,
        "-e",
        "stderr",
        "-p",
        folder.to_str().unwrap(),
        "-c",
        &format!("{name}.conf"),
    ]);
    nginx.await_stderr("start worker process ");
    nginx
}

/// nginx's own count, which includes this connection.
fn accepted(mut stream: impl Read + Write) -> f64 {
    stream.write_all(b"GET /status HTTP/1.0\r\n\r\n").unwrap();
    let answer = std::io::read_to_string(stream).unwrap();
    answer.split_once("requests\n").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// The bytes of a tracer's heap and of its BPF maps, once it has caught up and read the files it needs.
fn memory(tracer: &Process) -> f64 {
    await_asleep(&tracer.pid());
    let status = fs::read_to_string(format!("/proc/{}/status", tracer.pid())).unwrap();
    let maps: f64 = tracer.descriptors().iter().filter_map(|info| field(info, "memlock:")).sum();
    // The resident size would also grow whenever the kernel merges pages into a huge one.
    1024.0 * field(&status, "VmData:").unwrap() + maps
}

/// wrk opens a connection for each request to a proxy, which opens one to a server on a unix socket.
fn nginx_counts_the_same_connections_and_memory_stays_flat(sandbox: &Sandbox) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let socket = sandbox.path("app.sock");
    let names = [format!("tcp:{address}"), format!("unix:{}", socket.display())];
    let servers = [
        nginx(sandbox, &address.to_string(), &format!("proxy_pass http://{}", names[1])),
        nginx(sandbox, &names[1], "return 204"),
    ];
    let traces =
        servers.each_ref().map(|nginx| sandbox.start(&["accept-latency", "--pid", &nginx.pid()]));
    let counts = || {
        [
            accepted(TcpStream::connect(address).unwrap()),
            accepted(UnixStream::connect(&socket).unwrap()),
        ]
    };
    let load_until = |count: f64| {
        while counts()[1] < count {
            sandbox.run(&[
                "wrk",
                "-t1",
                "-c32",
                "-d2s",
                "-H",
                "Connection: close",
                &format!("http://{address}/"),
            ]);
        }
        traces.each_ref().map(|trace| memory(&trace.process))
    };
    let connections = if is_emulated() { 5_000.0 } else { 100_000.0 };
    let before = load_until(connections / 10.0);
    let after = load_until(counts()[1] + connections);
    // The proxy is still passing on wrk's last requests.
    sleep(Duration::from_millis(500));
    let counts = counts();
    for (at, trace) in traces.into_iter().enumerate() {
        let report = trace.interrupt();
        assert_eq!(report.number("/listeners/0/tally/count"), counts[at], "{}", names[at]);
        let whole =
            report.under(&format!("_start;..;ngx_event_accept;accept4;[listener: {}]", names[at]));
        assert_share("under the accepting call", whole, report.total(), 99.0);
        assert_near("memory", after[at], before[at], 2.0);
    }
}

/// xprof is stopped for the whole flood.
fn a_full_buffer_loses_no_connection(sandbox: &Sandbox) {
    let server = server(sandbox, "flood", "unix");
    let trace = sandbox.start(&["accept-latency", "--events", "--pid", &server.pid()]);
    trace.process.signal(libc::SIGSTOP);
    server.run_on();
    trace.process.signal(libc::SIGCONT);
    let report = trace.finish();
    assert_eq!(report.number("/listeners/0/tally/count"), 150_000.0);
    let unprinted = 150_000 - report.truth.0.lines().count();
    assert_contains(
        &report.stderr,
        &format!(" {unprinted} accepts are in the totals but have no event line"),
    );
}

fn a_discarded_twin_is_not_a_lost_connection(sandbox: &Sandbox) {
    let inside = ["unshare", "--net", "sh", "-c", r#"ip link set lo up && exec "$0""#];
    let twins = sandbox.workload("twins");
    let report = sandbox.trace(&[&["accept-latency", "--"], &inside[..], &[&twins]].concat());
    assert_eq!(report.number("/listeners/0/tally/count"), report.truth.sum("accepts"));
    assert!(!report.stderr.contains("connections are missing"), "{}", report.stderr);
}

fn events_end_when_their_reader_does(sandbox: &Sandbox) {
    let program = sandbox.workload("queues");
    let mut server = sandbox.ready(&[&program, "slow", "unix"]);
    // Nothing else ends a trace of a name.
    let arguments = ["accept-latency", "--events", "-o", "kept.folded", "--exec", &program.name];
    let pipeline = sandbox.wrapped(&["sh", "-c", r#""$@" | head -n 1"#, "sh"], &arguments);
    pipeline.await_stderr("tracing ");
    server.go();
    assert_eq!(pipeline.finish().stdout.lines().count(), 1);
    assert_contains(&sandbox.read("kept.folded"), "take;accept;[listener: unix:");
}

fn events_that_a_stalled_reader_never_gets_are_counted(sandbox: &Sandbox) {
    sandbox.run(&["mkfifo", "pipe"]);
    let mut server = server(sandbox, "churn", "unix");
    let xprof = sandbox.wrapped(
        &["sh", "-c", r#"exec "$@" >pipe"#, "sh"],
        &["accept-latency", "--events", "--pid", &server.pid()],
    );
    let reader = fs::File::open(sandbox.path("pipe")).unwrap();
    xprof.await_stderr("tracing ");
    server.go();
    server.await_stdout("done");
    xprof.signal(libc::SIGINT);
    xprof.await_stderr("waiting for the reader");
    sleep(Duration::from_millis(300));
    xprof.signal(libc::SIGINT);
    let stderr = xprof.finish().expect_status(0).stderr;
    let text = std::io::read_to_string(reader).unwrap();
    assert!(text.ends_with(".sock\n"));
    assert_contains(
        &stderr,
        &format!("note: {} events were not written", 10_000 - text.lines().count()),
    );
}

fn the_tracepoints_of_all_calls_serve_with_a_notice(sandbox: &Sandbox) {
    let _setting = Setting::allow_perf_events();
    let sees_all = sandbox.xprof(&["doctor"]).stdout.contains("hooks kernel functions");
    for kind in ["unix", "tcp"] {
        let report =
            run_wrapped(sandbox, &Sandbox::WITHOUT_TRACEFS, server(sandbox, "full", kind), &[]);
        assert_true(kind, &report);
        assert_eq!(
            report.stderr.contains("Every system call of the machine"),
            !sees_all,
            "{}",
            report.stderr
        );
    }
}
