//! One attempt to send a request, and what OTLP says to do after it.

use std::io::{Read, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use ureq::Agent;
use ureq::http::{HeaderMap, StatusCode, Uri};
use xprof_core::Failure;

use super::Settings;
use crate::tls;

const RETRYABLE: [u16; 4] = [429, 502, 503, 504];
const LONGEST_ANSWER: u64 = 64 << 10;
const CHECK_ADDRESS: &str =
    "check that the server is running, and that this is its OTLP/HTTP port, usually 4318";

pub enum Outcome {
    Accepted,
    /// Sending it again may help, after the time that the server has asked for.
    Postponed(Failure, Option<Duration>),
    Refused(Failure),
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_profiles: i64,
}

pub struct Client {
    agent: Agent,
    url: Uri,
    headers: HeaderMap,
    compresses: bool,
    pub server: String,
}

/// Seconds, or a date.
fn retry_after(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(then.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => "check the credential in OTEL_EXPORTER_OTLP_HEADERS",
        404 | 405 => {
            "check the URL; the Collector needs a profiles pipeline, and --feature-gates=service.profilesSupport"
        }
        300..=399 => "give the URL that it redirects to",
        _ => "see the server's log",
    }
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self, Failure> {
        let server = settings.server();
        let Settings { url, headers, timeout, compresses, tls, .. } = settings;
        let config = tls::config_for(&url, tls).map_err(|error| {
            Failure::new(
                format!("cannot push to {server}: {error}"),
                "push to a Collector on this machine, over http://",
            )
        })?;
        let agent = config.http_status_as_error(false).timeout_global(timeout).build().into();
        Ok(Self { agent, url, headers, compresses, server })
    }

    /// The body as it is sent.
    pub fn packed(&self, body: Vec<u8>) -> std::io::Result<Vec<u8>> {
        if !self.compresses {
            return Ok(body);
        }
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&body)?;
        packed.finish()
    }

    /// A server may repeat a credential in its answer, so only the status is passed on.
    pub fn send(&self, packed: &[u8]) -> Outcome {
        let failure = |what: String, fix| Failure::new(format!("{} {what}", self.server), fix);
        let mut request = self.agent.post(&self.url).content_type("application/x-protobuf");
        if self.compresses {
            request = request.header("content-encoding", "gzip");
        }
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        let mut response = match request.send(packed) {
            Ok(response) => response,
            Err(ureq::Error::Timeout(_)) => {
                let fix = "check the server and the way to it, or raise OTEL_EXPORTER_OTLP_TIMEOUT";
                return Outcome::Postponed(failure("does not answer in time".into(), fix), None);
            }
            Err(error) => {
                let is_of_tls = error.to_string().contains("certificate");
                let fix = if is_of_tls {
                    "check OTEL_EXPORTER_OTLP_CERTIFICATE, and the client's"
                } else {
                    CHECK_ADDRESS
                };
                return Outcome::Postponed(
                    failure(format!("cannot be reached: {error}"), fix),
                    None,
                );
            }
        };
        let (status, header) = (response.status(), response.headers().get("retry-after"));
        let asked = header.and_then(|it| retry_after(it.to_str().ok()?));
        let is_text = response.body().mime_type().is_some_and(|it| it.starts_with("text/"));
        let mut answer = Vec::new();
        // The status has come, and decides even if the rest does not.
        let _ = response.body_mut().as_reader().take(LONGEST_ANSWER).read_to_end(&mut answer);
        let is_page = !answer.is_empty() && is_text || answer.starts_with(b"<");
        let refusal = |what: &str| failure(format!("answers {status}{what}"), advice(status));
        if RETRYABLE.contains(&status.as_u16()) {
            return Outcome::Postponed(refusal(""), asked);
        }
        match Response::decode(&answer[..]).map(|it| it.partial_success) {
            _ if !status.is_success() => Outcome::Refused(refusal("")),
            _ if is_page => {
                Outcome::Refused(failure("answers with a web page".into(), CHECK_ADDRESS))
            }
            Ok(Some(PartialSuccess { rejected_profiles: count @ 1.. })) => {
                Outcome::Refused(refusal(&format!(", but has rejected {count} of the profiles")))
            }
            _ => Outcome::Accepted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date() {
        assert_eq!(retry_after("7"), Some(Duration::from_secs(7)));
        assert_eq!(retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(retry_after("Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(1 << 20)));
        assert_eq!(retry_after("soon"), None);
    }
}
