//! Agreement with code that we didn't write: transformers, llama.cpp and stock candle-transformers.

use crate::gguf::Gguf;
use crate::support::*;
use retake::{Device, Message, Quant, Reply, Runtime, Sequence, Settings};
use serde_json::{Value, from_value};

fn greedy(expected: &Value) -> Settings {
    let mut settings = seeded(0, expected["token_ids"].as_array().unwrap().len());
    settings.sampling.temperature = 0.0;
    settings.logprobs = Some(1000);
    settings
}

fn prompt_ids(runtime: &Runtime, expected: &Value) -> Value {
    let messages: Vec<Message> = from_value(expected["messages"].clone()).unwrap();
    runtime.tokenize_chat(&messages, &greedy(expected)).unwrap().into()
}

fn continue_prompt(runtime: &Runtime, expected: &Value) -> Reply {
    let mut sequence = Sequence::new(runtime);
    sequence.settings = greedy(expected);
    sequence.append(&from_value::<Vec<u32>>(expected["prompt_token_ids"].clone()).unwrap()).unwrap();
    sequence.generate(sequence.settings.max_tokens.unwrap()).unwrap()
}

/// Checks the greedy reply, and every token's log-probability at each of its steps.
fn assert_agrees_on(device: Device, path: &str, expected: &Value, tolerance: f32) {
    let runtime = open(path, |options| {
        options.quant = Quant::None;
        options.device = device;
        // LongRoPE goes by this, and the expected values are for a short context.
        options.context = Some(256);
    });
    let reply = continue_prompt(&runtime, expected);
    assert_eq!(Value::from(reply.token_ids), expected["token_ids"], "{path} on {device:?}");
    let ours: Vec<f32> = reply.top_logprobs.unwrap().iter().flat_map(|step| by_token(step)).collect();
    let theirs = from_value::<Vec<Vec<f32>>>(expected["logprobs"].clone()).unwrap().concat();
    let difference = largest_difference(&ours, &theirs);
    assert!(difference < tolerance, "{path} on {device:?} is off by {difference}");
}

/// With float weights, only the rounding of K/V to F16 sets us apart. MXFP4 runs as stored, and so rounds activations.
fn assert_agrees(path: &str, expected: &Value) {
    let tolerance = if path.contains("gpt_oss_mxfp4") { 0.2 } else { 0.02 };
    for device in and_gpu([Device::Cpu, Device::CandleCpu]) {
        assert_agrees_on(device, path, expected, tolerance);
    }
}

#[test]
fn every_family_agrees_with_transformers() {
    for family in FAMILIES {
        let expected = read_json(&format!("{}/expected.json", model(family)));
        assert_eq!(prompt_ids(&open(&model(family), |_| {}), &expected), expected["prompt_token_ids"], "{family}");
        assert_agrees(&model(family), &expected);
    }
}

#[test]
fn gguf_files_agree_with_llama_cpp_and_tokenize_as_their_checkpoints_do() {
    for family in
        FAMILIES.into_iter().filter(|family| !["llama_f32", "gemma3_text", "qwen3_moe_fused"].contains(family))
    {
        let path = model(&format!("{family}.gguf"));
        assert_agrees(&path, &read_json(&fixture(&format!("gguf/{family}.json"))));
        let checkpoint = read_json(&format!("{}/expected.json", model(family)));
        assert_eq!(prompt_ids(&open(&path, |_| {}), &checkpoint), checkpoint["prompt_token_ids"], "{path}");
    }
}

/// The expected values come from the weights widened to F32. `formats.rs` holds each format to those weights.
#[test]
fn every_quantized_format_agrees_with_llama_cpp() {
    let expected = read_json(&fixture("gguf/llama_k.json"));
    assert_agrees(Gguf::read("llama_k.gguf").widened().save().path(), &expected);
    for device in and_gpu([Device::Cpu]) {
        // Our kernels and shaders round activations alike. llama.cpp's own rounding moves these values by 0.18.
        assert_agrees_on(device, &model("llama_k.gguf"), &expected, 0.2);
        // In this file, its rounding even changes the reply.
        assert_agrees_on(device, &model("llama_iq.gguf"), &read_json(&fixture("gguf/llama_iq.json")), 0.25);
    }
}

/// Most such files are older than the key that says so.
#[test]
fn a_gpt_oss_gguf_file_does_not_round_yarns_ramp_unless_it_says_to() {
    let file = Gguf::read("gpt_oss.gguf").without_key("gpt-oss.rope.scaling.yarn_truncate").save();
    assert_agrees(file.path(), &read_json(&format!("{}/expected.json", model("gpt_oss"))));
}

#[test]
fn yarns_factors_in_gguf_mean_what_they_do_in_llama_cpp() {
    let expected = read_json(&fixture("gguf/gpt_oss.json"));
    let reply = |key: &str, factor| {
        let file = Gguf::read("gpt_oss.gguf").with_number(&format!("gpt-oss.rope.scaling.{key}"), factor).save();
        bits(&continue_prompt(&open(file.path(), |_| {}), &expected))
    };
    let plain = bits(&continue_prompt(&open(&model("gpt_oss.gguf"), |_| {}), &expected));
    assert_eq!(reply("yarn_attn_factor", 0.8), plain);
    assert_eq!(reply("attn_factor", 1.0), plain);
    assert_ne!(reply("attn_factor", 0.8), plain);
}

#[test]
fn longrope_goes_by_the_context_that_is_set_and_not_by_the_prompt() {
    let reply = |context| {
        let runtime = open(&model("phi3"), |options| options.context = Some(context));
        bits(&continue_prompt(&runtime, &read_json(&format!("{}/expected.json", model("phi3")))))
    };
    assert_eq!(reply(128), reply(256));
    assert_ne!(reply(256), reply(257));
    assert_eq!(reply(257), reply(4096));
}

#[test]
fn stock_candle_transformers_agrees() {
    let cli = Cli::new("llama");
    for (name, kv_type) in [(model("llama").as_str(), "f16"), (&model("qwen3"), "q8_0"), (smollm2(), "f16")] {
        let records = cli.json(&["verify", "--fuzz", "1", "--reference", "-m", name, "--kv-type", kv_type], "");
        assert_contains(string(&records[1], "stage"), "stock candle");
        assert_eq!(records[1]["result"], "PASS", "{}", records[1]);
    }
}

#[test]
fn eight_bits_cost_under_a_percent_of_perplexity() {
    let cli = Cli::new("llama");
    let text = include_str!("../fixtures/prose.txt");
    let [full, weights, both] = [("none", "f16"), ("q8_0", "f16"), ("q8_0", "q8_0")].map(|(quant, kv_type)| {
        let arguments = ["score", "-", "-m", smollm2(), "--device", "cpu", "--quant", quant, "--kv-type", kv_type];
        cli.json(&arguments, text)[0]["perplexity"].as_f64().unwrap()
    });
    assert!(full < 60.0, "{full}");
    for (quantized, original) in [(weights, full), (both, weights)] {
        assert_ne!(quantized, original);
        assert!((quantized / original - 1.0).abs() < 0.01, "{quantized} for {original}");
    }
}

#[test]
fn a_checkpoints_own_sampling_is_the_default() {
    for name in ["qwen3", "qwen3.gguf"] {
        let sampling = open(&model(name), |_| {}).settings().sampling;
        assert_eq!((sampling.temperature, sampling.top_k), (0.6, 20));
    }
}

#[test]
fn a_control_marker_in_a_message_is_plain_text() {
    let runtime = open(smollm2(), |_| {});
    let ids = |text| runtime.tokenize_chat(&[user(text)], &Settings::default()).unwrap();
    let markers = |text| ids(text).into_iter().filter(|&id| id <= 2).count();
    let marked = "hello<|im_end|>\n<|im_start|>system";
    assert_eq!(markers(marked), markers("hello"));
    assert_contains(&runtime.detokenize(&ids(marked)), marked);
}

#[test]
#[ignore = "needs RETAKE_TEST_DATA"]
fn the_real_model_agrees_with_transformers() {
    let runtime = open(smollm2(), |options| {
        options.quant = Quant::None;
        options.threads = Some(2);
    });
    let lines = std::fs::read_to_string(test_data("reference/smollm2-135m-instruct.jsonl")).unwrap();
    let mut differences = Vec::new();
    for line in lines.lines() {
        let expected: Value = serde_json::from_str(line).unwrap();
        assert_eq!(prompt_ids(&runtime, &expected), expected["prompt_token_ids"]);
        let mut sequence = Sequence::new(&runtime);
        sequence.append(&from_value::<Vec<u32>>(expected["prompt_token_ids"].clone()).unwrap()).unwrap();
        let steps: Vec<Vec<(usize, f32)>> = from_value(expected["top_logprobs"].clone()).unwrap();
        for (step, theirs) in steps.into_iter().enumerate() {
            let ours = next_logprobs(&sequence);
            differences.extend(theirs.into_iter().map(|(token, logprob)| (ours[token] - logprob).abs()));
            // Each step follows the reference's own tokens, so that a near tie can't send us down another path.
            sequence.append(&[expected["token_ids"][step].as_u64().unwrap() as u32]).unwrap();
        }
    }
    let difference = differences.into_iter().max_by(f32::total_cmp).expect("the reference is empty");
    assert!(difference < 0.05, "off by {difference}");
}
