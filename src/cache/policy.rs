//! Which leaf to evict among those of one priority, learned from the past alone.
//!
//! Pages fall into classes by how often their conversation has come back and by how much their request added. For
//! each class we count at what age pages were asked for again, including evicted pages, whose hashes are remembered.
//! That gives the hits to expect per unit of time from keeping a page of some class and age. The lowest goes.

use super::ghosts::Ghosts;
use super::label::{Id, Label};
use super::tree::{Candidate, Node, NodeId, Tree};
use super::usage::{Class, Usage};
use std::f64::consts::SQRT_2;

/// Ages are counted in requests, each age half a doubling longer than the one before.
const AGES: usize = 64;
/// A page that was reused this often is shared by many conversations, and says nothing about this one.
const WIDELY_SHARED: u8 = 8;
/// How many pages' worth of evidence the starting belief counts for.
const PRIOR_PAGES: f64 = 100.0;
/// How much of the counts is kept at each lesson, so that a new workload takes over.
const MEMORY: f64 = 0.97;
const GHOSTS_PER_NODE: usize = 8;
const LEAST_GHOSTS: usize = 32 * 1024;
/// A lesson reads every ghost, which a small cache pays for with this many evictions.
const LEAST_EVICTIONS_PER_LESSON: u64 = LEAST_GHOSTS as u64 / 16;

pub struct Policy {
    rule: Rule,
    /// The number of the latest request.
    now: u64,
    ghosts: Ghosts,
    evictions: u64,
    /// The count of evictions at which to learn again.
    next_lesson: u64,
    /// Nodes and ghosts that were asked for again at this age.
    returned: Table,
    /// Ghosts that were given up at this age without having returned.
    lost: Table,
    worth: Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Learned,
    /// Least recently used, to compare with.
    Lru,
}

/// What the policy made of one request.
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    returns: u8,
    added_pages: usize,
}

/// The leading pages of a request that were seen before, in the tree or as ghosts.
#[derive(Default)]
pub struct Known {
    pub pages: usize,
    pub last_usage: Option<Usage>,
}

impl Policy {
    pub fn new(rule: Rule) -> Self {
        Self {
            rule,
            now: 0,
            ghosts: Ghosts::default(),
            evictions: 0,
            next_lesson: 0,
            returned: Table::zeros(),
            lost: Table::zeros(),
            worth: Table::zeros(),
        }
    }

    pub fn ghost(&self, id: Id) -> Option<Usage> {
        self.ghosts.get(id)
    }

    /// Starts a request of `pages` pages.
    pub fn visit(&mut self, pages: usize, known: Known) -> Visit {
        self.now += 1;
        let mostly_known = 2 * known.pages >= pages;
        let continued = known.last_usage.filter(|usage| mostly_known || usage.returns < WIDELY_SHARED);
        let returns = continued.map_or(0, |usage| usage.returns.saturating_add(1));
        Visit { returns, added_pages: pages - known.pages }
    }

    /// The usage of a node that a request adds to the tree.
    pub fn inserted(&mut self, visit: Visit, id: Id, label: &Label) -> Usage {
        if let Some(before) = self.ghosts.take(id) {
            return self.reused(visit, before);
        }
        let class = if label.is_partial_page() { Class::PARTIAL } else { Class::of(visit.returns, visit.added_pages) };
        self.usage_now(class, visit.returns)
    }

    /// The usage of a node that a request uses again.
    pub fn reused(&mut self, visit: Visit, before: Usage) -> Usage {
        if before.time == self.now {
            return before;
        }
        self.returned.count(before, self.now);
        let returns = before.returns.saturating_add(1);
        self.usage_now(Class::of(returns, visit.added_pages), returns)
    }

    fn usage_now(&self, class: Class, returns: u8) -> Usage {
        let class = match self.rule {
            Rule::Learned => class,
            Rule::Lru => Class::PLAIN,
        };
        Usage { time: self.now, class, returns }
    }

    /// The candidate that is worth least, and of equals the oldest.
    pub fn choose(&self, candidates: impl Iterator<Item = Candidate>) -> Option<NodeId> {
        let worth = |candidate: &Candidate| self.worth.row(candidate.class)[age(self.now, candidate.time)];
        let rated = candidates.map(|candidate| (worth(&candidate), candidate));
        let (_, victim) =
            rated.min_by(|(a_worth, a), (b_worth, b)| a_worth.total_cmp(b_worth).then(a.time.cmp(&b.time)))?;
        Some(victim.id)
    }

    pub fn evicted(&mut self, node: &Node, resident_nodes: usize) {
        self.evictions += 1;
        if self.rule == Rule::Lru || node.private {
            return;
        }
        self.ghosts.add(node.id, node.usage);
        let most_ghosts = LEAST_GHOSTS.max(GHOSTS_PER_NODE * resident_nodes);
        while let Some(usage) = self.ghosts.take_oldest(most_ghosts) {
            self.lost.count(usage, self.now);
        }
    }

    /// This reads every node, so it is done once in as many evictions as half the nodes.
    pub fn learn_if_due(&mut self, tree: &Tree) {
        if self.rule == Rule::Lru || self.evictions < self.next_lesson {
            return;
        }
        self.next_lesson = self.evictions + (tree.len() as u64 / 2).max(LEAST_EVICTIONS_PER_LESSON);
        let mut waiting = self.lost.clone();
        for usage in tree.nodes().map(|(_, node)| node.usage).chain(self.ghosts.usages()) {
            waiting.count(usage, self.now);
        }
        for class in Class::all() {
            let chances = return_chances(class.prior_chance(), self.returned.row(class), waiting.row(class));
            *self.worth.row_mut(class) = std::array::from_fn(|age| worth(&chances, age));
        }
        self.returned.fade();
        self.lost.fade();
    }
}

/// A number for each class and age.
#[derive(Clone)]
struct Table(Box<[ByAge; Class::COUNT]>);

type ByAge = [f64; AGES];

impl Table {
    fn zeros() -> Self {
        Self(Box::new([[0.0; AGES]; Class::COUNT]))
    }

    fn row(&self, class: Class) -> &ByAge {
        &self.0[class.index()]
    }

    fn row_mut(&mut self, class: Class) -> &mut ByAge {
        &mut self.0[class.index()]
    }

    fn count(&mut self, usage: Usage, now: u64) {
        self.row_mut(usage.class)[age(now, usage.time)] += 1.0;
    }

    fn fade(&mut self) {
        for count in self.0.as_flattened_mut() {
            *count *= MEMORY;
        }
    }
}

fn age(now: u64, time: u64) -> usize {
    let requests = u128::from(now - time + 1);
    ((requests * requests).ilog2() as usize).min(AGES - 1)
}

/// For each age, the chance that a page which has reached it returns within it.
fn return_chances(prior_chance: f64, returned: &ByAge, waiting: &ByAge) -> ByAge {
    let mut chances = [0.0; AGES];
    let mut reached = 0.0;
    for age in (0..AGES).rev() {
        reached += returned[age] + waiting[age];
        // Those that are waiting at this age have seen half of it, on average.
        let observed = reached - waiting[age] / 2.0;
        chances[age] = (returned[age] + PRIOR_PAGES * prior_chance) / (observed + PRIOR_PAGES);
    }
    chances
}

/// The best ratio of expected hits to expected time in the cache, over all lengths of stay from `first_age` on.
fn worth(chances: &ByAge, first_age: usize) -> f64 {
    let mut still_waiting = 1.0;
    let mut hits = 0.0;
    let mut time = 0.0;
    let mut best = 0.0_f64;
    for (age, chance) in chances.iter().enumerate().skip(first_age) {
        hits += still_waiting * chance;
        time += still_waiting * SQRT_2.powi(age as i32);
        still_waiting *= 1.0 - chance;
        best = best.max(hits / time);
    }
    best
}
