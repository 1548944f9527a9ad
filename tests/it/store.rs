//! Saved chats: nothing acknowledged is lost, and nothing damaged is overwritten.

use crate::support::*;
use retake::{Chat, Event, Home, KvType, Message};
use rusqlite::{Connection, OpenFlags};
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
    assert_eq!(cli.json(&["verify", "-s", "old"], "").last().unwrap()["passed"], true);
    cli.fails(&["sessions", "rm", "olf"], "", 1, &["did you mean `old`"]);
    assert_eq!(cli.json(&["sessions", "list"], "").len(), 1);
    assert!(!cli.kv_files().is_empty());
    cli.ok(&["sessions", "rm", "old"], "");
    assert!(cli.json(&["sessions", "list"], "").is_empty());
    assert!(cli.kv_files().is_empty());
}

/// Walks the history of the fixture's chat, and uses its named prefix.
fn assert_opens_whole(cli: &Cli, version: u32) {
    let file = |ending: &str| fixture(&format!("store/version-{version}.{ending}"));
    std::fs::create_dir_all(cli.path("home")).unwrap();
    cli.write(STORE, std::fs::read(file("sqlite")).unwrap());
    let script = std::fs::read_to_string(file("script")).unwrap();
    let records = cli.ok(&["chat", "-s", "kept", "-m", &model("llama"), "--json"], &script).records();
    let histories: Vec<_> = records.into_iter().filter(|record| record["type"] != "ok").collect();
    assert_eq!(json!(histories), read_json(&file("json")));

    assert_eq!(cli.json(&["cache", "list"], "")[0]["text"], "You are terse.");
    let reply_under = |flag, value| logits_hash(&cli.json(&["run", "hi", "-m", &model("llama"), flag, value], "")[0]);
    assert_eq!(reply_under("--prefix", "terse"), reply_under("--system", "You are terse."));
}

#[test]
fn a_store_of_version_1_opens_whole() {
    assert_opens_whole(&Cli::new("llama"), 1);
}

/// Its last `/forget` was killed just after the commit.
#[test]
fn a_store_of_version_2_opens_whole_and_its_purge_is_finished() {
    let purges = |path: &str| -> i64 {
        let store = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
        store.query_row("SELECT count(*) FROM purges", [], |row| row.get(0)).unwrap()
    };
    assert_eq!(purges(&fixture("store/version-2.sqlite")), 1);
    let cli = Cli::new("llama");
    assert_opens_whole(&cli, 2);
    assert_eq!(purges(cli.path(STORE).to_str().unwrap()), 0);
}

#[test]
fn a_store_of_version_3_opens_whole_with_its_kv_types() {
    let cli = Cli::new("llama");
    assert_opens_whole(&cli, 3);
    let home = Home::at(cli.path("home"));
    assert_eq!(home.chats().unwrap().get("kept").unwrap().model.unwrap().kv_type, KvType::Q8_0);
    assert_eq!(home.prefix("tight").unwrap().model.unwrap().kv_type, KvType::Q8_0);
}

#[test]
fn a_store_of_version_4_opens_whole_with_its_chats_device() {
    let cli = Cli::new("llama");
    assert_opens_whole(&cli, 4);
    assert_contains(&cli.ok(&["chat", "-s", "kept"], "").err, "began on candle-cpu and is now on cpu");
}

#[test]
fn a_store_of_version_5_opens_whole_with_its_calls_and_results() {
    assert_opens_whole(&Cli::new("llama"), 5);
}

#[test]
fn a_store_of_version_6_opens_whole_with_its_files_takes_and_origins() {
    assert_opens_whole(&Cli::new("llama"), 6);
}

#[test]
fn a_released_chat_takes_calls_and_results_after_its_migration() {
    let cli = Cli::new("llama");
    std::fs::create_dir_all(cli.path("home")).unwrap();
    cli.write(STORE, std::fs::read(fixture("store/version-1.sqlite")).unwrap());
    let before = cli.exported("kept");
    let script = "/set max-tokens 80\n/set stop none\n/set tools [{\"name\": \"now\"}]\n\
                  /set tool-choice now\nwhen?\n/result noon\n";
    cli.ok(&["chat", "-s", "kept", "-m", &model("llama"), "--ctx", "2048"], script);
    let after = cli.exported("kept");
    assert_eq!(after[..before.len()], before);
    assert_eq!(after[before.len() + 2]["content"], "noon");
}

#[test]
fn a_chat_from_before_devices_were_noted_began_on_the_cpu() {
    if !has_gpu() {
        return;
    }
    let cli = Cli::new("llama");
    std::fs::create_dir_all(cli.path("home")).unwrap();
    cli.write(STORE, std::fs::read(fixture("store/version-1.sqlite")).unwrap());
    let ran = cli.ok(&["chat", "-s", "kept", "-m", &model("llama"), "--device", "gpu"], "");
    assert_contains(&ran.err, "began on cpu and is now on gpu");
}

#[test]
fn chats_and_prefixes_remember_their_kv_type_until_another_is_given() {
    let cli = Cli::new("llama");
    let chat = |flags: &[&str]| {
        let arguments = [&["chat", "-s", "a", "--no-background"], flags].concat();
        logits_hash(&cli.json(&arguments, "hello\n/undo\n")[0])
    };
    let in_codes = chat(&["--kv-type", "q8_0"]);
    assert_eq!(chat(&[]), in_codes);
    assert_ne!(chat(&["--kv-type", "f16"]), in_codes);
    assert_ne!(chat(&[]), in_codes);

    cli.ok(&["cache", "add", "terse", "--system", "You are terse.", "--kv-type", "q8_0"], "");
    let reply = |flags: &[&str]| logits_hash(&cli.json(&[&["run", "hi"], flags].concat(), "")[0]);
    assert_eq!(reply(&["--prefix", "terse"]), reply(&["--system", "You are terse.", "--kv-type", "q8_0"]));
}

#[test]
fn two_processes_on_one_chat_lose_no_turn_and_save_each_reply_after_what_it_saw() {
    let cli = &Cli::new("llama");
    let questions = |speaker: &str| -> Vec<String> { (0..25).map(|turn| format!("{speaker} {turn}")).collect() };
    let flags = ["chat", "-s", "shared", "--date", "2025-01-15"];
    let converse = |speaker| cli.json(&flags, &(questions(speaker).join("\n") + "\n"));
    let records = std::thread::scope(|scope| {
        let left = scope.spawn(|| converse("left"));
        [converse("right"), left.join().unwrap()].concat()
    });

    let history = Home::at(cli.path("home")).chats().unwrap().read("shared").unwrap();
    let versions: Vec<Vec<Message>> = history.versions().map(|version| version.transcript.messages()).collect();
    let cold = open(&model("llama"), make_cold);
    let mut settings = seeded(1, 8);
    settings.sampling = cold.settings().sampling;
    for (question, record) in [questions("right"), questions("left")].concat().iter().zip(&records) {
        let saved = versions
            .iter()
            .find_map(|messages| Some(&messages[..=messages.iter().position(|message| message.content == *question)?]));
        let in_view = &saved.expect(question)[2 * number(record, "dropped_turns") as usize..];
        assert_eq!(cold.reply(in_view, &settings, go_on).unwrap().logits_hash, logits_hash(record), "{question}");
    }
}

#[test]
fn a_reply_that_another_turn_overtakes_goes_on_a_branch() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = open(&model("llama"), |options| options.home = Some(Home::at(folder.path())));
    let [mut slow, mut quick] = [(); 2].map(|()| Chat::open(&runtime, "a").unwrap());
    slow.set_settings(seeded(1, 4)).unwrap();
    let mut overtaking = Some("quick");
    let meanwhile = |event: Event| {
        if let Some(question) = overtaking.take() {
            quick.send(question, go_on).unwrap();
        }
        go_on(event)
    };
    slow.send("slow", meanwhile).unwrap();
    assert_eq!(slow.last_turn().unwrap().moved_to.as_deref(), Some("take-1"));
    for (branch, question) in [("main", "quick"), ("take-1", "slow")] {
        let turns = slow.history().version(branch).unwrap().transcript.turns;
        assert_eq!(turns.iter().map(|turn| turn.question.unwrap()).collect::<Vec<_>>(), [question]);
    }
}

#[test]
fn a_replay_names_the_branch_that_has_a_turn_made_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = open(&model("llama"), |options| options.home = Some(Home::at(folder.path())));
    let [mut slow, mut quick] = [(); 2].map(|()| Chat::open(&runtime, "a").unwrap());
    slow.set_settings(seeded(1, 4)).unwrap();
    slow.send("first", go_on).unwrap();
    let meanwhile = |event: Event| {
        if matches!(event, Event::Turn(_)) {
            quick.send("quick", go_on).unwrap();
        }
        go_on(event)
    };
    slow.replay(1, meanwhile).unwrap();
    let branch = slow.last_turn().unwrap().replaced_on.as_ref().unwrap();
    assert_eq!(slow.history().version(branch).unwrap().transcript.turns[1].question, Some("quick"));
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
