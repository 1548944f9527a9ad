//! A request that fails: its HTTP status, and its error in OpenAI's shape.

use crate::wire::openai::objects::{self, Fault};
use crate::{Error, ErrorKind, Wording};
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

pub struct Problem {
    status: StatusCode,
    cause: Error,
}

impl Problem {
    pub fn new(status: StatusCode, cause: Error) -> Self {
        Self { status, cause }
    }

    pub fn worded(self, wording: Wording) -> Self {
        Self { cause: self.cause.worded(wording), ..self }
    }

    pub fn body(&self) -> Value {
        let fault = match self.status {
            StatusCode::UNAUTHORIZED => Fault::Key,
            StatusCode::TOO_MANY_REQUESTS => Fault::Crowded,
            status if status.is_server_error() => Fault::Server,
            _ if self.cause.kind() == ErrorKind::ContextFull => Fault::ContextFull,
            _ => Fault::Request,
        };
        objects::error(fault, &self.cause.to_string(), self.cause.setting())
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

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let retry = (self.status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]);
        (self.status, retry, Json(self.body())).into_response()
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
