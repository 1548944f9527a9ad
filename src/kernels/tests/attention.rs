//! Pages, and attention over them.

use super::{bits, dot, noise};
use crate::kernels::InstructionSet;
use crate::kernels::attention::{self, Attention, Run};
use crate::kernels::page::{KvFormat, PAGE_TOKENS, Section};
use crate::kernels::pool::Pool;
use std::ops::Range;

pub struct Pages<'a> {
    pub pages: &'a [Vec<u8>],
    pub positions: Range<usize>,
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
