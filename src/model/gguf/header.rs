//! A GGUF header's keys and values, as the file spells them.

use crate::error::Result;
use crate::model::config::Config;
use std::collections::HashMap;

pub struct Header {
    /// Everything but the tokenizer's long lists.
    pub settings: Config,
    pub(super) lists: HashMap<String, List>,
}

pub(super) enum List {
    Strings(Vec<String>),
    Numbers(Vec<f32>),
}

impl Header {
    /// Which part of a split model this is, from 0.
    pub(super) fn part_index(&self) -> Result<usize> {
        Ok(self.settings.get("split.no")?.unwrap_or(0))
    }

    /// One of the tokenizer's lists, which is empty if the file lacks it.
    pub(super) fn tokenizer_strings(&self, name: &str) -> &[String] {
        match self.tokenizer_list(name) {
            Some(List::Strings(strings)) => strings,
            _ => &[],
        }
    }

    pub(super) fn tokenizer_numbers(&self, name: &str) -> &[f32] {
        match self.tokenizer_list(name) {
            Some(List::Numbers(numbers)) => numbers,
            _ => &[],
        }
    }

    fn tokenizer_list(&self, name: &str) -> Option<&List> {
        self.lists.get(&format!("tokenizer.ggml.{name}"))
    }

    /// The settings whose keys begin with `prefix`, without it.
    pub(super) fn settings_under(&self, prefix: &str) -> Config {
        let mut found = Config::default();
        for (key, value) in &self.settings.0 {
            if let Some(rest) = key.strip_prefix(prefix) {
                found.set(rest, value.clone());
            }
        }
        found
    }
}
