//! Tools that a model may call, and its calls.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// A function that the caller offers to run. In JSON it has OpenAI's shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tool {
    /// Letters, digits and any of `_-.:/`.
    pub name: String,
    /// What it does, for the model to read.
    pub description: String,
    /// The JSON Schema of the object that holds its arguments.
    pub parameters: Value,
    /// A grammar in Lark for the string [`INPUT`](Self::INPUT), if that is its one argument.
    pub(crate) input_grammar: Option<String>,
}

/// Whether a reply calls tools.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It sees the tools, and calls none.
    None,
    /// It makes at least one call, and gives no answer.
    Required,
    /// It makes one call, of this tool.
    Named(String),
}

/// A model's wish to have a tool run. retake itself runs nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// What its result refers to it by.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object, as text, so that its order and its numbers' spelling reach the next prompt as they are.
    #[serde(serialize_with = "as_json")]
    pub arguments: String,
}

impl Tool {
    /// The one argument of a tool whose input is plain text.
    pub(crate) const INPUT: &str = "input";

    /// `parameters` is a JSON Schema.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters, input_grammar: None }
    }

    pub(crate) fn is_name_char(c: char) -> bool {
        c.is_alphanumeric() || "_-.:/".contains(c)
    }
}

impl ToolChoice {
    pub(crate) fn is_auto(&self) -> bool {
        *self == Self::Auto
    }

    pub(crate) fn forces_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }
}

/// Any word but `auto`, `none` and `required` is a tool's name.
impl From<&str> for ToolChoice {
    fn from(word: &str) -> Self {
        match word {
            "auto" => Self::Auto,
            "none" => Self::None,
            "required" => Self::Required,
            name => Self::Named(name.into()),
        }
    }
}

impl std::fmt::Display for ToolChoice {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Auto => "auto",
            Self::None => "none",
            Self::Required => "required",
            Self::Named(name) => name,
        })
    }
}

impl ToolCall {
    /// `arguments` is a JSON object, as text.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }

    /// Whether a text is in it, as it stands or as JSON spells it.
    pub(crate) fn holds(&self, needle: &str) -> bool {
        let quoted = Value::from(needle).to_string();
        let respelt = serde_json::from_str::<Value>(&self.arguments).unwrap_or_default().to_string();
        [&self.id, &self.name, &self.arguments].iter().any(|text| text.contains(needle))
            || respelt.contains(&quoted[1..quoted.len() - 1])
    }

    pub(crate) fn has_json_arguments(&self) -> bool {
        serde_json::from_str::<&RawValue>(&self.arguments).is_ok_and(|json| json.get().starts_with('{'))
    }

    /// Nine letters and digits, which is all that Mistral's templates take.
    pub(crate) fn id_from(hash: blake3::Hash) -> String {
        const CHARACTERS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";
        hash.as_bytes()[..9].iter().map(|&byte| char::from(CHARACTERS[usize::from(byte) % CHARACTERS.len()])).collect()
    }
}

fn as_json<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    let json: &RawValue = serde_json::from_str(text).map_err(serde::ser::Error::custom)?;
    json.serialize(serializer)
}
