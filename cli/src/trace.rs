//! Runs a plan from start to report.

use std::time::Duration;

use xprof_core::{Capture, Failure, Nanos, Profile, Request, Target};
use xprof_host::launch::{self, Held, Running};
use xprof_host::{machine, memory, signals, user};

use crate::args::{Form, Selection, Traced};
use crate::backends::Extras;
use crate::command::{self, Ending};
use crate::events::Events;
use crate::naming::Finisher;
use crate::output::push::{self, Push};
use crate::output::{Intervals, Outputs};
use crate::program::no_resources;
use crate::status_line::StatusLine;
use crate::{Error, USAGE, backends, message, plan, target};

/// The longest that a command's end goes unnoticed.
const TICK: Duration = Duration::from_millis(20);
/// Without a command. Waking up is most of what a quiet trace costs.
const QUIET_TICK: Duration = Duration::from_millis(100);

enum Destination {
    Report(Outputs, Box<Finisher>, Option<Push>),
    Intervals(Box<Intervals>),
}

/// What only the command line knows of the target.
struct Subject {
    in_words: String,
    /// The options that select it.
    selection: String,
}

/// A trace whose window is open.
struct Session {
    capture: Box<dyn Capture>,
    subject: Subject,
    /// If a command was launched: how long it may run before `-d` ends the window.
    longest_command: Option<Nanos>,
    events: Option<Events>,
    destination: Destination,
    /// xprof's own CPU time as the window or the interval began, and what starting took if that is yet to be told.
    cpu_at_start: Nanos,
    setup_ns: Nanos,
}

/// Gives the exit status.
pub fn run(traced: &Traced) -> Result<u8, Error> {
    let (options, words) = (traced.options(), &traced.options().target.command);
    signals::install();
    memory::tune_allocator();
    let outputs = Outputs::for_trace(options, traced.events())?;
    let store = push::Destination::of(&options.push)?;
    let mut request = plan::request(traced)?;
    check_outputs(&outputs, &request)?;
    let finisher = Finisher::new(&options.names, &options.tags, traced.no_idle())?;
    let (backend, notices) = backends::choose(&options.backend, Extras::of(options)?, &request)?;
    if request.every.is_some() { outputs.check_intervals() } else { outputs.check() }?;

    let held = hold(&options.target, &mut request.target, traced.events() || outputs.use_stdout())?;
    // Copies of the target's stacks pass through xprof's memory.
    machine::forbid_core_dumps();
    message::detach().map_err(|error| no_resources("start a thread", &error))?;
    let subject = match held {
        None => request.target.to_string(),
        Some(_) => {
            Vec::from_iter([command::shown(words)].into_iter().chain(request.target.filters()))
                .join(Target::NARROWED)
        }
    };
    let opening = format!("tracing {} of {subject} {}", request.plan.quantity(), until(&request));
    let subject = Subject { in_words: subject, selection: target::selection(options) };
    let hint = launch_hint(&options.target, request.plan.name());
    let as_json = options.output.format == Some(Form::JsonLines);
    let events = traced.events().then(|| Events::start(as_json)).transpose()?;
    let push = store.map(push::Destination::start).transpose()?;
    let destination = match request.every {
        None => Destination::Report(outputs, finisher.into(), push),
        Some(_) => Intervals::start(outputs, finisher, push, options.keep, notices.clone())
            .map(|intervals| Destination::Intervals(intervals.into()))
            .map_err(|error| no_resources("start a thread", &error))?,
    };
    let shares_terminal = held.is_some() || events.is_some() || request.every.is_some();
    let longest_command = held.as_ref().map(|_| options.duration.unwrap_or(Nanos::MAX));
    log::debug!("starting {:?}", request.plan);
    let capture = backend.start(request)?;
    // A script tracer drops records if a busy target keeps xprof from reading them. The command has been
    // forked already, and so does not inherit this priority.
    if backend.name() != "ebpf" {
        launch::hasten(std::process::id());
    }
    let cpu_at_start = machine::own_cpu_time();
    let mut session = Session {
        capture,
        subject,
        longest_command,
        events,
        destination,
        cpu_at_start,
        setup_ns: cpu_at_start,
    };

    message::line(&opening);
    notices.iter().for_each(|notice| message::line(&format!("note: {notice}")));
    if held.is_none() && session.capture.poll(Duration::ZERO).threads == 0 {
        message::line(&hint);
    }
    if shares_terminal {
        message::flush(message::BRIEFLY);
    }
    // After a Ctrl-C during start-up, the command is not run at all.
    let held = held.filter(|_| signals::stop_requested().is_none());
    let mut running = held.map(|held| command::release(held, words)).transpose()?;
    let mut status_line = StatusLine::new(shares_terminal);
    session.follow(running.as_mut(), &mut status_line);
    log::debug!("the window closes");
    session.end(running, status_line, &notices)
}

fn check_outputs(outputs: &Outputs, Request { plan, detail, .. }: &Request) -> Result<(), Error> {
    outputs
        .view
        .check(&plan.quantity(), *detail)
        .map_err(|failure| Error::WithStatus(failure, USAGE))?;
    if detail.timeline && !plan.finds_path() && !outputs.show_timeline() {
        return Err(Error::usage(
            "none of the outputs holds a --timeline",
            "add -o FILE.json, -o FILE.html or -o FILE.trace.json",
        ));
    }
    Ok(())
}

/// Makes the process of the command, if there is one, and adds it to the target.
fn hold(
    selection: &Selection,
    target: &mut Target,
    stdout_to_stderr: bool,
) -> Result<Option<Held>, Failure> {
    let Some(((program, arguments), tree)) =
        selection.command.split_first().zip(target.tree.as_mut())
    else {
        return Ok(None);
    };
    let invoker = user::invoker().filter(|_| !selection.as_root);
    let how = launch::Options { run_as: invoker.as_ref(), stdout_to_stderr };
    let process = launch::hold(program, arguments, &how)
        .map_err(|error| no_resources("make a process for the command", &error))?;
    tree.roots.insert(0, process.pid());
    Ok(Some(process))
}

fn until(Request { duration, target, every, .. }: &Request) -> String {
    let end = match (duration, &target.tree) {
        (Some(duration), _) => format!("for {duration}"),
        (None, Some(_)) => "until it ends, or Ctrl-C".into(),
        (None, None) => "until Ctrl-C".into(),
    };
    end + &every.map(|every| format!(", in intervals of {every}")).unwrap_or_default()
}

fn launch_hint(selection: &Selection, plan: &str) -> String {
    let example = selection.exec.as_ref().or(selection.binary.as_ref());
    let example = example.map_or("COMMAND".into(), |name| message::quoted(&name.to_string_lossy()));
    format!(
        "nothing matches yet, and xprof will wait for it. To launch it instead: xprof {plan} -- {example} ..."
    )
}

/// Adds what only the command line knows.
fn stamp(profile: &mut Profile, subject: &Subject, own_ns: Nanos, setup_ns: Nanos) {
    profile.run.target.clone_from(&subject.in_words);
    profile.run.selection.clone_from(&subject.selection);
    let cost = profile.run.cost.get_or_insert_default();
    (cost.own_ns, cost.setup_ns) = (own_ns, setup_ns);
}

impl Session {
    /// Returns when the window should close.
    fn follow(&mut self, mut command: Option<&mut Running>, status_line: &mut StatusLine) {
        while signals::stop_requested().is_none() {
            let progress = self.capture.poll(if command.is_some() { TICK } else { QUIET_TICK });
            self.pass_on();
            let has_ended = command.as_mut().is_some_and(|command| command.exit_status().is_some());
            if progress.done || has_ended || self.events.as_ref().is_some_and(Events::has_failed) {
                return;
            }
            status_line.update(&progress);
        }
    }

    /// The events and intervals that the capture has ready.
    fn pass_on(&mut self) {
        if let Some(events) = &mut self.events {
            events.print(&self.capture.events());
        }
        let Destination::Intervals(intervals) = &mut self.destination else { return };
        for mut profile in self.capture.intervals() {
            let before = std::mem::replace(&mut self.cpu_at_start, machine::own_cpu_time());
            stamp(
                &mut profile,
                &self.subject,
                self.cpu_at_start - before,
                std::mem::take(&mut self.setup_ns),
            );
            self.events.iter_mut().for_each(|events| events.account_for(&mut profile));
            intervals.add(profile);
        }
    }

    fn end(
        mut self,
        running: Option<Running>,
        mut status_line: StatusLine,
        told: &[String],
    ) -> Result<u8, Error> {
        let cpu_at_end = machine::own_cpu_time();
        let longest_command = self.longest_command.filter(|_| signals::stop_requested().is_none());
        let captured = self.capture.stop(&signals::hurry_requested);
        self.pass_on();
        self.events.iter().for_each(Events::settle);
        let ending = running.map(Ending::begin);
        status_line.show("naming frames...");
        let mut profile = self.capture.finish(&signals::hurry_requested);
        let setup_ns =
            self.setup_ns + (machine::own_cpu_time() - cpu_at_end.max(self.cpu_at_start));
        stamp(&mut profile, &self.subject, cpu_at_end - self.cpu_at_start, setup_ns);
        self.events.iter_mut().for_each(|events| events.account_for(&mut profile));
        drop(status_line);
        log::debug!("{} samples are named", profile.samples.len());
        memory::return_free();

        let written = match self.destination {
            Destination::Report(outputs, mut finisher, push) => {
                profile.run.is_whole_command =
                    longest_command.is_some_and(|it| profile.run.window.length_ns < it);
                let profile = finisher.finish(profile);
                let written = outputs.write(&profile, told).err();
                let pushed = push.and_then(|push| outputs.push(&profile, push).err());
                message::all_but_last(written.into_iter().chain(pushed).collect())
            }
            Destination::Intervals(mut intervals) => {
                intervals.add(profile);
                intervals.finish()
            }
        };
        let status = ending.map_or(0, Ending::status);
        let written = written.and(self.events.map_or(Ok(()), Events::finish));
        if let (Err(failure), Err(_)) = (&captured, &written) {
            message::failure(failure);
        }
        written.and(captured).map(|()| status).map_err(Error::from)
    }
}
