//! Ends a reply's reasoning once it has had its tokens, by forcing the marker that closes it.

use super::stream::Stream;
use super::thinking::Start;
use super::tokenizer::Tokenizer;
use crate::error::Result;
use crate::guide::{Guide, Next};
use crate::step::Token;
use std::sync::Arc;

pub struct Budget {
    tokenizer: Arc<Tokenizer>,
    /// Any grammar, which allows the marker wherever a character of reasoning has ended.
    inner: Option<Box<dyn Guide>>,
    /// It only tells whether the reply is reasoning.
    stream: Stream,
    tokens_left: usize,
    /// The bytes since the last token that ended a character.
    partial: Vec<u8>,
    /// What is yet to come of the marker.
    closing: Vec<Token>,
}

impl Budget {
    pub fn new(tokenizer: &Arc<Tokenizer>, inner: Option<Box<dyn Guide>>, start: Start, tokens: usize) -> Result<Self> {
        let mut budget = Self {
            tokenizer: tokenizer.clone(),
            inner,
            stream: Stream::new(Vec::new(), start),
            tokens_left: tokens,
            partial: Vec::new(),
            closing: Vec::new(),
        };
        budget.close_if_spent()?;
        Ok(budget)
    }

    fn inner_next(&self) -> Next<'_> {
        self.inner.as_ref().map_or(Next::Any, |inner| inner.next())
    }

    fn close_if_spent(&mut self) -> Result<()> {
        let is_free = self.closing.is_empty() && matches!(self.inner_next(), Next::Any | Next::Among(_));
        if let Some(marker) = self.stream.closing_marker()
            && self.tokens_left == 0
            && self.partial.is_empty()
            && is_free
        {
            self.closing =
                self.tokenizer.marker(marker).map_or_else(|| self.tokenizer.encode(marker), |one| Ok(vec![one]))?;
        }
        Ok(())
    }
}

impl Guide for Budget {
    fn next(&self) -> Next<'_> {
        if self.closing.is_empty() { self.inner_next() } else { Next::Forced(&self.closing) }
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        if let Some(inner) = &mut self.inner {
            inner.accept(token)?;
        }
        if !self.closing.is_empty() {
            self.closing.remove(0);
        } else if self.stream.closing_marker().is_some() {
            self.tokens_left = self.tokens_left.saturating_sub(1);
        }
        let bytes = self.tokenizer.bytes(token);
        self.stream.push(&bytes);
        self.partial.extend(bytes);
        if !str::from_utf8(&self.partial).is_err_and(|cause| cause.error_len().is_none()) {
            self.partial.clear();
        }
        self.close_if_spent()
    }
}
