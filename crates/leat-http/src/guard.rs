//! Keeps other web pages from calling, reading or framing ours.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;

const ALLOWED_HOSTS: &str = "LEAT_ALLOWED_HOSTS";

/// Only our own files run, and Trusted Types makes the browser refuse to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// Refuses what another web page sends, and adds protective headers to every answer. It goes
/// around the whole router, last.
///
/// A page can point a name of its own at this machine. So on loopback, or if `LEAT_ALLOWED_HOSTS` is
/// set, a request must be addressed to an IP address, to `localhost` or to a name in that list.
pub fn guard(router: Router, listening_on: SocketAddr) -> Router {
    let hosts = Hosts::new(listening_on.ip(), std::env::var(ALLOWED_HOSTS).ok().as_deref());
    router.layer(from_fn_with_state(Arc::new(hosts), check))
}

async fn check(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let forbidden = |message: &str| crate::refusal(StatusCode::FORBIDDEN, "forbidden", message);
    let mut response = if !text(request.headers(), "host").is_none_or(|host| hosts.allow(host)) {
        forbidden(&format!("this address does not answer to that host name; add the name to {ALLOWED_HOSTS}"))
    } else if is_from_another_page(request.method(), request.headers()) {
        forbidden("requests from other web pages are refused")
    } else {
        next.run(request).await
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// A header that is not text counts as empty, which no check allows.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_from_another_page(method: &Method, headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => false,
        // A link from elsewhere may open the console.
        (Some(_), _) => !(method == Method::GET && text(headers, "sec-fetch-dest") == Some("document")),
        // Browsers send `Sec-Fetch-Site` only to loopback and over HTTPS.
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, "host")),
    }
}

enum Hosts {
    Any,
    Listed(Vec<String>),
}

impl Hosts {
    fn new(listening_on: IpAddr, list: Option<&str>) -> Self {
        if list.is_none() && !listening_on.is_loopback() {
            return Self::Any;
        }
        let names = list.unwrap_or_default().split(',').chain(["localhost"]);
        Self::Listed(names.filter_map(|name| host_name(name.trim())).collect())
    }

    fn allow(&self, host: &str) -> bool {
        let Self::Listed(names) = self else { return true };
        host_name(host).is_some_and(|name| names.contains(&name) || name.parse::<IpAddr>().is_ok())
    }
}

fn host_name(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().trim_matches(['[', ']']).to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_answers_only_to_addresses_and_listed_names() {
        let (loopback, everywhere) = ([127, 0, 0, 1].into(), [0, 0, 0, 0].into());
        let hosts = Hosts::new(loopback, None);
        assert!(["localhost:80", "LOCALHOST", "127.0.0.1:8", "[::1]:8"].iter().all(|host| hosts.allow(host)));
        assert!(!["a.test", "localhost.a.test", "127.0.0.1.a.test:8", ""].iter().any(|host| hosts.allow(host)));
        assert!(Hosts::new(everywhere, None).allow("a.test"));
        let hosts = Hosts::new(everywhere, Some("b.test, C.test:443"));
        assert!(hosts.allow("b.test:8") && hosts.allow("c.test") && !hosts.allow("a.test"));
    }

    #[test]
    fn only_links_come_from_other_pages() {
        let is_refused = |method: Method, headers: &[(&'static str, &'static str)]| {
            let headers = headers.iter().chain(&[("host", "leat.test:8")]);
            let headers = headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
            is_from_another_page(&method, &headers.collect())
        };
        let link = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
        assert!(!is_refused(Method::POST, &[]));
        assert!(!is_refused(Method::POST, &[("origin", "http://leat.test:8")]));
        assert!(!is_refused(Method::POST, &[("origin", "https://proxy.test"), ("sec-fetch-site", "same-origin")]));
        assert!(!is_refused(Method::GET, &link));
        assert!(is_refused(Method::POST, &link));
        assert!(is_refused(Method::GET, &[("sec-fetch-site", "same-site"), ("sec-fetch-dest", "iframe")]));
        assert!(is_refused(Method::POST, &[("origin", "http://leat.test:9")]));
        assert!(is_refused(Method::POST, &[("origin", "null")]));
    }
}
