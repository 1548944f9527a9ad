use super::format::DESCRIBED;
use super::*;
use crate::guide::{Guide, Next};
use crate::message::{Message, Role};
use crate::step::Token;
use crate::text::{Follower, Outline, Rendering, Start, Stream, Template, Thinking, Tokenizer, Vocabulary};
use crate::tool::{Tool, ToolCall, ToolChoice};
use serde_json::json;
use std::path::Path;
use std::sync::Arc;

const ANYWHERE: CallPlaces = CallPlaces { after_text: true, bare: true, required: false };
const ENDS: [&str; 6] = ["<|im_end|>", "<|eot_id|>", "</s>", "<|end_of_text|>", "<|call|>", "<|tool_response>"];
const MARKERS: &str = r#"<think> </think> <tool_call> </tool_call> <|tool_call|> <|python_tag|> [TOOL_CALLS] [ARGS]
    [CALL_ID] <|tool_call> <tool_call|> <|"|> <|channel> <channel|> <|channel|> <|message|> <|start|> <|end|>"#;

/// In the order of their keys, as Gemma writes them.
const WEATHER: &str = concat!(
    r#"{"city": "Tromsø \"N\"\n}, {</tool_call>", "code": "007", "days": [1.50, -2e3], "#,
    r#""extra": {"on": true, "why": "a:b"}, "late": false, "note": null}"#
);

fn tools() -> Vec<Tool> {
    let properties = json!({
        "city": { "type": "string", "description": "Where" },
        "code": { "type": "string" },
        "days": { "type": ["array", "string"], "items": { "type": "number" } },
        "extra": { "type": "object" },
        "late": { "description": "Of any type" },
        "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
    });
    vec![
        Tool::new("get.weather", "The weather", json!({ "type": "object", "properties": properties })),
        Tool::new("now", "The time", json!({ "type": "object", "properties": {} })),
    ]
}

/// A tiny tokenizer with more special tokens.
fn tokenizer(markers: &[&str], visible: &[&str]) -> Tokenizer {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/models/llama/tokenizer.json");
    let mut inner = tokenizers::Tokenizer::from_file(path).unwrap();
    inner.add_special_tokens(markers.iter().map(|&marker| tokenizers::AddedToken::from(marker, true))).unwrap();
    Tokenizer::new(inner, "", visible)
}

/// The text, and each call's name and arguments.
fn read<'a>(
    notation: &Arc<Notation>,
    start: Start,
    pieces: impl Iterator<Item = &'a [u8]>,
) -> (String, Vec<(String, String)>) {
    // Stop strings apply to text alone, and not to what may be the beginning of a call.
    let mut stream = Stream::new(vec!["Tromsø".into(), "ll>\n".into(), "\"".into()], start);
    stream.read_calls(CallReader::new(notation, &tools(), ANYWHERE));
    let mut given: Vec<_> = pieces.map(|bytes| stream.push(bytes)).collect();
    given.push(stream.finish());
    assert_eq!(given.iter().map(|piece| piece.answer.as_str()).collect::<String>(), stream.whole.answer);
    let mut calls = Vec::new();
    let mut open = (String::new(), String::new());
    for piece in given.into_iter().flat_map(|piece| piece.calls) {
        match piece {
            CallPiece::Name(name) => open.0 = name,
            CallPiece::Arguments(json) => open.1 += &json,
            CallPiece::End => calls.push(std::mem::take(&mut open)),
        }
    }
    (stream.whole.answer, calls)
}

fn both_calls() -> Vec<(String, String)> {
    vec![("get.weather".into(), WEATHER.into()), ("now".into(), "{}".into())]
}

#[test]
fn each_format_gives_the_same_parts_however_its_text_is_split() {
    let tagged = "<parameter=city>\nTromsø \"N\"\n}, {</tool_call>\n</parameter>\n\
        <parameter=code>\n007\n</parameter>\n\
        <parameter=days>\n[1.50, -2e3]\n</parameter>\n\
        <parameter=extra>\n{\"on\": true, \"why\": \"a:b\"}\n</parameter>\n\
        <parameter=late>\nFalse\n</parameter>\n<parameter=note>\nnull\n</parameter>\n";
    let bare = "{city:'Tromsø \"N\"\n}, {</tool_call>',code:'007',days:[1.50,-2e3],extra:{on:true,'why':'a:b'},\
        late:false,note:None}"
        .replace('\'', bare::QUOTE);
    let [one, other] = [("get.weather", WEATHER), ("now", "{}")]
        .map(|(name, arguments)| format!(r#"{{"name": "{name}", "arguments": {arguments}}}"#));
    let [llama_one, llama_other] = [&one, &other].map(|call| call.replace("arguments", "parameters"));
    let header = "<|channel|>commentary json<|message|>";
    let replies = [
        format!("Well <.\n<tool_call>\n{one}\n</tool_call>\n<tool_call>\n{other}\n</tool_call>"),
        format!(
            "Well <.\n\n<tool_call>\n<function=get.weather>\n{tagged}</function>\n</tool_call>\n\
             <tool_call>\n<function=now>\n</function>\n</tool_call>"
        ),
        format!("Well <.<|python_tag|>{llama_one}; {llama_other}"),
        format!("{llama_one}\n{llama_other}"),
        format!(r#"Well <. <|tool_call|>[{{"arguments": {WEATHER}, "name": "get.weather"}}, {other}]"#),
        format!("Well <.[TOOL_CALLS][{one}, {other}]"),
        format!("Well <.[TOOL_CALLS]get.weather[CALL_ID]abc123456[ARGS]{WEATHER}[TOOL_CALLS]now[ARGS]{{}}"),
        format!("Well <.<|tool_call>call:get.weather{bare}<tool_call|><|tool_call>call:now{{}}<tool_call|>"),
        format!(
            "<|channel|>commentary<|message|>Well <.<|end|><|start|>assistant to=functions.get.weather{header}{WEATHER}\
             <|start|>assistant<|channel|>commentary to=functions.now<|message|>{{}}"
        ),
    ];
    let tokenizer = tokenizer(&[], &[]);
    for reply in replies {
        let format = Format::shown_in(&reply.replace(r#"{"city""#, r#"{"zebras""#)).unwrap();
        let notation = Arc::new(Notation::new(format, &tokenizer, &[]));
        let start = if format.openers.is_empty() { Start::Channels } else { Start::Answer };
        let expected = (if reply.starts_with('{') { "" } else { "Well <." }.to_owned(), both_calls());
        let bytes = reply.as_bytes();
        for size in 1..=bytes.len() {
            assert_eq!(read(&notation, start, bytes.chunks(size)), expected, "{size}: {reply}");
            assert_eq!(
                read(&notation, start, [&bytes[..size], &bytes[size..]].into_iter()),
                expected,
                "{size}: {reply}"
            );
        }
    }
}

#[test]
fn a_marker_that_has_a_token_is_only_text_when_it_is_spelt() {
    let tokenizer = tokenizer(&["<tool_call>"], &[]);
    let notation = Arc::new(Notation::new(&DESCRIBED, &tokenizer, &[]));
    let list = r#"[{"name": "now", "arguments": {}}]"#;
    let quoted = "<tool_call>[{}]".to_owned();
    let token = notation.text_of(tokenizer.marker("<tool_call>").unwrap()).unwrap();
    let (text, calls) = read(&notation, Start::Answer, [&quoted, token, list].into_iter().map(str::as_bytes));
    assert_eq!((text, calls), (quoted, vec![("now".into(), "{}".into())]));
}

/// Renders two calls with their results, and checks that the grammar allows what stands for the model's own text.
/// Gives the calls that are read from that.
fn calls_read_back(path: &Path) -> Vec<(String, String)> {
    let source = std::fs::read_to_string(path).unwrap();
    let thinking = Thinking::of_template(&source);
    let visible = thinking.map(Thinking::markers).unwrap_or_default();
    let markers: Vec<&str> = MARKERS.split_whitespace().chain(ENDS).collect();
    let tokenizer = Arc::new(tokenizer(&markers, &visible));
    let special_tokens = [("bos_token", "<s>"), ("eos_token", "</s>")].map(|(role, text)| (role.into(), text.into()));
    let template = Template::new(Some(&source), special_tokens.into());
    let support = ToolSupport::of(&template);
    assert!(!std::ptr::eq(support.format, &DESCRIBED));

    let call = |(name, arguments): (String, String)| ToolCall::new(format!("call_of_{name}"), name, arguments);
    let tool_calls = both_calls().into_iter().map(|one| tokenizer.escape_call(&call(one)).unwrap()).collect();
    let messages = [
        Message::user("a"),
        Message { tool_calls, ..Message::new(Role::Assistant, "") },
        Message::tool_result("call_of_now", "noon"),
        Message::tool_result("call_of_get.weather", "snow"),
    ];
    let rendering = Rendering::new(jiff::civil::date(2025, 1, 15), Some(true), None);
    let [asking, whole] =
        [1, 4].map(|len| support.render(&template, messages[..len].into(), &tools(), rendering).unwrap());
    assert!(asking.contains("The weather"));
    assert!(whole.find("snow").unwrap() < whole.find("noon").unwrap());

    let ends = ENDS.map(|end| tokenizer.marker(end).unwrap());
    let tokens = tokenizer.encode(whole.strip_prefix(&asking).unwrap()).unwrap();
    let own = tokens.split(|token| ends.contains(token)).next().unwrap();
    let start = thinking.map(|markers| markers.start_after(&asking)).unwrap_or_default();
    assert_allowed(own, &tokenizer, &ends, support.format, start);
    let notation = Arc::new(Notation::new(support.format, &tokenizer, &visible));
    let bytes = |&token: &Token| notation.text_of(token).map_or_else(|| tokenizer.bytes(token), Vec::from);
    let (text, calls) = read(&notation, start, own.iter().map(bytes).collect::<Vec<_>>().iter().map(Vec::as_slice));
    assert_eq!(text, "");
    calls
}

/// The follower must allow the very tokens that the next prompt will have, so that their K/V is reused.
fn assert_allowed(tokens: &[Token], tokenizer: &Arc<Tokenizer>, ends: &[Token], format: &'static Format, start: Start) {
    let outline = Outline {
        constraint: None,
        tools: &tools(),
        tool_choice: &ToolChoice::Auto,
        single_call: false,
        format: Some(format),
        start,
        gap: "",
        lead: "",
        given: "",
        owes_space: false,
    };
    let vocabulary = Arc::new(Vocabulary::new(tokenizer, 400, ends).unwrap());
    let mut follower = Follower::new(&vocabulary, &outline).unwrap();
    let allows = |follower: &Follower, token: Token| match follower.next() {
        Next::Forced(forced) => forced[0] == token,
        Next::Among(bits) => bits[token as usize / 32] >> (token % 32) & 1 == 1,
        Next::Any => true,
        Next::End => ends.contains(&token),
    };
    for (index, &token) in tokens.iter().enumerate() {
        let so_far: Vec<u8> = tokens[..=index].iter().flat_map(|&token| tokenizer.bytes(token)).collect();
        assert!(allows(&follower, token), "{}", String::from_utf8_lossy(&so_far));
        follower.accept(token).unwrap();
    }
    assert!(allows(&follower, ends[0]));
}

fn assert_calls_read_back(folder: &Path, names: &[&str]) {
    for name in names {
        println!("{name}");
        // These templates take one call to a message.
        let count = if name.contains("llama3") || name.contains("oss") { 1 } else { 2 };
        assert_eq!(calls_read_back(&folder.join(format!("{name}.jinja"))), both_calls()[..count]);
    }
}

#[test]
#[ignore = "needs RETAKE_TEST_DATA"]
fn a_call_that_a_real_template_renders_is_allowed_and_reads_back() {
    let folder = Path::new(&std::env::var("RETAKE_TEST_DATA").unwrap()).join("templates");
    let qwens = ["qwen2_5", "qwen3", "qwen3_5_think", "qwen3_6"];
    assert_calls_read_back(&folder, &qwens);
    assert_calls_read_back(&folder, &["smollm3", "llama3_1", "llama3_2", "mistral_nemo_tool_call", "gptoss"]);
}

#[test]
#[ignore = "needs scripts/fetch-templates.sh"]
fn the_same_holds_for_the_templates_that_llama_cpp_gathers() {
    let names = [
        "google-gemma-4-31B-it",
        "ibm-granite-granite-3.3-2B-Instruct",
        "ibm-granite-granite-4.0",
        "Mistral-Small-3.2-24B-Instruct-2506",
        "mistralai-Ministral-3-14B-Reasoning-2512",
        "mistralai-Mistral-Nemo-Instruct-2407",
        "Qwen3-Coder",
        "Qwen3.5-4B",
        "openai-gpt-oss-120b",
    ];
    assert_calls_read_back(&published(), &names);
}

#[test]
#[ignore = "needs scripts/fetch-templates.sh"]
fn no_template_that_takes_a_question_drops_a_tool_a_call_or_a_result() {
    let calling =
        Message { tool_calls: vec![ToolCall::new("a", "now", r#"{"n": 4711}"#)], ..Message::new(Role::Assistant, "") };
    let messages = vec![Message::user("Quixotic"), calling, Message::tool_result("a", "noontide")];
    let rendering = Rendering::new(jiff::civil::date(2025, 1, 15), None, None);
    let mut faults = Vec::new();
    for path in std::fs::read_dir(published()).unwrap().map(|entry| entry.unwrap().path()) {
        let special_tokens = ["bos_token", "eos_token"].map(|role| (role.into(), "<s>".into()));
        let template = Template::new(Some(&std::fs::read_to_string(&path).unwrap()), special_tokens.into());
        let chat = [messages[0].clone(), Message::new(Role::Assistant, "4711"), Message::user("noontide")];
        let shows_all = |prompt: &String| ["Quixotic", "4711", "noontide"].iter().all(|text| prompt.contains(text));
        if template.render(&chat, rendering).is_ok_and(|prompt| shows_all(&prompt)) {
            let prompt = ToolSupport::of(&template).render(&template, messages.clone(), &tools(), rendering);
            if !prompt.is_ok_and(|prompt| shows_all(&prompt) && prompt.contains("The weather")) {
                faults.push(path);
            }
        }
    }
    assert!(faults.is_empty(), "{faults:?}");
}

fn published() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/published-templates")
}
