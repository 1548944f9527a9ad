//! The frequencies of a layer's rotary embedding, from any of the ways that configurations spell them.

use super::layers::LayerType;
use crate::error::Result;
use crate::model::config::Config;
use std::f32::consts::TAU;

const USUAL_THETA: f32 = 10_000.0;

pub fn frequencies(config: &Config, layer: LayerType, head_dim: usize) -> Result<Vec<f32>> {
    let rope = parameters(config, layer)?;
    let kind_key = if rope.0.contains_key("rope_type") { "rope_type" } else { "type" };
    let kind: String = rope.get(kind_key)?.unwrap_or_else(|| "default".into());
    let theta = rope.optional_positive("rope_theta")?.unwrap_or(USUAL_THETA);
    let rotated_dim = rotated_dim(config, &rope, head_dim)?;
    let plain = |dim: usize| (0..dim / 2).map(move |i| 1.0 / libm::powf(theta, (2 * i) as f32 / dim as f32));

    let mut frequencies: Vec<f32> = match kind.as_str() {
        "default" => plain(rotated_dim).collect(),
        "linear" => {
            let factor = rope.positive("factor")?;
            plain(rotated_dim).map(|frequency| frequency / factor).collect()
        }
        // The pairs span the whole head, and the later ones stand still.
        "proportional" => {
            let factor = rope.optional_positive("factor")?.unwrap_or(1.0);
            let moving = plain(head_dim).take(rotated_dim / 2).map(|frequency| frequency / factor);
            moving.chain(std::iter::repeat(0.0)).take(head_dim / 2).collect()
        }
        "llama3" => plain(rotated_dim).map(llama3_stretch(&rope)?).collect(),
        _ => return Err(rope.unsupported(kind_key)),
    };
    // GGUF gives the same scalings as a tensor.
    if let Some(divisors) = rope.get::<Vec<f32>>("divisors")? {
        ensure!(
            divisors.len() == frequencies.len() && divisors.iter().all(|&divisor| divisor > 0.0),
            rope.unsupported("divisors")
        );
        for (frequency, divisor) in frequencies.iter_mut().zip(divisors) {
            *frequency /= divisor;
        }
    }
    Ok(frequencies)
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
    let trained = rope.positive("original_max_position_embeddings")?;
    let low = rope.positive("low_freq_factor")?;
    let high = rope.positive("high_freq_factor")?;
    ensure!(high > low, rope.unsupported("high_freq_factor"));
    Ok(move |frequency: f32| {
        let kept = ((trained * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
        (1.0 - kept) * frequency / factor + kept * frequency
    })
}
