//! A runtime's cache: its tiers from the top, each with its share of the host's memory or disk.

use super::host::Host;
use super::loading::Network;
use super::options::Options;
use crate::cache::disk::{Disk, DiskSetup};
use crate::cache::{self, Account, Cache, Parameters, Ram, Rule, Tier};
use crate::step::Kind;

/// The model's cache, and that of the draft model if there is one.
pub struct Caches {
    pub main: Cache,
    pub draft: Option<Cache>,
}

pub fn build(network: &Network, draft: Option<&Network>, options: &Options, host: &Host) -> Caches {
    let top = if network.placement.is_on_device() { on_device(network, options, host) } else { in_ram(options, host) };
    let top = top.with_limit(options.kv_limit_bytes);
    let draft = draft.map(|draft| {
        // Both then have room for as many tokens.
        let [main_bytes, draft_bytes] = [network, draft].map(|network| network.sizes().bytes(Kind::Page) as f64);
        let account = top.split_off(draft_bytes / (main_bytes + draft_bytes));
        Cache::new(parameters(draft, options), account, Vec::new())
    });
    Caches { main: Cache::new(parameters(network, options), top, lower(network, options, host)), draft }
}

fn parameters(network: &Network, options: &Options) -> Parameters {
    let offload_threshold = options.offload_threshold;
    Parameters { sizes: network.sizes(), offload_threshold, rule: Rule::Learned, clock: cache::system_clock() }
}

fn lower(network: &Network, options: &Options, host: &Host) -> Vec<Box<dyn Tier>> {
    let clock = cache::system_clock();
    let mut lower: Vec<Box<dyn Tier>> = Vec::new();
    if network.placement.is_on_device() {
        lower.push(Box::new(Ram::new(in_ram(options, host), clock.clone())));
    }
    if let Some(folder) = options.kv_folder() {
        let disk_setup = DiskSetup {
            folder,
            cap_bytes: options.disk_cache_bytes,
            sizes: network.sizes(),
            clock,
            observer: options.observer.clone(),
        };
        lower.push(Box::new(Disk::open(disk_setup, host.0.disk.clone())));
    }
    lower
}

/// The names of the tiers that `build` makes.
pub fn names(network: &Network, options: &Options) -> impl Iterator<Item = &'static str> + use<> {
    let device = network.placement.is_on_device().then_some("device");
    let disk = options.kv_folder().map(|_| "disk");
    [device, Some("ram"), disk].into_iter().flatten()
}

fn in_ram(options: &Options, host: &Host) -> Account {
    Account::open(&host.0.memory.ram).with_budget(options.cache_bytes)
}

fn on_device(network: &Network, options: &Options, host: &Host) -> Account {
    let ram = &host.0.memory.ram;
    let (ledger, implied_bytes) = match &network.placement.device_memory {
        // A cache that is turned off in RAM is off on the device too.
        Some(own) => (own, options.cache_bytes.filter(|&bytes| bytes == 0)),
        None => (ram, Some(options.cache_bytes.unwrap_or(ram.bounds().budget_bytes) / 2)),
    };
    Account::open(ledger).with_budget(options.device_cache_bytes.or(implied_bytes))
}
