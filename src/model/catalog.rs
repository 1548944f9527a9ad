//! The short names of models.

use serde::Deserialize;
use std::sync::LazyLock;

pub const DEFAULT_MODEL: &str = "smollm2-1.7b";

#[derive(Deserialize)]
pub struct Entry {
    pub name: &'static str,
    pub repository: &'static str,
    pub download_mb: Option<u64>,
    /// The name of a small sibling with the same vocabulary.
    pub draft: Option<&'static str>,
    pub note: &'static str,
}

pub static CATALOG: LazyLock<Vec<Entry>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../models/catalog.json")).expect("the catalog is valid"));

/// The draft model for one that is given by its short name or its repository.
pub fn draft_for(name: &str) -> Option<&'static str> {
    let is_it = |entry: &&Entry| [entry.name, entry.repository].iter().any(|known| known.eq_ignore_ascii_case(name));
    CATALOG.iter().find(is_it)?.draft
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_draft_model_is_in_the_catalog_and_is_found_by_either_name() {
        for entry in CATALOG.iter() {
            assert!(entry.draft.is_none_or(|draft| CATALOG.iter().any(|other| other.name == draft)), "{}", entry.name);
            assert_eq!(draft_for(entry.repository), entry.draft);
        }
        assert_eq!(draft_for(DEFAULT_MODEL), Some("smollm2-135m"));
    }
}
