//! Looking for strings in text that is still arriving.

/// How much of `text` is sure to come before any needle, when it holds no whole one.
pub fn safe_end(text: &str, needles: &[impl AsRef<str>]) -> usize {
    let may_start = |&at: &usize| needles.iter().any(|needle| needle.as_ref().starts_with(&text[at..]));
    text.char_indices().map(|(at, _)| at).find(may_start).unwrap_or(text.len())
}

/// Where the first of any needles begins.
pub fn first_of(text: &str, needles: &[impl AsRef<str>]) -> Option<usize> {
    // A search takes time for the whole of its needle, however short the text.
    let fitting = needles.iter().map(AsRef::as_ref).filter(|needle| needle.len() <= text.len());
    fitting.filter_map(|needle| text.find(needle)).min()
}
