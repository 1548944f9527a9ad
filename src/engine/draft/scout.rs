//! The draft model: a second runner, which follows sequences through a cache of its own. That has no lower tiers, so
//! none of its K/V reaches the disk.

use super::odds::Odds;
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
    /// The time of its steps, until that is taken.
    busy: Duration,
    /// Whether a step without logits has run, and one with. The first of each may wait for weights from the disk.
    is_warm: [bool; 2],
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

impl Track {
    /// How many tokens lack K/V.
    pub fn lag(&self, text: Text) -> usize {
        text.tokens.len() - self.computed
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
            busy: Duration::ZERO,
            is_warm: [false; 2],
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

    /// Runs up to `most` tokens that lack K/V. If they are the last, gives the logits after them.
    pub(super) fn read(&mut self, track: &mut Track, text: Text, most: usize) -> Result<Option<&[f32]>> {
        let end = self.slice_end(track, text, most);
        let is_last = end == text.tokens.len();
        if let Err(cause) = self.run(track, &text.tokens[track.computed..end], usize::from(is_last), &|| false) {
            // With no copy to go back to, this drops the spoilt state.
            self.cache.restore_state(self.runner.slots(), &mut track.trail);
            return Err(cause);
        }
        self.commit(track, text, end);
        Ok(is_last.then_some(&self.logits))
    }

    /// The same with no logits. If it is abandoned, nothing has changed.
    pub(super) fn read_idly(
        &mut self,
        track: &mut Track,
        text: Text,
        most: usize,
        abandon: &dyn Fn() -> bool,
    ) -> Result<()> {
        let end = self.slice_end(track, text, most);
        self.cache.back_up(self.runner.slots(), &mut track.trail)?;
        if let Err(cause) = self.run(track, &text.tokens[track.computed..end], 0, abandon) {
            self.cache.restore_state(self.runner.slots(), &mut track.trail);
            return Err(cause);
        }
        self.cache.keep_state(self.runner.slots(), &mut track.trail);
        self.commit(track, text, end);
        Ok(())
    }

    /// Runs one more draft, and gives the logits after it.
    pub(super) fn look_past(&mut self, track: &mut Track, draft: Token) -> Result<&[f32]> {
        self.cache.back_up(self.runner.slots(), &mut track.trail)?;
        let outcome = self.run(track, &[draft], 1, &|| false);
        // Even a step that failed has to be settled.
        track.ahead.push(draft);
        outcome.map(|()| &self.logits[..])
    }

    fn slice_end(&self, track: &Track, text: Text, most: usize) -> usize {
        let edge = text.edge.filter(|&edge| self.cache.is_recurrent() && edge > track.computed);
        edge.unwrap_or(text.tokens.len()).min(track.computed + most)
    }

    fn run(&mut self, track: &mut Track, tokens: &[Token], wanted: usize, abandon: &dyn Fn() -> bool) -> Result<()> {
        let start = track.computed + track.ahead.len();
        self.cache.reserve(self.runner.slots(), &mut track.trail, start + tokens.len())?;
        // Models with one tokenizer may pad their embeddings to different sizes.
        let last_token = self.reach.vocabulary as Token - 1;
        let tokens: Vec<Token> = tokens.iter().map(|&token| token.min(last_token)).collect();
        let span = Span { tokens: &tokens, start, pages: track.trail.pages(), state: track.trail.state(), wanted };
        let started = Instant::now();
        self.runner.step(&[span], abandon, &mut self.logits)?;
        self.logits.truncate(self.reach.vocabulary);
        if self.is_warm[wanted] {
            self.pace.observe(tokens.len(), started.elapsed());
        }
        self.is_warm[..=wanted].fill(true);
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
