//! Every kind of script for FreeBSD compiles, and keeps to the D that FreeBSD has.

use xprof_tests::{Outcome, Sandbox, assert_contains, cases};

cases![
    Root, DCompiler: every_script_compiles, a_misspelt_member_fails;
    : every_script_keeps_to_freebsds_dialect, what_only_linux_accepts_is_rejected
];

const PLANS: [&str; 12] = [
    "oncpu",
    "offcpu --state io",
    "offcpu --min 1ms --blame",
    "wall --min 1ms",
    "wall --timeline",
    "lockwait",
    "lockwait --kernel --min 1ms",
    "lockwait --user --idle --blame",
    "accept-latency",
    "accept-latency unix --timeline",
    "accept-latency --port 80 --min 1ms",
    "lockwait --user --kernel --function main",
];
/// PID stands for this process, which a script is only compiled for.
const TARGETS: [&str; 3] = ["", "--pid PID --exec a\"b/*c\\ -d 1s", "--pid PID --no-children"];

/// These are all from FreeBSD's source: its providers, libdtrace's tables and dt_options.c.
const PROBES: [&str; 24] = [
    "dtrace:::BEGIN",
    "dtrace:::END",
    "sched:::on-cpu",
    "sched:::off-cpu",
    "sched:::wakeup",
    "proc:::create",
    "proc:::exec-success",
    "proc:::exit",
    "proc:::lwp-exit",
    "proc:::signal-send",
    "syscall::_umtx_op:",
    "syscall::semop:",
    "syscall::flock:",
    "syscall::fcntl:",
    "syscall::kevent:",
    "syscall::poll:",
    "fbt::solisten_",
    "fbt::soisconnected:entry",
    "fbt::soaccept:entry",
    "fbt::soabort:entry",
    "fbt::uipc_abort:entry",
    "fbt::tcp_usr_abort:entry",
    "lockstat:::",
    "pid",
];
const FUNCTIONS: &str = "count exit inet_ntoa inet_ntoa6 max ntohs printa printf progenyof quantize \
     stack stringof strjoin substr sum trunc ustack";
const OPTIONS: &str = "aggrate aggsize bufsize dynvarsize pgmax quiet stackframes strsize switchrate \
     ustackframes zdefs";

fn script(sandbox: &Sandbox, arguments: &str, os: &str) -> String {
    let line = format!("script {arguments} --backend dtrace --os {os}");
    let line = line.replace("PID", &std::process::id().to_string());
    sandbox.xprof(&line.split_whitespace().collect::<Vec<_>>()).expect_status(0).stdout
}

fn all(sandbox: &Sandbox, os: &str) -> Vec<String> {
    let pairs = PLANS.iter().flat_map(|plan| TARGETS.map(|target| format!("{plan} {target}")));
    let possible = pairs.filter(|line| !line.contains("--function") || line.contains("--pid"));
    possible.map(|line| script(sandbox, &line, os)).collect()
}

fn compile(sandbox: &Sandbox, scripts: &[String]) -> Outcome {
    let mut words =
        vec![concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/freebsd").into(), "compile-d".into()];
    for (at, script) in scripts.iter().enumerate() {
        words.push(format!("{at}.d"));
        std::fs::write(sandbox.path(&format!("{at}.d")), script).unwrap();
    }
    xprof_tests::Process::spawn(sandbox.command(&words)).finish()
}

fn every_script_compiles(sandbox: &Sandbox) {
    let scripts = all(sandbox, "freebsd");
    assert_eq!(scripts.len(), 35);
    compile(sandbox, &scripts).expect_status(0);
}

fn a_misspelt_member_fails(sandbox: &Sandbox) {
    for (plan, member) in
        [("offcpu", "td_wmesg"), ("lockwait", "lo_name"), ("accept-latency", "sol_qlen")]
    {
        let misspelt = script(sandbox, plan, "freebsd").replace(member, &format!("{member}x"));
        let said = compile(sandbox, &[misspelt]).expect_status(1).stderr;
        assert_contains(&said, &format!("{member}x is not a member"));
    }
}

/// Without what stands between `open` and `close`.
fn without(text: &str, open: &str, close: &str) -> String {
    let mut parts = text.split(open);
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |kept, part| kept + part.split_once(close).map_or("", |it| it.1))
}

/// The compiler that is at hand is Linux's, which accepts more and does not know FreeBSD's probes.
fn foreign_to_freebsd(script: &str) -> Vec<String> {
    let code = without(&script.replace("\\\"", ""), "/*", "*/");
    let code: String = code.split('"').step_by(2).collect();
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let listed = |list: &str, word: &str| list.split(' ').any(|known| known == word);
    let options = code.lines().filter_map(|line| line.strip_prefix("#pragma D option "));
    let options = options.filter(|option| !listed(OPTIONS, option.split('=').next().unwrap()));
    let probes = code.split([' ', ',', '\n']).filter(|word| word.matches(':').count() == 3);
    let probes = probes.filter(|probe| !PROBES.iter().any(|known| probe.starts_with(known)));
    let called =
        code.match_indices('(').map(|(at, _)| code[..at].rsplit(|c| !is_word(c)).next().unwrap());
    let called = called.filter(|name| !name.is_empty() && !listed(FUNCTIONS, name));
    // A stack is no value there: it can only be an aggregation's key.
    let stacks = code.split([';', '{']).map(str::trim).filter(|statement| {
        let keys = statement.rsplit_once("] =").filter(|_| statement.starts_with('@'));
        keys.map_or(*statement, |keys| keys.1).contains("stack(")
    });
    let others = ["`", "//", "task_struct", "args["].into_iter().filter(|text| code.contains(text));
    options.chain(probes).chain(called).chain(stacks).chain(others).map(Into::into).collect()
}

fn every_script_keeps_to_freebsds_dialect(sandbox: &Sandbox) {
    for script in all(sandbox, "freebsd") {
        assert_eq!(foreign_to_freebsd(&script), [""; 0], "{script}");
    }
}

fn what_only_linux_accepts_is_rejected(sandbox: &Sandbox) {
    assert!(all(sandbox, "linux").iter().all(|script| !foreign_to_freebsd(script).is_empty()));
    let good = script(sandbox, "offcpu", "freebsd");
    for addition in [
        "sched:::on-cpu { self->kept = stack(); }",
        "sched:::on-cpu { kept[tid, ustack()] = 1; }",
        "syscall::futex:entry { }",
        "rawtp:sched::sched_switch { }",
        "sched:::on-cpu { self->since = vmlinux`jiffies; }",
        "sched:::on-cpu { self->message = d_path(0); }",
        "#pragma D option maxframes=9",
    ] {
        assert_eq!(foreign_to_freebsd(&format!("{good}\n{addition}\n")).len(), 1, "{addition}");
    }
}
