//! TLS, with the system's certificates and graviola's cryptography, which needs no C compiler.

use std::io;
use std::sync::Arc;

use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig, TlsConfigBuilder};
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

/// The system's certificates for servers, and none for xprof itself.
pub fn usual() -> TlsConfigBuilder {
    TlsConfig::builder().root_certs(RootCerts::PlatformVerifier)
}

/// The settings for a request to `url`, through the proxy that the environment names. Redirects are not followed.
pub fn config_for(url: &Uri, tls: TlsConfigBuilder) -> io::Result<ConfigBuilder<AgentScope>> {
    let proxy = crate::proxy::choose(url, &|name| std::env::var(name).ok())?;
    let needs_tls = url.scheme_str() == Some("https")
        || proxy.as_ref().is_some_and(|it| it.protocol() == ureq::ProxyProtocol::Https);
    let config = ureq::Agent::config_builder()
        .proxy(proxy)
        .max_redirects(0)
        .user_agent(concat!("xprof/", env!("CARGO_PKG_VERSION")));
    if is_supported() {
        let provider = Arc::new(rustls_graviola::default_provider());
        Ok(config.tls_config(tls.unversioned_rustls_crypto_provider(provider).build()))
    } else if needs_tls {
        Err(unsupported())
    } else {
        Ok(config)
    }
}

fn unsupported() -> io::Error {
    io::Error::other(
        "this processor lacks instructions that xprof's HTTPS needs; run xprof report on another machine",
    )
}
