//! A CTF folder, through the real babeltrace2. No stock kernel has lockdep's events, so the trace is
//! written here, with the fields that LTTng gives them.

use std::fs;

use xprof_tests::{Sandbox, assert_contains, cases, unwrapped};

cases![Babeltrace: a_folder_gives_waits_holds_and_holders, any_other_folder_is_explained];

const EVENTS: [&str; 4] = ["acquire", "contended", "acquired", "release"];
const METADATA: &str = r#"/* CTF 1.8 */
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; base = 16; } := address;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; }; };
env { hostname = "db"; };
clock { name = monotonic; freq = 1000; offset_s = 1700000000; };
typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; } := time;
stream {
    packet.context := struct { u32 cpu_id; };
    event.header := struct { u32 id; time timestamp; };
    event.context := struct { u32 _tid; string _procname; u32 _depth; address _callstack_kernel[_depth]; };
};
"#;

fn write_trace(sandbox: &Sandbox) {
    let declared = (0..).zip(EVENTS).map(|(id, name)| {
        let flags = if id == 0 { "u32 _flags;" } else { "" };
        format!("event {{ name = lock_{name}; id = {id}; fields := struct {{ {flags} string _name; address _lockdep_addr; }}; }};\n")
    });
    let mut stream = [0xc1fc_1fc1u32, 0].map(u32::to_le_bytes).concat();
    for (ms, tid, id) in
        [(0u64, 1u32, 0u32), (1, 1, 2), (5, 2, 0), (6, 2, 1), (41, 1, 3), (42, 2, 2), (50, 2, 3)]
    {
        let (name, frame) =
            (format!("\"t{tid}\"\0"), 0xffff_ffff_8100_0010 + 0x100 * u64::from(tid));
        let flags: &[u8] = if id == 0 { &[0; 4] } else { &[] };
        let parts: [&[u8]; 9] = [
            &id.to_le_bytes(),
            &ms.to_le_bytes(),
            &tid.to_le_bytes(),
            name.as_bytes(),
            &1u32.to_le_bytes(),
            &frame.to_le_bytes(),
            flags,
            b"&mm->mmap_lock\0",
            &0xa0u64.to_le_bytes(),
        ];
        stream.extend(parts.concat());
    }
    fs::create_dir_all(sandbox.path("-trace/kernel")).unwrap();
    fs::write(
        sandbox.path("-trace/kernel/metadata"),
        METADATA.to_owned() + &declared.collect::<String>(),
    )
    .unwrap();
    fs::write(sandbox.path("-trace/kernel/channel0_0"), stream).unwrap();
    fs::write(sandbox.path("kallsyms"), "ffffffff81000100 T do_brk\nffffffff81000200 T fault\n")
        .unwrap();
}

fn a_folder_gives_waits_holds_and_holders(sandbox: &Sandbox) {
    write_trace(sandbox);
    let report = |format: &str, input: &str| {
        let words =
            ["report", "--blame", "--kallsyms", "kallsyms", "--format", format, "--", input];
        sandbox.xprof(&words).expect_status(0).stdout
    };
    let expected = "\"t2\";fault_[k];[lock: &mm->mmap_lock];--;do_brk_[k];\"t1\" 36000\n";
    assert_eq!(report("folded", "-trace"), expected);
    assert_contains(
        &unwrapped(&report("summary", "-trace")),
        "40.0 ms &mm->mmap_lock, \"t1\" 1 in do_brk_[k] ",
    );
    for options in [&[][..], &["--clock-date"]] {
        fs::write(
            sandbox.path("text"),
            sandbox.run(&[&["babeltrace2", "./-trace"], options].concat()),
        )
        .unwrap();
        assert_eq!(report("folded", "text"), expected);
    }
}

fn any_other_folder_is_explained(sandbox: &Sandbox) {
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.xprof(&["report", "empty"]).expect_refusal(1, "or a CTF trace with its metadata");
    sandbox
        .wrapped(&["env", "PATH=/none"], &["report", "empty"])
        .finish()
        .expect_refusal(1, "install babeltrace2");
}
