//! Each quantized format on each back end, against the same weights in F32.
//!
//! A quantized product rounds its activations to eight bits, and candle groups them for that by the processor. Through
//! a whole model, the rounding is large enough to hide a small fault. So each format is tried here in a model where
//! nothing is left to round. `correctness.rs` holds the F32 weights to llama.cpp.

use crate::gguf::{Gguf, floats, widen};
use crate::support::*;
use candle_core::quantized::GgmlDType::{self, Q2K, Q3K, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
use candle_core::quantized::{QTensor, ggml_file};
use retake::{Device, Sequence};

/// One layer, with matrices that llama.cpp quantized.
const FIXTURE: &str = "llama_k.gguf";
/// Those that candle reads too. The kernels' own tests hold the others to llama.cpp's values.
const FORMATS: [GgmlDType; 10] = [Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2K, Q3K, Q4K, Q5K, Q6K];
const WIDTH: usize = 256;
/// A multiple of 16, since candle uses its widest kernels for no other count of outputs.
const VOCABULARY: usize = 512;
/// Only F32's own rounding remains.
const TOLERANCE: f32 = 1e-4;

/// A row for each token, from the fixture's matrix in this format, or else from one that candle quantizes.
fn table(format: GgmlDType) -> QTensor {
    let stored = |format| Gguf::read(FIXTURE).tensors.into_values().find(|tensor| tensor.dtype() == format);
    let made =
        || QTensor::quantize(&stored(Q6K).unwrap().dequantize(&candle_core::Device::Cpu).unwrap(), format).unwrap();
    let matrix = stored(format).unwrap_or_else(made);
    let table_bytes = VOCABULARY * WIDTH / format.block_size() * format.type_size();
    let bytes: Vec<u8> = matrix.data().unwrap().iter().copied().cycle().take(table_bytes).collect();
    ggml_file::qtensor_from_ggml(format, &bytes, vec![VOCABULARY, WIDTH], &candle_core::Device::Cpu).unwrap()
}

/// A model whose layer adds nothing, so that its logits are `output` times the normalized embedding.
fn two_tables(embeddings: QTensor, output: QTensor) -> Gguf {
    let zeros = || floats(vec![0.0; WIDTH * WIDTH], &[WIDTH, WIDTH]);
    Gguf::read(FIXTURE)
        .widened()
        .with("token_embd.weight", embeddings)
        .with("blk.0.attn_output.weight", zeros())
        .with("blk.0.ffn_down.weight", zeros())
        .with("output_norm.weight", floats(vec![127.0 / 256.0; WIDTH], &[WIDTH]))
        .with("output.weight", output)
}

/// One value in every four is set, with one sign for a whole row. Normalized, it is 127/128, so that any block has
/// the codes 0 and ±127 under a scale that F16 holds exactly.
fn embeddings_that_round_exactly() -> QTensor {
    let mut random = fastrand::Rng::with_seed(1);
    let mut values = vec![0.0; VOCABULARY * WIDTH];
    for (token, row) in values.chunks_mut(WIDTH).enumerate() {
        for four in row.chunks_mut(4) {
            // So large that the norm's epsilon is lost.
            four[random.usize(..4)] = if token % 2 == 0 { 1024.0 } else { -1024.0 };
        }
    }
    floats(values, &[VOCABULARY, WIDTH])
}

/// The log-probabilities after each of 64 tokens, which between them reach every column.
fn logprobs(gguf: &Gguf, device: Device) -> Vec<f32> {
    let file = gguf.save();
    let runtime = open(file.path(), |options| options.device = device);
    let after = |token: u32| {
        let mut sequence = Sequence::new(&runtime);
        sequence.append(&[token]).unwrap();
        next_logprobs(&sequence)
    };
    (0..64).flat_map(after).collect()
}

fn assert_every_format_equals_its_f32_weights(model_with: impl Fn(QTensor) -> Gguf) {
    for format in FORMATS {
        let expected = logprobs(&model_with(widen(&table(format))), Device::Cpu);
        for device in and_gpu([Device::Cpu, Device::CandleCpu]) {
            let difference = largest_difference(&logprobs(&model_with(table(format)), device), &expected);
            assert!(difference < TOLERANCE, "{format:?} on {device:?} is off by {difference}");
        }
    }
}

#[test]
fn every_quantized_format_multiplies_as_its_f32_weights_do() {
    assert_every_format_equals_its_f32_weights(|output| two_tables(embeddings_that_round_exactly(), output));
}

#[test]
fn every_quantized_format_embeds_as_its_f32_weights_do() {
    assert_every_format_equals_its_f32_weights(|embeddings| two_tables(embeddings, widen(&table(Q8_0))));
}
