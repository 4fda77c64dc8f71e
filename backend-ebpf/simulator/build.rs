//! Compiles the probes for the host, together with the simulated kernel's structs.

use std::path::PathBuf;
use std::{env, fs};

const PROBES: &str = "../bpf";

/// A line of C for each program in `source`, where `SEC("section")` stands above `int name(`.
fn list_programs(source: &str) -> impl Iterator<Item = String> {
    source.lines().zip(source.lines().skip(1)).filter_map(|(above, line)| {
        let section = above.strip_prefix("SEC(")?.strip_suffix(')')?;
        let (name, _) = line.strip_prefix("int ")?.split_once('(')?;
        Some(format!("PROGRAM({name}, {section})\n"))
    })
}

fn main() {
    for source in [PROBES, "kernel.c", "platform.h", "fake_sockets.h", "fake_tasks.h"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let target = ["OS", "ARCH"].map(|part| env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap());
    if target != ["linux", "x86_64"] {
        return;
    }
    let mut programs = Vec::new();
    let mut paths = vec![PathBuf::from(PROBES)];
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(folder) => paths.extend(folder.map(|entry| entry.unwrap().path())),
            Err(_) => programs.extend(list_programs(&fs::read_to_string(path).unwrap())),
        }
    }
    programs.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    fs::write(out.join("programs.inc"), programs.concat()).unwrap();
    cc::Build::new()
        .file("kernel.c")
        .includes([PROBES.into(), out])
        .define("ARCH_x86_64", None)
        .std("gnu11")
        .opt_level(1)
        .debug(false)
        .flags(["-fno-strict-aliasing", "-Wno-unused-parameter", "-Wno-unknown-pragmas"])
        .warnings_into_errors(true)
        .compile("simulated_kernel");
}
