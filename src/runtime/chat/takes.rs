//! Several replies to the last turn at once, and choosing among them.

use super::state::Chat;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::handle::{Handle, relay_takes};
use crate::runtime::prompt::Encoded;
use crate::runtime::reply::{Event, Reply};
use crate::runtime::request::Request;
use crate::runtime::settings::{Settings, fresh_seed};
use crate::session::Turn;
use std::ops::ControlFlow;

impl Chat {
    /// The most takes that can be made at once.
    pub const MOST_TAKES: usize = 64;

    /// The last turn with each reply that some branch or mark has for it after the same turns, oldest first.
    pub fn takes(&self) -> Vec<Turn<'_>> {
        let tree = self.history().tree();
        tree.takes(tree.current).into_iter().filter_map(|take| tree.nodes[take].turn).collect()
    }

    /// Makes more replies to the last turn, together, each with a seed of its own and on a branch of its own. The
    /// current branch stays as it is. If they are stopped, those that have begun are kept as far as they got.
    pub fn make_takes(
        &mut self,
        count: usize,
        mut on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Vec<Reply>> {
        ensure!(
            (1..=Self::MOST_TAKES).contains(&count),
            error!(Request, "{count} takes are out of range").with_hint(format!("ask for 1 to {}", Self::MOST_TAKES))
        );
        let turn = self.turns();
        self.history().check_range(turn..=turn)?;
        self.session.check_present()?;
        let task = self.task_again(turn, self.settings());
        let view = self.view_for(turn, &[], &task)?;
        let prompt = self.on_held_kv(view.prompt);
        self.has_asked = true;
        let _shared_prompt = self.read_once(&prompt, &mut on_event)?;

        let old_reply = self.old_reply(turn)?;
        let mut handles = Vec::new();
        for seed in self.seeds_for_takes(task.settings.seed, count) {
            let settings = Settings { seed: Some(seed), ..task.settings.clone() };
            let mut request = Request { hold: false, ..self.request(prompt.clone(), &settings) };
            request.inner.draft_sources.clone_from(&old_reply);
            handles.push(self.runtime.submit(request)?);
        }
        relay_takes(&handles, on_event);

        let mut replies = Vec::new();
        for handle in &mut handles {
            match handle.wait() {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                outcome => replies.push(Reply { dropped_turns: view.dropped_turns, ..outcome? }),
            }
        }
        ensure!(!replies.is_empty(), Error::interrupted());
        let answers: Vec<_> = replies.iter().map(|reply| task.answered(&self.runtime, reply)).collect();
        self.session.add_takes(&answers)?;
        Ok(replies)
    }

    /// Makes one of the [takes](Self::takes), counted from 1, the last turn. The one that it replaces stays a take.
    pub fn pick(&mut self, take: usize) -> Result<()> {
        self.change(|session| session.pick(take))
    }

    /// Computes a prompt that isn't cached, so that the takes needn't each. The handle holds its K/V.
    fn read_once(&self, prompt: &Encoded, on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Option<Handle>> {
        if !self.runtime.options().cache {
            return Ok(None);
        }
        let mut handle = self.runtime.submit(self.prefill_request(prompt.tokens.clone()))?;
        handle.watch(on_event)?;
        Ok(Some(handle))
    }

    /// Seeds that no take has yet. With a fixed seed they follow from that, so that takes too can be repeated.
    fn seeds_for_takes(&self, fixed: Option<u64>, count: usize) -> Vec<u64> {
        let used: Vec<u64> = self.takes().iter().filter_map(|take| take.seed).collect();
        let seed_at = |index: u64| fixed.map_or_else(fresh_seed, |fixed| derived_seed(fixed, index));
        (0..).map(seed_at).filter(|seed| !used.contains(seed)).take(count).collect()
    }
}

/// It is far from those of retries, which count up from the fixed seed.
fn derived_seed(fixed: u64, index: u64) -> u64 {
    let hash = blake3::hash(&[fixed.to_le_bytes(), index.to_le_bytes()].concat());
    u32::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has four bytes")).into()
}
