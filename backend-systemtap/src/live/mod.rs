//! Traces that xprof runs itself, and modules that it builds for another machine.

mod compiler;
mod files;
mod headers;
mod machine;
mod module;
mod requirements;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use machine::ThisMachine;
use module::Module;
use xprof_core::{Backend, Capture, Failure, Finding, Request, Support, Target};
use xprof_script_capture::{Header, Os, ScriptCapture, Selection};
use xprof_script_driver::Tracer;

use crate::dialect::Output;
use crate::{NAME, abilities, script};

/// Loading attaches to every process that may be traced.
const TO_START: Duration = Duration::from_secs(180);
/// Each CPU has its share of this for what the probes print, within these bounds.
const BUFFER_MB: (u32, u32, u32) = (256, 1, 16);

pub struct SystemTap {
    /// One that `build` made, to run instead of compiling.
    pub module: Option<PathBuf>,
    /// Files to unwind besides those that the target is known to run.
    pub unwind: Vec<PathBuf>,
    /// The first word of the command that will be launched.
    pub command: Option<PathBuf>,
    /// Is told how a compile is getting on.
    pub progress: fn(&str),
}

/// The one process that SystemTap needs to follow, with its future descendants.
fn only_process(request: &Request, selection: &Selection) -> Option<String> {
    let tree = selection.tree.as_ref().filter(|_| !request.detail.blame)?;
    (tree.roots.len() <= 1 && selection.members.len() <= 1)
        .then(|| tree.roots.iter().map(ToString::to_string).collect())
}

fn notices(request: &Request, selection: &Selection) -> Vec<String> {
    let whom = match only_process(request, selection) {
        Some(_) if selection.members.is_empty() => None,
        Some(_) => Some("the target's threads"),
        None => Some("every thread of the machine"),
    };
    let woken = whom.map(|whom| {
        format!("As it starts, SystemTap wakes {whom} once, so a call such as epoll_wait fails with EINTR.")
    });
    let by_name = Selection::notices(&request.target, "SystemTap", Os::Linux);
    abilities::notices(&request.plan).into_iter().chain(woken).chain(by_name).collect()
}

impl SystemTap {
    pub fn is_installed() -> bool {
        requirements::runner().is_ok()
    }

    /// Gives a module for `kernel`, which is a release or a folder of headers. It serves every
    /// request of this command, rate and functions.
    pub fn build(&self, request: &Request, kernel: &Path) -> Result<Vec<u8>, Failure> {
        abilities::check(request)?;
        requirements::functions(&request.target)?;
        let (stap, headers) = (requirements::compiler()?, headers::find(kernel)?);
        let files = files::of(&request.target, self.command.as_deref(), &self.unwind)?;
        let general = Request::new(
            module::general(&request.plan),
            Default::default(),
            Target::default(),
            Default::default(),
        );
        let settings =
            script::settings(&general, &Selection::anywhere(&general.target, Os::Linux))?;
        let probed = files::probed(&request.target, &files.all);
        let text = script::write(&Header::of(&general, Os::Linux), &settings, &probed)?;
        compiler::compile(&stap, &headers, &text, &files, self.progress)
    }

    fn prebuilt(&self, request: &Request) -> Result<Option<Module>, Failure> {
        let Some(path) = &self.module else { return Ok(None) };
        if !self.unwind.is_empty() {
            let cause = "--unwind cannot add to a module that is built already";
            return Err(Failure::new(cause, "give it to xprof module"));
        }
        Module::read(path, request).map(Some)
    }
}

impl Backend for SystemTap {
    fn name(&self) -> &'static str {
        NAME
    }

    fn check(&self, request: &Request) -> Support {
        let able = abilities::check(request)
            .and_then(|()| self.prebuilt(request))
            .and_then(|module| requirements::check(request, module.is_some()));
        // A look at the processes starts a thread, whose signal a launched command would inherit.
        let selection = || match self.command {
            Some(_) => Selection::anywhere(&request.target, Os::Linux),
            None => Selection::here(&request.target),
        };
        match able {
            Ok(()) => Support::Degraded(notices(request, &selection())),
            Err(failure) => Support::Unavailable(failure),
        }
    }

    fn diagnose(&self) -> Vec<Finding> {
        requirements::diagnose(self)
    }

    fn start(&self, request: Request) -> Result<Box<dyn Capture>, Failure> {
        let module = match self.prebuilt(&request)? {
            Some(module) => module,
            None => {
                let bytes = self.build(&request, request.host.kernel.as_ref())?;
                Module::parse(bytes, "the compiled module", &request)?
            }
        };
        let (staprun, selection) = (requirements::runner()?, Selection::here(&request.target));
        let cannot_run = xprof_script_driver::cannot_run(&staprun);
        let folder =
            tempfile::Builder::new().prefix("xprof-module-").tempdir().map_err(cannot_run)?;
        let (all, least, most) = BUFFER_MB;
        let mut command = Command::new(&staprun);
        command.arg(format!("-b{}", (all / request.host.cpus.max(1)).clamp(least, most)));
        // A new name lets several run at once, but would break a signature.
        command.args((!module.is_signed()).then_some("-R"));
        command.args(only_process(&request, &selection).map(|pid| format!("-x{pid}")));
        command.arg(module.save_in(folder.path()).map_err(cannot_run)?);
        let settings = script::settings(&request, &selection)?;
        command.args(settings.iter().map(|it| format!("{}={}", it.name, it.value)));
        let tracer = Tracer::spawn(command, TO_START).map_err(cannot_run)?;

        let mut output = Output::default();
        let machine = ThisMachine::new(staprun.clone(), request.debug_folders.clone());
        output.parser.machine = Some(Box::new(machine));
        let notices = notices(&request, &selection);
        Ok(Box::new(ScriptCapture::arm(request, &selection, (tracer, output), notices)?))
    }
}
