//! What a chat computes, reuses, shows and forgets.

use crate::support::*;
use retake::{Chat, ErrorKind, Event, FinishReason, Overflow, Reply, Runtime, Settings};
use serde_json::{Value, json};
use std::ops::ControlFlow;
use std::path::PathBuf;

fn chat(runtime: &Runtime, settings: &Settings) -> Chat {
    let mut chat = Chat::new(runtime).unwrap();
    chat.set_settings(settings.clone()).unwrap();
    chat
}

/// Asks, and checks the reply against a cold run on what the model had in view.
fn ask(chat: &mut Chat, cold: &Runtime, question: &str) -> Reply {
    let reply = chat.send(question, go_on).unwrap();
    let mut in_view = chat.messages();
    let first_turn = in_view.len() % 2;
    in_view.drain(first_turn..first_turn + 2 * reply.dropped_turns);
    in_view.pop();
    assert_eq!(bits(&reply), bits(&cold.reply(&in_view, &chat.settings(), go_on).unwrap()));
    reply
}

fn warm_and_cold(path: &str) -> (Runtime, Runtime) {
    (open(path, |_| {}), open(path, make_cold))
}

#[test]
fn erasing_or_editing_the_middle_keeps_the_end_and_recomputes_from_the_change() {
    let (warm, cold) = warm_and_cold(&model("llama"));
    let changes: [fn(&mut Chat) -> retake::Result<()>; 2] =
        [|chat| chat.erase(2..=2), |chat| chat.edit(2, "no secret")];
    for (seed, change) in (0..).zip(changes) {
        let mut chat = chat(&warm, &seeded(seed, 6));
        let lengths =
            ["first", "the code word is plum", "third"].map(|question| ask(&mut chat, &cold, question).prompt_tokens);
        change(&mut chat).unwrap();
        let reply = ask(&mut chat, &cold, "what is the code word?");
        assert!(chat.messages().contains(&user("third")));
        assert!(!chat.messages().iter().any(|message| message.content.contains("plum")));
        assert!((lengths[0]..lengths[1]).contains(&reply.cached_tokens));
    }
}

#[test]
fn the_next_turn_is_exact_however_the_last_one_ended() {
    const FRANCE: &str = "What is the capital of France?";
    let (warm, cold) = warm_and_cold(smollm2());
    let greedy = |max_tokens: usize| {
        let mut settings = seeded(1, max_tokens);
        settings.sampling.temperature = 0.0;
        settings
    };
    // Gives the first reply, having checked the turn after it.
    let two_turns = |settings: Settings, question: &str, on_event: fn(Event) -> ControlFlow<()>| {
        let mut chat = chat(&warm, &settings);
        let first = chat.send(question, on_event).unwrap();
        assert_eq!(chat.messages()[1].content, first.text);
        chat.set_settings(seeded(1, 4)).unwrap();
        assert!(ask(&mut chat, &cold, "And of Spain?").cached_tokens >= first.prompt_tokens);
        first
    };

    let at_end_token = two_turns(greedy(400), FRANCE, go_on);
    assert_eq!(at_end_token.finish_reason, FinishReason::Stop);
    assert_eq!(at_end_token.token_ids.last(), Some(&2));

    assert_eq!(two_turns(greedy(3), FRANCE, go_on).finish_reason, FinishReason::Length);

    let mut with_stop_string = greedy(400);
    with_stop_string.stop.push("tal of".into());
    assert_eq!(two_turns(with_stop_string, FRANCE, go_on).text, "The capi");

    let interrupted = two_turns(greedy(400), "Write a long story.", |event| match event {
        Event::Text(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    assert_eq!(interrupted.finish_reason, FinishReason::Interrupted);
}

#[test]
fn a_reply_that_tokenizes_differently_is_recomputed_from_that_point_only() {
    let (warm, cold) = warm_and_cold(&model("llama"));
    let mut parted = 0;
    for seed in 0..20 {
        let mut chat = chat(&warm, &seeded(seed, 12));
        let first = ask(&mut chat, &cold, &format!("{seed}"));
        let same = warm.tokenize(&first.text).unwrap().iter().zip(&first.token_ids).take_while(|(a, b)| a == b).count();
        if (1..first.token_ids.len() - 1).contains(&same) {
            assert_eq!(ask(&mut chat, &cold, "next").cached_tokens, first.prompt_tokens + same);
            parted += 1;
        }
    }
    assert!(parted > 0);
}

#[test]
fn a_template_that_strips_reasoning_costs_only_the_last_reply_and_the_new_turn() {
    /// At most this many of a prompt's last tokens open the reply, and so aren't in the next prompt.
    const OPENING_TOKENS: u64 = 16;
    let assert_reuses = |later: &Value, earlier: &Value| {
        let reused = number(later, "cached_tokens");
        assert!(reused + OPENING_TOKENS >= number(earlier, "prompt_tokens"), "{later} after {earlier}");
    };
    for family in ["qwen3", "qwen3_5"] {
        let cli = Cli::new(family);
        // Each call is a new process.
        let say = |script: &str| cli.json(&["chat", "-s", "a", "--no-background"], script);
        let mut replies = say(&format!("{}\ntwo\nthree\n", "a long opening ".repeat(20)));
        replies.extend(say("four\n"));
        assert_eq!(replies.len(), 4);
        for pair in replies.windows(2) {
            assert_reuses(&pair[1], &pair[0]);
        }
        let after_undo = say("/undo\nfive\n/verify\n");
        assert_reuses(&after_undo[1], &replies[2]);
        assert_eq!(after_undo[2]["stage"]["result"], "PASS");
    }
}

#[test]
fn reasoning_is_saved_with_its_reply_and_can_be_turned_off() {
    let cli = Cli::new("qwen3_5");
    let records = cli.json(&["chat", "-s", "a"], "one\n/set think off\ntwo\n");
    assert!(records[0]["reasoning"].is_string());
    assert_eq!(cli.exported("a")[1]["reasoning_content"], records[0]["reasoning"]);
    assert_eq!(records[2]["type"], "reply");
    assert!(records[2]["reasoning"].is_null());
}

#[test]
fn a_recurrent_model_refuses_a_shift() {
    let records = Cli::new("qwen3_5").json(&["chat", "-s", "a"], "one\ntwo\n/erase 1 --shift\n");
    assert_eq!(records[2]["type"], "error");
    assert_contains(string(&records[2], "message"), "recurrent");
}

#[test]
fn a_chat_keeps_its_date_when_midnight_passes() {
    let mut cli = Cli::new("smollm3");
    // These zones are never on the same day.
    let mut turn_in = |zone: &str, name: &str| {
        cli.variables.push(("TZ", zone.into()));
        cli.json(&["chat", "-s", name, "--logprobs", "1"], "/clear\nhello\n").remove(1)["prompt_token_ids"].take()
    };
    let first = turn_in("<-12>12", "old");
    assert_eq!(turn_in("<+14>-14", "old"), first);
    assert_ne!(turn_in("<+14>-14", "new"), first);
}

#[test]
fn a_full_context_is_an_error_or_a_notice_and_never_a_silent_cut() {
    let cli = Cli::new("llama");
    let overhead = number(&cli.json(&["run", "~"], "")[0], "prompt_tokens") as usize - 1;
    let prompt = |tokens: usize| "~".repeat(tokens - overhead);
    assert_contains(&cli.ok(&["run", "--ctx", "128", "--temperature", "0"], &prompt(127)).err, "end of the context");
    cli.fails(&["run", "--ctx", "128"], &prompt(128), 1, &["128 tokens", "context of 128"]);
    cli.fails(&["run", "--ctx", "128"], &prompt(129), 1, &["129 tokens", "context of 128"]);

    let script = format!("{}\n{0}\n{}\n/history\n", prompt(90), prompt(129));
    let ran = cli.ok(&[&["chat", "--ctx", "128"][..], &SHORT].concat(), &script);
    assert_contains(&ran.err, "no longer sees the first 1 turn");
    let records = ran.records();
    assert_eq!(records[1]["dropped_turns"], 1);
    assert_contains(string(&records[2], "message"), "context of 128");
    assert_eq!(records[2]["type"], "error");
    assert_eq!(records[3]["messages"].as_array().unwrap().len(), 4);
}

#[test]
fn old_turns_leave_in_large_steps_that_depend_only_on_the_messages() {
    let warm = open(&model("llama"), |options| options.context = Some(700));
    let cold = open(&model("llama"), make_cold);
    let mut chat = chat(&warm, &seeded(1, 4));
    chat.set_system(Some("Be brief.")).unwrap();
    let replies: Vec<_> = (0..40).map(|turn| ask(&mut chat, &cold, &format!("question {turn}"))).collect();
    assert_eq!(chat.turns(), 40);

    let after_overflow: Vec<_> = replies.iter().filter(|reply| reply.dropped_turns > 0).collect();
    let recomputed = after_overflow.iter().filter(|reply| reply.cached_tokens < reply.prompt_tokens / 2).count();
    assert!(after_overflow.len() >= 10, "{}", after_overflow.len());
    assert!(4 * recomputed < after_overflow.len(), "{recomputed} of {}", after_overflow.len());

    let all_bits = |replies: &[Reply]| replies.iter().map(bits).collect::<Vec<_>>();
    assert_eq!(all_bits(&chat.replay(30, go_on).unwrap()), all_bits(&replies[29..]));

    let mut strict = chat.settings();
    strict.overflow = Overflow::Error;
    chat.set_settings(strict).unwrap();
    assert_eq!(refusal(chat.send("one more", go_on)), ErrorKind::ContextFull);
}

#[test]
fn a_shifted_chat_says_so_and_writes_nothing_until_it_is_exact_again() {
    let cli = Cli::new("llama");
    let say = |script: &str| cli.json(&["chat", "-s", "a"], script);
    let difference = |verified: &Value| verified["stage"]["largest_difference"].as_f64().unwrap();
    say("one\ntwo\n/edit-reply 2 plain words\nthree\n/edit-reply 3 more words\n/recompute\n");
    let files = cli.kv_files().len();

    let shifted = say("/erase 2 --shift\nfour\n/verify\n");
    assert_eq!(shifted[0]["approximate"], true);
    assert_eq!(shifted[1]["approximate"], true);
    assert!(difference(&shifted[2]) > 0.0);
    assert_eq!(cli.kv_files().len(), files);

    let exact = say("/erase 1 --shift\n/recompute\n/verify\nfive\n");
    assert_eq!(exact[0]["approximate"], true);
    assert_eq!(difference(&exact[2]), 0.0);
    assert_eq!(exact[3]["approximate"], false);
    assert!(cli.kv_files().len() > files);
}

#[test]
fn forget_leaves_no_trace_in_any_file_branch_or_undo() {
    let cli = Cli::new("llama");
    let secret = "the code word is xylophone-plum";
    let script = format!(
        "hello\n{secret}\n/undo\n{secret}\n/fork other\n/edit 2 {secret} indeed\nthird\n/switch main\n/retry\nlast\n"
    );
    let tokens = open(&model("llama"), |_| {}).tokenize("xylophone").unwrap();
    // A K/V file lists its tokens, and one page or the next has half of the word.
    let mut traces: Vec<Vec<u8>> =
        tokens.chunks_exact(4).map(|half| half.iter().flat_map(|token| token.to_le_bytes()).collect()).collect();
    traces.push(b"xylophone".into());
    let tainted_files = || -> Vec<PathBuf> {
        let is_tainted = |path: &PathBuf| traces.iter().any(|trace| file_holds(path, trace));
        files_under(&cli.path("home")).into_iter().filter(is_tainted).collect()
    };
    cli.json(&["chat", "-s", "a"], &script);
    assert!(tainted_files().len() > 2);

    let after =
        cli.json(&["chat", "-s", "a"], &format!("/forget 2\n/verify\n/tree\n{}", "/undo\n/history\n".repeat(9)));
    assert_eq!(after[0]["type"], "ok");
    let shown = json!(after).to_string();
    assert!(!shown.contains("xylophone"), "{shown}");
    assert_contains(&shown, "third");
    assert_eq!(tainted_files(), Vec::<PathBuf>::new());
}

#[test]
fn forget_reaches_undone_turns_and_spares_a_like_question_in_another_conversation() {
    let cli = Cli::new("llama");
    let store = cli.path("home/chats.sqlite");
    cli.json(&["chat", "-s", "a"], "poem\nxylophone\n/undo\ngo on\n/fork b\n/clear\ntaxes\ngo on\n");
    assert!(file_holds(&store, b"xylophone"));
    cli.json(&["chat", "-s", "a"], "/forget 2\n/switch main\n");
    assert_eq!(cli.exported("a")[2]["content"], "go on");
    assert!(!file_holds(&store, b"xylophone"));
}

#[test]
fn neither_flags_nor_idle_commands_end_what_can_be_redone() {
    let cli = Cli::new("llama");
    cli.json(&["chat", "-s", "a"], "one\ntwo\n/undo\n");
    assert_eq!(cli.exported("a").len(), 2);
    cli.json(&["chat", "-s", "a", "--temperature", "0.2"], "/switch main\n/rewind 1\n/redo\n");
    assert_eq!(cli.exported("a").len(), 4);
}

#[test]
fn the_history_shows_the_other_takes_and_questions_in_a_turns_place() {
    let script = [
        "a\nb\n/edit-reply 2 the red fox ran\n/fork blue\n/edit-reply 2 the blue hare ran\n",
        "/fork other\n/edit 2 c\n/switch blue\n/history\n",
    ];
    let shown = Cli::new("llama").ok(&["chat", "--ephemeral"], &script.concat()).out;
    assert_contains(&shown, "hare ran\n┊ take 2 of 2\n┊ take 1 [main] replies: the red fox ran\n┊ [other] asks: c");
}

#[test]
fn branches_are_drawn_and_compared() {
    let script = [
        "a\n/edit-reply 1 one\nb\n/edit-reply 2 the red fox ran\n/mark here\n",
        "/fork blue\n/edit-reply 2 the blue hare ran\n",
        "/tree\n/diff main blue\n/context\n/stats\n",
    ];
    let records = Cli::new("llama").json(&["chat", "--ephemeral"], &script.concat());
    let [tree, diff, context, stats] = [7, 8, 9, 10].map(|index| string(&records[index], "message"));
    assert_eq!(
        tree,
        "start\n1 a → one\n├─ 2 b → the red fox ran · take 1 of 2 [main] (mark here)\n\
         2 b → the blue hare ran · take 2 of 2 [*blue]"
    );
    assert!(diff.ends_with("2> b\nthe [-red fox-]{+blue hare+} ran"), "{diff}");
    assert_contains(context, "turn 2");
    assert_contains(stats, "miss");
}

#[test]
fn each_piped_line_gets_one_record_and_a_mistyped_command_is_not_sent() {
    let cli = Cli::new("llama");
    cli.write("notes.txt", "from a file\r\n");
    let lines_and_types = [
        ("/undoo", "error"),
        ("", "error"),
        ("/etc/hosts is empty", "reply"),
        ("//undo", "reply"),
        ("/erase 2-1", "error"),
        ("/set temperature -1", "error"),
        ("/read notes.txt", "ok"),
        ("why", "reply"),
        ("/history", "history"),
        ("/exit", "ok"),
    ];
    let script = lines_and_types.map(|(line, _)| line).join("\n") + "\nunread\n";
    let records = cli.json(&["chat", "--ephemeral"], &script);
    let types: Vec<_> = records.iter().map(|record| string(record, "type")).collect();
    assert_eq!(types, lines_and_types.map(|(_, kind)| kind));
    assert_contains(string(&records[0], "message"), "did you mean /undo?");
    assert_eq!(
        [0, 2, 4].map(|index| &records[8]["messages"][index]["content"]),
        ["/etc/hosts is empty", "/undo", "from a file\n\nwhy"]
    );
    assert!(cli.kv_files().is_empty());
    assert!(!cli.path("home/chats.sqlite").exists());
}

#[test]
fn a_first_line_shorter_than_a_byte_order_mark_is_answered_before_the_next_is_sent() {
    for (line, kind) in [("a", "reply"), ("", "error")] {
        let cli = Cli::new("llama");
        let mut chat = cli.chat(&[]);
        chat.send(line);
        let (answer, answered) = std::sync::mpsc::channel();
        let input = chat.child.stdin.take();
        let reader = std::thread::spawn(move || answer.send(chat.receive()));
        let record = answered.recv_timeout(std::time::Duration::from_secs(60));
        drop(input);
        let _ = reader.join().unwrap();
        assert_eq!(record.unwrap().unwrap()["type"], kind);
    }
}

#[test]
fn a_limit_that_reasoning_uses_up_is_named() {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    cli.write("m/chat_template.jinja", "{% for m in messages %}{{ m.content }}</think>{% endfor %}<think>");
    for (arguments, input) in [(&["run", "hi"][..], ""), (&["chat"], "hi\n")] {
        let ran = cli.ok(&[arguments, &["-m", "m", "--seed", "1", "--max-tokens", "6"]].concat(), input);
        assert_eq!(ran.out, "");
        assert_contains(&ran.err, "reasoning used up the limit of 6 tokens");
    }
}

#[test]
fn run_says_that_it_waits_for_a_silent_pipe() {
    use std::io::BufRead;
    let cli = Cli::new("llama");
    let mut run = Piped::new(cli.spawn(&[&["run", "question"][..], &SHORT].concat()));
    let mut notices = std::io::BufReader::new(run.child.stderr.take().unwrap()).lines();
    assert_contains(&notices.next().unwrap().unwrap(), "</dev/null");
    run.send("late");
    drop(run.child.stdin.take());
    assert_eq!(logits_hash(&run.receive().unwrap()), logits_hash(&cli.json(&["run", "question"], "late\n")[0]));
}
