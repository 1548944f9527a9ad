//! The bound on replies that are running or waiting.

use super::problem::Problem;
use crate::{Error, Result, Setting};
use axum::http::StatusCode;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MOST_PLACES: u32 = 1_000_000;

pub struct Queue {
    places: Arc<Semaphore>,
    len: u32,
}

/// One reply's place, until it is dropped.
pub type Place = OwnedSemaphorePermit;

impl Queue {
    pub fn new(len: u32) -> Result<Self> {
        ensure!(
            (1..=MOST_PLACES).contains(&len),
            Error::invalid(Setting::MaxQueue, format!("{len} is out of range"))
                .with_hint(format!("give 1 to {MOST_PLACES}"))
        );
        Ok(Self { places: Arc::new(Semaphore::new(len as usize)), len })
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn enter(&self) -> Result<Place, Problem> {
        self.places.clone().try_acquire_owned().map_err(|_| {
            let full = error!(Request, "the queue of {} replies is full", self.len).with_hint("try again shortly");
            Problem::new(StatusCode::TOO_MANY_REQUESTS, full)
        })
    }

    /// For a reply that has been let in once already.
    pub async fn wait_to_enter(&self) -> Place {
        self.places.clone().acquire_owned().await.expect("it is never closed")
    }

    /// Waits until it is empty. Nobody can enter meanwhile, nor while the result lives.
    pub async fn close(&self) -> Option<Place> {
        self.places.clone().acquire_many_owned(self.len).await.ok()
    }
}
