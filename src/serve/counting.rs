//! The routes that only tokenize.

use super::order::Kind;
use super::problem::Problem;
use super::served::Served;
use super::server::Server;
use crate::Result;
use crate::wire::exchange::{self, Exchange, Input};
use crate::wire::{anthropic, responses, tokens};
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, post};
use serde_json::Value;
use std::sync::Arc;

/// From a body to the JSON of its response.
type Work = fn(&Server, &Arc<Served>, &Value) -> Result<String>;

pub fn route(work: Work) -> MethodRouter<Arc<Server>> {
    post(move |State(server), call| respond(work, server, call))
}

async fn respond(work: Work, server: Arc<Server>, call: Request) -> Result<impl IntoResponse, Problem> {
    let body = server.intake.receive(call).await?;
    let served = server.model_for(&body).await?;
    let _place = server.queue.enter()?;
    let working = server.clone();
    let json = server.intake.work_on(body, move |body| Ok(work(&working, &served, &exchange::parse(body)?)?)).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], json))
}

/// vLLM's clients may give a conversation instead of a text.
pub fn tokenize(server: &Server, served: &Arc<Served>, body: &Value) -> Result<String> {
    let ids = if body["messages"].is_null() {
        tokens::tokenize_text(body, &**served)?
    } else {
        prompt_of(Kind::Chat.read(server, served, body)?, served)?
    };
    tokens::tokenized(body, &ids, &**served)
}

pub fn detokenize(_: &Server, served: &Arc<Served>, body: &Value) -> Result<String> {
    tokens::detokenize(body, &**served)
}

pub fn count_tokens(server: &Server, served: &Arc<Served>, body: &Value) -> Result<String> {
    let ids = prompt_of(Kind::Message.read(server, served, body)?, served)?;
    Ok(anthropic::objects::count(ids.len()).to_string())
}

pub fn input_tokens(server: &Server, served: &Arc<Served>, body: &Value) -> Result<String> {
    let ids = prompt_of(Kind::Response.read(server, served, body)?, served)?;
    Ok(responses::count(ids.len()).to_string())
}

/// It needn't fit the context.
fn prompt_of(Exchange { mut ask, .. }: Exchange, served: &Served) -> Result<Vec<u32>> {
    let Some(Input::Messages(mut messages)) = ask.inputs.pop() else { unreachable!("these kinds have messages") };
    served.preset.add_system(&mut messages);
    served.runtime.tokenize_chat(&messages, &ask.settings)
}
