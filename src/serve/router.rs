//! The routes, and what every request passes through on its way to one.

use super::config::Config;
use super::guard::Guard;
use super::log::Entry;
use super::models::Ownership;
use super::order::Kind;
use super::problem::Problem;
use super::server::Server;
use super::{counting, generation, information};
use crate::wire::dialect::Dialect;
use crate::{Result, Runtime};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{any, get, post};
use std::sync::Arc;

/// Routes that the dialects have and we don't.
struct Unsupported {
    paths: &'static [&'static str],
    why: &'static str,
    hint: &'static str,
}

const UNSUPPORTED: [Unsupported; 4] = [
    Unsupported {
        paths: &["/v1/embeddings", "/api/embed", "/api/embeddings"],
        why: "retake makes no embeddings",
        hint: "get those from another server",
    },
    Unsupported {
        paths: &["/v1/audio/{*rest}", "/v1/images/{*rest}"],
        why: "retake neither reads nor makes images or audio",
        hint: "get those from another server",
    },
    Unsupported {
        paths: &["/api/pull", "/api/push", "/api/create", "/api/copy", "/api/delete"],
        why: "no request can download, change or remove a model",
        hint: "do that with retake's own command, on the server's machine",
    },
    Unsupported {
        paths: &["/v1/responses/compact", "/v1/responses/{id}/{*rest}"],
        why: "a response can only be made, fetched whole and deleted",
        hint: "keep its input yourself",
    },
];

/// The routes under `/v1` and `/api`, with `/tokenize`, `/detokenize`, `/health` and `/metrics`, for axum 0.8. They can
/// be nested or merged: they leave other paths, and the fallback, to the application.
pub fn routes<S: Clone + Send + Sync + 'static>(runtime: &Runtime, config: Config) -> Result<Router<S>> {
    let guard = config.access.as_ref().map(Guard::new);
    let server = Arc::new(Server::new(runtime.clone(), Ownership::Shared, config)?);
    let gate = Arc::new(Gate { server: server.clone(), guard });
    Ok(table().route_layer(from_fn_with_state(gate, admit)).with_state(server))
}

/// The same as a whole application, in which unknown paths are guarded and answered too.
pub fn application(server: Arc<Server>, guard: Option<Guard>) -> Router {
    let unknown = error!(Request, "there is no such route")
        .with_hint("OpenAI's base URL ends in /v1, and Anthropic's and Ollama's have no path");
    let gate = Arc::new(Gate { server: server.clone(), guard });
    // Ollama's clients ask for the root to see whether a server is there.
    let table = table().route("/", get(async || "retake is running"));
    let table = table.fallback(async move || Problem::new(StatusCode::NOT_FOUND, unknown.clone()));
    table.layer(from_fn_with_state(gate, admit)).with_state(server)
}

fn table() -> Router<Arc<Server>> {
    let mut table = Router::new()
        .route("/v1/chat/completions", generation::route(Kind::Chat))
        .route("/v1/completions", generation::route(Kind::Completion))
        .route("/v1/responses", generation::route(Kind::Response))
        .route("/v1/responses/input_tokens", counting::route(counting::input_tokens))
        .route("/v1/responses/{id}", get(information::response).delete(information::delete_response))
        .route("/v1/messages", generation::route(Kind::Message))
        .route("/v1/messages/count_tokens", counting::route(counting::count_tokens))
        .route("/v1/models", get(information::models))
        .route("/v1/models/{*id}", get(information::model))
        .route("/api/chat", generation::route(Kind::OllamaChat))
        .route("/api/generate", generation::route(Kind::OllamaGeneration))
        .route("/api/tags", get(information::models))
        .route("/api/show", post(information::show))
        .route("/api/ps", get(information::running))
        .route("/api/version", get(information::version))
        .route("/tokenize", counting::route(counting::tokenize))
        .route("/detokenize", counting::route(counting::detokenize))
        .route("/health", get(information::health))
        .route("/metrics", get(information::metrics));
    for Unsupported { paths, why, hint } in UNSUPPORTED {
        for path in paths {
            table = table.route(path, any(async move || Problem::from(error!(Request, "{why}").with_hint(hint))));
        }
    }
    table.method_not_allowed_fallback(async || {
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, error!(Request, "this route takes another method"))
    })
}

struct Gate {
    server: Arc<Server>,
    guard: Option<Guard>,
}

/// Gives a route its dialect and its entry in the log, and words any failure.
async fn admit(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let config = &gate.server.config;
    let dialect = dialect_of(&request);
    let entry = Arc::new(Entry::new(config.log.as_ref(), request.method(), request.uri().path()));
    request.extensions_mut().insert(dialect);
    request.extensions_mut().insert(entry.clone());
    let mut response = match &gate.guard {
        Some(guard) => guard.pass(request, next).await,
        None => next.run(request).await,
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        problem.fill(&mut response, dialect, config.wording);
        entry.note(problem.summary(dialect, config.wording));
    }
    entry.set_status(response.status());
    gate.server.metrics.count_response(response.status());
    response
}

/// OpenAI and Anthropic list their models at the same path.
fn dialect_of(request: &Request) -> Dialect {
    match request.uri().path() {
        path if path.starts_with("/api/") => Dialect::Ollama,
        path if path.starts_with("/v1/messages") => Dialect::Anthropic,
        path if path.starts_with("/v1/responses") => Dialect::Responses,
        "/v1/chat/completions" | "/v1/completions" => Dialect::OpenAi,
        _ if request.headers().contains_key("anthropic-version") => Dialect::Anthropic,
        _ => Dialect::OpenAi,
    }
}
