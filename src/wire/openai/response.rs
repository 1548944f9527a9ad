//! Replies in the shapes of OpenAI's responses, whole or as chunks.

use crate::error::Result;
use crate::runtime::{Chosen, Update};
use crate::{FinishReason, Reply, Runtime};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Text,
}

pub struct Writer {
    api: Api,
    runtime: Runtime,
    envelope: Value,
    choices: Vec<Choice>,
    /// How many choices each prompt has.
    each: usize,
    with_logprobs: bool,
    with_usage: bool,
}

#[derive(Default)]
struct Choice {
    opened: bool,
    /// Tokens whose log-probabilities are yet to be written.
    tokens: Vec<Chosen>,
    written_chars: usize,
    reply: Option<Reply>,
}

impl Writer {
    pub fn new(
        api: Api,
        runtime: &Runtime,
        model: &str,
        choices: usize,
        each: usize,
        with_logprobs: bool,
        with_usage: bool,
    ) -> Self {
        let (prefix, object) =
            if api == Api::Chat { ("chatcmpl", "chat.completion") } else { ("cmpl", "text_completion") };
        let envelope = json!({
            "id": format!("{prefix}-{:032x}", fastrand::u128(..)), "object": object, "created": jiff::Timestamp::now().as_second(),
            "model": model, "system_fingerprint": runtime.fingerprint()[..16],
        });
        Self {
            api,
            runtime: runtime.clone(),
            envelope,
            choices: (0..choices).map(|_| Choice::default()).collect(),
            each,
            with_logprobs,
            with_usage,
        }
    }

    /// Keeps an update for the whole response.
    pub fn gather(&mut self, index: usize, update: Update) -> Result<()> {
        match update {
            Update::Prompt { .. } => {}
            Update::Piece(_, token) => self.choices[index].tokens.extend(token),
            Update::Done(done) => self.choices[index].reply = Some(done?.reply),
        }
        Ok(())
    }

    pub fn whole(mut self) -> Value {
        let indices = 0..self.choices.len();
        let choice = |index: usize| {
            let (text, reasoning) = self.choices[index]
                .reply
                .as_ref()
                .map(|reply| (reply.text.clone(), reply.reasoning.clone()))
                .unwrap_or_default();
            let mut message = content(&text, reasoning.as_deref().unwrap_or_default(), true);
            message["refusal"] = Value::Null;
            self.choice(index, "message", message)
        };
        let choices: Value = indices.map(choice).collect();
        (self.envelope["usage"], self.envelope["choices"]) = (self.usage(), choices);
        self.envelope
    }

    /// The chunks that an update makes in a stream.
    pub fn chunks(&mut self, index: usize, update: Update) -> Result<Vec<Value>> {
        let mut deltas = Vec::new();
        if !std::mem::replace(&mut self.choices[index].opened, true) && self.api == Api::Chat {
            deltas.push(self.choice(index, "delta", content("", "", true)));
        }
        let delta = match &update {
            Update::Piece(piece, _) if !piece.answer.is_empty() || !piece.reasoning.is_empty() => {
                Some(content(&piece.answer, &piece.reasoning, false))
            }
            Update::Done(_) => Some(json!({})),
            _ => None,
        };
        self.gather(index, update)?;
        deltas.extend(delta.map(|delta| self.choice(index, "delta", delta)));
        Ok(deltas.into_iter().map(|choice| self.chunk(json!([choice]), Value::Null)).collect())
    }

    pub fn usage_chunk(&self) -> Option<Value> {
        self.with_usage.then(|| self.chunk(json!([]), self.usage()))
    }

    fn chunk(&self, choices: Value, usage: Value) -> Value {
        let mut chunk = self.envelope.clone();
        if self.api == Api::Chat {
            chunk["object"] = "chat.completion.chunk".into();
        }
        if self.with_usage {
            chunk["usage"] = usage;
        }
        chunk["choices"] = choices;
        chunk
    }

    /// A finished choice also gives its seed and its logits' hash, so that it can be checked against any other route.
    fn choice(&mut self, index: usize, key: &str, content: Value) -> Value {
        let mut choice = json!({ "index": index, "logprobs": self.logprobs(index), "finish_reason": null });
        match self.api {
            Api::Chat => choice[key] = content,
            Api::Text => choice["text"] = content["content"].as_str().unwrap_or_default().into(),
        }
        if let Some(reply) = &self.choices[index].reply {
            choice["finish_reason"] = if reply.finish_reason == FinishReason::Stop { "stop" } else { "length" }.into();
            (choice["seed"], choice["logits_hash"]) = (reply.seed.into(), reply.logits_hash.as_str().into());
        }
        choice
    }

    /// Takes the choice's unwritten tokens.
    fn logprobs(&mut self, index: usize) -> Value {
        let (tokens, runtime) = (std::mem::take(&mut self.choices[index].tokens), &self.runtime);
        let text = |token| String::from_utf8_lossy(&runtime.token_bytes(token)).into_owned();
        if !self.with_logprobs || tokens.is_empty() {
            return Value::Null;
        }
        if self.api == Api::Chat {
            let entry = |token, logprob: f32| json!({ "token": text(token), "logprob": logprob, "bytes": runtime.token_bytes(token) });
            let with_top = |chosen: &Chosen| {
                let mut own = entry(chosen.token, chosen.logprob);
                own["top_logprobs"] = chosen.top.iter().map(|&(token, logprob)| entry(token, logprob)).collect();
                own
            };
            return json!({ "content": tokens.iter().map(with_top).collect::<Value>(), "refusal": null });
        }
        let offset = &mut self.choices[index].written_chars;
        let offsets: Value = tokens
            .iter()
            .map(|chosen| std::mem::replace(offset, *offset + text(chosen.token).chars().count()))
            .collect();
        json!({
            "tokens": tokens.iter().map(|chosen| text(chosen.token)).collect::<Value>(),
            "token_logprobs": tokens.iter().map(|chosen| chosen.logprob).collect::<Value>(),
            "top_logprobs": tokens.iter().map(|chosen| chosen.top.iter().map(|&(token, logprob)| (text(token), logprob)).collect::<Value>()).collect::<Value>(),
            "text_offset": offsets,
        })
    }

    /// A prompt counts once, however many choices it has.
    fn usage(&self) -> Value {
        let sum = |step: usize, count: fn(&Reply) -> usize| {
            self.choices.iter().step_by(step).flat_map(|choice| &choice.reply).map(count).sum::<usize>()
        };
        let (prompt, completion) = (sum(self.each, |reply| reply.prompt_tokens), sum(1, |reply| reply.token_ids.len()));
        json!({
            "prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion,
            "prompt_tokens_details": { "cached_tokens": sum(self.each, |reply| reply.cached_tokens) },
        })
    }
}

fn content(text: &str, reasoning: &str, opening: bool) -> Value {
    let fields = [
        ("role", "assistant", opening),
        ("content", text, opening || !text.is_empty()),
        ("reasoning_content", reasoning, !reasoning.is_empty()),
    ];
    fields.into_iter().filter(|&(.., wanted)| wanted).map(|(name, value, _)| (name, value)).collect()
}
