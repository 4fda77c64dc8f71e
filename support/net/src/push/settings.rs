//! Where and how to push, from `--push` and OpenTelemetry's environment variables. A URL or a header may hold a
//! credential, so no message quotes a variable's value.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use ureq::tls::{
    Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfigBuilder, parse_pem,
};
use xprof_core::Failure;

use crate::tls;

const PATH: &str = "/v1development/profiles";
const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads a variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Settings {
    pub(super) url: Uri,
    pub(super) headers: HeaderMap,
    /// For each request. None is no limit.
    pub timeout: Option<Duration>,
    pub(super) compresses: bool,
    pub(super) tls: TlsConfigBuilder,
    /// For the resource of each profile.
    pub attributes: BTreeMap<String, String>,
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn named(name: String, environment: Environment) -> Option<Self> {
        let value = environment(&name)?.trim().to_owned();
        (!value.is_empty()).then_some(Self { name, value })
    }

    /// The one for profiles takes precedence over the one for all signals.
    fn of_exporter(ending: &str, environment: Environment) -> Option<Self> {
        let named =
            |signal| Self::named(format!("OTEL_EXPORTER_OTLP_{signal}{ending}"), environment);
        named("PROFILES_").or_else(|| named(""))
    }

    fn refusal(&self, fix: &str) -> Failure {
        Failure::new(format!("{} has a value that xprof cannot use", self.name), fix)
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, Failure> {
        let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pair = |text: &str| {
            let (key, value) = text.split_once('=').filter(|it| !it.0.trim().is_empty())?;
            Some((decoded(key), decoded(value)))
        };
        let all = self.value.split(',').filter(|it| !it.trim().is_empty()).map(pair);
        Option::from_iter(all).ok_or_else(|| {
            self.refusal("write KEY=VALUE,KEY=VALUE, with %2C for a comma in a value")
        })
    }

    fn headers(&self) -> Result<HeaderMap, Failure> {
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        Option::from_iter(self.pairs()?.into_iter().map(header)).ok_or_else(|| {
            self.refusal("a header's name can have no spaces, and its value no line breaks")
        })
    }

    fn file(&self) -> Result<Vec<u8>, Failure> {
        std::fs::read(&self.value).map_err(|error| {
            Failure::new(
                format!("the file that {} names cannot be read: {error}", self.name),
                "give the path of a PEM file",
            )
        })
    }

    fn certificates(&self) -> Result<Vec<Certificate<'static>>, Failure> {
        let certificate = |item| match item {
            Ok(PemItem::Certificate(it)) => Some(it),
            _ => None,
        };
        let all = Vec::from_iter(parse_pem(&self.file()?).filter_map(certificate));
        Some(all)
            .filter(|it| !it.is_empty())
            .ok_or_else(|| self.refusal("name a PEM file with a certificate"))
    }
}

/// A variable for profiles alone is the whole URL. Any other is a base, unless it has a path of profiles already.
fn url(given: Option<&str>, environment: Environment) -> Result<Uri, Failure> {
    let variable = |name: &str, value: &str| Variable { name: name.into(), value: value.into() };
    let source = given
        .map(|url| variable("--push", url))
        .or_else(|| Variable::of_exporter("ENDPOINT", environment));
    let source = source.unwrap_or_else(|| variable("", DEFAULT_ENDPOINT));
    let (base, query) = source.value.split_at(source.value.find('?').unwrap_or(source.value.len()));
    let base = base.trim_end_matches('/');
    let path = if base.ends_with("/profiles") { "" } else { PATH };
    let is_whole = source.name.contains("PROFILES");
    let url = if is_whole { source.value.clone() } else { format!("{base}{path}{query}") };
    if base.rsplit_once('@').is_some_and(|(user, _)| user.contains('%')) {
        return Err(source.refusal("give an encoded password in OTEL_EXPORTER_OTLP_HEADERS, as Authorization=Basic%20BASE64"));
    }
    let is_usable = |it: &Uri| {
        matches!(it.scheme_str(), Some("http" | "https"))
            && it.host().is_some_and(|it| !it.is_empty())
    };
    url.parse().ok().filter(is_usable).ok_or_else(|| {
        source.refusal("give a URL such as http://collector:4318; for the environment's, put --push after the files")
    })
}

fn certificates(variable: &dyn Fn(&str) -> Option<Variable>) -> Result<TlsConfigBuilder, Failure> {
    let mut tls = tls::usual();
    if let Some(roots) = variable("CERTIFICATE") {
        tls = tls.root_certs(RootCerts::new_with_certs(&roots.certificates()?));
    }
    match (variable("CLIENT_CERTIFICATE"), variable("CLIENT_KEY")) {
        (Some(chain), Some(key)) => {
            let key = PrivateKey::from_pem(&key.file()?)
                .map_err(|_| key.refusal("name a PEM file with a private key"))?;
            Ok(tls.client_cert(Some(ClientCert::new_with_certs(&chain.certificates()?, key))))
        }
        (None, None) => Ok(tls),
        (Some(one), None) | (None, Some(one)) => Err(Failure::new(
            format!("{} is set alone", one.name),
            "set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY",
        )),
    }
}

impl Settings {
    pub fn new(given_url: Option<&str>, environment: Environment) -> Result<Self, Failure> {
        let variable = |ending: &str| Variable::of_exporter(ending, environment);
        if let Some(protocol) =
            variable("PROTOCOL").filter(|it| !it.value.eq_ignore_ascii_case("http/protobuf"))
        {
            return Err(protocol.refusal("set OTEL_EXPORTER_OTLP_PROFILES_PROTOCOL=http/protobuf, and use the server's HTTP port"));
        }
        let compresses =
            variable("COMPRESSION").map_or(Ok(true), |it| match &*it.value.to_lowercase() {
                "gzip" => Ok(true),
                "none" => Ok(false),
                _ => Err(it.refusal("write gzip or none")),
            })?;
        let timeout = variable("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), |it| {
            let millis = it
                .value
                .parse::<u32>()
                .map_err(|_| it.refusal("write a number of milliseconds"))?;
            Ok::<_, Failure>(Duration::from_millis(millis.into()))
        })?;
        let attributes = Variable::named("OTEL_RESOURCE_ATTRIBUTES".into(), environment);
        let mut attributes =
            BTreeMap::from_iter(attributes.map_or(Ok(Vec::new()), |it| it.pairs())?);
        let service = Variable::named("OTEL_SERVICE_NAME".into(), environment);
        attributes.extend(service.map(|it| ("service.name".into(), it.value)));
        Ok(Self {
            url: url(given_url, environment)?,
            headers: variable("HEADERS").map_or(Ok(HeaderMap::new()), |it| it.headers())?,
            timeout: Some(timeout).filter(|it| !it.is_zero()),
            compresses,
            tls: certificates(&variable)?,
            attributes,
        })
    }

    /// For messages: the URL without its user, path and query.
    pub fn server(&self) -> String {
        let port = self.url.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        format!(
            "{}://{}{port}",
            self.url.scheme_str().unwrap_or_default(),
            self.url.host().unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(url: Option<&str>, variables: &[(&str, &str)]) -> Result<Settings, Failure> {
        let value = |name: &str| {
            variables
                .iter()
                .find(|it| name == format!("OTEL_EXPORTER_OTLP_{}", it.0))
                .map(|it| it.1.into())
        };
        Settings::new(url, &value)
    }

    #[test]
    fn the_most_specific_endpoint_wins_and_only_a_base_gets_the_path() {
        let both = [("ENDPOINT", "http://all/base/"), ("PROFILES_ENDPOINT", "http://own/x")];
        for (given, variables, expected) in [
            (None, &[][..], "http://localhost:4318/v1development/profiles"),
            (None, &both[..1], "http://all/base/v1development/profiles"),
            (None, &both, "http://own/x"),
            (Some("https://a:1?k=v"), &both, "https://a:1/v1development/profiles?k=v"),
            (Some("https://a/v1/profiles/"), &[], "https://a/v1/profiles"),
        ] {
            assert_eq!(settings(given, variables).unwrap().url, expected);
        }
    }

    #[test]
    fn a_refusal_names_the_variable_and_never_its_value() {
        for name in [
            "ENDPOINT",
            "HEADERS",
            "TIMEOUT",
            "COMPRESSION",
            "PROTOCOL",
            "CERTIFICATE",
            "CLIENT_KEY",
        ] {
            let Failure { cause, fix } = settings(None, &[(name, "secret")]).err().unwrap();
            assert!(cause.contains(name) && !(cause + &fix).contains("secret"), "{name}");
        }
    }
}
