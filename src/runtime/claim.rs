//! Whose a request's K/V is, and whether that owner still wants it on disk.

use super::home::Home;
use super::options::Options;
use crate::cache::{Epoch, NOBODY, Owner};
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Debug, Default)]
pub enum Claim {
    #[default]
    Nobody,
    /// With the epoch from before the chat's history was read, if its K/V may be written at all.
    Chat {
        owner: Owner,
        epoch: Option<Epoch>,
    },
    Prefix(Arc<PrefixClaim>),
}

/// A named prefix, which another process may remove while requests are still made from it.
#[derive(Debug)]
pub struct PrefixClaim {
    name: String,
    text: String,
    checked: Mutex<Option<Check>>,
}

/// What the store said. A removal begins an epoch, so it needn't be asked again until then.
#[derive(Clone, Copy, Debug)]
struct Check {
    epoch: Epoch,
    is_saved: bool,
}

impl Claim {
    pub fn of_prefix(name: &str, text: &str) -> Self {
        Self::Prefix(Arc::new(PrefixClaim { name: name.into(), text: text.into(), checked: Mutex::default() }))
    }

    pub fn owner(&self) -> Owner {
        match self {
            Self::Nobody => NOBODY,
            Self::Chat { owner, .. } => *owner,
            Self::Prefix(prefix) => prefix_owner(&prefix.name),
        }
    }

    /// The epoch in which the K/V of a request that starts now may be written, if any.
    pub fn epoch(&self, options: &Options) -> Option<Epoch> {
        let now = || options.kv_folder()?.epoch().ok();
        match self {
            Self::Nobody => now(),
            Self::Chat { epoch, .. } => *epoch,
            Self::Prefix(prefix) => now().filter(|&epoch| prefix.is_saved_in(epoch, options)),
        }
    }
}

impl PrefixClaim {
    fn is_saved_in(&self, epoch: Epoch, options: &Options) -> bool {
        let mut checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(check) = checked.filter(|check| check.epoch == epoch) {
            return check.is_saved;
        }
        let Some(is_saved) = options.home.as_ref().and_then(|home| self.look_in(home)) else { return false };
        let earlier = checked.replace(Check { epoch, is_saved });
        if !is_saved && earlier.is_none_or(|check| check.is_saved) {
            let name = &self.name;
            options.observer.warn(format!("the prefix `{name}` is no longer saved, so neither is its K/V"));
        }
        is_saved
    }

    fn look_in(&self, home: &Home) -> Option<bool> {
        let saved = home.store_to_read().and_then(|store| store.prefixes()).ok()?;
        Some(saved.iter().any(|prefix| prefix.name == self.name && prefix.text == self.text))
    }
}

pub fn prefix_owner(name: &str) -> Owner {
    Owner::from_le_bytes(*blake3::hash(name.as_bytes()).as_bytes().first_chunk().expect("a hash has eight bytes"))
}
