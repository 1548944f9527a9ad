//! How work is dealt out to threads.

use super::attention::Pages;
use crate::kernels::attention::{self, Attention};
use crate::kernels::format::Format::Q8_0;
use crate::kernels::pack::{Packed, Shape};
use crate::kernels::page::{KvFormat, PAGE_TOKENS, Section};
use crate::kernels::pool::{Pool, SharedPool};
use crate::kernels::{InstructionSet, matmul};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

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
