//! Runs a request's replies, and passes their news to its response through a channel of bounded size.
//!
//! A request runs no more replies at once than the engine does, so others wait behind one reply at most. Replies that
//! nobody reads are paused, leave their places in the queue, and are dropped after a time. When a client goes, the
//! channel closes, which stops them.

use super::queue::Place;
use super::served::Served;
use super::server::Server;
use crate::wire::exchange::Part;
use crate::{Handle, Request, Result};
use futures_util::FutureExt;
use std::sync::{Arc, Mutex, PoisonError};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::mpsc::{self, Receiver, Sender};

const CHANNEL_LEN: usize = 128;

/// A part of the choice with this index.
pub type News = (usize, Result<Part>);

/// The choices that have yet to start, with their indexes.
type Backlog = Arc<Mutex<dyn Iterator<Item = (usize, Request)> + Send>>;

/// Runs one choice after another, on one place in the queue.
struct Relay {
    server: Arc<Server>,
    served: Arc<Served>,
    /// There is none while it is paused.
    place: Option<Place>,
    sender: Sender<News>,
}

/// The client has gone, or has read nothing for too long.
struct Abandoned;

/// The channel closes when every choice has ended or been dropped.
pub fn start(
    server: &Arc<Server>,
    served: &Arc<Served>,
    choices: impl Iterator<Item = Request> + Send + 'static,
    places: Vec<Place>,
) -> Receiver<News> {
    let (sender, news) = mpsc::channel(CHANNEL_LEN);
    let backlog: Backlog = Arc::new(Mutex::new(choices.enumerate()));
    for place in places {
        let relay =
            Relay { server: server.clone(), served: served.clone(), place: Some(place), sender: sender.clone() };
        tokio::spawn(relay.run(backlog.clone()));
    }
    news
}

impl Relay {
    async fn run(mut self, backlog: Backlog) -> Result<(), Abandoned> {
        let next = || backlog.lock().unwrap_or_else(PoisonError::into_inner).next();
        let mut choice = next();
        while let Some((index, request)) = choice {
            let outcome = match self.served.runtime.submit(request) {
                Ok(handle) => self.follow(index, handle).await?,
                Err(cause) => Err(cause),
            };
            choice = next();
            if choice.is_none() {
                // The client may send its next request as soon as it has this.
                self.place = None;
            }
            self.pass_on((index, outcome), None).await?;
        }
        Ok(())
    }

    /// Passes on a reply's updates, and gives its end.
    async fn follow(&mut self, index: usize, mut handle: Handle) -> Result<Result<Part>, Abandoned> {
        loop {
            let update = match handle.next_update().now_or_never() {
                Some(update) => update,
                None => {
                    handle.resume();
                    tokio::select! {
                        update = handle.next_update() => update,
                        () = self.sender.closed() => return Err(Abandoned),
                    }
                }
            };
            let Some(update) = update else { break };
            self.pass_on((index, Ok(Part::Update(update))), Some(&handle)).await?;
        }
        let outcome = handle.await;
        if let Ok(reply) = &outcome {
            self.server.metrics.count_first_token(reply.first_token_ms / 1000.0);
        }
        Ok(outcome.map(|reply| Part::Reply(reply.into())))
    }

    /// If the channel is full, this pauses `source`, and waits until half of it is free.
    async fn pass_on(&mut self, news: News, source: Option<&Handle>) -> Result<(), Abandoned> {
        let news = match self.sender.try_send(news) {
            Ok(()) => return Ok(()),
            Err(TrySendError::Closed(_)) => return Err(Abandoned),
            Err(TrySendError::Full(news)) => news,
        };
        if let Some(handle) = source {
            handle.pause();
        }
        let had_place = self.place.take().is_some();
        let room = tokio::time::timeout(self.server.config.unread_timeout, self.sender.reserve_many(CHANNEL_LEN / 2));
        let Ok(Ok(mut room)) = room.await else { return Err(Abandoned) };
        room.next().expect("some room was reserved").send(news);
        drop(room);
        if had_place {
            self.place = Some(self.server.queue.wait_to_enter().await);
        }
        Ok(())
    }
}
