//! Names are true, after the process and even its file have gone.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use xprof_tests::{MS, Process, Program, Report, Sandbox, cases, stub};

cases![
    Linux, Root, Able(LateNames):
        cpp_names_stay_apart,
        rust_names_stay_whole,
        an_exec_starts_afresh;
    Root, Able(LateNames):
        a_stripped_function_is_not_named_after_its_neighbour,
        inlined_calls_and_lines_come_from_debug_information,
        a_library_loaded_over_another_has_its_own_names,
        forked_siblings_have_their_own_names,
        odd_process_names_stay_one_frame;
    Root, Able(AnyFile):
        a_debug_link_is_followed_only_to_the_right_file,
        a_debug_file_is_found_by_build_id,
        a_binary_replaced_before_the_trace_keeps_its_names,
        a_binary_overwritten_during_the_trace_keeps_its_names,
        another_mount_namespace_has_its_own_files,
        a_reused_pid_has_its_own_names,
        a_process_outlives_its_main_thread
];

const CHAIN: &str = "main;outer;middle;inner";

fn offcpu(sandbox: &Sandbox, command: &[&str]) -> Report {
    sandbox.trace(&[&["offcpu", "--"], command].concat())
}

fn a_stripped_function_is_not_named_after_its_neighbour(sandbox: &Sandbox) {
    let stripped = sandbox.workload("chain-stripped");
    let report = offcpu(sandbox, &[&stripped, "50"]);
    // The same link with its symbols left in tells where the two static functions start.
    let symbols = fs::read_to_string(sandbox.built("chain-exported.symbols")).unwrap();
    let start = |name| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" t {name}"))).unwrap();
        format!("{}+0x{}", stripped.file_name(), line[..16].trim_start_matches('0'))
    };
    report.under(&format!(
        "main;outer;{};{};{}",
        start("middle"),
        start("inner"),
        stub("nanosleep")
    ));
}

fn inlined_calls_and_lines_come_from_debug_information(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &[&sandbox.workload("chain-debug"), "50"]);
    report.under(&format!("{CHAIN};inlined_helper;nap;{}", stub("nanosleep")));
    let frames = report.recording["frames"].as_array().unwrap();
    let helper = frames.iter().find(|frame| frame["name"] == "inlined_helper").unwrap();
    let source = include_str!("../workloads/chain.c");
    let line = source.lines().position(|line| line.contains("return nap(")).unwrap() + 1;
    assert!(
        helper["file"].as_str().unwrap().ends_with("chain.c") && helper["line"] == line,
        "{helper}"
    );
}

/// A stripped program, and its symbols in `split.debug`.
fn split(sandbox: &Sandbox) -> Program {
    let program = sandbox.workload("chain-debug");
    sandbox.run(&[
        "objcopy",
        "--only-keep-debug",
        "--compress-debug-sections",
        &program,
        "split.debug",
    ]);
    sandbox.run(&["strip", &program]);
    program
}

fn a_debug_link_is_followed_only_to_the_right_file(sandbox: &Sandbox) {
    // Without a build id, the link's checksum decides.
    for removed in [".nothing", ".note.gnu.build-id"] {
        let program = split(sandbox);
        sandbox.run(&["objcopy", "--add-gnu-debuglink=split.debug", "-R", removed, &program]);
        offcpu(sandbox, &[&program, "50"]).under(&format!("{CHAIN};inlined_helper"));
        sandbox.copy_as(&sandbox.built("shapes"), "split.debug");
        let unnamed = format!("{}+*", program.name);
        offcpu(sandbox, &[&program, "50"])
            .under(&format!("{}nanosleep", format!("{unnamed};").repeat(4)));
    }
}

fn a_debug_file_is_found_by_build_id(sandbox: &Sandbox) {
    let program = split(sandbox);
    let notes = sandbox.run(&["readelf", "-n", &program]);
    let id = notes.lines().find_map(|line| line.trim().strip_prefix("Build ID: ")).unwrap();
    let folder = sandbox.path(&format!("debug/.build-id/{}", &id[..2]));
    fs::create_dir_all(&folder).unwrap();
    fs::rename(sandbox.path("split.debug"), folder.join(format!("{}.debug", &id[2..]))).unwrap();
    let private = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        r#"mount --bind debug /usr/lib/debug && exec "$@""#,
        "-",
    ];
    let report = sandbox.start_wrapped(&private, &["offcpu", "--", &program, "50"]).finish();
    // That mount also hides libc's debug file, if it is installed.
    report.under(&format!(
        "_start;__libc_start_main;libc.so.6+*;{CHAIN};inlined_helper;nap;nanosleep"
    ));
    assert!(
        report.recording["modules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|module| module["build_id"] == id)
    );
}

fn cpp_names_stay_apart(sandbox: &Sandbox) {
    let report = offcpu(sandbox, &[&sandbox.workload("names-cpp")]);
    for kind in ["int", "double"] {
        report.under(&format!(
            "main;(anonymous namespace)::serve;shop::Till<{kind}>::operator();nanosleep"
        ));
    }
}

fn rust_names_stay_whole(sandbox: &Sandbox) {
    offcpu(sandbox, &[&sandbox.workload("names-rust")])
        .under("names::main;names::Pair<[u8: 2]>::rest");
    offcpu(sandbox, &[&sandbox.workload("names-rust-v0")])
        .under("names::main;<names::Pair<[u8: 2]>>::rest");
}

fn a_binary_replaced_before_the_trace_keeps_its_names(sandbox: &Sandbox) {
    fs::create_dir(sandbox.path("my (odd) folder")).unwrap();
    let program = sandbox.copy_as(&sandbox.built("chain-stripped"), "my (odd) folder/old one");
    let process = sandbox.ready(&[&program, "50", "wait"]);
    fs::rename(&*sandbox.workload("shapes"), &*program).unwrap();
    let trace = sandbox.start(&["offcpu", "--pid", &process.pid()]);
    process.run_on();
    trace.finish().under("old one;_start;..;main;outer;old one+*;old one+*;nanosleep");
}

fn a_binary_overwritten_during_the_trace_keeps_its_names(sandbox: &Sandbox) {
    let (program, other) = (sandbox.workload("chain"), sandbox.workload("shapes"));
    let script = format!("{0} 500; cp {1} {0}; {0} deep 1; : >{0}", &*program, &*other);
    let report = offcpu(sandbox, &["sh", "-c", &script]).with(&program.name);
    report.under(CHAIN);
    report.under("main;deep;recurse;doze");
}

fn another_mount_namespace_has_its_own_files(sandbox: &Sandbox) {
    let (outside, inside) = (sandbox.workload("shapes"), sandbox.workload("chain"));
    let script = format!("mount --bind {} {1} && exec {1} 500", &*inside, &*outside);
    let report = offcpu(sandbox, &["unshare", "--mount", "sh", "-c", &script]);
    report.assert_napped(CHAIN, "slept");
}

fn a_process_outlives_its_main_thread(sandbox: &Sandbox) {
    let program = sandbox.workload("shapes");
    for by_binary in [false, true] {
        let process = sandbox.ready(&[&program, "leave-early"]);
        let pid = process.pid();
        let narrowing: &[&str] = if by_binary { &["--binary", &program.name] } else { &[] };
        let trace = sandbox.start(&[&["offcpu", "--pid", &pid], narrowing].concat());
        std::thread::sleep(std::time::Duration::from_millis(200));
        let report = trace.finish_after(process);
        report.assert_napped("survivor;doze", "slept");
        assert!(report.under("survivor;..;read") >= 200.0 * MS);
    }
}

/// Neither program is position-independent, so their code lies at the same addresses.
fn an_exec_starts_afresh(sandbox: &Sandbox) {
    let (first, second) = (sandbox.workload("chain-no-pie"), sandbox.workload("chain-static"));
    let report = offcpu(sandbox, &[&first, "200", "then", &second, "300"]);
    for (program, slept) in [first, second].iter().zip(report.truth.brackets("slept")) {
        slept.assert_holds("each", report.napping(&format!("{};_start;..;{CHAIN}", program.name)));
    }
}

fn two_libraries_at_one_address(sandbox: &Sandbox, mode: &str) {
    let (apple, pear) = (sandbox.workload("apple.so"), sandbox.workload("pear.so"));
    let report = offcpu(sandbox, &[&sandbox.workload("loader"), mode, &apple, &pear]);
    let addresses = report.truth.all("address");
    assert!(
        addresses.iter().all(|&address| address == addresses[0]),
        "the workload proves nothing"
    );
    let sleeps = report.counts(sandbox);
    for fruit in ["apple", "pear"] {
        let stack = format!("_start;..;main;{mode};use;run;in_{fruit};..;[sleep]");
        assert_eq!(sleeps.under(&stack), 150.0);
    }
    sleeps.with("[sleep]").assert_none("[truncated]");
    report.assert_truncation_is_announced();
}

fn a_library_loaded_over_another_has_its_own_names(sandbox: &Sandbox) {
    two_libraries_at_one_address(sandbox, "turns");
}

fn forked_siblings_have_their_own_names(sandbox: &Sandbox) {
    two_libraries_at_one_address(sandbox, "siblings");
}

/// In a pid namespace of its own, where the next pid can be set. xprof must use its numbers.
fn a_reused_pid_has_its_own_names(sandbox: &Sandbox) {
    let (first, second) = (sandbox.workload("chain"), sandbox.workload("shapes"));
    let next = "echo 499 >/proc/sys/kernel/ns_last_pid";
    let script = format!("{next}; {} 100; {next}; {} deep 1; true", &*first, &*second);
    let private = ["unshare", "--pid", "--fork", "--mount-proc"];
    let report = sandbox
        .start_wrapped(&private, &["offcpu", "--group-by", "pid", "--", "sh", "-c", &script])
        .finish();
    report.under(&format!("[pid: 500];{};_start;..;{CHAIN}", first.name));
    report.under(&format!("[pid: 500];{};_start;..;main;deep;recurse;doze", second.name));
}

fn odd_process_names_stay_one_frame(sandbox: &Sandbox) {
    for (name, frame) in [
        (&b"a b [3] 12"[..], "a b [3] 12"),
        (b"x", "x"),
        (b"semi;colon", "semi:colon"),
        (b"\x1b[2J\nline", "?[2J?line"),
        (b"caf\xe9 <&>", "caf\u{fffd} <&>"),
    ] {
        let path = sandbox.path("").join(OsStr::from_bytes(name));
        // FreeBSD names a process after the file that a link leads to.
        match cfg!(target_os = "freebsd") {
            true => fs::rename(&*sandbox.workload("chain"), &path).unwrap(),
            false => std::os::unix::fs::symlink(sandbox.built("chain"), &path).unwrap(),
        }
        let mut command =
            sandbox.command(&sandbox.xprof_words(&["offcpu", "--group-by", "thread", "--"]));
        command.arg(&path).arg("20");
        let outcome = Process::spawn(command).finish().expect_status(0);
        let folded = xprof_tests::Folded::parse(&outcome.stdout);
        folded.under(&format!("[thread: {frame} *;{frame};_start;..;{CHAIN}"));
        assert!(!outcome.stderr.contains('\x1b'));
    }
}
