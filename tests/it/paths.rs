//! Whatever path is given for a model either runs, or gets an error that says what to give.

use crate::gguf::Gguf;
use crate::support::*;
use std::fs;

fn hash_with(cli: &Cli, name: &str) -> String {
    logits_hash(&cli.json(&["run", "hi", "-m", name], "")[0])
}

fn refused(cli: &Cli, name: &str, words: &[&str]) {
    cli.fails(&["run", "hi", "-m", name], "", 1, words);
}

#[test]
fn any_path_that_leads_to_one_checkpoint_runs_it() {
    let mut cli = Cli::new("llama");
    let home = cli.path("").display().to_string();
    cli.variables.push(("HOME", home.clone()));
    for folder in ["m", "outer/inner", "models--a--b/snapshots/new"] {
        cli.copy_model("mistral", folder);
    }
    cli.copy_model("llama", "models--a--b/snapshots/old");
    for folder in ["refs", "blobs"] {
        fs::create_dir(cli.path("models--a--b").join(folder)).unwrap();
    }
    cli.write("models--a--b/refs/main", "new");
    let expected = hash_with(&cli, "m");
    let url = format!("file://{home}/m");
    for name in ["m/", "m/config.json", "m/model-00002-of-00002.safetensors", "~/m", &url, "outer", "models--a--b"] {
        assert_eq!(hash_with(&cli, name), expected, "{name}");
    }
}

#[test]
fn any_part_of_a_split_file_or_their_folder_runs_the_whole() {
    let cli = Cli::new("llama");
    fs::create_dir(cli.path("parts")).unwrap();
    Gguf::read("qwen3_moe.gguf").save_in_three_parts(&cli.path("parts/m"));
    cli.write("parts/mmproj-F16.gguf", "not a model");
    let part = |number: u32| format!("parts/m-0000{number}-of-00003.gguf");
    let expected = hash_with(&cli, &model("qwen3_moe.gguf"));
    for name in [&part(1), &part(3), "parts"] {
        assert_eq!(hash_with(&cli, name), expected, "{name}");
    }

    fs::copy(cli.path(&part(1)), cli.path("renamed.gguf")).unwrap();
    refused(&cli, "renamed.gguf", &["one of 3 parts", "NAME-00001-of-00003.gguf"]);
    fs::rename(cli.path(&part(3)), cli.path(&part(2))).unwrap();
    refused(&cli, &part(1), &["m-00002-of-00003.gguf", "another part"]);
    fs::remove_file(cli.path(&part(2))).unwrap();
    refused(&cli, &part(1), &["m-00002-of-00003.gguf", "missing"]);
    fs::rename(cli.path(&part(1)), cli.path(&part(2))).unwrap();
    refused(&cli, &part(2), &["m-00001-of-00003.gguf", "missing"]);
}

#[test]
fn a_path_that_leads_to_no_one_model_says_what_to_give() {
    let cli = Cli::new("llama");
    let pointer = "version https://git-lfs.github.com/spec/v1\n";
    for (files, words) in [
        (&[("a-Q4_0.gguf", ""), ("a-Q8_0.gguf", "")][..], "a-Q4_0.gguf, a-Q8_0.gguf"),
        (&[("config.json", "{}"), ("pytorch_model.bin", "")], "as safetensors"),
        (&[("adapter_config.json", "{}"), ("adapter_model.safetensors", "")], "LoRA"),
        (&[("config.json", "{}"), ("model.safetensors", pointer)], "git lfs pull"),
        (&[("a.gguf", pointer)], "git lfs pull"),
        (&[], "no .gguf file"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            fs::write(folder.path().join(name), content).unwrap();
        }
        refused(&cli, folder.path().to_str().unwrap(), &[words]);
    }
    for (name, words) in [("lone.safetensors", "config.json"), ("a.gguf.part1of2", "`cat`")] {
        cli.write(name, "");
        refused(&cli, name, &[words]);
    }
    cli.copy_model("llama", "base");
    for name in ["base/adapter_model.safetensors", "base/tuned.bin"] {
        cli.write(name, "");
        refused(&cli, name, &["isn't among the weights"]);
    }
    refused(&cli, "owner/repo/a-Q4_0.gguf", &["owner/repo:a-Q4_0.gguf"]);
    for (kind, words) in [("mmproj", "vision projector"), ("adapter", "LoRA")] {
        refused(&cli, Gguf::read("llama.gguf").with_text("general.type", kind).save().path(), &[words]);
    }
}

#[test]
#[ignore = "needs RETAKE_TEST_DATA"]
fn files_as_llama_cpps_tools_write_them_run_and_verify() {
    let cli = Cli::new("llama");
    for name in ["imatrix-q4_0", "narrow-q5_k_m", "split-00001-of-00002"] {
        cli.ok(&["verify", "--fuzz", "1", "-m", &test_data(&format!("cases/{name}.gguf"))], "");
    }
}
