//! The walk's operations that run the model, each beside a cold run.

use super::Walk;
use super::plain::{Made, Turn, question};
use crate::support::*;
use retake::verify::{Plan, Subject, Verdict};
use retake::{Chat, Chats, ErrorKind, FinishReason, Import, Preset, Reply, Settings, wire};
use std::ops::ControlFlow;

impl Walk<'_> {
    pub fn send(&mut self, identity: usize, file: Option<&'static str>, typed: &str) {
        let reply = self.chat.send_with(file.as_slice(), typed, go_on).unwrap();
        let age = (0, self.plain.now());
        let turns = &mut self.plain.change(Some(identity)).branch().turns;
        let index = turns.len();
        turns.push(Turn { identity, file, question: question(file, typed), reply: reply.message(), made: None, age });
        self.take_reply(index, &reply);
    }

    /// It begins as the walk's chat does, so that they have K/V to share.
    pub fn ask_in_another_chat(&mut self, name: &str) {
        let first = self.plain.branch().turns.first().map_or(user("hello"), |turn| turn.question.clone());
        let mut other = Chat::open(self.chat.runtime(), name).unwrap();
        other.set_settings(seeded(1, self.plain.state.max_tokens)).unwrap();
        let reply = other.send(&first.content, go_on).unwrap();
        let expected = self.cold().reply(&[first], &seeded(reply.seed, self.plain.state.max_tokens), go_on).unwrap();
        assert_eq!(bits(&reply), bits(&expected));
    }

    /// Checks a reply to the turn at `index` against a cold run, and gives it to the model.
    pub fn take_reply(&mut self, index: usize, reply: &Reply) {
        let prompt = self.plain.branch().prompt(index);
        let expected = self.cold().reply(&prompt, &seeded(reply.seed, self.plain.state.max_tokens), go_on).unwrap();
        self.compare(reply, &expected);
        self.store(index, Vec::new(), reply);
    }

    pub fn continue_reply(&mut self) {
        let last = self.last_turn();
        let own = last.made.filter(|made| made.family == self.plain.state.family);
        if own.as_ref().is_some_and(|made| made.is_complete) {
            return assert_eq!(refusal(self.chat.continue_reply(go_on)), ErrorKind::Request);
        }
        let expected = self.cold_copy().continue_reply(go_on).unwrap();
        let reply = self.chat.continue_reply(go_on).unwrap();
        self.compare(&reply, &expected);
        self.plain.change(Some(last.identity));
        let kept = self.store_longer(&reply);
        match own {
            Some(made) => assert_eq!(kept, made.tokens),
            None => assert!(kept.ends_with(&self.cold().tokenize(&last.reply.content).unwrap())),
        }
        self.tally.continued.update(|count| count + 1);
    }

    pub fn retry_at(&mut self, place: usize, text: Option<&str>) {
        // A runner-up from shifted K/V may be another token.
        self.chat.recompute(go_on).unwrap();
        // Another model's reply may have no text to spell.
        let Ok(tokens) = self.chat.tokens(go_on) else { return assert_eq!(self.last_turn().reply.content, "") };
        let number = 1 + place % tokens.len();
        let expected = self.cold_copy().retry_at(number, text, go_on).unwrap();
        let reply = self.chat.retry_at(number, text, go_on).unwrap();
        assert_eq!((&reply.token_ids, &reply.logits_hash), (&expected.token_ids, &expected.logits_hash));
        self.plain.change(None).keep_as_take();
        let kept = self.store_longer(&reply);
        let before: Vec<u32> = tokens[..number - 1].iter().map(|token| token.chosen.id).collect();
        assert_eq!(kept[..number - 1], before);
        if text.is_none() {
            assert_ne!(kept[number - 1], tokens[number - 1].chosen.id);
        }
    }

    pub fn make_takes(&mut self, count: usize) {
        let replies = self.chat.make_takes(count, go_on).unwrap();
        assert_eq!(replies.len(), count);
        let own = self.plain.change(None).branch().clone();
        for reply in &replies {
            self.take_reply(own.turns.len() - 1, reply);
            self.plain.keep_as_take();
        }
        *self.plain.branch() = own;
    }

    pub fn pick(&mut self, place: usize) {
        let takes = self.plain.takes();
        let index = place % takes.len();
        self.chat.pick(index + 1).unwrap();
        if takes[index].is_same(&self.last_turn()) {
            return;
        }
        let count = self.plain.branch().turns.len();
        if self.plain.sharing(count).len() > 1 {
            self.plain.rewrite(Some(takes[index].identity));
        } else {
            self.plain.rewrite(None).keep_as_take();
        }
        self.plain.branch().turns[count - 1] = takes[index].clone();
        self.tally.picked.update(|count| count + 1);
    }

    /// The check after each step shows that these change nothing.
    pub fn inspect(&mut self) {
        self.chat.recompute(go_on).unwrap();
        let cold = self.cold_copy();
        let Ok(tokens) = self.chat.tokens(go_on) else { return assert_eq!(self.last_turn().reply.content, "") };
        assert_eq!(tokens, cold.tokens(go_on).unwrap());
        assert_eq!(self.chat.blame(go_on).unwrap(), cold.blame(go_on).unwrap());
    }

    /// Every reply of an imported copy is made again alike, unless it saw what is forgotten or was approximate.
    pub fn verify_a_copy(&mut self) {
        if self.chat.turns() == 0 {
            return;
        }
        let copy = self.cold_copy();
        let mut plan = Plan::new(self.chat.runtime());
        plan.subject = Subject::Chat(copy.history());
        for stage in plan.run(self.chat.runtime(), |_| ControlFlow::Continue(())).unwrap() {
            let is_excused =
                ["it was approximate", "it saw what is forgotten"].iter().any(|why| stage.name.ends_with(why));
            assert_eq!(stage.result, if is_excused { Verdict::Skip } else { Verdict::Pass }, "{stage:?}");
            self.tally.made_again.update(|count| count + usize::from(stage.name.ends_with("the same")));
        }
    }

    /// The chat by way of its file, on a runtime without a cache.
    fn cold_copy(&self) -> Chat {
        let file = wire::export_archive(&self.chat.export());
        let archive = wire::import_chats("the copy", file.as_bytes()).unwrap().remove(0).unwrap().archive;
        let chats = Chats::in_memory().unwrap();
        let name = chats.restore(&archive, &Import::default()).unwrap().name;
        let copy = Chat::open_in(self.cold(), &chats, Some(&name), &Preset::new(Settings::default())).unwrap();
        assert_eq!(copy.messages(), self.chat.messages());
        assert_eq!(copy.takes(), self.chat.takes());
        copy
    }

    fn compare(&self, reply: &Reply, expected: &Reply) {
        if reply.approximate {
            assert!(self.plain.may_be_shifted, "approximate with no shift");
            assert_eq!(reply.prompt_tokens, expected.prompt_tokens);
            assert_ne!(reply.logits_hash, expected.logits_hash, "exact, but called approximate");
            self.tally.approximate_replies.update(|count| count + 1);
        } else {
            assert_eq!(bits(reply), bits(expected));
        }
    }

    fn last_turn(&mut self) -> Turn {
        self.plain.branch().turns.last().unwrap().clone()
    }

    /// Gives the model a last reply that went on from some tokens, and returns those.
    fn store_longer(&mut self, reply: &Reply) -> Vec<u32> {
        let mut origin = self.chat.history().transcript().turns.last().unwrap().origin().unwrap();
        origin.token_ids.truncate(origin.kept_tokens);
        self.store(self.chat.turns() - 1, origin.token_ids.clone(), reply);
        origin.token_ids
    }

    fn store(&mut self, index: usize, kept: Vec<u32>, reply: &Reply) {
        let made = Made {
            family: self.plain.state.family,
            seed: reply.seed,
            max_tokens: self.plain.state.max_tokens,
            kept_tokens: kept.len(),
            tokens: [kept, reply.token_ids.clone()].concat(),
            is_complete: reply.finish_reason == FinishReason::Stop,
            approximate: reply.approximate,
        };
        let now = self.plain.now();
        let turn = &mut self.plain.branch().turns[index];
        turn.reply = reply.message();
        turn.made = Some(made);
        turn.age.0 = now;
    }
}
