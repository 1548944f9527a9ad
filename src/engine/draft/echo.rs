//! Guesses that the text will go on as it did somewhere before.

use super::tally::Tally;
use crate::step::Token;

const LONGEST_MATCH: usize = 12;
const MOST_DRAFTS: usize = 15;
/// The weight of the newest outcome in a match length's success rate.
const LEARNING_RATE: f32 = 0.12;

pub struct Echo {
    /// How often the guess after a match of each length was right. It is learned whether or not we drafted.
    success: [f32; LONGEST_MATCH + 1],
}

impl Default for Echo {
    fn default() -> Self {
        Self { success: std::array::from_fn(|len| len as f32 / (len as f32 + 2.5)) }
    }
}

impl Echo {
    /// Appends to `rows` as many drafts, up to `room`, as pay.
    pub fn propose(&self, tokens: &[Token], sources: &[Token], room: usize, tally: &mut Tally, rows: &mut Vec<Token>) {
        let Some((matched, continuation)) = best_match(tokens, sources) else { return };
        let mut chance = 1.0;
        for (index, &token) in continuation.iter().take(room.min(MOST_DRAFTS)).enumerate() {
            chance *= self.success[(matched + index).min(LONGEST_MATCH)];
            if !tally.pays(chance) {
                break;
            }
            tally.add(chance);
            rows.push(token);
        }
    }

    /// Learns from the token that really followed `tokens`.
    pub fn observe(&mut self, tokens: &[Token], sources: &[Token], next: Token) {
        if let Some((matched, continuation)) = best_match(tokens, sources) {
            let rate = &mut self.success[matched];
            *rate += LEARNING_RATE * (f32::from(continuation[0] == next) - *rate);
        }
    }
}

/// The longest earlier occurrence of the end of `tokens`, the latest among equals, and what followed it.
fn best_match<'a>(tokens: &'a [Token], sources: &'a [Token]) -> Option<(usize, &'a [Token])> {
    let last = *tokens.last()?;
    let ends = [tokens, sources]
        .into_iter()
        .flat_map(|text| (1..text.len()).filter(move |&end| text[end - 1] == last).map(move |end| text.split_at(end)));
    let matched = |before: &[Token]| {
        before.iter().rev().zip(tokens.iter().rev()).take(4 * LONGEST_MATCH).take_while(|(a, b)| a == b).count()
    };
    ends.map(|(before, after)| (matched(before), after))
        .max_by_key(|&(len, _)| len)
        .map(|(len, after)| (len.min(LONGEST_MATCH), after))
}
