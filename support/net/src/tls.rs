//! TLS, with the system's certificates and graviola's cryptography, which needs no C compiler.

use std::io;
use std::sync::Arc;

use ureq::Proxy;
use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// graviola panics on a processor without these.
#[cfg(target_arch = "x86_64")]
fn is_supported() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("aes")
        && has!("pclmulqdq")
        && has!("avx")
        && has!("avx2")
        && has!("adx")
        && has!("bmi1")
        && has!("bmi2")
}

#[cfg(target_arch = "aarch64")]
fn is_supported() -> bool {
    use std::arch::is_aarch64_feature_detected as has;
    has!("neon") && has!("aes") && has!("pmull") && has!("sha2")
}

/// The settings for a request to `url`.
pub fn config_for(url: &Uri, proxy: Option<Proxy>) -> io::Result<ConfigBuilder<AgentScope>> {
    let needs_tls = url.scheme_str() == Some("https")
        || proxy.as_ref().is_some_and(|it| it.protocol() == ureq::ProxyProtocol::Https);
    let config = ureq::Agent::config_builder().proxy(proxy);
    if is_supported() {
        let provider = Arc::new(rustls_graviola::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        Ok(config.tls_config(tls.unversioned_rustls_crypto_provider(provider).build()))
    } else if needs_tls {
        Err(unsupported())
    } else {
        Ok(config)
    }
}

fn unsupported() -> io::Error {
    io::Error::other(
        "this processor lacks instructions that xprof's HTTPS needs; run xprof report on another \
         machine, or fill the cache with debuginfod-find",
    )
}
