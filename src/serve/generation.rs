//! The routes that ask for replies: from a body to requests, and from their news to a response.

use super::intake::Received;
use super::log::Entry;
use super::order::{Kind, Order};
use super::problem::Problem;
use super::queue::Place;
use super::relay;
use super::served::Served;
use super::server::Server;
use super::streaming::Answering;
use crate::wire::dialect::Dialect;
use crate::wire::{exchange, ollama};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json};
use serde_json::Value;
use std::sync::Arc;

pub fn route(kind: Kind) -> MethodRouter<Arc<Server>> {
    post(move |State(server), Extension(dialect), Extension(entry), call| respond(kind, server, dialect, entry, call))
}

async fn respond(
    kind: Kind,
    server: Arc<Server>,
    dialect: Dialect,
    entry: Arc<Entry>,
    call: Request,
) -> Result<Response, Problem> {
    let body = server.intake.receive(call).await?;
    if dialect == Dialect::Ollama
        && let Some(answer) = only_unload(&server, &body).await?
    {
        return Ok(Json(answer).into_response());
    }
    // No place is held while a model loads, since that may wait for a paused reply which needs one.
    let served = server.model_for(&body).await?;
    let first_place = server.queue.enter()?;
    // A response repeats much of its request, so a large one keeps its room until it has been sent.
    let kept_body = matches!(kind, Kind::Response).then(|| body.clone());
    let (reading, read_for) = (server.clone(), served.clone());
    let mut order = server.intake.work_on(body, move |body| Ok(Order::read(kind, &reading, &read_for, body)?)).await?;
    let replies = order.replies();
    let places = places(&server, &served, first_place, replies)?;
    entry.expect_replies(&served.offer.card.name, replies);
    entry.note(order.ask.notices.drain(..));
    if order.ask.unloads {
        server.models.retire(served.offer.clone());
    }

    let news = relay::start(&server, &served, order.take_requests(), places);
    let trimmers = vec![order.trimmer(); replies];
    let Order { ask, writer, .. } = order;
    let answering = Answering { news, writer, trimmers, unfinished: replies, entry, _body: kept_body };
    if ask.streamed {
        return Ok(answering.stream(dialect, &server.config));
    }
    answering.whole().await
}

/// Answers a request that asks for nothing but that, without loading its model. An unknown name unloads nothing.
async fn only_unload(server: &Server, body: &Arc<Received>) -> Result<Option<Value>, Problem> {
    let models = server.models.clone();
    let reading = server.intake.work_on(body.clone(), move |body| {
        let body = exchange::parse(body)?;
        let named =
            || body["model"].as_str().map_or(Some(models.offers.default().clone()), |name| models.offers.find(name));
        Ok(ollama::answer_to_unloading(&body).map(|answer| (answer, named())))
    });
    let Some((answer, offer)) = reading.await? else { return Ok(None) };
    if let Some(offer) = offer {
        server.models.retire(offer);
    }
    Ok(Some(answer))
}

/// One for each reply that is to run at once.
fn places(server: &Server, served: &Served, first: Place, replies: usize) -> Result<Vec<Place>, Problem> {
    let mut places = vec![first];
    while places.len() < replies.min(served.runtime.options().parallel) {
        places.push(server.queue.enter()?);
    }
    Ok(places)
}
