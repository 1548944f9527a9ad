//! Who may call the server. The Host and Origin checks keep web pages from reaching it through a visitor's browser.

use super::config::Access;
use super::problem::Problem;
use crate::Setting;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::IpAddr;

pub struct Guard {
    /// Hashes are compared in constant time.
    key: Option<blake3::Hash>,
    hosts: Vec<String>,
    origins: Vec<String>,
    /// Whether it listens on every address, and so can't know which one a client used.
    any_address: bool,
}

impl Guard {
    pub fn new(access: &Access) -> Self {
        Self {
            key: access.key().map(|key| blake3::hash(key.as_bytes())),
            hosts: access.hosts.iter().map(|host| without_port(host)).chain(["localhost".into()]).collect(),
            origins: access.origins.iter().map(|origin| origin.trim_end_matches('/').into()).collect(),
            any_address: false,
        }
    }

    /// Also answers to the name that the server listens on, which stands for `address`.
    pub fn listening_on(mut self, host: &str, address: IpAddr) -> Self {
        self.hosts.push(without_port(host));
        self.any_address = address.is_unspecified();
        self
    }

    pub async fn pass(&self, request: Request, next: Next) -> Response {
        let headers = request.headers();
        if let Err(problem) = self.check_place(&request) {
            return problem.into_response();
        }
        let origin = headers.get(header::ORIGIN).cloned();
        let mut response = if request.method() == Method::OPTIONS {
            // A browser asks this before it sends a key.
            preflight(headers)
        } else if request.uri().path() == "/health" || self.accepts_key(headers) {
            next.run(request).await
        } else {
            let cause = error!(Request, "the API key is missing or wrong")
                .with_hint("send it as `Authorization: Bearer KEY` or `x-api-key: KEY`");
            Problem::new(StatusCode::UNAUTHORIZED, cause).into_response()
        };
        if let Some(origin) = origin {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response.headers_mut().insert(header::VARY, HeaderValue::from_static("origin"));
        }
        response
    }

    fn check_place(&self, request: &Request) -> Result<(), Problem> {
        let headers = request.headers();
        let forbidden = |what: &str, setting: Setting| {
            Problem::new(StatusCode::FORBIDDEN, error!(Request, "{what}").with_hint(phrase!["start it with ", setting]))
        };
        // HTTP/2 has the host in the URI instead.
        let in_uri = request.uri().authority().map(Authority::as_str);
        let host = text(headers, header::HOST).or(in_uri).unwrap_or_default();
        ensure!(self.answers_to(host), forbidden("this server doesn't answer to that Host", Setting::AllowedHosts));
        ensure!(
            text(headers, header::ORIGIN).is_none_or(|origin| self.allows_origin(origin, host)),
            forbidden("that Origin may not call this server", Setting::AllowedOrigins)
        );
        Ok(())
    }

    fn answers_to(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || self.any_address)
            || self.hosts.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
    }

    fn allows_origin(&self, origin: &str, host: &str) -> bool {
        let is_own = origin.strip_prefix("http://") == Some(host);
        is_own || self.origins.iter().any(|known| known == "*" || known.eq_ignore_ascii_case(origin))
    }

    fn accepts_key(&self, headers: &HeaderMap) -> bool {
        let Some(key) = self.key else { return true };
        let authorization = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let bearer = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given);
        let mut given = bearer.into_iter().chain(text(headers, HeaderName::from_static("x-api-key")));
        given.any(|given| blake3::hash(given.trim().as_bytes()) == key)
    }
}

fn preflight(headers: &HeaderMap) -> Response {
    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let allowed = asked.map(|asked| [(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())]);
    (StatusCode::NO_CONTENT, [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE")], allowed, ()).into_response()
}

/// A header that isn't text is empty, which nothing allows.
fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn without_port(host: &str) -> String {
    host.parse::<Authority>().map_or_else(|_| host.into(), |authority| authority.host().into())
}
