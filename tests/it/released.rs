//! A program written against release 0.1.0, which uses all of its public API.
//!
//! **This file is never edited.** If a change makes it fail or stops it from compiling, that change breaks the
//! release's users. So it shares no helper with the other tests, and it pins neither the wording of a message nor
//! anything that an addition to the API would change.

use retake::{
    Chat, Device, Dtype, Error, ErrorKind, Event, FinishReason, Home, Message, Notice, Options, Overflow, Priorities,
    Quant, Reply, Result, Retention, Role, Runtime, Sampling, Sequence, Settings,
};
use serde_json::{Value, from_value, json, to_value};
use std::fmt::Debug;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The tiny Llama's reply to `Hello`, with the seed 1.
const HELLO_TOKENS: [u32; 8] = [186, 210, 135, 135, 158, 259, 120, 120];
const HELLO_TEXT: &str = "\u{fffd}\u{16}\u{fffd}\u{fffd}\u{fffd} the\u{fffd}\u{fffd}";
const HELLO_HASH: &str = "67206c94280b79add919d24dbe35979d95406d12230c5f19f4017841c775b36c";
const HELLO_PROMPT_TOKENS: usize = 12;

fn options(fixture: &str) -> Options {
    let mut options = Options::new(format!("{}/tests/fixtures/{fixture}", env!("CARGO_MANIFEST_DIR")));
    options.device = Device::Cpu;
    options.threads = Some(1);
    options
}

fn llama(change: impl FnOnce(&mut Options)) -> Result<Runtime> {
    let mut options = options("models/llama");
    change(&mut options);
    Runtime::open(options)
}

fn seeded(runtime: &Runtime, seed: u64) -> Settings {
    let mut settings: Settings = runtime.settings();
    settings.seed = Some(seed);
    settings.max_tokens = Some(8);
    settings.date = Some(String::from("2025-01-15"));
    settings
}

fn go_on(_: Event) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

fn hello() -> [Message; 1] {
    [Message::new(Role::User, "Hello")]
}

fn say_hello(runtime: &Runtime) -> Result<Reply> {
    runtime.reply(&hello(), &seeded(runtime, 1), go_on)
}

fn seeded_chat(runtime: &Runtime) -> Result<Chat> {
    let mut chat = Chat::new(runtime)?;
    chat.set_settings(seeded(runtime, 1))?;
    Ok(chat)
}

fn questions(chat: &Chat) -> Vec<String> {
    chat.messages().into_iter().filter(|message| message.role == Role::User).map(|message| message.content).collect()
}

/// The hash that a runtime with no cache gives for the chat's last reply.
fn cold_hash(chat: &Chat) -> Result<String> {
    let mut messages: Vec<Message> = chat.messages();
    messages.pop();
    Ok(llama(|options| options.cache = false)?.reply(&messages, &chat.settings(), go_on)?.logits_hash)
}

#[track_caller]
fn refusal<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("the call should have been refused").kind()
}

#[test]
fn the_types_have_their_traits() {
    fn shared<T: Send + Sync + Unpin + 'static>() {}
    fn sent<T: Send + Unpin + 'static>() {}
    fn cloned<T: Clone>() {}
    fn data<T: Clone + Debug + PartialEq + Send + Sync + Unpin + 'static>() {}
    fn exact_data<T: Clone + Debug + Eq + Send + Sync + Unpin + 'static>() {}
    fn copied<T: Copy + Debug + Eq + Send + Sync + Unpin + 'static>() {}
    fn copied_with_floats<T: Copy + Debug + PartialEq + Send + Sync + Unpin + 'static>() {}
    fn error<T: std::error::Error + Clone + Send + Sync + 'static>() {}

    shared::<Runtime>();
    cloned::<Runtime>();
    shared::<Options>();
    cloned::<Options>();
    shared::<Sequence>();
    sent::<Chat>();
    error::<Error>();
    data::<Reply>();
    data::<Settings>();
    exact_data::<Home>();
    exact_data::<Message>();
    exact_data::<Notice>();
    exact_data::<Priorities>();
    copied::<Device>();
    copied::<Dtype>();
    copied::<ErrorKind>();
    copied::<Event<'static>>();
    copied::<FinishReason>();
    copied::<Overflow>();
    copied::<Quant>();
    copied::<Retention>();
    copied::<Role>();
    copied_with_floats::<Sampling>();

    let _: Result<(), std::io::Error> = Ok(());
    let _: fn() -> ExitCode = retake::command_line;
}

#[test]
fn seeds_give_the_replies_that_they_gave() -> Result<()> {
    let cases = [
        ("models/llama", Quant::Q8_0, 1, HELLO_TOKENS),
        ("models/llama", Quant::Q8_0, 2, [135, 135, 65, 16, 135, 8, 282, 8]),
        ("models/llama", Quant::None, 1, [45, 66, 7, 8, 132, 282, 120, 120]),
        ("models/llama", Quant::Q4_0, 1, [171, 22, 120, 120, 152, 297, 120, 120]),
        ("models/gemma4", Quant::Q8_0, 1, [290, 215, 306, 317, 56, 188, 196, 111]),
        ("models/qwen3_5", Quant::Q8_0, 1, [256, 148, 94, 127, 223, 168, 94, 212]),
        ("gguf/llama_k.gguf", Quant::Q8_0, 1, [57, 284, 80, 151, 172, 21, 120, 277]),
    ];
    for (fixture, quant, seed, expected) in cases {
        let mut options = options(fixture);
        options.quant = quant;
        let runtime = Runtime::open(options)?;
        let reply = runtime.reply(&hello(), &seeded(&runtime, seed), go_on)?;
        assert_eq!(reply.token_ids, expected, "{fixture} in {quant} with the seed {seed}");
    }
    Ok(())
}

#[test]
fn a_reply_has_its_fields_and_its_json() -> Result<()> {
    let runtime = llama(|options| options.drafts = false)?;
    let reply = say_hello(&runtime)?;
    let expected = json!({
        "type": "reply",
        "text": HELLO_TEXT,
        "token_ids": HELLO_TOKENS,
        "finish_reason": "length",
        "seed": 1,
        "logits_hash": HELLO_HASH,
        "prompt_tokens": HELLO_PROMPT_TOKENS,
        "cached_tokens": 0,
        "disk_tokens": 0,
        "drafted_tokens": 0,
        "dropped_turns": 0,
        "approximate": false,
        "first_token_ms": reply.first_token_ms,
        "total_ms": reply.total_ms,
    });
    let record = to_value(&reply).unwrap();
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&record[field], value, "{field}");
    }
    assert_eq!(reply.message(), Message::new(Role::Assistant, HELLO_TEXT));

    assert_eq!(reply.text, String::from(HELLO_TEXT));
    assert_eq!(reply.reasoning, None::<String>);
    assert_eq!(reply.token_ids, Vec::<u32>::from(HELLO_TOKENS));
    assert_eq!(reply.finish_reason, FinishReason::Length);
    assert_eq!(reply.seed, 1_u64);
    assert_eq!(reply.logits_hash, String::from(HELLO_HASH));
    assert_eq!(reply.prompt_tokens, HELLO_PROMPT_TOKENS);
    assert_eq!([reply.cached_tokens, reply.disk_tokens, reply.drafted_tokens, reply.dropped_turns], [0_usize; 4]);
    assert!(!reply.approximate);
    assert!((0.0_f64..=reply.total_ms).contains(&reply.first_token_ms));
    assert_eq!(reply.prompt_token_ids, None::<Vec<u32>>);
    assert_eq!(reply.top_logprobs, None::<Vec<Vec<(u32, f32)>>>);

    let again = std::thread::spawn({
        let clone = runtime.clone();
        move || say_hello(&clone)
    });
    assert_eq!(again.join().unwrap()?.cached_tokens, HELLO_PROMPT_TOKENS - 1);
    Ok(())
}

#[test]
fn options_have_their_defaults() {
    let options = Options::new("name");
    assert_eq!(options.model, "name");
    assert_eq!(options.quant, Quant::Q8_0);
    assert_eq!(options.device, Device::Auto);
    assert_eq!(options.dtype, None);
    assert_eq!(options.home, None);
    assert!(!options.offline);
    assert!(options.cache);
    assert!(options.drafts);
    assert_eq!(options.salt, "");
    assert_ne!(Options::default().model, "");
}

#[test]
fn options_that_are_not_the_model_change_no_logit() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let runtime = llama(|options| {
        options.threads = Some(2_usize);
        options.kernels = Some(String::from("scalar"));
        options.context = Some(256_usize);
        options.home = Some(Home::at(folder.path()));
        options.offline = true;
        options.cache = true;
        options.cache_bytes = Some(1_u64 << 20);
        options.device_cache_bytes = Some(1_u64 << 20);
        options.disk_cache_bytes = 1_u64 << 20;
        options.kv_limit_bytes = Some(1_u64 << 22);
        options.offload_threshold = 50_u8;
        options.salt = String::from("mine");
        options.drafts = false;
        options.parallel = 2_usize;
        options.step_tokens = 5_usize;
    })?;
    assert_eq!(runtime.context(), 256_usize);
    let device: String = runtime.device();
    assert!(device.starts_with("cpu"), "{device}");

    let mut settings = seeded(&runtime, 1);
    let for_a_minute = Retention::new(90, Some(Duration::from_secs(60)))?;
    settings.priorities = Priorities::default().range(0..8, for_a_minute)?.generated(Retention::new(0, None)?);
    assert_eq!(runtime.reply(&hello(), &settings, go_on)?.logits_hash, HELLO_HASH);
    Ok(())
}

#[test]
fn candle_runs_in_each_type() -> Result<()> {
    let first_logprob = |runtime: &Runtime| -> Result<f32> {
        let mut settings = seeded(runtime, 1);
        settings.logprobs = Some(1);
        Ok(runtime.reply(&hello(), &settings, go_on)?.top_logprobs.unwrap()[0][0].1)
    };
    let expected = first_logprob(&llama(|options| options.quant = Quant::None)?)?;
    for (dtype, tolerance) in [(Dtype::F32, 0.02), (Dtype::F16, 0.1), (Dtype::Bf16, 0.5)] {
        let runtime = llama(|options| {
            options.device = Device::CandleCpu;
            options.quant = Quant::None;
            options.dtype = Some(dtype);
        })?;
        let logprob = first_logprob(&runtime)?;
        assert!((logprob - expected).abs() < tolerance, "{dtype:?}: {logprob} for {expected}");
    }
    Ok(())
}

#[test]
fn names_parse_and_print() -> Result<()> {
    for (name, quant) in [("none", Quant::None), ("q8_0", Quant::Q8_0), ("q4_0", Quant::Q4_0)] {
        assert_eq!(name.parse::<Quant>()?, quant);
        assert_eq!(quant.to_string(), name);
    }
    for (name, device) in [
        ("auto", Device::Auto),
        ("cpu", Device::Cpu),
        ("cuda", Device::Cuda(0)),
        ("cuda:1", Device::Cuda(1_usize)),
        ("metal", Device::Metal),
        ("candle-cpu", Device::CandleCpu),
    ] {
        assert_eq!(name.parse::<Device>()?, device);
    }
    for (name, dtype) in [("BF16", Dtype::Bf16), ("f16", Dtype::F16), ("f32", Dtype::F32)] {
        assert_eq!(name.parse::<Dtype>()?, dtype);
    }
    assert_eq!(refusal("nonsense".parse::<Quant>()), ErrorKind::Setting);
    assert_eq!(refusal("nonsense".parse::<Device>()), ErrorKind::Setting);
    assert_eq!(refusal("nonsense".parse::<Dtype>()), ErrorKind::Setting);
    Ok(())
}

#[test]
fn messages_read_and_write_openais_json() -> Result<()> {
    for (name, role) in [("system", Role::System), ("user", Role::User), ("assistant", Role::Assistant)] {
        assert_eq!(to_value(role).unwrap(), name);
        assert_eq!(from_value::<Role>(json!(name)).unwrap(), role);
        let record = json!({ "role": name, "content": "text" });
        assert_eq!(to_value(Message::new(role, "text")).unwrap(), record);
        assert_eq!(from_value::<Message>(record).unwrap(), Message::new(role, String::from("text")));
    }
    assert_eq!(from_value::<Role>(json!("developer")).unwrap(), Role::System);

    let parts = json!([{ "type": "text", "text": "a" }, { "type": "text", "text": "b" }]);
    let in_parts = json!({ "role": "developer", "content": parts });
    assert_eq!(from_value::<Message>(in_parts.clone()).unwrap(), Message::new(Role::System, "ab"));
    assert_eq!(<Message as TryFrom<Value>>::try_from(in_parts)?, Message::new(Role::System, "ab"));
    assert_eq!(refusal(Message::try_from(json!({ "role": "nobody", "content": "a" }))), ErrorKind::Request);

    let mut thoughtful = Message::new(Role::User, "");
    thoughtful.role = Role::Assistant;
    thoughtful.content = String::from("so");
    thoughtful.reasoning = Some(String::from("because"));
    let record = json!({ "role": "assistant", "content": "so", "reasoning_content": "because" });
    assert_eq!(to_value(&thoughtful).unwrap(), record);
    assert_eq!(from_value::<Message>(record).unwrap(), thoughtful);
    Ok(())
}

#[test]
fn settings_read_and_write_their_json() {
    let mut settings = Settings::default();
    assert_eq!(settings.sampling, Sampling::default());
    assert_eq!(settings.overflow, Overflow::default());
    assert_eq!(from_value::<Settings>(json!({})).unwrap(), settings);
    assert_eq!(from_value::<Sampling>(json!({})).unwrap(), settings.sampling);

    settings.sampling.temperature = 0.5;
    settings.seed = Some(7_u64);
    settings.max_tokens = Some(9_usize);
    settings.stop = vec![String::from("end")];
    settings.think = Some(false);
    settings.overflow = Overflow::Error;
    settings.date = Some(String::from("2025-01-15"));
    let written_by_the_release = json!({
        "sampling": { "repeat_penalty": 1.0, "temperature": 0.5, "top_k": 40, "top_p": 0.95, "min_p": 0.0 },
        "seed": 7,
        "max_tokens": 9,
        "stop": ["end"],
        "think": false,
        "overflow": "error",
        "date": "2025-01-15",
    });
    assert_eq!(from_value::<Settings>(written_by_the_release).unwrap(), settings);
    assert_eq!(from_value::<Settings>(to_value(&settings).unwrap()).unwrap(), settings);
    assert_eq!(to_value(settings.sampling).unwrap()["temperature"], 0.5);

    assert_eq!(Overflow::default(), Overflow::Drop);
    assert_eq!(from_value::<Overflow>(json!("drop")).unwrap(), Overflow::Drop);
    assert_eq!(to_value([Overflow::Drop, Overflow::Error]).unwrap(), json!(["drop", "error"]));
    let reasons = [FinishReason::Stop, FinishReason::Length, FinishReason::Interrupted];
    assert_eq!(to_value(reasons).unwrap(), json!(["stop", "length", "interrupted"]));
}

#[test]
fn sampling_and_stop_strings_shape_a_reply() -> Result<()> {
    let runtime = llama(|_| {})?;
    let mut settings = seeded(&runtime, 1);
    settings.sampling.repeat_penalty = 1.3_f32;
    settings.sampling.temperature = 1.5_f32;
    settings.sampling.top_k = 10_usize;
    settings.sampling.top_p = 0.9_f32;
    settings.sampling.min_p = 0.05_f32;
    assert_eq!(runtime.reply(&hello(), &settings, go_on)?.token_ids, [130, 7, 147, 5, 274, 274, 284, 247]);

    let mut settings = seeded(&runtime, 1);
    settings.stop.push(" the".into());
    let stopped = runtime.reply(&hello(), &settings, go_on)?;
    assert_eq!(stopped.finish_reason, FinishReason::Stop);
    assert_eq!(stopped.text, HELLO_TEXT.split(" the").next().unwrap());
    Ok(())
}

#[test]
fn events_join_to_the_reasoning_and_the_text() -> Result<()> {
    let runtime = Runtime::open(options("models/qwen3_5"))?;
    for think in [true, false] {
        let mut settings = seeded(&runtime, 1);
        settings.think = Some(think);
        let mut progress = None;
        let mut reasoning = String::new();
        let mut text = String::new();
        let reply = runtime.reply(&hello(), &settings, |event| {
            match event {
                Event::Prompt { done, total, .. } => progress = Some([done, total]),
                Event::Reasoning(piece) => reasoning += piece,
                Event::Text(piece) => text += piece,
                Event::Waiting => {}
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        assert_eq!(progress, Some([reply.prompt_tokens; 2]));
        assert_eq!(reasoning.is_empty(), !think);
        assert_eq!(text.is_empty(), think);
        assert_eq!(reply.reasoning, think.then_some(reasoning));
        assert_eq!(reply.text, text);
    }
    Ok(())
}

/// Candle, a token at a time, needs seconds for either request, so neither ends before it is stopped.
#[test]
fn breaking_stops_a_prompt_or_a_reply() -> Result<()> {
    let runtime = llama(|options| {
        options.device = Device::CandleCpu;
        options.quant = Quant::None;
        options.step_tokens = 1;
        options.drafts = false;
    })?;
    let mut settings = seeded(&runtime, 1);
    settings.sampling.temperature = 0.0;
    settings.max_tokens = None;
    let mut chat = Chat::new(&runtime)?;
    chat.set_settings(settings)?;
    assert_eq!(refusal(chat.send(&"~".repeat(4000), |_| ControlFlow::Break(()))), ErrorKind::Interrupted);
    assert_eq!(chat.turns(), 0);

    let partial = chat.send("Hello", |event| match event {
        Event::Text(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    })?;
    assert_eq!(partial.finish_reason, FinishReason::Interrupted);
    assert_eq!(chat.messages()[1], partial.message());
    Ok(())
}

#[test]
fn text_becomes_tokens_and_back() -> Result<()> {
    let runtime = llama(|_| {})?;
    assert_eq!(runtime.tokenize("Hello")?, [39_u32, 318, 78]);
    assert_eq!(runtime.detokenize(&[39, 318, 78]), "Hello");

    let mut settings = seeded(&runtime, 1);
    settings.logprobs = Some(0_usize);
    let prompt: Vec<u32> = runtime.tokenize_chat(&hello(), &settings)?;
    assert_eq!(prompt.len(), HELLO_PROMPT_TOKENS);
    assert_eq!(runtime.reply(&hello(), &settings, go_on)?.prompt_token_ids, Some(prompt));
    Ok(())
}

#[test]
fn a_sequence_is_extended_cut_and_forked() -> Result<()> {
    const PROMPT: [u32; 4] = [328, 39, 318, 78];
    const CONTINUATION: [u32; 8] = [50, 278, 8, 5, 258, 102, 102, 79];
    let runtime = llama(|_| {})?;
    let mut sequence = Sequence::new(&runtime);
    assert!(sequence.is_empty());
    sequence.settings = seeded(&runtime, 1);
    sequence.settings.logprobs = Some(2);
    assert_eq!(sequence.append(&PROMPT[..2])?, 0..2);
    let aside = sequence.append(&[40, 41, 42])?;
    sequence.append(&PROMPT[2..])?;

    let mut shifted: Sequence = sequence.fork();
    sequence.erase(aside.clone())?;
    assert_eq!(sequence.tokens(), PROMPT);
    let reply = sequence.generate(8)?;
    assert_eq!(reply.token_ids, CONTINUATION);
    assert_eq!(reply.logits_hash, "2195b0b999a21e87a9e677c1f4c79b50ef0bf0d73b0873255cf836dffa8a8c23");
    assert_eq!(reply.top_logprobs.unwrap()[0], [(147, -2.1764193), (174, -2.8159928)]);
    assert_eq!(sequence.len(), 12_usize);

    sequence.truncate(7)?;
    assert_eq!(sequence.generate(5)?.token_ids, CONTINUATION[3..]);
    sequence.reset();
    assert!(sequence.is_empty());

    shifted.erase_shifted(aside)?;
    assert!(shifted.is_approximate());
    assert!(shifted.fork().generate(1)?.approximate);
    shifted.recompute()?;
    assert!(!shifted.is_approximate());
    assert_eq!(shifted.generate(8)?.logits_hash, reply.logits_hash);
    Ok(())
}

#[test]
fn a_chat_is_edited_undone_and_asked_again() -> Result<()> {
    let runtime = llama(|_| {})?;
    let mut chat = seeded_chat(&runtime)?;
    assert_eq!(chat.settings(), seeded(&runtime, 1));
    assert_eq!(chat.send("Hello", go_on)?.logits_hash, HELLO_HASH);
    chat.prepare();
    chat.send("two", go_on)?;
    chat.send("three", go_on)?;
    assert_eq!(chat.turns(), 3_usize);

    chat.erase(2..=2)?;
    assert_eq!(questions(&chat), ["Hello", "three"]);
    chat.undo()?;
    assert_eq!(questions(&chat), ["Hello", "two", "three"]);
    chat.redo()?;
    assert_eq!(questions(&chat), ["Hello", "three"]);

    chat.edit(2, "second")?;
    chat.edit_reply(1, "Hi")?;
    chat.set_system(Some("Be brief."))?;
    let beginning = [
        Message::new(Role::System, "Be brief."),
        Message::new(Role::User, "Hello"),
        Message::new(Role::Assistant, "Hi"),
        Message::new(Role::User, "second"),
    ];
    assert_eq!(chat.messages()[..4], beginning);
    assert_eq!(chat.send("last", go_on)?.logits_hash, cold_hash(&chat)?);

    chat.set_system(None)?;
    let replies: Vec<Reply> = chat.replay(1, go_on)?;
    assert_eq!(replies.len(), 3);
    assert_eq!(replies[0].logits_hash, HELLO_HASH);
    chat.rewind(1)?;
    assert_eq!(chat.retry(1, go_on)?.token_ids, [135, 135, 65, 16, 135, 8, 282, 8]);
    assert_eq!(questions(&chat), ["Hello"]);
    Ok(())
}

#[test]
fn a_chat_has_branches_and_marks() -> Result<()> {
    let mut chat = seeded_chat(&llama(|_| {})?)?;
    chat.send("one", go_on)?;
    chat.mark("start")?;
    chat.send("two", go_on)?;
    chat.fork("other")?;
    assert_eq!(chat.branch(), "other");
    chat.rewind_to("start")?;
    assert_eq!(questions(&chat), ["one"]);
    chat.switch("main")?;
    assert_eq!(questions(&chat), ["one", "two"]);
    chat.drop_name("other")?;
    assert_eq!(refusal(chat.switch("other")), ErrorKind::Request);
    Ok(())
}

#[test]
fn a_chat_is_shifted_and_made_exact_again() -> Result<()> {
    let mut chat = seeded_chat(&llama(|_| {})?)?;
    for (turn, question) in (1..).zip(["one", "two", "three"]) {
        chat.send(question, go_on)?;
        chat.edit_reply(turn, "plain words")?;
    }
    chat.recompute(go_on)?;
    chat.erase_shifted(2..=2)?;
    assert!(chat.is_approximate());
    assert!(chat.send("four", go_on)?.approximate);
    assert_ne!(chat.recompute(go_on)?, 0_usize);
    assert!(!chat.is_approximate());
    assert_eq!(chat.send("five", go_on)?.logits_hash, cold_hash(&chat)?);
    Ok(())
}

#[test]
fn a_full_context_drops_turns_or_refuses() -> Result<()> {
    let mut chat = seeded_chat(&llama(|options| options.context = Some(128))?)?;
    let question = "~".repeat(70);
    chat.send(&question, go_on)?;
    assert_eq!(chat.send(&question, go_on)?.dropped_turns, 1);
    let mut settings = chat.settings();
    settings.overflow = Overflow::Error;
    chat.set_settings(settings)?;
    assert_eq!(refusal(chat.send(&question, go_on)), ErrorKind::ContextFull);
    Ok(())
}

#[test]
fn a_saved_chat_is_shared_reopened_and_forgotten() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let open = || Chat::open(&llama(|options| options.home = Some(Home::at(folder.path().to_owned())))?, "kept");
    {
        let mut writer = open()?;
        let mut reader = open()?;
        writer.set_settings(seeded(&llama(|_| {})?, 1))?;
        writer.send("Hello", go_on)?;
        writer.send("a secret", go_on)?;
        assert!(reader.sync()?);
        assert!(!reader.sync()?);
        assert_eq!(reader.messages(), writer.messages());
    }

    let mut chat = open()?;
    assert_eq!(questions(&chat), ["Hello", "a secret"]);
    let replies = chat.replay(1, go_on)?;
    assert_eq!(replies[0].logits_hash, HELLO_HASH);
    assert_eq!(replies[0].disk_tokens, HELLO_PROMPT_TOKENS - 1);
    chat.forget(2..=2)?;
    chat.undo()?;
    assert_eq!(questions(&chat), ["Hello"]);
    Ok(())
}

#[test]
fn homes_are_values() {
    assert_eq!(Home::at("here"), Home::at(Path::new("here")));
    assert_ne!(Home::at("here"), Home::at("there"));
    match Home::platform() {
        Ok(home) => assert_ne!(home, Home::at("here")),
        Err(cause) => assert_eq!(cause.kind(), ErrorKind::Io),
    }
}

#[test]
fn notices_tell_of_progress_and_trouble() -> Result<()> {
    // No folder can be made under a file, so the converted weights can't be kept.
    let file = tempfile::NamedTempFile::new().unwrap();
    let notices = Arc::new(Mutex::new(Vec::new()));
    let runtime = llama(|options| {
        let notices = notices.clone();
        options.home = Some(Home::at(file.path()));
        options.on_notice(move |notice: Notice| notices.lock().unwrap().push(notice));
    })?;
    assert_eq!(say_hello(&runtime)?.logits_hash, HELLO_HASH);

    let mut finished_tasks: Vec<String> = Vec::new();
    let mut warnings: Vec<String> = Vec::new();
    for notice in notices.lock().unwrap().drain(..) {
        match notice {
            Notice::Progress { task, done_bytes, total_bytes, .. } if u64::eq(&done_bytes, &total_bytes) => {
                finished_tasks.push(task);
            }
            Notice::Warning(text) => warnings.push(text),
            _ => {}
        }
    }
    assert!(!finished_tasks.is_empty());
    assert!(!warnings.is_empty());
    Ok(())
}

#[test]
fn errors_have_kinds_and_a_message() -> Result<()> {
    let runtime = llama(|_| {})?;
    assert_eq!(refusal(llama(|options| options.threads = Some(0))), ErrorKind::Setting);
    assert_eq!(refusal(Retention::new(101, None)), ErrorKind::Setting);
    assert_eq!(refusal(Chat::open(&runtime, "homeless")), ErrorKind::Setting);
    assert_eq!(refusal(Chat::new(&runtime)?.undo()), ErrorKind::Request);
    assert_eq!(refusal(Sequence::new(&runtime).append(&[40; 5000])), ErrorKind::ContextFull);
    assert_eq!(refusal(Runtime::open(options("models/missing"))), ErrorKind::Model);
    assert_eq!(refusal(say_hello(&llama(|options| options.kv_limit_bytes = Some(1024))?)), ErrorKind::Memory);
    assert_eq!(refusal(llama(|options| options.device = Device::Cuda(999))), ErrorKind::Device);
    // Only the command has an output whose reader can go.
    assert_ne!(ErrorKind::Closed, ErrorKind::Io);

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("chats.sqlite"), [7; 9000]).unwrap();
    let damaged = llama(|options| options.home = Some(Home::at(folder.path())))?;
    assert_eq!(refusal(Chat::open(&damaged, "any")), ErrorKind::Store);

    let error: Error = Retention::new(101, None).unwrap_err();
    let boxed: Box<dyn std::error::Error + Send + Sync> = error.clone().into();
    assert_eq!(boxed.to_string(), error.to_string());
    assert_eq!(error.to_string().lines().count(), 1);
    Ok(())
}
