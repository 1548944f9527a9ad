//! Prompt files for evaluation: marks, columns from schemas, and the rows of common data sets.

use crate::support::*;
use serde_json::{Value, json};

const LABELLED: &str = "prompt,label,regex\na,Yes ,yes\nb,no,yes\nc,3.0,3\nd,,yes\n,yes,yes\n";

fn table(cli: &Cli, name: &str) -> Vec<Value> {
    let mut reader = csv::Reader::from_path(cli.path(name)).unwrap();
    let header = reader.headers().unwrap().clone();
    reader.records().map(|record| header.iter().zip(&record.unwrap()).collect()).collect()
}

/// The same rows as plain questions give the same bits.
#[track_caller]
fn assert_asks(rows: Value, plain: Value) {
    let cli = Cli::new("llama");
    let hashes = |rows: Value| cli.json(&["batch", "-"], &rows.to_string()).iter().map(logits_hash).collect::<Vec<_>>();
    assert_eq!(hashes(rows), hashes(plain));
}

#[test]
fn each_row_is_marked_and_one_that_fails_is_wrong() {
    let cli = Cli::new("llama");
    cli.write("rows.csv", LABELLED);
    let ran = cli.run(&["batch", "rows.csv", "--expect", "Label"], "");
    let marks: Vec<Value> = ran.records().iter().map(|record| record["correct"].clone()).collect();
    assert_eq!(json!(marks), json!([true, false, true, null, null]));
    assert!(ran.err.ends_with("accuracy: 50.0% (2 of 4)\n"), "{}", ran.err);
    cli.fails(&["batch", "rows.csv", "--expect", "gold"], "", 1, &["`gold`", "label"]);
}

#[test]
fn choices_get_a_confusion_table_that_a_resumed_run_completes() {
    let cli = Cli::new("llama");
    cli.write("rows.csv", "text,label\na,+\nb,1\nc,+\nd,maybe\n");
    for output in ["out.csv", "out.jsonl"] {
        let arguments = ["batch", "rows.csv", "--choices", "+,-", "--expect", "label", "--seed", "1", "-o", output];
        let whole = cli.ok(&arguments, "").err;
        let first = cli.ok(&[&arguments[..], &["--limit", "2", "--force"]].concat(), "").err;
        assert_contains(&first, " of 2)");
        let rest = cli.ok(&[&arguments[..], &["--resume"]].concat(), "").err;
        let score = |text: &str| text[text.find("for 1 row").unwrap()..].to_owned();
        assert_eq!(score(&rest), score(&whole));
        let lines: Vec<Vec<&str>> = whole.lines().map(|line| line.split_whitespace().collect()).collect();
        let count = |label| -> u32 {
            lines.iter().find(|line| line[0] == label).unwrap()[1..]
                .iter()
                .map(|cell| cell.parse::<u32>().unwrap())
                .sum()
        };
        assert_eq!(["+", "-", "maybe"].map(count), [2, 1, 1]);
    }
    let logprobs: Value = serde_json::from_str(string(&table(&cli, "out.csv")[0], "choice_logprobs")).unwrap();
    assert!(logprobs["-"].as_f64().unwrap() < 0.0);
}

#[test]
fn a_schemas_fields_and_log_probabilities_become_columns() {
    let cli = Cli::new("llama");
    cli.write("rows.csv", "prompt,label\na,x\n");
    let properties = json!({ "size": { "const": 1.5 }, "label": { "const": "=é" }, "text": { "const": [1] } });
    let schema = json!({ "properties": properties, "required": ["size", "label", "text"] }).to_string();
    cli.ok(&["batch", "rows.csv", "--schema", &schema, "--logprobs", "2", "-o", "out.csv"], "");
    let row = &table(&cli, "out.csv")[0];
    assert_eq!(
        ["size", "label", "answer_label", "answer_text"].map(|name| string(row, name)),
        ["1.5", "x", "'=é", "[1]"]
    );
    assert_eq!(serde_json::from_str::<Value>(string(row, "top_logprobs")).unwrap()[0].as_array().unwrap().len(), 2);
}

#[test]
fn a_row_has_settings_of_its_own() {
    let cli = Cli::new("llama");
    let tools = json!([{ "name": "now" }]);
    let format = json!({ "type": "json_schema", "json_schema": { "name": "a", "schema": { "const": 4 } } });
    let body = json!({ "messages": [{ "role": "user", "content": "a" }], "response_format": format });
    let rows = json!([
        { "prompt": "a" },
        { "prompt": "a", "schema": { "const": 1 } },
        { "prompt": "a", "choices": [2] },
        { "prompt": "a", "grammar": "start: \"3\"" },
        { "url": "/v1/chat/completions", "body": body },
        { "prompt": "a", "response_format": format },
        { "prompt": "a", "regex": "55", "reply_start": "5" },
        { "prompt": "a", "tools": tools, "tool_choice": "now" },
        { "prompt": "a", "schema": { "not": {} } },
        { "prompt": "a", "regex": "55", "reply_start": "6" },
    ]);
    let records = cli.run(&["batch", "-", "--regex", "0"], &rows.to_string()).records();
    assert_eq!(
        records[..7].iter().map(|record| string(record, "text")).collect::<Vec<_>>(),
        ["0", "1", "2", "3", "4", "4", "55"]
    );
    assert_eq!(records[7]["tool_calls"][0]["arguments"], json!({}));
    assert_contains(string(&records[8], "message"), "`not`");
    assert_contains(string(&records[9], "message"), "`reply_start` begins no answer that fits the row's constraint");

    let whole = string(&cli.json(&["batch", "-"], r#"{"prompt": "a"}"#)[0], "text").to_owned();
    let stop = whole.chars().last().unwrap().to_string();
    let stopped = &cli.json(&["batch", "-"], &json!({ "prompt": "a", "stop": stop }).to_string())[0];
    assert_eq!(stopped["text"], whole.split(&stop).next().unwrap());
}

#[test]
fn an_instruction_is_followed_by_its_input() {
    let rows = json!([
        { "instruction": "Translate into French.", "input": "The gate is red.", "output": "x" },
        { "instruction": "Name a tree.", "input": "", "output": "x" },
        { "instruction": "Who is it?", "context": "It is I.", "response": "x" },
    ]);
    assert_asks(rows, json!(["Translate into French.\n\nThe gate is red.", "Name a tree.", "Who is it?\n\nIt is I."]));
}

#[test]
fn sharegpts_conversations_are_read_up_to_their_last_question() {
    let said = |from, value| json!({ "from": from, "value": value });
    let asking =
        [said("system", "s"), said("human", "Name a tree."), said("gpt", "An oak."), said("human", "How tall?")];
    let answered = [&asking[..], &[said("gpt", "Very.")]].concat();
    let roles = ["system", "user", "assistant", "user"];
    let plain: Vec<Value> =
        roles.iter().zip(&asking).map(|(role, one)| json!({ "role": role, "content": one["value"] })).collect();
    assert_asks(
        json!([{ "conversations": asking }, { "conversations": answered }]),
        json!([{ "messages": plain }, { "prompt": plain }]),
    );
    let records = Cli::new("llama").json(&["batch", "-"], &json!({ "conversations": answered }).to_string());
    assert_eq!(records[0]["reference"], "Very.");
}

#[test]
fn each_column_that_goes_unused_is_named() {
    let cli = Cli::new("llama");
    cli.write("rows.csv", "question,passage,top_p,choices,answer\nIs it?,It is.,0.5,\"[\"\"no\"\",\"\"yes\"\"]\",B\n");
    let said = cli.ok(&["batch", "rows.csv", "--expect", "answer"], "").err;
    assert_contains(&said, "warning: not taken as a setting, only copied: `top_p`;");
    assert_contains(&said, "not in the prompts, only copied: `passage`;");
    assert_contains(&said, "`choices` limits each answer");
    let ran = cli.ok(&["batch", "rows.csv", "--template", "{passage} {question} {choices}", "--max-tokens", "1"], "");
    assert_contains(&ran.err, "only copied: `answer`;");
    assert_eq!(ran.records()[0].get("choice_logprobs"), None);
}

#[test]
fn an_error_in_a_template_lists_the_columns() {
    let cli = Cli::new("llama");
    cli.write("rows.csv", "left,right\na,b\n");
    cli.write("rows.jsonl", r#"{"left": "a", "right": "b"}"#);
    for file in ["rows.csv", "rows.jsonl"] {
        for (template, code) in [("{lift}", 1), ("{left", 2), ("left}", 2), ("left", 2)] {
            cli.fails(&["batch", file, "--template", template], "", code, &["left, right"]);
        }
    }
}

#[test]
fn a_label_is_a_choices_place_only_where_that_is_no_guess() {
    let cli = Cli::new("llama");
    cli.write("rows.csv", "text,label\na,1\nb,2\n");
    cli.fails(&["batch", "rows.csv", "--choices", "bad,good", "--expect", "label"], "", 2, &["--expect", "0 to 1"]);
    let row = json!({ "question": "a", "choices": ["1", "0"], "reply_start": null, "answer": 0 });
    let record = &cli.json(&["batch", "-", "--expect", "answer"], &row.to_string())[0];
    assert_eq!(record["correct"], record["text"] == "1");
}

#[test]
fn a_column_that_only_has_a_settings_name_is_copied_with_a_warning() {
    let row = json!({ "question": "a", "schema": "CREATE TABLE t (n)", "choices": { "text": ["x"] } });
    let ran = Cli::new("llama").ok(&["batch", "-", "--max-tokens", "1"], &row.to_string());
    assert_contains(&ran.err, "warning: not taken as a setting, only copied: `schema`, `choices`;");
}

#[test]
fn a_schemas_fields_are_found_behind_any_number_of_references() {
    let cli = Cli::new("llama");
    let mut definitions = json!({ "d0": { "properties": { "size": { "const": 1 } }, "required": ["size"] } });
    for depth in 1..9 {
        definitions[format!("d{depth}")] = json!({ "$ref": format!("#/$defs/d{}", depth - 1) });
    }
    let schema = json!({ "$ref": "#/$defs/d8", "$defs": definitions }).to_string();
    cli.ok(&["batch", "-", "--schema", &schema, "-o", "out.csv"], "a\n");
    assert_eq!(table(&cli, "out.csv")[0]["size"], "1");
}

#[test]
fn rows_that_will_fail_are_named_before_a_model_is_loaded() {
    let cli = Cli::new("llama");
    let rows = [
        json!({ "prompt": "a" }),
        json!({ "prompt": "a", "schema": { "type": "array", "uniqueItems": true } }),
        json!({ "prompt": "a", "tools": [{ "name": "f", "parameters": { "if": {} } }] }),
    ];
    cli.write("rows.jsonl", rows.map(|row| row.to_string()).join("\n"));
    let said = |flags: &[&str]| cli.run(&[&["batch", "rows.jsonl", "-m", "./absent"], flags].concat(), "").err;
    let whole = said(&[]);
    for words in ["2 rows will fail", "line 2: ", "`uniqueItems`", "line 3: ", "`if`"] {
        assert_contains(&whole, words);
    }
    assert_contains(&said(&["--limit", "2"]), "1 row will fail");
}
