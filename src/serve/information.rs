//! The routes that tell of the server, its models and its stored responses.

use super::problem::{Problem, blocking};
use super::served::Served;
use super::server::Server;
use crate::error::excerpt;
use crate::wire::dialect::Dialect;
use crate::wire::exchange::{self, Card};
use crate::wire::ollama::objects::Running;
use crate::wire::{anthropic, ollama, openai};
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde_json::{Value, json};
use std::sync::Arc;

type Answer = Result<Json<Value>, Problem>;
/// An application may have put parameters of its own before ours.
type Parameters = Path<Vec<String>>;

pub async fn health(State(server): State<Arc<Server>>) -> Answer {
    for served in server.models.loaded() {
        served.runtime.check_health().map_err(|cause| Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause))?;
    }
    Ok(Json(json!({ "status": "ok" })))
}

pub async fn metrics(State(server): State<Arc<Server>>) -> Result<impl IntoResponse, Problem> {
    let page = blocking(move || {
        let loaded = server.models.loaded();
        let statuses = loaded.iter().map(|served| served.runtime.status()).collect::<Result<Vec<_>, _>>()?;
        Ok(server.metrics.render(&statuses))
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], page.await?))
}

pub async fn models(State(server): State<Arc<Server>>, Extension(dialect): Extension<Dialect>) -> Answer {
    let cards: Vec<Card> =
        blocking(move || Ok(server.models.offers.all().iter().map(|offer| offer.card.clone()).collect())).await?;
    Ok(Json(match dialect {
        Dialect::OpenAi | Dialect::Responses => openai::objects::models(&cards),
        Dialect::Anthropic => anthropic::objects::models(&cards),
        Dialect::Ollama => ollama::objects::tags(&cards),
    }))
}

pub async fn model(
    State(server): State<Arc<Server>>,
    Extension(dialect): Extension<Dialect>,
    id: Parameters,
) -> Answer {
    let offer = blocking(move || {
        let missing = || not_found("model", last(&id), "/v1/models lists those that there are");
        server.models.offers.find(last(&id)).ok_or_else(missing)
    });
    let write = if dialect == Dialect::Anthropic { anthropic::objects::model } else { openai::objects::model };
    Ok(Json(write(&offer.await?.card)))
}

/// It loads nothing, since some clients ask this of every model.
pub async fn show(State(server): State<Arc<Server>>, call: Request) -> Answer {
    let body = server.intake.receive(call).await?;
    let models = server.models.clone();
    let shown = server.intake.work_on(body, move |body| {
        let body = exchange::parse(body)?;
        let offer = models.offers.named(body["model"].as_str().or(body["name"].as_str()));
        Ok(ollama::objects::show(&offer.card, offer.thinks()?))
    });
    Ok(Json(shown.await?))
}

pub async fn running(State(server): State<Arc<Server>>) -> Json<Value> {
    let one = |served: &Served| Running {
        card: served.offer.card.clone(),
        is_on_gpu: !served.runtime.device().contains("cpu"),
    };
    Json(ollama::objects::running(&server.models.loaded().iter().map(one).collect::<Vec<_>>()))
}

pub async fn version() -> Json<Value> {
    Json(ollama::objects::version())
}

pub async fn response(
    State(server): State<Arc<Server>>,
    id: Parameters,
    uri: Uri,
) -> Result<impl IntoResponse, Problem> {
    ensure!(
        !uri.query().is_some_and(|query| query.contains("stream=true")),
        error!(Request, "a stored response can't be streamed again").with_hint("fetch it whole")
    );
    let stored = server.responses.get(last(&id)).ok_or_else(|| no_response(last(&id)))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], stored.json.clone()))
}

pub async fn delete_response(State(server): State<Arc<Server>>, id: Parameters) -> Answer {
    ensure!(server.responses.remove(last(&id)), no_response(last(&id)));
    Ok(Json(json!({ "id": last(&id), "object": "response.deleted", "deleted": true })))
}

fn last(Path(parameters): &Parameters) -> &str {
    parameters.last().map_or("", String::as_str)
}

fn no_response(id: &str) -> Problem {
    not_found("response", id, "only the latest are kept, and none after a restart")
}

fn not_found(what: &str, id: &str, hint: &str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, error!(Request, "there is no {what} `{}`", excerpt(id, 80)).with_hint(hint))
}
