//! What was made of the last few grammars. Requests bring the same schema or tools again and again.

use crate::error::Result;
use indexmap::IndexMap;
use serde::Serialize;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Recent<T> {
    most: usize,
    /// By the hash of each one's source, with the latest used last.
    made: Mutex<IndexMap<blake3::Hash, T>>,
}

impl<T: Clone> Recent<T> {
    pub fn new(most: usize) -> Self {
        Self { most, made: Mutex::default() }
    }

    /// Nobody waits while another's is made. A failure isn't kept.
    pub fn get_or_make<S: Serialize>(&self, source: S, make: impl FnOnce(S) -> Result<T>) -> Result<T> {
        let key = blake3::hash(&serde_json::to_vec(&source).expect("a source is plain data"));
        let known = self.made().get(&key).cloned();
        let value = known.map_or_else(|| make(source), Ok)?;
        let mut made = self.made();
        made.shift_remove(&key);
        made.insert(key, value.clone());
        if made.len() > self.most {
            made.shift_remove_index(0);
        }
        Ok(value)
    }

    fn made(&self) -> MutexGuard<'_, IndexMap<blake3::Hash, T>> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_used_longest_ago_is_made_again() {
        let recent = Recent::new(2);
        let mut made = String::new();
        for source in "abacab".chars() {
            let value = recent.get_or_make(source, |source| {
                made.push(source);
                Ok(source)
            });
            assert_eq!(value.unwrap(), source);
        }
        assert_eq!(made, "abcb");
    }
}
