//! Bad input gets one line that says what to do.

use crate::support::*;
use serde_json::json;
use std::fs::File;
use std::process::Command;

#[test]
fn wrong_names_settings_and_prompts() {
    let mut cli = Cli::new("llama");
    cli.fails(&["run", "hi", "-m", "smolm2-135m"], "", 1, &["did you mean `smollm2-135m`"]);
    cli.fails(&["run", "hi", "-m", "./nowhere"], "", 1, &["check the path"]);
    for (flag, value, words) in [
        ("--temperature", "-1", "temperature -1"),
        ("--temperature", "nan", "temperature NaN"),
        ("--top-p", "1.5", "top-p 1.5"),
        ("--min-p", "2", "min-p 2"),
        ("--max-tokens", "0", "0 is out of range"),
        ("--threads", "0", "--threads 0"),
        ("--ctx", "99999", "--ctx 99999"),
        ("--stop", "", "stop strings"),
        ("--date", "soon", "isn't a date"),
    ] {
        cli.fails(&["run", "hi", flag, value], "", 2, &[words]);
    }
    cli.fails(&["run"], " \n", 2, &["empty"]);
    cli.fails(&["run"], &"x".repeat(9 << 20), 1, &["8 MiB"]);
    cli.fails(&["run"], &"x".repeat(7 << 20), 1, &["tokens", "4096"]);
    #[cfg(not(feature = "cuda"))]
    cli.fails(&["run", "hi", "--device", "cuda"], "", 1, &["--features cuda"]);
    let unknown_type = cli.run(&["run", "hi", "--kv-type", "q4_0"], "");
    assert_eq!(unknown_type.code, 2);
    assert_contains(&unknown_type.err, "f16, q8_0");
    cli.fails(&["run", "hi", "--kv-type", "q8_0", "--device", "candle-cpu"], "", 2, &["--kv-type", "--device to cpu"]);
    cli.fails(&["run", "hi", "--kv-limit", "1KiB"], "", 1, &["K/V memory"]);
    cli.variables.push(("RETAKE_KERNELS", "quantum".into()));
    cli.fails(&["run", "hi"], "", 2, &["scalar"]);
}

#[test]
fn configurations_that_we_do_not_implement() {
    let cli = Cli::new("llama");
    let cases = [
        ("model_type", json!("mamba"), "`mamba` isn't supported"),
        ("rope_scaling", json!({ "rope_type": "dynamic", "factor": 4 }), "dynamic"),
        ("hidden_act", json!("relu"), "relu"),
        ("num_local_experts", json!(8), "`llama` model with experts"),
        ("quantization_config", json!({ "bits": 4 }), "quantization_config"),
        ("num_hidden_layers", json!(99), "lacks the tensor"),
        ("num_hidden_layers", json!(1), "has no place"),
        ("num_hidden_layers", json!(1_u64 << 60), "num_hidden_layers"),
        ("num_attention_heads", json!(0), "num_attention_heads"),
        ("intermediate_size", json!(4096), "shape"),
        ("attention_bias", json!(true), "bias"),
    ];
    cli.copy_model("llama", "m");
    for (key, value, words) in cases {
        let mut config = read_json(&format!("{}/config.json", model("llama")));
        config[key] = value;
        cli.write("m/config.json", config.to_string());
        cli.fails(&["run", "hi", "-m", "m"], "", 1, &[words]);
    }
}

#[test]
fn experts_that_do_not_fit_their_configuration() {
    let cli = Cli::new("llama");
    for (family, key, value, words) in [
        ("qwen3_moe", "num_experts_per_tok", json!(7), "num_experts_per_tok"),
        ("qwen3_moe", "num_experts", json!(1 << 20), "num_experts"),
        ("qwen3_moe", "moe_intermediate_size", json!(64), "shape"),
        ("granitemoe", "num_local_experts", json!(9), "shape"),
        ("gpt_oss", "swiglu_limit", json!(5), "swiglu_limit"),
        ("gpt_oss_mxfp4", "quantization_config", json!({ "quant_method": "awq" }), "original weights"),
    ] {
        cli.copy_model(family, family);
        let mut config = read_json(&format!("{}/config.json", model(family)));
        config[key] = value;
        cli.write(&format!("{family}/config.json"), config.to_string());
        cli.fails(&["run", "hi", "-m", family], "", 1, &[words]);
    }
}

#[test]
fn a_truncated_checkpoint_and_templates_that_never_end() {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    for body in ["", "{{ 'x' * 99999 }}"] {
        cli.write(
            "m/chat_template.jinja",
            format!("{{% for a in range(99999) %}}{{% for b in range(99999) %}}{body}{{% endfor %}}{{% endfor %}}"),
        );
        cli.fails(&["run", "hi", "-m", "m"], "", 1, &["doesn't finish"]);
    }
    let weights = std::fs::read(cli.path("m/model.safetensors")).unwrap();
    cli.write("m/model.safetensors", [&weights[..weights.len() - 8], &[0xff; 8]].concat());
    cli.fails(&["run", "hi", "--raw", "-m", "m"], "", 1, &["NaN", "the tensor `"]);
    for len in [0, 5, 200, weights.len() - 1] {
        cli.write("m/model.safetensors", &weights[..len]);
        cli.fails(&["run", "hi", "-m", "m"], "", 1, &["truncated"]);
    }
}

#[test]
fn a_model_too_large_for_memory() {
    const WIDTH: u64 = 1 << 19;
    let mut shapes = vec![("embed_tokens".to_owned(), vec![8, WIDTH])];
    for name in ["q", "k", "v", "o"] {
        shapes.push((format!("layers.0.self_attn.{name}_proj"), vec![WIDTH, WIDTH]));
    }
    for name in ["gate", "up", "down"] {
        shapes.push((format!("layers.0.mlp.{name}_proj"), vec![WIDTH, WIDTH]));
    }
    for name in ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"] {
        shapes.push((name.into(), vec![WIDTH]));
    }
    let mut header = json!({});
    let mut data_bytes = 0;
    for (name, shape) in shapes {
        let start = data_bytes;
        data_bytes += 2 * shape.iter().product::<u64>();
        header[format!("model.{name}.weight")] =
            json!({ "dtype": "BF16", "shape": shape, "data_offsets": [start, data_bytes] });
    }
    let header = header.to_string();
    let config = json!({
        "model_type": "llama",
        "vocab_size": 8,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 4096,
        "tie_word_embeddings": true,
    });

    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    cli.write("m/config.json", config.to_string());
    cli.write("m/model.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat());
    // A sparse file takes no room.
    let weights = File::options().write(true).open(cli.path("m/model.safetensors")).unwrap();
    weights.set_len(8 + header.len() as u64 + data_bytes).unwrap();
    cli.fails(&["run", "hi", "-m", "m"], "", 1, &["the weights need", "smaller model"]);
}

#[test]
fn damaged_and_unsupported_gguf_files_under_a_memory_cap() {
    let cli = Cli::new("llama");
    let sound = std::fs::read(model("llama.gguf")).unwrap();
    let after =
        |text: &str| sound.windows(text.len()).position(|window| window == text.as_bytes()).unwrap() + text.len();
    let with = |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    let tensor = after("token_embd.weight");
    let mut cases = vec![
        (with(8, &[0xff; 7]), "damaged"),
        (with(after("tokenizer.ggml.tokens") + 8, &[0xff; 3]), "damaged"),
        (with(tensor + 4, &[0xff; 16]), "doesn't fit"),
        (with(tensor + 20, &[16]), "IQ2_XXS"),
        (with(tensor + 20, &[21]), "IQ3_S"),
        (with(after("llama.block_count") + 4, &[0xff, 0xff]), "block_count"),
        (with(after("general.architecture") + 12, b"x_moe"), "`x_moe` isn't supported"),
        (b"hello".into(), "isn't a GGUF file"),
    ];
    cases.extend([10, 3000, sound.len() / 2, sound.len() - 64].map(|len| (sound[..len].into(), "truncated")));
    let run = |bytes: Vec<u8>| {
        cli.write("m.gguf", bytes);
        cli.run_under(Some("-v 2000000"), &["run", "hi", "-m", "m.gguf", "--max-tokens", "1", "--threads", "1"], "")
    };
    for (bytes, words) in cases {
        run(bytes).assert_failed(1, &[words]);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let at = if random.bool() { random.usize(..1500) } else { random.usize(..tensor + 1500) };
        assert!(run(with(at, &[random.u8(..)])).code <= 1);
    }
}

#[test]
fn a_closed_pipe_is_success() {
    for arguments in [
        &["run", "hi", "--temperature", "0"][..],
        &["models"],
        &["completions", "bash"],
        &["chat", "--ephemeral", "--json", "--max-tokens", "4"],
    ] {
        let cli = Cli::new("llama");
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        cli.write("input", "hello\n");
        let output = Command::new(env!("CARGO_BIN_EXE_retake"))
            .args(arguments)
            .envs(cli.variables.clone())
            .stdin(File::open(cli.path("input")).unwrap())
            .stdout(writer)
            .output()
            .unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments:?}");
    }
}

#[test]
fn too_few_file_descriptors_are_an_error_and_no_panic() {
    let cli = Cli::new("llama");
    let run = |limit| cli.run_under(Some(&format!("-n {limit}")), &["chat", "--max-tokens", "1"], "hi\n").code;
    let codes: Vec<i32> = (4..20).map(run).collect();
    assert_eq!((codes[0], codes.iter().max(), codes.last()), (1, Some(&1), Some(&0)));
}

#[test]
fn weights_that_are_cut_short_while_in_use_end_the_process_with_a_message() {
    let cli = Cli::new("llama");
    let mut chat = cli.chat(&["-s", "a", "--no-background"]);
    chat.send("one");
    chat.receive().unwrap();
    for file in files_under(&cli.path("home/weights")) {
        File::create(file).unwrap();
    }
    chat.send("two");
    assert_contains(&std::io::read_to_string(chat.child.stderr.take().unwrap()).unwrap(), "cut short");
    assert_eq!(chat.child.wait().unwrap().code(), Some(1));
    assert_eq!(cli.json(&["chat", "-s", "a"], "two\n")[0]["type"], "reply");
    assert_eq!(cli.exported("a").len(), 4);
}

#[test]
fn a_template_that_drops_the_question_is_an_error_that_names_its_file() {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n";
    for template in ["<html><body>502 Bad Gateway</body></html>", pointer, "", "{{ messages[0].content }}"] {
        cli.write("m/chat_template.jinja", template);
        cli.fails(&["run", "hi", "-m", "m"], "", 1, &["m/chat_template.jinja", "leaves out"]);
    }
    assert_eq!(cli.json(&["run", "hi", "--raw", "-m", "m"], "")[0]["type"], "reply");
}

#[test]
fn one_weight_that_is_not_finite_is_an_error_that_names_its_tensor() {
    let cli = Cli::new("llama_f32");
    cli.copy_model("llama_f32", "m");
    let sound = std::fs::read(cli.path("m/model.safetensors")).unwrap();
    let (header_bytes, header) = safetensors::SafeTensors::read_metadata(&sound).unwrap();
    let spoil = |tensor: &str, value: f32| {
        let end = 8 + header_bytes + header.info(&format!("model.{tensor}")).unwrap().data_offsets.1;
        cli.write("m/model.safetensors", [&sound[..end - 4], &value.to_le_bytes(), &sound[end..]].concat());
    };
    let matrix = "layers.1.mlp.down_proj.weight";
    for tensor in ["embed_tokens.weight", matrix, "layers.0.input_layernorm.weight"] {
        for (value, flags) in
            [(f32::NAN, "--quant=q8_0"), (f32::INFINITY, "--quant=none"), (f32::NAN, "--device=candle-cpu")]
        {
            spoil(tensor, value);
            cli.fails(&["run", "hi", "-m", "m", flags], "", 1, &[tensor, "NaN"]);
        }
    }
    // It is finite, but its block's scale wouldn't be.
    spoil(matrix, 1e7);
    cli.fails(&["run", "hi", "-m", "m"], "", 1, &[matrix, "too large"]);
    assert!(files_under(&cli.path("home/weights")).is_empty());

    let mut gguf = std::fs::read(model("llama_k.gguf")).unwrap();
    let content = candle_core::quantized::gguf_file::Content::read(&mut std::io::Cursor::new(&gguf)).unwrap();
    let is_q4_k = |name: &&String| content.tensor_infos[*name].ggml_dtype == candle_core::quantized::GgmlDType::Q4K;
    let name = content.tensor_infos.keys().filter(is_q4_k).min().unwrap();
    let start = (content.tensor_data_offset + content.tensor_infos[name].offset) as usize;
    gguf[start..start + 2].copy_from_slice(&half::f16::INFINITY.to_le_bytes());
    cli.write("m.gguf", gguf);
    cli.fails(&["run", "hi", "-m", "m.gguf"], "", 1, &[name, "infinite"]);
}

#[test]
fn a_gguf_alignment_of_zero_is_an_error_wherever_it_is_in_the_header() {
    let cli = Cli::new("llama");
    let string = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let padding = [string("general.description"), 8_u32.to_le_bytes().into(), string(&"x".repeat(100_000))].concat();
    let alignment = [string("general.alignment"), 4_u32.to_le_bytes().into(), vec![0; 4]].concat();
    let counts = [0_u64, 2].map(u64::to_le_bytes).concat();
    cli.write("m.gguf", [b"GGUF".into(), 3_u32.to_le_bytes().into(), counts, padding, alignment].concat());
    cli.fails(&["run", "hi", "-m", "m.gguf"], "", 1, &["m.gguf", "alignment is 0"]);
}
