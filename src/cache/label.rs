//! What identifies a page or a state: a hash of its parent's identity and its own tokens.

use super::DEFAULT_PRIORITY;
use super::priorities::Hint;
use crate::step::{Kind, PAGE_TOKENS};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

/// All that is known of a page or state but its bytes. A state's keys are those after its last whole page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub kind: Kind,
    pub parent: Id,
    pub keys: Arc<[Key]>,
    pub owner: Owner,
    pub hint: Option<Hint>,
}

impl Label {
    pub fn id(&self) -> Id {
        self.parent.child(self.kind, &self.keys)
    }

    pub fn is_whole_page(&self) -> bool {
        self.kind == Kind::Page && self.keys.len() == PAGE_TOKENS
    }

    pub fn is_partial_page(&self) -> bool {
        self.kind == Kind::Page && self.keys.len() != PAGE_TOKENS
    }

    pub fn deadline_ms(&self) -> Option<u64> {
        self.hint?.expires_ms
    }

    pub fn priority(&self) -> u8 {
        self.hint.map_or(DEFAULT_PRIORITY, |hint| hint.priority)
    }

    pub fn priority_at(&self, now_ms: u64) -> u8 {
        let expired = self.deadline_ms().is_some_and(|deadline| deadline <= now_ms);
        if expired { DEFAULT_PRIORITY } else { self.priority() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Id(pub [u8; 32]);

impl Id {
    pub fn root(fingerprint: blake3::Hash, salt: &str) -> Self {
        Self(blake3::keyed_hash(fingerprint.as_bytes(), salt.as_bytes()).into())
    }

    pub fn child(self, kind: Kind, keys: &[Key]) -> Self {
        // The kind in one byte, then the keys.
        let mut content = [0; 1 + size_of::<Key>() * PAGE_TOKENS];
        content[0] = kind as u8;
        let (key_bytes, _) = content[1..].as_chunks_mut();
        for (bytes, key) in key_bytes.iter_mut().zip(keys) {
            *bytes = key.to_le_bytes();
        }
        Self(blake3::keyed_hash(&self.0, &content[..1 + size_of_val(keys)]).into())
    }

    /// The identities of the whole pages of `keys`, from this root on.
    pub fn chain(self, keys: &[Key]) -> impl Iterator<Item = Self> {
        keys.chunks_exact(PAGE_TOKENS).scan(self, |id, page| {
            *id = id.child(Kind::Page, page);
            Some(*id)
        })
    }
}

/// The chat or named prefix whose text a page stands for.
pub type Owner = u64;
pub const NOBODY: Owner = 0;

/// A token, or a [`private_key`] in its place.
pub type Key = u32;

const PRIVATE: Key = 1 << 31;

/// A key that no other sequence has. Whatever follows it is never shared and never leaves the top tier.
pub fn private_key() -> Key {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed) | PRIVATE
}

pub fn is_private(keys: &[Key]) -> bool {
    keys.iter().any(|key| key & PRIVATE != 0)
}

pub fn common_len(a: &[Key], b: &[Key]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
