//! What a model's own files say of its prompts and of where its replies end.

use crate::support::*;
use retake::{Effort, ErrorKind, FinishReason, Message, Prompt, Reply, Request, Role, Runtime, Settings};
use serde_json::{Value, json};

/// A copy of a tiny checkpoint, to be changed.
struct Changed(Cli);

impl Changed {
    fn of(family: &str) -> Self {
        let cli = Cli::new(family);
        cli.copy_model(family, "m");
        Self(cli)
    }

    fn with(self, file: &str, key: &str, value: Value) -> Self {
        let mut content = read_json(self.0.path(&format!("m/{file}")).to_str().unwrap());
        content[key] = value;
        self.0.write(&format!("m/{file}"), content.to_string());
        self
    }

    fn with_template(self, source: &str) -> Self {
        self.0.write("m/chat_template.jinja", source);
        self
    }

    /// One whose only token that isn't suppressed is `text`.
    fn that_says_only(self, text: &str) -> Self {
        let tokenizer = read_json(self.0.path("m/tokenizer.json").to_str().unwrap());
        let token = tokenizer["added_tokens"].as_array().unwrap().iter().find(|token| token["content"] == text);
        let others = (0..1000).filter(|&id| id != number(token.unwrap(), "id"));
        self.with("generation_config.json", "suppress_tokens", others.collect())
    }

    fn open(&self) -> Runtime {
        open(self.0.path("m").to_str().unwrap(), |_| {})
    }

    fn reply(&self) -> Reply {
        self.open().submit(Request::new(Prompt::messages([user("hi")]), &seeded(1, 5))).unwrap().wait().unwrap()
    }

    fn prompt(&self) -> String {
        prompt_text(&self.open(), &[user("the")], &Settings::default())
    }
}

fn prompt_text(runtime: &Runtime, messages: &[Message], settings: &Settings) -> String {
    runtime.detokenize(&runtime.tokenize_chat(messages, settings).unwrap())
}

/// Gemma 3, with only `<eos>` declared.
fn with_one_end_token() -> Changed {
    Changed::of("gemma3").with("generation_config.json", "eos_token_id", json!(1))
}

#[test]
fn suppressed_tokens_are_never_chosen() {
    let reply = with_one_end_token().that_says_only("<mask>").reply();
    assert_eq!(reply.token_ids, [4; 5]);
    assert_eq!(reply.finish_reason, FinishReason::Length);
}

#[test]
fn a_reply_ends_at_the_templates_own_end_of_turn() {
    assert_eq!(with_one_end_token().that_says_only("<end_of_turn>").reply().finish_reason, FinishReason::Stop);
}

#[test]
fn a_reply_ends_at_a_token_that_any_file_declares() {
    for (file, key, value) in [
        ("config.json", "eos_token_id", json!([1, 4])),
        ("generation_config.json", "eos_token_id", json!([4])),
        ("tokenizer_config.json", "eot_token", json!("<mask>")),
    ] {
        let reply = with_one_end_token().with(file, key, value).that_says_only("<mask>").reply();
        assert_eq!(reply.finish_reason, FinishReason::Stop, "{file}");
    }
}

#[test]
fn a_reply_in_channels_goes_on_after_one_of_its_parts() {
    assert_eq!(Changed::of("gpt_oss").that_says_only("<|end|>").reply().finish_reason, FinishReason::Length);
}

#[test]
fn a_template_has_each_special_token_that_is_set_and_no_other() {
    let source = "{{ messages[-1].content }} {{ [pad_token, boi_token, own_token, sep_token is defined] | tojson }}";
    let changed = Changed::of("qwen3")
        .with("tokenizer_config.json", "pad_token", json!({ "content": "a" }))
        .with("tokenizer_config.json", "boi_token", json!("b"))
        .with("tokenizer_config.json", "extra_special_tokens", json!({ "own_token": "c" }));
    assert_eq!(changed.with_template(source).prompt(), r#"the ["a", "b", "c", false]"#);
}

/// Older files' normalizer puts a space after every special token. For this class, transformers leaves it out.
#[test]
fn a_llama_tokenizer_puts_spaces_where_its_settings_say() {
    let older = json!({ "type": "Sequence", "normalizers": [
        { "type": "Prepend", "prepend": "▁" },
        { "type": "Replace", "pattern": { "String": " " }, "content": "▁" },
    ]});
    for (model_type, key, value, expected) in [
        ("llama", "legacy", false, "a|the"),
        ("llama", "legacy", true, "a| the"),
        ("llama", "add_prefix_space", false, "a|the"),
        ("mistral", "legacy", false, "a| the"),
    ] {
        let changed = Changed::of("mistral")
            .with("config.json", "model_type", json!(model_type))
            .with("tokenizer.json", "normalizer", older.clone())
            .with("tokenizer.json", "pre_tokenizer", Value::Null)
            .with("tokenizer_config.json", key, json!(value))
            .with_template("a|[INST]{{ messages[-1].content }}");
        assert_eq!(changed.prompt(), expected, "{model_type} with {key} {value}");
    }
}

#[test]
fn text_parts_are_joined_with_a_newline() {
    let parts = json!([{ "type": "text", "text": "one" }, { "type": "text", "text": "two" }]);
    let cli = Cli::new("llama");
    cli.write("in.jsonl", json!({ "messages": [{ "role": "user", "content": parts }] }).to_string());
    assert_eq!(
        logits_hash(&cli.json(&["batch", "in.jsonl"], "")[0]),
        logits_hash(&cli.json(&["run", "one\ntwo"], "")[0])
    );
}

#[test]
fn a_lone_closing_marker_ends_reasoning_only_where_the_template_says_so() {
    let with_reply = |reply| [user("Name a tree."), Message::new(Role::Assistant, reply), user("Another.")];
    let unopened = with_reply("Let me weigh a few kinds first.\n</think>\n\nAn oak.");
    let qwen3 = open(&model("qwen3"), |_| {});
    let ids = |messages: &[Message]| qwen3.tokenize_chat(messages, &Settings::default()).unwrap();
    assert_eq!(ids(&unopened), ids(&with_reply("An oak.")));
    assert_eq!(ids(&unopened).len(), 41);

    let keeps_all = Changed::of("qwen3").with_template("{% for m in messages %}{{ m.content }}{% endfor %}<think>");
    assert_contains(&prompt_text(&keeps_all.open(), &unopened, &Settings::default()), "Let me weigh");
}

#[test]
fn effort_reaches_a_template_that_takes_it_and_any_other_refuses_it() {
    let runtime = open(&model("gpt_oss"), |_| {});
    let mut settings = Settings::default();
    assert_contains(&prompt_text(&runtime, &[user("hi")], &settings), "Reasoning: medium");
    settings.think = Some(false);
    assert_contains(&prompt_text(&runtime, &[user("hi")], &settings), "Reasoning: low");
    settings.effort = Some(Effort::High);
    assert_contains(&prompt_text(&runtime, &[user("hi")], &settings), "Reasoning: high");
    assert_eq!(refusal(open(&model("qwen3"), |_| {}).tokenize_chat(&[user("hi")], &settings)), ErrorKind::Setting);
}

#[test]
fn thinking_is_switched_under_its_other_name_too() {
    let changed = Changed::of("granite").with_template("{{ messages[-1].content }}{{ ' well' if thinking }}");
    let mut settings = Settings::default();
    for (think, expected) in [(true, "the well"), (false, "the")] {
        settings.think = Some(think);
        assert_eq!(prompt_text(&changed.open(), &[user("the")], &settings), expected);
    }
}

#[test]
fn effort_is_the_same_from_a_flag_a_saved_chat_and_a_request() {
    let cli = Cli::new("gpt_oss");
    let hash = |arguments: &[&str], input| logits_hash(cli.json(arguments, input).last().unwrap());
    let high = hash(&["run", "hi", "--effort", "high"], "");
    assert_ne!(high, hash(&["run", "hi"], ""));
    cli.ok(&["chat", "-s", "a"], "/set effort high\n");
    assert_eq!(hash(&["chat", "-s", "a"], "hi\n"), high);
    let body = json!({ "messages": [user("hi")], "reasoning_effort": "high" });
    cli.write("in.jsonl", json!({ "custom_id": "a", "url": "/v1/chat/completions", "body": body }).to_string());
    assert_eq!(hash(&["batch", "in.jsonl"], ""), high);
    cli.fails(&["run", "hi", "--effort", "high", "-m", &model("llama")], "", 2, &["leave out --effort"]);
    assert_contains(&cli.run(&["chat", "--json", "-m", &model("llama")], "/set effort high\n").out, "leave out effort");
}
