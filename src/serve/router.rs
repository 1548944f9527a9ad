//! The routes, and what every request passes through on its way to one.

use super::completion;
use super::config::Config;
use super::guard::Guard;
use super::problem::{Problem, blocking};
use super::server::Server;
use crate::wire::openai::completion::Api;
use crate::{Result, Runtime};
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use std::sync::Arc;

/// The routes under `/v1`, with `/health` and `/metrics`, for axum 0.8. They can be nested or merged: they leave
/// other paths, and the fallback, to the application.
pub fn routes<S: Clone + Send + Sync + 'static>(runtime: &Runtime, config: Config) -> Result<Router<S>> {
    let guard = config.access.as_ref().map(|access| Guard::new(access, config.wording));
    let server = Arc::new(Server::new(runtime, config)?);
    let gate = Arc::new(Gate { server: server.clone(), guard });
    Ok(table().route_layer(from_fn_with_state(gate, admit)).with_state(server))
}

/// The same as a whole application, in which unknown paths are guarded and answered too.
pub fn application(server: Arc<Server>, guard: Option<Guard>) -> Router {
    let unknown = error!(Request, "there is no such route").with_hint("the API is under /v1");
    let gate = Arc::new(Gate { server: server.clone(), guard });
    let table = table().fallback(async move || Problem::new(StatusCode::NOT_FOUND, unknown.clone()));
    table.layer(from_fn_with_state(gate, admit)).with_state(server)
}

fn table() -> Router<Arc<Server>> {
    let other_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, error!(Request, "this route takes another method"));
    Router::new()
        .route("/v1/chat/completions", post(|State(server), request| completion::respond(Api::Chat, server, request)))
        .route("/v1/completions", post(|State(server), request| completion::respond(Api::Text, server, request)))
        .route("/v1/models", get(models))
        .route("/v1/models/{*id}", get(model))
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .method_not_allowed_fallback(other_method)
}

struct Gate {
    server: Arc<Server>,
    guard: Option<Guard>,
}

async fn admit(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let response = match &gate.guard {
        Some(guard) => guard.pass(request, next).await,
        None => next.run(request).await,
    };
    gate.server.metrics.count_response(response.status());
    response
}

async fn health(State(server): State<Arc<Server>>) -> Result<Json<Value>, Problem> {
    server.runtime.check_health().map_err(|cause| Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause))?;
    Ok(Json(json!({ "status": "ok" })))
}

async fn models(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(server.card.to_list())
}

/// An application may have put parameters of its own before the id.
async fn model(State(server): State<Arc<Server>>, Path(parameters): Path<Vec<String>>) -> Result<Json<Value>, Problem> {
    let name = &server.card.name;
    ensure!(
        parameters.last() == Some(name),
        Problem::new(StatusCode::NOT_FOUND, error!(Request, "this server has only the model {name}"))
    );
    Ok(Json(server.card.to_json()))
}

async fn metrics(State(server): State<Arc<Server>>) -> Result<impl IntoResponse, Problem> {
    let runtime = server.runtime.clone();
    let status = blocking(move || Ok(runtime.status()?)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], server.metrics.render(&status)))
}
