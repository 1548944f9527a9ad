//! A server with several models.

use crate::serve::{CHAT, Client, Response, Server, request};
use crate::support::*;
use retake::serve::{Access, Config, Listener};
use retake::{Host, Options, Preset, Runtime, models};
use serde_json::{Value, json};

fn answering(client: &Client, name: &str) -> Value {
    client.call(CHAT, "", &request("hi", json!({ "model": name }))).json()
}

fn loaded(client: &Client) -> Vec<String> {
    let running = client.call("GET /api/ps", "", "").json();
    running["models"].as_array().unwrap().iter().map(|model| string(model, "name").into()).collect()
}

/// Puts a tiny model where the hub's tools would have.
fn download(cli: &Cli, family: &str, repository: &str) {
    let root = format!("hub/models--{}", repository.replace('/', "--"));
    std::fs::create_dir_all(cli.path(&format!("{root}/snapshots"))).unwrap();
    std::fs::create_dir_all(cli.path(&format!("{root}/refs"))).unwrap();
    cli.copy_model(family, &format!("{root}/snapshots/abc"));
    cli.write(&format!("{root}/refs/main"), "abc");
}

#[test]
fn a_request_names_a_given_or_downloaded_model_and_any_other_name_gets_the_default() {
    let mut cli = Cli::new("llama");
    cli.variables.push(("HF_HUB_CACHE", cli.path("hub").display().to_string()));
    cli.variables.push(("HF_HUB_OFFLINE", "1".into()));
    download(&cli, "qwen3", "some/tiny");
    download(&cli, "qwen3", "some/embedder");
    cli.write("hub/models--some--embedder/snapshots/abc/config.json", r#"{"model_type": "bert"}"#);
    cli.copy_model("gemma4_text", "nearby");
    let given = ["-m", &model("llama"), "-m", &model("mistral")];
    let server = Server::start(&cli, &given);
    let client = &server.client;
    let listed = client.call("GET /v1/models", "", "").json();
    let names: Vec<&str> = listed["data"].as_array().unwrap().iter().map(|model| string(model, "id")).collect();
    assert_eq!(names, ["llama", "mistral", "some/tiny"]);
    assert_contains(
        &client.post("/api/show", &json!({ "model": "some/tiny" }))["capabilities"].to_string(),
        "thinking",
    );
    for name in ["mistral", "typo"] {
        assert_eq!(client.post("/api/chat", &json!({ "model": name, "keep_alive": "0s" }))["done_reason"], "unload");
    }
    assert_eq!(loaded(client), ["llama"]);

    for (name, family) in [("MISTRAL:latest", "mistral"), ("hf.co/some/tiny", "qwen3")] {
        let alone = cli.ok(&["run", "hi", "-m", &model(family), "--json", "--seed", "1", "--max-tokens", "8"], "");
        assert_eq!(logits_hash(&answering(client, name)["choices"][0]), logits_hash(&alone.records()[0]));
    }
    for unknown in ["gpt-4o", "nearby", "./nearby", &model("phi3"), "some/other", "smollm2-135m", "some/embedder"] {
        assert_eq!(answering(client, unknown)["model"], "llama", "{unknown}");
    }
    assert_eq!(loaded(client), ["mistral", "some/tiny", "llama"]);

    let generated = client.metric("generated_tokens_total");
    assert_eq!(client.post("/api/generate", &json!({ "keep_alive": 0 }))["done_reason"], "unload");
    client.wait_for("models_loaded", 2.0);
    client.wait_for("generated_tokens_total", generated);
    assert_eq!(answering(client, "")["model"], "llama");

    let only = Server::start(&cli, &["--only-given-models"]);
    assert_eq!(answering(&only.client, "some/tiny")["model"], "llama");
    cli.fails(&["serve", "--port", "0", "-m", &model("llama"), "-m", "./absent"], "", 1, &["./absent"]);
    cli.fails(&[&["run", "hi"], &given[..]].concat(), "", 2, &["several models"]);
}

/// Three copies of one model, on a host whose memory is this many times its weights.
fn serve_three(cli: &Cli, room: f64) -> Client {
    let paths = ["a", "b", "c"].map(|name| {
        cli.copy_model("llama", name);
        cli.path(name).display().to_string()
    });
    let mut options = Options::new(&paths[0]);
    options.threads = Some(1);
    let host = Host::new((models::describe(&options).unwrap().weight_bytes as f64 * room) as u64).unwrap();
    let runtime = Runtime::open_on(&host, options).unwrap();
    let listener = Listener::bind("127.0.0.1", 0, &Access::default()).unwrap();
    let client = Client { address: listener.address().to_string() };
    let mut config = Config::new(Preset::new(seeded(1, 8)));
    config.models = paths[1..].into();
    std::thread::spawn(move || {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        tokio.block_on(listener.serve_owned(runtime, config, async || std::future::pending().await))
    });
    client
}

#[test]
fn the_model_that_was_used_longest_ago_makes_way() {
    let cli = Cli::new("llama");
    let client = serve_three(&cli, 3.5);
    for name in ["b", "a", "c"] {
        assert_eq!(answering(&client, name)["model"], name);
    }
    assert_eq!(loaded(&client), ["a", "c"]);
    answering(&client, "b");
    assert_eq!(loaded(&client), ["c", "b"]);
}

#[test]
fn a_model_makes_way_only_once_its_replies_have_ended() {
    let cli = Cli::new("llama");
    let client = serve_three(&cli, 1.95);
    // So much that it pauses until it is read.
    let many = json!({ "model": "a", "stream": true, "n": 64, "logprobs": true, "top_logprobs": 20 });
    let unread = client.send(CHAT, "", &request("hi", many));
    wait_until("it has begun", || client.metric("generated_tokens_total") > 0.0);
    let waiting = client.send(CHAT, "", &request("hi", json!({ "model": "b" })));
    client.wait_for("models_loaded", 0.0);
    assert_eq!(Response::read(unread).body.matches("logits_hash").count(), 64);
    assert_eq!(Response::read(waiting).json()["model"], "b");
    assert_eq!(loaded(&client), ["b"]);
}

#[test]
fn a_busy_model_that_is_to_be_unloaded_holds_nobody_up() {
    let cli = Cli::new("llama");
    let client = serve_three(&cli, 9.0);
    let many = json!({ "stream": true, "n": 64, "logprobs": true, "top_logprobs": 20 });
    let unread = client.send(CHAT, "", &request("hi", many));
    wait_until("it has begun", || client.metric("generated_tokens_total") > 0.0);
    client.post("/api/generate", &json!({ "keep_alive": 0 }));
    for name in ["b", "a"] {
        assert_eq!(answering(&client, name)["model"], name);
    }
    assert_eq!(Response::read(unread).body.matches("logits_hash").count(), 64);
    wait_until("it is unloaded", || loaded(&client) == ["b"]);
}
