//! `xprof module`.

use std::path::Path;

use xprof_core::Failure;

use crate::Error;
use crate::args::Traced;

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Traced, _: Option<&Path>) -> Result<u8, Error> {
    Err(Failure::new("xprof module needs Linux", "build the module there").into())
}

#[cfg(target_os = "linux")]
pub fn run(traced: &Traced, kernel: Option<&Path>) -> Result<u8, Error> {
    use xprof_core::Request;
    use xprof_host::signals;

    use crate::backends::Extras;
    use crate::output::file;
    use crate::{message, plan, script};

    let options = traced.options();
    if !["auto", xprof_systemtap::NAME].contains(&options.backend.as_str()) {
        return Err(Error::usage("only SystemTap has modules", "leave --backend out"));
    }
    script::refuse_options_of_reports(traced, "a module", "give it when you trace with --module")?;
    let path = match &options.output.output[..] {
        _ if options.module.is_some() => {
            return Err(Error::usage(
                "--module runs a module, and builds none",
                "name the new one with -o",
            ));
        }
        [path] if path != "-" => path,
        _ => return Err(Error::usage("a module goes to one file", "name it with -o FILE.ko")),
    };
    if options.duration.is_some() {
        message::line("note: A module has no duration. Give -d when you trace with --module.");
    }
    let cannot_write = |error| {
        let cause = format!("cannot write {}: {error}", path.display());
        Failure::new(cause, "choose a place that you may write to, and that has room")
    };
    file::check(path).map_err(cannot_write)?;
    signals::install();
    let request = Request { duration: None, ..plan::request(traced)? };
    let kernel = kernel.map_or(request.host.kernel.clone().into(), Path::to_owned);
    let module = Extras::of(options)?.into_systemtap().build(&request, &kernel)?;
    let content = |output: &mut dyn std::io::Write| output.write_all(&module);
    let written = match file::is_stream(path) {
        true => file::open_stream(path).and_then(|stream| file::fill(stream, content)),
        false => file::write(
            path,
            file::Manner { readers: file::Readers::Anyone, keeps_old: false },
            content,
        ),
    };
    written.map_err(cannot_write)?;
    let (name, shown) = (request.plan.name(), message::quoted(&path.to_string_lossy()));
    message::line(&format!("Where staprun is installed: xprof {name} --module {shown} ..."));
    Ok(0)
}
