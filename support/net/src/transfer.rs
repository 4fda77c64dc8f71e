//! One download, which another thread watches.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ureq::Agent;
use ureq::http::Uri;

use crate::tls;

const MOST_REDIRECTS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Request {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub timeout: Duration,
    pub maxsize: u64,
}

#[derive(Default)]
pub struct Transfer {
    pub bytes: AtomicU64,
    /// Zero while it is not known.
    pub size: AtomicU64,
}

/// With its size, if that is known.
type Content = (Box<dyn Read>, Option<u64>);

fn parse(url: &str) -> io::Result<Uri> {
    let uri =
        url.parse::<Uri>().ok().filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
    uri.ok_or_else(|| {
        io::Error::other("DEBUGINFOD_URLS takes URLs that start with http://, https:// or file://")
    })
}

impl Request {
    /// None if the server does not have it. Redirects are followed here, since each URL has its own proxy.
    fn open(&self) -> io::Result<Option<Content>> {
        if let Some(path) = self.url.strip_prefix("file://") {
            return match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                file => Ok(Some((Box::new(file?), None))),
            };
        }
        let first = parse(&self.url)?;
        let mut url = first.clone();
        for _ in 0..=MOST_REDIRECTS {
            let config = tls::config_for(&url, tls::usual())?
                .timeout_resolve(Some(CONNECT_TIMEOUT))
                .timeout_connect(Some(CONNECT_TIMEOUT))
                .timeout_global(Some(self.timeout));
            // The headers may hold a credential, which is for the named server alone.
            let is_named = (url.scheme(), url.authority()) == (first.scheme(), first.authority());
            let headers = self.headers.iter().filter(|_| is_named);
            let request = headers
                .fold(Agent::from(config.build()).get(&url), |it, (name, value)| {
                    it.header(name, value)
                });
            let response = match request.call() {
                Err(ureq::Error::StatusCode(404)) => return Ok(None),
                response => response.map_err(ureq::Error::into_io)?,
            };
            let location = response.headers().get("location").and_then(|it| it.to_str().ok());
            url = match (
                location.filter(|_| response.status().is_redirection()),
                url.scheme().zip(url.authority()),
            ) {
                (Some(path), Some((scheme, host))) if path.starts_with('/') => {
                    parse(&format!("{scheme}://{host}{path}"))?
                }
                (Some(other), _) => parse(other)?,
                (None, _) => {
                    let size = response.body().content_length();
                    return Ok(Some((Box::new(response.into_body().into_reader()), size)));
                }
            };
        }
        Err(io::Error::other("it redirects without end"))
    }
}

impl Transfer {
    /// False if the server does not have it. It stops once nobody else holds it.
    pub fn run(self: Arc<Self>, request: &Request, mut to: File) -> io::Result<bool> {
        let Some((mut from, size)) = request.open()? else { return Ok(false) };
        let (size, mut chunk) = (size.unwrap_or(0), vec![0; 64 << 10]);
        self.size.store(size, Relaxed);
        while Arc::strong_count(&self) > 1 {
            let length = from.read(&mut chunk)?;
            let bytes = self.bytes.fetch_add(length as u64, Relaxed) + length as u64;
            if bytes.max(size) > request.maxsize {
                let cause =
                    format!("it is larger than {} bytes (DEBUGINFOD_MAXSIZE)", request.maxsize);
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            } else if length == 0 {
                break;
            }
            to.write_all(&chunk[..length])?;
        }
        Ok(true)
    }
}
