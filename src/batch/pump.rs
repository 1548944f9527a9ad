//! Keeps the runtime supplied with rows, and hands them on in the input's order.
//! Only a bounded number of rows is in memory, however long the file.

use super::records::at_line;
use super::row::{Ask, Content, Row};
use crate::{Handle, Message, Preset, Prompt, Reply, Request, Result, Role, Runtime, Storing};
use std::collections::VecDeque;
use std::time::Duration;

/// For each sequence that can run, how many requests are in flight, so that the next is always ready.
const IN_FLIGHT: usize = 2;
/// For each sequence that can run, how many finished rows may wait behind a slow one.
const BACKLOG: usize = 64;

pub struct Pump<'a> {
    runtime: &'a Runtime,
    preset: &'a Preset,
    rows: VecDeque<Answering>,
    /// How many rows have been handed on.
    handed_on: usize,
    flights: Vec<Flight>,
}

/// A row, and what it has got so far.
pub struct Answering {
    pub row: Row,
    pub replies: Vec<Result<Reply>>,
}

/// A request for one turn of a row.
struct Flight {
    /// Counted over the whole file.
    row: usize,
    handle: Handle,
    /// The turn before, which holds the K/V that this one begins with.
    _earlier: Option<Handle>,
}

impl<'a> Pump<'a> {
    pub fn new(runtime: &'a Runtime, preset: &'a Preset) -> Self {
        Self { runtime, preset, rows: VecDeque::new(), handed_on: 0, flights: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn has_room(&self) -> bool {
        let parallel = self.runtime.options().parallel;
        self.flights.len() < IN_FLIGHT * parallel && self.rows.len() < BACKLOG * parallel
    }

    pub fn add(&mut self, row: Row) {
        self.rows.push_back(Answering { row, replies: Vec::new() });
        self.start_next_turn(self.handed_on + self.rows.len() - 1, None);
    }

    /// The first row, if it has all its replies.
    pub fn take_answered(&mut self) -> Option<Answering> {
        let answered = self.rows.pop_front_if(|first| first.is_answered())?;
        self.handed_on += 1;
        Some(answered)
    }

    /// Waits for one more reply, if any is on its way.
    pub fn wait(&mut self, timeout: Duration) {
        let Some(index) = Handle::wait_for_any(self.flights.iter_mut().map(|flight| &mut flight.handle), timeout)
        else {
            return;
        };
        let Flight { row, mut handle, .. } = self.flights.remove(index);
        let answering = &mut self.rows[row - self.handed_on];
        answering.replies.push(handle.wait().map_err(|cause| at_line(answering.row.line, cause)));
        self.start_next_turn(row, Some(handle));
    }

    /// After a failure, a row's remaining turns fail too.
    fn start_next_turn(&mut self, row: usize, earlier: Option<Handle>) {
        let answering = &mut self.rows[row - self.handed_on];
        while !answering.is_answered() {
            match answering.submit(self.runtime, self.preset) {
                Ok(handle) => return self.flights.push(Flight { row, handle, _earlier: earlier }),
                Err(cause) => answering.replies.push(Err(cause)),
            }
        }
    }
}

impl Answering {
    fn is_answered(&self) -> bool {
        self.replies.len() == self.row.records()
    }

    fn submit(&self, runtime: &Runtime, preset: &Preset) -> Result<Handle> {
        let ask = self.row.ask.as_ref().map_err(Clone::clone)?;
        self.request(ask, preset)
            .and_then(|request| runtime.submit(request))
            .map_err(|cause| at_line(self.row.line, ask.settings.worded(cause)))
    }

    fn request(&self, ask: &Ask, preset: &Preset) -> Result<Request> {
        let mut messages = self.messages(&ask.content)?;
        if let Some(system) = ask.system.as_ref().or(preset.system.as_ref())
            && messages.first().is_none_or(|first| first.role != Role::System)
        {
            messages.insert(0, Message::new(Role::System, system));
        }
        let mut request = preset.request(Prompt::messages(messages));
        request.settings = ask.settings.over(request.settings)?;
        request.storing = Storing::Reused;
        request.hold = self.replies.len() + 1 < self.row.records();
        Ok(request)
    }

    /// The conversation up to the next reply.
    fn messages(&self, content: &Content) -> Result<Vec<Message>> {
        let questions = match content {
            Content::Messages(messages) => return Ok(messages.clone()),
            Content::Question(question) => std::slice::from_ref(question),
            Content::Turns(questions) => questions,
        };
        let mut messages = Vec::new();
        for (index, reply) in self.replies.iter().enumerate() {
            let Ok(reply) = reply else {
                return Err(error!(Request, "turn {} failed, so this one wasn't asked", index + 1));
            };
            messages.extend([Message::new(Role::User, &questions[index]), reply.message()]);
        }
        messages.push(Message::new(Role::User, &questions[self.replies.len()]));
        Ok(messages)
    }
}
