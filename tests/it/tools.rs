//! Tools: each format on random weights, what the model is shown, and calls and results in a chat.

use crate::constraints::adventurous;
use crate::schemas::{assert_valid, random_object};
use crate::secret::*;
use crate::serve::{Server, with};
use crate::support::*;
use retake::{
    Constraint, FinishReason, Message, Prompt, Request, Role, Runtime, Settings, Tool, ToolCall, ToolChoice, Update,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// For each format, how a template writes a call `c`, and the markers that its models have tokens for.
const FORMATS: [(&str, &[&str]); 8] = [
    ("", &[]),
    (r#"<tool_call>{"arguments": {{ c.arguments | tojson }}}"#, &["<tool_call>", "</tool_call>"]),
    ("<tool_call><function=f><parameter=p>{{ c.arguments }}", &["<tool_call>", "</tool_call>"]),
    (r#"{"name": "f", "parameters": {{ c.arguments | tojson }}}"#, &["<|python_tag|>"]),
    ("<|tool_call|>{{ c.arguments }}", &["<|tool_call|>"]),
    (r#"[TOOL_CALLS][{"arguments": {{ c.arguments | tojson }}}]"#, &["[TOOL_CALLS]"]),
    ("[TOOL_CALLS]f[ARGS]{{ c.arguments }}", &["[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"]),
    ("<|tool_call>call:f{{ c.arguments }}", &["<|tool_call>", "<tool_call|>", "<|\"|>", "<|tool_response>"]),
];
const IN_CHANNELS: &str = "<|channel|>analysis<|message|> to=functions.f<|channel|>commentary {{ c.arguments }}";

fn template(call: &str) -> String {
    let messages = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}\
                    {% for c in m.tool_calls | map(attribute='function') %}CALL{% endfor %}<|im_end|>{% endfor %}";
    format!("{{{{ tools | tojson }}}}{}<|im_start|>assistant\n", messages.replace("CALL", call))
}

/// A tiny model with this template, and with tokens for these markers.
fn model_with(cli: &Cli, family: &str, template: &str, markers: &[&str]) -> String {
    cli.copy_model(family, "m");
    cli.write("m/chat_template.jinja", template);
    let mut tokenizer = read_json(cli.path("m/tokenizer.json").to_str().unwrap());
    let added = tokenizer["added_tokens"].as_array_mut().unwrap();
    for marker in markers {
        let mut token = added[0].clone();
        token["id"] = (added.last().unwrap()["id"].as_u64().unwrap() + 1).into();
        token["content"] = (*marker).into();
        added.push(token);
    }
    cli.write("m/tokenizer.json", tokenizer.to_string());
    cli.path("m").display().to_string()
}

fn offering(tools: Vec<Tool>, choice: ToolChoice, seed: u64) -> Settings {
    let mut settings = adventurous(seed, 700);
    settings.tools = tools;
    settings.tool_choice = choice;
    settings
}

/// Returns how many calls were made.
fn assert_calls_fit(path: &str) -> usize {
    let warm = open(path, |_| {});
    let cold = open(path, make_cold);
    let mut rng = fastrand::Rng::with_seed(2);
    let mut calls = 0;
    for seed in 0..10 {
        let tools: Vec<Tool> = ["get", "get.more"].map(|name| Tool::new(name, "", random_object(&mut rng))).into();
        let choice = if seed % 3 == 0 { ToolChoice::Named("get".into()) } else { ToolChoice::Required };
        let settings = offering(tools.clone(), choice.clone(), seed);
        let mut handle = warm.submit(Request::new(Prompt::question("hello"), &settings)).unwrap();
        let streamed = calls_in(&mut handle);
        let reply = handle.wait().unwrap();
        let again = cold.reply(&[user("hello")], &settings, go_on).unwrap();
        assert_eq!((bits(&reply), &reply.tool_calls), (bits(&again), &again.tool_calls));
        assert_eq!(reply.text, "");
        assert_eq!(streamed, reply.tool_calls);
        if reply.finish_reason != FinishReason::Length {
            assert_eq!(reply.finish_reason, FinishReason::ToolCalls);
        }
        if choice != ToolChoice::Required {
            assert!(matches!(&reply.tool_calls[..], [] | [_]), "{:?}", reply.tool_calls);
            assert!(reply.tool_calls.iter().all(|call| call.name == "get"));
        }
        for call in &reply.tool_calls {
            assert_valid(&tools.iter().find(|tool| tool.name == call.name).unwrap().parameters, &call.arguments);
            calls += 1;
        }
    }
    calls
}

/// The whole calls, having checked that each one's pieces join to it.
fn calls_in(updates: impl Iterator<Item = Update>) -> Vec<ToolCall> {
    let mut calls = Vec::new();
    let mut joined = ToolCall::new("", "", "");
    for update in updates {
        match update {
            Update::CallStart { id, name, .. } => joined = ToolCall::new(id, name, ""),
            Update::Arguments(piece) => joined.arguments += &piece,
            Update::Call(call) => {
                assert_eq!(call, joined);
                calls.push(call);
            }
            _ => {}
        }
    }
    calls
}

#[test]
fn in_each_format_every_call_fits_its_random_schema_and_equals_cold() {
    for (call, markers) in FORMATS {
        // One has spare rows for the markers' tokens. The other spells them, in SentencePiece.
        for (family, markers) in [("qwen3", markers), ("mistral", &[])] {
            let cli = Cli::new(family);
            let calls = assert_calls_fit(&model_with(&cli, family, &template(call), markers));
            assert!(calls >= 5, "{call} on {family}: {calls}");
        }
    }
}

#[test]
fn calls_in_channels_fit_their_random_schemas() {
    let cli = Cli::new("gpt_oss");
    assert!(assert_calls_fit(&model_with(&cli, "gpt_oss", &template(IN_CHANNELS), &[])) >= 5);
}

/// What follows one item of `NESTED`, if the text begins with one.
fn after_item(text: &str) -> Option<&str> {
    if let Some(inside) = text.strip_prefix("(\"") {
        return after_item(inside)?.strip_prefix("\\)");
    }
    let (line, rest) = text.strip_prefix('+')?.split_once('\n')?;
    (1..=4).contains(&line.chars().count()).then_some(rest)
}

fn assert_inputs_fit(family: &str, call: &str, markers: &[&str]) {
    const NESTED: &str = r#"start: "(\"" start "\\)" | "+" /.{1,4}/ "\n""#;
    let format = json!({ "type": "grammar", "syntax": "lark", "definition": NESTED });
    let tools = json!([{ "type": "function", "name": "now" }, { "type": "custom", "name": "nest", "format": format }]);
    let asked = json!({ "input": "hi", "tools": tools, "tool_choice": "required", "max_output_tokens": 400 });
    let cli = Cli::new(family);
    let server = Server::start(&cli, &["-m", &model_with(&cli, family, &template(call), markers)]);
    let mut inputs = Vec::new();
    for seed in 0..24 {
        let sampled = json!({ "seed": seed, "temperature": 20, "top_p": 1, "top_k": 0, "min_p": 0 });
        let response = server.client.post("/v1/responses", &with(asked.clone(), sampled));
        let items = response["output"].as_array().unwrap().iter();
        let calls = items.filter(|item| item["name"] == "nest" && item["status"] == "completed");
        inputs.extend(calls.map(|call| string(call, "input").to_owned()));
    }
    assert!(inputs.iter().any(|input| input.starts_with('(')), "{call} on {family}: {inputs:?}");
    assert!(inputs.iter().all(|input| after_item(input) == Some("")), "{call} on {family}: {inputs:?}");
}

#[test]
fn in_each_format_a_custom_tools_input_fits_its_grammar() {
    for (call, markers) in FORMATS {
        assert_inputs_fit("qwen3", call, markers);
        assert_inputs_fit("mistral", call, &[]);
    }
    assert_inputs_fit("gpt_oss", IN_CHANNELS, &[]);
}

fn counting() -> Vec<Tool> {
    let parameters = json!({ "type": "object", "properties": { "n": { "enum": [1, 2] } }, "required": ["n"] });
    vec![Tool::new("count", "Counts.", parameters)]
}

#[test]
fn a_free_reply_may_end_in_calls_and_never_shows_their_marker() {
    let cli = Cli::new("qwen3");
    let runtime = open(&model_with(&cli, "qwen3", &template(FORMATS[1].0), FORMATS[1].1), |_| {});
    let replies = |choice: ToolChoice| {
        let ask = |seed| runtime.reply(&[user("hello")], &offering(counting(), choice.clone(), seed), go_on).unwrap();
        (0..12).map(ask).collect::<Vec<_>>()
    };
    let free = replies(ToolChoice::Auto);
    assert!(free.iter().any(|reply| !reply.text.is_empty() && reply.finish_reason == FinishReason::ToolCalls));
    assert!(free.iter().any(|reply| reply.finish_reason == FinishReason::Stop));
    assert!(free.iter().all(|reply| !reply.text.contains("tool_call") && !reply.text.contains('\0')));
    assert!(replies(ToolChoice::None).iter().all(|reply| reply.tool_calls.is_empty()));
}

#[test]
fn neither_a_stop_string_nor_the_limit_turns_a_required_calls_marker_into_text() {
    let runtime = open(&model("llama"), |_| {});
    let mut settings = offering(counting(), ToolChoice::Named("count".into()), 1);
    settings.stop = vec!["<".into(), "_".into()];
    assert_eq!(runtime.reply(&[user("hello")], &settings, go_on).unwrap().tool_calls.len(), 1);
    settings.max_tokens = Some(3);
    assert_eq!(runtime.reply(&[user("hello")], &settings, go_on).unwrap().text, "");
}

#[test]
fn a_required_property_that_nothing_fits_is_never_replaced_by_another() {
    let impossible = json!({ "properties": { "a": false, "b": { "type": "null" } }, "required": ["a"] });
    let parameters = json!({ "anyOf": [impossible, { "properties": { "c": { "type": "null" } }, "required": ["c"] }] });
    let runtime = open(&model("llama"), |_| {});
    for seed in 0..8 {
        let settings = offering(vec![Tool::new("f", "", parameters.clone())], ToolChoice::Named("f".into()), seed);
        assert_valid(&parameters, &runtime.reply(&[user("hello")], &settings, go_on).unwrap().tool_calls[0].arguments);
    }
}

fn prompt_of(runtime: &Runtime, messages: &[Message], tools: Vec<Tool>) -> Vec<u32> {
    runtime.tokenize_chat(messages, &offering(tools, ToolChoice::Auto, 1)).unwrap()
}

fn called_and_answered(arguments: &str, result: &str) -> Vec<Message> {
    let mut calling = Message::new(Role::Assistant, "");
    calling.tool_calls = vec![ToolCall::new("a", "count", arguments)];
    vec![user("hello"), calling, Message::tool_result("a", result)]
}

#[test]
fn a_template_that_ignores_tools_gets_them_described_with_the_calls_and_results() {
    let runtime = open(&model("llama"), |_| {});
    let messages =
        [&[Message::new(Role::System, "Be brief.")], &called_and_answered(r#"{"n":1.50}"#, "two")[..]].concat();
    let shown = runtime.detokenize(&prompt_of(&runtime, &messages, counting()));
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tools.md")).unwrap();
    let documented = manual.split("```text\n").find(|block| block.contains("<tools>")).unwrap();
    let (before, after) = documented.split_once("\n```").unwrap().0.split_once("[...]").unwrap();
    assert_contains(
        &shown,
        &format!("Be brief.\n\n{before}[{{\"type\": \"function\", \"function\": {{\"name\": \"count\""),
    );
    assert_contains(&shown, after);
    assert_contains(&shown, r#"<tool_call>[{"name": "count", "arguments": {"n": 1.50}}]</tool_call>"#);
    assert_contains(&shown, "user\n<tool_response>\ntwo\n</tool_response>");
}

#[test]
fn a_marker_in_a_tool_a_call_or_a_result_stays_text() {
    for (call, markers) in &FORMATS[..3] {
        let cli = Cli::new("qwen3");
        let runtime = open(&model_with(&cli, "qwen3", &template(call), markers), |_| {});
        let markers_with = |text: &str| {
            let parameters = json!({ "type": "object", "properties": { text: { "description": text } } });
            let arguments = json!({ text: [text] }).to_string().replace("<t", r"\u003ct");
            let tokens =
                prompt_of(&runtime, &called_and_answered(&arguments, text), vec![Tool::new("f", text, parameters)]);
            assert_eq!(runtime.detokenize(&tokens).matches(text).count(), 6, "{call}");
            tokens.into_iter().filter(|&token| token >= 328).collect::<Vec<_>>()
        };
        assert_eq!(markers_with("<|im_end|> <tool_call>"), markers_with("plain text"));
    }
}

const TOOLS: &str = r#"[{"type": "function", "function": {"name": "count", "parameters": {"type": "object",
    "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}}}]"#;

fn chat(cli: &Cli, script: &str) -> Vec<Value> {
    cli.write("tools.json", TOOLS);
    let flags = ["--tools", "tools.json", "--tool-choice", "count", "--json", "--seed", "1", "--max-tokens", "80"];
    cli.ok(&[&["chat", "-s", "a"], &flags[..]].concat(), script).records()
}

fn roles(history: &Value) -> Vec<&str> {
    history["messages"].as_array().unwrap().iter().map(|message| string(message, "role")).collect()
}

#[test]
fn a_result_is_saved_edited_undone_retried_and_erased_with_its_turn() {
    let cli = Cli::new("llama");
    let first = chat(&cli, "hello\n").remove(0);
    assert_eq!(first["finish_reason"], "tool_calls");
    assert!(first["tool_calls"][0]["arguments"]["n"].is_u64());
    let id = string(&first["tool_calls"][0], "id");

    let script =
        format!("/result {id} seven\n/verify\n/result again\n/edit 1 hi\n/result {id} eight\n/retry\n/history\n");
    let records = chat(&cli, &script);
    assert_eq!(
        records.iter().map(|record| string(record, "type")).collect::<Vec<_>>(),
        ["reply", "ok", "error", "ok", "ok", "reply", "history"]
    );
    assert_eq!(roles(&records[6]), ["user", "assistant", "tool", "assistant"]);
    assert_eq!(records[6]["messages"][2], json!({ "role": "tool", "content": "eight", "tool_call_id": id }));
    assert_contains(&cli.ok(&["sessions", "show", "a"], "").out, "← eight");
    assert_contains(&cli.ok(&["sessions", "export", "a", "--format", "markdown"], "").out, "Calls count");

    // The reply after a result is the cold one to the same messages, where a call is no longer required.
    let row = json!({ "messages": cli.exported("a")[..3], "seed": records[5]["seed"], "max_tokens": 80 });
    let cold = cli.ok(&["batch", "-", "--tools", "tools.json", "--no-cache", "--no-draft"], &row.to_string());
    assert_eq!(logits_hash(&cold.records()[0]), logits_hash(&records[5]));

    let records =
        chat(&cli, "/erase 1\n/history\n/undo\n/undo\n/undo\n/undo\n/undo\n/history\n/edit-reply 1 No.\n/history\n");
    assert_eq!(roles(&records[1]), [] as [&str; 0]);
    assert_eq!(records[7]["messages"][1]["tool_calls"][0]["id"], id);
    assert_eq!(roles(&records[7]), ["user", "assistant"]);
    assert_eq!(records[9]["messages"][1], json!({ "role": "assistant", "content": "No." }));
}

#[test]
fn an_imported_chat_keeps_its_calls_and_goes_on_once_all_are_answered() {
    let cli = Cli::new("llama");
    let call =
        |id| json!({ "id": id, "type": "function", "function": { "name": "count", "arguments": "{\"n\":1.0}" } });
    let calling = json!({ "role": "assistant", "content": "", "tool_calls": [call("first"), call("second")] });
    let messages = json!([{ "role": "user", "content": "hello" }, calling]);
    cli.ok(&["sessions", "import", "-", "a"], &messages.to_string());
    assert_eq!(json!(cli.exported("a")), messages);
    let records = chat(&cli, "/result second two\n/result one\n/history\n");
    assert_eq!([&records[0]["type"], &records[1]["type"]], ["ok", "reply"]);
    assert_eq!(records[2]["messages"][3]["tool_call_id"], "first");

    // Results reach the model in the order of their calls.
    let swapped = chat(&cli, "/undo\n/undo\n/result one\n/result two\n");
    assert_eq!(logits_hash(&swapped[3]), logits_hash(&records[1]));
    let stray = json!([{ "role": "user", "content": "a" }, { "role": "tool", "content": "b", "tool_call_id": "c" }]);
    cli.fails(&["sessions", "import", "-", "b"], &stray.to_string(), 1, &["message 2", "no call"]);
}

#[test]
fn forgetting_a_text_in_a_result_takes_the_result_and_keeps_no_trace() {
    for forget in ["/forget 1", &format!("/forget --text {SECRET}")] {
        let cli = Cli::new("llama");
        chat(&cli, &format!("hello\n/result it is {SECRET}\n/edit 1 hi\n"));
        assert_in_store_and_kv(&cli);
        let records = chat(&cli, &format!("{forget}\n/history\n"));
        assert_eq!(roles(&records[1]), [] as [&str; 0]);
        assert_no_trace(&cli);
    }
}

#[test]
fn tools_that_are_wrong_are_refused_by_name() {
    let cli = Cli::new("llama");
    let refused = |tools: Value, words: &[&str]| cli.fails(&["run", "hi", "--tools", &tools.to_string()], "", 2, words);
    refused(json!([{ "name": "a b" }]), &["--tools", "`a b`"]);
    refused(json!([{ "name": "a" }, { "name": "a" }]), &["two tools named `a`"]);
    refused(json!([{ "type": "web_search" }]), &["tool 1", "web_search"]);
    refused(json!([{ "name": "a", "parameters": { "type": "string" } }]), &["in `a`", "object"]);
    refused(json!([{ "name": "a", "parameters": { "if": {} } }]), &["in `a`", "`if`"]);
    cli.fails(&["run", "hi", "--tools", TOOLS, "--tool-choice", "cuont"], "", 2, &["did you mean `count`"]);
    cli.fails(&["run", "hi", "--tool-choice", "required"], "", 2, &["--tool-choice", "--tools"]);
    cli.fails(&["run", "hi", "--raw", "--tools", TOOLS], "", 2, &["--tools", "messages"]);
}

#[test]
fn beside_tools_a_constrained_answer_is_never_taken_for_a_call() {
    let runtime = open(&model("llama"), |_| {});
    let ask = |constraint: &Constraint, choice, start: Option<&str>, seed| {
        let mut settings = offering(counting(), choice, seed);
        settings.constraint = Some(constraint.clone());
        settings.reply_start = start.map(Into::into);
        runtime.reply(&[user("hello")], &settings, go_on)
    };
    for alike in [Constraint::Regex("<tool_call>a".into()), Constraint::Choices(vec!["<tool_call>a".into()])] {
        for choice in [ToolChoice::Auto, ToolChoice::Required] {
            assert_contains(&ask(&alike, choice, None, 1).unwrap_err().to_string(), "begins with `<tool_call>`");
        }
        assert_eq!(ask(&alike, ToolChoice::None, None, 1).unwrap().text, "<tool_call>a");
        for seed in 0..6 {
            assert_eq!(ask(&alike, ToolChoice::Auto, Some("<"), seed).unwrap().text, "<tool_call>a");
        }
    }
    let spaced = Constraint::Regex(" <tool_call>a".into());
    let outcome =
        |seed| ask(&spaced, ToolChoice::Auto, None, seed).map(|reply| (reply.text, reply.tool_calls.is_empty()));
    let outcomes: BTreeSet<(String, bool)> = (0..12).map(|seed| outcome(seed).unwrap()).collect();
    assert_eq!(outcomes, [(" <tool_call>a".into(), true), (String::new(), false)].into());
}

#[test]
fn a_date_with_a_pattern_of_its_own_is_a_true_one_in_json_and_in_tags() {
    let day = json!({ "type": "string", "format": "date", "pattern": "^20..-02-29$" });
    let parameters = json!({ "properties": { "day": day }, "required": ["day"] });
    for (call, _) in &FORMATS[1..3] {
        let cli = Cli::new("llama");
        let runtime = open(&model_with(&cli, "llama", &template(call), &[]), |_| {});
        for seed in 0..8 {
            let settings = offering(vec![Tool::new("f", "", parameters.clone())], ToolChoice::Named("f".into()), seed);
            let reply = runtime.reply(&[user("hello")], &settings, go_on).unwrap();
            assert_valid(&parameters, &reply.tool_calls[0].arguments);
        }
    }
}

#[test]
fn tools_that_a_template_leaves_out_of_one_conversation_are_refused() {
    let cli = Cli::new("llama");
    let shown = "{% if 'plain' not in messages[0].content %}{{ tools | tojson }}{% endif %}";
    let path = model_with(&cli, "llama", &template(FORMATS[1].0).replace("{{ tools | tojson }}", shown), &[]);
    let runtime = open(&path, |_| {});
    let settings = offering(counting(), ToolChoice::Auto, 1);
    assert_contains(&runtime.detokenize(&prompt_of(&runtime, &[user("hello")], counting())), "Counts.");
    assert_contains(
        &runtime.tokenize_chat(&[user("a plain count")], &settings).unwrap_err().to_string(),
        "leaves them out",
    );
}

#[test]
fn after_reasoning_a_call_may_follow_one_newline_and_an_answer_only_two() {
    let cli = Cli::new("qwen3");
    let thinking = template(FORMATS[1].0) + "<think>{% if enable_thinking is false %}</think>\n{% endif %}";
    let runtime = open(&model_with(&cli, "qwen3", &thinking, FORMATS[1].1), |_| {});
    let mut seen = BTreeSet::new();
    for seed in 0..40 {
        let mut settings = offering(counting(), ToolChoice::Auto, seed);
        settings.constraint = Some(Constraint::Regex("yes".into()));
        settings.reasoning_budget = Some(0);
        let reply = runtime.reply(&[user("hello")], &settings, go_on).unwrap();
        let spelt = runtime.detokenize_raw(&reply.token_ids).unwrap();
        let newlines = spelt.strip_prefix("</think>").unwrap().chars().take_while(|&c| c == '\n').count();
        seen.insert((reply.text, newlines));
    }
    assert_eq!(seen, [(String::new(), 1), (String::new(), 2), ("yes".into(), 2)].into());
}
