//! The draft model: it changes no bit, leaves no trace, and is done without where it can't be had.

use crate::secret::*;
use crate::support::*;
use retake::{Device, DraftModel, Host, Notice, Options, Quant, Runtime, Sequence};
use std::sync::mpsc;

#[test]
fn each_family_gives_its_cold_bits_beside_a_draft_model() {
    for device in and_gpu([Device::Cpu]) {
        for family in FAMILIES {
            let cold = open(&model(family), |options| {
                options.device = device;
                make_cold(options);
            });
            let drafted = open_alone(&model(family), |options| {
                options.device = device;
                options.draft_model = DraftModel::Named(model(family));
            });
            let reply = |runtime: &Runtime| bits(&runtime.reply(&[user("hello")], &seeded(1, 60), go_on).unwrap());
            assert_eq!(reply(&drafted), reply(&cold), "{family} on {device}");
            assert!(drafted.status().unwrap().draft_kv_bytes > 0, "{family} on {device}");
        }
    }
}

#[test]
fn verify_passes_beside_a_draft_model_on_each_back_end() {
    let cli = Cli::new("qwen3_5");
    for device in and_gpu([Device::Cpu, Device::CandleCpu]) {
        let arguments = ["verify", "--fuzz", "40", "--device", &device.to_string(), "--draft-model", &model("qwen3_5")];
        assert_eq!(cli.json(&arguments, "").last().unwrap()["passed"], true);
    }
}

#[test]
fn a_real_draft_model_guesses_tokens_of_the_same_reply() {
    let reply_with = |draft_model: DraftModel| {
        let runtime = open_alone(smollm2(), |options| {
            options.quant = Quant::None;
            options.draft_model = draft_model;
        });
        runtime.reply(&[user("Why is the sky blue?")], &seeded(1, 48), go_on).unwrap()
    };
    let plain = reply_with(DraftModel::None);
    let drafted = reply_with(DraftModel::Named(smollm2().into()));
    assert_eq!(bits(&drafted), bits(&plain));
    assert!(drafted.drafted_tokens > plain.drafted_tokens, "{} drafted", drafted.drafted_tokens);
}

#[test]
fn a_draft_model_that_is_a_mistake_is_an_error() {
    let cli = Cli::new("llama");
    let refused = |name: &str, words: &[&str]| cli.fails(&["run", "hi", "--draft-model", name], "", 1, words);
    refused(&model("mistral"), &["another vocabulary", "--draft-model"]);
    refused("smollm2-135", &["for drafts", "did you mean `smollm2-135m`"]);
    cli.write("empty.gguf", "");
    refused("empty.gguf", &["for drafts", "empty.gguf"]);
    cli.fails(&["run", "hi", "--draft-model", &model("llama"), "--no-draft"], "", 2, &["--no-draft"]);
    cli.fails(&["bench", "--draft-model", &model("llama")], "", 2, &["--draft-model", "replies"]);
}

#[test]
fn a_gguf_file_may_draft_for_a_checkpoint_of_its_family() {
    for family in ["llama", "mistral", "qwen3", "gemma3"] {
        let draft = DraftModel::Named(model(&format!("{family}.gguf")));
        assert!(open(&model(family), |options| options.draft_model = draft).has_draft_model());
    }
}

#[test]
fn a_draft_model_that_would_crowd_the_memory_is_a_warning() {
    let weight_bytes = {
        let host = Host::new(1 << 30).unwrap();
        let _runtime = Runtime::open_on(&host, Options::new(model("llama"))).unwrap();
        host.memory().weight_bytes
    };
    let mut options = Options::new(model("llama"));
    options.device = Device::Cpu;
    options.draft_model = DraftModel::Named(model("llama"));
    let (notice, notices) = mpsc::channel();
    options.on_notice(move |one| notice.send(one).unwrap());
    let host = Host::new(5 * weight_bytes / 2).unwrap();
    let runtime = Runtime::open_on(&host, options).unwrap();

    assert!(!runtime.has_draft_model());
    assert_eq!(host.memory().weight_bytes, weight_bytes);
    let Some(Notice::Warning(warning)) = notices.try_iter().last() else { panic!("there was no warning") };
    assert_contains(&warning, "memory");
    runtime.reply(&[user("hi")], &seeded(1, 2), go_on).unwrap();
}

#[test]
fn forgetting_destroys_the_draft_models_kv() {
    let cli = Cli::new("llama");
    let script = format!("my password is {SECRET}\n/stats\n/forget 1\n/stats\n");
    let records = cli.json(&["chat", "--no-background", "--draft-model", &model("llama")], &script);
    assert!(number(&records[1], "draft_kv_bytes") > 0);
    assert_eq!(number(&records[3], "draft_kv_bytes"), 0);
    assert_no_trace(&cli);
}

#[test]
fn the_draft_model_writes_no_kv_files() {
    let files_after = |arguments: &[&str]| {
        let cli = Cli::new("llama");
        cli.json(&[&["chat", "--no-background", "--date", "2025-01-15"], arguments].concat(), "hello\nagain\n");
        cli.kv_files().len()
    };
    let draft = model("llama");
    assert_eq!(files_after(&["--draft-model", &draft]), files_after(&[]));
    assert_eq!(files_after(&["--draft-model", &draft, "--ephemeral"]), 0);
}

#[test]
fn a_shift_takes_the_draft_models_memory_if_it_needs_it() {
    let filled = |limit_bytes: Option<u64>| {
        let runtime = open_alone(&model("llama"), |options| {
            options.draft_model = DraftModel::Named(model("llama"));
            options.kv_limit_bytes = limit_bytes;
        });
        let mut sequence = Sequence::new(&runtime);
        sequence.settings = seeded(1, 8);
        sequence.append(&[7; 40]).unwrap();
        sequence.generate(8).unwrap();
        (runtime.status().unwrap(), sequence)
    };
    // The sequence has two pages, and so has its shifted copy.
    let own_bytes = filled(None).0.tiers[0].bytes;
    let (status, mut sequence) = filled(Some(2 * own_bytes));
    assert!(status.draft_kv_bytes > 0);
    sequence.erase_shifted(1..3).unwrap();
    assert!(sequence.generate(1).unwrap().approximate);
}

#[test]
fn a_batch_gives_the_same_replies_beside_a_draft_model() {
    let cli = Cli::new("llama");
    cli.write("rows.jsonl", ["one", "two", "three"].map(|word| format!("{{\"prompt\": \"{word}\"}}\n")).concat());
    let hashes = |flags: &[&str]| -> Vec<String> {
        let arguments = [&["batch", "rows.jsonl", "--parallel", "2"], flags].concat();
        cli.json(&arguments, "").iter().map(logits_hash).collect()
    };
    let plain = hashes(&["--no-draft"]);
    assert_eq!(plain.len(), 3);
    assert_eq!(hashes(&["--draft-model", &model("llama")]), plain);
}
