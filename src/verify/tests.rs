//! A check that can't fail proves nothing, so these plant faults under the runtime and expect verify to find them.

use super::judge::Judge;
use super::{SCRIPT, SYSTEM, fuzz, stages};
use crate::error::Result;
use crate::step::{Bytes, Kind, Runner, Slot, Slots, Span};
use crate::{Options, Runtime, Settings};
use std::ops::Range;

const NONE: u8 = 0;
/// A rollback keeps one token too many: the first new row's K/V is never written.
const OFF_BY_ONE: u8 = 1;
/// A copied page has another page's content.
const STALE_PAGE: u8 = 2;
/// Rows after a reused prefix are put one position early.
const WRONG_POSITION: u8 = 3;

struct Faulty<const FAULT: u8> {
    inner: Box<dyn Runner>,
    /// Whether a page has just been copied, which is how a rollback looks from here.
    resumed: bool,
}

impl<const FAULT: u8> Slots for Faulty<FAULT> {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        self.inner.slots().allocate(kind)
    }
    fn free(&mut self, slot: Slot) {
        self.inner.slots().free(slot);
    }
    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        self.resumed = true;
        self.inner.slots().duplicate(if FAULT == STALE_PAGE { Slot(0) } else { slot })
    }
    fn export(&mut self, slot: Slot, used: usize) -> Result<Bytes> {
        self.inner.slots().export(slot, used)
    }
    fn import(&mut self, kind: Kind, bytes: Bytes) -> Result<Slot> {
        self.inner.slots().import(kind, bytes)
    }
}

impl<const FAULT: u8> Runner for Faulty<FAULT> {
    fn slots(&mut self) -> &mut dyn Slots {
        self
    }
    fn step(&mut self, spans: &[Span], abandon: &dyn Fn() -> bool, logits: &mut Vec<f32>) -> Result<()> {
        let mut spans = spans.to_vec();
        let span = &mut spans[0];
        if std::mem::take(&mut self.resumed) && !span.start.is_multiple_of(32) && span.tokens.len() > span.wanted.max(1)
        {
            match FAULT {
                OFF_BY_ONE => (span.tokens, span.start) = (&span.tokens[1..], span.start + 1),
                WRONG_POSITION => span.start -= 1,
                _ => {}
            }
        }
        self.inner.step(&spans, abandon, logits)
    }
    fn shifted_page(&mut self, pages: &[Slot], len: usize, erased: Range<usize>, index: usize) -> Result<Bytes> {
        self.inner.shifted_page(pages, len, erased, index)
    }
}

fn judge<const FAULT: u8>() -> Judge {
    let mut options = Options::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/llama"));
    options.fault = Some(|inner| Box::new(Faulty::<FAULT> { inner, resumed: false }));
    Judge::new(
        &Runtime::open(options).unwrap(),
        Settings { seed: Some(0), max_tokens: Some(4), ..Settings::default() },
        false,
    )
    .unwrap()
}

fn failures<const FAULT: u8>() -> Vec<String> {
    let mut judge = judge::<FAULT>();
    stages::run(&mut judge, SYSTEM, &SCRIPT.lines().map(String::from).collect::<Vec<_>>()).unwrap();
    judge.rows.into_iter().filter(|row| row.failed()).map(|row| row.stage).collect()
}

#[test]
fn the_script_passes_a_sound_runtime_and_fails_each_planted_fault() {
    assert_eq!(failures::<NONE>(), [""; 0]);
    for failures in [failures::<OFF_BY_ONE>(), failures::<STALE_PAGE>(), failures::<WRONG_POSITION>()] {
        assert_eq!(failures.first().map(String::as_str), Some("1 erase the second prompt"));
    }
}

#[test]
fn a_failing_fuzz_run_says_how_to_replay_it() {
    let run = |count| {
        let mut judge = judge::<OFF_BY_ONE>();
        fuzz::run(&mut judge, count, 5).unwrap();
        judge.rows.remove(0)
    };
    let first = run(200);
    let count = first.text.rsplit("--fuzz ").next().unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(first.failed() && run(count).text == first.text);
}
