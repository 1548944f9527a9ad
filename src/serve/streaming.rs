//! A request's news as its response: whole, as server-sent events, or as lines of JSON.

use super::config::Config;
use super::intake::Received;
use super::log::Entry;
use super::order::Trimmer;
use super::problem::Problem;
use super::relay::News;
use crate::Wording;
use crate::wire::dialect::Dialect;
use crate::wire::exchange::{Event, Part, Writer};
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout_at};

const LARGE_BYTES: usize = 1 << 20;

pub struct Answering {
    pub news: Receiver<News>,
    pub writer: Box<dyn Writer>,
    /// One for each reply.
    pub trimmers: Vec<Trimmer>,
    pub unfinished: usize,
    pub entry: Arc<Entry>,
    pub _body: Option<Arc<Received>>,
}

/// What a stream sends next.
enum Piece {
    Event(Event),
    /// Anything that shows that it is alive.
    Sign,
}

impl Answering {
    /// One that is large is sent in pieces, each of which is made only when it can be sent.
    pub async fn whole(mut self) -> Result<Response, Problem> {
        while self.next_events().await?.is_some() {}
        let mut pieces = self.writer.whole();
        let mut start = String::new();
        while start.len() < LARGE_BYTES
            && let Some(piece) = pieces.next()
        {
            start += &piece;
        }
        let body = if start.len() < LARGE_BYTES {
            start.into()
        } else {
            Body::from_stream(stream::iter([start].into_iter().chain(pieces).map(Ok::<_, Infallible>)))
        };
        Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
    }

    pub fn stream(self, dialect: Dialect, config: &Config) -> Response {
        let pieces = self.pieces(dialect, config.wording, config.keep_alive);
        if dialect == Dialect::Ollama {
            let lines = pieces.map(|piece| match piece {
                Piece::Event(event) => Ok::<_, Infallible>(event.data + "\n"),
                Piece::Sign => Ok(String::new()),
            });
            return ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response();
        }
        Sse::new(pieces.map(|piece| Ok::<_, Infallible>(server_sent(piece)))).into_response()
    }

    fn pieces(mut self, dialect: Dialect, wording: Wording, patience: Duration) -> impl Stream<Item = Piece> + use<> {
        let as_pieces = |events: Vec<Event>| events.into_iter().map(Piece::Event).collect::<Vec<_>>();
        let first = as_pieces(self.writer.begin());
        let rest = stream::unfold(Some(self), move |open| async move {
            let mut open = open?;
            Some(match open.next_events_within(patience).await {
                None => (vec![open.writer.idle().map_or(Piece::Sign, Piece::Event)], Some(open)),
                Some(Ok(Some(events))) => (as_pieces(events), Some(open)),
                Some(Ok(None)) => (as_pieces(open.writer.end()), None),
                Some(Err(problem)) => {
                    open.entry.note(problem.summary(dialect, wording));
                    (as_pieces(open.writer.fail(problem.body(dialect, wording))), None)
                }
            })
        });
        stream::iter(first).chain(rest.flat_map(stream::iter))
    }

    /// Gives nothing if the time is up first. News that makes no event, as a long prefill's, doesn't count.
    async fn next_events_within(&mut self, patience: Duration) -> Option<Result<Option<Vec<Event>>, Problem>> {
        let deadline = Instant::now() + patience.min(Duration::from_hours(24));
        loop {
            match timeout_at(deadline, self.next_events()).await.ok()? {
                Ok(Some(events)) if events.is_empty() => {}
                outcome => return Some(outcome),
            }
        }
    }

    /// There are none once every reply has ended. Dropping this future loses nothing.
    async fn next_events(&mut self) -> Result<Option<Vec<Event>>, Problem> {
        if self.unfinished == 0 {
            return Ok(None);
        }
        let (index, part) = self.news.recv().await.ok_or_else(dropped)?;
        let part = self.trimmers[index].trim(part?);
        if let Some(Part::Reply(reply)) = &part {
            self.entry.count(reply);
            self.unfinished -= 1;
        }
        Ok(Some(part.map(|part| self.writer.add(index, part)).unwrap_or_default()))
    }
}

fn server_sent(piece: Piece) -> sse::Event {
    match piece {
        Piece::Event(Event { name: Some(name), data }) => sse::Event::default().event(name).data(data),
        Piece::Event(Event { name: None, data }) => sse::Event::default().data(data),
        Piece::Sign => sse::Event::default().comment(""),
    }
}

fn dropped() -> Problem {
    let cause = error!(Request, "the reply was dropped, since none of it was read for too long").with_hint("ask again");
    Problem::new(StatusCode::REQUEST_TIMEOUT, cause)
}
