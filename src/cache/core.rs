//! The cache itself: the top tier's slots, kept within their budget by eviction to the tiers below.

use super::clock::Clock;
use super::label::Label;
use super::ledger::Account;
use super::policy::{Policy, Rule};
use super::stats::CacheStats;
use super::tier::{Record, Tier, pass_down};
use super::tree::{NodeId, Tree};
use crate::error::{ErrorKind, Result, Setting};
use crate::step::{Kind, Slot, SlotSizes, Slots};

pub const DEFAULT_OFFLOAD_THRESHOLD: u8 = 30;

pub struct Parameters {
    pub sizes: SlotSizes,
    pub offload_threshold: u8,
    pub rule: Rule,
    pub clock: Clock,
}

pub struct Cache {
    pub(super) parameters: Parameters,
    pub(super) tree: Tree,
    pub(super) policy: Policy,
    pub(super) lower: Vec<Box<dyn Tier>>,
    stats: CacheStats,
    /// The bytes of all slots: the tree's and the trails'.
    pub(super) account: Account,
}

impl Cache {
    pub fn new(parameters: Parameters, account: Account, lower: Vec<Box<dyn Tier>>) -> Self {
        Self {
            policy: Policy::new(parameters.rule),
            parameters,
            tree: Tree::default(),
            lower,
            stats: CacheStats::default(),
            account,
        }
    }

    pub fn is_recurrent(&self) -> bool {
        self.parameters.sizes.is_recurrent()
    }

    /// The top tier's use of memory.
    pub fn account(&self) -> &Account {
        &self.account
    }

    pub fn sizes(&self) -> &SlotSizes {
        &self.parameters.sizes
    }

    /// Evicts until each tier fits its budget again, which falls as other caches grow.
    pub fn fit_budget(&mut self, slots: &mut dyn Slots) {
        self.trim(slots, 0);
        for index in 0..self.lower.len() {
            let shed = self.lower[index].shed();
            pass_down(shed, &mut self.lower[index + 1..]);
        }
    }

    /// Evicts this much for another cache's sake, or all that it can.
    pub fn give_up(&mut self, slots: &mut dyn Slots, bytes: u64) {
        let before = self.account.used_bytes();
        while before - self.account.used_bytes() < bytes && self.evict_one(slots) {}
    }

    pub fn stats_mut(&mut self) -> &mut CacheStats {
        &mut self.stats
    }

    /// The bytes in each tier, from the top.
    pub fn tier_bytes(&self) -> Vec<u64> {
        std::iter::once(self.account.used_bytes()).chain(self.lower.iter().map(|tier| tier.bytes())).collect()
    }

    pub fn flush(&mut self) {
        self.lower.iter_mut().for_each(|tier| tier.flush());
    }

    /// Destroys what `doomed` picks in every tier. In the tree, what follows it goes too, and what is held stays
    /// for its holder alone.
    pub fn remove(&mut self, slots: &mut dyn Slots, doomed: &dyn Fn(&Label) -> bool) -> Result<()> {
        let mut found: Vec<NodeId> =
            self.tree.nodes().filter(|(_, node)| doomed(&node.label)).map(|(id, _)| id).collect();
        while let Some(id) = found.pop() {
            if !std::mem::replace(&mut self.tree.get_mut(id).private, true) {
                found.extend(self.tree.children(id));
            }
        }
        let leaves: Vec<NodeId> = self
            .tree
            .nodes()
            .filter(|&(id, node)| node.private && self.tree.is_evictable(id))
            .map(|(id, _)| id)
            .collect();
        leaves.into_iter().for_each(|leaf| self.drop_private(slots, leaf));
        self.lower.iter_mut().try_for_each(|tier| tier.remove(doomed))
    }

    /// Makes a slot with `make`, evicting first for the budget, and again if the device says that it is full.
    pub(super) fn new_slot(
        &mut self,
        slots: &mut dyn Slots,
        kind: Kind,
        make: impl Fn(&mut dyn Slots) -> Result<Slot>,
    ) -> Result<Slot> {
        let bytes = self.parameters.sizes.bytes(kind);
        self.trim(slots, bytes);
        let limit = bytesize::ByteSize(self.account.lone_limit_bytes());
        ensure!(
            self.account.used_bytes() + bytes <= self.account.limit_bytes(),
            error!(Memory, "all {limit} of K/V memory is in use")
                .with_hint(phrase![
                    "shorten the prompt, lower ",
                    Setting::Context,
                    " or ",
                    Setting::Parallel,
                    ", or raise ",
                    Setting::KvLimitBytes
                ])
                .about(Setting::KvLimitBytes)
        );
        loop {
            match make(slots) {
                Err(cause) if cause.kind() == ErrorKind::Memory && self.evict_one(slots) => {}
                made => return made.inspect(|_| self.account.add(bytes)),
            }
        }
    }

    pub(super) fn free_slot(&mut self, slots: &mut dyn Slots, kind: Kind, slot: Slot) {
        self.account.subtract(self.parameters.sizes.bytes(kind));
        slots.free(slot);
    }

    pub(super) fn trim(&mut self, slots: &mut dyn Slots, room_bytes: u64) {
        let room = |account: &Account| account.budget_bytes().min(account.limit_bytes());
        while self.account.used_bytes() + room_bytes > room(&self.account) && self.evict_one(slots) {}
    }

    fn evict_one(&mut self, slots: &mut dyn Slots) -> bool {
        self.tree.expire((self.parameters.clock)());
        self.policy.learn_if_due(&self.tree);
        let Some(victim) = self.policy.choose(self.tree.candidates()) else { return false };
        let node = self.tree.get(victim);
        if !node.private && node.label.priority() >= self.parameters.offload_threshold {
            self.stats.offloads += u64::from(self.send_down(slots, victim, false));
        }
        let node = self.tree.remove(victim);
        self.policy.evicted(&node, self.tree.len());
        self.free_slot(slots, node.label.kind, node.slot);
        self.stats.evictions += 1;
        true
    }

    /// Copies a node to the next tier, or to the lasting one. Says whether a tier took it.
    pub(super) fn send_down(&mut self, slots: &mut dyn Slots, id: NodeId, lasting: bool) -> bool {
        let node = self.tree.get_mut(id);
        let mut tiers = self.lower.iter_mut().filter(|tier| !lasting || tier.is_lasting()).peekable();
        let Some(first) = tiers.peek_mut().filter(|tier| node.storable || !tier.is_lasting()) else { return false };
        if node.stored && first.refresh(&node.label) {
            return true;
        }
        // A record that can't be copied off the device is only a later miss.
        let Ok(bytes) = slots.export(node.slot, node.label.keys.len()) else { return false };
        node.stored |= first.is_lasting();
        pass_down(vec![Record { label: node.label.clone(), bytes, storable: node.storable }], tiers);
        true
    }

    /// Private nodes serve only their holder, so they go as soon as they can.
    pub(super) fn drop_private(&mut self, slots: &mut dyn Slots, leaf: NodeId) {
        let mut next = Some(leaf);
        while let Some(id) = next.filter(|&id| self.tree.get(id).private && self.tree.is_evictable(id)) {
            let node = self.tree.remove(id);
            self.free_slot(slots, node.label.kind, node.slot);
            next = node.parent;
        }
    }
}
