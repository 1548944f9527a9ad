//! Working on a reply: continuing it, its takes, its tokens, and what it owes to earlier turns.

use crate::support::*;
use retake::{Chat, ErrorKind, Event, Goal, Message, Prompt, Request, Role, Runtime, Settings};
use serde_json::{Value, json};
use std::ops::ControlFlow;

fn chat(runtime: &Runtime, settings: Settings, questions: &[&str]) -> Chat {
    let mut chat = Chat::new(runtime).unwrap();
    chat.set_settings(settings).unwrap();
    for question in questions {
        chat.send(question, go_on).unwrap();
    }
    chat
}

fn last_tokens(chat: &Chat) -> Vec<u32> {
    chat.history().transcript().turns.last().unwrap().origin().unwrap().token_ids
}

#[test]
fn a_reply_that_is_cut_anywhere_and_continued_is_the_uncut_one() {
    let mut penalized = seeded(3, 12);
    penalized.sampling.repeat_penalty = 1.3;
    penalized.sampling.frequency_penalty = 1.0;
    let mut constrained = seeded(3, 12);
    constrained.constraint = Some(retake::Constraint::Regex("[a-m]{30}[0-9]{30}".into()));
    for (family, settings) in [("llama", penalized), ("qwen3", seeded(3, 12)), ("qwen3_5", constrained)] {
        let runtime = open(&model(family), |_| {});
        let whole = chat(&runtime, settings.clone(), &["hello"]);
        assert_eq!(last_tokens(&whole).len(), 12);
        for cut in 1..12 {
            let limited = |max_tokens: usize| {
                let mut limited = settings.clone();
                limited.max_tokens = Some(max_tokens);
                limited
            };
            let mut chat = chat(&runtime, limited(cut), &["hello"]);
            chat.set_settings(limited(12 - cut)).unwrap();
            chat.continue_reply(go_on).unwrap();
            assert_eq!(last_tokens(&chat), last_tokens(&whole), "{family} at {cut}");
            assert_eq!(chat.messages(), whole.messages(), "{family} at {cut}");
        }
    }
}

#[test]
fn an_edited_reply_is_continued_from_its_text_and_a_finished_one_is_not() {
    let mut settings = seeded(1, 20);
    settings.sampling.temperature = 0.0;
    let mut chat = chat(&open(smollm2(), |_| {}), settings, &["What is the capital of France?"]);
    assert_eq!(refusal(chat.continue_reply(go_on)), ErrorKind::Request);
    chat.edit_reply(1, "The capital of Italy is").unwrap();
    let reply = chat.continue_reply(go_on).unwrap();
    assert!(reply.text.starts_with("The capital of Italy is Rome"), "{}", reply.text);
    chat.undo().unwrap();
    assert_eq!(chat.messages()[1].content, "The capital of Italy is");
}

#[test]
fn no_takes_at_all_are_refused() {
    let records = Cli::new("llama").json(&["chat"], "hello\n/takes 0\n");
    assert_contains(string(&records[1], "message"), "ask for 1 to 64");
}

#[test]
fn a_take_can_be_picked_by_its_branch() {
    let records = Cli::new("llama").json(&["chat"], "hello\n/takes 2\nmore\n/takes 2\n/pick take-4\n/pick take-1\n");
    assert_eq!(records[3]["takes"][2]["branch"], "take-4");
    assert_contains(string(&records[4], "message"), "take 3 is now the reply");
    assert_eq!(records[5]["type"], "error");
}

#[test]
fn retries_are_takes_and_each_seed_gives_its_take_again_cold() {
    let cli = Cli::new("llama");
    let records = cli.json(&["chat"], "hello\n/retry\n/takes 2\n/pick 3\n/history\n/takes\n/pick 9\n/verify\n");
    let takes = records[2]["takes"].as_array().unwrap();
    assert_eq!([&takes[0]["text"], &takes[1]["text"]], [&records[0]["text"], &records[1]["text"]]);
    assert_eq!(takes.len(), 4);
    for take in takes {
        let seed = take["seed"].to_string();
        let cold =
            cli.ok(&["run", "hello", "--json", "--no-cache", "--max-tokens", "8", "--seed", &seed], "").records();
        assert_eq!((&cold[0]["text"], logits_hash(&cold[0])), (&take["text"], logits_hash(take)));
    }
    assert_eq!(records[4]["messages"][1]["content"], takes[2]["text"]);
    let current: Vec<&Value> = records[5]["takes"].as_array().unwrap().iter().map(|take| &take["current"]).collect();
    assert_eq!(current, [false, false, true, false]);
    assert_contains(string(&records[6], "message"), "the takes are 1 to 4");
    assert_eq!(records[7]["stage"]["result"], "PASS");
}

#[test]
fn takes_compute_their_prompt_once() {
    let runtime = open(&model("llama"), |_| {});
    let mut chat = chat(&runtime, seeded(1, 4), &["hello"]);
    chat.edit(1, &"a longer question ".repeat(8)).unwrap();
    for take in chat.make_takes(3, go_on).unwrap() {
        assert_eq!(take.cached_tokens, take.prompt_tokens - 1);
    }
}

#[test]
fn tokens_have_the_probabilities_that_they_were_sampled_from() {
    let cli = Cli::new("llama");
    let records = cli.json(&["chat", "--logprobs", "5"], "hello\n/tokens\n/retry --at 3\n/tokens\n/retry --at 99\n");
    let tokens = records[1]["tokens"].as_array().unwrap();
    assert_eq!(tokens.iter().map(|token| token["id"].clone()).collect::<Value>(), records[0]["token_ids"]);
    for (token, likeliest) in tokens.iter().zip(records[0]["top_logprobs"].as_array().unwrap()) {
        let best_other = likeliest.as_array().unwrap().iter().find(|pair| pair[0] != token["id"]).unwrap();
        let runner_up = &token["runners_up"][0];
        assert_eq!(runner_up["id"], best_other[0]);
        assert_eq!(runner_up["logprob"].as_f64().unwrap() as f32, best_other[1].as_f64().unwrap() as f32);
    }
    let branched = records[3]["tokens"].as_array().unwrap();
    assert_eq!(branched[..2], tokens[..2]);
    assert_eq!(branched[2]["id"], tokens[2]["runners_up"][0]["id"]);
    assert_contains(string(&records[4], "message"), "no token 99");
}

#[test]
fn blame_is_the_drop_that_a_cold_run_finds_without_each_turn() {
    let settings = seeded(1, 5);
    let mut chat = chat(&open(&model("llama"), |_| {}), settings.clone(), &["one", "two"]);
    chat.set_system(Some("Be brief.")).unwrap();
    let reply = chat.send("three", go_on).unwrap();
    let cold = open(&model("llama"), make_cold);
    let logprob = |messages: Vec<Message>| -> f64 {
        let mut request = Request::new(Prompt::messages(messages), &settings);
        request.goal = Goal::Score(reply.token_ids.clone());
        cold.submit(request).unwrap().wait().unwrap().token_logprobs.unwrap().into_iter().map(f64::from).sum()
    };
    let prompt = &chat.messages()[..6];
    let operations = chat.history().operations();
    let blames = chat.blame(go_on).unwrap();
    assert_eq!(blames.len(), 3);
    assert!(blames.is_sorted_by(|one, other| one.logprob_drop >= other.logprob_drop));
    for blame in blames {
        let mut rest = prompt.to_vec();
        rest.drain((2 * blame.turn).saturating_sub(1)..=2 * blame.turn);
        assert_eq!(blame.logprob_drop, logprob(prompt.into()) - logprob(rest), "turn {}", blame.turn);
    }
    assert_eq!(refusal(chat.blame(|_: Event| ControlFlow::Break(()))), ErrorKind::Interrupted);
    assert_eq!(chat.history().operations(), operations);
}

#[test]
fn blame_shows_each_turn_in_its_rank_with_a_bar() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a", "--system", "Be brief."], "one\ntwo\nthree\n");
    let record = cli.json(&["chat", "-s", "a"], "/blame\n").remove(0);
    assert_eq!(record["type"], "blame");
    let shown = cli.ok(&["chat", "-s", "a"], "/blame\n").out;
    let rows: Vec<&str> = shown.lines().skip(1).collect();
    let turns = record["turns"].as_array().unwrap();
    assert_eq!((turns.len(), rows.len()), (3, 3), "{shown}");
    for (turn, row) in turns.iter().zip(rows) {
        let (name, text) =
            [("system", "Be brief."), ("turn 1", "one"), ("turn 2", "two")][number(turn, "turn") as usize];
        let drop = turn["logprob_drop"].as_f64().unwrap();
        assert!(row.starts_with(name) && row.ends_with(text), "{row}");
        assert_contains(row, &format!("{drop:.2} "));
        assert_eq!(row.matches([if drop > 0.0 { '█' } else { '░' }, '·']).count(), 20, "{row}");
    }
    assert!(shown.contains(['█', '░']), "{shown}");
}

#[test]
fn blame_finds_the_turn_with_a_fact() {
    let mut settings = seeded(1, 4);
    settings.sampling.temperature = 0.0;
    let questions = ["Name a fruit.", "My cat is called Zorblax.", "What is 2 + 2?", "What is my cat called?"];
    let mut chat = chat(&open(smollm2(), |_| {}), settings, &questions);
    chat.edit_reply(4, "Your cat is called Zorblax.").unwrap();
    assert_eq!(chat.blame(go_on).unwrap()[0].turn, 2);
}

#[test]
fn another_model_answers_a_retry_and_undo_brings_the_first_back() {
    let cli = Cli::new("llama");
    let script = format!("hello\n/model nowhere/\n/model {}\n/retry\n/takes\n", model("qwen2"));
    let records = cli.json(&["chat", "-s", "a"], &script);
    assert_eq!(records[1]["type"], "error");
    let takes = &records[4]["takes"];
    assert_eq!([&takes[0]["model"], &takes[1]["model"]], [&model("llama"), &model("qwen2")]);
    assert_eq!((&takes[1]["device"], &takes[1]["settings"]["max_tokens"]), (&json!("cpu"), &json!(8)));
    let stages = cli.json(&["verify", "-s", "a"], "");
    assert_eq!(stages.iter().filter(|stage| stage["stage"].to_string().contains("again: the same")).count(), 2);

    let records = cli.json(&["chat", "-s", "a"], "/model\n/undo\n/undo\n/model\n");
    assert_eq!([&records[0]["model"], &records[3]["model"]], [&model("qwen2"), &model("llama")]);
    assert_eq!(cli.json(&["sessions", "list"], "")[0]["model"], model("llama"));
}

#[test]
fn forgetting_reaches_the_kv_that_a_former_model_still_has() {
    let first = open(&model("llama"), |_| {});
    let secret = "my key is xylophone ".repeat(4);
    let mut chat = chat(&first, seeded(1, 2), &[&secret]);
    chat.set_runtime(&open(&model("qwen2"), |_| {})).unwrap();
    chat.forget(1..=1).unwrap();
    assert_eq!(first.reply(&[Message::new(Role::User, secret)], &seeded(1, 2), go_on).unwrap().cached_tokens, 0);
}

#[test]
fn an_edit_keeps_the_file_and_a_replay_keeps_the_old_replies() {
    let cli = Cli::new("llama");
    cli.write("notes.txt", "noted");
    let script = "/read notes.txt\nfirst\nsecond\n/edit 1 changed\n/history\n/replay 1\n/switch take-1\n/history\n";
    let records = cli.json(&["chat"], script);
    assert_eq!(records[4]["messages"][0]["content"], "noted\n\nchanged");
    assert_eq!(records[7]["messages"], records[4]["messages"]);
}

#[test]
fn forgetting_finds_a_text_that_only_a_replys_tokens_have_and_a_former_models_files() {
    let cli = Cli::new("llama");
    let flags = ["chat", "-s", "a", "--no-background", "--temperature", "0", "--stop", "Par", "--json"];
    let script = format!("What is the capital of France?\n/history\n/model {}\n", model("qwen2"));
    let records = cli.ok(&[&flags[..], &["-m", smollm2()]].concat(), &script).records();
    assert!(!records[1].to_string().contains("Paris"));
    assert!(file_holds(&cli.path("home/chats.sqlite"), b"Paris"));
    assert!(!cli.kv_files().is_empty());
    cli.ok(&flags, "/forget --text Paris\n");
    assert!(!file_holds(&cli.path("home/chats.sqlite"), b"Paris"));
    assert!(cli.kv_files().is_empty());
}
