//! Choosing a token from logits.
//!
//! The noise for a token is a hash of the seed and its index in the reply, so it doesn't matter what was sampled
//! before, beside it or ahead of it. Ties go to the lower token id. No platform mathematics is used.

use crate::error::{Error, Result, Setting};
use crate::step::Token;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// How many of the latest tokens the repeat penalty looks at.
const PENALTY_WINDOW: usize = 64;
/// Tokens this many nats below the best are left out. Even a million of them would weigh under a thousandth.
const NEGLIGIBLE: f32 = 21.0;

/// How tokens are chosen. The steps apply in the order of the fields.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampling {
    /// Lowers the logits of the last 64 tokens by this factor; 1 is off.
    pub repeat_penalty: f32,
    /// Is taken off a token's logit for each time that the reply has it.
    #[serde(skip_serializing_if = "is_off")]
    pub frequency_penalty: f32,
    /// Is taken off the logit of each token that the reply has.
    #[serde(skip_serializing_if = "is_off")]
    pub presence_penalty: f32,
    /// 0 always takes the most likely token.
    pub temperature: f32,
    /// Keeps this many of the most likely tokens; 0 keeps all.
    pub top_k: usize,
    /// Keeps the most likely tokens that make up this share of the probability.
    pub top_p: f32,
    /// Drops tokens that are less likely than this share of the best.
    pub min_p: f32,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            repeat_penalty: 1.0,
            frequency_penalty: 0.0,
            presence_penalty: 0.0,
            temperature: 0.7,
            top_k: 40,
            top_p: 0.95,
            min_p: 0.0,
        }
    }
}

impl Sampling {
    pub(crate) fn validate(&self) -> Result<()> {
        let Self { repeat_penalty, temperature, top_p, min_p, .. } = *self;
        ensure!(
            (0.0..=100.0).contains(&temperature),
            error!(Setting, "the temperature {temperature} is out of range")
                .with_hint("give 0 to 100")
                .about(Setting::Temperature)
        );
        ensure!(
            top_p > 0.0 && top_p <= 1.0,
            error!(Setting, "top-p {top_p} is out of range")
                .with_hint("give more than 0 and at most 1")
                .about(Setting::TopP)
        );
        ensure!(
            (0.0..=1.0).contains(&min_p),
            error!(Setting, "min-p {min_p} is out of range").with_hint("give 0 to 1").about(Setting::MinP)
        );
        ensure!(
            (0.01..=100.0).contains(&repeat_penalty),
            error!(Setting, "the repeat penalty {repeat_penalty} is out of range")
                .with_hint("give 0.01 to 100")
                .about(Setting::RepeatPenalty)
        );
        let penalties =
            [(Setting::FrequencyPenalty, self.frequency_penalty), (Setting::PresencePenalty, self.presence_penalty)];
        for (setting, penalty) in penalties {
            ensure!(
                (-2.0..=2.0).contains(&penalty),
                Error::invalid(setting, format!("{penalty} is out of range")).with_hint("give -2 to 2")
            );
        }
        Ok(())
    }

    fn has_penalties(&self) -> bool {
        self.repeat_penalty != 1.0 || self.frequency_penalty != 0.0 || self.presence_penalty != 0.0
    }

    /// `history` ends with the reply's `reply_len` tokens.
    fn penalize(&self, raw: &[f32], logits: &mut [f32], history: &[Token], reply_len: usize) {
        for &token in history.iter().rev().take(PENALTY_WINDOW) {
            let logit = raw[token as usize];
            logits[token as usize] =
                if logit > 0.0 { logit / self.repeat_penalty } else { logit * self.repeat_penalty };
        }
        if self.frequency_penalty == 0.0 && self.presence_penalty == 0.0 {
            return;
        }
        let mut reply = history[history.len().saturating_sub(reply_len)..].to_vec();
        reply.sort_unstable();
        for same in reply.chunk_by(Token::eq) {
            logits[same[0] as usize] -= self.frequency_penalty * same.len() as f32 + self.presence_penalty;
        }
    }
}

fn is_off(penalty: &f32) -> bool {
    *penalty == 0.0
}

/// A token, after its logit or its weight.
type Candidate = (f32, Token);

/// Which tokens can't be chosen, and which are helped or hindered.
#[derive(Clone, Copy, Default)]
pub struct Bars<'a> {
    pub suppressed: &'a [Token],
    /// A bit for each token, if only some are allowed.
    pub allowed: Option<&'a [u32]>,
    /// What is added to some tokens' logits.
    pub biases: &'a [(Token, f32)],
}

impl Bars<'_> {
    fn are_none(self) -> bool {
        self.suppressed.is_empty() && self.allowed.is_none() && self.biases.is_empty()
    }

    fn apply(self, logits: &mut [f32]) {
        for &(token, bias) in self.biases {
            logits[token as usize] += bias;
        }
        for &token in self.suppressed {
            if let Some(logit) = logits.get_mut(token as usize) {
                *logit = f32::NEG_INFINITY;
            }
        }
        for (block, &bits) in logits.chunks_mut(u32::BITS as usize).zip(self.allowed.unwrap_or_default()) {
            match bits {
                0 => block.fill(f32::NEG_INFINITY),
                u32::MAX => {}
                _ => {
                    for (place, logit) in block.iter_mut().enumerate() {
                        *logit = if bits >> place & 1 == 1 { *logit } else { f32::NEG_INFINITY };
                    }
                }
            }
        }
    }
}

#[derive(Default)]
pub struct Sampler {
    penalized: Vec<f32>,
    candidates: Vec<Candidate>,
}

impl Sampler {
    /// Gives nothing if every token is barred.
    pub fn sample(
        &mut self,
        logits: &[f32],
        settings: &Sampling,
        bars: Bars,
        seed: u64,
        index: usize,
        history: &[Token],
    ) -> Option<Token> {
        let mut logits = logits;
        if settings.has_penalties() || !bars.are_none() {
            logits.clone_into(&mut self.penalized);
            settings.penalize(logits, &mut self.penalized, history, index);
            bars.apply(&mut self.penalized);
            logits = &self.penalized;
        }
        let candidates = &mut self.candidates;
        let count = if settings.temperature == 0.0 { 1 } else { settings.top_k };
        best(logits, count.max(1), candidates);
        let &(peak, first) = candidates.first()?;
        if count == 1 {
            return Some(first);
        }
        if count == 0 {
            candidates.clear();
            let floor = peak - NEGLIGIBLE * settings.temperature;
            candidates.extend(logits.iter().copied().zip(0..).filter(|&(logit, _)| logit >= floor));
        }

        for (value, _) in candidates.iter_mut() {
            *value = libm::expf((*value - peak) / settings.temperature);
        }
        if settings.top_p < 1.0 {
            keep_top_share(candidates, settings.top_p);
        }
        candidates.retain(|&(weight, _)| weight >= settings.min_p);
        draw(candidates, noise(seed, index)).or(Some(first))
    }
}

/// Keeps the fewest of the heaviest candidates that make up `share` of the weight.
fn keep_top_share(candidates: &mut Vec<Candidate>, share: f32) {
    let all = total(candidates);
    // Tokens under this weight can't add up to the part that is cut, so they needn't be sorted.
    let slight = (f64::from(1.0 - share) * all / candidates.len() as f64) as f32;
    candidates.retain(|&(weight, _)| weight >= slight);
    candidates.sort_unstable_by(better_first);
    let mut wanted = f64::from(share) * all;
    for index in 0..candidates.len() {
        wanted -= f64::from(candidates[index].0);
        if wanted <= 0.0 {
            candidates.truncate(index + 1);
            return;
        }
    }
}

/// The candidate that lies this fraction of the way through their weights.
fn draw(candidates: &[Candidate], fraction: f64) -> Option<Token> {
    let mut point = fraction * total(candidates);
    for &(weight, token) in candidates {
        point -= f64::from(weight);
        if point < 0.0 {
            return Some(token);
        }
    }
    None
}

fn total(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|&(weight, _)| f64::from(weight)).sum()
}

fn better_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
}

/// Uniform in `[0, 1)`.
fn noise(seed: u64, index: usize) -> f64 {
    let hash = blake3::hash([seed.to_le_bytes(), (index as u64).to_le_bytes()].as_flattened());
    let bits = u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has eight bytes"));
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// Fills `out` with the `count` largest logits, best first.
fn best(logits: &[f32], count: usize, out: &mut Vec<Candidate>) {
    const BLOCK: usize = 32;
    out.clear();
    let mut floor = f32::NEG_INFINITY;
    for (index, block) in logits.chunks(BLOCK).enumerate() {
        // Nearly every block fails this test, which is vectorized.
        if block.iter().fold(false, |any, &logit| any | (logit > floor)) {
            out.extend(block.iter().copied().zip((index * BLOCK) as Token..).filter(|&(logit, _)| logit > floor));
            if out.len() / 2 >= count {
                floor = out.select_nth_unstable_by(count - 1, better_first).1.0;
                out.truncate(count);
            }
        }
    }
    out.sort_unstable_by(better_first);
    out.truncate(count);
}

/// What to subtract from a logit to get its log-probability.
pub fn log_total(logits: &[f32]) -> f32 {
    let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let sum: f64 =
        logits.iter().filter(|&&logit| logit > peak - 30.0).map(|logit| f64::from(libm::expf(logit - peak))).sum();
    peak + libm::log(sum) as f32
}

/// The `count` most likely tokens with their log-probabilities, best first.
pub fn top_logprobs(logits: &[f32], count: usize, log_total: f32) -> Vec<(Token, f32)> {
    let mut top = Vec::new();
    best(logits, count.max(1), &mut top);
    top.into_iter().take(count).map(|(logit, token)| (token, logit - log_total)).collect()
}
