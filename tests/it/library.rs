//! What the command does, done through the library: saved chats, prefixes, prompt files, the server and verify.

use crate::support::*;
use retake::batch::{Batch, Destination, Existing, Progress, PromptFile, Reading};
use retake::verify::{Plan, Verdict};
use retake::{Chat, ErrorKind, Home, IfTaken, Import, Message, Prefix, Preset, Prompt, Role, Runtime, Setting};
use retake::{serve, wire};
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::ControlFlow;

fn home_of(cli: &Cli) -> Home {
    Home::at(cli.path("home"))
}

fn runtime_of(cli: &Cli) -> Runtime {
    open(&model("llama"), |options| options.home = Some(home_of(cli)))
}

fn questions(messages: &[Message]) -> Vec<&str> {
    messages.iter().filter(|message| message.role == Role::User).map(|message| message.content.as_str()).collect()
}

#[test]
fn any_branch_of_a_saved_chat_is_read_with_no_model() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "trip"], "one\n/mark early\ntwo\n/fork side\n/edit 2 other\n");
    let chats = home_of(&cli).chats().unwrap();
    let [listed] = &chats.list().unwrap()[..] else { panic!("there is one chat") };
    assert_eq!(listed.name, "trip");
    assert_eq!(listed.model.as_ref().unwrap().short_name(), "llama");

    let history = chats.read("trip").unwrap();
    assert_eq!(history.branch(), "side");
    assert_eq!(history.branches().collect::<Vec<_>>(), ["main", "side"]);
    assert_eq!(history.marks().collect::<Vec<_>>(), ["early"]);
    for (name, asked) in [("main", &["one", "two"][..]), ("side", &["one", "other"]), ("early", &["one"])] {
        assert_eq!(questions(&history.version(name).unwrap().transcript.messages()), asked);
    }
    assert_eq!(history.version("mian").unwrap_err().hint().unwrap(), "did you mean `main`?");
}

#[test]
fn a_chat_is_renamed_while_it_is_open_but_never_over_another() {
    let cli = Cli::new("llama");
    let runtime = runtime_of(&cli);
    let mut chat = Chat::open(&runtime, "first").unwrap();
    chat.set_settings(seeded(1, 4)).unwrap();
    Chat::open(&runtime, "taken").unwrap();
    let chats = home_of(&cli).chats().unwrap();
    for refused in ["taken", "", "a\nb"] {
        assert_eq!(refusal(chats.rename("first", refused)), ErrorKind::Request);
    }
    chats.rename("first", "second").unwrap();
    chat.send("Hello", go_on).unwrap();
    assert_eq!(chats.find("first").unwrap(), None);
    assert_eq!(chats.read("second").unwrap().transcript().messages(), chat.messages());
}

#[test]
fn an_exported_chat_is_imported_goes_on_alike_and_is_removed_with_its_files() {
    let cli = Cli::new("llama");
    let runtime = runtime_of(&cli);
    let chats = home_of(&cli).chats().unwrap();
    let mut original = Chat::new(&open(&model("llama"), |_| {})).unwrap();
    original.set_settings(seeded(1, 4)).unwrap();
    original.send("Hello", go_on).unwrap();

    let messages = wire::import_json("the export", &wire::export_json(&original.messages())).unwrap();
    let mut how = Import::default();
    how.name = Some("copy".into());
    how.settings = seeded(1, 4);
    chats.import(&[user("to be replaced")], &how).unwrap();
    assert_eq!(refusal(chats.import(&messages, &how)), ErrorKind::Request);
    how.if_taken = IfTaken::Replace;
    chats.import(&messages, &how).unwrap();

    let reply = Chat::open(&runtime, "copy").unwrap().send("More", go_on).unwrap();
    assert_eq!(bits(&reply), bits(&original.send("More", go_on).unwrap()));
    runtime.flush();
    assert!(home_of(&cli).cache_usage().unwrap().kv_files > 0);
    chats.remove("copy").unwrap();
    assert_eq!(chats.list().unwrap(), []);
    assert_eq!(home_of(&cli).cache_usage().unwrap().kv_files, 0);
}

#[test]
fn a_named_prefix_serves_another_runtime_and_the_command_from_disk() {
    let cli = Cli::new("llama");
    let home = home_of(&cli);
    let prefix = Prefix::new("rules", "Be brief. ".repeat(20));
    let tokens = runtime_of(&cli).add_prefix(&prefix, &seeded(1, 4), IfTaken::Refuse, go_on).unwrap();
    assert_eq!(home.prefixes().unwrap().iter().map(|saved| &saved.text).collect::<Vec<_>>(), [&prefix.text]);

    let runtime = runtime_of(&cli);
    let preset = runtime.use_prefix(&home.prefix("rules").unwrap(), seeded(1, 8)).unwrap();
    let reply = runtime.submit(preset.request(Prompt::question("Hello"))).unwrap().wait().unwrap();
    assert_eq!(reply.disk_tokens, tokens);
    let chat = Chat::open_in(&runtime, &retake::Chats::in_memory().unwrap(), None, &preset).unwrap();
    assert_eq!(chat.settings().priorities, preset.settings.priorities);
    drop(chat);
    assert_eq!(runtime.status().unwrap().stats.disk_tokens, tokens as u64);
    drop(runtime);
    assert_eq!(home.cache_usage().unwrap().stats.disk_tokens, tokens as u64);
    assert_eq!(logits_hash(&cli.json(&["run", "--prefix", "rules", "Hello"], "")[0]), reply.logits_hash);

    assert!(home.remove_prefix("rules").unwrap() > 0);
    assert_eq!(home.prefixes().unwrap(), []);
    let homeless = open(&model("llama"), |_| {}).add_prefix(&prefix, &seeded(1, 4), IfTaken::Refuse, go_on);
    assert_eq!(homeless.unwrap_err().setting(), Some(Setting::Home));
}

#[test]
fn a_prompt_file_gives_the_commands_replies_and_resumes_after_a_stop() {
    let cli = Cli::new("llama");
    cli.write("in.csv", "id,prompt\na,One\nb,Two\nc,\nd,Four\n");
    let of_command = cli.run(&[&["batch", "in.csv"][..], &SHORT].concat(), "").records();
    let file = PromptFile::open(&cli.path("in.csv"), Reading::default()).unwrap();
    let runtime = runtime_of(&cli);
    let output = cli.path("out.jsonl");
    let batch = |existing| Batch::new(&runtime, &file, Preset::new(seeded(1, 8)), Destination::File(&output, existing));

    let stop_after_the_first = |progress: Progress| match progress {
        Progress::Row { row, replies, .. } => {
            assert_eq!(row.id, "a");
            assert_eq!(replies[0].as_ref().unwrap().logits_hash, logits_hash(&of_command[0]));
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    assert_eq!(refusal(batch(Existing::Refuse).unwrap().run(stop_after_the_first)), ErrorKind::Interrupted);
    assert_eq!(refusal(batch(Existing::Refuse)), ErrorKind::Request);
    let resumed = batch(Existing::Resume).unwrap();
    assert_eq!(resumed.rows_done(), 1);
    let totals = resumed.run(|_| ControlFlow::Continue(())).unwrap();
    assert_eq!([totals.rows, totals.failed], [4, 1]);

    let essentials = |record: &Value| ["id", "logits_hash", "message"].map(|field| record[field].clone());
    let written = std::fs::read_to_string(&output).unwrap();
    let written: Vec<_> = written.lines().map(|line| essentials(&serde_json::from_str(line).unwrap())).collect();
    assert_eq!(written, of_command.iter().map(essentials).collect::<Vec<_>>());
}

/// The status and the body of one request.
fn call(address: SocketAddr, line: &str, host: &str, body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    let head = format!("{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

#[test]
fn the_routes_are_mounted_in_an_application_that_keeps_its_own() {
    let runtime = open(&model("llama"), |_| {});
    let guarded = serve::Config::new(Preset::new(seeded(1, 8)));
    let mut open_to_all = guarded.clone();
    open_to_all.access = None;
    let app = axum::Router::new()
        .route("/own", axum::routing::get(async || "ours"))
        .fallback(async || "our fallback")
        .merge(serve::routes(&runtime, guarded).unwrap())
        .nest("/teams/{team}", serve::routes(&runtime, open_to_all).unwrap());
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = tokio.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    tokio.spawn(axum::serve(listener, app).into_future());

    let expected = runtime.reply(&[user("Hello")], &seeded(1, 8), go_on).unwrap().logits_hash;
    let client = move || {
        let body = json!({ "messages": [{ "role": "user", "content": "Hello" }] }).to_string();
        for (route, host) in [("/v1/chat/completions", "localhost"), ("/teams/7/v1/chat/completions", "app.example")] {
            let response: Value =
                serde_json::from_str(&call(address, &format!("POST {route}"), host, &body).1).unwrap();
            assert_eq!(logits_hash(&response["choices"][0]), expected);
        }
        assert_eq!(call(address, "GET /teams/7/v1/models/llama", "localhost", "").0, 200);
        assert_eq!(call(address, "POST /v1/chat/completions", "app.example", &body).0, 403);
        assert_eq!(call(address, "GET /own", "app.example", ""), (200, "ours".into()));
        assert_eq!(call(address, "GET /elsewhere", "app.example", ""), (200, "our fallback".into()));

        let hot = json!({ "prompt": "Hello", "temperature": 101 }).to_string();
        let refused: Value = serde_json::from_str(&call(address, "POST /v1/completions", "localhost", &hot).1).unwrap();
        assert_eq!(refused["error"]["param"], "temperature");
    };
    tokio.block_on(tokio.spawn_blocking(client)).unwrap();
}

#[test]
fn a_verification_passes_and_can_be_stopped() {
    let runtime = open(&model("llama"), make_cold);
    let mut plan = Plan::new(&runtime);
    plan.settings = runtime.settings();
    plan.settings.seed = Some(1);
    let stages = plan.run(&runtime, |_| ControlFlow::Continue(())).unwrap();
    assert_eq!(stages.iter().map(|stage| stage.result).collect::<Vec<_>>(), [Verdict::Pass; 18]);
    assert_eq!(refusal(plan.run(&runtime, |_| ControlFlow::Break(()))), ErrorKind::Interrupted);
}
