//! Chooses a proxy from the environment as curl does, and so as elfutils' client does.

use std::io;

use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

/// Whether the list in `no_proxy` has the host, or a domain of it.
fn is_exempt(host: &str, list: &str) -> bool {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    let mut names = list.split([',', ' ']).map(|it| it.trim_matches('.').to_ascii_lowercase());
    names.any(|name| {
        name == "*" || !name.is_empty() && (host == name || host.ends_with(&format!(".{name}")))
    })
}

/// `variable` reads the environment. A proxy that cannot be used is an error, and is never passed by.
pub fn choose(url: &Uri, variable: &dyn Fn(&str) -> Option<String>) -> io::Result<Option<Proxy>> {
    let first = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, variable(name).filter(|it| !it.is_empty())?)))
    };
    // A CGI program gets HTTP_PROXY from its client, so curl ignores that.
    let own: &[_] = if url.scheme_str() == Some("https") {
        &["https_proxy", "HTTPS_PROXY"]
    } else {
        &["http_proxy"]
    };
    let exempt = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
    let named = first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"]));
    let Some((name, text)) = named.filter(|_| !is_exempt(url.host().unwrap_or_default(), &exempt))
    else {
        return Ok(None);
    };
    let is_usable =
        |it: &Proxy| matches!(it.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    Proxy::new(&text).ok().filter(is_usable).map(Some).ok_or_else(|| {
        io::Error::other(format!("{name} names no HTTP or HTTPS proxy, and xprof can use no other"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, environment: &[(&str, &str)]) -> Result<Option<String>, ()> {
        let variable =
            |name: &str| environment.iter().find(|it| it.0 == name).map(|it| it.1.into());
        Ok(choose(&url.parse().unwrap(), &variable).map_err(drop)?.map(|it| it.host().into()))
    }

    #[test]
    fn each_scheme_has_its_own_proxy_unless_the_host_is_exempt() {
        let set = [
            ("http_proxy", "plain:1"),
            ("HTTPS_PROXY", "http://secure:1"),
            ("no_proxy", ".own.example"),
        ];
        let urls = [
            "http://a.example",
            "https://a.example",
            "http://a.own.example",
            "http://town.example",
        ];
        let expected = [Some("plain"), Some("secure"), None, Some("plain")];
        assert_eq!(urls.map(|url| chosen(url, &set)), expected.map(|it| Ok(it.map(Into::into))));
        assert_eq!(chosen("http://a.example", &set[1..]), Ok(None));
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_passed_by() {
        for proxy in ["socks5://host:1", "socks5h://host:1", "ftp://host", "http://["] {
            assert_eq!(chosen("https://a.example", &[("all_proxy", proxy)]), Err(()), "{proxy}");
        }
    }
}
