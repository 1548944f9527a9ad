//! The routes that ask for replies: from a body to requests, and from their news to a response.

use super::log::Entry;
use super::order::{Kind, Order};
use super::problem::Problem;
use super::queue::Place;
use super::relay;
use super::served::Served;
use super::server::Server;
use super::streaming::Answering;
use crate::wire::dialect::Dialect;
use axum::Extension;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{MethodRouter, post};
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
    // No place is held while a model loads, since that may wait for a paused reply which needs one.
    let (body, served) = server.receive(call).await?;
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
    answering.whole(ask.settings.logprobs.is_some() && replies > 1).await
}

/// One for each reply that is to run at once.
fn places(server: &Server, served: &Served, first: Place, replies: usize) -> Result<Vec<Place>, Problem> {
    let mut places = vec![first];
    while places.len() < replies.min(served.runtime.options().parallel) {
        places.push(server.queue.enter()?);
    }
    Ok(places)
}
