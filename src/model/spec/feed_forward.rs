//! What follows a layer's attention: one MLP, or experts.

use crate::error::Result;
use crate::model::config::Config;
use crate::model::families::{Companion, Family, Mixture};

const MOST_EXPERTS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub enum FeedForwardSpec {
    Dense { width: usize },
    Sparse(SparseSpec),
}

#[derive(Clone, Copy, Debug)]
pub struct SparseSpec {
    pub mixture: Mixture,
    pub count: usize,
    pub chosen: usize,
    pub width: usize,
    /// Whether the chosen experts' weights add up to 1.
    pub normalized: bool,
    /// It is 0 where there is no companion.
    pub companion_width: usize,
}

/// `shares_kv` says whether the layer reads an earlier one's K/V.
pub fn read(config: &Config, family: &Family, index: usize, shares_kv: bool) -> Result<FeedForwardSpec> {
    let widening = if shares_kv && config.flag("use_double_wide_mlp")? { 2 } else { 1 };
    let dense_width = || config.size("intermediate_size").map(|width| widening * width);
    let mixture = match family.mixture {
        Some(mixture) if has_experts(config, mixture, index)? => mixture,
        _ => return Ok(FeedForwardSpec::Dense { width: dense_width()? }),
    };

    let count_key = config.first_present(["num_local_experts", "num_experts"]);
    let chosen_key = config.first_present(["top_k_experts", "num_experts_per_tok"]);
    let count = config.size(count_key)?;
    let chosen = config.size(chosen_key)?;
    ensure!(count <= MOST_EXPERTS, config.unsupported(count_key));
    ensure!(chosen <= count, config.unsupported(chosen_key));
    Ok(FeedForwardSpec::Sparse(SparseSpec {
        mixture,
        count,
        chosen,
        width: config.size(config.first_present(["moe_intermediate_size", "intermediate_size"]))?,
        normalized: config.get("norm_topk_prob")?.unwrap_or(true),
        companion_width: match mixture.companion {
            Companion::None => 0,
            Companion::SharedExpert => config.size("shared_expert_intermediate_size")?,
            Companion::DenseMlp => dense_width()?,
        },
    }))
}

fn has_experts(config: &Config, mixture: Mixture, index: usize) -> Result<bool> {
    if mixture.companion == Companion::DenseMlp {
        return config.flag("enable_moe_block");
    }
    let dense_layers: Vec<usize> = config.get("mlp_only_layers")?.unwrap_or_default();
    let period = config.optional_size("decoder_sparse_step")?.unwrap_or(1);
    Ok(!dense_layers.contains(&index) && (index + 1).is_multiple_of(period))
}
