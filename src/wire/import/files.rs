//! Finding the conversations in a file: one JSON value, a list of them, one on each line, or a zip of such files.

use super::imported::{Imported, Skipped};
use super::{chatgpt, plain, web_ui};
use crate::error::excerpt;
use crate::lines::Lines;
use crate::{Archive, Error, ErrorKind, Result};
use serde_json::Value;
use serde_json::value::RawValue;
use std::io::{Cursor, Read};

const LIMIT_BYTES: usize = 1 << 30;
const ZIP_MARK: &[u8] = b"PK\x03\x04";
const CONVERSATION_KEYS: [&str; 5] = ["format", "mapping", "conv", "conversations", "messages"];
const SHAPES: &str = r#"give an export of retake, ChatGPT or llama.cpp's web UI, ShareGPT's conversations, or {"messages": [{"role": ..., "content": ...}]}"#;

/// Reads the conversations in a file, with their branches. Errors call the file `name`.
///
/// It may be an [archive](super::export_archive), messages in OpenAI's shape, ShareGPT's conversations, or an export of
/// ChatGPT or of llama.cpp's web UI, zipped or not. Its text may have up to 1 GiB. One conversation that can't be read
/// doesn't hide the others. Where the file has their dates, they come oldest first, as in any later export.
pub fn import_chats(name: &str, bytes: &[u8]) -> Result<Vec<Result<Imported>>> {
    let is_zip = bytes.starts_with(ZIP_MARK);
    let mut chats = if is_zip { in_zip(name, bytes)? } else { in_text(name, &text_of(name, bytes)?)? };
    chats.sort_by_key(|chat| chat.as_ref().ok().and_then(|chat| chat.began_ms));
    Ok(chats)
}

fn text_of(name: &str, reader: impl Read) -> Result<String> {
    let text = Lines::new(reader, LIMIT_BYTES).joined();
    text.map_err(|cause| cause.with_kind(ErrorKind::Io).within(format_args!("can't read {name}: ")))
}

/// ChatGPT's has `conversations.json`, perhaps in numbered parts, and the web UI's has a `.jsonl` for each chat.
fn in_zip(name: &str, bytes: &[u8]) -> Result<Vec<Result<Imported>>> {
    let unreadable = |cause| error!(Io, "can't unzip {name} ({cause})").with_hint("download it again");
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
    let mut chats = Vec::new();
    let mut total_bytes = 0;
    for index in 0..zip.len() {
        let entry = zip.by_index(index).map_err(unreadable)?;
        let path = entry.enclosed_name().unwrap_or_default();
        let own_name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_chatgpts = own_name.starts_with("conversations") && own_name.ends_with(".json");
        if own_name.starts_with('.') || !(is_chatgpts || own_name.ends_with(".jsonl")) {
            continue;
        }
        let place = format!("{own_name} in {name}");
        let text = text_of(&place, entry)?;
        total_bytes += text.len();
        ensure!(
            total_bytes <= LIMIT_BYTES,
            error!(Request, "{name} has over 1 GiB of conversations").with_hint("unzip it, and import each file")
        );
        chats.extend(in_text(&place, &text).unwrap_or_else(|cause| vec![Err(cause)]));
    }
    ensure!(
        !chats.is_empty(),
        error!(Request, "{name} has no conversations.json and no .jsonl file").with_hint(SHAPES)
    );
    Ok(chats)
}

fn in_text(name: &str, text: &str) -> Result<Vec<Result<Imported>>> {
    let not_json = |cause| error!(Request, "{name} isn't JSON ({cause})").with_hint(SHAPES);
    let stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut records = stream.collect::<Result<Vec<_>, _>>().map_err(not_json)?;
    ensure!(!records.is_empty(), error!(Request, "{name} is empty").with_hint(SHAPES));
    let is_list = matches!(records[..], [only] if only.get().starts_with('['));
    if is_list {
        records = serde_json::from_str(records[0].get()).map_err(not_json)?;
    }
    // A large export is parsed a conversation at a time.
    let parse = |record: &RawValue| serde_json::from_str::<Value>(record.get()).map_err(not_json);
    let first = records.iter().find_map(|record| parse(record).ok()).unwrap_or_default();
    if is_conversation(&first) {
        let read = |(record, number): (&&RawValue, usize)| {
            let whole = parse(record).map_err(|cause| placed(cause, number, &Value::Null))?;
            conversation(&whole).map_err(|cause| if records.len() > 1 { placed(cause, number, &whole) } else { cause })
        };
        return Ok(records.iter().zip(1..).map(read).collect());
    }
    let values = records.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
    if web_ui::begins_a_log(&first) {
        return Ok(web_ui::read_log(&values));
    }
    let is_message = first.get("role").or(first.get("from")).is_some();
    ensure!(is_list || is_message, error!(Request, "{name} has no list of messages").with_hint(SHAPES));
    Ok(vec![plain::read(&values.into())])
}

fn is_conversation(record: &Value) -> bool {
    let has_a_key = CONVERSATION_KEYS.iter().any(|key| record.get(key).is_some());
    record.is_array() || (has_a_key && record.get("role").is_none())
}

fn conversation(whole: &Value) -> Result<Imported> {
    if Archive::is_format_of(whole) {
        Ok(Skipped::default().of(Archive::from_json(whole)?))
    } else if whole["mapping"].is_object() {
        chatgpt::read(whole)
    } else if whole["conv"].is_object() && whole["messages"][0].get("parent").is_some() {
        web_ui::read(&whole["conv"], whole["messages"].as_array().into_iter().flatten())
    } else {
        plain::read(whole)
    }
}

/// Says which conversation an error is about.
fn placed(cause: Error, number: usize, whole: &Value) -> Error {
    let title = whole["title"].as_str().or(whole["conv"]["name"].as_str());
    let title = title.map(|title| format!(" ({})", excerpt(title, 40))).unwrap_or_default();
    cause.within(format_args!("in conversation {number}{title}, "))
}
