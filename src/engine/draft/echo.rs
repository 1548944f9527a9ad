//! Guesses that the text will go on as it did somewhere before.

use crate::step::Token;

/// Matches longer than this are taken to be no likelier to go on.
const LONGEST_MATCH: usize = 12;
/// How many tokens are compared, to choose among matches.
const COMPARED_TOKENS: usize = 4 * LONGEST_MATCH;
/// The weight of the newest outcome in a match length's success rate.
const LEARNING_RATE: f32 = 0.12;

pub struct Echo {
    /// How often the guess after a match of each length was right. It is learned whether or not we drafted.
    success: [f32; LONGEST_MATCH + 1],
}

/// The end of a sequence and its drafts, and where that has occurred before.
pub struct Ending<'a> {
    texts: [&'a [Token]; 2],
    tokens: Vec<Token>,
    /// None until it has been looked for, and where there is none.
    occurrence: Option<Occurrence<'a>>,
}

#[derive(Clone, Copy)]
struct Occurrence<'a> {
    matched: usize,
    /// What followed it, which is never empty.
    continuation: &'a [Token],
}

impl Default for Echo {
    fn default() -> Self {
        Self { success: std::array::from_fn(|len| len as f32 / (len as f32 + 2.5)) }
    }
}

impl Echo {
    /// The token that may follow, with its chance.
    pub fn guess(&self, ending: &mut Ending) -> Option<(Token, f32)> {
        ending.occurrence = ending.occurrence.or_else(|| best_match(&ending.tokens, ending.texts));
        let Occurrence { matched, continuation } = ending.occurrence?;
        Some((continuation[0], self.success[matched.min(LONGEST_MATCH)]))
    }

    /// Learns from the token that really followed `tokens`.
    pub fn observe(&mut self, tokens: &[Token], sources: &[Token], next: Token) {
        if let Some(Occurrence { matched, continuation }) = best_match(tokens, [tokens, sources]) {
            let rate = &mut self.success[matched.min(LONGEST_MATCH)];
            *rate += LEARNING_RATE * (f32::from(continuation[0] == next) - *rate);
        }
    }
}

impl<'a> Ending<'a> {
    pub fn of(tokens: &'a [Token], sources: &'a [Token]) -> Self {
        let end = &tokens[tokens.len().saturating_sub(COMPARED_TOKENS)..];
        Self { texts: [tokens, sources], tokens: end.into(), occurrence: None }
    }

    pub fn push(&mut self, draft: Token) {
        self.tokens.push(draft);
        self.occurrence = match self.occurrence {
            Some(Occurrence { matched, continuation: [next, rest @ ..] }) if *next == draft && !rest.is_empty() => {
                Some(Occurrence { matched: matched + 1, continuation: rest })
            }
            _ => None,
        };
    }
}

/// The longest occurrence in `texts` of the end of `tokens`, the latest among equals.
fn best_match<'a>(tokens: &[Token], texts: [&'a [Token]; 2]) -> Option<Occurrence<'a>> {
    let last = *tokens.last()?;
    let ends = texts
        .into_iter()
        .flat_map(|text| (1..text.len()).filter(move |&end| text[end - 1] == last).map(move |end| text.split_at(end)));
    let matched = |before: &[Token]| {
        before.iter().rev().zip(tokens.iter().rev()).take(COMPARED_TOKENS).take_while(|(a, b)| a == b).count()
    };
    let occurrences = ends.map(|(before, continuation)| Occurrence { matched: matched(before), continuation });
    occurrences.max_by_key(|occurrence| occurrence.matched)
}
