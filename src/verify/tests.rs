//! A check that can't fail proves nothing, so these plant faults under the runtime and expect verify to find them.

use super::{Plan, Stage, Subject};
use crate::runtime::probe;
use crate::step::{Bytes, Kind, Runner, Slot, Slots, Span};
use crate::{Options, Result, Runtime};
use std::ops::{ControlFlow, Range};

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
        let is_rollback = std::mem::take(&mut self.resumed) && !span.start.is_multiple_of(32);
        if is_rollback && span.tokens.len() > span.wanted.max(1) {
            match FAULT {
                OFF_BY_ONE => *span = Span { tokens: &span.tokens[1..], start: span.start + 1, ..*span },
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

fn verify<const FAULT: u8>(subject: Subject) -> Vec<Stage> {
    let mut options = Options::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/llama"));
    probe::plant(&mut options, Some(|inner| Box::new(Faulty::<FAULT> { inner, resumed: false })));
    let runtime = Runtime::open(options).unwrap();
    let mut plan = Plan { subject, ..Plan::new(&runtime) };
    plan.settings.max_tokens = Some(4);
    plan.run(&runtime, |_| ControlFlow::Continue(())).unwrap()
}

fn failures<const FAULT: u8>() -> Vec<String> {
    verify::<FAULT>(Subject::Script).into_iter().filter(Stage::failed).map(|stage| stage.name).collect()
}

#[test]
fn the_script_passes_a_sound_runtime_and_fails_each_planted_fault() {
    assert_eq!(failures::<NONE>(), [""; 0]);
    for failures in [failures::<OFF_BY_ONE>(), failures::<STALE_PAGE>(), failures::<WRONG_POSITION>()] {
        assert_eq!(failures.first().map(String::as_str), Some("1 erase the second prompt"));
    }
}

#[test]
fn a_failing_fuzz_run_stops_and_is_replayed_by_its_seed_and_as_many_operations_as_it_lists() {
    let run = |operations| verify::<OFF_BY_ONE>(Subject::Fuzz { operations, seed: 5 }).remove(0);
    let first = run(200);
    assert!(first.failed());
    let operations = first.text.lines().count();
    assert!(operations < 200);
    assert_eq!(run(operations).text, first.text);
}
