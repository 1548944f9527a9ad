//! Quoting users' text, which may be of any length, in one line.

/// The start of a text, with single spaces between its words, in at most `most` characters.
pub fn excerpt(text: &str, most: usize) -> String {
    let spaced = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let start: Vec<char> = spaced.take(most + 1).collect();
    if start.len() > most { start[..most - 1].iter().chain(&['…']).collect() } else { start.into_iter().collect() }
}
