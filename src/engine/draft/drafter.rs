//! One reply's drafts: at each place, the likelier of the text's guess and the scout's, for as long as that pays.

use super::echo::{Echo, Ending};
use super::odds::Hunch;
use super::pursuit::{Draftee, Opening, Pursuit};
use super::scout::{Inquiry, Scout};
use super::tally::Tally;
use crate::step::Token;

pub const MOST_DRAFTS: usize = 15;
/// Forced tokens can't miss, so only the memory of their logits bounds them.
const MOST_FORCED: usize = 48;

#[derive(Default)]
pub struct Drafter {
    pub echo: Echo,
    pub pursuit: Pursuit,
}

/// One reply's drafts for the coming step, while they grow.
pub struct Proposal<'a> {
    drafter: &'a mut Drafter,
    reply: Draftee<'a>,
    /// The step's rows, to which the drafts are added.
    rows: &'a mut Vec<Token>,
    known_rows: usize,
    ending: Ending<'a>,
    /// The chance that all of its drafts are right.
    chance: f32,
    /// The best guess for the next place, with the chance that it is right if they are.
    guess: Option<(Token, f32)>,
    /// Whether the scout has guessed at every place so far.
    pub(super) is_scouted: bool,
}

impl<'a> Proposal<'a> {
    pub fn new(drafter: &'a mut Drafter, reply: Draftee<'a>, sources: &'a [Token], rows: &'a mut Vec<Token>) -> Self {
        let ending = Ending::of(reply.text.tokens, sources);
        Self { drafter, reply, known_rows: rows.len(), rows, ending, chance: 1.0, guess: None, is_scouted: true }
    }

    /// Adds tokens that are sure to come next.
    pub fn force(&mut self, tokens: &[Token], tally: &mut Tally) {
        for &token in tokens.iter().take(self.reply.room().min(MOST_FORCED)) {
            self.push(token, tally);
            // The scout reads these at its next guess, all at once.
            self.do_without_scout();
        }
    }

    pub fn do_without_scout(&mut self) {
        self.is_scouted = false;
    }

    /// Whether even a sure guess would be of any use.
    pub(super) fn may_grow(&self, tally: &Tally) -> bool {
        self.drafts().len() < self.reply.room().min(MOST_DRAFTS) && tally.pays(self.chance)
    }

    pub(super) fn guess_from_text(&mut self) {
        self.guess = self.drafter.echo.guess(&mut self.ending);
    }

    /// Does without a scout that has left the reply, or whose context ends before the next place.
    pub(super) fn check_reach(&mut self, scout: &Scout) {
        self.is_scouted &= self.drafter.pursuit.can_reach(scout, self.next_position());
    }

    /// A proposal that has nothing to ask is no longer scouted.
    pub(super) fn inquiry(&mut self, scout: &mut Scout, guess_seconds: f32, tally: &Tally) -> Option<Inquiry<'_>> {
        let drafts = &self.rows[self.known_rows..];
        let opening = Opening { drafts, chance: self.chance, rival_chance: self.guess_chance(), guess_seconds };
        let inquiry = self.drafter.pursuit.inquiry(scout, self.reply, opening, tally);
        self.is_scouted = inquiry.is_some();
        inquiry
    }

    /// Takes the scout's answer to its inquiry.
    pub(super) fn hear(&mut self, scout: &Scout, hunch: Option<Hunch>) {
        let Some(hunch) = hunch else { return self.do_without_scout() };
        self.drafter.pursuit.remember(self.next_position(), hunch);
        let chance = scout.odds.of(hunch);
        if chance >= self.guess_chance() {
            self.guess = Some((hunch.token, chance));
        }
    }

    /// For good, after the scout has failed.
    pub(super) fn lose_scout(&mut self, scout: &mut Scout) {
        self.drafter.pursuit.leave(scout, self.reply.text);
        self.do_without_scout();
    }

    /// The chance that its guess is right, and all drafts before that.
    pub(super) fn promise(&self) -> f32 {
        self.chance * self.guess_chance()
    }

    /// Makes its guess a draft if that pays, and says whether it did.
    pub(super) fn grow(&mut self, tally: &mut Tally) -> bool {
        let Some((token, _)) = self.guess.filter(|_| tally.pays(self.promise())) else { return false };
        self.chance = self.promise();
        self.push(token, tally);
        true
    }

    fn drafts(&self) -> &[Token] {
        &self.rows[self.known_rows..]
    }

    fn next_position(&self) -> usize {
        self.reply.text.tokens.len() + self.drafts().len()
    }

    fn guess_chance(&self) -> f32 {
        self.guess.map_or(0.0, |(_, chance)| chance)
    }

    fn push(&mut self, draft: Token, tally: &mut Tally) {
        tally.add(self.chance);
        self.rows.push(draft);
        self.ending.push(draft);
    }
}
