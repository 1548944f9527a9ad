//! K/V on disk: a hit has a miss's bits, and no damage costs more than a warning.

use crate::support::*;
use serde_json::Value;
use std::time::Duration;

fn long() -> String {
    "A long prompt that fills several pages. ".repeat(8)
}

fn run(cli: &Cli, flags: &[&str], prompt: &str) -> (Value, usize) {
    let ran = cli.ok(&[&["run", prompt], flags, &SHORT].concat(), "");
    (ran.records().remove(0), ran.err.matches("warning").count())
}

fn cold(cli: &Cli, flags: &[&str], prompt: &str) -> Value {
    run(cli, &[flags, &["--no-cache"]].concat(), prompt).0["logits_hash"].take()
}

fn disk_bytes(cli: &Cli) -> u64 {
    cli.kv_files().iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn a_new_process_reads_every_familys_prompt_from_disk() {
    for family in FAMILIES {
        let cli = Cli::new(family);
        for flags in [&[][..], &["--device", "candle-cpu"]] {
            let [(first, _), (second, warnings)] = [0, 1].map(|_| run(&cli, flags, &long()));
            assert_eq!((number(&first, "cached_tokens"), warnings), (0, 0), "{family}");
            assert_eq!(number(&second, "disk_tokens"), number(&second, "prompt_tokens") - 1, "{family}");
            assert!(
                first["logits_hash"] == second["logits_hash"] && second["logits_hash"] == cold(&cli, flags, &long()),
                "{family}"
            );
        }
    }
}

#[test]
fn a_devices_victims_come_back_from_ram() {
    for family in FAMILIES {
        let cli = Cli::new(family);
        let flags = [
            "batch",
            "-",
            "--device",
            "candle-cpu",
            "--device-cache-size",
            "0",
            "--disk-cache-size",
            "0",
            "--parallel",
            "1",
        ];
        let rows = cli.json(&flags, &format!("{0}\nanother\n{0}\n", long()));
        assert!(
            number(&rows[2], "cached_tokens") + 1 == number(&rows[2], "prompt_tokens")
                && rows[2]["logits_hash"] == rows[0]["logits_hash"],
            "{family}"
        );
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
    let before = run(&cli, &["-m", "copy"], &long()).0;

    let mut bytes = std::fs::read(&weights).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 600].fill(0);
    std::fs::write(&weights, bytes).unwrap();
    backdate();
    for flags in [&["-m", "copy"][..], &["-m", "copy", "--quant", "q4_0"], &["-m", "copy", "--cache-salt", "mine"]] {
        let miss = run(&cli, flags, &long()).0;
        assert_eq!(number(&miss, "cached_tokens"), 0, "{flags:?}");
        assert_ne!(logits_hash(&miss), logits_hash(&before), "{flags:?}");
        let hit = run(&cli, flags, &long()).0;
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
        let expected = run(&cli, &[], &long()).0["logits_hash"].take();
        for file in cli.kv_files() {
            let mut bytes = std::fs::read(&file).unwrap();
            damage(&mut bytes);
            std::fs::write(file, bytes).unwrap();
        }
        assert_eq!(cli.run(&["cache", "check"], "").code, 1);
        let (reply, warnings) = run(&cli, &[], &long());
        assert!(warnings == 1 && reply["cached_tokens"] == 0 && reply["logits_hash"] == expected);
        assert_eq!(run(&cli, &[], "unrelated").0["logits_hash"], cold(&cli, &[], "unrelated"));
        let (reply, warnings) = run(&cli, &[], &long());
        assert!(warnings == 0 && number(&reply, "disk_tokens") > 100 && reply["logits_hash"] == expected);
        cli.ok(&["cache", "check"], "");
    }
}

#[test]
fn damaged_converted_weights_are_made_again() {
    let cli = Cli::new("llama");
    let expected = cold(&cli, &[], "hello");
    let pack = files_under(&cli.path("home/weights")).remove(0);
    let sound = std::fs::read(&pack).unwrap();
    std::fs::write(&pack, [&[0x55; 999], &sound[999..]].concat()).unwrap();
    assert!(cold(&cli, &[], "hello") == expected && std::fs::read(&pack).unwrap() == sound);
}

#[test]
fn a_folder_that_cannot_be_written_costs_one_warning() {
    let cli = Cli::new("llama");
    let expected = cold(&cli, &[], &long());
    let full = cli.run_under(Some("-f 1"), &[&["run", &long()][..], &SHORT].concat(), "");
    assert!(full.code == 0 && full.err.matches("warning").count() == 1 && full.records()[0]["logits_hash"] == expected);
    assert!(cli.kv_files().is_empty());
    std::fs::remove_dir_all(cli.path("home/kv")).unwrap();
    cli.write("home/kv", "not a folder");
    let (reply, warnings) = run(&cli, &[], &long());
    assert!(warnings == 1 && reply["logits_hash"] == expected);
}

#[test]
fn two_hundred_kills_during_writes_give_no_wrong_reply() {
    let (cli, mut random, mut cut_short) = (Cli::new("llama"), fastrand::Rng::with_seed(1), 0);
    let reference = open(&model("llama"), make_cold);
    for round in 0..200 {
        let prompt = format!("{round} {}", long());
        // Files are written from the moment that the reply is done.
        let mut child = cli.spawn(&[&["run", &prompt, "--disk-cache-size", "1MiB"][..], &SHORT].concat());
        drop(child.stdin.take());
        let mut writer = Piped { lines: std::io::BufReader::new(child.stdout.take().unwrap()), child };
        writer.receive().unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..1000)));
        drop(writer);
        let (reply, warnings) = run(&cli, &["--disk-cache-size", "1MiB"], &prompt);
        assert!(
            warnings == 0
                && reply["logits_hash"] == reference.reply(&[user(&prompt)], &seeded(1, 8), go_on).unwrap().logits_hash
        );
        cut_short += usize::from(number(&reply, "disk_tokens") + 1 < number(&reply, "prompt_tokens"));
    }
    assert!(cut_short > 0);
    cli.ok(&["cache", "check"], "");
}

#[test]
fn the_cap_holds_over_all_models_and_when_it_is_lowered() {
    let cli = Cli::new("llama");
    for (family, cap) in [("llama", 150_000), ("qwen2", 150_000), ("gemma3", 60_000)] {
        (0..5).for_each(|round| {
            drop(run(
                &cli,
                &["-m", &model(family), "--disk-cache-size", &cap.to_string()],
                &format!("{round} {}", long()),
            ))
        });
        assert!((cap / 3..=cap).contains(&disk_bytes(&cli)), "{} of {cap}", disk_bytes(&cli));
    }
    let before = cli.kv_files();
    assert!(run(&cli, &["--disk-cache-size", "0"], &long()).0["cached_tokens"] == 0 && cli.kv_files() == before);
}

#[test]
fn a_named_prefix_is_used_rebuilt_and_removed() {
    let cli = Cli::new("llama");
    cli.write("rules.txt", long());
    let tokens = number(
        &cli.json(&["cache", "add", "rules", "--system-file", "rules.txt", "--priority", "90", "--ttl", "2h"], "")[0],
        "tokens",
    );
    cli.fails(&["cache", "add", "rules", "--system", "other"], "", 1, &["exists", "--force"]);
    let expected = cold(&cli, &["--system-file", "rules.txt"], "why");
    for from_disk in [tokens, 0] {
        let reply = run(&cli, &["--prefix", "rules"], "why").0;
        assert!(number(&reply, "disk_tokens") == from_disk && reply["logits_hash"] == expected);
        (from_disk > 0).then(|| cli.ok(&["cache", "prune", "--all"], ""));
    }
    assert!(number(&run(&cli, &["--prefix", "rules"], "how").0, "disk_tokens") >= tokens);
    let stats = cli.json(&["cache", "stats"], "").remove(0);
    assert_eq!((number(&stats, "hits"), number(&stats, "disk_bytes")), (2, disk_bytes(&cli)));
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
