//! A loaded model, as one request has it.

use super::offers::Offer;
use super::partings::Partings;
use crate::wire::exchange::{Card, Model};
use crate::{Effort, Preset, Result, Runtime};
use std::sync::Arc;
use tokio::sync::OwnedRwLockReadGuard;

pub struct Loaded {
    pub offer: Arc<Offer>,
    pub runtime: Runtime,
    pub preset: Preset,
    pub partings: Partings,
}

/// The model isn't unloaded while this lives.
pub struct Served {
    // Dropped first, so that whoever waits for the guard has the last of the model.
    loaded: Arc<Loaded>,
    _guard: OwnedRwLockReadGuard<()>,
}

impl Served {
    pub fn new(loaded: Arc<Loaded>, guard: OwnedRwLockReadGuard<()>) -> Self {
        Self { loaded, _guard: guard }
    }
}

impl std::ops::Deref for Served {
    type Target = Loaded;

    fn deref(&self) -> &Loaded {
        &self.loaded
    }
}

impl Model for Served {
    fn card(&self) -> &Card {
        &self.offer.card
    }

    fn fingerprint(&self) -> String {
        self.runtime.fingerprint()
    }

    fn thinks(&self) -> bool {
        self.runtime.thinks()
    }

    fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        self.runtime.nearest_effort(wanted)
    }

    fn first_token(&self) -> Option<u32> {
        self.runtime.first_token()
    }

    fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.runtime.tokenize(text)
    }

    fn tokenize_raw(&self, text: &str) -> Result<Vec<u32>> {
        self.runtime.tokenize_raw(text)
    }

    fn detokenize_raw(&self, tokens: &[u32]) -> Result<String> {
        self.runtime.detokenize_raw(tokens)
    }

    fn token_bytes(&self, token: u32) -> Vec<u8> {
        self.runtime.token_bytes(token)
    }

    fn raw_token_bytes(&self, token: u32) -> Vec<u8> {
        self.runtime.raw_token_bytes(token)
    }
}
