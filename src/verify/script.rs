//! A script's prompts as tokens, in pieces that can be joined in any order. So each cold run's prompt is put together
//! afresh, and not read back from the sequence under test.

use crate::runtime::probe;
use crate::{Message, Result, Role, Runtime, Settings};
use std::ops::Range;

pub struct Script {
    /// Everything before the first question's text.
    pub head: Vec<u32>,
    /// Each of the first three prompts left unanswered, up to where the next one's text begins.
    pub said: Vec<Vec<u32>>,
    /// Each of them with the request for its answer.
    pub asked: Vec<Vec<u32>>,
    /// The same for the last prompt.
    pub last: Vec<u32>,
}

impl Script {
    pub fn new(runtime: &Runtime, settings: &Settings, system: &str, prompts: &[String]) -> Result<Self> {
        let system = Message::new(Role::System, system);
        let coming = |messages: &[Message]| probe::coming_prefix(runtime, messages, settings);
        let head = coming(std::slice::from_ref(&system))?;
        let after_head = |tokens: Vec<u32>| {
            let shared = tokens.iter().zip(&head).take_while(|(a, b)| a == b).count();
            tokens[shared..].to_vec()
        };
        let messages = |prompt: &str| vec![system.clone(), Message::new(Role::User, prompt)];
        let ask = |prompt: &String| runtime.tokenize_chat(&messages(prompt), settings).map(after_head);
        let say = |prompt: &String| {
            // Some templates insist that the roles alternate.
            let with_empty_reply = [messages(prompt), vec![Message::new(Role::Assistant, "")]].concat();
            coming(&messages(prompt)).or_else(|_| coming(&with_empty_reply)).map(after_head)
        };
        let asked = prompts[..3].iter().map(ask).collect::<Result<_>>()?;
        let said = prompts[..3].iter().map(say).collect::<Result<_>>()?;
        let last = ask(&prompts[prompts.len() - 1])?;
        Ok(Self { head, said, asked, last })
    }

    /// The head, and these prompts unanswered.
    pub fn with(&self, prompts: &[usize]) -> Vec<u32> {
        self.head.iter().chain(prompts.iter().flat_map(|&index| &self.said[index])).copied().collect()
    }

    /// The head, and one prompt with the request for its answer.
    pub fn alone(&self, prompt: usize) -> Vec<u32> {
        [&self.head[..], &self.asked[prompt]].concat()
    }

    /// Where a prompt lies in a sequence that holds `prompts`.
    pub fn place(&self, prompts: &[usize], prompt: usize) -> Range<usize> {
        let before: Vec<usize> = prompts.iter().copied().take_while(|&other| other != prompt).collect();
        let start = self.with(&before).len();
        start..start + self.said[prompt].len()
    }
}
