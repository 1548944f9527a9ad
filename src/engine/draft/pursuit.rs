//! The scout's work on one sequence: when it is worth asking, and worth catching up first.
//!
//! A scout that fails, as for lack of memory, leaves the sequence. That costs only time.

use super::odds::Hunch;
use super::scout::{Inquiry, Scout, Stretch, Text, Track};
use super::tally::Tally;
use crate::error::{ErrorKind, Result};
use crate::step::Token;

/// A reply is expected to go on for this many tokens, or for as many as it has had, if that is more.
const USUAL_REPLY_TOKENS: usize = 100;
/// The share of the time that may go to asking a scout that doesn't seem to pay, in case it does by now.
const TRIAL_SHARE: f32 = 0.01;
/// The scout catches up in slices of about the time of one of the model's steps, within these bounds.
const LEAST_SLICE_ROWS: usize = 32;
const MOST_SLICE_ROWS: usize = 256;

#[derive(Default)]
pub struct Pursuit {
    track: Option<Track>,
    has_left: bool,
    /// The last step's hunches, each with the position that it was for.
    hunches: Vec<(usize, Hunch)>,
}

/// A reply that is being generated.
#[derive(Clone, Copy)]
pub struct Draftee<'a> {
    pub text: Text<'a>,
    pub max_tokens: usize,
}

/// The place in a reply that a draft is wanted for.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    /// The drafts before it.
    pub drafts: &'a [Token],
    /// The chance that they are all right.
    pub chance: f32,
    /// The chance of the guess that there is already.
    pub rival_chance: f32,
    /// Its share of the time of the scout's step.
    pub guess_seconds: f32,
}

impl Draftee<'_> {
    fn generated(self) -> usize {
        self.text.tokens.len() - self.text.terms.prompt_len
    }

    /// How many tokens may follow the next one.
    pub fn room(self) -> usize {
        self.max_tokens - self.generated() - 1
    }
}

impl Pursuit {
    pub fn track(&self) -> Option<&Track> {
        self.track.as_ref()
    }

    /// Learns from the tokens that the last step gave. It is called before each step, whether or not the scout is asked.
    pub fn review(&mut self, scout: &mut Scout, text: Text) {
        for (position, hunch) in self.hunches.drain(..) {
            // A step gives tokens only as far as its drafts were right.
            if let Some(&sampled) = text.tokens.get(position) {
                scout.odds.learn(hunch, sampled);
            }
        }
        if let Some(track) = &mut self.track {
            scout.settle(track, text);
        }
    }

    /// Whether the scout could guess the token at this position.
    pub fn can_reach(&self, scout: &Scout, position: usize) -> bool {
        !self.has_left && scout.reaches(position)
    }

    /// What to ask the scout, if that is worth its time. After nothing, it mustn't be asked for a later place.
    pub fn inquiry<'a>(
        &'a mut self,
        scout: &mut Scout,
        reply: Draftee<'a>,
        at: Opening,
        tally: &Tally,
    ) -> Option<Inquiry<'a>> {
        let gain = at.chance * (scout.odds.usual() - at.rival_chance);
        let surplus = tally.surplus(gain, at.guess_seconds);
        let planned = match (at.drafts.last(), &mut self.track) {
            (Some(&draft), Some(track)) if surplus >= 0.0 => scout.plan_draft(track, draft).map(Some),
            (Some(_), _) => return None,
            (None, _) => self.plan_first(scout, reply, surplus, tally),
        };
        match planned {
            Ok(Some(stretch)) => self.track.as_mut().map(|track| Inquiry { track, text: reply.text, stretch }),
            Ok(None) => None,
            Err(_) => {
                self.leave(scout, reply.text);
                None
            }
        }
    }

    /// Keeps the scout's hunch for a position, to learn from once that has its token.
    pub fn remember(&mut self, position: usize, hunch: Hunch) {
        self.hunches.push((position, hunch));
    }

    /// The first guess of a step needs all tokens before it to be read. Where those are many, this gives a slice.
    fn plan_first(
        &mut self,
        scout: &mut Scout,
        reply: Draftee,
        surplus: f32,
        tally: &Tally,
    ) -> Result<Option<Stretch>> {
        let text = reply.text;
        let step_seconds = tally.seconds();
        scout.unasked_seconds += step_seconds;
        let trial_seconds = if tally.is_alone() { TRIAL_SHARE * scout.unasked_seconds } else { 0.0 };
        if surplus < 0.0 && trial_seconds <= scout.pace.seconds(1) {
            return Ok(None);
        }
        let track = match &mut self.track {
            Some(track) => track,
            // Takes share their prompt, which will be in the scout's cache once it has been read for one of them.
            None if scout.is_catching_up => return Ok(None),
            none => none.insert(scout.open(text, text.tokens.len() - 1)?),
        };
        let lag = track.lag(text);
        let lag_seconds = scout.pace.seconds(lag);
        let coming_tokens = reply.room().min(reply.generated().max(USUAL_REPLY_TOKENS));
        let saved_seconds = surplus.max(0.0) / (1.0 + surplus.max(0.0)) * coming_tokens as f32 * step_seconds;
        if lag == 0 || lag_seconds > saved_seconds.max(trial_seconds) {
            return Ok(None);
        }
        let slice_rows = scout.pace.rows_within(step_seconds).clamp(LEAST_SLICE_ROWS, MOST_SLICE_ROWS);
        scout.plan_text(track, text, slice_rows).map(Some)
    }

    /// Reads a slice of a text that a reply is likely to follow. Says whether there is more to read.
    pub fn prepare(&mut self, scout: &mut Scout, text: Text, abandon: &dyn Fn() -> bool) -> bool {
        let len = text.tokens.len();
        if self.has_left || !scout.can_keep(len) {
            return false;
        }
        if self.track.is_none() {
            self.track = scout.open(text, len).ok();
        }
        let Some(track) = self.track.as_mut().filter(|track| track.lag(text) > 0) else { return false };
        match scout.read_idly(track, text, LEAST_SLICE_ROWS, abandon) {
            Ok(()) => track.lag(text) > 0,
            Err(cause) => cause.kind() == ErrorKind::Interrupted,
        }
    }

    /// Leaves the K/V to the scout's cache, from which it can go on later.
    pub fn pause(&mut self, scout: &mut Scout, text: Text) {
        self.hunches.clear();
        if let Some(track) = self.track.take() {
            scout.close(track, text);
        }
    }

    /// The same for good.
    pub fn leave(&mut self, scout: &mut Scout, text: Text) {
        self.pause(scout, text);
        self.has_left = true;
    }
}
