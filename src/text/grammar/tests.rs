//! A tool's input that has a grammar of its own, in each syntax.

use super::{Follower, Outline, Vocabulary, check_tools};
use crate::guide::{Guide, Next};
use crate::text::calls::Format;
use crate::text::thinking::Start;
use crate::text::tokenizer::Tokenizer;
use crate::tool::{Tool, ToolChoice};
use serde_json::json;
use std::sync::Arc;
use tokenizers::AddedToken;

const LINES: &str = r#"start: ("+" /.+/ "\n")+ "end""#;
const IN_JSON: &str = r#"<tool_call> "arguments""#;
const IN_TAGS: &str = "<tool_call><function=<parameter=";
const BARE: &str = "<|tool_call>call:";
const QUOTE: &str = r#"<|"|>"#;
const BYTE_FF: &str = "ÿ";
/// Tokens that lie across an escape or an ending.
const ACROSS: [&str; 7] = [r"a\", "n+", r#"d"}"#, r#"d"]"#, "\n</", ">\n</f", ">\n<p"];

fn tool(grammar: &str) -> Tool {
    Tool { input_grammar: Some(grammar.into()), ..Tool::new("f", "", json!({})) }
}

fn tokenizer() -> tokenizers::Tokenizer {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/llama/tokenizer.json");
    let mut inner = tokenizers::Tokenizer::from_file(path).unwrap();
    inner.add_special_tokens([QUOTE, "<|other|>"].map(|marker| AddedToken::from(marker, true))).unwrap();
    inner.add_tokens(ACROSS.map(|text| AddedToken::from(text, false))).unwrap();
    inner
}

fn vocabulary() -> Arc<Vocabulary> {
    let inner = tokenizer();
    let size = inner.get_vocab_size(true);
    Arc::new(Vocabulary::new(&Arc::new(Tokenizer::new(inner, "", &[QUOTE])), size, &[]).unwrap())
}

/// For a reply that must be a call. `signs` tell the format.
fn follower(signs: &str, tools: &[Tool]) -> Follower {
    let outline = Outline {
        constraint: None,
        tools,
        tool_choice: &ToolChoice::Required,
        single_call: true,
        format: Format::shown_in(signs),
        start: Start::Answer,
        gap: "",
        lead: "",
        given: "",
        owes_space: false,
    };
    Follower::new(&vocabulary(), &outline).unwrap()
}

/// Whether a reply may go on with these tokens, from where the input begins.
fn allows(signs: &str, grammar: &str, pieces: &[&str]) -> bool {
    let inner = tokenizer();
    let tokens_of = |&piece: &&str| match piece {
        BYTE_FF => vec![inner.token_to_id(piece).unwrap()],
        _ => inner.encode(piece, false).unwrap().get_ids().to_vec(),
    };
    let mut follower = follower(signs, &[tool(grammar)]);
    while let Next::Forced(&[token, ..]) = follower.next() {
        follower.accept(token).unwrap();
    }
    for token in pieces.iter().flat_map(tokens_of) {
        if !follower.next().allows(token) {
            return false;
        }
        follower.accept(token).unwrap();
    }
    true
}

/// Whether a reply may begin with this text, in whatever tokens it is allowed.
fn can_write(mut follower: Follower, text: &str) -> bool {
    let vocabulary = vocabulary();
    let trie = vocabulary.trie();
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        let fits = |&token: &u32| follower.next().allows(token) && rest.starts_with(trie.token(token));
        let Some(token) = (0..trie.vocab_size() as u32).find(fits) else { return false };
        follower.accept(token).unwrap();
        rest = &rest[trie.token(token).len()..];
    }
    true
}

#[test]
fn in_json_an_escape_counts_as_what_it_stands_for() {
    assert!(allows(IN_JSON, LINES, &["+", r#"\"é\\\t"#, r"a\", "n+", r"b\nen", r#"d"}"#]));
    assert!(allows(IN_JSON, r#"start: "\u001b""#, &[r"\u001b", "\""]));
    for wrong in [r"+\n", "+b\n", r"+b\q", r"+b\nx", r"+b\nend\"] {
        assert!(!allows(IN_JSON, LINES, &[wrong]), "{wrong}");
    }
}

#[test]
fn an_input_ends_only_where_its_grammar_may() {
    for (signs, newline, ending) in [(IN_JSON, r"\n", "\""), (IN_TAGS, "\n", "\n</parameter>\n"), (BARE, "\n", QUOTE)] {
        assert!(allows(signs, LINES, &["+b", newline, "end", ending]), "{signs}");
        assert!(!allows(signs, LINES, &["+b", newline, "en", ending]), "{signs}");
        assert!(!allows(signs, LINES, &["+b", ending]), "{signs}");
    }
}

#[test]
fn a_token_may_go_past_the_ending_only_as_the_call_goes_on() {
    assert!(allows(IN_JSON, LINES, &[r"+b\nen", r#"d"}"#]));
    assert!(!allows(IN_JSON, LINES, &[r"+b\nen", r#"d"]"#]));
    assert!(allows(IN_TAGS, LINES, &["+b\nend", "\n</", "parameter", ">\n</f"]));
    assert!(!allows(IN_TAGS, LINES, &["+b\nend", "\n</", "parameter", ">\n<p"]));
}

#[test]
fn along_free_text_what_may_follow_changes_with_a_held_byte_and_with_the_line() {
    assert!(allows(IN_JSON, LINES, &["+b", "b", r"a\", "t", "b", "q"]));
    assert!(!allows(IN_JSON, LINES, &["+b", "b", r"a\", "q"]));
    assert!(allows(BARE, LINES, &["+b", "b", "b", "\n", "+"]));
    assert!(!allows(BARE, LINES, &["+b", "b", "b", "\n", "b"]));
}

#[test]
fn what_only_begins_like_the_ending_is_text() {
    let grammar = r#"start: "b\n</parade>""#;
    assert!(allows(IN_TAGS, grammar, &["b", "\n</", "parade>", "\n</parameter>\n"]));
    assert!(!allows(IN_TAGS, grammar, &["b", "\n</", "param"]));
}

#[test]
fn no_marker_is_part_of_an_input() {
    for signs in [IN_JSON, IN_TAGS, BARE] {
        assert!(allows(signs, "start: /.*/", &["b"]), "{signs}");
        assert!(!allows(signs, "start: /.*/", &["b", "<|other|>"]), "{signs}");
        assert!(!allows(signs, "start: /.*/", &["b", BYTE_FF]), "{signs}");
    }
}

#[test]
fn the_name_may_follow_the_input_of_the_only_tool_that_has_a_grammar() {
    let plain = Tool::new("g", "", json!({ "properties": { "index": { "type": "null" } } }));
    let tools = [tool(LINES), plain, Tool { name: "h".into(), ..tool(LINES) }];
    let can_call = |tools, arguments: &str, name: &str| {
        let text = format!(r#"<tool_call>[{{"arguments": {arguments}, "name": "{name}"}}]"#);
        can_write(follower("<|tool_call|>", tools), &text)
    };
    assert!(can_call(&tools[..2], r#"{"input": "+b\nend"}"#, "f"));
    assert!(can_call(&tools[..2], r#"{"index": null}"#, "g"));
    assert!(!can_call(&tools[..2], r#"{"input": "b"}"#, "f"));
    assert!(!can_call(&tools, r#"{"input": "+b\nend"}"#, "f"));
}

#[test]
fn beside_another_tools_string_input_the_name_comes_first() {
    let plain = Tool::new("g", "", json!({ "properties": { "input": { "type": "string" } } }));
    let tools = [tool(LINES), plain];
    let can_call = |call: &str| can_write(follower("<|tool_call|>", &tools), &format!("<tool_call>[{call}]"));
    assert!(can_call(r#"{"name": "f", "arguments": {"input": "+b\nend"}}"#));
    assert!(can_call(r#"{"arguments": {"input": "b"}, "name": "g"}"#));
    assert!(!can_call(r#"{"arguments": {"input": "+b\nend"}, "name": "f"}"#));
}

#[test]
fn a_grammar_that_is_wrong_is_refused_with_its_tools_name() {
    for (grammar, cause) in [
        ("start: missing", "missing"),
        ("start: <[65]>", "by its id"),
        ("start: body\nbody[max_tokens=3]: /[a-z]+/", "`max_tokens`"),
    ] {
        let told = check_tools(&[tool(grammar)]).unwrap_err().to_string();
        assert!(told.contains("in `f`"), "{told}");
        assert!(told.contains(cause), "{told}");
    }
}
