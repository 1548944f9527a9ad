//! Stock candle-transformers on the same checkpoint: an implementation that we didn't write, to compare with.

use super::checkpoint::Checkpoint;
use super::families::Family;
use super::folder;
use crate::error::{Result, Setting};
use crate::step::Token;
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, qwen2, qwen3};
use serde::de::DeserializeOwned;
use std::collections::HashMap;

/// Candle insists on settings that transformers assumes.
const ASSUMED: &str = r#"{
    "attention_bias": false, "use_sliding_window": false, "max_window_layers": 0, "hidden_act": "silu",
    "tie_word_embeddings": false
}"#;

pub struct Reference {
    model: Stock,
    device: Device,
    len: usize,
}

enum Stock {
    Llama { model: llama::Llama, cache: llama::Cache, empty_cache: llama::Cache },
    Qwen2(qwen2::ModelForCausalLM),
    Qwen3(qwen3::ModelForCausalLM),
}

impl Reference {
    /// Runs in F32 on the CPU, and in BF16 on a GPU.
    pub fn load(checkpoint: &Checkpoint, device: Device) -> Result<Self> {
        let family = Family::of(&checkpoint.config)?.name;
        // Its Llama has no biases, and would leave them out silently.
        let biased = checkpoint.config.flag("attention_bias")? || checkpoint.config.flag("mlp_bias")?;
        ensure!(
            checkpoint.gguf.is_none() && ["llama", "qwen2", "qwen3"].contains(&family) && !biased,
            error!(Model, "the reference reads only safetensors checkpoints of plain Llama, Qwen2 and Qwen3")
                .with_hint(phrase!["leave out ", Setting::Reference])
        );
        let mut tensors = HashMap::new();
        for name in folder::shards(&checkpoint.path)? {
            tensors.extend(candle_core::safetensors::load(checkpoint.path.join(name), &Device::Cpu)?);
        }
        let dtype = if device.is_cpu() { DType::F32 } else { DType::BF16 };
        let weights = VarBuilder::from_tensors(tensors, dtype, &device);
        let model = match family {
            "qwen2" => Stock::Qwen2(qwen2::ModelForCausalLM::new(&config(checkpoint)?, weights)?),
            "qwen3" => Stock::Qwen3(qwen3::ModelForCausalLM::new(&config(checkpoint)?, weights)?),
            _ => {
                let config = config::<llama::LlamaConfig>(checkpoint)?.into_config(false);
                let cache = llama::Cache::new(true, dtype, &config, &device)?;
                let model = llama::Llama::load(weights, &config)?;
                Stock::Llama { model, empty_cache: cache.clone(), cache }
            }
        };
        Ok(Self { model, device, len: 0 })
    }

    pub fn reset(&mut self) {
        self.len = 0;
        match &mut self.model {
            Stock::Llama { cache, empty_cache, .. } => cache.clone_from(empty_cache),
            Stock::Qwen2(model) => model.clear_kv_cache(),
            Stock::Qwen3(model) => model.clear_kv_cache(),
        }
    }

    /// Appends tokens, and gives the logits after the last.
    pub fn feed(&mut self, tokens: &[Token]) -> Result<Vec<f32>> {
        let input = Tensor::new(tokens, &self.device)?.unsqueeze(0)?;
        let logits = match &mut self.model {
            Stock::Llama { model, cache, .. } => model.forward(&input, self.len, cache)?,
            Stock::Qwen2(model) => model.forward(&input, self.len)?,
            Stock::Qwen3(model) => model.forward(&input, self.len)?,
        };
        self.len += tokens.len();
        Ok(logits.flatten_all()?.to_dtype(DType::F32)?.to_vec1()?)
    }
}

fn config<T: DeserializeOwned>(checkpoint: &Checkpoint) -> Result<T> {
    let config = checkpoint.config.clone().with_json_defaults(ASSUMED);
    serde_json::from_str(&config.to_json()).map_err(|cause| {
        error!(Model, "candle-transformers can't read this configuration ({cause})")
            .with_hint(phrase!["leave out ", Setting::Reference])
    })
}
