//! Orders of roles that clients send, and that a template would refuse or leave out. A conversation that its template
//! takes is never changed.

use super::{PROBING, Template};
use crate::message::{Message, Role};

const PROBE_TEXTS: [&str; 4] = ["Quixotic zebras", "Quixotic yaks", "Quixotic voles", "Quixotic newts"];

/// What a template shows the model in full.
pub struct Roles {
    two_systems: bool,
    later_system: bool,
    two_questions: bool,
}

impl Roles {
    pub fn of(template: &Template) -> Self {
        let shows = |roles: &[Role]| {
            let messages: Vec<Message> =
                roles.iter().zip(PROBE_TEXTS).map(|(&role, text)| Message::new(role, text)).collect();
            let prompt = template.render(&messages, PROBING).unwrap_or_default();
            messages.iter().all(|message| prompt.contains(&message.content))
        };
        Self {
            two_systems: shows(&[Role::System, Role::System, Role::User]),
            later_system: shows(&[Role::User, Role::Assistant, Role::System, Role::User]),
            two_questions: shows(&[Role::User, Role::User]),
        }
    }

    /// Whether any template might not take these messages.
    pub fn may_change(messages: &[Message]) -> bool {
        let is_unusual = |[earlier, next]: &[Message; 2]| {
            next.role == Role::System || (earlier.role == Role::User && next.role == Role::User)
        };
        messages.array_windows().any(is_unusual)
    }

    /// Joins the first system messages, makes a later one the user's, and joins the user's, each only if need be.
    pub fn adapt(&self, messages: Vec<Message>) -> Vec<Message> {
        let leading = messages.iter().take_while(|message| message.role == Role::System).count();
        let mut adapted: Vec<Message> = Vec::new();
        for (index, mut message) in messages.into_iter().enumerate() {
            if index >= leading && message.role == Role::System && !self.later_system {
                message.role = Role::User;
            }
            let must_join = match message.role {
                Role::System => index < leading && !self.two_systems,
                Role::User => !self.two_questions,
                Role::Assistant | Role::Tool => false,
            };
            match adapted.last_mut() {
                Some(last) if must_join && last.role == message.role => {
                    last.content += &format!("\n\n{}", message.content);
                }
                _ => adapted.push(message),
            }
        }
        adapted
    }
}
