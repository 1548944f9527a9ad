//! How rows are found in a file.

use std::path::Path;

/// How rows are found in a file. The default works it out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reading {
    /// By default, the file's extension or its content tells.
    pub format: Option<Format>,
    /// The column that holds the prompts. By default `prompt`, `question`, `instruction`, `input`, `query` or `text`.
    pub column: Option<String>,
    /// Builds each prompt from columns instead, as in `Q: {question} A. {A}`.
    pub template: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// In a text file, skips lines that start with `#`.
    pub comments: bool,
    /// Takes a text file's lines as the turns of one chat.
    pub conversation: bool,
    /// The column that each row's last answer is compared with.
    pub expect: Option<String>,
    /// Takes only this many rows, from the first.
    pub limit: Option<usize>,
}

/// The format of a prompt file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A prompt on each line.
    Text,
    /// A table with any usual delimiter.
    Csv,
    /// The same, where a tab is the likeliest.
    Tsv,
    /// An Excel workbook.
    Xlsx,
    /// A JSON string or object on each line.
    Jsonl,
    /// An array of those.
    Json,
}

/// A file's extension, in lower case.
pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
