//! The two completion routes: reading a request, starting its replies, and passing them on.
//!
//! Each reply has a task that moves its updates to a channel, so a slow reader keeps no place in the queue.
//! When a client goes, the channel closes, which stops its replies.

use super::metrics::Metrics;
use super::problem::Problem;
use super::queue::Place;
use super::server::Server;
use crate::wire::openai::completion::{Api, Completion, Room, Shape};
use crate::wire::openai::response::{END_OF_STREAM, Part, Response};
use crate::{Handle, Result, Wording};

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// One of a request's replies, on its way.
struct Choice {
    index: usize,
    handle: Handle,
    place: Place,
}

/// A part of the choice with this index.
type News = (usize, Result<Part>);

pub async fn respond(api: Api, server: Arc<Server>, request: Request) -> axum::response::Response {
    let wording = server.config.wording;
    try_respond(api, server, request).await.unwrap_or_else(|problem| problem.worded(wording).into_response())
}

async fn try_respond(api: Api, server: Arc<Server>, request: Request) -> Result<axum::response::Response, Problem> {
    let body = server.intake.receive(request).await?;
    let place = server.queue.enter()?;
    let starting = server.clone();
    let (shape, choices) = server.intake.work_on(body, move |body| start(&starting, api, body, place)).await?;

    let (sender, mut news) = unbounded_channel();
    for choice in choices {
        tokio::spawn(relay(choice, sender.clone(), server.metrics.clone()));
    }
    drop(sender);
    let runtime = server.runtime.clone();
    let mut response = Response::new(shape, &server.card, move |token| runtime.token_bytes(token));
    if shape.streamed {
        return Ok(event_stream(response, news, server.config.wording).into_response());
    }
    while let Some((index, part)) = news.recv().await {
        response.gather(index, part?);
    }
    Ok(([(header::CONTENT_TYPE, "application/json")], whole_body(response, shape)).into_response())
}

fn whole_body(response: Response, shape: Shape) -> Body {
    let pieces = response.whole();
    if shape.has_logprobs && shape.choices > 1 {
        Body::from_stream(stream::iter(pieces.map(Ok::<_, Infallible>)))
    } else {
        pieces.collect::<String>().into()
    }
}

/// Submits every choice, or none. Choice `i` of a prompt has the seed plus `i`.
fn start(server: &Server, api: Api, body: &[u8], first_place: Place) -> Result<(Shape, Vec<Choice>), Problem> {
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
    let mut places = vec![first_place];
    while places.len() < shape.choices {
        places.push(server.queue.enter()?);
    }
    let mut choices = Vec::new();
    for (index, place) in places.into_iter().enumerate() {
        let mut request = requests[index / shape.choices_per_prompt].clone();
        let offset = (index % shape.choices_per_prompt) as u64;
        request.settings.seed = request.settings.seed.map(|seed| seed.wrapping_add(offset));
        choices.push(Choice { index, handle: server.runtime.submit(request)?, place });
    }
    Ok((shape, choices))
}

/// Sending fails only once the client has gone.
async fn relay(Choice { index, mut handle, place }: Choice, sender: UnboundedSender<News>, metrics: Arc<Metrics>) {
    let forward = async {
        while let Some(update) = handle.next_update().await {
            let _ = sender.send((index, Ok(Part::Update(update))));
        }
    };
    tokio::select! {
        () = forward => {}
        () = sender.closed() => handle.stop(),
    }
    let outcome = handle.await;
    drop(place);
    if let Ok(reply) = &outcome {
        metrics.count_first_token(reply.first_token_ms / 1000.0);
    }
    let _ = sender.send((index, outcome.map(|reply| Part::Reply(reply.into()))));
}

fn event_stream(response: Response, news: UnboundedReceiver<News>, wording: Wording) -> impl IntoResponse {
    let chunks = stream::unfold(Some((response, news)), move |open| async move {
        let (mut response, mut news) = open?;
        Some(match news.recv().await {
            Some((index, Ok(part))) => (response.chunks(index, part), Some((response, news))),
            Some((_, Err(cause))) => (vec![Problem::from(cause).worded(wording).body().to_string()], None),
            None => (response.usage_chunk().into_iter().collect(), None),
        })
    });
    let data = chunks.flat_map(stream::iter).chain(stream::iter([END_OF_STREAM.into()]));
    Sse::new(data.map(|data| Ok::<_, Infallible>(Event::default().data(data)))).keep_alive(KeepAlive::default())
}
