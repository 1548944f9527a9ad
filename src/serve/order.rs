//! From a body to the runtime's requests, in any dialect.

use super::partings::Sketch;
use super::served::Served;
use super::server::Server;
use crate::wire::exchange::{self, Ask, Exchange, Input, Part, Venue, Writer};
use crate::wire::{anthropic, ollama, openai, responses};
use crate::{FinishReason, Goal, Request, Result, Update};
use serde_json::Value;
use std::sync::Arc;

/// The kinds of request that ask for replies.
#[derive(Clone, Copy)]
pub enum Kind {
    Chat,
    Completion,
    Response,
    Message,
    OllamaChat,
    OllamaGeneration,
}

/// A call that has been found to be in order.
pub struct Order {
    /// Its inputs have become the requests.
    pub ask: Ask,
    pub writer: Box<dyn Writer>,
    /// One for each input, which is encoded.
    requests: Vec<Request>,
}

/// Makes a reply's parts what its client asked for.
#[derive(Clone)]
pub struct Trimmer {
    given_bytes: usize,
    /// How much of that has yet to come as updates.
    unseen_bytes: usize,
    has_no_tokens: bool,
}

impl Kind {
    pub fn read(self, server: &Server, served: &Arc<Served>, body: &Value) -> Result<Exchange> {
        let venue =
            Venue { model: served.clone(), defaults: served.preset.settings.clone(), most_replies: server.queue.len() };
        match self {
            Self::Chat => openai::completion::chat(body, venue),
            Self::Completion => openai::completion::text(body, venue),
            Self::Response => responses::read(body, venue, &server.responses),
            Self::Message => anthropic::read(body, venue),
            Self::OllamaChat => ollama::chat(body, venue),
            Self::OllamaGeneration => ollama::generate(body, venue),
        }
    }
}

impl Order {
    pub fn read(kind: Kind, server: &Server, served: &Arc<Served>, body: &[u8]) -> Result<Self> {
        let Exchange { mut ask, writer } = kind.read(server, served, &exchange::parse(body)?)?;
        ask.settings = ask.settings.seeded().dated();
        // This also compiles any grammar, here and not on a thread that serves.
        served.runtime.check_settings(&ask.settings)?;
        let mut requests = Vec::new();
        for input in std::mem::take(&mut ask.inputs) {
            let sketch = Sketch::of(&input, &ask.settings.tools);
            let request = encoded(input, &ask, served)?;
            // The prompts of one request are meant to differ.
            if requests.is_empty() {
                ask.notices.extend(served.partings.see(&request, sketch));
            }
            requests.push(request);
        }
        Ok(Self { ask, writer, requests })
    }

    pub fn replies(&self) -> usize {
        self.requests.len() * self.ask.copies
    }

    /// Copy `i` of a prompt has the seed plus `i`.
    pub fn take_requests(&mut self) -> impl Iterator<Item = Request> + use<> {
        let (count, copies) = (self.replies(), self.ask.copies);
        let requests = std::mem::take(&mut self.requests);
        (0..count).map(move |index| {
            let mut request = requests[index / copies].clone();
            request.settings.seed = request.settings.seed.map(|seed| seed.wrapping_add((index % copies) as u64));
            request
        })
    }

    pub fn trimmer(&self) -> Trimmer {
        let given_bytes = self.ask.given_bytes;
        Trimmer { given_bytes, unseen_bytes: given_bytes, has_no_tokens: self.ask.goal == Goal::Prefill }
    }
}

fn encoded(input: Input, ask: &Ask, served: &Served) -> Result<Request> {
    let mut request = served.preset.request(input.into());
    request.settings = ask.settings.clone();
    request.prompt = served.runtime.encode(request.prompt, &request.settings)?;
    request.goal = ask.goal.clone();
    request.score_prompt = ask.score_prompt;
    request.salt.clone_from(&ask.salt);
    Ok(request)
}

impl Trimmer {
    /// Takes off the start that the client gave. Nothing is left of an update that held only that.
    pub fn trim(&mut self, mut part: Part) -> Option<Part> {
        match &mut part {
            Part::Update(Update::Text(text)) => {
                self.unseen_bytes -= drop_start(text, self.unseen_bytes);
                if text.is_empty() {
                    return None;
                }
            }
            Part::Update(_) => {}
            Part::Reply(reply) => {
                drop_start(&mut reply.text, self.given_bytes);
                if self.has_no_tokens {
                    reply.finish_reason = FinishReason::Length;
                }
            }
        }
        Some(part)
    }
}

/// Says how many bytes it dropped.
fn drop_start(text: &mut String, most_bytes: usize) -> usize {
    text.drain(..text.floor_char_boundary(most_bytes)).as_str().len()
}
