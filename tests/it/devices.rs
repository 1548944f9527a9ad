//! Choosing a device, and the real model on a GPU. The other files run their own tests on each device.

use crate::support::*;
use serde_json::Value;

/// A machine on which the Vulkan loader finds no driver.
fn without_drivers() -> Cli {
    let mut cli = Cli::new("llama");
    cli.variables.extend(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "/no/such/driver.json".into())));
    cli
}

fn names(records: &[Value]) -> Vec<&str> {
    records.iter().filter(|record| record["type"] == "device").map(|record| string(record, "device")).collect()
}

#[test]
#[cfg(all(target_os = "linux", not(feature = "cuda")))]
fn without_a_driver_auto_is_silent_and_a_gpu_is_refused() {
    let cli = without_drivers();
    let ran = cli.ok(&[&["run", "hi", "-m", smollm2()][..], &SHORT].concat(), "");
    assert_eq!(ran.err, "");
    cli.fails(&["run", "hi", "--device", "gpu"], "", 1, &["no GPU was found", "Vulkan driver", "--device cpu"]);

    let records = cli.ok(&["devices", "--json"], "").records();
    assert_eq!(names(&records), ["cpu", "candle-cpu"]);
    assert_eq!(records[2]["device"], "cpu");
    assert_contains(&cli.ok(&["devices"], "").out, "auto takes cpu: there is no GPU");
}

#[test]
fn each_listed_device_runs_and_auto_takes_no_software_driver() {
    if !has_gpu() {
        return;
    }
    let cli = Cli::new("llama");
    let listing = cli.ok(&["devices", "--json"], "");
    assert_eq!(listing.err, "");
    let records = listing.records();
    assert_eq!(names(&records)[..2], ["cpu", "gpu:0"]);
    let (auto, devices) = records.split_last().unwrap();
    for device in devices.iter().filter(|device| device["fault"].is_null()) {
        assert_eq!(cli.json(&["run", "hi", "--device", string(device, "device")], "")[0]["type"], "reply");
    }
    let taken = devices.iter().find(|device| device["device"] == auto["device"]).unwrap();
    assert_ne!(taken["kind"], "software");
}

#[test]
fn a_gpu_that_isnt_there_or_cant_do_as_asked_is_refused() {
    if !has_gpu() {
        return;
    }
    let cli = Cli::new("llama");
    cli.fails(&["run", "hi", "--device", "gpu:99"], "", 1, &["there is no gpu:99", "gpu:0 for "]);
    cli.fails(&["run", "hi", "--device", "gpu", "--dtype", "f16"], "", 2, &["--dtype", "leave it out"]);
}

#[test]
fn a_chat_says_when_it_is_on_another_device_than_it_began_on() {
    for other in and_gpu([retake::Device::CandleCpu]) {
        let cli = Cli::new("llama");
        let notices =
            |device: &str| cli.ok(&[&["chat", "-s", "a", "--device", device][..], &SHORT].concat(), "hi\n").err;
        cli.ok(&["chat", "-s", "a", "--device", "candle-cpu"], "");
        assert_eq!(notices("cpu"), "");
        for _ in 0..2 {
            let notices = notices(&other.to_string());
            assert_contains(&notices, "this chat began on cpu and is now on ");
            assert_contains(&notices, "its seeds may give other replies");
        }
        assert_eq!(notices("cpu"), "");
    }
}

#[test]
fn the_real_model_chats_on_the_gpu_and_rolls_back_exactly() {
    if !has_gpu() {
        return;
    }
    let cli = Cli::new("llama");
    let question = "What is the capital of France?\n";
    let arguments =
        ["chat", "-m", smollm2(), "--device", "gpu", "--temperature", "0", "--no-background", "--system", "Hi."];
    let records = cli.json(&arguments, &format!("{question}/undo\n{question}"));
    assert_contains(string(&records[0], "text"), "Paris");
    assert_eq!(number(&records[2], "cached_tokens"), number(&records[2], "prompt_tokens") - 1);
    assert_eq!(logits_hash(&records[2]), logits_hash(&records[0]));
}

/// The weights are floats. With eight-bit activations, any change in a last bit moves the perplexity of a text this
/// short by more than a fault might, and a long one takes a software driver too long.
#[test]
fn the_real_models_perplexity_on_the_gpu_is_the_cpus() {
    if !has_gpu() {
        return;
    }
    let cli = Cli::new("llama");
    let text: Vec<&str> = include_str!("../fixtures/prose.txt").split(' ').take(50).collect();
    let [cpu, gpu] = ["cpu", "gpu"].map(|device| {
        let records =
            cli.json(&["score", "-", "-m", smollm2(), "--quant", "none", "--device", device], &text.join(" "));
        records[0]["perplexity"].as_f64().unwrap()
    });
    assert_ne!(gpu, cpu);
    assert!((gpu / cpu - 1.0).abs() < 0.001, "{gpu} for {cpu}");
}
