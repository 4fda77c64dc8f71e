//! Targets, and xprof itself, in namespaces of their own; and xprof with few capabilities.

use std::fs;

use xprof_tests::{
    Folded, NOBODY, Process, Report, Sandbox, Setting, Truth, assert_contains, cases,
};

cases![Ebpf, Root:
    a_running_container_is_named_from_its_own_files,
    its_short_processes_are_too,
    its_perf_map_goes_by_its_own_pid,
    its_debug_link_cannot_lead_out,
    a_jailed_process_keeps_its_debug_link,
    inside_a_container_xprof_sees_only_that,
    the_least_capabilities_suffice,
    doctor_names_each_missing_capability;
    Guest, Ebpf: a_kernel_that_ignores_cap_perfmon_is_explained
];

const CHAIN: &str = "_start;..;main;outer;middle;inner";
/// Mounts the image under an overlay, and runs the command as process 1 there.
const ENTER: &str = r#"mount -t tmpfs none layers && mkdir layers/upper layers/work layers/root &&
    mount -t overlay none -o lowerdir=image,upperdir=layers/upper,workdir=layers/work layers/root &&
    cd layers/root && mkdir old proc && mount -t proc none proc && pivot_root . old &&
    exec "$@""#;

/// Its programs have the paths of other programs of the machine, and a C library without a debug file.
fn build_image(sandbox: &Sandbox) {
    let script = r#"mkdir -p layers image/usr/bin image/tmp && cp "$0" image/usr/bin/find && cp "$1" image/usr/bin/ls &&
        cp /bin/sh image/usr/bin/sh &&
        for file in $(ldd /bin/sh | grep -o '/[^ ]*'); do cp --parents "$file" image; done"#;
    let [chain, shapes] = ["chain", "shapes"].map(|it| sandbox.built(it).display().to_string());
    sandbox.run(&["sh", "-c", script, &chain, &shapes]);
}

fn in_container<'a>(command: &[&'a str]) -> Vec<&'a str> {
    let unshare =
        ["unshare", "--pid", "--mount", "--net", "--uts", "--ipc", "--fork", "--kill-child"];
    [&unshare[..], &["sh", "-c", ENTER, "sh"], command].concat()
}

fn trace_container(sandbox: &Sandbox, command: &[&str]) -> Report {
    sandbox.trace(&[&["offcpu", "--"], &in_container(command)[..]].concat())
}

fn a_running_container_is_named_from_its_own_files(sandbox: &Sandbox) {
    build_image(sandbox);
    let container = sandbox.ready(&in_container(&["/usr/bin/find", "200", "wait"]));
    let pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.pid())).unwrap();
    let file = format!("/proc/{}/root/usr/bin/find", pid.trim());
    let by_file = sandbox.start(&["offcpu", "--binary", &file, "--pid", &container.pid()]);
    let report = sandbox
        .start(&["offcpu", "--group-by", "pid", "--pid", &container.pid()])
        .finish_after(container);
    report.assert_napped(&format!("[pid: {}];find;{CHAIN}", pid.trim()), "slept");
    report.under("find;_start;..;main;read");
    by_file.finish().under(CHAIN);
}

/// xprof is stopped while they run, so each has gone before it is looked at.
fn its_short_processes_are_too(sandbox: &Sandbox) {
    build_image(sandbox);
    let script = "echo ready; read line; for n in 1 2 3 4 5; do /usr/bin/find 20; done; echo over; read line";
    let mut container = sandbox.ready(&in_container(&["/usr/bin/sh", "-c", script]));
    let trace = sandbox.start(&["offcpu", "--pid", &container.pid()]);
    trace.process.signal(libc::SIGSTOP);
    container.go();
    let truth = container.await_stdout("over");
    trace.process.signal(libc::SIGCONT);
    Report { truth, ..trace.interrupt() }.assert_napped(&format!("find;{CHAIN}"), "slept");
}

fn its_perf_map_goes_by_its_own_pid(sandbox: &Sandbox) {
    build_image(sandbox);
    let report = trace_container(sandbox, &["/usr/bin/ls", "jit", "0"]);
    assert_eq!(report.truth.sum("pid"), 1.0);
    report.under("ls;_start;..;enter_jit;JS:*compiled app.js:7;doze");
}

fn its_debug_link_cannot_lead_out(sandbox: &Sandbox) {
    build_image(sandbox);
    let script = r#"objcopy --only-keep-debug image/usr/bin/find find.debug && strip image/usr/bin/find &&
        objcopy --add-gnu-debuglink=find.debug image/usr/bin/find && ln -s "$PWD/find.debug" image/usr/bin"#;
    sandbox.run(&["sh", "-c", script]);
    let outside = trace_container(sandbox, &["/usr/bin/find", "100"]);
    outside.under("find;_start;..;find+*;nanosleep");
    outside.assert_none("middle");
    fs::rename(sandbox.path("find.debug"), sandbox.path("image/usr/bin/find.debug")).unwrap();
    trace_container(sandbox, &["/usr/bin/find", "100"]).under(CHAIN);
}

fn a_jailed_process_keeps_its_debug_link(sandbox: &Sandbox) {
    let shapes = sandbox.workload("shapes");
    let script = r#"mkdir jail && objcopy --only-keep-debug "$0" a.debug && objcopy -S --add-gnu-debuglink=a.debug "$0""#;
    sandbox.run(&["sh", "-c", script, &shapes]);
    let jailed = sandbox.ready(&[&shapes, "jail"]);
    sandbox.trace(&["offcpu", "--pid", &jailed.pid(), "-d", "10ms"]).under("main;jailed;read");
}

fn inside_a_container_xprof_sees_only_that(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let _outside = sandbox.ready(&[&chain, "1", "wait"]);
    let script = format!(
        r#"{} 600000 & until grep -q nanosleep /proc/2/stack; do sleep 0.05; done; exec "$@""#,
        &*chain
    );
    let private =
        ["unshare", "--pid", "--net", "--fork", "--mount-proc", "sh", "-c", &script, "sh"];
    for target in [["--exec", &chain.name], ["--pid", "2"]] {
        let words = [&["wall", "--group-by", "pid", "-d", "200ms"][..], &target].concat();
        let report = sandbox.start_wrapped(&private, &words).finish();
        assert_eq!(report.under(&format!("[pid: 2];{};{CHAIN}", chain.name)), report.window());
        assert_eq!(report.total(), report.window());
    }
}

const CAPABILITIES: [&str; 6] =
    ["bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore", "syslog"];

/// As a user who has nothing but these.
fn with_only(sandbox: &Sandbox, capabilities: &[&str], arguments: &[&str]) -> Process {
    let list = Vec::from_iter(capabilities.iter().map(|name| format!("+{name}"))).join(",");
    let how = format!(
        "--reuid={NOBODY} --regid={NOBODY} --clear-groups --inh-caps={list} --ambient-caps={list}"
    );
    let xprof = sandbox.copy(sandbox.xprof_path());
    sandbox
        .spawn(&[&["setpriv"], &Vec::from_iter(how.split(' '))[..], &[&xprof], arguments].concat())
}

fn the_least_capabilities_suffice(sandbox: &Sandbox) {
    let _setting = Setting::allow_perf_events();
    let trace = |capabilities: &[&str], words: &[&str]| {
        let outcome = with_only(sandbox, capabilities, words).finish().expect_status(0);
        (Folded::parse(&outcome.stdout), outcome.stderr)
    };
    let chain = sandbox.workload("chain");
    let (own, notes) = trace(&CAPABILITIES[..2], &["wall", "--", &chain, "100"]);
    let slept = Truth(notes.clone()).bracket("slept").in_microseconds(own.0.len());
    slept.assert_holds(
        "a command's own stacks",
        own.under(&format!("{CHAIN};nanosleep;..;[sleep]")),
    );
    assert_contains(&notes, "CAP_SYS_PTRACE");

    // Another user's, whose file is gone and was never readable.
    sandbox.run(&["chmod", "700", &chain]);
    let hung = sandbox.ready(&[&chain, "1", "wait"]);
    fs::remove_file(&*chain).unwrap();
    for plan in ["wall", "offcpu", "lockwait", "accept-latency"] {
        let (others, notes) = trace(&CAPABILITIES, &[plan, "--pid", &hung.pid(), "-d", "50ms"]);
        assert!(!notes.contains("CAP_"), "{notes}");
        if matches!(plan, "wall" | "offcpu") {
            assert_eq!(others.under("_start;..;main;read;..;schedule_[k]"), others.total());
        }
    }
}

fn doctor_names_each_missing_capability(sandbox: &Sandbox) {
    let _setting = Setting::allow_perf_events();
    for missing in CAPABILITIES {
        let rest = Vec::from_iter(CAPABILITIES.into_iter().filter(|&name| name != missing));
        let doctor = with_only(sandbox, &rest, &["doctor"]).finish();
        assert_eq!(
            doctor.status,
            i32::from(CAPABILITIES[..2].contains(&missing)),
            "{}",
            doctor.stdout
        );
        for name in CAPABILITIES {
            let is_named = doctor.stdout.contains(&format!("CAP_{}", name.to_uppercase()));
            // A machine may show the kernel's addresses to everyone.
            assert!(
                is_named == (name == missing) || missing == "syslog" && !is_named,
                "{name}:\n{}",
                doctor.stdout
            );
        }
    }
}

fn a_kernel_that_ignores_cap_perfmon_is_explained(sandbox: &Sandbox) {
    let words = ["offcpu", "--backend", "ebpf", "--pid", "1", "-d", "1ms"];
    with_only(sandbox, &CAPABILITIES, &words)
        .finish()
        .expect_refusal(1, "perf_event_paranoid to 2");
}
