//! Making a saved chat's replies again, each by its own model and settings, after the turns that it saw.

use super::judge::Judge;
use super::stage::{Stage, Verdict};
use crate::runtime::probe;
use crate::{Error, ErrorKind, FinishReason, History, Message, Node, Origin, Reply, Result, Runtime};

/// A reply that has an origin.
struct Saved<'a> {
    node: &'a Node<'a>,
    origin: Origin,
}

/// There is a stage for each reply that a branch or mark shows, but for edited ones and those from other programs.
pub fn check(judge: &mut Judge, history: &History) -> Result<()> {
    let tree = history.tree();
    let saved = |node| Some(Saved { node, origin: node.turn?.origin()? });
    let mut replies: Vec<Saved> = tree.nodes.iter().filter_map(saved).collect();
    // One model is loaded at a time, and only once.
    while let Some(first) = replies.first().map(|reply| reply.origin.clone()) {
        let runtime = judge.runtime_for(&first);
        let has_its_model =
            |reply: &mut Saved| reply.origin.model == first.model && reply.origin.fingerprint == first.fingerprint;
        for reply in replies.extract_if(.., has_its_model) {
            let stage = match &runtime {
                Ok(runtime) => reply.make_again(judge, runtime, history)?,
                Err(cause) => Stage { text: cause.message(), ..reply.skipped("its model can't be loaded") },
            };
            judge.record(stage)?;
        }
    }
    Ok(())
}

impl Saved<'_> {
    fn make_again(&self, judge: &mut Judge, runtime: &Runtime, history: &History) -> Result<Stage> {
        if self.origin.approximate {
            return Ok(self.skipped("it was approximate"));
        }
        let Some(answered) = probe::as_answered(history, self.node) else {
            return Ok(self.skipped("it saw what is forgotten"));
        };
        let is_same_model = runtime.fingerprint() == self.origin.fingerprint;
        let request = probe::request_again(&answered, &self.origin);
        let reply = match runtime.submit(request).and_then(|mut handle| handle.watch(|_| judge.flow())) {
            Ok(reply) => reply,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => return Err(cause),
            Err(cause) => {
                let result = if is_same_model { Verdict::Fail } else { Verdict::Skip };
                return Ok(Stage { result, text: cause.message(), ..self.skipped("it can't be made") });
            }
        };
        ensure!(reply.finish_reason != FinishReason::Interrupted, Error::interrupted());

        let has_same_text = self.has_text_of(&reply);
        let has_same_logits = self.origin.logits_hash.as_ref().is_none_or(|hash| *hash == reply.logits_hash);
        let (result, finding) = match (has_same_text, is_same_model) {
            (true, true) if has_same_logits => (Verdict::Pass, "the same".into()),
            (true, true) => (Verdict::Fail, "the same text from other logits".into()),
            (true, false) => (Verdict::Pass, format!("the same text, {}", self.excuse(runtime))),
            (false, true) => (Verdict::Fail, "it differs".into()),
            (false, false) => (Verdict::Skip, format!("it differs, {}", self.excuse(runtime))),
        };
        Ok(Stage {
            name: self.name(&finding),
            result,
            cached_tokens: reply.cached_tokens,
            computed_tokens: reply.prompt_tokens - reply.cached_tokens,
            total_ms: reply.total_ms,
            text: reply.text,
            ..Stage::default()
        })
    }

    /// Both the tokens and the message count, since an exported file could have had either changed.
    fn has_text_of(&self, reply: &Reply) -> bool {
        let message: Option<Message> = self.node.turn.and_then(|turn| turn.after_question().pop());
        self.origin.token_ids.get(self.origin.kept_tokens..) == Some(&reply.token_ids)
            && message == Some(reply.message())
    }

    /// Why this runtime's bits needn't be the reply's.
    fn excuse(&self, runtime: &Runtime) -> String {
        if probe::device_identity(runtime) == self.origin.device {
            "by another version of its model".into()
        } else {
            format!("first made on {}", self.origin.device)
        }
    }

    fn skipped(&self, reason: &str) -> Stage {
        Stage { name: self.name(reason), result: Verdict::Skip, ..Stage::default() }
    }

    fn name(&self, finding: &str) -> String {
        format!("reply {} of {} again: {finding}", self.node.number, self.node.version)
    }
}
