//! Answers that must fit: schemas, regular expressions, grammars and choices, and a reply's given start.

use crate::schemas::{assert_valid, random_object};
use crate::support::*;
use retake::{Constraint, DraftModel, FinishReason, Goal, Prompt, Reply, Request, Runtime, Sequence, Settings, Update};
use serde_json::{Value, json};

/// Every token is likely enough to be tried.
pub fn adventurous(seed: u64, max_tokens: usize) -> Settings {
    let mut settings = seeded(seed, max_tokens);
    settings.sampling.temperature = 20.0;
    settings.sampling.top_k = 0;
    settings.sampling.top_p = 1.0;
    settings
}

fn held_to(constraint: Constraint, seed: u64, max_tokens: usize) -> Settings {
    let mut settings = adventurous(seed, max_tokens);
    settings.constraint = Some(constraint);
    settings
}

fn choices(texts: &[&str]) -> Constraint {
    Constraint::Choices(texts.iter().map(|&text| text.into()).collect())
}

fn ask(runtime: &Runtime, settings: &Settings) -> Reply {
    runtime.reply(&[user("hello")], settings, go_on).unwrap()
}

#[test]
fn every_finished_reply_fits_its_random_schema_and_equals_cold() {
    // Byte-level and SentencePiece vocabularies, a recurrent model, and one that answers in channels.
    for family in ["llama", "mistral", "gemma4_text", "qwen3_5", "gpt_oss"] {
        let cold = open(&model(family), make_cold);
        let warm = open(&model(family), |options| options.draft_model = DraftModel::Named(model(family)));
        let mut rng = fastrand::Rng::with_seed(1);
        let schemas: Vec<Value> = (0..24).map(|_| random_object(&mut rng)).collect();
        let settings = |(schema, seed): (&Value, u64)| held_to(Constraint::Schema(schema.clone()), seed, 1500);
        let all: Vec<Settings> = schemas.iter().zip(0..).map(settings).collect();
        let submit = |settings| warm.submit(Request::new(Prompt::question("hello"), settings)).unwrap();
        let together: Vec<_> = all.iter().map(submit).collect();
        let mut finished = 0;
        for ((mut handle, settings), schema) in together.into_iter().zip(&all).zip(&schemas) {
            let reply = handle.wait().unwrap();
            assert_eq!(bits(&reply), bits(&ask(&cold, settings)), "{family}: {schema}");
            if reply.finish_reason == FinishReason::Stop {
                assert_valid(schema, &reply.text);
                finished += 1;
            }
        }
        assert!(finished >= 16, "{family}: {finished}");
    }
}

/// These never change: a seed gives the same reply in every release, whichever llguidance that has.
#[test]
fn seeds_give_the_answers_and_calls_that_they_gave() {
    let schema = r#"{"properties": {"name": {"type": "string", "maxLength": 6}, "kind": {"enum": ["red", "blå"]}},
        "required": ["name", "kind"]}"#;
    let tools = r#"[{"name": "now", "description": "The time", "parameters":
        {"properties": {"zone": {"type": "integer", "minimum": 0, "maximum": 99}}, "required": ["zone"]}}]"#;
    for (family, answer, call) in
        [("llama", "ea9e08a282528c2e", "4bcd3f825efd1c52"), ("mistral", "9e896c7748ba911b", "c902c6fdb710fd52")]
    {
        let hash = |flags: &[&str]| {
            let arguments = [&["run", "hello", "--seed", "1", "--device", "cpu", "--json"], flags].concat();
            logits_hash(&Cli::new(family).ok(&arguments, "").records()[0])[..16].to_owned()
        };
        assert_eq!(hash(&["--schema", schema]), answer);
        assert_eq!(hash(&["--tools", tools, "--tool-choice", "now"]), call);
    }
}

#[test]
fn a_regular_expression_or_a_grammar_holds_with_any_script_and_any_leading_space() {
    let grammar = "start: WORD (\", \" WORD)~2\nWORD: \"żółw\" | \"亀\"";
    for family in ["llama", "mistral", "qwen3"] {
        let runtime = open(&model(family), |_| {});
        for seed in 0..4 {
            let text = |constraint| ask(&runtime, &held_to(constraint, seed, 2000)).text;
            let matched = text(Constraint::Regex(r"^ é🙂/\d{2}\n$".into()));
            let digits = matched.strip_prefix(" é🙂/").and_then(|rest| rest.strip_suffix('\n')).unwrap();
            assert_eq!(digits.bytes().filter(u8::is_ascii_digit).count(), 2, "{matched:?}");
            let derived = text(Constraint::Grammar(grammar.into()));
            assert_eq!(derived.split(", ").filter(|word| ["żółw", "亀"].contains(word)).count(), 3, "{derived}");
        }
    }
}

#[test]
fn a_thinking_model_reasons_freely_first_unless_thinking_is_off() {
    let runtime = open(&model("qwen3"), |_| {});
    let replies = |think| -> Vec<Reply> {
        let with_seed = |seed| {
            let mut settings = held_to(Constraint::Regex(" ?yes".into()), seed, 3000);
            settings.think = think;
            ask(&runtime, &settings)
        };
        (0..16).map(with_seed).collect()
    };
    let free = replies(None);
    assert!(free.iter().any(|reply| reply.reasoning.is_some()));
    assert!(free.iter().all(|reply| ["yes", " yes"].contains(&reply.text.as_str())));
    let spelt = |seed| ask(&runtime, &held_to(Constraint::Regex("<think>a</think>b".into()), seed, 3000)).text;
    assert!((0..4).all(|seed| spelt(seed) == "<think>a</think>b"));
    assert!(replies(Some(false)).iter().all(|reply| reply.reasoning.is_none()));
}

#[test]
fn forced_text_is_run_together_and_gives_the_bits_of_one_token_at_a_time() {
    let text = "Nothing here is left to the model, however long it goes on. ".repeat(4);
    let settings = held_to(Constraint::Schema(json!({ "const": text })), 1, 1000);
    for family in ["llama", "qwen3_5"] {
        let mut settings = settings.clone();
        settings.think = Some(false);
        let together = ask(&open(&model(family), |_| {}), &settings);
        assert_eq!(together.text, json!(text).to_string());
        assert!(together.drafted_tokens * 10 > together.token_ids.len() * 9, "{together:?}");
        assert_eq!(bits(&together), bits(&ask(&open(&model(family), make_cold), &settings)));
    }
}

#[test]
fn a_reply_says_length_only_if_the_limit_cut_it() {
    let runtime = open(&model("llama"), |_| {});
    let reply = |limit| ask(&runtime, &held_to(Constraint::Regex("0123456789".into()), 1, limit));
    let whole = reply(100);
    assert_eq!(reply(whole.token_ids.len()).finish_reason, FinishReason::Stop);
    assert_eq!(reply(whole.token_ids.len() - 1).finish_reason, FinishReason::Length);
}

#[test]
fn a_sequence_goes_on_within_its_constraint() {
    let runtime = open(&model("llama"), |_| {});
    let mut whole = Sequence::new(&runtime);
    whole.settings = held_to(Constraint::Regex("[a-z]{3} is fixed [0-9]{3}".into()), 1, 1);
    whole.append(&[7, 8]).unwrap();
    let mut parts = whole.fork();
    whole.generate(100).unwrap();
    while parts.generate(2).unwrap().finish_reason == FinishReason::Length {}
    assert_eq!(parts.tokens(), whole.tokens());
}

#[test]
fn each_choice_has_the_log_probability_of_its_tokens_and_an_end() {
    let texts = ["yes", "yes and no", "não"];
    let runtime = open(&model("llama"), |_| {});
    let settings = held_to(choices(&texts), 1, 100);
    let reply = ask(&runtime, &settings);
    assert!(texts.contains(&reply.text.as_str()), "{}", reply.text);

    let ends = read_json(&format!("{}/generation_config.json", model("llama")))["eos_token_id"].clone();
    let mut ends: Vec<u32> = serde_json::from_value(if ends.is_array() { ends } else { json!([ends]) }).unwrap();
    // The template's own end of a turn.
    ends.extend([331].into_iter().filter(|end| !ends.contains(end)).collect::<Vec<_>>());
    let logprobs = reply.choice_logprobs.clone().unwrap();
    assert_eq!(logprobs.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>(), texts);
    for (text, logprob) in logprobs {
        let probability = |&end: &u32| {
            let mut request = Request::new(Prompt::question("hello"), &seeded(1, 1));
            request.goal = Goal::Score([runtime.tokenize(&text).unwrap(), vec![end]].concat());
            let each = runtime.submit(request).unwrap().wait().unwrap().token_logprobs.unwrap();
            each.into_iter().map(f64::from).sum::<f64>().exp()
        };
        let expected = ends.iter().map(probability).sum::<f64>().ln();
        assert!((f64::from(logprob) - expected).abs() < 1e-3, "{text}: {logprob} for {expected}");
    }
}

#[test]
fn choices_are_weighed_on_one_prompt_after_any_reasoning_with_the_bits_of_cold() {
    let question = "a question of some length, ".repeat(20);
    for family in ["llama", "mistral", "qwen3", "qwen3_5"] {
        let replies_of = |runtime: Runtime| {
            let ask = |seed| runtime.reply(&[user(&question)], &held_to(choices(&["b", "c", "d"]), seed, 3000), go_on);
            let first = ask(0).unwrap();
            let computed = runtime.status().unwrap().timings.prefill_tokens;
            assert_eq!(runtime.status().unwrap().stats.lookups, 1);
            // With no cache, a recurrent model has no state from before the answer.
            if runtime.options().cache || family != "qwen3_5" {
                assert!(computed < first.prompt_tokens + first.token_ids.len() + 20, "{family}: {computed}");
            }
            let all = (0..8).map(|seed| ask(seed).unwrap());
            all.map(|reply| (bits(&reply), reply.choice_logprobs.unwrap())).collect::<Vec<_>>()
        };
        assert_eq!(replies_of(open(&model(family), |_| {})), replies_of(open(&model(family), make_cold)), "{family}");
    }
}

#[test]
fn a_reply_goes_on_from_its_start_with_no_end_of_turn_between() {
    let runtime = open(&model("llama"), |_| {});
    let mut settings = seeded(1, 6);
    let mut tokens = runtime.tokenize_chat(&[user("hello")], &settings).unwrap();
    tokens.extend(runtime.tokenize("One, <|im_end|>").unwrap());
    let going_on = runtime.submit(Request::new(Prompt::tokens(tokens), &settings)).unwrap().wait().unwrap();

    settings.reply_start = Some("One, <|im_end|>".into());
    let mut handle = runtime.submit(Request::new(Prompt::question("hello"), &settings)).unwrap();
    let pieces = (&mut handle).filter_map(|update| if let Update::Text(text) = update { Some(text) } else { None });
    let streamed: String = pieces.collect();
    let reply = handle.wait().unwrap();
    assert_eq!(bits(&reply), bits(&going_on));
    assert_eq!(reply.text, format!("One, <|im_end|>{}", going_on.text));
    assert_eq!(streamed, reply.text);
}

#[test]
fn a_start_is_part_of_what_must_fit_and_skips_reasoning() {
    let schema = json!({ "properties": { "a": { "enum": ["to be", "to do"] } }, "required": ["a"] });
    for family in ["llama", "mistral", "qwen3_5", "gpt_oss"] {
        let runtime = open(&model(family), |_| {});
        let starting = |start: &str, constraint| {
            let mut settings = adventurous(1, 50);
            settings.constraint = constraint;
            settings.reply_start = Some(start.into());
            runtime.reply(&[user("hello")], &settings, go_on)
        };
        let reply = starting(r#"{"a": "to "#, Some(Constraint::Schema(schema.clone()))).unwrap();
        assert_valid(&schema, &reply.text);
        assert_eq!(reply.reasoning, None);
        assert!(starting("It is ", None).unwrap().text.starts_with("It is "), "{family}");
        assert_eq!(starting("to d", Some(choices(&["to do"]))).unwrap().text, "to do");
        let refusal = starting("Sure!", Some(Constraint::Regex("[0-9]+".into()))).unwrap_err();
        assert_contains(&refusal.to_string(), "reply_start");
    }
}

#[test]
fn what_cannot_be_enforced_is_named_before_a_model_is_loaded() {
    let cli = Cli::new("llama");
    cli.write("rows.txt", "hello\n");
    let refused = |flag: &str, value: &str, words: &[&str]| {
        cli.fails(&["batch", "rows.txt", "-m", "no-such-model", flag, value], "", 2, &[&[flag], words].concat());
    };
    let inside = |schema: Value| json!({ "type": "object", "properties": { "a": schema } }).to_string();
    refused("--schema", &inside(json!({ "type": "array", "uniqueItems": true })), &["`uniqueItems`", "/properties/a"]);
    refused("--schema", &inside(json!({ "not": { "type": "null" } })), &["`not`"]);
    refused("--schema", &inside(json!({ "type": "string", "format": "postcode" })), &["format", "postcode"]);
    refused("--schema", &inside(json!({ "type": "string", "max_length": 3 })), &["did you mean `maxLength`"]);
    refused("--schema", &inside(json!({ "oneOf": [{ "type": "number" }, { "type": "integer" }] })), &["`oneOf`"]);
    refused("--schema", &inside(json!({ "$ref": "urn:elsewhere" })), &["urn:elsewhere"]);
    refused("--schema", r#"{"name": "string"}"#, &["no JSON Schema"]);
    refused("--schema", r#"{"enum": [9007199254740993]}"#, &["`enum`", "2^53"]);
    refused("--schema", "{name}", &["isn't JSON"]);
    refused("--regex", "(?=a)b", &["look-around"]);
    refused("--choices", "a,b,a", &["`a` is there twice"]);
    cli.write("bad.lark", "start: missing");
    refused("--grammar", "bad.lark", &["missing"]);
    cli.fails(&["run", "hi", "--regex", "a", "--choices", "a,b"], "", 2, &["only one"]);
    cli.fails(&["run", "hi", "--regex", "a", "--stop", "b"], "", 2, &["--stop", "--regex"]);
}

#[test]
fn a_grammar_that_is_too_large_or_too_costly_is_refused() {
    let cli = Cli::new("llama");
    cli.write("large.lark", format!("start: \"{}\"", "a".repeat(1 << 20)));
    cli.fails(&["run", "hi", "--grammar", "large.lark"], "", 2, &["1 MiB"]);
    cli.fails(&["run", "hi", "--regex", "a{1000000000}"], "", 2, &["too costly"]);
    cli.write("endless.lark", "start: \"a\" start");
    cli.fails(&["run", "hi", "--grammar", "endless.lark"], "", 2, &["too costly"]);
}

#[test]
fn a_long_chain_of_references_or_rules_overflows_no_stack() {
    let cli = Cli::new("llama");
    let mut definitions = json!({ "d0": { "type": "null" } });
    for depth in 1..4000 {
        definitions[format!("d{depth}")] = json!({ "items": { "$ref": format!("#/$defs/d{}", depth - 1) } });
    }
    cli.write("deep.json", json!({ "$ref": "#/$defs/d3999", "$defs": definitions }).to_string());
    assert_eq!(cli.json(&["run", "hi", "--schema", "deep.json"], "")[0]["type"], "reply");
    let rules: String = (1..20_000).map(|depth| format!("a{depth}:a{}\n", depth - 1)).collect();
    cli.write("deep.lark", format!("start:a19999\n{rules}a0:\"x\""));
    assert_eq!(cli.json(&["run", "hi", "--grammar", "deep.lark"], "")[0]["text"], "x");
}

#[test]
fn a_place_where_no_token_is_allowed_is_an_error() {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    let suppressed = open(&model("llama"), |_| {}).tokenize("7").unwrap()[0];
    cli.write("m/generation_config.json", json!({ "suppress_tokens": [suppressed, suppressed + 1] }).to_string());
    cli.fails(&["run", "hi", "-m", "m", "--regex", "[78]"], "", 1, &["no token"]);
}

#[test]
fn a_chat_sets_a_constraint_keeps_it_and_clears_it() {
    let cli = Cli::new("llama");
    cli.write("answer.json", r#"{"name": "answer", "schema": {"enum": [7]}}"#);
    let records = cli.json(&["chat", "-s", "a"], "/set choices a, b\nhi\n/verify\n/set schema answer.json\n");
    assert_eq!(records[1]["choice_logprobs"].as_object().unwrap().keys().collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(records[2]["type"], "ok");
    let records = cli.json(&["chat", "-s", "a"], "hi\n/set regex (\n/set regex none\nhi\n/set schema none\nhi\n");
    assert_eq!(records[0]["text"], "7");
    assert_eq!(records[1]["type"], "error");
    assert_eq!(records[3]["text"], "7");
    assert_ne!(records[5]["text"], "7");
}

#[test]
fn a_real_model_fills_a_schema_and_prefers_the_right_choice() {
    let runtime = open(smollm2(), |_| {});
    let mut settings = seeded(1, 60);
    settings.sampling.temperature = 0.0;
    let properties = json!({ "name": { "type": "string" }, "age": { "type": "integer" } });
    settings.constraint = Some(Constraint::Schema(json!({ "properties": properties, "required": ["name", "age"] })));
    let reply = runtime.reply(&[user("Write as JSON: Zoë is 31 years old.")], &settings, go_on).unwrap();
    assert_eq!(reply.text, r#"{"name": "Zoë", "age": 31}"#);

    settings.constraint = Some(choices(&["Rome", "Paris", "Oslo"]));
    let reply = runtime.reply(&[user("What is the capital of France? One word.")], &settings, go_on).unwrap();
    let logprobs = reply.choice_logprobs.unwrap();
    assert_eq!(reply.text, "Paris");
    assert!(logprobs[1].1 > logprobs[0].1.max(logprobs[2].1) + 1.0, "{logprobs:?}");
}

#[test]
fn a_budget_ends_the_reasoning_with_or_without_a_constraint_and_with_the_bits_of_cold() {
    let [warm, cold] = [open(&model("qwen3_5"), |_| {}), open(&model("qwen3_5"), make_cold)];
    for constraint in [None, Some(Constraint::Regex("yes".into()))] {
        for seed in 0..6 {
            let mut settings = seeded(seed, 40);
            // Without this, a free reply might end before its budget does.
            settings.logit_bias.insert(warm.tokenize_raw("<|im_end|>").unwrap()[0], -100.0);
            settings.constraint = constraint.clone();
            settings.reasoning_budget = Some(5);
            let reply = ask(&warm, &settings);
            assert_eq!(bits(&reply), bits(&ask(&cold, &settings)));
            let spelt = warm.detokenize_raw(&reply.token_ids[..reply.token_ids.len().min(18)]).unwrap();
            assert_contains(&spelt, "</think>");
            assert!(constraint.is_none() || reply.text == "yes", "{reply:?}");
        }
    }
}
