//! One reply's drafts: at each place, the likelier of the text's guess and the scout's, for as long as that pays.

use super::echo::{Echo, Ending};
use super::pursuit::{Draftee, Opening, Pursuit};
use super::scout::Scout;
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

impl Drafter {
    /// `forced` are tokens that are sure to come next.
    pub fn propose(
        &mut self,
        reply: Draftee,
        forced: &[Token],
        sources: &[Token],
        mut scout: Option<&mut Scout>,
        tally: &mut Tally,
    ) -> Vec<Token> {
        let mut drafts = Vec::new();
        let mut chance = 1.0;
        let mut ending = Ending::of(reply.text.tokens, sources);
        for &token in forced.iter().take(reply.room().min(MOST_FORCED)) {
            tally.add(chance);
            drafts.push(token);
            ending.push(token);
            // It reads these at its next guess, all at once.
            scout = None;
        }
        while drafts.len() < reply.room().min(MOST_DRAFTS) && tally.pays(chance) {
            let echoed = self.echo.guess(&mut ending);
            let opening = Opening { drafts: &drafts, chance, rival_chance: echoed.map_or(0.0, |(_, chance)| chance) };
            let scouted = scout.as_mut().and_then(|scout| self.pursuit.ask(scout, reply, opening, tally));
            if scouted.is_none() {
                scout = None;
            }
            let likelier = echoed.into_iter().chain(scouted).max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((token, own_chance)) = likelier else { break };
            chance *= own_chance;
            if !tally.pays(chance) {
                break;
            }
            tally.add(chance);
            drafts.push(token);
            ending.push(token);
        }
        drafts
    }
}
