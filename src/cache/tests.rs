//! The cache on a model with no weights, whose K/V shows any wrong page.

use super::disk::{Disk, DiskSetup, Folder, Queues};
use super::replay::{Replay, TraceRequest};
use super::*;
use crate::error::{ErrorKind, Result};
use crate::fake::{self, Fake, PAGE_BYTES};
use crate::step::Kind;
use crate::step::{Runner, Span};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[derive(Default)]
struct Setup<'a> {
    budget_pages: u64,
    recurrent: bool,
    /// The size of a tier of RAM below the top one, if there is one.
    ram_pages: Option<u64>,
    /// The folder and the cap in bytes of a disk tier, if there is one.
    disk: Option<(&'a Path, u64)>,
}

fn pages(budget_pages: u64) -> Setup<'static> {
    Setup { budget_pages, ..Setup::default() }
}

/// A cache whose integrity is checked after every operation.
struct Bench {
    cache: Cache,
    model: Fake,
    holds: Vec<Hold>,
    now_ms: Arc<AtomicU64>,
}

impl Bench {
    fn new(setup: Setup) -> Self {
        let sizes = fake::sizes(setup.recurrent);
        let now_ms = Arc::new(AtomicU64::new(1));
        let time = now_ms.clone();
        let clock: Clock = Arc::new(move || time.load(Relaxed));
        let account = |pages| Account::alone(Bounds { budget_bytes: pages * PAGE_BYTES, limit_bytes: 64 * PAGE_BYTES });
        let mut lower: Vec<Box<dyn Tier>> = Vec::new();
        if let Some(pages) = setup.ram_pages {
            lower.push(Box::new(Ram::new(account(pages), clock.clone())));
        }
        if let Some((path, cap_bytes)) = setup.disk {
            let folder = Folder::new(path.join("kv"));
            let disk = DiskSetup {
                folder,
                cap_bytes,
                sizes: sizes.clone(),
                clock: clock.clone(),
                observer: Default::default(),
            };
            lower.push(Box::new(Disk::open(disk, Queues::start().unwrap().into())));
        }
        let parameters = Parameters { sizes, offload_threshold: 30, rule: Rule::Learned, clock };
        Self {
            cache: Cache::new(parameters, account(setup.budget_pages), lower),
            model: Fake::default(),
            holds: Vec::new(),
            now_ms,
        }
    }

    fn check(&self, trail: Option<&Trail>) {
        self.cache.check(trail.into_iter(), self.holds.iter()).unwrap();
    }

    /// Computes `keys` and holds them. Every position must have the K/V that a cold run gives.
    fn hold(&mut self, keys: &[Key], terms: Terms) -> Result<Match> {
        let (mut trail, found) = self.cache.open(&mut self.model, keys, terms)?;
        self.check(Some(&trail));
        let reserved = self.cache.reserve(&mut self.model, &mut trail, keys.len());
        let len = if reserved.is_ok() { keys.len() } else { found.len };
        self.check(Some(&trail));
        let span = Span {
            tokens: &keys[found.len..len],
            start: found.len,
            pages: trail.pages(),
            state: trail.state(),
            wanted: 0,
        };
        self.model.step(&[span], &|| false, &mut Vec::new()).unwrap();
        let cold = keys[..len].iter().scan(0, |hash, &key| {
            *hash = fake::mix(*hash, key);
            Some(*hash)
        });
        assert!(cold.eq(trail.pages().iter().flat_map(|slot| self.model.slots[slot].clone()).take(len)));
        self.holds.push(self.cache.close(&mut self.model, trail, &keys[..len]));
        // Any release also brings the cache back within its budget.
        self.release(Hold::default());
        reserved.map(|()| found)
    }

    fn release_at(&mut self, index: usize) {
        let hold = self.holds.remove(index);
        self.release(hold);
    }

    fn release(&mut self, hold: Hold) {
        self.cache.release(&mut self.model, hold);
        self.check(None);
    }

    fn ask_with(&mut self, keys: &[Key], priorities: Priorities) -> Match {
        let found = self.hold(keys, Terms { priorities, ..fake::terms(Storing::Evicted, keys.len()) }).unwrap();
        self.release_at(self.holds.len() - 1);
        found
    }

    fn ask(&mut self, keys: &[Key]) -> usize {
        self.ask_with(keys, Priorities::default()).len
    }

    /// Looks without touching anything.
    fn has(&self, first_page: &[Key]) -> bool {
        self.cache.tree.child(fake::terms(Storing::Never, 0).root, Kind::Page, first_page).is_some()
    }
}

fn kept(priority: u8, seconds: Option<u64>) -> Priorities {
    let retention = Retention::new(priority, seconds.map(Duration::from_secs)).unwrap();
    Priorities::default().range(0..usize::MAX, retention).unwrap()
}

#[test]
fn a_match_is_exact_to_the_token_and_never_follows_another_beginning() {
    let mut bench = Bench::new(pages(64));
    let keys: Vec<Key> = (0..100).collect();
    assert_eq!(bench.ask(&keys), 0);
    for len in [1, 31, 32, 33, 64, 99, 100] {
        assert_eq!(bench.ask(&[&keys[..len], &[777]].concat()), len);
    }
    assert_eq!(bench.ask(&[&[5; 32], &keys[32..]].concat()), 0);
    assert_eq!(bench.hold(&keys, Terms { root: Id([2; 32]), ..fake::terms(Storing::Never, 100) }).unwrap().len, 0);
}

#[test]
fn a_budget_of_zero_keeps_only_what_is_held_and_the_limit_fails_clearly() {
    let mut bench = Bench::new(pages(0));
    bench.hold(&[1; 70], fake::terms(Storing::Never, 70)).unwrap();
    assert_eq!(bench.ask(&[1; 80]), 70);
    assert_eq!(bench.hold(&[2; 64 * 32], fake::terms(Storing::Never, 0)).unwrap_err().kind(), ErrorKind::Memory);
    // The request that failed has a hold too.
    bench.release_at(1);
    bench.release_at(0);
    assert!(bench.model.slots.is_empty());
}

#[test]
fn eviction_goes_by_priority_then_age() {
    let mut bench = Bench::new(pages(4));
    for (key, priority) in [(1, 90), (2, 50), (3, 50), (4, 10)] {
        bench.ask_with(&[key; 32], kept(priority, None));
    }
    for (newcomer, victim) in [(5, 4), (6, 2), (7, 3)] {
        assert!(bench.has(&[victim; 32]));
        bench.ask_with(&[newcomer; 32], kept(60, None));
        assert!(!bench.has(&[victim; 32]));
        assert!(bench.has(&[1; 32]));
    }
}

#[test]
fn eviction_takes_leaves_first() {
    let mut bench = Bench::new(pages(4));
    bench.ask(&[1; 4 * 32]);
    bench.ask(&[2; 32]);
    assert_eq!(bench.ask(&[1; 4 * 32]), 3 * 32);
}

#[test]
fn a_priority_ends_with_its_duration_and_a_new_one_replaces_it() {
    // Page 1 has 90 for ten seconds and is then asked for again, page 2 has 50, and one of them must make room.
    let survivors = |asked_again_with: Priorities, elapsed_ms: u64| -> Vec<Key> {
        let mut bench = Bench::new(pages(2));
        bench.ask_with(&[1; 32], kept(90, Some(10)));
        bench.ask_with(&[1; 32], asked_again_with);
        bench.ask_with(&[2; 32], kept(50, None));
        bench.now_ms.fetch_add(elapsed_ms, Relaxed);
        bench.ask(&[3; 32]);
        [1, 2].into_iter().filter(|&key| bench.has(&[key; 32])).collect()
    };
    assert_eq!(survivors(Priorities::default(), 9_999), [1]);
    assert_eq!(survivors(Priorities::default(), 10_000), [2]);
    assert_eq!(survivors(kept(20, None), 0), [2]);
}

#[test]
fn generated_tokens_have_their_own_priority_and_bad_ranges_are_refused() {
    let low = Retention::new(5, None).unwrap();
    let high = Retention::new(70, None).unwrap();
    let priorities = Priorities::default().range(0..40, high).unwrap().generated(low);
    let of = |page: usize| priorities.hint(32 * page..32 * page + 32, 100, 0).map(|hint| hint.priority);
    assert_eq!([0, 1, 2, 3].map(of), [Some(70), Some(70), None, Some(5)]);
    for (start, end) in [(39, 50), (60, 50), (50, 50)] {
        assert_eq!(priorities.clone().range(start..end, low).unwrap_err().kind(), ErrorKind::Setting);
    }
    priorities.range(40..50, low).unwrap();
    assert_eq!(Retention::new(101, None).unwrap_err().kind(), ErrorKind::Setting);
}

#[test]
fn victims_at_the_threshold_move_down_through_the_tiers_and_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let mut bench = Bench::new(Setup { ram_pages: Some(1), disk: Some((folder.path(), 1 << 20)), ..pages(1) });
    for (key, priority) in [(1, 29), (2, 30), (3, 30), (4, 30)] {
        bench.ask_with(&[key; 32], kept(priority, None));
    }
    let found = [3, 2, 1].map(|key| bench.ask_with(&[key; 32], Priorities::default()));
    assert_eq!(found.map(|found| (found.len, found.from_disk)), [(32, 0), (32, 32), (0, 0)]);
}

#[test]
fn a_full_disk_tier_keeps_the_beginning_of_a_chain() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Bench::new(Setup { disk: Some((folder.path(), 6000)), ..pages(64) });
    open().hold(&[1; 40 * 32], fake::terms(Storing::Always, 0)).unwrap();
    assert!(
        Folder::new(folder.path().join("kv")).entries().unwrap().iter().map(|entry| entry.bytes).sum::<u64>() <= 6000
    );
    assert!(open().ask(&[1; 40 * 32]) >= 8 * 32);
}

/// Random requests, with a plain record of them that says how much of the next one must and may be reused.
struct Walk {
    bench: Bench,
    random: fastrand::Rng,
    keys: Vec<Key>,
    asked: Vec<Vec<Key>>,
    /// The keys of each of the bench's holds. A removal may reach those, so it empties them.
    held: Vec<Vec<Key>>,
}

impl Walk {
    fn new(bench: Bench, random: fastrand::Rng) -> Self {
        Self { bench, random, keys: Vec::new(), asked: Vec::new(), held: Vec::new() }
    }

    /// Extends or cuts back the last request's keys. With two keys to choose from, paths often meet again.
    fn choose_keys(&mut self) {
        let Self { random, keys, .. } = self;
        if !random.bool() || keys.len() >= 150 {
            keys.truncate(random.usize(..=keys.len()));
        }
        keys.extend((0..random.usize(1..50)).map(|_| random.u32(..2)));
    }

    /// The most of the keys that one of `earlier` can give. A state serves only those who have all of its keys.
    fn reusable_from(&self, earlier: &[Vec<Key>]) -> usize {
        let serves = |other: &&Vec<Key>| !self.bench.cache.is_recurrent() || self.keys.starts_with(other);
        earlier.iter().filter(serves).map(|other| common_len(other, &self.keys)).max().unwrap_or(0)
    }

    fn ask(&mut self) -> Match {
        let random = &mut self.random;
        let priorities = match random.u8(..4) {
            0 => kept(random.u8(..=100), random.bool().then_some(1)),
            _ => Priorities::default(),
        };
        let storing = [Storing::Never, Storing::Reused, Storing::Evicted, Storing::Always][random.usize(..4)];
        let terms = Terms { priorities, owner: random.u64(..3), ..fake::terms(storing, self.keys.len()) };
        let found = self.bench.hold(&self.keys, terms).unwrap();
        self.asked.push(self.keys.clone());
        self.held.push(self.keys.clone());
        self.bench.now_ms.fetch_add(300, Relaxed);
        found
    }

    fn sometimes_remove_an_owner(&mut self) {
        if self.random.u8(..40) == 0 {
            self.bench.cache.remove(&mut self.bench.model, &|label| label.owner == 1);
            self.held.fill(Vec::new());
        }
    }

    fn release_some(&mut self) {
        while self.held.len() > self.random.usize(..4) {
            let index = self.random.usize(..self.held.len());
            self.held.remove(index);
            self.bench.release_at(index);
        }
    }
}

#[test]
fn random_operations_keep_the_cache_sound_and_reuse_all_that_is_held() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let bench = Bench::new(Setup {
            budget_pages: random.u64(0..12),
            recurrent: seed % 2 == 1,
            ram_pages: (seed % 4 > 1).then_some(5),
            disk: (seed % 3 == 0).then_some((folder.path(), 20_000)),
        });
        let mut walk = Walk::new(bench, random);
        let mut owed = 0;
        for step in 0..200 {
            walk.choose_keys();
            let bounds = walk.reusable_from(&walk.held)..=walk.reusable_from(&walk.asked);
            let found = walk.ask();
            assert!(bounds.contains(&found.len), "seed {seed}, step {step}: {found:?} is outside {bounds:?}");
            owed += bounds.start();
            walk.sometimes_remove_an_owner();
            walk.release_some();
        }
        assert_ne!(owed, 0, "seed {seed} never asked for what it held");
    }
}

#[test]
fn with_room_for_everything_random_requests_reuse_all_that_was_ever_computed() {
    for seed in 0..8 {
        // The top tier alone is too small, so matches also come back from the one below it.
        let bench = Bench::new(Setup { recurrent: seed % 2 == 1, ram_pages: Some(10_000), ..pages(8) });
        let mut walk = Walk::new(bench, fastrand::Rng::with_seed(seed));
        for step in 0..200 {
            walk.choose_keys();
            assert_eq!(walk.bench.ask(&walk.keys), walk.reusable_from(&walk.asked), "seed {seed}, step {step}");
            walk.asked.push(walk.keys.clone());
        }
    }
}

#[test]
fn conversations_that_return_outlast_one_off_prompts() {
    let request = |number: u32| {
        let first = if number.is_multiple_of(4) { number % 80 * 10 } else { 1000 + number * 10 };
        TraceRequest { blocks: (first..first + 10).collect(), ends_in_partial_block: false }
    };
    let requests: Vec<TraceRequest> = (0..2000).map(request).collect();
    let [learned, lru] = [Rule::Learned, Rule::Lru].map(|rule| Replay::new(300, rule).hit_rate(&requests).unwrap());
    assert_eq!(lru, 0.0);
    assert!(learned > 0.2, "{learned}");
}
