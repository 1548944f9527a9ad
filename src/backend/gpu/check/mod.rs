//! Whether a GPU may be used, and whether it is worth using.
//!
//! Drivers compile our shaders as they see fit, and few have been tried. So before an adapter and its driver first run
//! a kind of operation, it is compared with the CPU's, and one row with many by `==`. The outcome is remembered.

mod comparison;
mod exercise;
mod race;
mod records;
mod specimen;
mod trial;

pub use race::{Race, race};
pub use records::Records;
pub use trial::Trial;

use super::device::Device;
use super::shaders::{Abilities, Shader};
use crate::error::{ErrorKind, Result, Setting};
use std::sync::Arc;

/// The most of the adapter's abilities with which it passes all of `trials`.
pub fn sound_abilities(device: &Arc<Device>, trials: &[Trial], records: &Records) -> Result<Abilities> {
    let mut last_fault = String::new();
    for abilities in candidates(device.adapter.abilities) {
        match first_fault(device, abilities, trials, records)? {
            None => return Ok(abilities),
            Some(fault) => last_fault = fault,
        }
    }
    Err(error!(Device, "the GPU {} failed its self-check: {last_fault}", device.adapter.name)
        .with_hint(phrase!["update its driver, or use ", Setting::Device, " cpu"])
        .about(Setting::Device))
}

/// From the fastest.
fn candidates(own: Abilities) -> [Abilities; 6] {
    let apart = Abilities { subgroups: false, ..own };
    let untiled = |abilities| Abilities { tiles: false, ..abilities };
    [own, apart, Abilities::PLAIN, untiled(own), untiled(apart), untiled(Abilities::PLAIN)]
}

fn first_fault(
    device: &Arc<Device>,
    abilities: Abilities,
    trials: &[Trial],
    records: &Records,
) -> Result<Option<String>> {
    for &trial in trials {
        let subject = format!("{} {abilities:?} {} {trial:?}", device.adapter.identity(), Shader::version());
        if let Some(fault) = records.remembered(&subject, || fault_in(device, abilities, trial))? {
            return Ok(Some(fault));
        }
    }
    Ok(None)
}

/// An error says nothing of the shaders, and so isn't remembered.
pub(super) fn fault_in(device: &Arc<Device>, abilities: Abilities, trial: Trial) -> Result<Option<String>> {
    match comparison::first_fault(device, abilities, trial) {
        Err(refusal) if refusal.kind() == ErrorKind::Device && device.check().is_ok() => Ok(Some(refusal.message())),
        outcome => outcome,
    }
}
