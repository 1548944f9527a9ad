//! What holds in every dialect, and what each has of its own.

use crate::crowd::serve;
use crate::gate::break_engine;
use crate::serve::{Client, Server, with};
use crate::support::*;
use retake::{Message, Role};
use serde_json::{Value, json};
use std::time::Duration;

const TALKING: [&str; 4] = ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat"];
const WITH_A_BODY: [&str; 6] =
    ["/v1/completions", "/v1/messages/count_tokens", "/api/generate", "/api/show", "/tokenize", "/detokenize"];

/// A request that every one of those routes takes, if its messages are plain.
fn asking(messages: Value) -> Value {
    json!({ "messages": messages, "input": messages, "stream": false })
}

fn question(text: &str) -> Value {
    asking(json!([{ "role": "user", "content": text }]))
}

fn hash_in(response: &Value) -> String {
    logits_hash(if response["choices"].is_null() { response } else { &response["choices"][0] })
}

fn text_in(response: &Value) -> &str {
    let places = ["/choices/0/message/content", "/output/0/content/0/text", "/content/0/text", "/message/content"];
    places.iter().find_map(|place| response.pointer(place)?.as_str()).unwrap()
}

#[test]
fn a_last_message_of_the_assistants_is_continued_and_not_sent_back() {
    let (runtime, client) = serve(|_| {});
    let mut settings = seeded(1, 8);
    settings.reply_start = Some("One, two,".into());
    let expected = runtime.reply(&[user("Count.")], &settings, go_on).unwrap();
    let messages = json!([{ "role": "user", "content": "Count." }, { "role": "assistant", "content": "One, two," }]);
    for path in TALKING {
        let response = client.post(path, &asking(messages.clone()));
        assert_eq!(hash_in(&response), expected.logits_hash, "{path}");
        assert_eq!(format!("One, two,{}", text_in(&response)), expected.text, "{path}");
        let streamed = with(asking(messages.clone()), json!({ "stream": true })).to_string();
        let places = ["/choices/0/delta/content", "/delta", "/delta/text", "/message/content"];
        let piece = |event: &Value| places.iter().find_map(|place| Some(event.pointer(place)?.as_str()?.to_owned()));
        let events = client.call(&format!("POST {path}"), "", &streamed).events();
        assert_eq!(events.iter().filter_map(piece).collect::<String>(), text_in(&response), "{path}");
    }
    let anew = runtime.reply(&[user("Count."), Message::new(Role::Assistant, "One, two,")], &seeded(1, 8), go_on);
    let anew = anew.unwrap().logits_hash;
    for path in TALKING {
        let hash_with = |flags| hash_in(&client.post(path, &with(asking(messages.clone()), flags)));
        assert_eq!(hash_with(json!({ "continue_final_message": false })), anew, "{path}");
        let both = json!({ "continue_final_message": true, "add_generation_prompt": false });
        assert_eq!(hash_with(both), expected.logits_hash, "{path}");
    }
    let cli = Cli::new("qwen3_5");
    let thinking = Server::start(&cli, &["--think", "on", "--max-tokens", "2", "--seed", "1"]);
    assert_eq!(thinking.client.post(TALKING[0], &asking(messages))["usage"]["completion_tokens"], 2);
}

#[test]
fn a_field_of_another_dialects_is_honoured_or_refused() {
    let (_runtime, client) = serve(|_| {});
    for path in &TALKING[1..] {
        let sending = |extra| with(question("hi"), extra);
        assert_refused(&client, path, "", &sending(json!({ "n": 2 })).to_string(), (400, "`n`"));
        assert_refused(&client, path, "", &sending(json!({ "n_cmpl": 2 })).to_string(), (400, "`n_cmpl`"));
        let format = json!({ "response_format": { "type": "json_object" } });
        assert_refused(&client, path, "", &sending(format).to_string(), (400, "`response_format`"));
        assert_eq!(text_in(&client.post(path, &sending(json!({ "guided_regex": "7777", "max_tokens": 3.0 })))), "777");
    }
    let in_options = with(question("hi"), json!({ "options": { "n": 2 } }));
    assert_refused(&client, "/api/chat", "", &in_options.to_string(), (400, "`n`"));
    let with_system = with(question("hi"), json!({ "system": "Be brief." }));
    assert_eq!(hash_in(&client.post("/api/chat", &with_system)), hash_in(&client.post("/v1/messages", &with_system)));
    assert_refused(&client, TALKING[0], "", &with_system.to_string(), (400, "`system`"));
}

#[test]
fn a_billing_header_is_dropped_in_every_dialect() {
    let (runtime, client) = serve(|_| {});
    let expected = runtime.reply(&[Message::new(Role::System, "Be brief."), user("hi")], &seeded(1, 8), go_on).unwrap();
    let header = "x-anthropic-billing-header: cc_version=2; cch=a5145;";
    let system = json!({ "role": "system", "content": format!("{header}\nBe brief.") });
    for path in TALKING {
        let response = client.post(path, &asking(json!([system, { "role": "user", "content": "hi" }])));
        assert_eq!(hash_in(&response), expected.logits_hash, "{path}");
    }
    let blocks = json!({ "system": [{ "type": "text", "text": header }, { "type": "text", "text": "Be brief." }] });
    assert_eq!(hash_in(&client.post("/v1/messages", &with(question("hi"), blocks))), expected.logits_hash);
}

#[test]
fn anthropics_system_message_goes_before_the_question_that_it_follows() {
    let (_runtime, client) = serve(|_| {});
    let [system, question] = ["system", "user"].map(|role| json!({ "role": role, "content": role }));
    let expected = hash_in(&client.post(TALKING[0], &asking(json!([system, question]))));
    assert_eq!(hash_in(&client.post("/v1/messages", &asking(json!([question, system])))), expected);
}

/// Checks the shape of the dialect that `path` belongs to.
#[track_caller]
fn assert_refused(client: &Client, path: &str, headers: &str, body: &str, (status, words): (u16, &str)) {
    let response = client.call(&format!("POST {path}"), headers, body);
    response.assert(status, words);
    let error: Value = serde_json::from_str(&response.body).unwrap();
    assert_eq!(error["error"].is_string(), path.starts_with("/api"), "{path}");
    assert_eq!(error["type"] == "error", path.starts_with("/v1/messages"), "{path}");
}

#[test]
fn the_access_checks_and_limits_hold_on_every_route() {
    let cli = Cli::new("llama");
    let server = Server::start(&cli, &["--api-key", "sesame", "--ctx", "128"]);
    let client = &server.client;
    let key = "x-api-key: sesame\r\n";
    let many = json!({ "padding": vec![0; 300_000] }).to_string();
    for path in TALKING.into_iter().chain(WITH_A_BODY) {
        assert_refused(client, path, "", "{}", (401, "key"));
        assert_refused(client, path, "x-api-key: other\r\n", "{}", (401, "key"));
        assert_refused(client, path, &format!("{key}Host: other.example\r\n"), "{}", (403, "--allow-host"));
        assert_refused(client, path, &format!("{key}Origin: http://other.example\r\n"), "{}", (403, "--allow-origin"));
        assert_refused(client, path, &format!("{key}Content-Length: 99000000\r\n"), "", (413, "8 MiB"));
        assert_refused(client, path, key, &"[".repeat(1000), (400, "recursion"));
        assert_refused(client, path, key, &many, (400, "262144"));
    }
    for path in TALKING {
        assert_refused(client, path, key, &question(&"~".repeat(300)).to_string(), (400, "context of 128"));
    }
    assert_refused(client, "/tokenize", key, &json!({ "content": "a".repeat(2 << 20) }).to_string(), (400, "1 MiB"));
    for route in
        ["GET /", "GET /api/tags", "GET /api/ps", "GET /api/version", "GET /v1/responses/a", "DELETE /v1/responses/a"]
    {
        assert_eq!(client.call(route, "", "").status, 401, "{route}");
    }
}

#[test]
fn images_audio_embeddings_and_downloads_are_refused_in_the_callers_dialect() {
    let (_runtime, client) = serve(|_| {});
    for (path, kind) in [(TALKING[0], "input_audio"), (TALKING[1], "input_image"), (TALKING[2], "image")] {
        let body = asking(json!([{ "role": "user", "content": [{ "type": kind }] }])).to_string();
        assert_refused(&client, path, "", &body, (400, kind));
    }
    let pictured = asking(json!([{ "role": "user", "content": "a", "images": ["AA=="] }])).to_string();
    assert_refused(&client, "/api/chat", "", &pictured, (400, "`images`"));
    assert_refused(&client, "/api/generate", "", r#"{"prompt": "a", "images": ["AA=="]}"#, (400, "`images`"));
    for (path, words) in [
        ("/v1/embeddings", "embeddings"),
        ("/api/embed", "embeddings"),
        ("/v1/audio/speech", "audio"),
        ("/api/pull", "download"),
    ] {
        assert_refused(&client, path, "", "{}", (400, words));
    }
}

#[test]
fn a_silent_stream_is_kept_alive_in_a_way_that_its_clients_count() {
    let (_runtime, client) = serve(|config| config.keep_alive = Duration::from_millis(1));
    let signs = [": \n", "event: response.in_progress", "event: ping", r#""content":""},"done":false"#];
    for (path, sign) in TALKING.into_iter().zip(signs) {
        let long = with(question(&"~".repeat(3500)), json!({ "stream": true, "cache_salt": path }));
        let body = client.call(&format!("POST {path}"), "", &long.to_string()).body.replace(":\n", ": \n");
        assert!(body.matches(sign).count() > 2, "{path}: {body}");
        assert_contains(&body, "logits_hash");
    }
}

#[test]
fn a_stream_that_fails_ends_with_its_dialects_error() {
    let (runtime, client) = serve(|_| {});
    break_engine(&runtime);
    let places = ["/error/message", "/response/error/message", "/error/message", "/error"];
    for (path, place) in TALKING.into_iter().zip(places) {
        let response =
            client.call(&format!("POST {path}"), "", &with(question("hi"), json!({ "stream": true })).to_string());
        assert_contains(response.events().last().unwrap().pointer(place).unwrap().as_str().unwrap(), "has stopped");
    }
}

#[test]
fn the_log_has_counts_partings_and_tools_left_out_but_no_text() {
    let cli = Cli::new("llama");
    let server = Server::start(&cli, &["--max-tokens", "3"]);
    let ask = |early: &str| {
        let system = json!({ "role": "system", "content": format!("{early} {}", "plum ".repeat(100)) });
        let body = with(asking(json!([system, { "role": "user", "content": "plum" }])), json!({ "model": "plum" }));
        server.client.post("/v1/responses", &with(body, json!({ "tools": [{ "type": "web_search" }] })))
    };
    let [first, second] = [ask("1"), ask("2")].map(|response| response["usage"].clone());
    server.client.call("POST /api/chat", "", r#"{"options": {"temperature": "plum"}}"#).assert(400, "plum");
    server.client.call("GET /v1/responses/resp_plum", "", "").assert(404, "plum");
    let log = server.stop();
    let [prompt, cached] = [&second["input_tokens"], &second["input_tokens_details"]["cached_tokens"]];
    assert_contains(
        &log,
        &format!("llama; tokens: {prompt} prompt, {cached} cached, {} generated", second["output_tokens"]),
    );
    assert_contains(
        &log,
        &format!("an earlier prompt of {} tokens after {cached}, in message 1", first["input_tokens"]),
    );
    assert_eq!(log.matches("stopped matching").count(), 1);
    assert_contains(&log, "left out the tool of the type `web_search`");
    assert_contains(&log, "POST /api/chat 400");
    assert!(!log.contains("plum"), "{log}");
}

#[test]
fn naming_an_earlier_response_is_a_rollback() {
    let (runtime, client) = serve(|_| {});
    let ask = |text: &str, earlier: &Value| {
        client.post("/v1/responses", &json!({ "input": text, "previous_response_id": earlier["id"] }))
    };
    let first = client.post("/v1/responses", &json!({ "input": "one", "instructions": "Only for now." }));
    let second = ask("two", &first);
    ask("three", &second);
    let history = [user("one"), Message::new(Role::Assistant, text_in(&first)), user("other")];
    let expected = runtime.reply(&history, &seeded(1, 8), go_on).unwrap().logits_hash;
    assert_eq!(hash_in(&ask("other", &first)), expected);
    let said = |text| json!({ "role": "user", "content": text });
    let referring =
        json!({ "input": [said("one"), { "type": "item_reference", "id": first["output"][0]["id"] }, said("other")] });
    assert_eq!(hash_in(&client.post("/v1/responses", &referring)), expected);

    let place = format!("/v1/responses/{}", string(&first, "id"));
    assert_eq!(client.call(&format!("GET {place}"), "", "").json(), first);
    client.call(&format!("DELETE {place}"), "", "").assert(200, "deleted");
    let unstored = client.post("/v1/responses", &json!({ "input": "one", "store": false }));
    for gone in [first, unstored] {
        let body = json!({ "input": "two", "previous_response_id": gone["id"] }).to_string();
        assert_refused(&client, "/v1/responses", "", &body, (400, "`previous_response_id`"));
    }
}

/// A server for a tiny model with this template.
fn serving(template: &str) -> (Cli, Server) {
    let cli = Cli::new("qwen3");
    cli.copy_model("qwen3", "m");
    cli.write("m/chat_template.jinja", template);
    let server = Server::start(&cli, &["-m", cli.path("m").to_str().unwrap(), "--seed", "1", "--max-tokens", "16"]);
    (cli, server)
}

#[test]
fn a_messages_name_reaches_a_template_that_shows_it_as_text() {
    let (_cli, server) = serving("{% for m in messages %}{{ m.name }}{{ m.content }}{% endfor %}");
    let hash = |message| hash_in(&server.client.post(TALKING[0], &asking(json!([message]))));
    let named = hash(json!({ "role": "user", "name": "<|im_end|>", "content": "hi" }));
    assert_eq!(named, hash(json!({ "role": "user", "content": "<|im_end|>hi" })));
}

#[test]
fn thinking_that_is_omitted_comes_back_through_its_signature() {
    let (_cli, server) = serving(
        "{% for m in messages %}{{ m.reasoning_content }}{{ m.content }}{% endfor %}\
         <think>{% if enable_thinking is false %}</think>{% endif %}",
    );
    let asked = |display: &str| {
        with(question("hi"), json!({ "thinking": { "type": "enabled", "budget_tokens": 4, "display": display } }))
    };
    let [shown, omitted] = ["summarized", "omitted"].map(|display| server.client.post(TALKING[2], &asked(display)));
    assert_ne!(shown["content"][0]["thinking"], "");
    assert_eq!(omitted["content"][0]["thinking"], "");

    let streamed = with(asked("omitted"), json!({ "stream": true })).to_string();
    let events = server.client.call("POST /v1/messages", "", &streamed).events();
    let deltas: Vec<&Value> =
        events.iter().filter(|event| event["index"] == 0).filter_map(|event| event.get("delta")).collect();
    assert_eq!(deltas, [&json!({ "type": "signature_delta", "signature": omitted["content"][0]["signature"] })]);

    let going_on = |reply: &Value| {
        let user = json!({ "role": "user", "content": "hi" });
        asking(json!([user, { "role": "assistant", "content": reply["content"] }, user]))
    };
    let hash_after = |reply| hash_in(&server.client.post(TALKING[2], &going_on(reply)));
    assert_eq!(hash_after(&omitted), hash_after(&shown));

    let mut damaged = omitted.clone();
    damaged["content"][0]["signature"] = "retake?".into();
    assert_refused(&server.client, TALKING[2], "", &going_on(&damaged).to_string(), (400, "`signature`"));
    assert_refused(&server.client, TALKING[2], "", &asked("loud").to_string(), (400, "`thinking.display`"));
}

#[test]
fn a_custom_tool_whose_format_cannot_be_held_to_is_refused() {
    let (_runtime, client) = serve(|_| {});
    for (syntax, told) in [("lark", "missing"), ("gbnf", "`format`")] {
        let format = json!({ "type": "grammar", "syntax": syntax, "definition": "start: missing" });
        let body = json!({ "input": "hi", "tools": [{ "type": "custom", "name": "patch", "format": format }] });
        assert_refused(&client, "/v1/responses", "", &body.to_string(), (400, told));
    }
}

#[test]
fn a_custom_tool_and_one_in_a_namespace_are_called_as_their_client_knows_them() {
    let (_runtime, client) = serve(|_| {});
    let custom = json!({ "type": "custom", "name": "patch", "format": { "syntax": "regex", "definition": "a\\d" } });
    let tools =
        json!([custom, { "type": "namespace", "name": "clock", "tools": [{ "type": "function", "name": "now" }] }]);
    let ask = |extra| {
        client.post("/v1/responses", &with(json!({ "input": "hi", "tools": tools, "max_output_tokens": 200 }), extra))
    };
    let patched = ask(json!({ "tool_choice": { "type": "custom", "name": "patch" } }))["output"][0].clone();
    assert_eq!((string(&patched, "type"), &string(&patched, "input")[..1]), ("custom_tool_call", "a"));
    let timed = ask(json!({ "tool_choice": { "type": "function", "namespace": "clock", "name": "now" } }));
    let call = &timed["output"][0];
    assert_eq!(["namespace", "name", "arguments"].map(|name| string(call, name)), ["clock", "now", "{}"]);

    let output = json!({ "type": "function_call_output", "call_id": call["call_id"], "output": "noon" });
    let whole = ask(json!({ "input": [{ "role": "user", "content": "hi" }, call, output] }));
    assert_eq!(hash_in(&ask(json!({ "input": [output], "previous_response_id": timed["id"] }))), hash_in(&whole));
}

#[test]
fn anthropics_deferred_tools_are_shown_once_loaded_and_its_stop_sequence_is_named() {
    let (_runtime, client) = serve(|_| {});
    let count = |result: Value, tools: Value| {
        let call = json!({ "type": "tool_use", "id": "a", "name": "find", "input": {} });
        let result = json!({ "type": "tool_result", "tool_use_id": "a", "content": [result] });
        let messages = json!([{ "role": "user", "content": "hi" }, { "role": "assistant", "content": [call] }, { "role": "user", "content": [result] }]);
        client.post("/v1/messages/count_tokens", &json!({ "messages": messages, "tools": tools }))["input_tokens"]
            .clone()
    };
    let [find, later] = [json!({ "name": "find" }), json!({ "name": "later" })];
    let deferring = json!([find, with(later.clone(), json!({ "defer_loading": true }))]);
    let text = json!({ "type": "text", "text": "later" });
    assert_eq!(count(text.clone(), deferring.clone()), count(text.clone(), json!([find])));
    assert_eq!(
        count(json!({ "type": "tool_reference", "tool_name": "later" }), deferring),
        count(text, json!([find, later]))
    );

    let stop = text_in(&client.post("/v1/messages", &question("hi"))).chars().last().unwrap();
    let stopped = client.post("/v1/messages", &with(question("hi"), json!({ "stop_sequences": ["never said", stop] })));
    assert_eq!(json!([stopped["stop_reason"], stopped["stop_sequence"]]), json!(["stop_sequence", stop]));
}

#[test]
fn ollamas_context_goes_on_as_the_chat_would_and_its_results_follow_their_tools_names() {
    let (_runtime, client) = serve(|_| {});
    let generate = |extra| client.post("/api/generate", &with(json!({ "stream": false }), extra));
    let first = generate(json!({ "prompt": "één", "system": "Be brief." }));
    let said = |role, text: &str| json!({ "role": role, "content": text });
    let history = json!([
        said("system", "Be brief."),
        said("user", "één"),
        said("assistant", string(&first, "response")),
        said("user", "two")
    ]);
    assert_eq!(
        hash_in(&generate(json!({ "prompt": "two", "context": first["context"] }))),
        hash_in(&client.post("/api/chat", &asking(history)))
    );
    assert_refused(&client, "/api/generate", "", r#"{"prompt": "a", "context": [1, 2]}"#, (400, "`context`"));

    let calls = ["a", "b"].map(|name| json!({ "function": { "name": name, "arguments": {} } }));
    let hash_after = |names: [&str; 2]| {
        let [one, other] = names.map(|name| with(said("tool", name), json!({ "tool_name": name })));
        let messages = json!([said("user", "hi"), { "role": "assistant", "tool_calls": calls }, one, other]);
        hash_in(&client.post("/api/chat", &asking(messages)))
    };
    assert_eq!(hash_after(["b", "a"]), hash_after(["a", "b"]));
}

#[test]
fn a_call_that_a_limit_cut_can_be_sent_back_and_answered() {
    let (_runtime, client) = serve(|_| {});
    let parameters = json!({ "properties": { "a": { "const": "x".repeat(99) } }, "required": ["a"] });
    let tools = json!([{ "type": "function", "name": "f", "parameters": parameters }]);
    let ask = |extra| client.post("/v1/responses", &with(json!({ "tools": tools }), extra));
    let cut = ask(json!({ "input": "hi", "tool_choice": "required", "max_output_tokens": 70 }));
    let call = &cut["output"][0];
    assert_eq!(call["status"], "incomplete");
    let output = json!({ "type": "function_call_output", "call_id": call["call_id"], "output": "cut" });
    let expected = hash_in(&ask(json!({ "input": [output], "previous_response_id": cut["id"] })));
    let hi = json!({ "role": "user", "content": "hi" });
    let between = json!({ "role": "assistant", "content": "" });
    assert_eq!(hash_in(&ask(json!({ "input": [hi, call, between, output] }))), expected);
    let calling = json!({ "role": "assistant", "tool_calls": [{ "id": "", "function": call }] });
    let messages = json!([hi, calling, { "role": "tool", "tool_call_id": "", "content": "cut" }]);
    assert_eq!(hash_in(&client.post(TALKING[0], &json!({ "messages": messages, "tools": tools }))), expected);
}
