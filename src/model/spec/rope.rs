//! The frequencies of a layer's rotary embedding, from any of the ways that configurations spell them.

use crate::error::Result;
use crate::model::config::Config;
use std::f32::consts::TAU;

pub fn frequencies(config: &Config, sliding: bool, head_dim: usize) -> Result<Vec<f32>> {
    let rope = parameters(config, sliding)?;
    let kind_key = if rope.0.contains_key("rope_type") { "rope_type" } else { "type" };
    let kind: String = rope.get(kind_key)?.unwrap_or_else(|| "default".into());
    let theta = rope.optional_positive("rope_theta")?.unwrap_or(10_000.0);
    let share = rope.optional_positive("partial_rotary_factor")?.unwrap_or(1.0);
    let turned = (head_dim as f64 * f64::from(share)).round() as usize;
    if turned == 0 || turned > head_dim || turned % 2 == 1 {
        return Err(if share == 1.0 {
            config.unsupported("head_dim")
        } else {
            rope.unsupported("partial_rotary_factor")
        });
    }
    let plain = |dim: usize| (0..dim / 2).map(move |i| 1.0 / libm::powf(theta, (2 * i) as f32 / dim as f32));

    let mut frequencies: Vec<f32> = match kind.as_str() {
        "default" => plain(turned).collect(),
        "linear" => {
            let factor = rope.positive("factor")?;
            plain(turned).map(|frequency| frequency / factor).collect()
        }
        "proportional" => {
            let factor = rope.optional_positive("factor")?.unwrap_or(1.0);
            plain(head_dim)
                .enumerate()
                .map(|(i, frequency)| if i < turned / 2 { frequency / factor } else { 0.0 })
                .collect()
        }
        "llama3" => {
            let (factor, trained) = (rope.positive("factor")?, rope.positive("original_max_position_embeddings")?);
            let (low, high) = (rope.positive("low_freq_factor")?, rope.positive("high_freq_factor")?);
            if high <= low {
                return Err(rope.unsupported("high_freq_factor"));
            }
            // Waves that turned often in training stay, slow ones are stretched, and those between are blended.
            let stretch = |frequency: f32| {
                let kept = ((trained * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            };
            plain(turned).map(stretch).collect()
        }
        _ => return Err(rope.unsupported(kind_key)),
    };
    // GGUF gives the same scalings as a tensor.
    if let Some(divisors) = rope.get::<Vec<f32>>("divisors")? {
        if divisors.len() != frequencies.len() || divisors.iter().any(|divisor| *divisor <= 0.0) {
            return Err(rope.unsupported("divisors"));
        }
        frequencies.iter_mut().zip(divisors).for_each(|(frequency, divisor)| *frequency /= divisor);
    }
    Ok(frequencies)
}

/// Gathers `rope_parameters`, whole or by layer type, and the older top-level keys.
fn parameters(config: &Config, sliding: bool) -> Result<Config> {
    let all = config.section("rope_parameters")?.unwrap_or_default();
    let mut rope = all.section(if sliding { "sliding_attention" } else { "full_attention" })?.unwrap_or(all);
    let local = sliding && config.0.contains_key("rope_local_base_freq");
    if !local {
        rope = config.section("rope_scaling")?.unwrap_or_default().with_defaults(rope.0);
    }
    let older = [
        ("rope_theta", if local { "rope_local_base_freq" } else { "rope_theta" }),
        ("partial_rotary_factor", "partial_rotary_factor"),
    ];
    Ok(rope.with_defaults(
        older.into_iter().filter_map(|(key, old)| Some((key.into(), config.0.get(old)?.clone()))).collect(),
    ))
}
