//! Which leaf to evict among those of one priority, learned from the past alone.
//!
//! Pages fall into classes by how often their conversation has come back and by how much their request added. For
//! each class we count at what age pages were asked for again, including evicted pages, whose hashes are remembered.
//! That gives the hits to expect per unit of time from keeping a page of some class and age. The lowest goes.

use super::label::Id;
use super::tree::{Node, NodeId, Tree};
use super::usage::Usage;
use std::collections::{HashMap, VecDeque};

const MOST_RETURNS: u8 = 4;
const SIZE_CLASSES: u8 = 4;
const CLASSES: usize = 2 + ((MOST_RETURNS + 1) * SIZE_CLASSES) as usize;
/// Ages are counted in requests, in steps of half a doubling.
const AGES: usize = 64;
/// A page that was reused this often is shared by many conversations, and says nothing about this one.
const WIDELY_SHARED: u8 = 8;
/// How many pages' worth of evidence the starting belief counts for.
const PRIOR_PAGES: f64 = 100.0;
/// How much of the counts is kept at each round of learning, so that a new workload takes over.
const MEMORY: f64 = 0.97;
const GHOSTS_PER_NODE: usize = 8;
const LEAST_GHOSTS: usize = 32 * 1024;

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
    size_class: u8,
}

type Table = [[f64; AGES]; CLASSES];

pub struct Policy {
    rule: Rule,
    now: u64,
    /// Evicted nodes by a part of their hash, with the eviction's number.
    ghosts: HashMap<u64, (Usage, u64)>,
    ghost_order: VecDeque<(u64, u64)>,
    evictions: u64,
    next_lesson: u64,
    returned: Box<Table>,
    /// Ghosts that were given up at this age without having returned.
    lost: Box<Table>,
    worth: Box<Table>,
}

fn short(id: Id) -> u64 {
    u64::from_le_bytes(id.0[..8].try_into().expect("eight bytes"))
}

impl Policy {
    pub fn new(rule: Rule) -> Self {
        let table = || Box::new([[0.0; AGES]; CLASSES]);
        Self {
            rule,
            now: 0,
            ghosts: HashMap::new(),
            ghost_order: VecDeque::new(),
            evictions: 0,
            next_lesson: 0,
            returned: table(),
            lost: table(),
            worth: table(),
        }
    }

    pub fn ghost(&self, id: Id) -> Option<Usage> {
        self.ghosts.get(&short(id)).map(|&(usage, _)| usage)
    }

    /// Starts a request of `pages` pages. The first `known` were seen before, the last of them with this usage.
    pub fn visit(&mut self, pages: usize, known: usize, deepest: Option<Usage>) -> Visit {
        self.now += 1;
        let continued = deepest.filter(|usage| 2 * known >= pages || usage.returns < WIDELY_SHARED);
        let size_class = ((pages - known).max(1).ilog2() / 2).min(u32::from(SIZE_CLASSES) - 1) as u8;
        Visit { returns: continued.map_or(0, |usage| usage.returns.saturating_add(1)), size_class }
    }

    /// The usage of a node that a request touches, given its last one if it is in the tree.
    pub fn used(&mut self, visit: Visit, id: Id, partial: bool, before: Option<Usage>) -> Usage {
        let before = before.or_else(|| self.ghosts.remove(&short(id)).map(|(usage, _)| usage));
        if let Some(same) = before.filter(|usage| usage.time == self.now) {
            return same;
        }
        before.iter().for_each(|usage| self.returned[usage.class as usize][age(self.now, usage.time)] += 1.0);
        let returns = before.map_or(visit.returns, |usage| usage.returns.saturating_add(1));
        let class = match self.rule {
            Rule::Lru => Usage::PLAIN_CLASS,
            Rule::Learned if partial && before.is_none() => Usage::PARTIAL_CLASS,
            Rule::Learned => 2 + returns.min(MOST_RETURNS) * SIZE_CLASSES + visit.size_class,
        };
        Usage { time: self.now, class, returns }
    }

    pub fn choose(&self, candidates: impl Iterator<Item = (NodeId, u8, u64)>) -> Option<NodeId> {
        let rated = candidates.map(|(id, class, time)| (self.worth[class as usize][age(self.now, time)], time, id));
        rated.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).map(|(.., id)| id)
    }

    pub fn evicted(&mut self, node: &Node, resident: usize) {
        self.evictions += 1;
        if self.rule == Rule::Lru || node.private {
            return;
        }
        self.ghosts.insert(short(node.id), (node.usage, self.evictions));
        self.ghost_order.push_back((short(node.id), self.evictions));
        while self.ghost_order.len() > LEAST_GHOSTS.max(GHOSTS_PER_NODE * resident)
            && let Some((key, number)) = self.ghost_order.pop_front()
        {
            if let Some(&(usage, _)) = self.ghosts.get(&key).filter(|ghost| ghost.1 == number) {
                self.ghosts.remove(&key);
                self.lost[usage.class as usize][age(self.now, usage.time)] += 1.0;
            }
        }
    }

    /// This reads every node, so it is done once in as many evictions as half the nodes.
    pub fn learn_if_due(&mut self, tree: &Tree) {
        if self.rule == Rule::Lru || self.evictions < self.next_lesson {
            return;
        }
        self.next_lesson = self.evictions + (tree.len() as u64 / 2).max(LEAST_GHOSTS as u64 / 16);
        let mut waiting = self.lost.clone();
        for usage in tree.nodes().map(|(_, node)| &node.usage).chain(self.ghosts.values().map(|(usage, _)| usage)) {
            waiting[usage.class as usize][age(self.now, usage.time)] += 1.0;
        }
        for class in 0..CLASSES {
            self.worth[class] = worth(prior(class as u8), &self.returned[class], &waiting[class]);
        }
        self.returned.iter_mut().chain(self.lost.iter_mut()).flatten().for_each(|count| *count *= MEMORY);
    }
}

fn age(now: u64, time: u64) -> usize {
    let requests = u128::from(now - time + 1);
    ((requests * requests).ilog2() as usize).min(AGES - 1)
}

/// The believed chance of a return within one step of age, before any evidence.
fn prior(class: u8) -> f64 {
    match class {
        Usage::PLAIN_CLASS => 0.04,
        Usage::PARTIAL_CLASS => 0.005,
        _ => 0.02 * f64::from(1 + (class - 2) / SIZE_CLASSES),
    }
}

/// For each age, the best ratio of expected hits to expected time in the cache, over all lengths of stay.
fn worth(prior: f64, returned: &[f64; AGES], waiting: &[f64; AGES]) -> [f64; AGES] {
    let (mut chance, mut reached) = ([0.0; AGES], 0.0);
    for age in (0..AGES).rev() {
        reached += returned[age] + waiting[age];
        chance[age] = (returned[age] + PRIOR_PAGES * prior) / (reached - waiting[age] / 2.0 + PRIOR_PAGES);
    }
    std::array::from_fn(|from| {
        let (mut still_waiting, mut hits, mut time, mut best) = (1.0, 0.0, 0.0, 0.0_f64);
        for (age, chance) in chance.iter().enumerate().skip(from) {
            hits += still_waiting * chance;
            time += still_waiting * std::f64::consts::SQRT_2.powi(age as i32);
            still_waiting *= 1.0 - chance;
            best = best.max(hits / time);
        }
        best
    })
}
