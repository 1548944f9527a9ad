//! The cache itself: the top tier's slots, kept within their budget by eviction to the tiers below.

use super::clock::Clock;
use super::label::Label;
use super::ledger::Account;
use super::policy::{Policy, Rule};
use super::record::Record;
use super::stats::CacheStats;
use super::tier::{Tier, pass_down};
use super::tree::{Node, NodeId, Tree};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::step::{Bytes, Kind, Slot, SlotSizes, Slots};

pub const DEFAULT_OFFLOAD_THRESHOLD: u8 = 30;

pub struct Cache {
    parameters: Parameters,
    pub(super) tree: Tree,
    pub(super) policy: Policy,
    /// The bytes of all slots: the tree's and the trails'. It is dropped before the tiers below, which may take long.
    account: Account,
    pub(super) lower: Vec<Box<dyn Tier>>,
    stats: CacheStats,
}

pub struct Parameters {
    pub sizes: SlotSizes,
    /// Victims of at least this priority move down a tier. Others are dropped.
    pub offload_threshold: u8,
    pub rule: Rule,
    pub clock: Clock,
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
        self.sizes().is_recurrent()
    }

    /// The top tier's use of memory.
    pub fn account(&self) -> &Account {
        &self.account
    }

    pub fn sizes(&self) -> &SlotSizes {
        &self.parameters.sizes
    }

    pub fn stats_mut(&mut self) -> &mut CacheStats {
        &mut self.stats
    }

    /// The bytes in each tier, from the top.
    pub fn tier_bytes(&self) -> Vec<u64> {
        let lower = self.lower.iter().map(|tier| tier.bytes());
        std::iter::once(self.account.used_bytes()).chain(lower).collect()
    }

    pub(super) fn now_ms(&self) -> u64 {
        (self.parameters.clock)()
    }

    /// Evicts until each tier fits its budget again, which falls as other caches grow.
    pub fn fit_budget(&mut self, slots: &mut dyn Slots) {
        self.trim(slots);
        for index in 0..self.lower.len() {
            let shed = self.lower[index].shed();
            pass_down(shed, &mut self.lower[index + 1..]);
        }
    }

    /// Evicts this much for another cache's sake, or all that it can.
    pub fn give_up(&mut self, slots: &mut dyn Slots, bytes: u64) {
        let before = self.account.used_bytes();
        self.evict_while(slots, |account| before - account.used_bytes() < bytes);
        self.free_lower(bytes);
    }

    /// A device may use the same memory as the tier below it, where evicting to that tier frees nothing.
    fn free_lower(&mut self, bytes: u64) {
        for index in 0..self.lower.len() {
            let victims = self.lower[index].give_up(&self.account, bytes);
            pass_down(victims, &mut self.lower[index + 1..]);
        }
    }

    /// Destroys what `doomed` picks, in memory. In the tree, what follows it goes too, and what is held stays
    /// for its holder alone.
    pub fn remove(&mut self, slots: &mut dyn Slots, doomed: &dyn Fn(&Label) -> bool) {
        self.make_private(doomed);
        let all = self.tree.nodes().map(|(id, _)| id);
        let leaves: Vec<NodeId> = all.filter(|&id| self.is_abandoned(id)).collect();
        for leaf in leaves {
            self.drop_private(slots, leaf);
        }
        for tier in &mut self.lower {
            tier.remove(doomed);
        }
    }

    /// Makes the nodes that `doomed` picks private, and all that follows them.
    fn make_private(&mut self, doomed: &dyn Fn(&Label) -> bool) {
        let picked = self.tree.nodes().filter(|(_, node)| doomed(&node.label));
        let mut pending: Vec<NodeId> = picked.map(|(id, _)| id).collect();
        while let Some(id) = pending.pop() {
            let node = self.tree.get_mut(id);
            if !node.private {
                node.private = true;
                pending.extend(self.tree.children(id));
            }
        }
    }

    /// Private nodes serve only their holder, so they go as soon as they can.
    pub(super) fn drop_private(&mut self, slots: &mut dyn Slots, leaf: NodeId) {
        let mut next = Some(leaf);
        while let Some(id) = next
            && self.is_abandoned(id)
        {
            next = self.discard(slots, id).parent;
        }
    }

    fn is_abandoned(&self, id: NodeId) -> bool {
        self.tree.get(id).private && self.tree.is_evictable(id)
    }

    pub(super) fn allocate_slot(&mut self, slots: &mut dyn Slots, kind: Kind) -> Result<Slot> {
        self.new_slot(slots, kind, |slots| slots.allocate(kind))
    }

    pub(super) fn duplicate_slot(&mut self, slots: &mut dyn Slots, kind: Kind, slot: Slot) -> Result<Slot> {
        self.new_slot(slots, kind, |slots| slots.duplicate(slot))
    }

    pub(super) fn import_slot(&mut self, slots: &mut dyn Slots, kind: Kind, bytes: &Bytes) -> Result<Slot> {
        self.new_slot(slots, kind, |slots| slots.import(kind, bytes.clone()))
    }

    /// Makes a slot with `make`, evicting first for the budget, and again if the device says that it is full.
    fn new_slot(
        &mut self,
        slots: &mut dyn Slots,
        kind: Kind,
        make: impl Fn(&mut dyn Slots) -> Result<Slot>,
    ) -> Result<Slot> {
        let bytes = self.sizes().bytes(kind);
        self.make_room(slots, bytes);
        let wanted_bytes = self.account.used_bytes() + bytes;
        if wanted_bytes <= self.account.lone_limit_bytes() {
            self.free_lower(wanted_bytes.saturating_sub(self.account.limit_bytes()));
        }
        ensure!(wanted_bytes <= self.account.limit_bytes(), all_in_use(self.account.lone_limit_bytes()));
        loop {
            match make(slots) {
                Ok(slot) => {
                    self.account.add(bytes);
                    return Ok(slot);
                }
                Err(cause) if cause.kind() == ErrorKind::Memory => {
                    let Some(victim) = self.choose_victim() else { return Err(cause) };
                    self.evict(slots, victim);
                }
                Err(cause) => return Err(cause),
            }
        }
    }

    pub(super) fn free_slot(&mut self, slots: &mut dyn Slots, kind: Kind, slot: Slot) {
        self.account.subtract(self.sizes().bytes(kind));
        slots.free(slot);
    }

    /// Takes an unheld leaf out of the tree, and frees its slot.
    pub(super) fn discard(&mut self, slots: &mut dyn Slots, id: NodeId) -> Node {
        let node = self.tree.remove(id);
        self.free_slot(slots, node.label.kind, node.slot);
        node
    }

    /// Evicts until the top tier fits its budget, or all that is left is held.
    pub(super) fn trim(&mut self, slots: &mut dyn Slots) {
        self.make_room(slots, 0);
    }

    fn make_room(&mut self, slots: &mut dyn Slots, bytes: u64) {
        self.evict_while(slots, |account| {
            account.used_bytes() + bytes > account.budget_bytes().min(account.limit_bytes())
        });
    }

    fn evict_while(&mut self, slots: &mut dyn Slots, is_too_full: impl Fn(&Account) -> bool) {
        while is_too_full(&self.account)
            && let Some(victim) = self.choose_victim()
        {
            self.evict(slots, victim);
        }
    }

    fn choose_victim(&mut self) -> Option<NodeId> {
        self.tree.expire(self.now_ms());
        self.policy.learn_if_due(&self.tree);
        self.policy.choose(self.tree.candidates())
    }

    fn evict(&mut self, slots: &mut dyn Slots, victim: NodeId) {
        let node = self.tree.get_mut(victim);
        if !node.private && node.label.priority() >= self.parameters.offload_threshold {
            let offloaded = copy_down(slots, node, self.lower.iter_mut());
            self.stats.offloads += u64::from(offloaded);
        }
        let node = self.discard(slots, victim);
        self.policy.evicted(&node, self.tree.len());
        self.stats.evictions += 1;
    }

    /// Copies a node to the lasting tier, if there is one and the node may be written.
    pub(super) fn store_node(&mut self, slots: &mut dyn Slots, id: NodeId) {
        let lasting = self.lower.iter_mut().filter(|tier| tier.is_lasting());
        copy_down(slots, self.tree.get_mut(id), lasting);
    }
}

/// Copies a node to the first of `tiers`, whose victims fall to the others. Says whether that tier has it now.
fn copy_down<'a>(slots: &mut dyn Slots, node: &mut Node, tiers: impl Iterator<Item = &'a mut Box<dyn Tier>>) -> bool {
    let mut tiers = tiers.peekable();
    let Some(first) = tiers.peek_mut() else { return false };
    if first.is_lasting() && node.storable_in.is_none() {
        return false;
    }
    if node.stored && first.refresh(&node.label) {
        return true;
    }
    // A record that can't be copied off the device is only a later miss.
    let Ok(bytes) = slots.export(node.slot, node.label.keys.len()) else { return false };
    node.stored |= first.is_lasting();
    pass_down(vec![Record { label: node.label.clone(), bytes, storable_in: node.storable_in }], tiers);
    true
}

fn all_in_use(limit_bytes: u64) -> Error {
    let limit = bytesize::ByteSize(limit_bytes);
    let hint = phrase![
        "shorten the prompt, lower ",
        Setting::Context,
        " or ",
        Setting::Parallel,
        ", or raise ",
        Setting::KvLimitBytes
    ];
    error!(Memory, "all {limit} of K/V memory is in use").with_hint(hint).about(Setting::KvLimitBytes)
}
