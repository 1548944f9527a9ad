//! One kind of memory that the tiers of several caches share.
//!
//! A tier may keep whatever part of the budget the others leave, and an equal share in any case. So when one grows
//! into its share, the budgets of those above theirs fall, and their next trim makes the sum fit again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Ledger {
    budget_bytes: AtomicU64,
    limit_bytes: AtomicU64,
    used_bytes: AtomicU64,
    accounts: AtomicU64,
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Unheld K/V is evicted while there is more than this.
    pub budget_bytes: u64,
    /// What K/V may reach when all of it is held.
    pub limit_bytes: u64,
}

/// One tier's use of a ledger. A bound of its own caps it, and where that is above the ledger's, takes its place.
pub struct Account {
    ledger: Arc<Ledger>,
    own_budget_bytes: Option<u64>,
    own_limit_bytes: Option<u64>,
    used_bytes: u64,
    /// Its bytes with those of any account that it was split from or into. Its bounds are on these.
    joint_bytes: Arc<AtomicU64>,
    /// For an account that was split off: how much of the joint budget it may keep.
    portion: Option<f64>,
}

impl Ledger {
    pub fn set_bounds(&self, bounds: Bounds) {
        self.budget_bytes.store(bounds.budget_bytes, Relaxed);
        self.limit_bytes.store(bounds.limit_bytes, Relaxed);
    }

    pub fn bounds(&self) -> Bounds {
        Bounds { budget_bytes: self.budget_bytes.load(Relaxed), limit_bytes: self.limit_bytes.load(Relaxed) }
    }

    pub fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Relaxed)
    }
}

impl Account {
    pub fn open(ledger: &Arc<Ledger>) -> Self {
        ledger.accounts.fetch_add(1, Relaxed);
        Self {
            ledger: ledger.clone(),
            own_budget_bytes: None,
            own_limit_bytes: None,
            used_bytes: 0,
            joint_bytes: Arc::default(),
            portion: None,
        }
    }

    /// An account that shares with no other.
    pub fn alone(bounds: Bounds) -> Self {
        let ledger = Arc::new(Ledger::default());
        ledger.set_bounds(bounds);
        Self::open(&ledger)
    }

    pub fn with_budget(mut self, own_bytes: Option<u64>) -> Self {
        self.own_budget_bytes = own_bytes;
        self
    }

    pub fn with_limit(mut self, own_bytes: Option<u64>) -> Self {
        self.own_limit_bytes = own_bytes;
        self
    }

    /// A second account within this one's bounds. This one may keep whatever that leaves of the budget.
    pub fn split_off(&self, portion: f64) -> Self {
        let ledger = self.ledger.clone();
        Self { ledger, used_bytes: 0, joint_bytes: self.joint_bytes.clone(), portion: Some(portion), ..*self }
    }

    pub fn used_bytes(&self) -> u64 {
        self.used_bytes
    }

    pub fn add(&mut self, bytes: u64) {
        self.used_bytes += bytes;
        self.joint_bytes.fetch_add(bytes, Relaxed);
        self.ledger.used_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn subtract(&mut self, bytes: u64) {
        self.used_bytes -= bytes;
        self.joint_bytes.fetch_sub(bytes, Relaxed);
        self.ledger.used_bytes.fetch_sub(bytes, Relaxed);
    }

    /// How much unheld K/V this tier may keep now.
    pub fn budget_bytes(&self) -> u64 {
        match self.portion {
            Some(portion) => (portion * self.joint_budget_bytes() as f64) as u64,
            None => self.joint_budget_bytes().saturating_sub(self.partner_bytes()),
        }
    }

    fn joint_budget_bytes(&self) -> u64 {
        let whole = self.ledger.bounds().budget_bytes.max(self.own_budget_bytes.unwrap_or(0));
        let equal_share = whole / self.ledger.accounts.load(Relaxed).max(1);
        let available = whole.saturating_sub(self.others_bytes()).max(equal_share);
        available.min(self.own_budget_bytes.unwrap_or(u64::MAX))
    }

    /// How much this tier may hold now.
    pub fn limit_bytes(&self) -> u64 {
        let whole = self.ledger.bounds().limit_bytes.max(self.own_limit_bytes.unwrap_or(0));
        whole.saturating_sub(self.others_bytes() + self.partner_bytes()).min(self.lone_limit_bytes())
    }

    /// How much it could hold if the others held nothing.
    pub fn lone_limit_bytes(&self) -> u64 {
        self.own_limit_bytes.unwrap_or(self.ledger.bounds().limit_bytes).saturating_sub(self.partner_bytes())
    }

    pub fn shares_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ledger, &other.ledger)
    }

    fn others_bytes(&self) -> u64 {
        self.ledger.used_bytes() - self.joint_bytes.load(Relaxed)
    }

    fn partner_bytes(&self) -> u64 {
        self.joint_bytes.load(Relaxed) - self.used_bytes
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.subtract(self.used_bytes);
        if self.portion.is_none() {
            self.ledger.accounts.fetch_sub(1, Relaxed);
        }
    }
}
