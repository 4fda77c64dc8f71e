//! `xprof module` and `--module`, where they fail. A fake stap says what the real one does.

use std::fs;

use xprof_tests::{Process, Sandbox, assert_contains, cases};

cases![
    Linux:
        each_refusal_of_stap_is_explained,
        a_long_compile_shows_progress_and_can_be_interrupted,
        wrong_requests_are_refused,
        what_is_no_module_is_refused;
    Linux, NewHeaders: a_real_stap_is_too_old_for_a_new_kernel
];

const BUILD: [&str; 8] = ["module", "offcpu", "--binary", "/bin/sh", "--for", "./", "-o", "out.ko"];

/// Runs xprof with the shell script `body` for its stap, and the sandbox for the kernel's headers.
fn with_compiler(sandbox: &Sandbox, body: &str, arguments: &[&str]) -> Process {
    fs::write(sandbox.path(".config"), "").unwrap();
    sandbox.write_program("stap", format!("#!/bin/sh\necho $$ >pid\n{body}\n"));
    let path = format!("PATH={}:/usr/bin:/bin", sandbox.path("").display());
    sandbox.spawn(&[&["env", &path, &sandbox.xprof_path()], arguments].concat())
}

fn each_refusal_of_stap_is_explained(sandbox: &Sandbox) {
    let no_match = |probe| format!("semantic error: no match\n        source: probe {probe}");
    for (said, cause) in [
        (no_match("kernel.trace(\"sched:sched_switch\")"), "may be too old for it: probe kernel"),
        (no_match("kprobe.function(\"unix_accept\")"), "lacks the kernel's list of functions"),
        (no_match("process(\"/a\").function(\"b\").call"), "found no such function"),
        (
            "a.c:1:2: error: passing argument 2 of task_work_cancel\nPass 4: compilation failed."
                .into(),
            "may be too old for the kernel: a.c:1:2: error: passing argument 2",
        ),
        (
            "semantic error: while resolving\n source: probe kernel.trace(\"a\")\nsemantic error: b".into(),
            "SystemTap failed: semantic error: b",
        ),
        ("Pass 1: parsed\nstap: out of memory".into(), "SystemTap failed: stap: out of memory"),
        (String::new(), "stap failed: exit status: 1"),
    ] {
        let xprof = with_compiler(sandbox, &format!("echo '{said}' >&2; exit 1"), &BUILD);
        xprof.finish().expect_refusal(1, cause);
        assert_eq!(sandbox.files(), [".config", "pid", "stap"]);
    }
    with_compiler(sandbox, "true", &BUILD).finish().expect_refusal(1, "stap left no module");
}

fn a_long_compile_shows_progress_and_can_be_interrupted(sandbox: &Sandbox) {
    let xprof = with_compiler(sandbox, "echo 'Pass 3: translated to C' >&2; sleep 600", &BUILD);
    xprof.await_stderr("10 s: compiling C, step 4 of 4\n");
    xprof.signal(libc::SIGINT);
    xprof.finish().expect_refusal(1, "interrupted while compiling");
    assert_eq!(sandbox.spawn(&["ps", "-p", sandbox.read("pid").trim()]).finish().status, 1);
    assert_eq!(sandbox.files(), [".config", "pid", "stap"]);
}

fn wrong_requests_are_refused(sandbox: &Sandbox) {
    let with = |more: &[&'static str]| [&BUILD[..], more].concat();
    for (arguments, status, cause) in [
        (BUILD[..6].to_vec(), 2, "name it with -o FILE.ko"),
        (with(&["--backend", "ebpf"]), 2, "only SystemTap has modules"),
        (with(&["--unit", "ms"]), 2, "--unit has no part in a module"),
        (with(&["--unwind", "stap"]), 1, "--unwind stap: not a readable 64-bit ELF file"),
        (with(&["--cgroup", "/"]), 1, "SystemTap cannot do --cgroup"),
        (vec!["module", "oncpu", "--for", "0.1", "-o", "a.ko"], 1, "/lib/modules/0.1/build has no"),
        (vec!["module", "oncpu", "-o", "no/such.ko"], 1, "cannot write no/such.ko"),
        (
            vec!["oncpu", "--exec", "x", "--backend", "ebpf", "--module", "a"],
            2,
            "for SystemTap alone",
        ),
        (
            vec!["oncpu", "--exec", "x", "--module", "a", "--unwind", "b"],
            1,
            "cannot add to a module",
        ),
    ] {
        with_compiler(sandbox, "exit 9", &arguments).finish().expect_refusal(status, cause);
        assert!(!sandbox.path("pid").exists());
    }
}

fn what_is_no_module_is_refused(sandbox: &Sandbox) {
    fs::write(sandbox.path("empty"), "").unwrap();
    fs::write(sandbox.path("cut"), &fs::read("/bin/sh").unwrap()[..999]).unwrap();
    for (file, cause) in [
        ("missing", "cannot read the module missing"),
        (".", "cannot read the module ."),
        ("empty", "empty is not a whole module of xprof's"),
        ("cut", "cut is not a whole module"),
        ("/bin/sh", "/bin/sh is not a whole module"),
    ] {
        let arguments = ["oncpu", "--backend", "auto", "--module", file, "--", "touch", "ran"];
        sandbox.xprof(&arguments).expect_refusal(125, cause);
        assert!(!sandbox.path("ran").exists());
    }
}

/// SystemTap 5.1 and Linux 6.12.
fn a_real_stap_is_too_old_for_a_new_kernel(sandbox: &Sandbox) {
    let headers = std::env::var("KERNEL_HEADERS").unwrap();
    let xprof = sandbox.xprof(&[&BUILD[..5], &[&headers], &BUILD[6..]].concat());
    assert_contains(&xprof.expect_refusal(1, "may be too old").stderr, "released after the kernel");
}
