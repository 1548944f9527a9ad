//! Follows one reply through its grammar.
//!
//! Forced text is spelt as soon as the reply reaches it, by a rule that looks only at the reply so far. The engine may
//! then run those tokens together or one by one, and gets the same.

use super::outline::Outline;
use super::vocabulary::Vocabulary;
use super::{frame, openers, sources};
use crate::constraint::Constraint;
use crate::error::{Error, Result, Setting};
use crate::guide::{Guide, Next};
use crate::step::Token;
use llguidance::Matcher;
use llguidance::toktrie::SimpleVob;
use std::fmt::Display;
use std::sync::Arc;

/// A grammar may force text for ever, so it is followed only this far ahead of the reply.
const FORCED_AHEAD: usize = 64;

pub struct Follower {
    vocabulary: Arc<Vocabulary>,
    /// It has had the forced tokens already.
    matcher: Matcher,
    /// What its failures are blamed on.
    setting: Setting,
    forced: Vec<Token>,
    /// What may follow the forced tokens.
    then: Then,
}

enum Then {
    Among(SimpleVob),
    End,
    Unknown,
}

impl Follower {
    pub fn new(vocabulary: &Arc<Vocabulary>, outline: &Outline) -> Result<Self> {
        let mut follower = Self {
            vocabulary: vocabulary.clone(),
            matcher: vocabulary.matcher(frame::grammar(outline, &vocabulary.tokenizer)?)?,
            setting: outline.constraint.map_or(Setting::Tools, Constraint::setting),
            forced: Vec::new(),
            then: Then::Unknown,
        };
        follower.check()?;
        openers::check(vocabulary, outline)?;
        if outline.constraint.is_some_and(|constraint| constraint.choices().is_none()) {
            follower.take_given(outline)?;
        }
        follower.look_ahead()?;
        if let (true, [], Then::Among(allowed)) = (outline.owes_space, &follower.forced[..], &mut follower.then) {
            allowed.and(&vocabulary.spaced_tokens);
        }
        Ok(follower)
    }

    /// The start of the answer is part of what must fit.
    fn take_given(&mut self, outline: &Outline) -> Result<()> {
        let given = self.vocabulary.tokenize(outline.given);
        let owed = self.vocabulary.tokenize(if outline.owes_space { " " } else { "" });
        let start = [&given[..], &owed].concat();
        let fitting = self.matcher.validate_tokens(&start).map_err(|cause| self.failure(cause))?;
        ensure!(
            fitting == start.len(),
            Error::invalid(Setting::ReplyStart, phrase!["begins no answer that fits ", self.setting])
                .with_hint("the whole answer must fit, its start included")
        );
        self.matcher.consume_tokens(&given).map_err(|cause| self.failure(cause))
    }

    fn look_ahead(&mut self) -> Result<()> {
        self.then = Then::Unknown;
        while self.forced.len() < FORCED_AHEAD {
            if self.matcher.is_stopped() {
                self.then = Then::End;
                break;
            }
            let mut forced = self.matcher.compute_ff_tokens();
            if forced.is_empty() {
                let allowed = self.matcher.compute_mask().map_err(|cause| self.failure(cause))?;
                let mut going_on = allowed.clone();
                going_on.sub(&self.vocabulary.end_tokens);
                if going_on.is_zero() || allowed.num_set() > 1 {
                    self.then = if going_on.is_zero() { Then::End } else { Then::Among(allowed) };
                    break;
                }
                forced = allowed.to_list();
            }
            self.matcher.consume_tokens(&forced).map_err(|cause| self.failure(cause))?;
            self.forced.extend(forced);
        }
        self.check()
    }

    fn check(&self) -> Result<()> {
        self.matcher.get_error().map_or(Ok(()), |message| Err(self.failure(message)))
    }

    fn failure(&self, cause: impl Display) -> Error {
        sources::refusal(&cause.to_string()).blaming(self.setting)
    }
}

impl Guide for Follower {
    fn next(&self) -> Next<'_> {
        match &self.then {
            _ if !self.forced.is_empty() => Next::Forced(&self.forced),
            Then::Among(allowed) => Next::Among(allowed.as_slice()),
            Then::End | Then::Unknown => Next::End,
        }
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        if self.forced.is_empty() {
            self.matcher.consume_token(token).map_err(|cause| self.failure(cause))?;
            return self.look_ahead();
        }
        self.forced.remove(0);
        if self.forced.is_empty() && matches!(self.then, Then::Unknown) { self.look_ahead() } else { Ok(()) }
    }
}
