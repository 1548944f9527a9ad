//! Suggestions for a name that was mistyped.

const LONGEST_COMPARED: usize = 100;

/// A hint that names the candidate that `typed` is most likely a misspelling of.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(typed, candidates).map(|near| format!("did you mean `{near}`?"))
}

pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.chars().take(LONGEST_COMPARED).collect::<String>().to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&typed, &name.to_lowercase());
    let name = candidates.into_iter().min_by_key(|name| distance(name))?;
    (distance(name) <= name.len().div_ceil(2)).then_some(name)
}
