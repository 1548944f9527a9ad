//! The two completion routes: reading a request, starting its replies, and passing them on.
//!
//! The engine only ever sends to a channel, so a slow reader holds up nobody. When a client goes, its tickets are
//! dropped, which cancels its replies.

use super::Server;
use super::problem::Problem;
use crate::cli::openai::{self, field};
use crate::error::Result;
use crate::runtime::{Finished, Prompt, Request, Storing, Ticket, Update, fresh_seed};
use crate::wire::openai::response::{Api, Writer};
use crate::{Message, Role, Runtime, Settings};
use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const BODY_LIMIT_BYTES: usize = 8 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_CHOICES: usize = 128;
const MOST_LOGPROBS: usize = 20;
/// OpenAI's default for plain completions.
const TEXT_TOKENS: usize = 16;

/// A request's replies on their way.
struct Running {
    writer: Writer,
    streamed: bool,
    updates: UnboundedReceiver<(usize, Update)>,
    _tickets: Vec<Ticket>,
}

pub async fn blocking<T: Send + 'static, E: Into<Problem> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome
        .map_err(|_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request couldn't be handled"))?
        .map_err(Into::into)
}

pub async fn respond(
    api: Api,
    State(server): State<Arc<Server>>,
    request: axum::extract::Request,
) -> Result<Response, Problem> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 8 MiB, or was cut short; send less")
    };
    let declared =
        request.headers().get(header::CONTENT_LENGTH).and_then(|len| len.to_str().ok()?.parse::<usize>().ok());
    if declared.is_some_and(|len| len > BODY_LIMIT_BYTES) {
        return Err(too_large());
    }
    let permit = server.permit()?;
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(request.into_body(), BODY_LIMIT_BYTES)).await;
    let body = body
        .map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive"))?
        .map_err(|_| too_large())?;
    let mut running = blocking(move || server.start(api, &body, permit)).await?;

    if !running.streamed {
        while let Some((index, update)) = running.updates.recv().await {
            running.writer.gather(index, update)?;
        }
        return Ok(Json(running.writer.whole()).into_response());
    }
    let chunks = stream::unfold(Some(running), async |running| {
        let mut running = running?;
        Some(match running.updates.recv().await.map(|(index, update)| running.writer.chunks(index, update)) {
            Some(Ok(chunks)) => (chunks, Some(running)),
            Some(Err(cause)) => (vec![Problem::from(cause).body()], None),
            None => (running.writer.usage_chunk().into_iter().collect(), None),
        })
    });
    let data = chunks.flat_map(stream::iter).map(|chunk| chunk.to_string()).chain(stream::iter(["[DONE]".into()]));
    Ok(Sse::new(data.map(|data| Ok::<_, Infallible>(Event::default().data(data))))
        .keep_alive(KeepAlive::default())
        .into_response())
}

impl Server {
    fn permit(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let full = |_| {
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the queue of {} replies is full; try again shortly", self.max_queue),
            )
        };
        self.queue.clone().try_acquire_owned().map_err(full)
    }

    fn start(&self, api: Api, body: &[u8], permit: OwnedSemaphorePermit) -> Result<Running, Problem> {
        // The parser refuses nesting deeper than 128.
        let body: Value =
            serde_json::from_slice(body).map_err(|cause| error!(Request, "the body isn't valid JSON ({cause})"))?;
        ensure!(body.is_object(), error!(Request, "the body must be a JSON object"));
        let (runtime, settings) = (&self.started.runtime, self.settings(api, &body)?);
        let (each, salt) =
            (field(&body, "n")?.unwrap_or(1_usize), field::<String>(&body, "cache_salt")?.unwrap_or_default());
        let prompts = match api {
            Api::Chat => {
                let mut messages = openai::messages(&body["messages"])?;
                if let Some(system) = self
                    .started
                    .system
                    .as_ref()
                    .filter(|_| messages.first().is_some_and(|first| first.role != Role::System))
                {
                    messages.insert(0, Message::new(Role::System, system));
                }
                vec![runtime.prompt(&messages, &settings)?]
            }
            Api::Text => text_prompts(runtime, &body["prompt"])?,
        };
        let count = each.saturating_mul(prompts.len());
        let most = MOST_CHOICES.min(self.max_queue as usize);
        ensure!((1..=most).contains(&count), error!(Setting, "`n` times the number of prompts must be 1 to {most}"));
        let permits: Vec<_> =
            std::iter::once(Ok(permit)).chain((1..count).map(|_| self.permit())).collect::<Result<_, _>>()?;

        let (streamed, with_usage) = (
            field(&body, "stream")?.unwrap_or(false),
            field(&body["stream_options"], "include_usage")?.unwrap_or(false),
        );
        let (seed, (sender, updates)) = (settings.seed.unwrap_or_else(fresh_seed), unbounded_channel());
        let submit = |(index, permit): (usize, OwnedSemaphorePermit)| {
            let settings = Settings { seed: Some(seed.wrapping_add((index % each) as u64)), ..settings.clone() };
            let request = Request {
                storing: Storing::Always,
                salt: salt.clone(),
                owner: self.started.owner,
                ..Request::new(prompts[index / each].clone(), &settings)
            };
            let (sender, metrics, mut permit) = (sender.clone(), self.metrics.clone(), Some(permit));
            runtime.submit_with(request, move |update| {
                let update = match update {
                    Update::Prompt { .. } => return,
                    // The pages and the place in the queue are given back now, whenever the client gets to read this.
                    Update::Done(done) => {
                        permit.take();
                        done.iter()
                            .filter(|done| !done.reply.token_ids.is_empty())
                            .for_each(|done| metrics.count_first_token(done.reply.first_token_ms / 1000.0));
                        Update::Done(done.map(|done| Box::new(Finished { lease: None, ..*done })))
                    }
                    piece => piece,
                };
                let _ = sender.send((index, update));
            })
        };
        let tickets = permits.into_iter().enumerate().map(submit).collect::<Result<_>>()?;
        let writer = Writer::new(api, runtime, &self.model, count, each, settings.logprobs.is_some(), with_usage);
        Ok(Running { writer, streamed, updates, _tickets: tickets })
    }

    fn settings(&self, api: Api, body: &Value) -> Result<Settings> {
        let mut settings = openai::settings(body, self.started.settings.clone())?;
        settings.logprobs = match api {
            Api::Text => field(body, "logprobs")?,
            Api::Chat => {
                let (wanted, top) =
                    (field(body, "logprobs")?.unwrap_or(false), field(body, "top_logprobs")?.unwrap_or(0));
                ensure!(wanted || top == 0, error!(Setting, "`top_logprobs` needs `logprobs` to be true"));
                wanted.then_some(top)
            }
        };
        ensure!(
            settings.logprobs.is_none_or(|count| count <= MOST_LOGPROBS),
            error!(Setting, "`top_logprobs` may be at most {MOST_LOGPROBS}")
        );
        settings.max_tokens = settings.max_tokens.or((api == Api::Text).then_some(TEXT_TOKENS));
        Ok(settings)
    }
}

/// A string or a list of token ids, or a list of either.
fn text_prompts(runtime: &Runtime, prompt: &Value) -> Result<Vec<Prompt>> {
    let one = |prompt: &Value| match prompt {
        Value::String(text) => runtime.raw_prompt(text),
        other => serde_json::from_value(other.clone())
            .map(Prompt::of_tokens)
            .map_err(|_| error!(Setting, "`prompt` must be text or token ids, or a list of those")),
    };
    match prompt.as_array().filter(|list| list.first().is_some_and(|first| !first.is_number())) {
        Some(list) if list.len() > MOST_CHOICES => {
            Err(error!(Setting, "`prompt` may list at most {MOST_CHOICES} prompts"))
        }
        Some(list) => list.iter().map(one).collect(),
        None => Ok(vec![one(prompt)?]),
    }
}
