//! Any route to the same tokens gives the same logits, bit for bit.

use crate::gguf::Gguf;
use crate::support::*;
use proptest::collection::vec;
use proptest::prelude::*;
use retake::{Device, Dtype, ErrorKind, KvType, Options, Quant, Reply, Runtime, Sequence};

fn sequence(runtime: &Runtime, tokens: &[u32]) -> Sequence {
    let mut sequence = Sequence::new(runtime);
    sequence.settings = seeded(3, 1);
    sequence.append(tokens).unwrap();
    sequence
}

fn answer(runtime: &Runtime, tokens: &[u32]) -> Reply {
    sequence(runtime, tokens).generate(5).unwrap()
}

fn tokens(count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| 20 + index * index % 251).collect()
}

/// Feeds pieces, erases, and answers, while other sequences share the engine.
fn any_route_equals_cold(model: &str, cases: u32, setup: impl Fn(&mut Options)) {
    let cold = open(model, |options| {
        setup(options);
        make_cold(options);
    });
    let pieces = vec(vec(20..280_u32, 1..60), 1..5);
    let kernels = prop::option::of(Just("scalar".to_owned()));
    let routes = (pieces, any::<[prop::sample::Index; 2]>(), 1..70_usize, 1..=3_usize, kernels);
    let checked = properties(cases).run(&routes, |(pieces, ends, step_tokens, threads, kernels)| {
        let warm = open(model, |options| {
            setup(options);
            options.step_tokens = step_tokens;
            options.threads = Some(threads);
            options.kernels = kernels;
        });
        let mut expected = pieces.concat();
        let [a, b] = ends.map(|end| end.index(expected.len()));
        let erased = a.min(b)..a.max(b);
        expected.drain(erased.clone());
        let reply = std::thread::scope(|scope| {
            let warm = &warm;
            for len in [40, 90] {
                scope.spawn(move || sequence(warm, &tokens(len)).generate(30).unwrap());
            }
            let mut sequence = sequence(warm, &[]);
            for piece in &pieces {
                sequence.append(piece).unwrap();
            }
            sequence.fork().generate(3).unwrap();
            sequence.erase(erased).unwrap();
            sequence.generate(5).unwrap()
        });
        prop_assert_eq!(bits(&reply), bits(&answer(&cold, &expected)), "{}", model);
        Ok(())
    });
    checked.unwrap();
}

#[test]
fn every_family_and_format_on_the_cpu() {
    for (index, family) in FAMILIES.into_iter().chain(["llama_k.gguf", "qwen3_5.gguf"]).enumerate() {
        any_route_equals_cold(&model(family), 10, |_| {});
        any_route_equals_cold(&model(family), 3, |options| options.quant = [Quant::None, Quant::Q4_0][index % 2]);
    }
}

#[test]
fn every_family_with_kv_in_eight_bits() {
    for family in FAMILIES {
        any_route_equals_cold(&model(family), 5, |options| options.kv_type = KvType::Q8_0);
    }
}

#[test]
fn every_family_and_type_through_candle() {
    for family in FAMILIES.into_iter().chain(["llama_k.gguf"]) {
        any_route_equals_cold(&model(family), 2, |options| options.device = Device::CandleCpu);
    }
    for (family, dtype) in
        [("llama", Dtype::Bf16), ("gemma4", Dtype::F16), ("qwen3_5", Dtype::Bf16), ("mistral", Dtype::F32)]
    {
        any_route_equals_cold(&model(family), 2, |options| {
            options.device = Device::CandleCpu;
            options.quant = Quant::None;
            options.dtype = Some(dtype);
        });
    }
}

#[test]
fn every_family_and_format_on_the_gpu() {
    if !has_gpu() {
        return;
    }
    for (index, family) in FAMILIES.into_iter().chain(["llama_k.gguf", "llama_iq.gguf", "qwen3_5.gguf"]).enumerate() {
        any_route_equals_cold(&model(family), 2, |options| options.device = Device::Gpu(0));
        any_route_equals_cold(&model(family), 1, |options| {
            options.device = Device::Gpu(0);
            options.quant = [Quant::None, Quant::Q4_0][index % 2];
            options.kv_type = KvType::Q8_0;
        });
    }
}

#[test]
fn the_real_model_on_other_chunks_threads_and_kernels() {
    let in_chunks = |step_tokens: usize, threads: usize| {
        open(smollm2(), |options| {
            options.step_tokens = step_tokens;
            options.threads = Some(threads);
        })
    };
    let prompt = tokens(40);
    let cold = open(smollm2(), make_cold);
    let expected = bits(&answer(&cold, &prompt));
    assert_eq!(bits(&answer(&in_chunks(1, 2), &prompt)), expected);

    let mut rolled_back = sequence(&in_chunks(13, 3), &[&prompt[..35], &[9; 20], &prompt[35..]].concat());
    rolled_back.erase(35..55).unwrap();
    assert_eq!(bits(&rolled_back.generate(5).unwrap()), expected);

    let scalar = open(smollm2(), |options| {
        options.kernels = Some("scalar".into());
        options.threads = Some(2);
    });
    assert_eq!(bits(&answer(&scalar, &prompt[..5])), bits(&answer(&cold, &prompt[..5])));
}

/// Every processor must give these, which is what makes K/V files portable. If one changes on purpose, so must
/// `ARITHMETIC_VERSION`.
#[test]
fn logits_have_their_known_hashes() {
    for line in include_str!("../fixtures/logits_hashes.txt").lines() {
        assert_hash(line, &[]);
    }
}

#[test]
fn logits_have_their_known_hashes_with_kv_in_eight_bits() {
    for line in include_str!("../fixtures/logits_hashes_kv_q8_0.txt").lines() {
        assert_hash(line, &["--kv-type", "q8_0"]);
    }
}

/// The line is a model, a `--quant` and the hash.
fn assert_hash(line: &str, flags: &[&str]) {
    let [name, quant, hash] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    let arguments = [&["run", "--no-cache", "--quant", quant], flags].concat();
    let mut cli = Cli::new(name);
    for kernels in ["", "scalar"] {
        cli.variables.push(("RETAKE_KERNELS", kernels.into()));
        let records = cli.json(&arguments, &"The same bits. ".repeat(30));
        assert_eq!(logits_hash(&records[0]), hash, "{line}");
    }
}

#[test]
fn rolling_back_past_a_window_of_eight() {
    for family in ["mistral", "gemma3", "gemma4"] {
        let mut warm = sequence(&open(&model(family), |_| {}), &tokens(20));
        warm.truncate(8).unwrap();
        let cold = open(&model(family), make_cold);
        let cut = warm.fork().generate(5).unwrap();
        assert_eq!(cut.cached_tokens, 7, "{family}");
        assert_eq!(bits(&cut), bits(&answer(&cold, warm.tokens())), "{family}");

        warm.append(&[99; 6]).unwrap();
        let extended = warm.fork().generate(5).unwrap();
        assert_eq!(extended.cached_tokens, 13, "{family}");
        assert_eq!(bits(&extended), bits(&answer(&cold, warm.tokens())), "{family}");
    }
}

#[test]
fn a_recurrent_prompt_split_at_every_position() {
    let prompt = tokens(130);
    let runtime = open(&model("qwen3_5"), |options| options.cache_bytes = Some(0));
    let expected = bits(&answer(&open(&model("qwen3_5"), make_cold), &prompt));
    for split in 1..130 {
        let mut sequence = sequence(&runtime, &prompt[..split]);
        sequence.append(&prompt[split..]).unwrap();
        assert_eq!(bits(&sequence.generate(5).unwrap()), expected, "split at {split}");
    }
}

#[test]
fn a_reply_in_parts_is_the_reply_at_once() {
    let runtime = open(&model("llama"), |_| {});
    let whole = sequence(&runtime, &tokens(9)).generate(24).unwrap();
    let mut sequence = sequence(&runtime, &tokens(9));
    let parts: Vec<Reply> = whole.token_ids.chunks(3).map(|part| sequence.generate(part.len()).unwrap()).collect();
    assert_eq!(sequence.tokens()[9..], whole.token_ids);
    assert_eq!(parts.iter().map(|part| part.text.as_str()).collect::<String>(), whole.text);
}

#[test]
fn a_bad_change_to_a_sequence_is_refused_and_changes_nothing() {
    let mut sequence = sequence(&open(&model("llama"), |_| {}), &tokens(150));
    for (start, end) in [(9, 5), (140, 151)] {
        assert_eq!(refusal(sequence.erase(start..end)), ErrorKind::Request);
        assert_eq!(refusal(sequence.erase_shifted(start..end)), ErrorKind::Request);
    }
    assert_eq!(refusal(sequence.truncate(151)), ErrorKind::Request);
    assert_eq!(refusal(sequence.append(&[u32::MAX])), ErrorKind::Request);
    assert_eq!(sequence.tokens(), tokens(150));
}

#[test]
fn shifted_kv_is_never_shared_and_can_be_made_exact() {
    let runtime = open(&model("llama"), |_| {});
    let mut shifted = sequence(&runtime, &tokens(150));
    shifted.erase_shifted(70..90).unwrap();
    shifted.erase_shifted(40..45).unwrap();
    let approximate = shifted.fork().generate(5).unwrap();
    let cold = answer(&open(&model("llama"), make_cold), shifted.tokens());
    assert!(approximate.approximate);
    assert_eq!(approximate.cached_tokens, 124);
    assert_ne!(approximate.logits_hash, cold.logits_hash);
    assert_eq!(bits(&answer(&runtime, shifted.tokens())), bits(&cold));

    shifted.recompute().unwrap();
    assert!(!shifted.is_approximate());
    assert_eq!(bits(&shifted.generate(5).unwrap()), bits(&cold));
}

#[test]
fn a_shift_leaves_the_positions_before_it_exact() {
    for kv_type in [KvType::F16, KvType::Q8_0] {
        let mut shifted = sequence(&open(&model("llama"), |options| options.kv_type = kv_type), &tokens(150));
        shifted.erase_shifted(90..110).unwrap();
        assert!(shifted.fork().generate(1).unwrap().approximate);
        shifted.truncate(88).unwrap();
        let cold = open(&model("llama"), |options| {
            make_cold(options);
            options.kv_type = kv_type;
        });
        let reply = shifted.generate(5).unwrap();
        assert_eq!(reply.cached_tokens, 87);
        assert_eq!(bits(&reply), bits(&answer(&cold, &tokens(88))), "{kv_type:?}");
    }
}

/// With one layer, K/V depends on nothing but its own token and position, so a right shift only rounds each key to
/// F16 once more. The weights are floats, since eight-bit activations would magnify that by the processor's own amount.
#[test]
fn a_shift_turns_keys_to_their_new_positions() {
    let one_layer = Gguf::read("llama_k.gguf").widened().save();
    for device in and_gpu([Device::Cpu, Device::CandleCpu]) {
        let runtime = open(one_layer.path(), |options| options.device = device);
        let mut shifted = sequence(&runtime, &tokens(100));
        shifted.erase_shifted(10..51).unwrap();
        let exact = sequence(&runtime, shifted.tokens());
        let difference = largest_difference(&next_logprobs(&shifted), &next_logprobs(&exact));
        assert_ne!(difference, 0.0, "the keys were computed again on {device:?}");
        assert!(difference < 0.02, "{device:?} is off by {difference}");
    }
}

#[test]
fn verify_passes_on_every_family_and_back_end() {
    for family in FAMILIES.into_iter().chain(["llama_k.gguf"]) {
        let cli = Cli::new(family);
        let in_eight_bits = ["verify", "--kv-type", "q8_0"];
        for arguments in
            [&["verify"][..], &in_eight_bits, &["demo", "--device", "candle-cpu"], &["verify", "--fuzz", "60"]]
        {
            let records = cli.json(arguments, "");
            let (verdict, stages) = records.split_last().unwrap();
            assert!(!stages.is_empty(), "{family} {arguments:?}");
            assert_eq!(verdict["passed"], true, "{family} {arguments:?}");
        }
        assert!(cli.kv_files().is_empty());
        assert!(!cli.path("home/chats.sqlite").exists());
    }
}

#[test]
fn verify_passes_on_the_gpu_with_each_kind_of_layer() {
    if !has_gpu() {
        return;
    }
    // One home remembers the self-check for all.
    let cli = Cli::new("llama");
    for family in ["llama", "gemma4", "gpt_oss_mxfp4", "qwen3_5_moe"] {
        let records = cli.json(&["verify", "--device", "gpu", "-m", &model(family)], "");
        let (verdict, stages) = records.split_last().unwrap();
        assert!(!stages.is_empty(), "{family}");
        assert_eq!(verdict["passed"], true, "{family}");
    }
}
