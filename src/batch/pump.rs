//! Keeps the engine supplied with rows, and hands their records on in the input's order.
//! Only a bounded number of rows is in memory, however long the file.

use super::file::Rows;
use super::row::{Row, at_line};
use crate::cli::flags::Started;
use crate::cli::{interrupt, openai};
use crate::error::Result;
use crate::runtime::{Finished, Request, Storing, Ticket, Update};
use crate::{Message, Reply, Role, Settings};
use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

/// For each sequence that can run, how many finished rows may wait behind a slow one.
const BACKLOG: usize = 64;

#[derive(Default)]
pub struct Totals {
    pub rows: usize,
    pub failed: usize,
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub generated_tokens: usize,
}

struct Pending {
    row: Row,
    records: Vec<Result<Reply>>,
    ticket: Option<Ticket>,
    /// The last turn, which keeps its K/V for the next.
    held: Option<Box<Finished>>,
}

type Done = (usize, Result<Box<Finished>>);

pub struct Pump<'a> {
    started: &'a Started,
    settings: Settings,
    pending: VecDeque<Pending>,
    /// The number of the first pending row.
    first: usize,
    running: usize,
    channel: (Sender<Done>, Receiver<Done>),
}

impl<'a> Pump<'a> {
    pub fn new(started: &'a Started, settings: Settings) -> Self {
        Self { started, settings, pending: VecDeque::new(), first: 0, running: 0, channel: mpsc::channel() }
    }

    pub fn run(
        mut self,
        rows: Rows,
        totals: &mut Totals,
        mut write: impl FnMut(&Row, &[Result<Reply>]) -> Result<()>,
    ) -> Result<()> {
        let (mut rows, parallel) = (rows.peekable(), self.started.runtime.options().parallel);
        while rows.peek().is_some() || !self.pending.is_empty() {
            while self.running < 2 * parallel
                && self.pending.len() < BACKLOG * parallel
                && let Some(row) = rows.next()
            {
                self.pending.push_back(Pending { row: row?, records: Vec::new(), ticket: None, held: None });
                self.advance(self.pending.len() - 1);
            }
            while let Some(Pending { row, records, .. }) =
                self.pending.pop_front_if(|pending| pending.records.len() == pending.row.records())
            {
                write(&row, &records)?;
                self.first += 1;
                totals.rows += 1;
                totals.failed += usize::from(records.iter().any(Result::is_err));
                for reply in records.iter().flatten() {
                    totals.prompt_tokens += reply.prompt_tokens;
                    totals.cached_tokens += reply.cached_tokens;
                    totals.generated_tokens += reply.token_ids.len();
                }
            }
            interrupt::check()?;
            if let Some(Ok((number, done))) =
                (self.running > 0).then(|| self.channel.1.recv_timeout(Duration::from_millis(50)))
            {
                let pending = &mut self.pending[number - self.first];
                pending.records.push(
                    done.as_ref().map(|done| done.reply.clone()).map_err(|cause| at_line(pending.row.line, cause)),
                );
                (pending.held, pending.ticket) = (done.ok(), None);
                self.running -= 1;
                self.advance(number - self.first);
            }
        }
        Ok(())
    }

    /// Starts a row's next turn. After a failure, its remaining turns fail too.
    fn advance(&mut self, index: usize) {
        while self.pending[index].records.len() < self.pending[index].row.records() {
            match self.submit(index) {
                Ok(ticket) => {
                    self.pending[index].ticket = Some(ticket);
                    self.running += 1;
                    return;
                }
                Err(cause) => self.pending[index].records.push(Err(cause)),
            }
        }
        self.pending[index].held = None;
    }

    fn submit(&self, index: usize) -> Result<Ticket> {
        let Pending { row, records, .. } = &self.pending[index];
        let ask = row.ask.as_ref().map_err(Clone::clone)?;
        let start = || {
            let system = ask
                .system
                .as_ref()
                .or(self.started.preset.system.as_ref())
                .filter(|_| ask.messages.first().is_none_or(|first| first.role != Role::System));
            let mut messages: Vec<Message> =
                system.map(|text| Message::new(Role::System, text)).into_iter().chain(ask.messages.clone()).collect();
            for (number, question) in ask.turns.iter().enumerate().take(records.len() + 1) {
                messages.push(Message::user(question));
                let reply = records.get(number).map(|reply| {
                    reply.as_ref().map_err(|_| error!(Request, "turn {} failed, so this one wasn't asked", number + 1))
                });
                messages.extend(reply.transpose()?.map(Reply::message));
            }
            let (runtime, settings) = (&self.started.runtime, openai::settings(&ask.settings, self.settings.clone())?);
            let request = Request {
                storing: Storing::Reused,
                owner: self.started.preset.owner,
                ..Request::new(runtime.prompt(&messages, &settings)?, &settings)
            };
            let (sender, number) = (self.channel.0.clone(), self.first + index);
            runtime.submit_with(request, move |update| {
                if let Update::Done(done) = update {
                    let _ = sender.send((number, done));
                }
            })
        };
        start().map_err(|cause| at_line(row.line, &cause))
    }
}
