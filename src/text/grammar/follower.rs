//! Follows one reply through its grammar.
//!
//! Forced text is spelt as soon as the reply reaches it, by a rule that looks only at the reply so far. The engine may
//! then run those tokens together or one by one, and gets the same.

use super::input::Input;
use super::outline::Outline;
use super::quoting::Quoting;
use super::vocabulary::Vocabulary;
use super::{frame, openers, sources};
use crate::constraint::Constraint;
use crate::error::{Error, Result, Setting};
use crate::guide::{self, Guide, Next};
use crate::step::Token;
use crate::text::calls::Syntax;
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
    syntax: Syntax,
    /// By each tool, any grammar that its input has.
    input_grammars: Vec<Option<String>>,
    /// What fills the hole that the matcher has just had.
    input: Option<Input>,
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
            matcher: vocabulary.matcher(frame::grammar(outline, vocabulary)?)?,
            setting: outline.constraint.map_or(Setting::Tools, Constraint::setting),
            forced: Vec::new(),
            then: Then::Unknown,
            syntax: outline.format.map_or(Syntax::Json, |format| format.syntax),
            input_grammars: outline.tools.iter().map(|tool| tool.input_grammar.clone()).collect(),
            input: None,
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
        self.consume(&given)
    }

    fn look_ahead(&mut self) -> Result<()> {
        self.then = Then::Unknown;
        while self.forced.len() < FORCED_AHEAD {
            if let Some(input) = &mut self.input {
                let allowed = input.allowed(self.vocabulary.trie()).map_err(|cause| cause.blaming(Setting::Tools))?;
                self.then = Then::Among(allowed);
                break;
            }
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
            self.force(&forced)?;
        }
        self.check()
    }

    /// What comes after a hole has to wait until that is filled.
    fn force(&mut self, tokens: &[Token]) -> Result<()> {
        let hole = tokens.iter().enumerate().find_map(|(at, &token)| Some((at, self.vocabulary.tool_of_hole(token)?)));
        let Some((at, tool)) = hole else {
            self.forced.extend(tokens);
            return self.consume(tokens);
        };
        self.forced.extend(&tokens[..at]);
        self.consume(&tokens[..=at])?;
        let grammar = self.input_grammars.get(tool).and_then(Option::as_deref).ok_or_else(guide::dead_end)?;
        let quoting = Quoting::new(self.syntax, &self.vocabulary, |tail| {
            let trie = self.vocabulary.trie();
            let tokens = trie.greedy_tokenize(tail);
            trie.decode(&tokens) == tail && self.matcher.validate_tokens(&tokens).is_ok_and(|fit| fit == tokens.len())
        });
        self.input = Some(Input::new(grammar, quoting)?);
        Ok(())
    }

    /// For a token that the model chose.
    fn take(&mut self, token: Token) -> Result<()> {
        let Some(input) = &mut self.input else { return self.consume(&[token]) };
        let trie = self.vocabulary.trie();
        let taken = input.take(trie.token(token)).map_err(|cause| cause.blaming(Setting::Tools))?;
        let Some(tail) = taken else { return Ok(()) };
        self.input = None;
        self.consume(&trie.greedy_tokenize(&tail))
    }

    fn consume(&mut self, tokens: &[Token]) -> Result<()> {
        self.matcher.consume_tokens(tokens).map_err(|cause| self.failure(cause))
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
            self.take(token)?;
            return self.look_ahead();
        }
        self.forced.remove(0);
        if self.forced.is_empty() && matches!(self.then, Then::Unknown) { self.look_ahead() } else { Ok(()) }
    }
}
