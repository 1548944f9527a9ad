//! Prompt files, as people save them.

use crate::support::*;
use serde_json::{Value, json};
use std::path::Path;

const PROMPTS: [&str; 3] = ["Why, \"really\"?", "café; naïve", "# not a comment"];
const CSV: &str = "topic,prompt\na,\"Why, \"\"really\"\"?\"\nb,café; naïve\nc,# not a comment\n";

fn hashes(records: &[Value]) -> Vec<String> {
    records.iter().map(logits_hash).collect()
}

fn solo(cli: &Cli, prompt: &str) -> String {
    logits_hash(&cli.json(&["run", "--no-cache", prompt], "")[0])
}

#[test]
fn every_way_of_saving_the_prompts_gives_their_solo_cold_replies() {
    let cli = Cli::new("llama");
    let expected = PROMPTS.map(|prompt| solo(&cli, prompt));
    let lines = |row: fn(&str) -> Value| PROMPTS.map(|prompt| row(prompt).to_string()).join("\n");
    let openai_row = |prompt: &str| {
        let body = json!({ "messages": [{ "role": "user", "content": prompt }] });
        json!({ "custom_id": "x", "url": "/v1/chat/completions", "body": body })
    };
    let texts = [
        ("a.txt", PROMPTS.join("\n\n")),
        ("a.csv", CSV.into()),
        ("c.csv", CSV.replace("a,", "a, ").replace("b,", "b,  ")),
        (
            "b.csv",
            "Questions\n\n;\n Topic ; PROMPT \na;\"Why, \"\"really\"\"?\"\n;\nb;\"café; naïve\"\nc;# not a comment;\n"
                .into(),
        ),
        ("a.tsv", format!("question\tnote\n{}", PROMPTS.join("\tx\n"))),
        ("a.jsonl", lines(|prompt| json!({ "Prompt": prompt }))),
        ("b.jsonl", lines(openai_row)),
        ("a.json", format!("{:#}", json!([PROMPTS[0], { "prompt": PROMPTS[1] }, { "turns": [PROMPTS[2]] }]))),
    ];
    for (name, text) in texts {
        let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
        let windows = encoding_rs::WINDOWS_1252.encode(&text.replace('\n', "\r\n")).0.into_owned();
        for bytes in [
            text.clone().into(),
            format!("\u{feff}{}", text.trim_end()).into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            windows,
        ] {
            cli.write(name, bytes);
            assert_eq!(hashes(&cli.json(&["batch", name], "")), expected, "{name}");
        }
    }
    assert_eq!(hashes(&cli.json(&["batch", &fixture("prompts.xlsx")], "")), expected);
    assert_eq!(hashes(&cli.json(&["batch", "-"], CSV)), expected);
    assert_eq!(hashes(&cli.json(&["batch", "a.txt", "--comments"], "")), expected[..2]);
    assert_eq!(hashes(&cli.json(&["batch", "a.csv", "--template", "{{{Topic}}} {topic}"], ""))[1], solo(&cli, "{b} b"));
}

#[test]
fn an_ambiguous_or_oversized_file_names_its_cause() {
    let cli = Cli::new("llama");
    let cases = [
        ("title,body\na,b\n".to_owned(), "--column"),
        ("question,query\na,b\n".into(), "`question` or `query`"),
        ("id,prompt\n1,fine\n2,\"open\n3,lost\n".into(), "line 3 opens a quote"),
        ("id,sentence,kind\n1,Why?,math\n2,How?,text\n3,When?,art\n".into(), "--column"),
        ("question,input\nTranslate,Good morning\n".into(), "--template"),
        ("id,prompt\n1,\"first\n2,\"second\"\n".into(), "line 2: a quote opens"),
        ("prompt,prompt\na,b\n".into(), "`prompt`"),
        ("prompt,note,note\na,b,c\n".into(), "two columns named `note`"),
        (format!("prompt\n\"{}", "long\n".repeat(2 << 20)), "8 MiB"),
        ("prompt\n".into(), "no prompts"),
    ];
    for (text, words) in cases {
        cli.write("a.csv", text);
        cli.fails(&["batch", "a.csv"], "", 1, &[words]);
    }
}

#[test]
fn odd_but_clear_tables_lose_nothing() {
    let cli = Cli::new("llama");
    cli.write("a.csv", "prompt\n\"To be\" is from which play?\nTranslate this; text\n");
    assert_eq!(
        hashes(&cli.json(&["batch", "a.csv"], "")),
        ["\"To be\" is from which play?", "Translate this; text"].map(|prompt| solo(&cli, prompt))
    );
    let exported = cli.json(&["batch", "-"], "Row Name;Question;seed;temperature\nx;hi;1.0;0,7\n");
    assert_eq!(hashes(&exported), [solo(&cli, "hi")]);
}

#[test]
fn a_bad_row_names_its_line_and_the_others_still_run() {
    let cli = Cli::new("llama");
    let huge = "x".repeat(9 << 20);
    for bad in
        ["null", "{broken", r#"{"prompt": ""}"#, r#"{"prompt": "a", "temperature": -1}"#, r#"{"other": 1}"#, &huge]
    {
        cli.write("a.jsonl", format!("{{\"prompt\": \"one\"}}\n{bad}\n{{\"prompt\": \"three\"}}"));
        let ran = cli.run(&[&["batch", "a.jsonl"][..], &SHORT].concat(), "");
        assert_eq!(ran.code, 1);
        let records = ran.records();
        let types: Vec<&str> = records.iter().map(|record| string(record, "type")).collect();
        assert_eq!(types, ["reply", "error", "reply"]);
        assert!(string(&records[1], "message").starts_with("line 2:"));
    }
}

#[test]
fn a_shared_prefix_is_read_once_and_it_alone_is_stored() {
    let cli = Cli::new("llama");
    let rows: String = (0..12).map(|row| format!("{row} question\n")).collect();
    let records = cli.json(&["batch", "-", "--system", &"A shared system prompt. ".repeat(20)], &rows);
    let ids: Vec<u64> = records.iter().map(|record| number(record, "id")).collect();
    assert_eq!(ids, Vec::from_iter(1..=12));
    assert_eq!(number(&records[0], "cached_tokens"), 0);
    for record in &records[1..] {
        assert!(number(record, "cached_tokens") > 250, "{record}");
    }
    let shared_pages = number(&records[1], "cached_tokens") as usize / 32;
    let files = cli.kv_files().len();
    assert!((shared_pages..=shared_pages + 1).contains(&files), "{files} files for {shared_pages} pages");
}

#[test]
fn conversations_equal_a_chat() {
    let cli = Cli::new("llama");
    let chat = hashes(&cli.json(&["chat", "--ephemeral", "--no-cache"], "one\ntwo\n"));
    assert_eq!(chat.len(), 2);
    assert_eq!(hashes(&cli.json(&["batch", "-"], r#"{"turns": ["one", "two"]}"#)), chat);
    assert_eq!(hashes(&cli.json(&["batch", "-", "--conversation"], "one\ntwo")), chat);
}

#[test]
fn csv_output_carries_the_columns_and_holds_no_formula() {
    let cli = Cli::new("llama");
    cli.write("in.csv", "prompt,=note,text\n@cmd,=1+1,-5\n");
    cli.json(&["batch", "in.csv", "-o", "out.csv"], "");
    let mut reader = csv::Reader::from_path(cli.path("out.csv")).unwrap();
    let row: std::collections::HashMap<String, String> = reader.deserialize().next().unwrap().unwrap();
    assert_eq!([&row["prompt"], &row["'=note"], &row["input_text"]], ["'@cmd", "'=1+1", "-5"]);
    cli.fails(&["batch", "in.csv", "-o", "out.csv"], "", 1, &["exists", "--resume"]);
    cli.fails(&["batch", "in.csv", "-o", "in.csv", "--force"], "", 2, &["is the input"]);
}

/// Has `in.jsonl`, with six conversations of two turns.
fn cli_with_conversations() -> Cli {
    let cli = Cli::new("llama");
    let row = |number| json!({ "turns": [format!("a\n{number}"), "b"] }).to_string() + "\n";
    cli.write("in.jsonl", (0..6).map(row).collect::<String>());
    cli
}

/// The hashes in an output file of either format.
fn hashes_in(path: &Path) -> Vec<String> {
    let is_hash = |word: &&str| word.len() == 64 && word.chars().all(|c| c.is_ascii_hexdigit());
    std::fs::read_to_string(path).unwrap().split('"').filter(is_hash).map(String::from).collect()
}

#[test]
fn resuming_from_any_cut_loses_and_repeats_no_row() {
    let cli = cli_with_conversations();
    for name in ["out.jsonl", "out.csv"] {
        cli.json(&["batch", "in.jsonl", "-o", name], "");
        let whole = std::fs::read(cli.path(name)).unwrap();
        let expected = hashes_in(&cli.path(name));
        assert_eq!(expected.len(), 12);
        for cut in (0..whole.len()).step_by(whole.len() / 23).chain([whole.len() - 1, whole.len()]) {
            cli.write(name, &whole[..cut]);
            cli.json(&["batch", "in.jsonl", "-o", name, "--resume"], "");
            assert_eq!(hashes_in(&cli.path(name)), expected, "{name} cut at {cut}");
        }
    }
}

#[test]
fn resuming_is_refused_once_the_settings_output_or_input_have_changed() {
    let cli = cli_with_conversations();
    let resume = |output| [&["batch", "in.jsonl", "-o", output, "--resume"][..], &SHORT].concat();
    cli.json(&["batch", "in.jsonl", "-o", "out.jsonl"], "");
    cli.json(&["batch", "in.jsonl", "-o", "out.csv"], "");
    cli.fails(&["batch", "in.jsonl", "-o", "out.csv", "--resume"], "", 1, &["settings have changed"]);

    let output = std::fs::read_to_string(cli.path("out.jsonl")).unwrap();
    cli.write("out.jsonl", output.split_inclusive('\n').skip(2).collect::<String>());
    cli.fails(&resume("out.jsonl"), "", 1, &["has been edited"]);

    cli.write("in.jsonl", "\"other\"");
    cli.fails(&resume("out.csv"), "", 1, &["input has changed"]);
}

#[test]
fn ctrl_c_and_a_kill_can_both_be_resumed() {
    /// Seconds of work, so that the run can't end before a signal that is sent as soon as it begins.
    const ROWS: u64 = 16_000;
    let cli = Cli::new("llama");
    cli.write("in.txt", (0..ROWS).map(|row| format!("row {row}\n")).collect::<String>());
    let arguments = [&["batch", "in.txt", "-o", "out.jsonl", "--resume"][..], &SHORT].concat();
    let size = || cli.path("out.jsonl").metadata().map_or(0, |metadata| metadata.len());
    for (name, code) in [("INT", Some(130)), ("KILL", None)] {
        let before = size();
        let mut child = cli.spawn(&arguments);
        wait_until("a row is written", || size() > before);
        signal(&child, name);
        assert_eq!(child.wait().unwrap().code(), code);
    }
    cli.ok(&arguments, "");
    let out = std::fs::read_to_string(cli.path("out.jsonl")).unwrap();
    assert!(out.lines().map(|line| number(&serde_json::from_str(line).unwrap(), "id")).eq(1..=ROWS));
}

#[test]
#[ignore = "needs RETAKE_TEST_DATA"]
fn real_prompt_files_run_as_they_are() {
    for (name, count) in [("data/mt_bench_question.jsonl", 160), ("data/awesome_chatgpt_prompts.csv", 220)] {
        assert_eq!(Cli::new("llama").json(&["batch", &test_data(name)], "").len(), count);
    }
}

#[test]
fn a_nul_byte_fails_its_row_of_a_table_and_the_file_only_in_the_header() {
    let cli = Cli::new("llama");
    cli.write("a.csv", "id,prompt\n1,one\n2,\"two\nli\0nes\"\n3,three\n");
    let records = cli.run(&[&["batch", "a.csv"][..], &SHORT].concat(), "").records();
    assert_eq!(records.iter().map(|record| string(record, "type")).collect::<Vec<_>>(), ["reply", "error", "reply"]);
    assert_contains(string(&records[1], "message"), "line 3: it holds NUL");

    cli.write("b.csv", "id,prompt\n1,one\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    cli.fails(&["batch", "b.csv"], "", 1, &["line 1", "UTF-16"]);
}

#[test]
fn log_probabilities_are_spelt_as_run_spells_them() {
    let cli = Cli::new("llama");
    let spelt = |arguments: &[&str], input: &str| {
        let out = cli.ok(&[arguments, &["--logprobs", "5"], &SHORT].concat(), input).out;
        out.split_once("top_logprobs").unwrap().1.to_owned()
    };
    assert_eq!(spelt(&["batch", "-"], "hello\n"), spelt(&["run", "hello"], ""));
}

#[test]
fn replies_of_one_token_have_no_decoding_speed() {
    let summary = |limit| Cli::new("llama").ok(&["batch", "-", "--seed", "1", "--max-tokens", limit], "a\nb\n").err;
    assert_contains(&summary("1"), "decode 0.00 s, ");
    assert_eq!(summary("2").matches("tokens/s").count(), 3);
}
