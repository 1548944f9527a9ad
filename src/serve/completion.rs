//! The two completion routes: from a body to requests, and from their news to a response.

use super::problem::Problem;
use super::queue::Place;
use super::relay::{self, News};
use super::server::Server;
use crate::wire::openai::completion::{Api, Completion, Room, Shape};
use crate::wire::openai::response::{END_OF_STREAM, Response};
use crate::{Request, Wording};
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use std::convert::Infallible;
use std::sync::Arc;
use tokio::sync::mpsc::Receiver;

/// A call that has been found to be in order.
struct Order {
    shape: Shape,
    /// One for each prompt, which is encoded.
    requests: Vec<Request>,
}

pub async fn respond(api: Api, server: Arc<Server>, call: axum::extract::Request) -> axum::response::Response {
    let wording = server.config.wording;
    try_respond(api, server, call).await.unwrap_or_else(|problem| problem.worded(wording).into_response())
}

async fn try_respond(
    api: Api,
    server: Arc<Server>,
    call: axum::extract::Request,
) -> Result<axum::response::Response, Problem> {
    let body = server.intake.receive(call).await?;
    let first_place = server.queue.enter()?;
    let reading = server.clone();
    let order = server.intake.work_on(body, move |body| Order::read(&reading, api, body)).await?;
    let shape = order.shape;
    let places = places(&server, first_place, shape)?;
    let mut news = relay::start(&server, order.into_choices(), places);

    let runtime = server.runtime.clone();
    let mut response = Response::new(shape, &server.card, move |token| runtime.token_bytes(token));
    if shape.streamed {
        return Ok(event_stream(response, news, server.config.wording).into_response());
    }
    while let Some((index, part)) = news.recv().await {
        response.gather(index, part?);
    }
    ensure!(response.is_finished(), dropped());
    Ok(([(header::CONTENT_TYPE, "application/json")], whole_body(response, shape)).into_response())
}

impl Order {
    fn read(server: &Server, api: Api, body: &[u8]) -> Result<Self, Problem> {
        let mut preset = server.config.preset.clone();
        let room = Room { choices: server.queue.len(), context: server.runtime.context() };
        let Completion { prompts, settings, salt, shape } = Completion::parse(api, body, preset.settings, room)?;
        preset.settings = settings.seeded();
        let mut requests = Vec::new();
        for prompt in prompts {
            let mut request = preset.request(prompt);
            request.prompt = server.runtime.encode(request.prompt, &request.settings)?;
            request.salt.clone_from(&salt);
            requests.push(request);
        }
        Ok(Self { shape, requests })
    }

    /// Choice `i` of a prompt has the seed plus `i`.
    fn into_choices(self) -> impl Iterator<Item = Request> {
        let per_prompt = self.shape.choices_per_prompt;
        (0..self.shape.choices).map(move |index| {
            let mut request = self.requests[index / per_prompt].clone();
            request.settings.seed = request.settings.seed.map(|seed| seed.wrapping_add((index % per_prompt) as u64));
            request
        })
    }
}

/// One for each reply that is to run at once.
fn places(server: &Server, first: Place, shape: Shape) -> Result<Vec<Place>, Problem> {
    let mut places = vec![first];
    while places.len() < shape.choices.min(server.runtime.options().parallel) {
        places.push(server.queue.enter()?);
    }
    Ok(places)
}

fn whole_body(response: Response, shape: Shape) -> Body {
    let pieces = response.whole();
    if shape.has_logprobs && shape.choices > 1 {
        Body::from_stream(stream::iter(pieces.map(Ok::<_, Infallible>)))
    } else {
        pieces.collect::<String>().into()
    }
}

fn event_stream(response: Response, news: Receiver<News>, wording: Wording) -> impl IntoResponse {
    let failure = move |problem: Problem| vec![problem.worded(wording).body().to_string()];
    let chunks = stream::unfold(Some((response, news)), move |open| async move {
        let (mut response, mut news) = open?;
        Some(match news.recv().await {
            Some((index, Ok(part))) => (response.chunks(index, part), Some((response, news))),
            Some((_, Err(cause))) => (failure(cause.into()), None),
            None if response.is_finished() => (response.usage_chunk().into_iter().collect(), None),
            None => (failure(dropped()), None),
        })
    });
    let data = chunks.flat_map(stream::iter).chain(stream::iter([END_OF_STREAM.into()]));
    Sse::new(data.map(|data| Ok::<_, Infallible>(Event::default().data(data)))).keep_alive(KeepAlive::default())
}

fn dropped() -> Problem {
    let cause = error!(Request, "the reply was dropped, since none of it was read for too long").with_hint("ask again");
    Problem::new(StatusCode::REQUEST_TIMEOUT, cause)
}
