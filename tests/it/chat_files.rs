//! Chats out to files and back, and other programs' files in.

use crate::support::*;
use serde_json::{Value, json};
use std::io::Write;

const SCRIPT: &str = "/read notes.txt\nfirst\nsecond\n/takes 2\n/mark here\n/continue\n/fork side\n/erase 1\nthird\n\
                      /edit 2 third again\n/set max-tokens 80\n/set tools [{\"name\": \"now\"}]\n/set tool-choice now\n\
                      when?\n/result noon\n";

/// The file of a chat `a` that has some of everything.
fn exported(cli: &Cli) -> String {
    cli.write("notes.txt", "noted");
    let records = cli.json(&["chat", "-s", "a", "--system", "Be brief.", "--ctx", "2048"], SCRIPT);
    assert!(records.iter().all(|record| record["type"] != "error"), "{records:?}");
    cli.ok(&["sessions", "export", "a", "--format", "retake"], "").out
}

fn texts(cli: &Cli, name: &str, branch: &str) -> Vec<String> {
    let record = cli.ok(&["sessions", "export", name, "--branch", branch], "").records().remove(0);
    record["messages"].as_array().unwrap().iter().map(|message| string(message, "content").into()).collect()
}

/// What `verify` finds of each reply that it makes again.
fn findings(ran: &Ran) -> Vec<String> {
    let records = ran.records();
    let names = records.iter().filter_map(|record| record["stage"].as_str());
    names.filter_map(|name| Some(name.split_once(" again: ")?.1.into())).collect()
}

#[test]
fn a_whole_chat_moves_to_another_home_where_each_reply_is_made_again() {
    let [here, there] = [(); 2].map(|()| Cli::new("llama"));
    let file = exported(&here);
    there.ok(&["sessions", "import", "-"], &file);
    let looks = "/tree\n/history\n/set\n/switch main\n/takes\n/edit 1 other\n/history\n";
    let seen = |cli: &Cli| {
        let mut records = cli.ok(&["chat", "-s", "a", "--json", "--no-cache"], looks).records();
        records.retain(|record| record["approximate"].is_null());
        records
    };
    there.copy_model("llama", "elsewhere");
    assert_eq!(findings(&there.ok(&["verify", "-s", "a", "-m", "elsewhere", "--json"], "")), ["the same"; 8]);
    assert_eq!(seen(&there), seen(&here));
}

#[test]
fn a_changed_reply_seed_or_context_is_found_out() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a"], "hello\n");
    let file = cli.ok(&["sessions", "export", "a", "--format", "retake"], "").records().remove(0);
    let changes = [
        ("/answer/0/content", json!("forged"), "it differs"),
        ("/origin/settings/seed", json!(2), "it differs"),
        ("/question", json!("goodbye"), "it differs"),
        ("/logits_hash", json!("00"), "the same text from other logits"),
    ];
    for (place, value, finding) in changes {
        let mut changed = file.clone();
        *changed["turns"][0].pointer_mut(place).unwrap() = value;
        cli.ok(&["sessions", "import", "-", "b", "--force"], &changed.to_string());
        let ran = cli.run(&["verify", "-s", "b", "--json"], "");
        assert_eq!((ran.code, findings(&ran)), (1, vec![finding.to_owned()]), "{place}");
    }
}

#[test]
fn erased_text_in_a_file_is_warned_of_and_forgotten_text_is_not_in_it() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a"], "xylophone\nsecond\n/erase 1\n");
    let export = || cli.ok(&["sessions", "export", "a", "--format", "retake"], "");
    assert_contains(&export().out, "xylophone");
    assert_contains(&export().err, "/forget --hidden");
    cli.json(&["chat", "-s", "a"], "/forget --hidden\n");
    assert!(!export().out.contains("xylophone"));
    assert!(!export().out.contains("logits_hash"));
    assert_eq!(export().err, "");
    assert_eq!(findings(&cli.ok(&["verify", "-s", "a", "--json"], "")), ["it saw what is forgotten"]);
}

#[test]
fn a_file_of_version_1_opens_whole_and_its_replies_are_the_same() {
    let cli = Cli::new("llama");
    cli.ok(&["sessions", "import", &fixture("chats/version-1.retake"), "a"], "");
    let again = cli.ok(&["sessions", "export", "a", "--format", "retake"], "").records().remove(0);
    let file = read_json(&fixture("chats/version-1.retake"));
    for field in ["settings", "current", "branches", "marks", "nodes", "turns"] {
        assert_eq!(again[field], file[field], "{field}");
    }
    let findings = findings(&cli.ok(&["verify", "-s", "a", "-m", &model("llama"), "--json"], ""));
    // A later release may have another fingerprint, and then compares only the text.
    assert_eq!(findings.iter().filter(|finding| finding.starts_with("the same")).count(), 8, "{findings:?}");
}

#[test]
fn a_damaged_or_newer_file_is_refused_by_its_fault() {
    let cli = Cli::new("llama");
    let file = read_json(&fixture("chats/version-1.retake"));
    let faults = [
        ("/version", json!(2), "newer release"),
        ("/nodes/1/parent", json!(1), "after its parent"),
        ("/nodes/1/turn", json!(99), "missing"),
        ("/branches/main", json!(99), "missing node"),
        ("/current", json!("gone"), "current branch"),
        ("/turns/0/attached_bytes", json!(999), "attached_bytes"),
        ("/turns/0/made_at", json!(0), "made at"),
        ("/turns/0/answer/0/role", json!("user"), "an answer"),
        ("/turns/0/origin", json!({}), "origin"),
        ("/settings/max_tokens", json!("many"), "settings"),
    ];
    for (place, value, words) in faults {
        let mut damaged = file.clone();
        *damaged.pointer_mut(place).unwrap() = value;
        cli.fails(&["sessions", "import", "-", "a"], &damaged.to_string(), 1, &[words]);
    }
    assert!(cli.json(&["sessions", "list"], "").is_empty());
}

#[test]
fn save_writes_the_form_that_the_name_asks_for_and_replaces_nothing_unasked() {
    let cli = Cli::new("llama");
    cli.write("old.md", "precious");
    let script = "hello\n/save old.md\n/save no/a.md\n/save my chat.md\n/save a.json\n/save a.retake\n/copy\n";
    let records = cli.json(&["chat", "--ephemeral"], script);
    assert_contains(string(&records[1], "message"), "--force");
    assert_contains(string(&records[2], "message"), "no folder");
    assert_eq!(records[6], json!({ "type": "ok", "text": records[0]["text"], "copied": false }));
    let read = |name: &str| std::fs::read_to_string(cli.path(name)).unwrap();
    assert_eq!(read("old.md"), "precious");
    assert_contains(&read("my chat.md"), "## User\n\nhello");
    cli.ok(&["sessions", "import", "a.json", "messages"], "");
    cli.ok(&["sessions", "import", "a.retake"], "");
    assert_eq!(cli.exported("a"), cli.exported("messages"));
    cli.json(&["chat", "-s", "a"], "/save old.md --force\n");
    assert_contains(&read("old.md"), "hello");
}

#[test]
fn the_web_uis_current_path_is_the_main_branch_and_the_rest_are_takes() {
    for file in ["webui-tree.json", "webui-tree.jsonl"] {
        let cli = Cli::new("llama");
        cli.ok(&["sessions", "import", &fixture(&format!("chats/{file}")), "a"], "");
        assert_eq!(texts(&cli, "a", "main"), ["Name a tree.", "An oak.", "How tall is it?", "About 30 m."]);
        assert_eq!(texts(&cli, "a", "take-1"), ["Name a tree.", "DISCARDED: a daisy."]);
        assert_eq!(texts(&cli, "a", "take-2")[2..], ["DISCARDED: How tal?", "DISCARDED: Pardon?"]);
        assert_eq!(cli.json(&["chat", "-s", "a"], "go on\n")[0]["type"], "reply");
    }
}

#[test]
fn the_web_uis_files_reasoning_and_calls_are_kept_and_its_images_counted() {
    let calls = json!([{ "id": "c", "type": "function", "function": { "name": "now", "arguments": "{}" } }]);
    let extra = json!([{ "type": "TEXT", "content": "noted" }, { "type": "imageFile" }, { "type": "IMAGE" }]);
    let messages = json!([
        { "id": "1", "parent": null, "role": "user", "content": "When?", "extra": extra },
        { "id": "2", "parent": "1", "role": "assistant", "content": "", "toolCalls": calls.to_string() },
        { "id": "3", "parent": "2", "role": "tool", "content": "noon", "toolCallId": "c" },
        { "id": "4", "parent": "3", "role": "assistant", "content": "Noon.", "reasoningContent": "Easy.", "toolCalls": "" },
    ]);
    let cli = Cli::new("llama");
    let file = json!({ "conv": { "name": "Time", "currNode": "4" }, "messages": messages });
    let records = cli.ok(&["sessions", "import", "-", "--json"], &file.to_string()).records();
    assert_eq!(records, [json!({ "type": "ok", "name": "Time", "skipped": { "image": 2 } })]);
    assert_eq!(texts(&cli, "Time", "main"), ["noted\n\nWhen?", "", "noon", "Noon."]);
    assert_eq!(cli.exported("Time")[1]["tool_calls"], calls);
    assert_eq!(cli.exported("Time")[3]["reasoning_content"], "Easy.");
    cli.json(&["chat", "-s", "Time"], "/edit 1 Why?\n");
    assert_eq!(cli.exported("Time")[0]["content"], "noted\n\nWhy?");
}

fn chatgpt_conversation() -> Value {
    let node = |parent: &str, role: &str, content: Value| json!({ "parent": parent, "message": { "author": { "role": role }, "content": content } });
    let text = |text: &str| json!({ "content_type": "text", "parts": [text] });
    let image = json!({ "content_type": "multimodal_text", "parts": [{ "content_type": "image_asset_pointer" }] });
    let mut call = node("thought", "assistant", json!({ "content_type": "code", "text": "search()" }));
    call["message"]["recipient"] = "web".into();
    let mapping = json!({
        "root": { "parent": null, "message": null },
        "system": node("root", "system", text("")),
        "photo": node("system", "user", image),
        "thought": node("photo", "assistant", json!({ "content_type": "thoughts", "thoughts": [{ "content": "Hm." }] })),
        "call": call,
        "result": node("call", "tool", text("a page")),
        "answer": node("result", "assistant", text("An oak.\u{e200}cite\u{e202}turn0search0\u{e201}")),
        "retried": node("photo", "assistant", text("An elm.")),
    });
    json!({ "title": "A\ttree", "current_node": "answer", "mapping": mapping })
}

#[test]
fn chatgpts_zip_gives_a_chat_for_each_conversation_and_tells_what_is_left_out() {
    let cli = Cli::new("llama");
    let circle = json!({ "title": "Circle", "current_node": "a", "mapping": { "a": { "parent": "a" } } });
    let plain = read_json(&fixture("chats/chatgpt-export.json"))[0].take();
    let mut zip = zip::ZipWriter::new(std::fs::File::create(cli.path("export.zip")).unwrap());
    for (name, content) in [
        ("user.json", json!({})),
        ("conversations-000.json", json!([chatgpt_conversation(), circle])),
        ("conversations-001.json", json!([plain, plain])),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.to_string().as_bytes()).unwrap();
    }
    zip.finish().unwrap();

    let ran = cli.run(&["sessions", "import", "export.zip"], "");
    assert_eq!(ran.code, 1);
    assert_contains(&ran.out, "imported 3 chats");
    assert_contains(&ran.err, "in conversation 2 (Circle), its messages are each other's parents");
    assert_contains(&ran.err, "skipped 1 citation, 1 image, 1 tool call, 1 tool result");
    assert_eq!(texts(&cli, "A tree", "main"), ["[image]", "An oak."]);
    assert_eq!(cli.exported("A tree")[1]["reasoning_content"], "Hm.");
    assert_eq!(texts(&cli, "A tree", "take-1"), ["[image]", "An elm."]);
    assert_eq!(texts(&cli, "Trees (2)", "main"), ["Name a tree.", "An oak."]);

    assert_contains(&cli.run(&["sessions", "import", "export.zip"], "").out, "imported 0 chats");
    cli.run(&["sessions", "import", "export.zip", "again"], "");
    assert_eq!(cli.exported("again Trees"), cli.exported("Trees"));
}

#[test]
fn sharegpt_is_read_as_lines_or_as_a_list() {
    let cli = Cli::new("llama");
    cli.ok(&["sessions", "import", &fixture("chats/sharegpt.jsonl")], "");
    assert_eq!(texts(&cli, "sharegpt", "main"), ["Name a tree.", "An oak.", "How tall is it?"]);
    let turn = json!([{ "from": "human", "value": "hi" }, { "from": "gpt", "value": "hello" }]);
    let list = json!([{ "id": 7, "conversations": turn, "system": "s" }, { "conversations": turn, "image": "a.png" }]);
    cli.write("set.json", list.to_string());
    let records = cli.ok(&["sessions", "import", "set.json", "--json"], "").records();
    assert_eq!(records[1], json!({ "type": "ok", "name": "set", "skipped": { "image": 1 } }));
    assert_eq!(texts(&cli, "7", "main"), ["s", "hi", "hello"]);
}

#[test]
fn a_later_export_adds_its_new_conversations_and_all_keep_their_dates() {
    let cli = Cli::new("llama");
    let conversation = |day: u64| {
        let mut whole = read_json(&fixture("chats/chatgpt-export.json"))[0].take();
        whole["mapping"]["b"]["message"]["content"]["parts"][0] = format!("day {day}").into();
        whole["create_time"] = (day * 86_400).into();
        whole["update_time"] = (day * 86_400).into();
        whole
    };
    cli.ok(&["sessions", "import", "-"], &json!([conversation(2), conversation(1)]).to_string());
    let ran = cli.run(&["sessions", "import", "-"], &json!([3, 2, 1].map(conversation)).to_string());
    assert_contains(&ran.err, "2 names are in use (Trees, Trees (2))");
    assert_eq!(texts(&cli, "Trees (3)", "main")[1], "day 3");
    let latest = &cli.json(&["sessions", "list"], "")[0];
    assert_eq!([&latest["name"], &latest["updated"]], ["Trees (3)", "1970-01-04T00:00:00Z"]);
}

#[test]
fn flags_replace_only_what_they_name_of_an_imported_chat() {
    let cli = Cli::new("llama");
    let twice = json!(["system", "user", "system"].map(|role| json!({ "role": role, "content": "old" })));
    cli.ok(&["sessions", "import", "-", "a", "--system", "new"], &twice.to_string());
    assert_eq!(texts(&cli, "a", "main"), ["new", "old"]);
    cli.ok(&["sessions", "import", &fixture("chats/version-1.retake"), "b", "-m", "moved", "--top-k", "3"], "");
    let file = cli.ok(&["sessions", "export", "b", "--format", "retake"], "").records().remove(0);
    assert_eq!(file["model"], json!({ "name": "moved", "quant": "q8_0", "kv_type": "f16", "context": 2048 }));
    assert_eq!([&file["settings"]["sampling"]["top_k"], &file["settings"]["max_tokens"]], [3, 80]);
}
