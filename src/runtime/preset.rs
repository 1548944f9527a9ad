//! What all requests of one program or one batch have in common.

use super::claim::Claim;
use super::prompt::{Given, Prompt};
use super::request::Request;
use super::settings::Settings;
use crate::message::{Message, Role};

/// A system prompt and settings to make many requests from. [`Runtime::use_prefix`](crate::Runtime::use_prefix) makes
/// one from a named prefix.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preset {
    /// Goes before messages that have no system prompt of their own.
    pub system: Option<String>,
    /// What each request starts with.
    pub settings: Settings,
    /// Marks K/V as a named prefix's.
    pub(super) claim: Claim,
}

impl Preset {
    /// These settings, with no system prompt.
    pub fn new(settings: Settings) -> Self {
        Self { system: None, settings, claim: Claim::Nobody }
    }

    /// A request for a reply to `prompt`.
    pub fn request(&self, mut prompt: Prompt) -> Request {
        if let Given::Messages(messages) = &mut prompt.0 {
            self.add_system(messages);
        }
        let mut request = Request::new(prompt, &self.settings);
        request.inner.claim = self.claim.clone();
        request
    }

    /// Puts its system prompt before messages that have none.
    pub fn add_system(&self, messages: &mut Vec<Message>) {
        if let Some(system) = &self.system
            && messages.first().is_some_and(|first| first.role != Role::System)
        {
            messages.insert(0, Message::new(Role::System, system));
        }
    }
}
