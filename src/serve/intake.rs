//! Reading a request's body, and the work on it before the engine's. Large bodies wait for each other, and small ones
//! never wait for them.

use super::problem::{Problem, blocking};
use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

const BODY_LIMIT_BYTES: usize = 8 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Others may be waiting for a large body's room, so it can't stall for as long.
const LARGE_STALL: Duration = Duration::from_secs(5);
const LARGE_BYTES: usize = 256 << 10;
/// How many large bodies may be in memory.
const MOST_LARGE: usize = 6;
/// How many small bodies are worked on at once, beside one large one. The engine needs the cores more.
const MOST_SMALL_AT_WORK: usize = 2;

pub struct Intake {
    large_in_memory: Arc<Semaphore>,
    large_at_work: Arc<Semaphore>,
    small_at_work: Arc<Semaphore>,
}

pub struct Received {
    bytes: Vec<u8>,
    /// Only a large body needs one.
    room: Option<OwnedSemaphorePermit>,
}

impl Intake {
    pub fn new() -> Self {
        let permits = |count| Arc::new(Semaphore::new(count));
        Self {
            large_in_memory: permits(MOST_LARGE),
            large_at_work: permits(1),
            small_at_work: permits(MOST_SMALL_AT_WORK),
        }
    }

    pub async fn receive(&self, request: Request) -> Result<Arc<Received>, Problem> {
        let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|len| len.to_str().ok()?.parse().ok());
        ensure!(declared.is_none_or(|len: usize| len <= BODY_LIMIT_BYTES), too_large());
        Ok(self.read(request.into_body()).await?.into())
    }

    /// Runs `work` off the threads that serve. It keeps its permits even if its client goes.
    pub async fn work_on<T: Send + 'static>(
        &self,
        body: Arc<Received>,
        work: impl FnOnce(&[u8]) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = acquire(if body.room.is_some() { &self.large_at_work } else { &self.small_at_work }).await;
        blocking(move || {
            let outcome = work(&body.bytes);
            drop((body, turn));
            outcome
        })
        .await
    }

    async fn read(&self, body: Body) -> Result<Received, Problem> {
        let mut received = Received { bytes: Vec::new(), room: None };
        let mut pieces = body.into_data_stream();
        let mut deadline = Instant::now() + BODY_TIMEOUT;
        loop {
            let limit = if received.room.is_some() { deadline.min(Instant::now() + LARGE_STALL) } else { deadline };
            let Some(piece) = timeout_at(limit, pieces.next()).await.map_err(|_| late())? else { return Ok(received) };
            let piece = piece.map_err(|_| too_large())?;
            let len = received.bytes.len() + piece.len();
            ensure!(len <= BODY_LIMIT_BYTES, too_large());
            if len > LARGE_BYTES && received.room.is_none() {
                let asked = Instant::now();
                received.room = Some(acquire(&self.large_in_memory).await);
                deadline += asked.elapsed();
            }
            received.bytes.extend_from_slice(&piece);
        }
    }
}

async fn acquire(permits: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    permits.clone().acquire_owned().await.expect("it is never closed")
}

fn late() -> Problem {
    let cause = error!(Request, "the body stalled, or took over a minute to arrive").with_hint("send it again");
    Problem::new(StatusCode::REQUEST_TIMEOUT, cause)
}

fn too_large() -> Problem {
    let cause = error!(Request, "the body is over the limit of 8 MiB, or was cut short").with_hint("send less");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}
