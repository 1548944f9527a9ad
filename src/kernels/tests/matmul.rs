//! Packing and products, against the weights that others read.

use super::{bits, dot, noise};
use crate::kernels::format::Format::{self, *};
use crate::kernels::pack::{Packed, Shape};
use crate::kernels::pool::Pool;
use crate::kernels::{InstructionSet, matmul};
use candle_core::Device;
use candle_core::quantized::{GgmlDType, ggml_file};
use std::collections::BTreeMap;

/// Rows as a file would store them. Quantized ones are random bytes under small scales, to reach every code.
fn stored_rows(shape: Shape) -> Vec<u8> {
    let values = noise(1, shape.outputs * shape.inputs);
    match shape.format {
        F32 => return values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        F16 => return values.iter().flat_map(|&value| half::f16::from_f32(value).to_le_bytes()).collect(),
        BF16 => return values.iter().flat_map(|&value| half::bf16::from_f32(value).to_le_bytes()).collect(),
        _ => {}
    }
    if let Some(known) = known_units(shape.format) {
        let mut random = fastrand::Rng::with_seed(2);
        let units = 0..values.len() / shape.format.unit_weights();
        return units.flat_map(|_| random.choice(known.keys()).unwrap().to_vec()).collect();
    }
    let mut bytes = vec![0; shape.outputs * shape.format.row_bytes(shape.inputs)];
    fastrand::Rng::with_seed(2).fill(&mut bytes);
    for unit in bytes.chunks_exact_mut(shape.format.unit().1) {
        let high_bytes: &[usize] = match shape.format {
            Q4_1 | Q5_1 | Q4_K | Q5_K => &[1, 3],
            Q2_K => &[81, 83],
            Q3_K => &[109],
            Q6_K => &[209],
            _ => &[1],
        };
        for &index in high_bytes {
            unit[index] = 0x20;
        }
    }
    bytes
}

/// For the formats that candle can't read: some random units, and their weights as llama.cpp's `gguf` package has them.
fn known_units(format: Format) -> Option<BTreeMap<&'static [u8], Vec<f32>>> {
    let records: &[u8] = match format {
        IQ4_NL => include_bytes!("../../../tests/fixtures/units/iq4_nl.bin"),
        IQ4_XS => include_bytes!("../../../tests/fixtures/units/iq4_xs.bin"),
        MXFP4 => include_bytes!("../../../tests/fixtures/units/mxfp4.bin"),
        _ => return None,
    };
    let records = records.chunks(format.unit_bytes() + size_of::<f32>() * format.unit_weights());
    let units = records.map(|record| record.split_at(format.unit_bytes()));
    Some(
        units
            .map(|(unit, weights)| (unit, weights.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()))
            .collect(),
    )
}

/// The weights in `rows` as others read them, so that no expected value passes through our own unpacking.
fn weights_by_others(shape: Shape, rows: &[u8]) -> Vec<f32> {
    let dtype = match shape.format {
        F32 => GgmlDType::F32,
        F16 => GgmlDType::F16,
        BF16 => GgmlDType::BF16,
        Q8_0 => GgmlDType::Q8_0,
        Q4_0 => GgmlDType::Q4_0,
        Q4_1 => GgmlDType::Q4_1,
        Q5_0 => GgmlDType::Q5_0,
        Q5_1 => GgmlDType::Q5_1,
        Q2_K => GgmlDType::Q2K,
        Q3_K => GgmlDType::Q3K,
        Q4_K => GgmlDType::Q4K,
        Q5_K => GgmlDType::Q5K,
        Q6_K => GgmlDType::Q6K,
        IQ4_NL | IQ4_XS | MXFP4 => {
            let known = known_units(shape.format).unwrap();
            return rows.chunks(shape.format.unit_bytes()).flat_map(|unit| known[unit].clone()).collect();
        }
    };
    let tensor = ggml_file::qtensor_from_ggml(dtype, rows, vec![shape.outputs * shape.inputs], &Device::Cpu).unwrap();
    tensor.dequantize(&Device::Cpu).unwrap().to_vec1().unwrap()
}

/// Activations that eight bits hold exactly: whole steps, with 127 of them in one pair of each block.
fn whole_steps(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut values = Vec::new();
    while values.len() < count {
        let mut codes: [i8; 32] = std::array::from_fn(|_| random.i8(-63..=63));
        let pair = 2 * random.usize(..16);
        codes[pair] = if random.bool() { 127 } else { -127 };
        codes[pair + 1] = 0;
        let step = 1.0 / f32::from(128_u16 << random.u8(..3));
        values.extend(codes.map(|code| f32::from(code) * step));
    }
    values.truncate(count);
    values
}

fn pack(shape: Shape, stored: Format, rows: &[u8]) -> Vec<u8> {
    let mut packed = vec![0; shape.bytes()];
    let row_bytes = stored.row_bytes(shape.inputs);
    for (panel, rows) in packed.chunks_mut(shape.panel_bytes()).zip(rows.chunks(8 * row_bytes)) {
        shape.pack(stored, rows.chunks(row_bytes), panel);
    }
    packed
}

fn product(set: InstructionSet, threads: usize, matrix: Packed, rows: &[f32]) -> Vec<f32> {
    let mut out = vec![f32::NAN; rows.len() / matrix.shape.inputs * matrix.shape.outputs];
    matmul::multiply(set, &mut Pool::new(threads), &mut Default::default(), rows, [matrix], [&mut out]);
    out
}

/// The last panel is partial, and for floats so is the last block.
fn ragged_shape(format: Format) -> Shape {
    Shape { format, outputs: 43, inputs: if format.is_float() { 75 } else { 512 } }
}

#[test]
fn every_format_reads_back_as_others_read_it() {
    for shape in Format::ALL.map(ragged_shape) {
        let stored = stored_rows(shape);
        let bytes = pack(shape, shape.format, &stored);
        let mut weights = vec![f32::NAN; shape.inputs];
        for (output, expected) in weights_by_others(shape, &stored).chunks(shape.inputs).enumerate() {
            Packed { shape, bytes: &bytes }.read_row(output, &mut weights);
            assert_eq!(weights, expected, "{:?} output {output}", shape.format);
        }
    }
}

/// Checks a product with the weights that others read. `allowed` gives the error for a weight row of some length.
fn assert_multiplies(shape: Shape, rows: &[f32], allowed: impl Fn(f64) -> f64) {
    let stored = stored_rows(shape);
    let bytes = pack(shape, shape.format, &stored);
    let all_weights = weights_by_others(shape, &stored);
    let out = product(InstructionSet::available()[0], 1, Packed { shape, bytes: &bytes }, rows);
    for (row, out) in rows.chunks(shape.inputs).zip(out.chunks(shape.outputs)) {
        for (weights, &got) in all_weights.chunks(shape.inputs).zip(out) {
            let expected = dot(weights, row);
            let error = (f64::from(got) - expected).abs();
            assert!(error < allowed(dot(weights, weights).sqrt()), "{:?}: {got} for {expected}", shape.format);
        }
    }
}

#[test]
fn every_format_multiplies_correctly() {
    for shape in Format::ALL.map(ragged_shape) {
        let rows = noise(3, 37 * shape.inputs);
        if shape.format.is_float() {
            assert_multiplies(shape, &rows, |_| 1e-5);
        } else {
            assert_multiplies(shape, &rows, |length| 0.03 * length);
            assert_multiplies(shape, &whole_steps(3, rows.len()), |length| 1e-5 * length);
        }
    }
}

#[test]
fn every_format_multiplies_to_the_same_bits_on_any_route() {
    for shape in Format::ALL.map(ragged_shape) {
        let format = shape.format;
        let bytes = pack(shape, format, &stored_rows(shape));
        let matrix = Packed { shape, bytes: &bytes };
        let rows = noise(3, 37 * shape.inputs);
        let sets = InstructionSet::available();
        let together = product(sets[0], 1, matrix, &rows);
        for set in sets {
            assert_eq!(bits(&product(set, 3, matrix, &rows)), bits(&together), "{format:?} on {set:?}");
            let alone: Vec<f32> = rows.chunks(shape.inputs).flat_map(|row| product(set, 1, matrix, row)).collect();
            assert_eq!(bits(&alone), bits(&together), "{format:?} row by row on {set:?}");
        }
    }
}

#[test]
fn the_largest_codes_do_not_overflow_a_dot() {
    for format in [Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K] {
        let byte = if format == Q8_0 { 0x7f } else { 0xff };
        let shape = Shape { format, outputs: 1, inputs: 256 };
        let stored: Vec<u8> = stored_rows(shape).iter().map(|&old| if old == 0x20 { old } else { byte }).collect();
        let bytes = pack(shape, format, &stored);
        for row in [[1.0; 256], [-1.0; 256]] {
            let run = |set| product(set, 1, Packed { shape, bytes: &bytes }, &row)[0];
            let first = run(InstructionSet::available()[0]);
            // A pair shares 127 steps, so each value rounds from 63.5 of them to 64.
            let expected = dot(&weights_by_others(shape, &stored), &row) * 64.0 / 63.5;
            assert!((f64::from(first) / expected - 1.0).abs() < 1e-5, "{format:?}: {first} for {expected}");
            for set in InstructionSet::available() {
                assert_eq!(run(set).to_bits(), first.to_bits(), "{format:?} on {set:?}");
            }
        }
    }
}

#[test]
fn a_format_with_levels_becomes_q8_0_with_only_its_scales_rounded() {
    for shape in [IQ4_NL, IQ4_XS, MXFP4].map(ragged_shape) {
        let stored = stored_rows(shape);
        let mut converted = vec![0; shape.outputs * Q8_0.row_bytes(shape.inputs)];
        shape.format.to_q8_0(&stored, &mut converted);
        let allowed = if shape.format == IQ4_XS { 1.0 / 2048.0 } else { 0.0 };
        let ours = weights_by_others(Shape { format: Q8_0, ..shape }, &converted);
        for (got, expected) in ours.into_iter().zip(weights_by_others(shape, &stored)) {
            assert!((got - expected).abs() <= allowed * expected.abs(), "{:?}: {got} for {expected}", shape.format);
        }
    }
}

#[test]
fn quantizing_keeps_each_weight_within_a_step() {
    let values = noise(4, 40);
    for (format, step) in [(Q8_0, 0.6 / 127.0), (Q4_0, 1.0 / 8.0)] {
        let shape = Shape { format, outputs: 1, inputs: 40 };
        let bytes = pack(shape, F32, bytemuck::cast_slice(&values));
        let mut back = [0.0; 40];
        Packed { shape, bytes: &bytes }.read_row(0, &mut back);
        assert!(values.iter().zip(back).all(|(value, back)| (value - back).abs() <= step), "{format:?}");
    }
}
