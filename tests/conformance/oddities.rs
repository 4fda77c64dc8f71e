//! Unwind data and names as they occur outside a compiler's usual output.

use std::fs;

use xprof_tests::{Report, Sandbox, assert_contains, assert_share, cases};

cases![
    Ebpf, Root:
        code_without_unwind_data_is_whole,
        a_context_is_whole_from_its_start,
        start_up_code_and_new_threads_are_whole,
        a_return_probe_hides_no_caller,
        stubs_are_named_after_their_functions,
        folded_functions_keep_both_names;
    Ebpf, Root, X86:
        a_frame_may_be_based_on_any_register_or_expression,
        other_coroutines_are_whole_too,
        a_guess_by_the_frame_pointer_is_not_called_whole,
        moved_code_keeps_its_names,
        minidebuginfo_names_a_stripped_program,
        split_dwarf_has_the_inlined_calls
];

fn trace(sandbox: &Sandbox, plan: &str, mode: &str) -> Report {
    sandbox.trace(&[plan, "--", &sandbox.workload("oddities"), mode])
}

#[track_caller]
fn assert_whole_under(report: &Report, chain: &str) {
    report.assert_napped(chain, "slept");
    report.with("doze").assert_none("[truncated]");
}

fn code_without_unwind_data_is_whole(sandbox: &Sandbox) {
    let report = sandbox.trace(&["offcpu", "--", &sandbox.workload("chain-bare"), "100"]);
    report.assert_napped("_start;..;main;outer;middle;inner", "slept");
    report.assert_none("[truncated]");
}

fn a_frame_may_be_based_on_any_register_or_expression(sandbox: &Sandbox) {
    for layout in ["oddities", "oddities-debug-frame"] {
        let program = sandbox.workload(layout);
        let report = sandbox.trace(&["offcpu", "--", &program, "expression"]);
        let chain = "expression;based_on_expression;under_expression;based_on_r12;doze";
        report.assert_napped(&format!("_start;..;main;..;{chain}"), "slept");
        let report = sandbox.trace(&["oncpu", "--", &program, "rax"]);
        assert_eq!(
            report.under("_start;..;main;..;rax;based_on_rax;count_down"),
            report.under("count_down")
        );
    }
}

fn a_context_is_whole_from_its_start(sandbox: &Sandbox) {
    assert_whole_under(&trace(sandbox, "offcpu", "context"), "__start_context;in_coroutine;doze");
}

fn other_coroutines_are_whole_too(sandbox: &Sandbox) {
    assert_whole_under(&trace(sandbox, "offcpu", "planted"), "plant_return;in_coroutine;doze");
    assert_whole_under(&trace(sandbox, "offcpu", "zero"), "in_coroutine;doze");
}

fn a_guess_by_the_frame_pointer_is_not_called_whole(sandbox: &Sandbox) {
    let report = trace(sandbox, "offcpu", "guessed");
    report.assert_napped("[truncated];_start;..;main;guessed;beyond_reason;doze", "slept");
    assert_eq!(report.loss("guessed-caller"), report.under("[truncated]"));
    assert_contains(&report.stderr, "may skip callers");
}

/// At this rate samples land in the code that runs the constructors, and in threads that are still in clone.
fn start_up_code_and_new_threads_are_whole(sandbox: &Sandbox) {
    let (chain, oddities) = (sandbox.workload("chain"), sandbox.workload("oddities"));
    let script = format!("for i in $(seq 100); do {} 0; done; {} threads", &*chain, &*oddities);
    let report = sandbox.trace(&[
        "oncpu",
        "-F",
        if xprof_tests::is_emulated() { "499" } else { "4999" },
        "--",
        "sh",
        "-c",
        &script,
    ]);
    report.under("clone*");
    let stubs =
        ["clone*", "_init", "_fini", "frame_dummy", "__do_global_dtors_aux", "*register_tm_clones"];
    for function in stubs {
        report.assert_none(&format!("[truncated];{function}"));
    }
    report.assert_none(&format!("{}+*", chain.name));
}

fn a_return_probe_hides_no_caller(sandbox: &Sandbox) {
    assert_whole_under(
        &trace(sandbox, "offcpu", "return-probe"),
        "_start;..;main;return_probe;probed;doze",
    );
}

/// Before the trace, and during it.
fn moved_code_keeps_its_names(sandbox: &Sandbox) {
    let program = sandbox.workload("oddities-debug-frame");
    let mut moved = sandbox.ready(&[&program, "moved"]);
    let trace = sandbox.start(&["offcpu", "--pid", &moved.pid()]);
    moved.go();
    assert_whole_under(&trace.finish_after(moved), "_start;..;main;..;moved;doze");
    let mut trace = sandbox.start(&["offcpu", "--", &program, "moved"]);
    trace.process.go();
    assert_whole_under(&trace.finish(), "_start;..;main;..;moved;doze");
}

/// A stub is one jump, on which a processor takes so few interrupts that a trace may have no sample there.
fn stubs_are_named_after_their_functions(sandbox: &Sandbox) {
    const MOST_TRACES: usize = 30;
    let in_stubs = |report: &Report| {
        let stubs = ["call_labs;*@plt", "call_labs;[plt]", "call_labs;*+0x*"];
        report.select(|line| stubs.iter().any(|stub| line.has(stub))).total()
    };
    let mut traces = (0..MOST_TRACES).map(|_| trace(sandbox, "oncpu", "stubs"));
    let report = traces.find(|it| in_stubs(it) > 0.0).expect("no sample hit a stub");
    let named = report.under("_start;..;main;stubs;call_labs;labs@plt");
    assert_share("in the stub of labs", named, in_stubs(&report), 100.0);
}

fn folded_functions_keep_both_names(sandbox: &Sandbox) {
    assert_whole_under(
        &trace(sandbox, "offcpu", "refunds"),
        "main;count_orders (or count_refunds);doze",
    );
}

fn minidebuginfo_names_a_stripped_program(sandbox: &Sandbox) {
    let report = sandbox.trace(&["offcpu", "--", &sandbox.workload("chain-mini"), "50"]);
    report.assert_napped("_start;..;main;outer;middle;inner", "slept");
}

fn split_dwarf_has_the_inlined_calls(sandbox: &Sandbox) {
    let [split, packaged] = ["chain-split", "chain-packaged"].map(|name| sandbox.workload(name));
    fs::copy(sandbox.built("chain-packaged.dwp"), format!("{}.dwp", &*packaged)).unwrap();
    for program in [split, packaged] {
        let report = sandbox.trace(&["offcpu", "--", &program, "50"]);
        report.assert_napped("main;outer;middle;inner;inlined_helper;nap", "slept");
    }
}
