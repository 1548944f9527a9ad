//! How likely the scout's best token is to be the one that is sampled, learned from its guesses so far.

use crate::engine::sampler;
use crate::step::Token;

/// The scout's confidence is its best token's share among this many, at this temperature.
const CANDIDATES: usize = 8;
const TEMPERATURE: f32 = 0.7;
/// The confidence that each grade begins at, and the rate to start from: how often SmolLM2-135M is then right about
/// the 1.7B model's replies. The sampler's noise for the token says hardly anything more.
const GRADES: [(f32, f32); 6] = [(0.0, 0.2), (0.4, 0.38), (0.6, 0.5), (0.8, 0.73), (0.95, 0.92), (0.995, 0.99)];
const FIRST_USUAL_RATE: f32 = 0.65;
/// The weight of the newest outcome.
const LEARNING_RATE: f32 = 0.04;

pub struct Odds {
    by_grade: [f32; GRADES.len()],
    usual: f32,
}

/// The scout's best token, and how sure of it the scout is.
#[derive(Clone, Copy)]
pub struct Hunch {
    pub token: Token,
    grade: usize,
}

impl Default for Odds {
    fn default() -> Self {
        Self { by_grade: GRADES.map(|(_, rate)| rate), usual: FIRST_USUAL_RATE }
    }
}

impl Odds {
    /// The chance of a guess that is yet to be made.
    pub fn usual(&self) -> f32 {
        self.usual
    }

    pub fn of(&self, hunch: Hunch) -> f32 {
        self.by_grade[hunch.grade]
    }

    pub fn learn(&mut self, hunch: Hunch, sampled: Token) {
        for rate in [&mut self.usual, &mut self.by_grade[hunch.grade]] {
            *rate += LEARNING_RATE * (f32::from(hunch.token == sampled) - *rate);
        }
    }
}

impl Hunch {
    /// Logits that aren't numbers give none.
    pub fn of(logits: &[f32]) -> Option<Self> {
        let candidates = sampler::top_logprobs(logits, CANDIDATES, 0.0);
        let &(token, peak) = candidates.first()?;
        let total: f32 = candidates.iter().map(|(_, logit)| libm::expf((logit - peak) / TEMPERATURE)).sum();
        let grade = GRADES.iter().rposition(|&(least, _)| total.recip() >= least)?;
        Some(Self { token, grade })
    }
}
