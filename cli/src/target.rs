//! Turns the TARGET options into a target.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use xprof_core::{Binary, Failure, Pid, Target, Tid, Tree};
use xprof_host::{binary, process};

use crate::args::{Selection, Tracing};
use crate::{Error, USAGE, command, message};

/// A launched command's pid is added to the tree once it has one.
pub fn resolve(selection: &Selection) -> Result<Target, Error> {
    let held = !selection.command.is_empty();
    let roots: Vec<Pid> =
        selection.pid.iter().map(|&pid| running_process(Pid(pid))).collect::<Result<_, _>>()?;
    let has_tree = held || !roots.is_empty();
    check_no_children(selection)?;
    Ok(Target {
        tree: has_tree.then_some(Tree { roots, follow_children: !selection.no_children, held }),
        exec: selection.exec.as_deref().map(process_name).transpose()?,
        binaries: selection.binary.as_deref().map(binary::find).transpose()?.unwrap_or_default(),
        cgroup: selection.cgroup.clone(),
        programs: Vec::new(),
        launched: Vec::new(),
    })
}

/// The words that would trace the same target again, for as long.
pub fn selection(Tracing { target, duration, .. }: &Tracing) -> String {
    let option =
        |name, value: &OsStr| format!("--{name} {}", message::quoted(&value.to_string_lossy()));
    let pids = Vec::from_iter(target.pid.iter().map(u32::to_string)).join(",");
    let words = [
        duration.map(|it| {
            format!("-d {}", humantime::format_duration(it.into()).to_string().replace(' ', ""))
        }),
        (!pids.is_empty()).then(|| option("pid", pids.as_ref())),
        target.exec.as_deref().map(|name| option("exec", name)),
        target.binary.as_deref().map(|name| option("binary", name)),
        target.cgroup.as_deref().map(|path| option("cgroup", path.as_os_str())),
        target.no_children.then(|| "--no-children".into()),
        (!target.command.is_empty()).then(|| format!("-- {}", command::shown(&target.command))),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

pub fn check_no_children(selection: &Selection) -> Result<(), Error> {
    let Selection { pid, exec, binary, command, no_children, .. } = selection;
    if *no_children && pid.is_empty() && command.is_empty() && exec.is_none() && binary.is_none() {
        return Err(Error::usage(
            "--no-children has no process to apply to",
            "add --pid or -- COMMAND",
        ));
    }
    Ok(())
}

/// The executables that the target runs, as far as its options tell.
pub fn programs(selection: &Selection) -> Result<Vec<Binary>, Error> {
    let found = if let Some(wanted) = &selection.binary {
        binary::find(wanted)?
    } else if let Some(name) = &selection.exec {
        binary::of_processes_named(name)
    } else {
        let launched =
            selection.command.first().map(|it| binary::of_command(it)).unwrap_or_default();
        launched
            .into_iter()
            .chain(binary::of_processes(selection.pid.iter().map(|&pid| Pid(pid))))
            .collect()
    };
    if found.is_empty() {
        let cause = "--function needs the target's executable, and no such ELF file was found";
        return Err(Failure::new(cause, "name it with --binary PATH").into());
    }
    Ok(found)
}

pub fn running_process(pid: Pid) -> Result<Pid, Failure> {
    match process::status(Tid(pid.0)) {
        Some(status) if status.pid != pid => Err(Failure::new(
            format!("{pid} is a thread of process {}", status.pid),
            format!("use --pid {} --group-by thread", status.pid),
        )),
        Some(status) if !status.exited => Ok(pid),
        _ => Err(Failure::new(
            format!("no process with pid {pid} is running"),
            "check the pid; for short-lived processes use --exec NAME or -- COMMAND",
        )),
    }
}

/// Kernel threads have names like `kworker/0:1`, so only what is plainly a path is refused.
pub fn process_name(name: &OsStr) -> Result<Vec<u8>, Error> {
    let bytes = name.as_bytes();
    let failure = if bytes.is_empty() {
        Failure::new("--exec needs a name", "give it as ps -o comm shows it")
    } else if ["/", "./", "../"].iter().any(|start| bytes.starts_with(start.as_bytes())) {
        let path = message::quoted(&name.to_string_lossy());
        let fix =
            format!("use --binary {path} for the processes that run it, or -- {path} to launch it");
        Failure::new("--exec takes the name of a process, not a path", fix)
    } else {
        return Ok(bytes.to_vec());
    };
    Err(Error::WithStatus(failure, USAGE))
}
