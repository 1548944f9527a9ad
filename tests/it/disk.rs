//! K/V on disk: a hit has a miss's bits, and no damage costs more than a warning.

use crate::gate::Gate;
use crate::support::*;
use retake::{Device, Handle, Prompt, Request, Runtime};
use serde_json::Value;
use std::time::Duration;

fn long() -> String {
    "A long prompt that fills several pages. ".repeat(8)
}

fn run(cli: &Cli, flags: &[&str], prompt: &str) -> Ran {
    cli.ok(&[&["run", prompt], flags, &SHORT].concat(), "")
}

/// The reply of a run that has nothing to warn of, unless reasoning took all of its few tokens.
fn reply(cli: &Cli, flags: &[&str], prompt: &str) -> Value {
    let ran = run(cli, flags, prompt);
    let reply = ran.records().remove(0);
    let only_reasoned = reply["text"] == "" && reply["reasoning"].is_string();
    assert_eq!(ran.warnings(), usize::from(only_reasoned), "{}", ran.err);
    reply
}

fn reply_after_one_warning(ran: Ran) -> Value {
    assert_eq!(ran.code, 0, "{}", ran.err);
    assert_eq!(ran.warnings(), 1, "{}", ran.err);
    ran.records().remove(0)
}

fn cold_hash(cli: &Cli, flags: &[&str], prompt: &str) -> String {
    logits_hash(&reply(cli, &[flags, &["--no-cache"]].concat(), prompt))
}

fn disk_bytes(cli: &Cli) -> u64 {
    cli.kv_files().iter().map(|file| file.metadata().unwrap().len()).sum()
}

fn assert_a_new_process_reads_from_disk(cli: &Cli, family: &str, flags: &[&str]) {
    let path = model(family);
    let flags = &[flags, &["-m", &path]].concat();
    let first = reply(cli, flags, &long());
    let second = reply(cli, flags, &long());
    assert_eq!(number(&first, "cached_tokens"), 0, "{family}");
    assert_eq!(number(&second, "disk_tokens"), number(&second, "prompt_tokens") - 1, "{family}");
    let expected = cold_hash(cli, flags, &long());
    assert_eq!(logits_hash(&first), expected, "{family}");
    assert_eq!(logits_hash(&second), expected, "{family}");
}

#[test]
fn a_new_process_reads_every_familys_prompt_from_disk() {
    let cli = Cli::new("llama");
    let devices = and_gpu([Device::Cpu, Device::CandleCpu]);
    for family in FAMILIES {
        for device in &devices {
            assert_a_new_process_reads_from_disk(&cli, family, &["--device", &device.to_string()]);
        }
        assert_a_new_process_reads_from_disk(&cli, family, &["--kv-type", "q8_0"]);
    }
}

#[test]
fn kv_in_eight_bits_takes_little_over_half_the_disk() {
    let [halves, codes] = ["f16", "q8_0"].map(|kv_type| {
        let cli = Cli::new("llama");
        run(&cli, &["-m", smollm2(), "--kv-type", kv_type], &long());
        disk_bytes(&cli)
    });
    assert_eq!(100 * codes / halves, 53);
}

#[test]
fn a_devices_victims_come_back_from_ram() {
    let cli = Cli::new("llama");
    for device in and_gpu([Device::CandleCpu]) {
        let command = format!("batch - --device {device} --device-cache-size 0 --disk-cache-size 0 --parallel 1 -m");
        for path in FAMILIES.map(model) {
            let arguments: Vec<&str> = command.split(' ').chain([&*path]).collect();
            let rows = cli.json(&arguments, &format!("{0}\nanother\n{0}\n", long()));
            assert_eq!(number(&rows[2], "cached_tokens"), number(&rows[2], "prompt_tokens") - 1, "{path} on {device}");
            assert_eq!(logits_hash(&rows[2]), logits_hash(&rows[0]), "{path} on {device}");
        }
    }
}

#[test]
fn other_weights_at_the_same_path_and_size_miss_and_so_do_other_formats_and_salts() {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "copy");
    let weights = cli.path("copy/model.safetensors");
    let long_ago = std::time::UNIX_EPOCH + Duration::from_secs(1_000_000);
    let backdate = || std::fs::File::open(&weights).unwrap().set_modified(long_ago).unwrap();
    backdate();
    let before = reply(&cli, &["-m", "copy"], &long());

    let mut bytes = std::fs::read(&weights).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 600].fill(0);
    std::fs::write(&weights, bytes).unwrap();
    backdate();
    for flags in [&["-m", "copy"][..], &["-m", "copy", "--quant", "q4_0"], &["-m", "copy", "--cache-salt", "mine"]] {
        let miss = reply(&cli, flags, &long());
        assert_eq!(number(&miss, "cached_tokens"), 0, "{flags:?}");
        assert_ne!(logits_hash(&miss), logits_hash(&before), "{flags:?}");
        let hit = reply(&cli, flags, &long());
        assert_eq!(number(&hit, "disk_tokens"), number(&hit, "prompt_tokens") - 1, "{flags:?}");
    }
}

#[test]
fn damaged_files_cost_one_warning_and_then_heal() {
    let damages: [fn(&mut Vec<u8>); 4] =
        [|bytes| *bytes.last_mut().unwrap() ^= 1, |bytes| bytes[50] ^= 1, |bytes| bytes.truncate(400), Vec::clear];
    let cli = Cli::new("llama");
    for damage in damages {
        cli.ok(&["cache", "prune", "--all"], "");
        let expected = logits_hash(&reply(&cli, &[], &long()));
        for file in cli.kv_files() {
            let mut bytes = std::fs::read(&file).unwrap();
            damage(&mut bytes);
            std::fs::write(file, bytes).unwrap();
        }
        assert_eq!(cli.run(&["cache", "check"], "").code, 1);

        let recomputed = reply_after_one_warning(run(&cli, &[], &long()));
        assert_eq!(number(&recomputed, "cached_tokens"), 0);
        assert_eq!(logits_hash(&recomputed), expected);
        assert_eq!(logits_hash(&reply(&cli, &[], "unrelated")), cold_hash(&cli, &[], "unrelated"));

        let healed = reply(&cli, &[], &long());
        assert_eq!(number(&healed, "disk_tokens"), number(&healed, "prompt_tokens") - 1);
        assert_eq!(logits_hash(&healed), expected);
        cli.ok(&["cache", "check"], "");
    }
}

#[test]
fn damaged_converted_weights_are_made_again() {
    let cli = Cli::new("llama");
    let expected = cold_hash(&cli, &[], "hello");
    let pack = files_under(&cli.path("home/weights")).remove(0);
    let sound = std::fs::read(&pack).unwrap();
    std::fs::write(&pack, [&[0x55; 999], &sound[999..]].concat()).unwrap();
    assert_eq!(cold_hash(&cli, &[], "hello"), expected);
    assert!(std::fs::read(&pack).unwrap() == sound);
}

#[test]
fn a_folder_that_cannot_be_written_costs_one_warning() {
    let cli = Cli::new("llama");
    let expected = cold_hash(&cli, &[], &long());
    let on_a_full_disk = cli.run_under(Some("-f 1"), &[&["run", &long()][..], &SHORT].concat(), "");
    assert_eq!(logits_hash(&reply_after_one_warning(on_a_full_disk)), expected);
    assert!(cli.kv_files().is_empty());

    std::fs::remove_dir_all(cli.path("home/kv")).unwrap();
    cli.write("home/kv", "not a folder");
    assert_eq!(logits_hash(&reply_after_one_warning(run(&cli, &[], &long()))), expected);
}

#[test]
fn two_hundred_kills_during_writes_give_no_wrong_reply() {
    const SMALL_CAP: [&str; 2] = ["--disk-cache-size", "1MiB"];
    let cli = Cli::new("llama");
    let cold = open(&model("llama"), make_cold);
    let mut random = fastrand::Rng::with_seed(1);
    let mut cut_short = 0;
    for round in 0..200 {
        let prompt = format!("{round} {}", long());
        let mut writer = Piped::new(cli.spawn(&[&["run", &prompt][..], &SMALL_CAP, &SHORT].concat()));
        drop(writer.child.stdin.take());
        // Files are written from the moment that the reply is done.
        writer.receive().unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..1000)));
        drop(writer);

        let next = reply(&cli, &SMALL_CAP, &prompt);
        assert_eq!(logits_hash(&next), cold.reply(&[user(&prompt)], &seeded(1, 8), go_on).unwrap().logits_hash);
        cut_short += usize::from(number(&next, "disk_tokens") + 1 < number(&next, "prompt_tokens"));
    }
    assert!(cut_short > 0);
    cli.ok(&["cache", "check"], "");
}

#[test]
fn the_cap_holds_over_all_models_and_when_it_is_lowered() {
    let cli = Cli::new("llama");
    for (family, cap) in [("llama", 150_000), ("qwen2", 150_000), ("gemma3", 60_000)] {
        for round in 0..5 {
            reply(&cli, &["-m", &model(family), "--disk-cache-size", &cap.to_string()], &format!("{round} {}", long()));
        }
        assert!((cap / 3..=cap).contains(&disk_bytes(&cli)), "{} of {cap}", disk_bytes(&cli));
    }
    let before = cli.kv_files();
    assert_eq!(number(&reply(&cli, &["--disk-cache-size", "0"], &long()), "cached_tokens"), 0);
    assert_eq!(cli.kv_files(), before);
}

#[test]
fn a_named_prefix_is_used_rebuilt_and_removed() {
    let cli = Cli::new("llama");
    let ask = |question: &str| reply(&cli, &["--prefix", "rules"], question);
    cli.write("rules.txt", long());
    let added =
        cli.json(&["cache", "add", "rules", "--system-file", "rules.txt", "--priority", "90", "--ttl", "2h"], "");
    let tokens = number(&added[0], "tokens");
    cli.fails(&["cache", "add", "rules", "--system", "other"], "", 1, &["exists", "--force"]);
    let expected = cold_hash(&cli, &["--system-file", "rules.txt"], "why");
    let used = ask("why");
    assert_eq!(number(&used, "disk_tokens"), tokens);
    assert_eq!(logits_hash(&used), expected);

    cli.ok(&["cache", "prune", "--all"], "");
    let rebuilt = ask("why");
    assert_eq!(number(&rebuilt, "disk_tokens"), 0);
    assert_eq!(logits_hash(&rebuilt), expected);
    assert!(number(&ask("how"), "disk_tokens") >= tokens);

    let stats = cli.json(&["cache", "stats"], "").remove(0);
    assert_eq!(number(&stats, "hits"), 2);
    assert_eq!(number(&stats, "disk_bytes"), disk_bytes(&cli));

    cli.ok(&["cache", "rm", "rules"], "");
    assert!(cli.kv_files().is_empty());
    cli.fails(&["run", "--prefix", "rules", "why"], "", 1, &["no prefix"]);
}

#[test]
#[ignore = "needs RETAKE_TEST_DATA"]
fn the_default_policy_beats_lru_on_real_traces() {
    let replay = |trace: &str| {
        let path = test_data(&format!("traces/mooncake_{trace}_trace.jsonl"));
        let records =
            Cli::new("llama").json(&["cache", "replay", &path, "--blocks", "1000,2000,5000,10000,20000,30000"], "");
        assert_eq!(records.len(), 6);
        records
    };
    let rates = |record: &Value| ["hit_rate", "lru_hit_rate"].map(|field| record[field].as_f64().unwrap());
    let conversation = replay("conversation");
    for record in conversation.iter().chain(&replay("synthetic")) {
        let [ours, lru] = rates(record);
        assert!(ours >= 0.99 * lru, "{record}");
    }
    let [ours, lru] = rates(conversation.iter().find(|record| record["blocks"] == 5000).unwrap());
    assert!((lru - 0.112).abs() < 5e-4, "{lru}");
    assert!(ours >= 1.5 * lru, "{ours} against {lru}");
}

#[test]
fn candle_on_the_cpu_shares_no_files_between_its_kinds_of_kernel() {
    let question = "The same bits. ".repeat(30);
    let disk_tokens = |cli: &Cli| number(&cli.json(&["run", "--device", "candle-cpu"], &question)[0], "disk_tokens");
    let mut cli = Cli::new("llama_k.gguf");
    cli.variables.push(("MISTRALRS_FORCE_AVX2", "0".into()));
    disk_tokens(&cli);
    assert!(disk_tokens(&cli) > 0);
    cli.variables.push(("MISTRALRS_FORCE_AVX2", "1".into()));
    assert_eq!(disk_tokens(&cli), 0);
}

#[test]
fn a_file_that_cannot_be_read_just_now_is_a_miss_and_stays() {
    let cli = Cli::new("llama");
    let question = "a question that is long enough to fill some pages ".repeat(4);
    let first = cli.json(&["run", &question], "");
    let mut files = cli.kv_files();
    files.sort();
    // A link to itself fails to open, as a file does when descriptors run out, and says nothing of its content.
    let aside = |file: &std::path::Path| cli.path(&file.file_name().unwrap().to_string_lossy());
    for file in &files {
        std::fs::rename(file, aside(file)).unwrap();
        std::os::unix::fs::symlink(file, file).unwrap();
    }
    let ran = cli.ok(&[&["chat", "--ephemeral"][..], &SHORT].concat(), &question);
    assert_eq!(ran.warnings(), 1, "{}", ran.err);
    assert_eq!(number(&ran.records()[0], "disk_tokens"), 0);
    assert_eq!(logits_hash(&ran.records()[0]), logits_hash(&first[0]));
    cli.fails(&["cache", "prune"], "", 1, &["can't read"]);
    assert!(files.iter().all(|file| file.is_symlink()));
}

#[test]
fn a_disk_that_is_slow_for_one_request_stalls_no_other() {
    for family in ["llama", "qwen3_5"] {
        let cli = Cli::new(family);
        let with_home = || open(&model(family), |options| options.home = Some(retake::Home::at(cli.path("home"))));
        let request = |prompt: Vec<u32>, count| Request::new(Prompt::tokens(prompt), &seeded(1, count));
        let long: Vec<u32> = (10..139).collect();
        let expected = with_home().submit(request(long.clone(), 4)).unwrap().wait().unwrap();
        // Whoever opens a pipe waits for its other end. This one stands in for the second page.
        let second: Vec<u8> = long[32..64].iter().flat_map(|token| token.to_le_bytes()).collect();
        let slow = cli.kv_files().into_iter().find(|file| file_holds(file, &second)).unwrap();
        std::fs::remove_file(&slow).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(&slow).status().unwrap().success());

        let runtime = with_home();
        let (mut other, mut reading) = submit_during_a_reply(&runtime, request(vec![7], 60), request(long, 4));
        assert_eq!(other.wait().unwrap().token_ids.len(), 60);
        runtime.submit(request(vec![8], 4)).unwrap().wait().unwrap();
        assert_eq!(Handle::wait_for_any([&mut reading], std::time::Duration::ZERO), None);

        drop(std::fs::File::create(&slow).unwrap());
        assert_eq!(bits(&reading.wait().unwrap()), bits(&expected));
    }
}

#[test]
fn kv_that_is_read_beside_a_reply_is_all_found() {
    for family in ["llama", "qwen3_5"] {
        let cli = Cli::new(family);
        let with_home = || open(&model(family), |options| options.home = Some(retake::Home::at(cli.path("home"))));
        let request = |prompt: Vec<u32>, count| Request::new(Prompt::tokens(prompt), &seeded(1, count));
        let expected = with_home().submit(request((10..150).collect(), 4)).unwrap().wait().unwrap();
        let (_other, mut reading) =
            submit_during_a_reply(&with_home(), request(vec![7], 60), request((10..150).collect(), 4));
        let reply = reading.wait().unwrap();
        assert_eq!(bits(&reply), bits(&expected));
        assert_eq!(reply.disk_tokens, 139);
    }
}

fn submit_during_a_reply(runtime: &Runtime, first: Request, second: Request) -> (Handle, Handle) {
    let (gate, first) = Gate::hold_in_reply(runtime, &first);
    let second = runtime.submit(second).unwrap();
    gate.open();
    (first, second)
}

#[test]
fn replies_that_resume_in_front_of_a_request_that_is_reading_all_end() {
    let cli = Cli::new("llama");
    let runtime = open(&model("llama"), |options| {
        options.home = Some(retake::Home::at(cli.path("home")));
        options.parallel = 2;
        options.cache_bytes = Some(1);
        options.drafts = false;
    });
    let request =
        |first: u32, count| Request::new(Prompt::tokens((first..first + 99).collect::<Vec<_>>()), &seeded(1, count));
    runtime.submit(request(10, 4)).unwrap().wait().unwrap();
    let mut handles = Vec::new();
    for first in 11..15 {
        let (gate, handle) = Gate::hold_in_reply(&runtime, &request(first, 60));
        handle.pause();
        gate.open();
        handles.push(handle);
    }

    let (gate, mut generating) = Gate::hold_in_reply(&runtime, &request(20, 60));
    runtime.flush();
    let reading = runtime.submit(request(10, 4)).unwrap();
    gate.pass_token(&mut generating);
    for handle in &handles {
        handle.resume();
    }
    gate.open();
    handles.extend([reading, generating]);
    for mut handle in handles {
        assert_eq!(Handle::wait_for_any([&mut handle], Duration::from_secs(120)), Some(0));
    }
}
