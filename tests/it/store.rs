//! Saved chats: nothing acknowledged is lost, and nothing damaged is overwritten.

use crate::support::*;
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

const STORE: &str = "home/chats.sqlite";

#[test]
fn a_chat_reopens_with_its_model_settings_and_kv_in_private_files() {
    let cli = Cli::new("llama");
    let first =
        cli.json(&["chat", "-m", &model("qwen2"), "--system", "Be brief.", "--quant", "none"], "hello\nagain\n/undo\n");
    // Work in the background would be the one to read the disk, and the reply would then find its tokens in memory.
    let second =
        cli.ok(&["--continue", "--json", "--no-background"], "again\n/undo\n/undo\n/redo\n/history\n").records();
    assert_eq!(logits_hash(&second[0]), logits_hash(&first[1]));
    assert_eq!(number(&second[0], "disk_tokens"), number(&second[0], "prompt_tokens") - 1);
    assert_eq!(second[4]["messages"].as_array().unwrap().len(), 3);

    let files = files_under(&cli.path("home"));
    assert!(files.contains(&cli.path(STORE)));
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", file.display());
    }
}

#[test]
fn export_and_import_round_trip_and_replace_nothing_unasked() {
    let cli = Cli::new("llama");
    let messages = json!([
        { "role": "system", "content": "s" },
        { "role": "user", "content": "'); DROP TABLE texts; --" },
        { "role": "user", "content": "b\nc" },
        { "role": "assistant", "content": "d", "reasoning_content": "e" },
    ]);
    cli.write("old.json", json!({ "messages": messages }).to_string());
    cli.ok(&["sessions", "import", "old.json"], "");
    assert_eq!(json!(cli.exported("old")), messages);
    assert!(cli.ok(&["sessions", "export", "old", "--format", "markdown"], "").out.contains("## User\n\nb\nc"));
    cli.fails(&["sessions", "import", "old.json"], "", 1, &["exists", "--force"]);
    cli.fails(
        &["sessions", "import", "-", "old", "--force"],
        r#"[{"role": "tool", "content": "x"}]"#,
        1,
        &["message 1", "tool"],
    );
    assert_eq!(cli.json(&["chat", "-s", "old"], "go on\n")[0]["type"], "reply");
    assert_eq!(cli.json(&["verify", "-s", "old"], "")[3]["passed"], true);
    cli.fails(&["sessions", "rm", "olf"], "", 1, &["did you mean `old`"]);
    assert_eq!(cli.json(&["sessions", "list"], "").len(), 1);
    assert!(!cli.kv_files().is_empty());
    cli.ok(&["sessions", "rm", "old"], "");
    assert!(cli.json(&["sessions", "list"], "").is_empty());
    assert!(cli.kv_files().is_empty());
}

#[test]
fn a_store_of_version_1_opens_whole() {
    let cli = Cli::new("llama");
    std::fs::create_dir(cli.path("home")).unwrap();
    cli.write(STORE, std::fs::read(fixture("store/version-1.sqlite")).unwrap());
    let script = std::fs::read_to_string(fixture("store/version-1.script")).unwrap();
    let records = cli.ok(&["chat", "-s", "kept", "-m", &model("llama"), "--json"], &script).records();
    let histories: Vec<_> = records.into_iter().filter(|record| record["type"] != "ok").collect();
    assert_eq!(json!(histories), read_json(&fixture("store/version-1.json")));
    assert_eq!(cli.json(&["cache", "list"], "")[0]["text"], "You are terse.");
}

#[test]
fn two_processes_on_one_chat_lose_no_turn() {
    let cli = &Cli::new("llama");
    let questions = |speaker: &str| -> Vec<String> { (0..25).map(|turn| format!("{speaker} {turn}")).collect() };
    std::thread::scope(|scope| {
        for speaker in ["left", "right"] {
            scope.spawn(move || cli.json(&["chat", "-s", "shared"], &(questions(speaker).join("\n") + "\n")));
        }
    });
    let messages = cli.exported("shared");
    for speaker in ["left", "right"] {
        let saved = messages.iter().step_by(2).map(|message| string(message, "content"));
        assert_eq!(saved.filter(|text| text.starts_with(speaker)).collect::<Vec<_>>(), questions(speaker));
    }
}

#[test]
fn a_kill_at_any_moment_loses_no_acknowledged_turn() {
    /// More than any machine answers before the kill.
    const QUESTIONS: usize = 2000;
    let cli = Cli::new("llama");
    let mut random = fastrand::Rng::with_seed(1);
    let mut acknowledged = Vec::new();
    for round in 0..25 {
        let mut chat = cli.chat(&["-s", "a", "--ctx", "256"]);
        let questions: Vec<String> = (0..QUESTIONS).map(|turn| format!("{round}.{turn}")).collect();
        chat.send(&questions.join("\n"));
        let mut replies = vec![chat.receive().unwrap()];
        std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
        chat.child.kill().unwrap();
        replies.extend(std::iter::from_fn(|| chat.receive()));
        assert!(replies.len() < QUESTIONS, "the kill came after the work");
        acknowledged.extend(questions.into_iter().zip(replies));
    }
    let messages = cli.exported("a");
    for (question, reply) in acknowledged {
        let turn = messages.chunks(2).find(|turn| turn[0]["content"] == question);
        assert_eq!(turn.map(|turn| string(&turn[1], "content")), Some(string(&reply, "text")), "{question}");
    }
}

#[test]
fn a_damaged_or_newer_store_is_refused_and_left_alone() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a"], "a memorable question\n");
    let sound = std::fs::read(cli.path(STORE)).unwrap();
    let changed = |at: usize, byte: u8| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    let text_at = sound.windows(9).position(|window| window == b"memorable").unwrap();
    let cases = [
        (changed(63, 9), "newer release"),
        (changed(text_at, b'M'), "damaged"),
        (sound[..sound.len() / 2].into(), "damaged"),
        (vec![7; 9000], "damaged"),
    ];
    for (bytes, words) in cases {
        cli.write(STORE, &bytes);
        cli.fails(&["chat", "-s", "a"], "more\n", 1, &[words, "left as it is"]);
        assert!(std::fs::read(cli.path(STORE)).unwrap() == bytes);
    }
}

#[test]
fn a_full_disk_refuses_the_change_and_keeps_the_chat() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a"], "first\n");
    let script = format!("/edit 1 {}\n/history\n", "long ".repeat(100_000));
    let ran = cli.run_under(Some("-f 200"), &["chat", "-s", "a", "--json"], &script);
    assert_eq!(ran.code, 1, "{}", ran.out);
    let records = ran.records();
    assert_contains(string(&records[0], "message"), "wasn't saved");
    assert_eq!(records[1]["messages"][0]["content"], "first");
    assert_eq!(cli.exported("a")[0]["content"], "first");
}
