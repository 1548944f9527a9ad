//! One request type, and its handle: iterated, awaited, stopped and dropped.

use crate::support::*;
use retake::{ErrorKind, FinishReason, Goal, Handle, Options, Prompt, Request, Runtime, Sequence, Setting, Update};
use std::ops::ControlFlow;
use std::time::Duration;

fn question(text: &str, seed: u64) -> Request {
    Request::new(Prompt::question(text), &seeded(seed, 12))
}

fn cold_bits(family: &str, request: Request) -> (Vec<u32>, String) {
    bits(&open(&model(family), make_cold).submit(request).unwrap().wait().unwrap())
}

/// Reading this prompt a token a step takes the real model seconds.
fn slow_request() -> (Runtime, Request) {
    let runtime = open(smollm2(), |options| options.step_tokens = 1);
    (runtime, Request::new(Prompt::tokens([7; 6000]), &seeded(1, 1)))
}

fn tokens(count: u32) -> Vec<u32> {
    (0..count).map(|index| 20 + index * index % 251).collect()
}

#[test]
fn a_handles_updates_make_up_its_reply() {
    let mut request = question("Hello there", 1);
    request.settings.logprobs = Some(2);
    let mut handle = open(&model("llama"), |_| {}).submit(request).unwrap();
    let mut read = Vec::new();
    let mut ids = Vec::new();
    let mut logprobs = Vec::new();
    let mut text = String::new();
    for update in &mut handle {
        match update {
            Update::Prompt { done, .. } => read.push(done),
            Update::Token { id, logprob, top_logprobs, .. } => {
                assert_eq!(top_logprobs.len(), 2);
                ids.push(id);
                logprobs.push(logprob.unwrap());
            }
            Update::Text(piece) => text += &piece,
            other => panic!("{other:?}"),
        }
    }
    let reply = handle.wait().unwrap();
    assert_eq!(read, [0, reply.prompt_tokens]);
    assert!(!text.is_empty());
    assert_eq!(text, reply.text);
    assert_eq!(ids, reply.token_ids);
    assert_eq!(Some(logprobs), reply.token_logprobs);
    assert_eq!(refusal(handle.wait()), ErrorKind::Request);
}

#[test]
fn many_requests_from_one_thread_equal_cold_runs_under_any_executor() {
    let requests = || (0..24).map(|seed| question(&format!("Question {}", seed % 5), seed));
    let expected: Vec<_> = requests().map(|request| cold_bits("qwen3_5", request)).collect();
    let runtime = open(&model("qwen3_5"), |_| {});
    let submit_all = || requests().map(|request| runtime.submit(request).unwrap()).collect::<Vec<Handle>>();

    let awaited = futures_executor::block_on(futures_util::future::join_all(submit_all()));
    assert_eq!(awaited.into_iter().map(|reply| bits(&reply.unwrap())).collect::<Vec<_>>(), expected);

    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let streamed = submit_all().into_iter().map(|mut handle| {
        tokio.spawn(async move {
            let mut ids = Vec::new();
            while let Some(update) = handle.next_update().await {
                if let Update::Token { id, .. } = update {
                    ids.push(id);
                }
            }
            (ids, handle.await.unwrap().logits_hash)
        })
    });
    let streamed = tokio.block_on(futures_util::future::try_join_all(streamed)).unwrap();
    assert_eq!(streamed, expected);

    let mut pending: Vec<_> = submit_all().into_iter().zip(expected).collect();
    while !pending.is_empty() {
        let index = Handle::wait_for_any(pending.iter_mut().map(|(handle, _)| handle), Duration::MAX).unwrap();
        let (mut handle, expected) = pending.remove(index);
        assert_eq!(bits(&handle.wait().unwrap()), expected);
    }
}

#[test]
fn dropping_a_handle_cancels_its_request() {
    let (runtime, request) = slow_request();
    let mut handle = runtime.submit(request).unwrap();
    handle.next();
    assert_eq!(Handle::wait_for_any([&mut handle], Duration::from_millis(1)), None);
    drop(handle);
    wait_until("the request ends", || runtime.status().unwrap().running == 0);
    assert!(runtime.status().unwrap().timings.prefill_tokens < 3000);
}

#[test]
fn a_request_that_is_stopped_before_its_first_token_is_interrupted() {
    let (runtime, request) = slow_request();
    let mut handle = runtime.submit(request).unwrap();
    handle.stop();
    assert_eq!(refusal(handle.wait()), ErrorKind::Interrupted);
}

/// Waking a task can drop it on the engine's thread, and with it the runtime's last clone.
#[test]
fn a_task_that_is_dropped_by_its_own_waking_leaves_the_host_working() {
    struct Task(std::sync::Mutex<Option<Handle>>, std::sync::mpsc::Sender<()>);
    impl std::task::Wake for Task {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.lock().unwrap().take();
            self.1.send(()).unwrap();
        }
    }
    let (runtime, request) = slow_request();
    let host = runtime.host().clone();
    let (dropped, has_dropped) = std::sync::mpsc::channel();
    let task = std::sync::Arc::new(Task(Some(runtime.submit(request).unwrap()).into(), dropped));
    drop(runtime);
    let waker = task.clone().into();
    let mut context = std::task::Context::from_waker(&waker);
    while task.0.lock().unwrap().as_mut().unwrap().poll_update(&mut context).is_ready() {}
    has_dropped.recv_timeout(Duration::from_secs(120)).unwrap();
    let other = Runtime::open_on(&host, Options::new(model("llama"))).unwrap();
    assert_eq!(
        bits(&other.submit(question("Hello", 1)).unwrap().wait().unwrap()),
        cold_bits("llama", question("Hello", 1))
    );
}

#[test]
fn only_a_request_that_asks_for_it_holds_its_pages() {
    let runtime = open(&model("llama"), |options| options.cache_bytes = Some(0));
    let prefill = |hold| {
        let mut request = Request::new(Prompt::tokens(tokens(70)), &seeded(1, 1));
        request.goal = Goal::Prefill;
        request.hold = hold;
        let mut handle = runtime.submit(request).unwrap();
        (handle.wait().unwrap().cached_tokens, handle)
    };
    let (_, _not_holding) = prefill(false);
    let (cached, holding) = prefill(true);
    assert_eq!(cached, 0);
    assert_eq!(prefill(false).0, 70);
    drop(holding);
    assert_eq!(prefill(false).0, 0);
}

#[test]
fn a_scored_continuation_has_the_bits_of_the_same_tokens_generated() {
    for family in ["llama", "gemma4", "qwen3_5"] {
        let mut sequence = Sequence::new(&open(&model(family), |options| options.step_tokens = 7));
        sequence.settings = seeded(2, 1);
        sequence.settings.logprobs = Some(0);
        sequence.append(&tokens(100)).unwrap();
        let mut writer = sequence.fork();
        let mut logprobs = Vec::new();
        // More than one step of scoring takes, however soon an end token comes.
        while logprobs.len() < 80 {
            logprobs.extend(writer.generate(80).unwrap().token_logprobs.unwrap());
        }
        let continuation = &writer.tokens()[100..];
        assert_eq!(sequence.score(continuation).unwrap(), logprobs, "{family}");
        assert_eq!(sequence.len(), 100);

        let mut request = Request::new(Prompt::tokens(tokens(100)), &seeded(1, 1));
        request.goal = Goal::Score(continuation.into());
        let cold = open(&model(family), make_cold).submit(request).unwrap().wait().unwrap();
        assert_eq!(cold.token_logprobs, Some(logprobs), "{family}");
    }
}

#[test]
fn a_score_reuses_its_prompt_and_refuses_what_cannot_be_scored() {
    let runtime = open(&model("llama"), |options| options.context = Some(120));
    let score = |continuation: Vec<u32>| {
        let mut request = Request::new(Prompt::tokens(tokens(100)), &seeded(1, 1));
        request.goal = Goal::Score(continuation);
        runtime.submit(request)?.wait()
    };
    assert_eq!(score(vec![30; 20]).unwrap().cached_tokens, 0);
    assert_eq!(score(vec![31; 20]).unwrap().cached_tokens, 96);
    assert_eq!(refusal(score(vec![30; 21])), ErrorKind::ContextFull);
    assert_eq!(refusal(score(Vec::new())), ErrorKind::Request);
    assert_eq!(refusal(score(vec![u32::MAX])), ErrorKind::Request);
}

#[test]
fn a_sequence_keeps_just_the_tokens_that_it_streamed_and_goes_on_from_them() {
    let runtime = open(smollm2(), |_| {});
    let mut sequence = Sequence::new(&runtime);
    sequence.settings = seeded(1, 1);
    let start = sequence.append(&runtime.tokenize("1, 2, 3, 4, 5, 6, 7, 8, 9,").unwrap()).unwrap().end;
    let mut unbroken = sequence.fork();
    let mut seen = Vec::new();
    let stop_at_once = |update| {
        if let Update::Token { id, .. } = update {
            seen.push(id);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    };
    assert_eq!(sequence.stream(2000, stop_at_once).unwrap().finish_reason, FinishReason::Interrupted);
    assert_eq!(sequence.tokens()[start..], seen);
    sequence.generate(4).unwrap();
    unbroken.generate(seen.len() + 4).unwrap();
    assert_eq!(sequence.tokens(), unbroken.tokens());
}

#[test]
fn an_error_has_its_hint_and_its_setting_apart_and_names_no_flag() {
    let runtime = open(&model("llama"), |options| options.context = Some(8));
    let error = runtime.submit(Request::new(Prompt::tokens([30; 8]), &seeded(1, 1))).err().unwrap();
    assert_eq!(error.setting(), Some(Setting::Context));
    assert_eq!(error.message(), "the prompt has 8 tokens, and the context of 8 must hold it and the reply");
    assert_eq!(error.hint().unwrap(), "shorten it, or raise `Options::context`");
    let worded = error.worded(|setting| (setting == Setting::Context).then_some("n_ctx"));
    assert_eq!(worded.to_string(), format!("{}; shorten it, or raise n_ctx", worded.message()));
    Cli::new("llama").fails(&["run", "--ctx", "8", "Hello there"], "", 1, &["shorten it, or raise --ctx"]);
}

#[test]
fn a_chat_keeps_what_it_had_prepared_when_its_question_takes_over() {
    let mut options = Options::new(smollm2());
    options.cache_bytes = Some(0);
    options.step_tokens = 64;
    // Background work waits for every request on its host, and gives way to every question about its progress.
    let runtime = Runtime::open_on(&retake::Host::new(u64::MAX).unwrap(), options).unwrap();
    let mut chat = retake::Chat::new(&runtime).unwrap();
    chat.set_settings(seeded(1, 1)).unwrap();
    chat.set_system(Some(&"Be brief. ".repeat(600))).unwrap();
    chat.prepare();
    wait_until("two pages are prepared", || {
        std::thread::sleep(Duration::from_millis(250));
        runtime.status().unwrap().timings.prefill_tokens >= 64
    });
    assert!(chat.send("Hello", go_on).unwrap().cached_tokens >= 64);
}

#[test]
fn a_prompt_far_past_the_context_is_refused_from_its_beginning_and_one_that_just_fits_is_not() {
    let cli = Cli::new("llama");
    cli.copy_model("llama", "m");
    let mut config = read_json(&format!("{}/config.json", model("llama")));
    config["max_position_embeddings"] = 1_000_000.into();
    cli.write("m/config.json", config.to_string());
    let with_context = |context| open(cli.path("m").to_str().unwrap(), |options| options.context = Some(context));
    let settings = seeded(1, 1);

    // A template that can't be rendered shows that the refusal comes before any copy is made.
    cli.copy_model("llama", "unrendered");
    cli.write("unrendered/config.json", config.to_string());
    cli.write("unrendered/chat_template.jinja", "{{ raise_exception('rendered') }}");
    let unrendered = open(cli.path("unrendered").to_str().unwrap(), |options| options.context = Some(40_000));
    let reply = retake::Message::new(retake::Role::Assistant, "word ".repeat(1_600_000));
    for messages in [vec![user(&reply.content)], vec![user(&"word ".repeat(20_000)); 80], vec![user("hi"), reply]] {
        let refused = unrendered.encode(Prompt::messages(&messages[..]), &settings).err().unwrap();
        assert_eq!(refused.kind(), ErrorKind::ContextFull);
        let counted: usize = refused.message().split(' ').nth(4).unwrap().parse().unwrap();
        assert!((40_000..80_000).contains(&counted), "{refused}");
    }

    let long = [user(&"the <|im_end|> and é ".repeat(12_000))];
    let tokens = with_context(1_000_000).tokenize_chat(&long, &settings).unwrap().len();
    assert!(with_context(tokens + 1).encode(Prompt::messages(&long[..]), &settings).is_ok());
    assert_eq!(refusal(with_context(tokens).encode(Prompt::messages(&long[..]), &settings)), ErrorKind::ContextFull);
}
