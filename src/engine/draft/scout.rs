//! The draft model: a second runner, which follows sequences through a cache of its own. That has no lower tiers, so
//! none of its K/V reaches the disk.

use super::odds::{Hunch, Odds};
use super::pace::Pace;
use crate::cache::{Cache, Key, Terms, Trail, common_len};
use crate::error::Result;
use crate::step::{Kind, PAGE_TOKENS, Runner, Span, Token};
use std::time::{Duration, Instant};

pub struct Scout {
    runner: Box<dyn Runner>,
    cache: Cache,
    reach: Reach,
    pub(super) pace: Pace,
    pub(super) odds: Odds,
    /// About how long the engine has generated since the last guess.
    pub(super) unasked_seconds: f32,
    /// Whether its coming step has a page or more of some sequence's text.
    pub(super) is_catching_up: bool,
    /// The time of its steps, until that is taken.
    busy: Duration,
    logits: Vec<f32>,
}

/// How far the draft model can follow.
#[derive(Clone, Copy)]
pub struct Reach {
    pub context: usize,
    /// How many tokens both models have.
    pub vocabulary: usize,
}

/// A sequence as the scout needs it.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub tokens: &'a [Token],
    pub keys: &'a [Key],
    pub terms: &'a Terms,
    /// Where the next prompt is likely to part from this one, so that a recurrent state is worth keeping.
    pub edge: Option<usize>,
}

/// How far the scout has followed one sequence.
pub struct Track {
    trail: Trail,
    /// How many of the sequence's tokens have K/V.
    computed: usize,
    /// The drafts that were run after those.
    ahead: Vec<Token>,
}

/// One sequence's part in a step of the scout's.
pub struct Inquiry<'a> {
    pub track: &'a mut Track,
    pub text: Text<'a>,
    pub stretch: Stretch,
}

/// Rows that the scout has found memory for.
#[derive(Clone, Copy)]
pub enum Stretch {
    /// The tokens that lack K/V, up to a position.
    Text { end: usize, wants_logits: bool },
    /// One more draft.
    Draft(Token),
}

impl Track {
    /// How many tokens lack K/V.
    pub fn lag(&self, text: Text) -> usize {
        text.tokens.len() - self.computed
    }

    /// The position of its next row.
    fn next(&self) -> usize {
        self.computed + self.ahead.len()
    }
}

impl Inquiry<'_> {
    fn tokens(&self) -> &[Token] {
        match &self.stretch {
            Stretch::Text { end, .. } => &self.text.tokens[self.track.computed..*end],
            Stretch::Draft(draft) => std::slice::from_ref(draft),
        }
    }

    fn wants_logits(&self) -> bool {
        !matches!(self.stretch, Stretch::Text { wants_logits: false, .. })
    }
}

impl Scout {
    pub fn new(runner: Box<dyn Runner>, cache: Cache, reach: Reach) -> Self {
        Self {
            runner,
            cache,
            reach,
            pace: Pace::default(),
            odds: Odds::default(),
            unasked_seconds: 0.0,
            is_catching_up: false,
            busy: Duration::ZERO,
            logits: Vec::new(),
        }
    }

    pub fn used_bytes(&self) -> u64 {
        self.cache.account().used_bytes()
    }

    pub fn take_busy_time(&mut self) -> Duration {
        std::mem::take(&mut self.busy)
    }

    pub fn fit_budget(&mut self) {
        self.cache.fit_budget(self.runner.slots());
    }

    /// Destroys all K/V. What an open track stands on goes when that is closed.
    pub fn clear(&mut self) {
        self.cache.remove(self.runner.slots(), &|_| true);
    }

    pub fn check<'a>(&self, tracks: impl Iterator<Item = &'a Track>) -> Result<(), String> {
        self.cache.check(tracks.map(|track| &track.trail), std::iter::empty())
    }

    pub(super) fn reaches(&self, len: usize) -> bool {
        len <= self.reach.context
    }

    /// Whether the K/V of this many tokens would stay once its track is closed.
    pub(super) fn can_keep(&self, len: usize) -> bool {
        let sizes = self.cache.sizes();
        let bytes = len.div_ceil(PAGE_TOKENS) as u64 * sizes.bytes(Kind::Page) + sizes.bytes(Kind::State);
        self.reaches(len) && bytes <= self.cache.account().budget_bytes()
    }

    /// Starts on as much of the first `len` tokens as is cached.
    pub(super) fn open(&mut self, text: Text, len: usize) -> Result<Track> {
        let (trail, found) = self.cache.open(self.runner.slots(), &text.keys[..len], text.terms.clone())?;
        Ok(Track { trail, computed: found.len, ahead: Vec::new() })
    }

    pub(super) fn close(&mut self, mut track: Track, text: Text) {
        self.settle(&mut track, text);
        let hold = self.cache.close(self.runner.slots(), track.trail, &text.keys[..track.computed]);
        self.cache.release(self.runner.slots(), hold);
    }

    /// Keeps the K/V of the drafts that have come true, and takes the others back. A state can only go back whole.
    pub(super) fn settle(&mut self, track: &mut Track, text: Text) {
        if track.ahead.is_empty() {
            return;
        }
        if self.cache.is_recurrent() {
            self.cache.restore_state(self.runner.slots(), &mut track.trail);
        } else {
            // The last token must be run for its logits.
            let usable = text.tokens.get(track.computed..text.tokens.len() - 1).unwrap_or_default();
            track.computed += common_len(&track.ahead, usable);
        }
        track.ahead.clear();
    }

    /// Makes room for up to `most` tokens that lack K/V. If they are the last, a hunch will follow them.
    pub(super) fn plan_text(&mut self, track: &mut Track, text: Text, most: usize) -> Result<Stretch> {
        let end = self.slice_end(track, text, most);
        self.cache.reserve(self.runner.slots(), &mut track.trail, end)?;
        self.is_catching_up |= end - track.computed >= PAGE_TOKENS;
        Ok(Stretch::Text { end, wants_logits: end == text.tokens.len() })
    }

    /// Makes room for one more draft.
    pub(super) fn plan_draft(&mut self, track: &mut Track, draft: Token) -> Result<Stretch> {
        let end = track.next() + 1;
        self.cache.reserve(self.runner.slots(), &mut track.trail, end)?;
        self.cache.back_up(self.runner.slots(), &mut track.trail)?;
        Ok(Stretch::Draft(draft))
    }

    /// Runs all of these in one step, which reads the weights once, and gives the hunch after each.
    pub(super) fn answer(&mut self, mut inquiries: Vec<Inquiry>) -> Result<Vec<Option<Hunch>>> {
        let outcome = self.run(&inquiries, &|| false);
        self.is_catching_up = false;
        for Inquiry { track, text, stretch } in &mut inquiries {
            match *stretch {
                // Even a step that failed has to be settled.
                Stretch::Draft(draft) => track.ahead.push(draft),
                Stretch::Text { end, .. } if outcome.is_ok() => self.commit(track, *text, end),
                // With no copy to go back to, this drops the spoilt state.
                Stretch::Text { .. } => self.cache.restore_state(self.runner.slots(), &mut track.trail),
            }
        }
        outcome?;

        let wanted = inquiries.iter().filter(|inquiry| inquiry.wants_logits()).count();
        let width = self.logits.len() / wanted.max(1);
        let mut each_row = self.logits.chunks_exact(width.max(1));
        let mut next_hunch = || Hunch::of(&each_row.next()?[..self.reach.vocabulary]);
        Ok(inquiries.iter().map(|inquiry| if inquiry.wants_logits() { next_hunch() } else { None }).collect())
    }

    /// Runs up to `most` tokens that lack K/V, with no logits. If it is abandoned, nothing has changed.
    pub(super) fn read_idly(
        &mut self,
        track: &mut Track,
        text: Text,
        most: usize,
        abandon: &dyn Fn() -> bool,
    ) -> Result<()> {
        let end = self.slice_end(track, text, most);
        self.cache.reserve(self.runner.slots(), &mut track.trail, end)?;
        self.cache.back_up(self.runner.slots(), &mut track.trail)?;
        let inquiry = Inquiry { track, text, stretch: Stretch::Text { end, wants_logits: false } };
        if let Err(cause) = self.run(&[inquiry], abandon) {
            self.cache.restore_state(self.runner.slots(), &mut track.trail);
            return Err(cause);
        }
        self.cache.keep_state(self.runner.slots(), &mut track.trail);
        self.commit(track, text, end);
        Ok(())
    }

    fn slice_end(&self, track: &Track, text: Text, most: usize) -> usize {
        let edge = text.edge.filter(|&edge| self.cache.is_recurrent() && edge > track.computed);
        edge.unwrap_or(text.tokens.len()).min(track.computed + most)
    }

    fn run(&mut self, inquiries: &[Inquiry], abandon: &dyn Fn() -> bool) -> Result<()> {
        // Models with one tokenizer may pad their embeddings to different sizes.
        let last_token = self.reach.vocabulary as Token - 1;
        let known_tokens = |inquiry: &Inquiry| inquiry.tokens().iter().map(|&token| token.min(last_token)).collect();
        let rows: Vec<Vec<Token>> = inquiries.iter().map(known_tokens).collect();
        let spans = inquiries.iter().zip(&rows).map(|(inquiry, tokens)| Span {
            tokens,
            start: inquiry.track.next(),
            pages: inquiry.track.trail.pages(),
            state: inquiry.track.trail.state(),
            wanted: inquiry.wants_logits().into(),
        });
        let started = Instant::now();
        self.runner.step(&spans.collect::<Vec<_>>(), abandon, &mut self.logits)?;
        let has_logits = inquiries.iter().any(Inquiry::wants_logits);
        self.pace.observe(rows.iter().map(Vec::len).sum(), has_logits, started.elapsed());
        self.busy += started.elapsed();
        Ok(())
    }

    fn commit(&mut self, track: &mut Track, text: Text, computed: usize) {
        track.computed = computed;
        self.cache.commit(self.runner.slots(), &mut track.trail, &text.keys[..computed]);
        if self.cache.is_recurrent() && text.edge == Some(computed) {
            self.cache.snapshot(self.runner.slots(), &mut track.trail, &text.keys[..computed]);
        }
    }
}
