//! Errors in the shape of OpenAI's.

use crate::error::{Error, ErrorKind};
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub struct Problem {
    status: StatusCode,
    message: String,
    code: Option<&'static str>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let code = match status {
            StatusCode::UNAUTHORIZED => Some("invalid_api_key"),
            StatusCode::TOO_MANY_REQUESTS => Some("rate_limit_exceeded"),
            _ => None,
        };
        Self { status, message: message.into(), code }
    }

    pub fn body(&self) -> Value {
        let kind = if self.status.is_server_error() { "server_error" } else { "invalid_request_error" };
        // A message about a field begins with its name.
        let param = self.message.strip_prefix('`').and_then(|rest| rest.split('`').next());
        json!({ "error": { "message": self.message, "type": kind, "param": param, "code": self.code } })
    }
}

impl From<Error> for Problem {
    fn from(cause: Error) -> Self {
        let status = match cause.kind() {
            ErrorKind::Setting | ErrorKind::Request | ErrorKind::ContextFull => StatusCode::BAD_REQUEST,
            ErrorKind::Memory => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            code: (cause.kind() == ErrorKind::ContextFull).then_some("context_length_exceeded"),
            ..Self::new(status, cause.worded(crate::cli::wording::flag).to_string())
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let retry = (self.status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]);
        (self.status, retry, Json(self.body())).into_response()
    }
}
