//! Among many chats: searching, renaming, starting another, and adding a turn from outside.

use crate::support::*;
use serde_json::{Value, json};

fn places(hits: &[Value]) -> Value {
    hits.iter().map(|hit| json!([hit["chat"], hit["branch"], hit["turn"]])).collect()
}

fn names(cli: &Cli) -> Vec<String> {
    cli.json(&["sessions", "list"], "").iter().map(|chat| string(chat, "name").into()).collect()
}

#[test]
fn a_search_of_many_chats_has_them_in_the_order_of_the_list() {
    let cli = Cli::new("llama");
    let chat = json!({ "messages": [{ "role": "user", "content": "yak" }] }).to_string() + "\n";
    cli.ok(&["sessions", "import", "-"], &chat.repeat(250));
    let names = |arguments: &[&str], key: &str| -> Vec<Value> {
        cli.json(arguments, "").iter().map(|record| record[key].clone()).collect()
    };
    let listed = names(&["sessions", "list"], "name");
    assert_eq!(listed.len(), 250);
    assert_eq!(names(&["sessions", "search", "yak"], "chat"), listed);
}

#[test]
fn a_search_finds_each_turn_once_in_any_case_and_never_what_is_forgotten() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "old", "--system", "Über 100% sure"], "hello\n/fork side\nÜBER  100% (a)\n/switch main\n");
    let records = cli.json(&["chat", "-s", "new"], "über 100%\n/retry\n/mark here\n/search Über 100%\n");
    let all = json!([["new", "main", 1], ["new", "take-1", 1], ["old", "main", 0], ["old", "side", 2]]);
    assert_eq!(places(records[3]["hits"].as_array().unwrap()), all);
    assert_eq!(places(&cli.json(&["sessions", "search", "über", "100%"], "")), all);
    assert_eq!(cli.ok(&["sessions", "search", "% (A)"], "").out.lines().count(), 1);

    cli.json(&["chat", "-s", "new"], "/forget 1\n");
    assert_eq!(places(&cli.json(&["sessions", "search", "über"], "")), json!(all.as_array().unwrap()[2..]));
    assert!(!files_under(&cli.path("home")).iter().any(|file| file_holds(file, "über".as_bytes())));
}

#[test]
fn a_chat_is_renamed_from_inside_and_outside_and_never_over_another() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "other"], "hi\nWhy is the sky blue?\n");
    let records = cli.json(&["chat", "-s", "a"], "hello\n/rename other\n/rename b\n/rename my notes\n/undo\n");
    assert_contains(string(&records[1], "message"), "exists already");
    assert_eq!(names(&cli), ["b", "other"]);
    cli.fails(&["sessions", "rename", "b", "other"], "", 1, &["exists already"]);
    cli.ok(&["sessions", "rename", "b", "c"], "");
    assert_eq!(cli.exported("c")[0]["content"], "hello");
    assert_eq!(cli.json(&["sessions", "list"], "")[1]["about"], "Why is the sky blue?");

    cli.ok(&["sessions", "rename", "other", "a"], "");
    cli.json(&["chat", "-s", "c"], "/undo\n");
    assert_eq!(names(&cli), ["a-1", "a"]);
}

#[test]
fn a_new_chat_keeps_the_settings_and_undo_goes_back() {
    let cli = Cli::new("llama");
    let script = "hello\n/new\n/undo\n/history\n/new b\nhello\n/new a\n/open a\n/history\n";
    let records = cli.json(&["chat", "-s", "a", "--system", "Be brief."], script);
    assert_eq!(logits_hash(&records[5]), logits_hash(&records[0]));
    assert_contains(string(&records[6], "message"), "exists already");
    assert_eq!([&records[3]["messages"], &records[8]["messages"]], [&json!(cli.exported("a")); 2]);
    assert_eq!(names(&cli), ["b", "a"]);
}

#[test]
fn run_adds_the_turn_that_a_chat_would() {
    let cli = Cli::new("llama");
    cli.fails(&["run", "--continue", "hi"], "", 1, &["no chat to continue"]);
    let in_chat = cli.json(&["chat", "--ephemeral"], "one\ntwo\n");
    cli.json(&["run", "-s", "a", "one"], "");
    let second = cli.ok(&["run", "--continue", "two", "--json"], "").records();
    assert_eq!(logits_hash(&second[0]), logits_hash(&in_chat[1]));
    assert_eq!(cli.exported("a").len(), 4);
}

#[test]
fn no_guess_at_a_mistyped_command_takes_text_away() {
    let records = Cli::new("llama").json(&["chat"], "/forgt\n/erse 1\n/clea\n/dorp\n/rewin\n/take\n/browse\n");
    for record in &records[..5] {
        assert_contains(string(record, "message"), "; /help lists them.");
    }
    assert_contains(string(&records[5], "message"), "did you mean /takes?");
    assert_contains(string(&records[6], "message"), "needs a terminal");
}

#[test]
fn help_is_grouped_with_the_common_things_first() {
    let cli = Cli::new("llama");
    let help = cli.ok(&["--help"], "").out;
    assert!(help.contains("Ask a model:\n  chat "), "{help}");
    assert!(!help.contains("Commands:"), "a command is in no group: {help}");
    assert_contains(&cli.run(&["sesions"], "").err, "'sessions'");
    assert!(cli.ok(&["chat", "--ephemeral"], "/help\n").out.starts_with("Take it back\n  /undo"));
}

#[test]
fn a_file_stays_behind_with_its_chat_and_an_ephemeral_one_has_no_others() {
    let cli = Cli::new("llama");
    cli.write("private.txt", "private");
    cli.json(&["chat"], "/read private.txt\n/new b\nhello\n");
    assert_eq!(cli.exported("b")[0]["content"], "hello");
    for record in cli.json(&["chat", "--ephemeral"], "/new\n/open b\n") {
        assert_contains(string(&record, "message"), "ephemeral");
    }
}
