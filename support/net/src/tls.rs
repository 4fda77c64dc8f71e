//! TLS, with the system's certificates and graviola's cryptography, which needs no C compiler.

use std::io;
use std::sync::Arc;

use ureq::config::ConfigBuilder;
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
pub fn config_for(url: &str) -> io::Result<ConfigBuilder<AgentScope>> {
    let config = ureq::Agent::config_builder();
    if is_supported() {
        let provider = Arc::new(rustls_graviola::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        Ok(config.tls_config(tls.unversioned_rustls_crypto_provider(provider).build()))
    } else if url.starts_with("http://") {
        // A redirect or a proxy might lead to TLS.
        let proxy = ureq::Proxy::try_from_env();
        match proxy.is_some_and(|it| it.protocol() == ureq::ProxyProtocol::Https) {
            true => Err(unsupported()),
            false => Ok(config.max_redirects(0)),
        }
    } else {
        Err(unsupported())
    }
}

fn unsupported() -> io::Error {
    io::Error::other(
        "this processor lacks instructions that xprof's HTTPS needs; run xprof report on another \
         machine, or fill the cache with debuginfod-find",
    )
}
