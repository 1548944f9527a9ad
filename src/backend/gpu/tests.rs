//! Every shader against the CPU, on the machine's best adapter, and the self-check against shaders that are wrong.

use super::check::{self, Records, Trial};
use super::shaders::{Abilities, COMPILER, Shader};
use super::{Adapter, Device};
use crate::backend::{Format, KvFormat};
use crate::error::{Error, ErrorKind, Result};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use std::io::Write;
use std::sync::Arc;

/// What a device has made and been given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub buffers: usize,
    pub bind_groups: usize,
    pub pipelines: usize,
    pub submissions: usize,
    pub dispatches: usize,
}

/// A device of the test's own, on an adapter that seems as `change` makes it. Without any, the test is left out.
pub fn device(change: impl FnOnce(&mut Adapter)) -> Option<Arc<Device>> {
    let Some(mut adapter) = Adapter::list().into_iter().next() else {
        assert!(std::env::var_os("RETAKE_TEST_GPU").is_none(), "RETAKE_TEST_GPU is set, and there is no GPU driver");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        // Unlike `eprintln!`, this is shown for a test that passes.
        let _ = writeln!(std::io::stderr(), "left out, for want of a Vulkan or Metal driver: {test}");
        return None;
    };
    change(&mut adapter);
    Some(Device::open(adapter).unwrap())
}

const RECURRENCE: Trial = Trial::Recurrence { key_dim: 20 };

fn every_trial() -> impl Iterator<Item = Trial> {
    let others = [Trial::Rows, Trial::Experts, RECURRENCE, Trial::Recurrence { key_dim: 128 }];
    let attention = [KvFormat::F16, KvFormat::Q8].map(Trial::Attention);
    others.into_iter().chain(attention).chain(Format::ALL.map(Trial::Products))
}

fn assert_passes(device: &Arc<Device>, trials: impl IntoIterator<Item = Trial>) {
    for trial in trials {
        assert_eq!(check::fault_in(device, device.adapter.abilities, trial).unwrap(), None, "{trial:?}");
    }
}

#[test]
fn every_shader_translates_to_spir_v_and_to_metals_language() {
    for abilities in [Abilities::ALL, Abilities::PLAIN] {
        for shader in Shader::all() {
            let source = shader.source(abilities);
            let module = naga::front::wgsl::parse_str(&source)
                .unwrap_or_else(|cause| panic!("{shader:?}: {}", cause.emit_to_string(&source)));
            // The plain forms must do without what they stand in for.
            let mut capabilities = Capabilities::default() | Capabilities::IMMEDIATES;
            capabilities.set(Capabilities::SUBGROUP, abilities.subgroups);
            capabilities.set(Capabilities::SHADER_FLOAT16, abilities.halves);
            let info = Validator::new(ValidationFlags::all(), capabilities)
                .validate(&module)
                .unwrap_or_else(|cause| panic!("{shader:?}: {}", cause.emit_to_string(&source)));

            let options = naga::back::spv::Options { lang_version: (1, 3), ..Default::default() };
            let words = naga::back::spv::write_vec(&module, &info, &options, None).unwrap();
            assert_eq!(words[0], 0x0723_0203, "{shader:?} has no SPIR-V header");
            let options = naga::back::msl::Options { lang_version: (2, 4), ..Default::default() };
            let (text, translation) =
                naga::back::msl::write_string(&module, &info, &options, &Default::default()).unwrap();
            let [Ok(name)] = &translation.entry_point_names[..] else { panic!("{shader:?} has no one entry point") };
            assert!(text.contains(&format!("kernel void {name}(")), "{shader:?}");
        }
    }
}

#[test]
fn the_compiler_is_held_to_the_version_in_the_fingerprint() {
    for name in ["wgpu", "naga"] {
        assert!(
            include_str!("../../../Cargo.toml").contains(&format!("\n{name} = {{ version = \"={COMPILER}\"")),
            "{name}"
        );
    }
}

#[test]
fn each_operation_agrees_with_the_cpus_and_one_row_with_many() {
    let Some(device) = device(|_| {}) else { return };
    assert_passes(&device, every_trial());
}

#[test]
fn so_does_each_in_its_plain_form() {
    let Some(device) = device(|adapter| adapter.abilities = Abilities::PLAIN) else { return };
    assert_passes(&device, every_trial());
}

#[test]
fn so_does_each_in_small_buffers_and_grids() {
    let Some(device) = device(|adapter| {
        adapter.limits.buffer_bytes = 300 << 10;
        adapter.limits.grid = 3;
    }) else {
        return;
    };
    let products = [Format::F32, Format::Q8_0, Format::Q6_K].map(Trial::Products);
    assert_passes(&device, [Trial::Rows, Trial::Experts, RECURRENCE, Trial::Attention(KvFormat::F16)]);
    assert_passes(&device, products);
}

/// What the self-check makes of a driver that runs other text than a shader has.
fn check_with_flaw(flaw: [&'static str; 2], trial: Trial, records: &Records) -> Option<Result<Abilities>> {
    assert!(Shader::all().any(|shader| shader.source(Abilities::ALL).contains(flaw[0])), "no shader has {flaw:?}");
    let device = device(|adapter| {
        adapter.driver = format!("{flaw:?}");
        adapter.flaw = Some(flaw);
    })?;
    Some(check::sound_abilities(&device, &[trial], records))
}

const FORGETFUL: Records = Records { folder: None };

#[test]
fn wrong_subgroups_are_done_without() {
    let flaw = ["subgroupShuffleXor(value, distance)", "subgroupShuffleXor(value, 1u)"];
    let Some(abilities) = check_with_flaw(flaw, Trial::Rows, &FORGETFUL) else { return };
    assert!(!abilities.unwrap().subgroups);
}

#[test]
fn a_shader_that_the_driver_refuses_is_done_without() {
    let flaw = ["subgroupShuffleXor(", "subgroupShuffleXor(("];
    let Some(abilities) = check_with_flaw(flaw, Trial::Rows, &FORGETFUL) else { return };
    assert!(!abilities.unwrap().subgroups);
}

#[test]
fn tiles_that_sum_in_another_order_are_done_without() {
    let flaw = ["add_staged(&sums,", "add_staged(&totals,"];
    let Some(abilities) = check_with_flaw(flaw, Trial::Products(Format::F32), &FORGETFUL) else { return };
    assert!(!abilities.unwrap().tiles);
}

#[test]
fn a_fault_that_only_a_few_rows_meet_is_found() {
    let flaw = ["+ lane] = sums[row];", "+ lane] = sums[row] * select(1.0, 1.000001, row == 3u);"];
    let Some(outcome) = check_with_flaw(flaw, Trial::Products(Format::F32), &FORGETFUL) else { return };
    assert!(outcome.unwrap_err().message().contains("depends on the rows beside it"));
}

#[test]
fn a_driver_that_is_wrong_in_every_form_is_refused() {
    let flaw = ["return x * args.number;", "return x * args.number * 1.001;"];
    let Some(outcome) = check_with_flaw(flaw, Trial::Rows, &FORGETFUL) else { return };
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert!(error.message().contains("failed its self-check: its results differ from the CPU's"), "{error}");
}

#[test]
fn an_outcome_is_read_from_its_record_and_a_damaged_record_is_made_again() {
    let Some(device) = device(|adapter| adapter.driver = "one with records".into()) else { return };
    let folder = tempfile::tempdir().unwrap();
    let records = Records { folder: Some(folder.path().into()) };
    let check = || check::sound_abilities(&device, &[RECURRENCE], &records).unwrap();
    let first = check();
    let record = crate::files::entries(folder.path()).next().unwrap().path();
    let sound = std::fs::read(&record).unwrap();

    std::fs::write(&record, "\"a fault\"").unwrap();
    assert_ne!(check(), first);
    std::fs::write(&record, "nu").unwrap();
    assert_eq!(check(), first);
    assert_eq!(std::fs::read(&record).unwrap(), sound);
}

#[test]
fn a_check_that_twice_takes_the_device_down_isnt_run_again() {
    let folder = tempfile::tempdir().unwrap();
    let records = Records { folder: Some(folder.path().into()) };
    let attempt = |kind| records.remembered::<()>("fatal", || Err(Error::new(kind, "it ran"))).unwrap_err().message();
    for kind in [ErrorKind::Memory, ErrorKind::Memory, ErrorKind::Device, ErrorKind::Device] {
        assert_eq!(attempt(kind), "it ran");
    }
    assert!(attempt(ErrorKind::Device).contains("has twice failed to end"));
}
