//! All of a model but its weights: its tokenizer, its template, its special tokens and the sampling that it asks for.

use crate::engine::Sampling;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::message::{Message, Role};
use crate::model::{Checkpoint, TextParts};
use crate::step::Token;
use crate::text::{Notation, Roles, Template, Thinking, Tokenizer, ToolSupport, Vocabulary};
use std::sync::{Arc, OnceLock};

pub struct Language {
    pub tokenizer: Arc<Tokenizer>,
    pub template: Template,
    pub thinking: Option<Thinking>,
    /// Whether the template takes all that a reply has before the closing marker for reasoning.
    has_unopened_reasoning: bool,
    /// What text that isn't a chat begins with.
    pub first_token: Option<Token>,
    pub end_tokens: Arc<[Token]>,
    /// Tokens that are never chosen.
    pub suppressed: Arc<[Token]>,
    pub sampling: Sampling,
    // These take time to make, and most runs need none of them.
    tool_support: OnceLock<ToolSupport>,
    notation: OnceLock<Arc<Notation>>,
    vocabulary: OnceLock<Result<Arc<Vocabulary>>>,
    gap: OnceLock<String>,
    roles: OnceLock<Roles>,
}

impl Language {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let parts = checkpoint.text_parts()?;
        let sampling = recommended_sampling(&parts)?;
        let template = parts.template.as_ref().map(|template| template.source.as_str());
        let path = parts.template.as_ref().map_or(&checkpoint.path, |template| &template.path);
        let thinking = template.and_then(Thinking::of_template);
        let visible: Vec<&str> = thinking.map(Thinking::markers).unwrap_or_default();
        let tokenizer = Tokenizer::new(parts.tokenizer, template.unwrap_or_default(), &visible);
        let bos = parts.special_tokens.get("bos_token").and_then(|text| tokenizer.id(text));
        let template = Template::new(template, parts.special_tokens).checked(path);
        // A reply in channels ends each of its parts with what ends an earlier reply.
        let after_reply = template.after_a_reply().filter(|_| thinking != Some(Thinking::CHANNELS));
        let end_of_turn = after_reply.and_then(|text| tokenizer.leading_marker(&text));
        Ok(Self {
            first_token: bos.filter(|_| parts.starts_with_bos),
            has_unopened_reasoning: thinking.is_some_and(|markers| template.cuts_replies_at(markers.close)),
            template,
            tokenizer: Arc::new(tokenizer),
            thinking,
            end_tokens: parts.end_tokens.into_iter().chain(end_of_turn).collect(),
            suppressed: parts.generation.get::<Vec<Token>>("suppress_tokens")?.unwrap_or_default().into(),
            sampling,
            tool_support: OnceLock::new(),
            notation: OnceLock::new(),
            vocabulary: OnceLock::new(),
            gap: OnceLock::new(),
            roles: OnceLock::new(),
        })
    }

    pub fn roles(&self) -> &Roles {
        self.roles.get_or_init(|| Roles::of(&self.template))
    }

    pub fn tool_support(&self) -> &ToolSupport {
        self.tool_support.get_or_init(|| ToolSupport::of(&self.template))
    }

    pub fn notation(&self) -> &Arc<Notation> {
        self.notation.get_or_init(|| {
            let visible = self.thinking.map(Thinking::markers).unwrap_or_default();
            Arc::new(Notation::new(self.tool_support().format, &self.tokenizer, &visible))
        })
    }

    /// `size` is the model's count of logits.
    pub fn vocabulary(&self, size: usize) -> Result<&Arc<Vocabulary>> {
        let make = || Vocabulary::new(&self.tokenizer, size, &self.end_tokens).map(Arc::new);
        self.vocabulary.get_or_init(make).as_ref().map_err(Error::clone)
    }

    /// The white space between reasoning and its answer.
    pub fn gap(&self) -> &str {
        self.gap.get_or_init(|| self.thinking.map(|markers| self.template.gap_after(markers.close)).unwrap_or_default())
    }

    /// A message's reasoning and its answer. A reply may have both in its text.
    pub fn reasoning_and_answer<'a>(&self, message: &'a Message) -> (Option<&'a str>, &'a str) {
        let markers = self.thinking.filter(|_| message.role == Role::Assistant);
        let mut parts = markers.and_then(|markers| markers.split(&message.content));
        if parts.is_none() && self.has_unopened_reasoning && message.reasoning.is_none() {
            parts = markers.and_then(|markers| markers.split_unopened(&message.content));
        }
        match parts {
            Some((reasoning, answer)) => (Some(reasoning), answer),
            None => (message.reasoning.as_deref(), &message.content),
        }
    }
}

/// The tokenizer's library panics on some files.
pub fn damaged() -> Error {
    error!(Model, "the model's tokenizer is damaged").with_hint("get the model again")
}

fn recommended_sampling(parts: &TextParts) -> Result<Sampling> {
    let given = &parts.generation;
    let usual = Sampling::default();
    let is_greedy = given.get::<bool>("do_sample")? == Some(false);
    let sampling = Sampling {
        temperature: if is_greedy { 0.0 } else { given.get("temperature")?.unwrap_or(usual.temperature) },
        top_k: given.get::<i64>("top_k")?.map_or(usual.top_k, |count| count.max(0) as usize),
        top_p: given.get("top_p")?.unwrap_or(usual.top_p),
        min_p: given.get("min_p")?.unwrap_or(usual.min_p),
        repeat_penalty: given.get("repetition_penalty")?.unwrap_or(usual.repeat_penalty),
        ..usual
    };
    sampling.validate().map_err(|cause| {
        cause.with_kind(ErrorKind::Model).within("in the model's generation settings, ").about(Setting::Model)
    })?;
    Ok(sampling)
}
