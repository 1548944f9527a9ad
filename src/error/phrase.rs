//! One line of an error's text, with the settings that it names kept apart from the words around them.

use super::setting::Setting;
use std::fmt;

#[derive(Clone, Debug, Default)]
pub struct Phrase(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Setting(Setting),
}

impl Phrase {
    pub fn then(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    pub fn worded(mut self, wording: impl Fn(Setting) -> Option<&'static str>) -> Self {
        for part in &mut self.0 {
            if let Part::Setting(setting) = *part
                && let Some(words) = wording(setting)
            {
                *part = Part::Text(words.into());
            }
        }
        self
    }
}

impl From<Setting> for Phrase {
    fn from(setting: Setting) -> Self {
        Self(vec![Part::Setting(setting)])
    }
}

impl From<String> for Phrase {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Phrase {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Phrase {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(words) => text += words,
                Part::Setting(setting) => text += &setting.to_string(),
            }
        }
        // Another library's message may have several lines.
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        out.write_str(&lines.join(" "))
    }
}
