//! Who may call the server. The Host and Origin checks keep web pages from reaching it through a visitor's browser.

use super::problem::Problem;
use super::{Args, Server};
use crate::error::{Result, Setting};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

pub struct Guard {
    /// Hashes are compared in constant time.
    key: Option<blake3::Hash>,
    hosts: Vec<String>,
    origins: Vec<String>,
    /// Whether it listens on every address, and so can't know which one a client used.
    any_address: bool,
}

impl Guard {
    pub fn new(args: &Args, address: SocketAddr) -> Result<Self> {
        let key = args.api_key.as_ref().filter(|key| !key.is_empty()).map(|key| blake3::hash(key.as_bytes()));
        ensure!(
            key.is_some() || address.ip().is_loopback(),
            error!(Setting, "other machines could reach {}, so it needs a key", args.host)
                .with_hint(phrase!["give ", Setting::ApiKey])
        );
        let hosts = args
            .allow_host
            .iter()
            .chain([&args.host])
            .map(|host| host.parse::<Authority>().map_or(host.clone(), |host| host.host().into()));
        let origins = args.allow_origin.iter().map(|origin| origin.trim_end_matches('/').into());
        Ok(Self {
            key,
            hosts: hosts.chain(["localhost".into()]).collect(),
            origins: origins.collect(),
            any_address: address.ip().is_unspecified(),
        })
    }

    fn check_place(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        let ours = host.parse::<Authority>().is_ok_and(|host| {
            let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
            address.is_ok_and(|address| address.is_loopback() || self.any_address)
                || self.hosts.iter().any(|name| name.eq_ignore_ascii_case(host.host()))
        });
        if !ours {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this server doesn't answer to that Host; start it with --allow-host",
            ));
        }
        let allowed = |origin: &str| {
            origin.strip_prefix("http://") == Some(host)
                || self.origins.iter().any(|known| known == "*" || known.eq_ignore_ascii_case(origin))
        };
        if text(header::ORIGIN).is_none_or(allowed) {
            Ok(())
        } else {
            Err(Problem::new(
                StatusCode::FORBIDDEN,
                "that Origin may not call this server; start it with --allow-origin",
            ))
        }
    }

    fn accepts_key(&self, headers: &HeaderMap) -> bool {
        let given = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        self.key.is_none_or(|key| given.is_some_and(|(_, given)| blake3::hash(given.trim().as_bytes()) == key))
    }
}

pub async fn admit(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (guard, headers) = (&server.guard, request.headers());
    let (place, origin) = (guard.check_place(headers), headers.get(header::ORIGIN).cloned());
    let origin = origin.filter(|_| place.is_ok());
    let mut response = match place {
        Err(problem) => problem.into_response(),
        // A browser asks this before it sends a key.
        Ok(()) if request.method() == Method::OPTIONS => {
            let asked = headers
                .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
                .map(|asked| [(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())]);
            (StatusCode::NO_CONTENT, [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST")], asked, ()).into_response()
        }
        Ok(()) if request.uri().path() == "/health" || guard.accepts_key(headers) => next.run(request).await,
        Ok(()) => Problem::new(
            StatusCode::UNAUTHORIZED,
            "the API key is missing or wrong; send it as `Authorization: Bearer KEY`",
        )
        .into_response(),
    };
    if let Some(origin) = origin {
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::VARY, HeaderValue::from_static("origin")),
        ]);
    }
    server.metrics.count_response(response.status());
    response
}
