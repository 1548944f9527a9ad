//! From a request to the engine's job.

use super::assembly::Assembly;
use super::claim::Claim;
use super::guidance::Guidance;
use super::handle::Handle;
use super::instance::Runtime;
use super::mailbox::{Mailbox, Outlet};
use super::prelude::scoring_its_prompt;
use super::prompt::{Encoded, Prompt};
use super::reply::{Event, Reply};
use super::request::{Goal, Inner, Request};
use super::settings::{Settings, fresh_seed};
use super::weighing::Weighing;
use crate::cache::{Id, Priorities, Storing, Terms};
use crate::engine::{self, Generate, Job, Wishes};
use crate::error::{Error, Result, Setting};
use crate::message::Message;
use crate::step::Token;
use std::ops::ControlFlow;
use std::sync::Arc;

/// How many of the last turn edges a recurrent model keeps its state at, besides the first.
const LATE_EDGES: usize = 3;

impl Runtime {
    /// One reply to `messages`. `on_event` sees it as it is made, and stops it by returning `Break`.
    pub fn reply(
        &self,
        messages: &[Message],
        settings: &Settings,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Reply> {
        self.submit(Request::new(Prompt::messages(messages), settings))?.watch(on_event)
    }

    /// Starts a request, and returns as soon as its prompt is tokenized. Requests in flight share the model's steps,
    /// and each gets the bits that it would get alone.
    pub fn submit(&self, request: Request) -> Result<Handle> {
        let Request { prompt, mut settings, goal, storing, salt, hold, score_prompt, inner } = request;
        ensure!(
            !(score_prompt && matches!(goal, Goal::Score(_))),
            error!(Request, "a request can't score both its prompt and other tokens")
                .with_hint("score them as one text")
        );
        let prompt = self.prepare(prompt, &mut settings, &goal, &inner)?;
        let mut guidance = self.guidance(&prompt, &settings, inner.continued)?;
        self.follow(&mut guidance, &inner.kept)?;
        let Guidance { guide, stream, choices } = guidance;

        let seed = settings.seed.unwrap_or_else(fresh_seed);
        let mailbox = Arc::new(Mailbox::default());
        let outlet = Outlet(mailbox.clone());
        let mut assembly =
            Assembly::new(self.model().clone(), outlet, &prompt.tokens.ids, seed, stream, &settings, &inner);
        assembly.keeps_lease = hold;
        if prompt.tokens.is_marked() && self.options().cache {
            assembly.mark_approximate();
        }

        assembly.begin_with(&inner.kept);

        let mut tokens = prompt.tokens;
        tokens.ids.extend(&inner.kept);
        let prompt_len = tokens.ids.len();
        let has_ended = inner.kept.last().is_some_and(|token| self.language().end_tokens.contains(token));
        let goal = match goal {
            Goal::Reply if has_ended => engine::Goal::Prefill,
            Goal::Reply => {
                engine::Goal::Generate(Generate { guide, ..self.generation(prompt_len, seed, &settings, &inner) })
            }
            Goal::Prefill => engine::Goal::Prefill,
            Goal::Score(scored) => {
                tokens.ids.extend(scored);
                // A text is scored once, so its K/V would only crowd the cache.
                tokens.mark(prompt_len);
                engine::Goal::Score { next: prompt_len }
            }
        };
        if !self.options().cache {
            tokens.mark(0);
        }
        let terms =
            Terms { priorities: settings.priorities, ..self.terms(&salt, &inner.claim, storing, tokens.ids.len()) };
        let wishes = Arc::new(Wishes::default());
        if !choices.is_empty() && inner.first_index() == 0 {
            assembly.weighing = Some(Weighing {
                choices,
                prompt: tokens.clone(),
                may_reason: prompt.start.may_reason(),
                terms: terms.clone(),
                wishes: wishes.clone(),
                end_tokens: self.language().end_tokens.clone(),
                context: self.context(),
            });
        }
        let job = Job {
            edges: self.edges(&tokens.ids),
            tokens,
            terms,
            goal,
            background: inner.background,
            wishes: wishes.clone(),
            sink: Box::new(assembly),
        };
        self.engine().submit(if score_prompt { scoring_its_prompt(job) } else { job });
        Ok(Handle::new(self, mailbox, wishes))
    }

    /// Checks a request and encodes its prompt. Of its settings, only those that its goal has a use for are left.
    fn prepare(&self, prompt: Prompt, settings: &mut Settings, goal: &Goal, inner: &Inner) -> Result<Encoded> {
        settings.validate()?;
        ensure!(
            inner.continued.is_none() || settings.reply_start.is_none(),
            Error::invalid(Setting::ReplyStart, "isn't for a sequence").with_hint("append that text instead")
        );
        self.check_biases(settings)?;
        let prompt = self.encode_any_length(prompt, settings)?;
        self.check_fit(&prompt, goal)?;
        self.check_tokens(&inner.kept)?;
        let len = prompt.len() + inner.kept.len();
        ensure!(inner.kept.is_empty() || len < self.context(), self.too_long(len));
        if *goal == Goal::Reply {
            let hint = phrase!["give ", Setting::Tools, ", or leave it out"];
            ensure!(
                !settings.lacks_tools(),
                Error::invalid(Setting::ToolChoice, "asks for a call, and there are no tools").with_hint(hint)
            );
            return Ok(prompt);
        }
        // Any given tokens are the reply's text, whatever they hold.
        *settings = Settings { stop: Vec::new(), ..settings.clone().unguided() };
        if matches!(goal, Goal::Score(_)) {
            settings.logprobs.get_or_insert(0);
        }
        Ok(Encoded::plain(prompt.tokens))
    }

    pub(super) fn terms(&self, salt: &str, claim: &Claim, storing: Storing, prompt_len: usize) -> Terms {
        let epoch = claim.epoch(self.options());
        Terms {
            root: self.root(salt),
            owner: claim.owner(),
            storing: if epoch.is_some() { storing } else { Storing::Never },
            epoch: epoch.unwrap_or_default(),
            priorities: Priorities::default(),
            prompt_len,
        }
    }

    /// The root of the prefix tree for requests with this salt.
    pub(super) fn root(&self, salt: &str) -> Id {
        let own = &self.options().salt;
        Id::root(self.model().network.placement.fingerprint, &format!("{} {own}{salt}", own.len()))
    }

    fn generation(&self, prompt_len: usize, seed: u64, settings: &Settings, inner: &Inner) -> Generate {
        Generate {
            sampling: settings.sampling,
            seed,
            first_index: inner.first_index(),
            max_tokens: settings.max_tokens.unwrap_or(usize::MAX).min(self.context() - prompt_len),
            end_tokens: if inner.past_end_tokens { [].into() } else { self.language().end_tokens.clone() },
            suppressed: self.language().suppressed.clone(),
            biases: settings.logit_bias.iter().map(|(&token, &bias)| (token, bias)).collect(),
            guide: None,
            draft_sources: self.options().drafts.then(|| inner.draft_sources.clone()),
        }
    }

    /// Later prompts part from this one after the system prompt, or after one of the last messages.
    fn edges(&self, tokens: &[Token]) -> Vec<usize> {
        let end_tokens = &self.language().end_tokens;
        let mut edges: Vec<usize> = (1..tokens.len()).filter(|&at| end_tokens.contains(&tokens[at - 1])).collect();
        if edges.len() > 1 + LATE_EDGES {
            edges.drain(1..edges.len() - LATE_EDGES);
        }
        edges
    }
}
