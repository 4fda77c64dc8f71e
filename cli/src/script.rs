//! `xprof script`. The script may run elsewhere, so nothing is looked up on this machine.

use std::path::Path;

use xprof_core::{Host, Pid, Request, Target, Tree};
use xprof_dtrace::Os;
use xprof_formats::Unit;

use crate::args::{Selection, Traced, Tracing};
use crate::{Error, USAGE, message, plan, target};

/// `what` is being made, and it is no report.
pub fn refuse_options_of_reports(traced: &Traced, what: &str, fix: &str) -> Result<(), Error> {
    let Tracing { output, every, push, tags, names, .. } = traced.options();
    let for_report = [
        ("--format", output.format.is_some()),
        ("--unit", output.unit.is_some_and(|unit| unit != Unit::Us)),
        ("--invert", output.invert),
        ("--group-by", !output.group_by.is_empty()),
        ("--events", traced.events()),
        ("--no-idle", traced.no_idle()),
        ("--every", every.is_some()),
        ("--push", push.push.is_some()),
        ("--tag", !tags.tag.is_empty()),
        ("--debug-dir", !names.debug_dir.is_empty()),
    ];
    let given = for_report.iter().find(|option| option.1);
    given.map_or(Ok(()), |(option, _)| {
        Err(Error::usage(format!("{option} has no part in {what}"), fix))
    })
}

pub fn run(traced: &Traced, os: Option<Os>) -> Result<u8, Error> {
    let Tracing { duration, backend, module, unwind, target: selection, output, .. } =
        traced.options();
    let is_dtrace = backend == xprof_dtrace::NAME;
    if !is_dtrace && backend != xprof_systemtap::NAME {
        let fix = "add --backend dtrace or --backend systemtap";
        return Err(Error::usage("a script is for one tracer", fix));
    }
    if !is_dtrace && os == Some(Os::FreeBSD) {
        return Err(Error::usage("SystemTap is for Linux alone", "use --backend dtrace"));
    }
    if module.is_some() || !unwind.is_empty() {
        let cause = "--module and --unwind have no part in a script";
        return Err(Error::usage(cause, "give stap -d FILE for each file to unwind"));
    }
    let fix = "save the script with > FILE, and give the report's options to xprof report";
    if !output.output.is_empty() {
        return Err(Error::usage("-o has no part in a script", fix));
    }
    refuse_options_of_reports(traced, "a script", fix)?;
    let target = target_of(selection)?;
    let (plan, detail) = plan::of(traced, &target)?;
    let request =
        Request { duration: *duration, ..Request::new(plan, detail, target, Host::default()) };
    let program =
        selection.binary.as_ref().or(selection.exec.as_ref()).map(|it| it.to_string_lossy());
    let written = match is_dtrace {
        true => xprof_dtrace::stand_alone(&request, os.unwrap_or(Os::THIS)),
        false => xprof_systemtap::stand_alone(&request, program.as_deref()),
    };
    let (script, notices) = written.map_err(|failure| Error::WithStatus(failure, USAGE))?;
    if selection.binary.is_some() {
        message::line("note: A script matches --binary by its name, as --exec does.");
    }
    notices.iter().for_each(|notice| message::line(&format!("note: {notice}")));
    crate::output::to_stdout("the script", |out| out.write_all(script.as_bytes()))?;
    Ok(0)
}

fn target_of(selection: &Selection) -> Result<Target, Error> {
    if !selection.command.is_empty() {
        return Err(Error::usage("a script cannot launch a command", "select it by --exec NAME"));
    }
    let file =
        selection.binary.as_deref().map(|path| Path::new(path).file_name().unwrap_or_default());
    if file.is_some() && selection.exec.is_some() {
        return Err(Error::usage(
            "in a script --binary is a name, like --exec",
            "give one of them",
        ));
    }
    target::check_no_children(selection)?;
    let roots: Vec<Pid> = selection.pid.iter().copied().map(Pid).collect();
    let follow_children = !selection.no_children;
    Ok(Target {
        tree: (!roots.is_empty()).then_some(Tree { roots, follow_children, held: false }),
        exec: selection.exec.as_deref().or(file).map(target::process_name).transpose()?,
        cgroup: selection.cgroup.clone(),
        ..Target::default()
    })
}
