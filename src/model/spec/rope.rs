//! A layer's rotary embedding, from any of the ways that configurations spell it.

use super::layers::LayerType;
use crate::backend::{Growth, Rope};
use crate::error::Result;
use crate::model::config::Config;
use std::f32::consts::TAU;

pub const USUAL_THETA: f32 = 10_000.0;
/// How many positions the model had before its rotary embedding was stretched.
const TRAINED: &str = "original_max_position_embeddings";

/// The one for queries. That for keys differs only in having no growth. `context` is the size that is set.
pub fn read(config: &Config, layer: LayerType, head_dim: usize, context: usize) -> Result<Rope> {
    let rope = parameters(config, layer)?;
    let theta = rope.optional_positive("rope_theta")?.unwrap_or(USUAL_THETA);
    let rotated_dim = rotated_dim(config, &rope, head_dim)?;
    let plain = |dim: usize| (0..dim / 2).map(move |i| 1.0 / libm::powf(theta, (2 * i) as f32 / dim as f32));

    let mut magnitude = 1.0;
    let mut frequencies: Vec<f32> = plain(rotated_dim).collect();
    match kind(&rope)?.as_str() {
        "default" => {}
        "linear" => {
            let factor = rope.positive("factor")?;
            frequencies = plain(rotated_dim).map(|frequency| frequency / factor).collect();
        }
        // The pairs span the whole head, and the later ones stand still.
        "proportional" => {
            let factor = rope.optional_positive("factor")?.unwrap_or(1.0);
            let moving = plain(head_dim).take(rotated_dim / 2).map(|frequency| frequency / factor);
            frequencies = moving.chain(std::iter::repeat(0.0)).take(head_dim / 2).collect();
        }
        "llama3" => frequencies = plain(rotated_dim).map(llama3_stretch(&rope)?).collect(),
        "yarn" => {
            let stretch = Stretch::read(config, &rope)?;
            stretch.by_yarn(&rope, theta, &mut frequencies)?;
            magnitude = stretch.yarn_magnitude(&rope)? * rope.optional_positive("yarn_multiplier")?.unwrap_or(1.0);
        }
        "longrope" => {
            let stretch = Stretch::read(config, &rope)?;
            // Going by the length so far, as transformers does, would make a page depend on what comes after it.
            let divisors = if context > stretch.trained { "long_factor" } else { "short_factor" };
            divide(&mut frequencies, &rope, divisors)?;
            magnitude = stretch.longrope_magnitude();
        }
        _ => return Err(rope.unsupported(kind_key(&rope))),
    }
    // GGUF gives some scalings as a tensor.
    if rope.get::<Vec<f32>>("divisors")?.is_some() {
        divide(&mut frequencies, &rope, "divisors")?;
    }
    let magnitude = rope.optional_positive("attention_factor")?.unwrap_or(magnitude);
    let growth = growth(&rope)?;
    ensure!(growth.is_none() || 2 * frequencies.len() == head_dim, rope.unsupported("partial_rotary_factor"));
    Ok(Rope { frequencies, magnitude, growth })
}

/// The most positions that the model was made for. People turn YaRN on to pass the number that is stated.
pub fn longest_context(config: &Config) -> Result<usize> {
    let stated = config.size("max_position_embeddings")?;
    let rope = parameters(config, LayerType::Full)?;
    if kind(&rope)? != "yarn" {
        return Ok(stated);
    }
    let Stretch { factor, trained } = Stretch::read(config, &rope)?;
    Ok(stated.max((factor * trained as f32) as usize))
}

fn kind_key(rope: &Config) -> &'static str {
    if rope.0.contains_key("rope_type") { "rope_type" } else { "type" }
}

fn kind(rope: &Config) -> Result<String> {
    // Early releases of Phi-3 have other names for LongRoPE, one of which is `yarn`.
    if rope.get::<Vec<f32>>("long_factor")?.is_some() {
        return Ok("longrope".into());
    }
    Ok(rope.get(kind_key(rope))?.unwrap_or_else(|| "default".into()))
}

/// Divides each frequency by its own number in the list `key`.
fn divide(frequencies: &mut [f32], rope: &Config, key: &str) -> Result<()> {
    let divisors: Vec<f32> = rope.need(key)?;
    ensure!(
        divisors.len() == frequencies.len() && divisors.iter().all(|&divisor| divisor > 0.0),
        rope.unsupported(key)
    );
    for (frequency, divisor) in frequencies.iter_mut().zip(divisors) {
        *frequency /= divisor;
    }
    Ok(())
}

fn growth(rope: &Config) -> Result<Option<Growth>> {
    match rope.optional_nonzero("llama_4_scaling_beta")? {
        Some(rate) => Ok(Some(Growth { rate, period: rope.size(TRAINED)? })),
        None => Ok(None),
    }
}

/// How far a model's context was stretched after its training.
#[derive(Clone, Copy)]
struct Stretch {
    factor: f32,
    trained: usize,
}

impl Stretch {
    fn read(config: &Config, rope: &Config) -> Result<Self> {
        let stated = config.size("max_position_embeddings")?;
        let trained = config.optional_size(TRAINED)?.or(rope.optional_size(TRAINED)?).unwrap_or(stated);
        let factor = rope.optional_positive("factor")?.unwrap_or(stated as f32 / trained as f32);
        Ok(Self { factor, trained })
    }

    /// Like Llama 3's stretch, but blended by a pair's index and not by its frequency.
    fn by_yarn(self, rope: &Config, theta: f32, frequencies: &mut [f32]) -> Result<()> {
        ensure!(theta > 1.0, rope.unsupported("rope_theta"));
        let pairs = frequencies.len() as f32;
        let pair_that_turned = |times: f32| pairs * libm::logf(self.trained as f32 / (times * TAU)) / libm::logf(theta);
        let mut first = pair_that_turned(rope.optional_nonzero("beta_fast")?.unwrap_or(32.0));
        let mut last = pair_that_turned(rope.optional_nonzero("beta_slow")?.unwrap_or(1.0));
        if rope.get("truncate")?.unwrap_or(true) {
            first = first.floor();
            last = last.ceil();
        }
        let first = first.max(0.0);
        let span = (last.min(2.0 * pairs - 1.0) - first).max(0.001);
        for (index, frequency) in frequencies.iter_mut().enumerate() {
            let stretched = ((index as f32 - first) / span).clamp(0.0, 1.0);
            *frequency *= 1.0 - stretched + stretched / self.factor;
        }
        Ok(())
    }

    fn yarn_magnitude(self, rope: &Config) -> Result<f32> {
        let at = |strength: f32| 1.0 + 0.1 * strength * libm::logf(self.factor.max(1.0));
        Ok(match (rope.optional_nonzero("mscale")?, rope.optional_nonzero("mscale_all_dim")?) {
            (Some(rotated), Some(all)) => at(rotated) / at(all),
            _ => at(1.0),
        })
    }

    fn longrope_magnitude(self) -> f32 {
        (1.0 + libm::logf(self.factor.max(1.0)) / libm::logf(self.trained.max(2) as f32)).sqrt()
    }
}

/// Gathers `rope_parameters`, whole or by layer type, and the older top-level keys.
fn parameters(config: &Config, layer: LayerType) -> Result<Config> {
    let slides = layer == LayerType::Sliding;
    let all = config.section("rope_parameters")?.unwrap_or_default();
    let by_type = all.section(if slides { "sliding_attention" } else { "full_attention" })?;
    let mut rope = by_type.unwrap_or(all);

    // Sliding layers with a base of their own go unscaled.
    let is_local = slides && config.0.contains_key("rope_local_base_freq");
    if !is_local {
        let scaling = config.section("rope_scaling")?.unwrap_or_default();
        rope = scaling.with_defaults(rope.0);
    }
    let older_theta = if is_local { "rope_local_base_freq" } else { "rope_theta" };
    for (key, older_key) in [("rope_theta", older_theta), ("partial_rotary_factor", "partial_rotary_factor")] {
        if let Some(value) = config.0.get(older_key) {
            rope.0.entry(key).or_insert_with(|| value.clone());
        }
    }
    Ok(rope)
}

/// How many of a head's dimensions are rotated. They go in pairs.
fn rotated_dim(config: &Config, rope: &Config, head_dim: usize) -> Result<usize> {
    let share = rope.optional_positive("partial_rotary_factor")?.unwrap_or(1.0);
    let dim = (head_dim as f64 * f64::from(share)).round() as usize;
    if (1..=head_dim).contains(&dim) && dim.is_multiple_of(2) {
        Ok(dim)
    } else if share == 1.0 {
        Err(config.unsupported("head_dim"))
    } else {
        Err(rope.unsupported("partial_rotary_factor"))
    }
}

/// Waves that had many periods in training stay, slow ones are stretched, and those between are blended.
fn llama3_stretch(rope: &Config) -> Result<impl Fn(f32) -> f32> {
    let factor = rope.positive("factor")?;
    let trained = rope.positive(TRAINED)?;
    let low = rope.positive("low_freq_factor")?;
    let high = rope.positive("high_freq_factor")?;
    ensure!(high > low, rope.unsupported("high_freq_factor"));
    Ok(move |frequency: f32| {
        let kept = ((trained * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
        (1.0 - kept) * frequency / factor + kept * frequency
    })
}
