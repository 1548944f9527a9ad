//! Each kernel against plain F64 arithmetic, and each instruction set, thread count and row count against the others.

use super::attention::{self, Attention, Run};
use super::delta::{Delta, Gates};
use super::format::Format::{self, *};
use super::pack::{Packed, Shape};
use super::page::{KvFormat, PAGE_TOKENS, Section};
use super::pool::{Pool, SharedPool};
use super::rowwise::{self, Activation};
use super::{InstructionSet, matmul, self_check};
use candle_core::Device;
use candle_core::quantized::{GgmlDType, ggml_file};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

fn noise(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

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
        IQ4_NL => include_bytes!("../../tests/fixtures/units/iq4_nl.bin"),
        IQ4_XS => include_bytes!("../../tests/fixtures/units/iq4_xs.bin"),
        MXFP4 => include_bytes!("../../tests/fixtures/units/mxfp4.bin"),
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

fn dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(&left, &right)| f64::from(left) * f64::from(right)).sum()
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

struct Pages<'a> {
    pages: &'a [Vec<u8>],
    positions: Range<usize>,
}

impl Run for Pages<'_> {
    fn positions(&self) -> Range<usize> {
        self.positions.clone()
    }
    fn page(&self, index: usize) -> &[u8] {
        &self.pages[index]
    }
}

const TOKENS: usize = 530;
const KV_HEADS: usize = 2;

/// Random inputs to attention, each `[token][head][head_dim]`, and the pages that hold their K/V.
struct AttentionCase {
    attention: Attention,
    queries: Vec<f32>,
    /// The keys and values that were written. The next two are what the pages give back.
    written: [Vec<f32>; 2],
    keys: Vec<f32>,
    values: Vec<f32>,
    pages: Vec<Vec<u8>>,
}

impl AttentionCase {
    fn all(format: KvFormat) -> [Self; 5] {
        [(64, 2, usize::MAX), (20, 6, usize::MAX), (40, 4, 8), (8, 2, 300), (168, 2, 40)]
            .map(|(head_dim, query_heads, window)| Self::new(format, head_dim, query_heads, window))
    }

    fn new(format: KvFormat, head_dim: usize, query_heads: usize, window: usize) -> Self {
        let section = Section { offset: 0, heads: KV_HEADS, head_dim, format };
        let width = KV_HEADS * head_dim;
        let keys = noise(5, TOKENS * width);
        let values = noise(6, TOKENS * width);
        // All ones is a NaN, which must not leak from the last page's tail.
        let mut pages = vec![vec![0xff; section.bytes()]; TOKENS.div_ceil(PAGE_TOKENS)];
        for (position, (key, value)) in keys.chunks(width).zip(values.chunks(width)).enumerate() {
            let page = &mut pages[position / PAGE_TOKENS];
            section.write(InstructionSet::available()[0], page, position % PAGE_TOKENS, key, value);
        }
        let mut stored_keys = vec![f32::NAN; keys.len()];
        let mut stored_values = vec![f32::NAN; values.len()];
        for (position, (key, value)) in stored_keys.chunks_mut(width).zip(stored_values.chunks_mut(width)).enumerate() {
            section.read(&pages[position / PAGE_TOKENS], position % PAGE_TOKENS, key, value);
        }
        Self {
            attention: Attention { section, query_heads, scale: 2.0, window },
            queries: noise(7, TOKENS * query_heads * head_dim),
            written: [keys, values],
            keys: stored_keys,
            values: stored_values,
            pages,
        }
    }

    /// Runs the kernel on `rows` tokens at a time.
    fn attend(&self, set: InstructionSet, threads: usize, rows: usize) -> Vec<f32> {
        let mut pool = Pool::new(threads);
        let mut scratch = attention::Scratch::default();
        let mut out = vec![f32::NAN; self.queries.len()];
        let chunk = rows * self.queries.len() / TOKENS;
        for (index, (queries, out)) in self.queries.chunks(chunk).zip(out.chunks_mut(chunk)).enumerate() {
            let positions = index * rows..TOKENS.min((index + 1) * rows);
            let runs = |run| (run == 0).then(|| Pages { pages: &self.pages, positions: positions.clone() });
            self.attention.apply(
                set,
                &mut pool,
                &mut scratch,
                runs,
                attention::Queries { rows: queries, sinks: None },
                out,
            );
        }
        out
    }

    /// What the definition gives for one head of one token, counted over all tokens.
    fn expected(&self, query_index: usize) -> Vec<f64> {
        let Attention { section: Section { head_dim, .. }, query_heads, scale, window } = self.attention;
        let query = &self.queries[query_index * head_dim..][..head_dim];
        let position = query_index / query_heads;
        let kv_head = query_index % query_heads / (query_heads / KV_HEADS);
        let mut sums = vec![0.0; head_dim];
        let mut total_weight = 0.0;
        for seen in (position + 1).saturating_sub(window)..=position {
            let start = (seen * KV_HEADS + kv_head) * head_dim;
            let weight = (f64::from(scale) * dot(query, &self.keys[start..])).exp();
            total_weight += weight;
            for (sum, &value) in sums.iter_mut().zip(&self.values[start..]) {
                *sum += weight * f64::from(value);
            }
        }
        sums.iter().map(|sum| sum / total_weight).collect()
    }
}

#[test]
fn a_page_gives_back_its_keys_and_values_in_f16() {
    for AttentionCase { written, keys, values, .. } in AttentionCase::all(KvFormat::F16) {
        let rounded =
            written.map(|all| all.into_iter().map(|value| half::f16::from_f32(value).to_f32()).collect::<Vec<_>>());
        assert_eq!([keys, values], rounded);
    }
}

#[test]
fn a_page_of_codes_is_within_half_a_step_of_each_heads_range() {
    for AttentionCase { attention, written, keys, values, .. } in AttentionCase::all(KvFormat::Q8) {
        let head_dim = attention.section.head_dim;
        for (written, read) in written.concat().chunks(head_dim).zip([keys, values].concat().chunks(head_dim)) {
            let step = written.iter().fold(0.0, |peak, value| value.abs().max(peak)) / 127.0;
            // A key's scale is rounded to F16, which moves the step by up to a part in 2,048.
            assert!(written.iter().zip(read).all(|(a, b)| (a - b).abs() <= 0.501 * step), "{written:?} {read:?}");
        }
    }
}

#[test]
fn a_page_holds_only_finite_numbers() {
    let extremes = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN_POSITIVE, 1e-7, 0.0];
    for format in [KvFormat::F16, KvFormat::Q8] {
        let section = Section { offset: 0, heads: extremes.len(), head_dim: 8, format };
        let row: Vec<f32> = extremes.iter().flat_map(|&extreme| [extreme; 8]).collect();
        let pages = InstructionSet::available().into_iter().map(|set| {
            let mut page = vec![0; section.bytes()];
            section.write(set, &mut page, 3, &row, &row);
            page
        });
        let pages: Vec<Vec<u8>> = pages.collect();
        assert!(pages.iter().all(|page| *page == pages[0]), "{format:?}");
        let [mut keys, mut values] = [row.clone(), row];
        section.read(&pages[0], 3, &mut keys, &mut values);
        assert!(keys.iter().chain(&values).all(|value| value.is_finite()), "{format:?}");
    }
}

#[test]
fn attention_is_correct_and_the_same_for_any_split() {
    let sets = InstructionSet::available();
    for case in [KvFormat::F16, KvFormat::Q8].into_iter().flat_map(AttentionCase::all) {
        let whole = case.attend(sets[0], 1, TOKENS);
        for (index, out) in whole.chunks(case.attention.section.head_dim).enumerate().step_by(7) {
            for (&got, expected) in out.iter().zip(case.expected(index)) {
                assert!((f64::from(got) - expected).abs() < 1e-4, "query {index}: {got} for {expected}");
            }
        }
        for &set in &sets {
            for (threads, rows) in [(2, 1), (7, 1), (16, 5), (16, 101)] {
                assert!(
                    bits(&case.attend(set, threads, rows)) == bits(&whole),
                    "{set:?}, {threads} threads, {rows} rows"
                );
            }
        }
    }
}

#[test]
fn a_recurrent_layer_gives_the_same_bits_on_any_route() {
    let shape = Delta { key_heads: 2, value_heads: 4, key_dim: 76, value_dim: 104, taps: 4, cycled: false };
    let filter = noise(9, shape.taps * shape.channels());
    let tokens = 11;
    let run = |set: InstructionSet, threads: usize, at_once: usize| {
        let mut pool = Pool::new(threads);
        let mut state = vec![0.0; shape.state_len()];
        let mut rows = noise(10, tokens * shape.channels());
        let mut out = vec![f32::NAN; tokens * shape.value_width()];
        let pieces = rows.chunks_mut(at_once * shape.channels()).zip(out.chunks_mut(at_once * shape.value_width()));
        for (rows, out) in pieces {
            shape.convolve(set, &mut pool, &filter, &mut state, rows);
            shape.recur(set, &mut pool, &mut state, rows, |_, head| Gates::new(head as f32, 1.0, -0.1, 0.0), out);
        }
        assert!(out.iter().all(|value| value.is_normal()));
        bits(&[out, state].concat())
    };
    let sets = InstructionSet::available();
    let whole = run(sets[0], 1, tokens);
    for set in sets {
        for (threads, at_once) in [(2, 1), (3, 4)] {
            assert!(run(set, threads, at_once) == whole, "{set:?}, {threads} threads, {at_once} rows");
        }
    }
}

#[test]
fn every_set_passes_the_self_check() {
    let sample = self_check::sample(InstructionSet::fastest());
    // Results that overflowed or vanished would agree whatever the kernels did.
    assert!(sample.iter().all(|&bits| f32::from_bits(bits).is_normal()));
    for set in InstructionSet::available() {
        assert!(self_check::sample(set) == sample, "{set:?}");
        assert!(set.is_trusted(), "{set:?}");
    }
}

#[test]
fn an_untested_set_is_passed_over_for_one_wrong_bit() {
    let wide_is_wrong = |set| {
        let mut sample = self_check::sample(set);
        sample[0] ^= u32::from(matches!(set, InstructionSet::WideScalar(_)));
        sample
    };
    let wide_first = || InstructionSet::available().into_iter().rev().collect();
    assert_eq!(self_check::first_trusted(wide_first(), self_check::sample).unwrap().name(), "wide scalar");
    assert_eq!(self_check::first_trusted(wide_first(), wide_is_wrong).unwrap().name(), "scalar");
}

#[test]
fn activations_and_norms_match_their_definitions_on_every_set() {
    let x: Vec<f32> = noise(8, 1003).iter().map(|value| value.powi(3) * 100.0).collect();
    let mean_square = x.iter().map(|&x| f64::from(x * x)).sum::<f64>() / 1003.0;
    let ones = vec![1.0; x.len()];
    let check = |kernel: &dyn Fn(InstructionSet, &mut [f32]), definition: &dyn Fn(f64) -> f64| {
        let mut results = InstructionSet::available().into_iter().map(|set| {
            let mut out = x.clone();
            kernel(set, &mut out);
            out
        });
        let first = results.next().unwrap();
        for (&x, &got) in x.iter().zip(&first) {
            let expected = definition(f64::from(x));
            assert!((f64::from(got) - expected).abs() < 1e-5 * expected.abs().max(1.0), "{x}: {got} for {expected}");
        }
        assert!(results.all(|other| bits(&other) == bits(&first)));
    };
    check(&|set, out| rowwise::gate(set, Activation::Silu, out, &ones), &|x| x / (1.0 + (-x).exp()));
    let clamped = |x: f64| x.min(7.0) / (1.0 + (-1.702 * x.min(7.0)).exp()) * (x.clamp(-7.0, 7.0) + 1.0);
    check(&|set, out| rowwise::gate(set, Activation::Clamped, out, &x), &clamped);
    check(&|set, out| rowwise::gate(set, Activation::Sigmoid, out, &ones), &|x| 1.0 / (1.0 + (-x).exp()));
    let gelu = |x: f64| 0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    check(&|set, out| rowwise::gate(set, Activation::Gelu, out, &ones), &gelu);
    check(&|set, out| rowwise::soft_cap(set, 30.0, out), &|x| 30.0 * (x / 30.0).tanh());
    check(&|set, out| rowwise::rms_norm(set, &x, &ones, 0.5, out), &|x| x / (mean_square + 0.5).sqrt());
}

#[test]
fn the_pool_does_each_item_once() {
    let shared = SharedPool::new();
    let pools = [2, 19, 5].map(|threads| shared.with_threads(threads));
    for (round, count) in (0..97).cycle().take(3000).enumerate() {
        let mut pool = pools[round / 50 % 3].lock();
        let done: Vec<AtomicU32> = (0..count).map(|_| AtomicU32::new(0)).collect();
        pool.run(count, 1 + count % 3, |items| {
            for item in &done[items] {
                item.fetch_add(1, Relaxed);
            }
        });
        assert!(done.iter().all(|item| item.load(Relaxed) == 1));
    }
}

/// The product is SmolLM2-135M's smallest, and the attention is Gemma 3 1B's, with one K/V head.
#[test]
fn one_row_has_work_for_sixteen_threads() {
    let mut pool = Pool::new(16);
    let shape = Shape { format: Q8_0, outputs: 576, inputs: 576 };
    let matrix = Packed { shape, bytes: &vec![0; shape.bytes()] };
    let section = Section { offset: 0, heads: 1, head_dim: 256, format: KvFormat::F16 };
    let attention = Attention { section, query_heads: 4, scale: 1.0, window: usize::MAX };
    let pages = vec![vec![0; section.bytes()]; 1024 / PAGE_TOKENS];
    for set in InstructionSet::available() {
        matmul::multiply(set, &mut pool, &mut Default::default(), &[0.0; 576], [matrix], [&mut [0.0; 576]]);
        assert!(pool.latest_pieces >= 16, "{set:?}: {}", pool.latest_pieces);
        for position in [10, 500, 1023] {
            let runs = |run| (run == 0).then(|| Pages { pages: &pages, positions: position..position + 1 });
            let queries = attention::Queries { rows: &[0.0; 1024], sinks: None };
            attention.apply(set, &mut pool, &mut Default::default(), runs, queries, &mut [0.0; 1024]);
            assert!(pool.latest_pieces >= 16, "{set:?} at {position}: {}", pool.latest_pieces);
        }
    }
}

#[test]
fn workers_sleep_only_once_a_vigil_has_ended() {
    let mut pool = Pool::new(3);
    let vigil = pool.keep_awake();
    let all_working = std::sync::Barrier::new(3);
    pool.run(3, 1, |_| {
        all_working.wait();
    });
    let naps = pool.naps();
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(pool.naps(), naps);

    drop(vigil);
    let have_slept = (0..10_000).any(|_| {
        std::thread::sleep(Duration::from_millis(2));
        pool.naps() >= naps + 2
    });
    assert!(have_slept);
}
