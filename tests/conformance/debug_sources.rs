//! Names that the machine lacks: `--debug-dir`, debuginfod, and naming a recording later.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{sleep, spawn};
use std::time::Duration;

use serde_json::Value;
use xprof_tests::{Folded, Outcome, Process, Program, Report, Sandbox, assert_contains, cases};

cases![
    Ebpf, Root:
        the_summary_says_which_file_lacks_names,
        a_debug_folder_names_frames_and_locks,
        a_recording_is_named_later,
        only_roots_zstd_is_unpacked,
        a_failing_server_costs_only_its_names,
        a_server_may_be_a_folder_or_want_headers,
        a_proxy_or_a_signature_is_never_passed_by;
    Ebpf, Root, Debuginfod: debuginfod_is_asked_once
];

const NAMED: &str = "main;outer;middle;inner;inlined_helper;nap;nanosleep";

/// Its symbols go to `debug/NAME.debug`.
fn stripped(sandbox: &Sandbox, workload: &str) -> Program {
    let program = sandbox.workload(workload);
    fs::create_dir_all(sandbox.path("debug")).unwrap();
    sandbox.run(&[
        "objcopy",
        "--only-keep-debug",
        &program,
        &format!("debug/{}.debug", program.name),
    ]);
    sandbox.run(&["strip", &program]);
    program
}

/// The program is gone afterwards, as on another machine.
fn record(sandbox: &Sandbox) -> (Report, Program) {
    let program = stripped(sandbox, "chain-debug");
    let report = sandbox.trace(&["offcpu", "--", &program, "50"]);
    report.assert_none("middle");
    fs::remove_file(&*program).unwrap();
    (report, program)
}

fn build_id(report: &Report, program: &Program) -> String {
    let mut modules = report.recording["modules"].as_array().unwrap().iter();
    modules.find(|it| it["path"] == **program).unwrap()["build_id"].as_str().unwrap().into()
}

fn the_summary_says_which_file_lacks_names(sandbox: &Sandbox) {
    let (report, program) = record(sandbox);
    let id = build_id(&report, &program);
    assert_contains(
        &report.stderr,
        &format!("Names are missing in {} (build id {id}), on ", &*program),
    );
    assert_contains(&report.stderr, "set DEBUGINFOD_URLS, or give --debug-dir");
    let whole = sandbox.trace(&["offcpu", "--", &sandbox.workload("chain"), "50"]);
    assert!(!whole.stderr.contains("Names are missing"), "{}", whole.stderr);
}

fn a_debug_folder_names_frames_and_locks(sandbox: &Sandbox) {
    let (chain, locks) = (stripped(sandbox, "chain-debug"), stripped(sandbox, "locks"));
    let trace = |words: &[&str]| {
        sandbox.trace(&[&words[..1], &["--debug-dir", "debug"], &words[1..]].concat())
    };
    trace(&["offcpu", "--", &chain, "50"]).under(NAMED);
    trace(&["lockwait", "--function", "middle", "--", &chain, "50"])
        .under("[lock: function middle]");
    trace(&["lockwait", "--user", "--", &locks, "holders"]).under("[lock: mutex ledger]");
    sandbox
        .xprof(&["offcpu", "--debug-dir", "missing", "--", &chain])
        .expect_refusal(125, "cannot read --debug-dir");
}

fn a_recording_is_named_later(sandbox: &Sandbox) {
    let (report, program) = record(sandbox);
    let again = || report.again(sandbox, &["--unit", "ns", "--debug-dir", "debug"]);
    assert_eq!(again().total(), report.total());
    assert_eq!(again().under(NAMED), report.under("nanosleep"));

    // Earlier releases did not record the address of an instruction.
    let mut earlier = report.recording.clone();
    let frames = earlier["frames"].as_array_mut().unwrap().iter_mut();
    frames.filter_map(Value::as_object_mut).for_each(|frame| drop(frame.remove("address")));
    fs::write(sandbox.path(&report.recording_file), earlier.to_string()).unwrap();
    again().under("main;outer;middle;inner;nanosleep");

    sandbox.copy_as(&sandbox.built("shapes"), &format!("debug/{}.debug", program.name));
    assert_eq!(again(), report.folded);
}

fn only_roots_zstd_is_unpacked(sandbox: &Sandbox) {
    let program = sandbox.workload("chain-debug");
    sandbox.run(&["objcopy", "--compress-debug-sections=zstd", &program]);
    sandbox.trace(&["offcpu", "--", &program, "50"]).under(NAMED);
    sandbox.run(&["chown", &xprof_tests::NOBODY.to_string(), &program]);
    let report = sandbox.trace(&["offcpu", "--", &program, "50"]);
    report.under("main;outer;middle;inner;nanosleep");
    assert_contains(&report.stderr, "its debug information is unreadable");
}

fn with_server(sandbox: &Sandbox, port: u16, variables: &[&str], words: &[&str]) -> Outcome {
    let urls = format!("DEBUGINFOD_URLS=http://user:secret@127.0.0.1:{port}/");
    let wrapper =
        [&["env", &urls, "DEBUGINFOD_CACHE_PATH=cache", "NO_PROXY=127.0.0.1"], variables].concat();
    let outcome = sandbox.wrapped(&wrapper, words).finish().expect_status(0);
    assert!(!outcome.stderr.contains("secret"), "{}", outcome.stderr);
    outcome
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// elfutils' server, once it has indexed `debug`. It cannot be told an address to listen on, so it and
/// its clients share a network namespace that has only loopback.
fn debuginfod(sandbox: &Sandbox) -> Process {
    let script = r#"ip link set lo up && exec "$0" -vvv -d :memory: -p 8002 -F debug"#;
    let program = xprof_tests::debuginfod_path();
    let server =
        sandbox.spawn(&["unshare", "--net", "sh", "-c", script, program.to_str().unwrap()]);
    server.await_stderr("atype=D");
    server
}

fn debuginfod_is_asked_once(sandbox: &Sandbox) {
    let (report, _) = record(sandbox);
    let (program, unknown) = (stripped(sandbox, "chain-debug"), sandbox.workload("chain-stripped"));
    let server = debuginfod(sandbox);
    let network = format!("--net=/proc/{}/ns/net", server.pid());
    let beside_it = |words: &[&str]| with_server(sandbox, 8002, &["nsenter", &network], words);
    Folded::parse(&beside_it(&["offcpu", "--", &program, "50"]).stdout).under(NAMED);
    let missed = beside_it(&["offcpu", "-o", "missed.json", "--", &unknown, "50"]).stderr;
    assert!(missed.contains("Names are missing") && !missed.contains("note: "), "{missed}");
    drop(server);

    // Both answers are in the cache, so a server that would never answer is not asked.
    let (silent, port) = listen();
    Folded::parse(&with_server(sandbox, port, &[], &["report", &report.recording_file]).stdout)
        .under(NAMED);
    with_server(sandbox, port, &[], &["report", "missed.json"]);
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_err());
}

/// Answers one request.
fn fake(answer: impl FnOnce(TcpStream) + Send + 'static) -> u16 {
    let (listener, port) = listen();
    spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        answer(stream);
    });
    port
}

fn a_failing_server_costs_only_its_names(sandbox: &Sandbox) {
    let (report, _) = record(sandbox);
    let says = |text: &'static str| fake(move |mut stream| drop(stream.write_all(text.as_bytes())));
    let trickles = fake(|mut stream| {
        let mut text = &b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"[..];
        while stream.write_all(std::mem::replace(&mut text, b"x")).is_ok() {
            sleep(Duration::from_millis(50));
        }
    });
    let (_silent, silent) = listen();
    let twice = ["report", &report.recording_file, &report.recording_file];
    let said = with_server(sandbox, silent, &["DEBUGINFOD_TIMEOUT=1"], &twice).stderr;
    assert_eq!(said.matches("asking debuginfod").count(), 1, "{said}");
    for (port, variable, cause) in [
        (silent, "DEBUGINFOD_TIMEOUT=1", "no answer in 1 s"),
        (trickles, "DEBUGINFOD_MAXTIME=1", "downloads took over 1 s"),
        (
            says("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nno ELF..."),
            "A=",
            "it sent another file",
        ),
        (
            says("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nno ELF..."),
            "DEBUGINFOD_MAXSIZE=5",
            "larger than 5 bytes",
        ),
        (says("HTTP/1.1 503 Busy\r\n\r\n"), "A=", "503"),
    ] {
        let outcome = with_server(
            sandbox,
            port,
            &[variable],
            &["report", &report.recording_file, "--unit", "ns"],
        );
        assert_contains(
            &outcome.stderr,
            &format!("note: debuginfod at 127.0.0.1:{port} gave no names for"),
        );
        assert_contains(&outcome.stderr, cause);
        assert!(port != silent || outcome.stderr.contains("asking debuginfod for the names of"));
        assert_eq!(Folded::parse(&outcome.stdout), report.folded);
        assert_eq!(sandbox.run(&["find", "cache", "-type", "f"]), "");
    }
}

/// Gives the request that it got.
fn serving(answer: Vec<u8>) -> (u16, std::thread::JoinHandle<String>) {
    let (listener, port) = listen();
    let serve = move || {
        let (mut stream, _) = listener.accept().unwrap();
        let mut request = [0; 4096];
        let length = stream.read(&mut request).unwrap();
        stream.write_all(&answer).unwrap();
        String::from_utf8_lossy(&request[..length]).to_lowercase()
    };
    (port, spawn(serve))
}

fn a_server_may_be_a_folder_or_want_headers(sandbox: &Sandbox) {
    let (report, _) = record(sandbox);
    let words = ["report", &report.recording_file];
    let debug_file = fs::read_dir(sandbox.path("debug")).unwrap().next().unwrap().unwrap().path();
    let bytes = fs::read(&debug_file).unwrap();
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", bytes.len());
    let (store, stored) = serving([head.as_bytes(), &bytes].concat());
    let redirect = format!(
        "HTTP/1.1 302 Found\r\nContent-Length: 0\r\nLocation: http://127.0.0.1:{store}/file\r\n\r\n"
    );
    let (front, asked) = serving(redirect.into());
    fs::write(sandbox.path("headers"), "\u{feff}X-Token: abc\r\n\r\n").unwrap();
    let outcome = with_server(sandbox, front, &["DEBUGINFOD_HEADERS_FILE=headers"], &words);
    Folded::parse(&outcome.stdout).under(NAMED);
    let [asked, stored] = [asked, stored].map(|it| it.join().unwrap());
    assert!(asked.contains("x-token: abc\r\n") && !stored.contains("x-token"), "{asked}{stored}");

    let wanted = asked.split(' ').nth(1).unwrap();
    let path = sandbox.path(&format!("tree{wanted}"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::rename(debug_file, path).unwrap();
    let urls = format!("DEBUGINFOD_URLS=file://{}", sandbox.path("tree").display());
    let outcome = with_server(sandbox, 0, &[&urls, "DEBUGINFOD_CACHE_PATH=other"], &words);
    Folded::parse(&outcome.stdout).under(NAMED);
}

fn a_proxy_or_a_signature_is_never_passed_by(sandbox: &Sandbox) {
    let (report, _) = record(sandbox);
    let (server, port) = listen();
    let enforcing = format!("DEBUGINFOD_URLS=ima:enforcing http://127.0.0.1:{port} ima:ignore");
    let socks = format!("all_proxy=socks5://127.0.0.1:{port}");
    for (variables, cause) in [
        (&[&*enforcing][..], "ima:enforcing asks for signatures"),
        (
            &["no_proxy=", "NO_PROXY=", "http_proxy=", &socks],
            "all_proxy names no HTTP or HTTPS proxy",
        ),
    ] {
        assert_contains(
            &with_server(sandbox, port, variables, &["report", &report.recording_file]).stderr,
            cause,
        );
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
    assert_eq!(sandbox.run(&["find", "cache", "-type", "f"]), "");
}
