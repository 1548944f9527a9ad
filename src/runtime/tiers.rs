//! A runtime's cache: its tiers from the top, each with its share of the host's memory or disk.

use super::host::Host;
use super::loading::Network;
use super::options::Options;
use crate::cache::disk::{Disk, DiskSetup};
use crate::cache::{self, Account, Cache, Parameters, Ram, Rule, Tier};

pub fn build(network: &Network, options: &Options, host: &Host) -> Cache {
    let clock = cache::system_clock();
    let in_ram = || Account::open(&host.0.memory.ram).with_budget(options.cache_bytes);
    let mut lower: Vec<Box<dyn Tier>> = Vec::new();
    let top = if network.placement.target().is_some() {
        lower.push(Box::new(Ram::new(in_ram(), clock.clone())));
        on_device(network, options, host)
    } else {
        in_ram()
    };
    if let Some(folder) = options.kv_folder() {
        let disk_setup = DiskSetup {
            folder,
            cap_bytes: options.disk_cache_bytes,
            sizes: network.sizes(),
            clock: clock.clone(),
            observer: options.observer.clone(),
        };
        lower.push(Box::new(Disk::open(disk_setup, host.0.disk.clone())));
    }
    let parameters =
        Parameters { sizes: network.sizes(), offload_threshold: options.offload_threshold, rule: Rule::Learned, clock };
    Cache::new(parameters, top.with_limit(options.kv_limit_bytes), lower)
}

/// The names of the tiers that `build` makes.
pub fn names(network: &Network, options: &Options) -> impl Iterator<Item = &'static str> + use<> {
    let device = network.placement.target().map(|_| "device");
    let disk = options.kv_folder().map(|_| "disk");
    [device, Some("ram"), disk].into_iter().flatten()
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
