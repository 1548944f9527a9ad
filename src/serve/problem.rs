//! A request that fails: its HTTP status, and its error in the caller's dialect.

use crate::wire::dialect::Dialect;
use crate::wire::exchange::Fault;
use crate::{Error, ErrorKind, Wording};
use axum::Extension;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

#[derive(Clone)]
pub struct Problem {
    status: StatusCode,
    cause: Error,
}

impl Problem {
    pub fn new(status: StatusCode, cause: Error) -> Self {
        Self { status, cause }
    }

    pub fn body(&self, dialect: Dialect, wording: Wording) -> Value {
        dialect.error(self.fault(), &self.cause, wording)
    }

    /// Gives the response that this came with its body.
    pub fn fill(&self, response: &mut Response, dialect: Dialect, wording: Wording) {
        *response.body_mut() = self.body(dialect, wording).to_string().into();
        response.headers_mut().remove(header::CONTENT_LENGTH);
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }

    /// For the log. The message may quote the request, so only the server's own failures have it.
    pub fn summary(&self, dialect: Dialect, wording: Wording) -> Option<String> {
        match self.fault() {
            Fault::ContextFull => Some("the prompt doesn't fit the context".into()),
            Fault::Server if self.cause.kind() == ErrorKind::Model => Some("the model failed".into()),
            Fault::Server => Some(self.cause.clone().worded(wording).to_string()),
            _ => dialect.field_at_fault(&self.cause).map(|name| format!("`{name}` is at fault")),
        }
    }

    fn fault(&self) -> Fault {
        match self.status {
            StatusCode::UNAUTHORIZED => Fault::Key,
            StatusCode::FORBIDDEN => Fault::Forbidden,
            StatusCode::NOT_FOUND => Fault::Missing,
            StatusCode::PAYLOAD_TOO_LARGE => Fault::TooLarge,
            StatusCode::TOO_MANY_REQUESTS => Fault::Crowded,
            status if status.is_server_error() => Fault::Server,
            _ if self.cause.kind() == ErrorKind::ContextFull => Fault::ContextFull,
            _ => Fault::Request,
        }
    }
}

impl From<Error> for Problem {
    fn from(cause: Error) -> Self {
        let status = match cause.kind() {
            ErrorKind::Setting | ErrorKind::Request | ErrorKind::ContextFull => StatusCode::BAD_REQUEST,
            ErrorKind::Memory => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, cause }
    }
}

/// The gate, which knows the dialect, [fills](Problem::fill) it.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let retry = (self.status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]);
        (self.status, retry, Extension(self), ()).into_response()
    }
}

/// Runs work that blocks on another thread than those that serve.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let failed =
        |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error!(Request, "the request couldn't be handled"));
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}
