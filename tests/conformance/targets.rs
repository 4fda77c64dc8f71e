//! Each TARGET form takes the processes that it should, and no others.

use std::fs;

use xprof_tests::{
    Bracket, Cgroup, MS, Program, Report, Sandbox, assert_contains, by_system, cases, stub,
};

cases![
    Linux, Root, Able(Unwinding):
        exec_takes_a_process_from_when_it_is_renamed;
    Root, Able(Unwinding):
        a_command_is_followed_into_its_descendants,
        no_children_leaves_them_out,
        pids_take_present_and_future_descendants_until_all_have_exited,
        exec_takes_running_and_future_processes_but_not_their_children,
        exec_matches_a_name_longer_than_the_kernel_keeps,
        options_narrow_each_other;
    Root, Able(BinaryFiles):
        binary_takes_the_file_whatever_its_process_is_called,
        a_bare_binary_name_takes_every_running_match,
        a_bare_binary_name_is_looked_up_on_path;
    Root, Cgroups, Able(CgroupTarget): cgroup_takes_what_is_in_it_and_below
];

const CHAIN: &str = "main;outer;middle;inner";

#[track_caller]
fn assert_processes(report: &Report, expected: &[&str]) {
    assert_eq!(report.roots(), expected.iter().copied().collect());
}

fn slept(report: &Report, program: &Program) -> f64 {
    report.napping(&format!("{};..;{CHAIN}", program.name))
}

fn a_command_is_followed_into_its_descendants(sandbox: &Sandbox) {
    let (shell, chain) = (sandbox.copy("/bin/sh"), sandbox.workload("chain"));
    let _stranger = sandbox.ready(&[&chain, "1", "wait"]);
    let script = format!("{} -c '{} 300; true'; true", &*shell, &*chain);
    let report = sandbox.trace(&["wall", "--", &shell, "-c", &script]);
    assert_processes(&report, &[&shell.name, &chain.name]);
    report.truth.bracket("slept").assert_holds("the grandchild", slept(&report, &chain));
    report.assert_none(&format!("main;{}", stub("read")));
}

fn no_children_leaves_them_out(sandbox: &Sandbox) {
    let (shell, chain) = (sandbox.copy("/bin/sh"), sandbox.workload("chain"));
    let script = format!("{} 100; true", &*chain);
    assert_processes(
        &sandbox.trace(&["wall", "--no-children", "--", &shell, "-c", &script]),
        &[&shell.name],
    );
    let parent = sandbox.ready(&[&shell, "-c", &format!("{} 1 wait; true", &*chain)]);
    let report = sandbox.trace(&["wall", "--no-children", "--pid", &parent.pid(), "-d", "100ms"]);
    assert_processes(&report, &[&shell.name]);
}

fn pids_take_present_and_future_descendants_until_all_have_exited(sandbox: &Sandbox) {
    let shell = sandbox.copy("/bin/sh");
    let [present, orphan, second] = ["chain"; 3].map(|name| sandbox.workload(name));
    let parent =
        sandbox.ready(&[&shell, "-c", &format!("{} 100 wait; {} 400 &", &*present, &*orphan)]);
    let other = sandbox.ready(&[&second, "50", "wait"]);
    let trace = sandbox.start(&["offcpu", "--pid", &format!("{},{}", parent.pid(), other.pid())]);
    other.run_on();
    let truth = parent.run_on();
    let report = trace.finish();
    assert_processes(&report, &[&shell.name, &present.name, &orphan.name, &second.name]);
    truth.brackets("slept")[1].assert_holds("the orphan", slept(&report, &orphan));
}

fn exec_takes_running_and_future_processes_but_not_their_children(sandbox: &Sandbox) {
    let (named, other) = (sandbox.workload("chain"), sandbox.workload("chain"));
    let running = sandbox.ready(&[&named, "200", "wait"]);
    let trace = sandbox.start(&["wall", "--exec", &named.name]);
    let first = running.run_on().bracket("slept");
    let handed_on = xprof_tests::Truth(
        sandbox.run(&[&other, "50", "then", &named, "200", "then", &other, "50"]),
    );
    let report = trace.interrupt();
    assert_processes(&report, &[&named.name]);
    (first + handed_on.brackets("slept")[1]).assert_holds("both", slept(&report, &named));
    assert!(!report.stderr.contains("nothing matches"));

    let shell = sandbox.copy("/bin/sh");
    let trace = sandbox.start(&["offcpu", "--exec", &shell.name]);
    trace.process.await_stderr(&format!("xprof offcpu -- {}", shell.name));
    sandbox.run(&[&shell, "-c", &format!("{} 50; true", &*other)]);
    assert_processes(&trace.interrupt(), &[&shell.name]);
}

fn exec_matches_a_name_longer_than_the_kernel_keeps(sandbox: &Sandbox) {
    let long = sandbox
        .stand_in(&sandbox.built("chain"), &format!("{}-with-a-long-tail", sandbox.unique_name()));
    let trace = sandbox.start(&["offcpu", "--exec", &long.name]);
    sandbox.run(&[&long, "50"]);
    let report = trace.interrupt();
    let kept = by_system(15, 19);
    report.under(&format!("{};..;{CHAIN}", &long.name[..kept]));
    assert_contains(&report.stderr, &format!("keeps {kept} bytes"));
}

fn exec_takes_a_process_from_when_it_is_renamed(sandbox: &Sandbox) {
    let name = sandbox.unique_name();
    let mut process = sandbox.ready(&[&sandbox.workload("states"), "rename", &name]);
    let trace = sandbox.start(&["offcpu", "--exec", &name]);
    let report = trace.interrupt_after(&mut process);
    report.assert_napped("main;take_name", "slept");
    report.after("renamed").assert_holds("its blocked thread", report.under("bystander"));
}

fn binary_takes_the_file_whatever_its_process_is_called(sandbox: &Sandbox) {
    let (wanted, twin) = (sandbox.workload("chain"), sandbox.workload("chain"));
    let alias = sandbox.unique_name();
    std::os::unix::fs::symlink(&*wanted, sandbox.path(&alias)).unwrap();
    let running = sandbox.ready(&[&wanted, "50", "wait"]);
    let trace = sandbox.start(&["wall", "--binary", &wanted]);
    running.run_on();
    sandbox.run(&[&format!("./{alias}"), "50", "then", &twin, "50"]);
    let report = trace.interrupt();
    // For a moment in an exec, a process has the new file and still its parent's name.
    let named = report.select(|line| !line.has("conformance-*"));
    assert_eq!(named.roots(), [&*wanted.name, &alias].into());
    slept(&report, &wanted);
}

fn a_bare_binary_name_takes_every_running_match(sandbox: &Sandbox) {
    let name = sandbox.unique_name();
    let copies = ["one", "two"].map(|folder| {
        fs::create_dir(sandbox.path(folder)).unwrap();
        sandbox.copy_as(&sandbox.built("chain"), &format!("{folder}/{name}"))
    });
    let _running = copies.each_ref().map(|copy| sandbox.ready(&[copy, "1", "wait"]));
    fs::remove_file(&*copies[1]).unwrap();
    let report = sandbox.trace(&["offcpu", "--binary", &name, "-d", "200ms"]);
    assert_eq!(report.under("_start;..;main"), 2.0 * 200.0 * MS);
    copies.iter().for_each(|copy| assert_contains(&report.stderr, copy));
}

fn a_bare_binary_name_is_looked_up_on_path(sandbox: &Sandbox) {
    let chain = sandbox.workload("chain");
    let path = format!("PATH={}", sandbox.path("").display());
    let trace = sandbox.start_wrapped(&["env", &path], &["offcpu", "--binary", &chain.name]);
    sandbox.run(&[&chain, "50"]);
    slept(&trace.interrupt(), &chain);
}

fn options_narrow_each_other(sandbox: &Sandbox) {
    let (wanted, other) = (sandbox.workload("chain"), sandbox.workload("chain"));
    let _stranger = sandbox.ready(&[&wanted, "1", "wait"]);
    let script = format!("{} 50; {} 50", &*other, &*wanted);
    let report = sandbox.trace(&["offcpu", "--exec", &wanted.name, "--", "sh", "-c", &script]);
    assert_processes(&report, &[&wanted.name]);
    report.assert_none(&format!("main;{}", stub("read")));
}

fn cgroup_takes_what_is_in_it_and_below(sandbox: &Sandbox) {
    let top = Cgroup::create();
    let below = top.child("below");
    let [inside, joining, outside] = ["chain"; 3].map(|name| sandbox.workload(name));
    let [first, second, _third] =
        [&inside, &joining, &outside].map(|chain| sandbox.ready(&[chain, "100", "wait"]));
    below.take(&first);
    for spelling in [&top.folder, top.name()] {
        assert_processes(
            &sandbox.trace(&["offcpu", "--cgroup", spelling, "-d", "50ms"]),
            &[&inside.name],
        );
    }

    let trace = sandbox.start(&["wall", "--cgroup", &top.folder, "--group-by", "cgroup"]);
    top.take(&second);
    std::thread::sleep(std::time::Duration::from_millis(500));
    second.run_on();
    let report = trace.interrupt();
    assert_processes(
        &report,
        &[&format!("[cgroup: {}]", top.name()), &format!("[cgroup: {}]", below.name())],
    );
    assert_eq!(report.under(&inside.name), report.window());
    let moved = report.under(&format!("{};..;main;read", joining.name));
    Bracket { least: 500.0 * MS, most: report.window() }.assert_holds("from the move", moved);
}
