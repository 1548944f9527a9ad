//! A request's bytes as JSON, in bounded memory.

use crate::Result;
use serde::Deserialize;
use serde_json::Value;

/// A parsed value takes up to a hundred times the room of its text.
const MOST_VALUES: usize = 1 << 18;

/// The model that a body names. Whatever is wrong with the body shows when it is parsed.
pub fn model_in(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        model: Option<String>,
    }
    serde_json::from_slice::<Named>(without_mark(body)).ok()?.model
}

pub fn parse(body: &[u8]) -> Result<Value> {
    ensure!(
        count_values(body) <= MOST_VALUES,
        error!(Request, "the body has over {MOST_VALUES} JSON values").with_hint("send less")
    );
    // The parser refuses nesting deeper than 128.
    let body: Value = serde_json::from_slice(without_mark(body)).map_err(|cause| {
        error!(Request, "the body isn't valid JSON ({cause})").with_hint("send one JSON object, in UTF-8")
    })?;
    ensure!(body.is_object(), error!(Request, "the body must be a JSON object"));
    Ok(body)
}

/// A body may be a file that an editor has saved with a byte-order mark.
fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// Each value but the outermost follows a comma or an opening bracket.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => {
                let _escaped = bytes.next();
            }
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}
