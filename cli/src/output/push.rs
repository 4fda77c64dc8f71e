//! `--push`: profiles go to a fleet's store.

use std::time::{Duration, SystemTime};

use xprof_core::{Failure, Nanos, Profile, counted};
use xprof_formats::otlp;
use xprof_host::signals;
use xprof_net::push::{News, Pusher, Settings, Tally};

use crate::{Error, USAGE, args, message};

/// How long xprof waits at its end for a server that makes no progress, if requests have no timeout.
const PATIENCE: Duration = Duration::from_secs(60);

/// `--push` and its variables, checked before any work is done.
pub struct Destination(Settings);

pub struct Push {
    pusher: Pusher,
    attributes: otlp::Attributes,
    patience: Duration,
}

fn tell(news: News) {
    message::line(&match news {
        News::Retrying(Failure { cause, .. }) => format!("note: {cause}. xprof will try again."),
        News::Refused(Failure { cause, fix }) => {
            format!("note: {cause}, so that request is dropped; {fix}.")
        }
        News::Dropping => {
            "note: too many intervals wait to be pushed, so the oldest are being dropped.".into()
        }
        News::Recovered => "note: pushing works again.".into(),
    });
}

impl Destination {
    pub fn of(options: &args::Push) -> Result<Option<Self>, Error> {
        let settings =
            |url: &Option<String>| Settings::new(url.as_deref(), &|name| std::env::var(name).ok());
        let settings = options.push.as_ref().map(settings).transpose();
        Ok(settings.map_err(|failure| Error::WithStatus(failure, USAGE))?.map(Self))
    }

    /// It starts a thread, so a command must have been forked before.
    pub fn start(self) -> Result<Push, Failure> {
        let (attributes, patience) =
            (self.0.attributes.clone(), self.0.timeout.unwrap_or(PATIENCE));
        Ok(Push { pusher: Pusher::start(self.0, tell)?, attributes, patience })
    }
}

impl Push {
    pub fn add(&self, profile: &Profile) -> Result<(), Failure> {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(Nanos::ZERO, Nanos::from);
        let requests = otlp::requests(profile, &self.attributes, now);
        requests.and_then(|it| self.pusher.add(it)).map_err(|error| {
            Failure::new(
                format!("the profile cannot be pushed: {error}"),
                "write it with -o instead",
            )
        })
    }

    /// Waits for what has been added, or for a signal. Fails if any profile so far has not arrived whole.
    pub fn drain(&self) -> Result<u64, Failure> {
        let signals_before = signals::requests();
        let is_interrupted = || signals::hurry_requested() || signals::requests() > signals_before;
        let Tally { profiles, dropped, last_trouble } =
            self.pusher.drain(self.patience, &is_interrupted);
        if dropped == 0 {
            return Ok(profiles);
        }
        let Failure { cause, fix } = last_trouble.unwrap_or_else(|| {
            Failure::new(
                format!("{} has not answered yet", self.pusher.server()),
                "see the server's log, or raise OTEL_EXPORTER_OTLP_TIMEOUT",
            )
        });
        let all = counted(profiles, "profile", "profiles");
        Err(Failure::new(format!("{dropped} of {all} could not be pushed: {cause}"), fix))
    }

    pub fn finish(self) -> Result<(), Failure> {
        let all = counted(self.drain()?, "profile", "profiles");
        message::line(&format!("pushed {all} to {}", self.pusher.server()));
        Ok(())
    }
}
