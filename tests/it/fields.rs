//! What the fields of a request do to its reply.

use crate::crowd::serve;
use crate::serve::{CHAT, Server, request, with};
use crate::support::*;
use retake::{Goal, Message, Prompt, Request, Role, Runtime, Update};
use serde_json::{Value, json};

fn choice(server: &crate::serve::Client, extra: Value) -> Value {
    server.call(CHAT, "", &request("hi", extra)).json()["choices"][0].take()
}

#[test]
fn minus_one_means_a_random_seed_or_no_limit_and_empty_values_mean_nothing() {
    let (_runtime, client) = serve(|_| {});
    let [one, other] = [0, 1].map(|_| choice(&client, json!({ "seed": -1 })));
    assert_ne!(one["seed"], other["seed"]);
    assert_eq!(logits_hash(&choice(&client, json!({ "seed": one["seed"] }))), logits_hash(&one));
    let long = choice(&client, json!({ "max_tokens": -1, "guided_regex": "[0-9]{40}" }));
    assert_eq!(string(&long["message"], "content").len(), 40);

    let plain = logits_hash(&choice(&client, json!({})));
    client.call(CHAT, "", &format!("\u{feff}{}", request("hi", json!({})))).assert(200, &plain);
    for idle in [
        json!({ "stop": "" }),
        json!({ "stop": ["", null], "tools": null, "tool_choice": null, "response_format": null, "logit_bias": null }),
        json!({ "tools": [], "grammar": "", "typical_p": 1, "mirostat": 0, "mirostat_tau": 5.0, "repeat_last_n": 256 }),
        json!({ "user": "a", "store": true, "metadata": {}, "cache_prompt": false, "reasoning_effort": "xhigh" }),
    ] {
        assert_eq!(logits_hash(&choice(&client, idle.clone())), plain, "{idle}");
    }
}

#[test]
fn each_name_for_a_constraint_holds_and_two_are_refused() {
    let (_runtime, client) = serve(|_| {});
    let schema = json!({ "const": 7 });
    for held in [
        json!({ "response_format": { "type": "json_schema", "json_schema": { "name": "a", "schema": schema } } }),
        json!({ "json_schema": schema }),
        json!({ "guided_json": schema.to_string() }),
        json!({ "guided_regex": "7" }),
        json!({ "guided_choice": ["7"] }),
        json!({ "grammar": "start: \"7\"" }),
        json!({ "structured_outputs": { "regex": "7" } }),
    ] {
        assert_eq!(choice(&client, held.clone())["message"]["content"], "7", "{held}");
    }
    let refused = |extra, words| client.call(CHAT, "", &request("hi", extra)).assert(400, words);
    refused(json!({ "json_schema": schema, "guided_regex": "7" }), "`guided_regex` can't go with another");
    refused(json!({ "grammar": "root ::= \"7\"" }), "GBNF");
    refused(json!({ "stream": true, "tool_choice": "required" }), "`tool_choice`");
    refused(json!({ "min_tokens": 3 }), r#""param":"min_tokens""#);
    refused(json!({ "repeat_penalty": 1.1, "repeat_last_n": 256 }), "`repeat_last_n`");
    refused(json!({ "logit_bias": { "99999": 1 } }), "`logit_bias`");
    refused(json!({ "presence_penalty": 3 }), "`presence_penalty`");
}

#[test]
fn biases_and_penalties_steer_the_reply_with_the_bits_of_cold() {
    let (runtime, client) = serve(|_| {});
    let seven = runtime.tokenize("7").unwrap()[0];
    for bias in [json!({ seven.to_string(): 100 }), json!([[seven, 100]])] {
        assert_eq!(choice(&client, json!({ "logit_bias": bias }))["message"]["content"], "77777777");
    }
    let mut settings = seeded(1, 60);
    settings.logit_bias.insert(seven, 8.0);
    let cold = open(&model("llama"), make_cold);
    let unpenalized = cold.reply(&[user("hi")], &settings, go_on).unwrap();
    settings.sampling.frequency_penalty = 2.0;
    settings.sampling.presence_penalty = 1.0;
    let expected = cold.reply(&[user("hi")], &settings, go_on).unwrap();
    let fields = json!({ "logit_bias": [[seven, 8]], "frequency_penalty": 2, "presence_penalty": 1, "max_tokens": 60 });
    assert_eq!(logits_hash(&choice(&client, fields)), expected.logits_hash);
    assert!(expected.text.matches('7').count() < unpenalized.text.matches('7').count());
}

#[test]
fn every_effort_turns_thinking_on_or_takes_the_nearest_level_that_the_template_has() {
    let cli = Cli::new("qwen3_5");
    let server = Server::start(&cli, &["--think", "off"]);
    for effort in ["none", "minimal", "low", "medium", "high", "xhigh", "max"] {
        let message = &choice(&server.client, json!({ "reasoning_effort": effort }))["message"];
        assert_eq!(message["reasoning_content"].is_string(), effort != "none", "{effort}");
    }
    cli.copy_model("llama", "m");
    let refusing =
        "{% if reasoning_effort == 'high' %}{{ raise_exception('give low, medium or ' ~ 'xhigh') }}{% endif %}";
    cli.write("m/chat_template.jinja", format!("{refusing}{{{{ messages }}}}{{{{ reasoning_effort }}}}"));
    let server = Server::start(&cli, &["-m", "m"]);
    for (asked, given) in [("minimal", "low"), ("medium", "medium"), ("high", "xhigh"), ("max", "xhigh")] {
        let tokens =
            server.client.call("POST /tokenize", "", &request("hi", json!({ "reasoning_effort": asked }))).json();
        assert!(
            string(&server.client.post("/detokenize", &tokens), "content").ends_with(&format!("]{given}")),
            "{asked}"
        );
    }
}

#[test]
fn an_echo_has_the_prompts_log_probabilities_and_leaves_the_reply_as_it_was() {
    let (runtime, client) = serve(|_| {});
    let text = "Once upon a time, ".repeat(12);
    let ids = [Vec::from_iter(runtime.first_token()), runtime.tokenize(&text).unwrap()].concat();
    let mut scoring = Request::new(Prompt::tokens(&ids[..1]), &seeded(1, 1));
    scoring.goal = Goal::Score(ids[1..].into());
    let expected = runtime.submit(scoring).unwrap().wait().unwrap().token_logprobs.unwrap();
    let complete = |extra| {
        client.post("/v1/completions", &with(json!({ "prompt": ids, "max_tokens": 2 }), extra))["choices"][0].take()
    };
    let before = runtime.status().unwrap().timings.prefill_tokens;
    let echoed = complete(json!({ "echo": true, "logprobs": 1 }));
    assert!(runtime.status().unwrap().timings.prefill_tokens - before <= ids.len() + 1);
    let logprobs: Vec<Option<f32>> = serde_json::from_value(echoed["logprobs"]["token_logprobs"].clone()).unwrap();
    assert_eq!(logprobs.len(), ids.len() + 2);
    assert_eq!(logprobs[..ids.len()], [None].into_iter().chain(expected.into_iter().map(Some)).collect::<Vec<_>>());
    assert_eq!(logits_hash(&echoed), logits_hash(&complete(json!({}))));

    let alone = complete(json!({ "prompt": text, "echo": true, "logprobs": 0, "max_tokens": 0 }));
    assert_eq!([string(&alone, "text"), string(&alone, "finish_reason")], [&text[..], "length"]);
    let last = |column: &str| alone["logprobs"][column].as_array().unwrap().last().unwrap().clone();
    assert_eq!(text[last("text_offset").as_u64().unwrap() as usize..], *last("tokens").as_str().unwrap());
    let streamed = json!({ "prompt": text, "echo": true, "logprobs": 0, "max_tokens": 0, "stream": true });
    let first = &client.call("POST /v1/completions", "", &streamed.to_string()).events()[0]["choices"][0];
    assert_eq!([&first["text"], &first["logprobs"]], [&alone["text"], &alone["logprobs"]]);
}

#[test]
fn markers_are_tokens_in_a_raw_prompt_and_text_in_a_message() {
    let cli = Cli::new("llama");
    let server = Server::start(&cli, &["-m", smollm2(), "--temperature", "0", "--max-tokens", "40"]);
    let prompt = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n\
                  <|im_start|>user\nWhat is the capital of Norway?<|im_end|>\n<|im_start|>assistant\n";
    let raw = server.client.post("/v1/completions", &json!({ "prompt": prompt }));
    assert_eq!(raw["usage"]["prompt_tokens"], 37);
    assert_eq!(raw["choices"][0]["text"], "The capital of Norway is Oslo.");
    let as_chat = |text| server.client.call(CHAT, "", &request(text, json!({ "max_tokens": 40 }))).json();
    let expected = logits_hash(&as_chat("What is the capital of Norway?")["choices"][0]);
    assert_eq!(logits_hash(&raw["choices"][0]), expected);
    let generated = server.client.post("/api/generate", &json!({ "prompt": prompt, "raw": true, "stream": false }));
    assert_eq!(logits_hash(&generated), expected);
    let ran = cli.ok(&["run", "--raw", prompt, "-m", smollm2(), "--temperature", "0", "--json"], "");
    assert_eq!(logits_hash(&ran.records()[0]), expected);

    let tokens = server.client.post("/tokenize", &json!({ "content": prompt }));
    assert_eq!(tokens["count"], 37);
    assert_eq!(server.client.post("/detokenize", &tokens)["content"], prompt);
    let as_text = server.client.post("/tokenize", &json!({ "content": "<|im_end|>", "parse_special": false }));
    assert!(number(&as_text, "count") > 1);
    let in_message = server.client.call("POST /tokenize", "", &request("<|im_end|>", json!({}))).json();
    assert_eq!(in_message["tokens"].as_array().unwrap().iter().filter(|&id| id == 2).count(), 2);
}

#[test]
fn reasoning_that_only_closes_leaves_an_earlier_reply() {
    let cli = Cli::new("qwen3");
    let said = |role, text| json!({ "role": role, "content": text });
    let reply = said("assistant", "Let me weigh a few kinds first.\n</think>\n\nAn oak.");
    let body = json!({ "max_tokens": 1, "messages": [said("user", "Name a tree."), reply, said("user", "Another.")] });
    assert_eq!(Server::start(&cli, &[]).client.post("/v1/chat/completions", &body)["usage"]["prompt_tokens"], 41);
}

fn shown(template: &str, roles: &[Role]) -> String {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    cli.write("m/chat_template.jinja", template);
    let runtime = open(cli.path("m").to_str().unwrap(), |_| {});
    let messages: Vec<Message> =
        roles.iter().zip(1..).map(|(&role, number)| Message::new(role, format!("#{number}"))).collect();
    runtime.detokenize(&runtime.tokenize_chat(&messages, &seeded(1, 1)).unwrap())
}

#[test]
fn messages_are_joined_or_recast_only_where_a_template_would_refuse_or_drop_them() {
    let roles = [Role::System, Role::System, Role::User, Role::System];
    let template = |body: &str| format!("{{% for m in messages %}}{body}{{% endfor %}}");
    let plain = "[{{ m.role }} {{ m.content }}]";
    assert_eq!(shown(&template(plain), &roles), "[system #1][system #2][user #3][system #4]");
    let dropping = format!("{{% if m.role != 'system' or loop.first %}}{plain}{{% endif %}}");
    assert_eq!(shown(&template(&dropping), &roles), "[system #1\n\n#2][user #3][user #4]");
    let strict =
        "{% if not loop.first and m.role in ['system', loop.previtem.role] %}{{ raise_exception('no') }}{% endif %}";
    assert_eq!(shown(&template(&format!("{strict}{plain}")), &roles), "[system #1\n\n#2][user #3\n\n#4]");
}

#[test]
#[ignore = "needs RETAKE_TEST_DATA"]
fn every_real_template_shows_all_of_an_agents_messages() {
    let roles = [Role::System, Role::System, Role::User, Role::User, Role::Assistant, Role::User, Role::System];
    let paths = files_under(test_data("templates").as_ref());
    let templates: Vec<_> = paths.iter().filter(|path| path.extension().is_some_and(|end| end == "jinja")).collect();
    assert!(templates.len() > 10);
    for path in templates {
        let prompt = shown(&std::fs::read_to_string(path).unwrap(), &roles);
        assert!((1..=roles.len()).all(|number| prompt.contains(&format!("#{number}"))), "{path:?}: {prompt}");
    }
}

#[test]
fn offsets_count_the_characters_of_the_text_whatever_the_tokens_split_or_add() {
    for family in ["llama", "mistral"] {
        let cli = Cli::new(family);
        let body = json!({ "prompt": "7😀7日7", "echo": true, "logprobs": 5, "max_tokens": 0 });
        let logprobs = Server::start(&cli, &[]).client.post("/v1/completions", &body)["choices"][0]["logprobs"].take();
        let column = |name: &str| logprobs[name].as_array().unwrap().iter();
        let sevens =
            column("tokens").zip(column("text_offset")).filter(|(token, _)| token.as_str().unwrap().trim() == "7");
        assert_eq!(sevens.map(|(_, offset)| offset).collect::<Vec<_>>(), [0, 2, 4], "{family}");
        assert!(column("tokens").any(|token| token == r"bytes:\xf0"), "{family}");
    }
}

#[test]
fn only_the_allowed_tools_are_shown_and_one_call_is_made_if_parallel_ones_are_off() {
    let (_runtime, client) = serve(|_| {});
    let [a, b] = ["a", "b"].map(|name| json!({ "type": "function", "function": { "name": name } }));
    let allowing = json!({ "type": "allowed_tools", "allowed_tools": { "mode": "required", "tools": [b] } });
    let mut most_calls = 0;
    for seed in 0..8 {
        let ask = |extra| choice(&client, with(json!({ "seed": seed, "max_tokens": 200, "temperature": 20 }), extra));
        let alone = ask(json!({ "tools": [b], "tool_choice": "required" }));
        assert_eq!(logits_hash(&ask(json!({ "tools": [a, b], "tool_choice": allowing }))), logits_hash(&alone));
        most_calls = alone["message"]["tool_calls"].as_array().unwrap().len().max(most_calls);
        let single = ask(json!({ "tools": [b], "tool_choice": "required", "parallel_tool_calls": false }));
        assert_eq!(single["message"]["tool_calls"].as_array().unwrap().len(), 1);
    }
    assert!(most_calls > 1);
}

#[test]
fn a_scored_prompt_and_its_reply_have_the_bits_of_cold_however_often_they_are_asked_for() {
    for family in ["llama", "mistral", "qwen3_5"] {
        let ask = |runtime: &Runtime| {
            let mut request = Request::new(Prompt::raw("Once upon a time, ".repeat(12)), &seeded(1, 8));
            request.score_prompt = true;
            let mut handle = runtime.submit(request).unwrap();
            let scores: Vec<Update> =
                (&mut handle).filter(|update| matches!(update, Update::PromptToken { .. })).collect();
            let reply = handle.wait().unwrap();
            assert_eq!(scores.len(), reply.prompt_tokens);
            (scores, bits(&reply))
        };
        let expected = ask(&open(&model(family), make_cold));
        let warm = open(&model(family), |_| {});
        assert_eq!([ask(&warm), ask(&warm)], [expected.clone(), expected], "{family}");
    }
}
