use super::*;
use crate::error::{Error, ErrorKind};
use crate::message::Message;
use std::collections::BTreeMap;
use std::path::Path;

/// The whole text that these pieces make, having checked that what was given out along the way joins to it.
fn stream(stops: &[&str], start: Start, pieces: &[&[u8]]) -> Piece {
    let mut stream = Stream::new(stops.iter().map(|&stop| stop.into()).collect(), start);
    let mut given: Vec<Piece> = pieces.iter().map(|bytes| stream.push(bytes)).collect();
    given.push(stream.finish());
    assert_eq!(given.iter().map(|piece| piece.answer.as_str()).collect::<String>(), stream.whole.answer);
    assert_eq!(given.iter().map(|piece| piece.reasoning.as_str()).collect::<String>(), stream.whole.reasoning);
    stream.whole
}

#[test]
fn a_character_split_across_tokens_comes_out_whole() {
    let emoji = "🙂".as_bytes();
    for split in 1..4 {
        assert_eq!(Stream::new(Vec::new(), Start::Answer).push(&emoji[..split]).answer, "");
        assert_eq!(stream(&[], Start::Answer, &[b"a", &emoji[..split], &emoji[split..]]).answer, "a🙂");
        assert_eq!(stream(&[], Start::Answer, &[b"a", &emoji[..split]]).answer, "a\u{fffd}");
    }
}

#[test]
fn a_stop_string_is_found_across_tokens_and_its_mere_beginning_is_given_back() {
    assert_eq!(stream(&["en bl"], Start::Answer, &[b"red", b" green", b" blue"]).answer, "red gre");
    assert_eq!(stream(&["c d"], Start::Answer, &[b"a", b" b", b" c"]).answer, "a b c");
}

#[test]
fn reasoning_is_set_apart_however_the_text_is_split() {
    let markers = Thinking::of_template("</think>").unwrap();
    for (text, start) in [
        ("<think>\nwhy stop\n</think>\n\nso stop here", Start::MayReason(markers)),
        ("why stop\n</think>\n\nso stop here", Start::Reasoning(markers)),
    ] {
        for size in 1..text.len() {
            let whole = stream(&["stop"], start, &text.as_bytes().chunks(size).collect::<Vec<_>>());
            assert_eq!(whole, Piece { reasoning: "why stop".into(), answer: "so ".into(), calls: Vec::new() });
        }
    }
    assert_eq!(stream(&[], Start::MayReason(markers), &[b"<th", b"at> <think>"]).answer, "<that> <think>");
}

#[test]
fn each_known_pair_of_markers_sets_reasoning_apart() {
    for (template, reply) in [
        ("'[THINK]' + thought + '[/THINK]'", "[THINK]why[/THINK]so"),
        ("<|channel>thought", "<|channel>thought\nwhy<channel|>so"),
        ("a prompt that ends in <think>", "why</think>so"),
    ] {
        let prompt = if template.ends_with("<think>") { template } else { "" };
        let start = Thinking::of_template(template).unwrap().start_after(prompt);
        assert_eq!(
            stream(&[], start, &[reply.as_bytes()]),
            Piece { reasoning: "why".into(), answer: "so".into(), calls: Vec::new() }
        );
    }
    assert_eq!(Thinking::of_template("<|user|>{{ text }}<|end|>"), None);
}

#[test]
fn channels_are_set_apart_and_their_headers_are_left_out() {
    let reasoning = "<|channel|>analysis<|message|>why<|end|><|start|>assistant";
    let preamble = "<|channel|>commentary<|message|>well, <|end|><|start|>assistant";
    let answer = "<|channel|>final<|message|>so stop here";
    for (text, reasoning, answer) in [
        (format!("{reasoning}{answer}"), "why", "so "),
        (format!("{reasoning}{preamble}{answer}"), "why", "well, so "),
        (answer.into(), "", "so "),
        (format!("{reasoning}<|channel|>fin"), "why", ""),
        ("today".into(), "", "today"),
    ] {
        for size in 1..=text.len() {
            let whole = stream(&["stop"], Start::Channels, &text.as_bytes().chunks(size).collect::<Vec<_>>());
            assert_eq!(
                whole,
                Piece { reasoning: reasoning.into(), answer: answer.into(), calls: Vec::new() },
                "{text}"
            );
        }
    }
}

#[test]
fn escaped_text_has_no_markers_and_reads_back_unchanged() {
    for family in ["llama", "qwen3", "mistral", "gemma4"] {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/models").join(family).join("tokenizer.json");
        let inner = tokenizers::Tokenizer::from_file(path).unwrap();
        let markers = inner.get_added_tokens_decoder();
        let tokenizer = Tokenizer::new(inner, "<think></think>", &[]);
        let all: String = markers.values().map(|marker| marker.content.as_str()).collect();
        let text = format!("a<b \u{fdd0}\u{fdd1}\u{fdd1}\u{fdd0} é🙂 {all}");
        assert!(tokenizer.encode(&text).unwrap().iter().any(|token| markers.contains_key(token)));
        let tokens = tokenizer.encode(&tokenizer.escape(&text)).unwrap();
        assert!(!tokens.iter().any(|token| markers.contains_key(token)), "{family}");
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| tokenizer.bytes(token)).collect();
        assert_eq!(String::from_utf8(bytes).unwrap().trim_start(), text, "{family}");
    }
}

fn render(source: &str, messages: &[Message], think: Option<bool>) -> crate::Result<String> {
    let special_tokens = [("bos_token", "<s>"), ("eos_token", "</s>")].map(|(role, text)| (role.into(), text.into()));
    Template::new(Some(source), special_tokens.into())
        .render(messages, Rendering::new(jiff::civil::date(2025, 1, 15), think, None))
}

#[test]
fn json_in_a_template_is_written_as_python_writes_it() {
    let text = render("{{ {'a': [1, '<é>\n'], 'b': {}} | tojson }}", &[], None).unwrap();
    assert_eq!(text, r#"{"a": [1, "<é>\n"], "b": {}}"#);
    for (options, expected) in [
        ("ensure_ascii=true", r#"{"b": ["\ud83d\ude42", 1.0], "a": []}"#),
        ("separators=(',', ':'), sort_keys=true", r#"{"a":[],"b":["🙂",1.0]}"#),
        ("indent=1", "{\n \"b\": [\n  \"🙂\",\n  1.0\n ],\n \"a\": []\n}"),
    ] {
        let source = format!("{{{{ {{'b': ['🙂', 1.0], 'a': []}} | tojson({options}) }}}}");
        assert_eq!(render(&source, &[], None).unwrap(), expected);
    }
}

#[test]
fn none_is_not_iterable() {
    let source = "{% if tools is iterable %}tools{% endif %}{% if messages is iterable %}messages{% endif %}";
    assert_eq!(render(source, &[], None).unwrap(), "messages");
}

#[test]
#[ignore = "needs RETAKE_TEST_DATA"]
fn real_templates_render_as_under_transformers() {
    let folder = Path::new(&std::env::var("RETAKE_TEST_DATA").unwrap()).join("templates");
    assert_render_as_under_transformers(&folder, include_str!("../../tests/fixtures/template_hashes.json"));
}

#[test]
#[ignore = "needs scripts/fetch-templates.sh"]
fn the_templates_that_llama_cpp_gathers_render_as_under_transformers() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/published-templates");
    assert_render_as_under_transformers(&folder, include_str!("../../tests/fixtures/published_template_hashes.json"));
}

fn assert_render_as_under_transformers(folder: &Path, hashes: &str) {
    #[derive(serde::Deserialize)]
    struct Case {
        messages: Vec<Message>,
        think: Option<bool>,
    }
    #[derive(serde::Deserialize)]
    struct Expected {
        cases: Vec<Case>,
        /// For each template, a digest for each case, none where the template refuses it, or an empty one
        /// where transformers fails.
        blake3: BTreeMap<String, Vec<Option<String>>>,
    }
    let expected: Expected = serde_json::from_str(hashes).unwrap();
    assert!(!expected.blake3.is_empty());
    let mut faults = Vec::new();
    for (name, digests) in expected.blake3 {
        let source = std::fs::read_to_string(folder.join(&name)).unwrap();
        assert_eq!(digests.len(), expected.cases.len(), "{name}");
        for (case, digest) in expected.cases.iter().zip(digests).filter(|(_, digest)| digest.as_deref() != Some("")) {
            let text = render(&source, &case.messages, case.think);
            let ours = text.as_ref().map(|text| blake3::hash(text.as_bytes()).to_string()).map_err(Error::kind);
            if ours != digest.ok_or(ErrorKind::Request) {
                faults.push(format!("{name}: {text:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
