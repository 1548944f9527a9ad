//! Random walks over every operation, against a plain model of the history and a cold run of each reply.

mod plain;
mod replies;

use crate::support::*;
use plain::{Branch, Plain, question};
use proptest::prelude::*;
use retake::{Chat, ErrorKind, Home, Message, Query, Role, Runtime};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use tempfile::TempDir;

#[test]
fn any_walk_keeps_the_history_right_and_every_reply_exact() {
    let tally = Tally::default();
    for (family, cases) in [("llama", 16), ("qwen3", 5), ("gemma4", 4), ("qwen3_5", 8)] {
        let checked = properties(cases).run(&prop::collection::vec(any_operation(), 30..60), |operations| {
            let mut walk = Walk::new(family, &tally);
            for (step, &operation) in operations.iter().enumerate() {
                walk.apply(step, operation);
                walk.check(step);
            }
            walk.verify_a_copy();
            Ok(())
        });
        checked.unwrap();
    }
    assert_ne!(tally.approximate_replies.get(), 0);
    assert_ne!(tally.refused_undos.get(), 0);
    assert_ne!(tally.refused_redos.get(), 0);
    assert_ne!(tally.continued.get(), 0);
    assert_ne!(tally.picked.get(), 0);
    assert_ne!(tally.made_again.get(), 0);
    assert_ne!(tally.found.get(), 0);
}

/// How often the walks reached their rarer cases.
#[derive(Default)]
struct Tally {
    approximate_replies: Cell<usize>,
    refused_undos: Cell<usize>,
    refused_redos: Cell<usize>,
    continued: Cell<usize>,
    picked: Cell<usize>,
    made_again: Cell<usize>,
    found: Cell<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Operation {
    kind: Kind,
    /// Chooses a turn or a name.
    place: usize,
    /// Chooses how many turns or words.
    size: usize,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Send,
    Retry,
    Replay,
    Erase,
    EraseShifted,
    Edit,
    EditReply,
    Rewind,
    Forget,
    Mistakes,
    Mark,
    Fork,
    Switch,
    RewindToMark,
    SetSystem,
    SetSettings,
    Undo,
    Redo,
    Prepare,
    Restart,
    Continue,
    RetryAt,
    Takes,
    Pick,
    Inspect,
    ForkFrom,
    Rename,
    Model,
    Search,
    OtherChat,
}

fn any_operation() -> impl Strategy<Value = Operation> {
    use Kind::*;
    let kinds = [
        &[Send; 7][..],
        &[Continue, RetryAt, Takes, Pick, Pick, Inspect, ForkFrom, Rename, Model, Search, OtherChat],
        &[Retry, Replay, Erase, EraseShifted, EraseShifted, Edit, EditReply, Rewind, Forget, Mistakes],
        &[Mark, Fork, Switch, RewindToMark, SetSystem, SetSettings],
        &[Undo, Undo, Undo, Redo, Redo, Prepare, Restart],
    ];
    (prop::sample::select(kinds.concat()), 0..100_usize, 0..100_usize).prop_map(|(kind, place, size)| Operation {
        kind,
        place,
        size,
    })
}

impl Kind {
    fn needs_a_turn(self) -> bool {
        use Kind::*;
        matches!(self, Retry | Replay | Erase | EraseShifted | Edit | EditReply | Rewind | Forget)
            || matches!(self, Continue | RetryAt | Takes | Pick | Inspect)
    }
}

/// A saved chat and the plain model, which are given the same operations.
struct Walk<'a> {
    /// The chat changes between these two models.
    families: [&'static str; 2],
    chat: Chat,
    plain: Plain,
    cold: BTreeMap<&'static str, Runtime>,
    home: TempDir,
    tally: &'a Tally,
}

impl<'a> Walk<'a> {
    fn new(family: &'static str, tally: &'a Tally) -> Self {
        let home = tempfile::tempdir().unwrap();
        let plain = Plain::new(family);
        let mut chat = Chat::open(&warm(family, &home), &plain.state.name).unwrap();
        chat.set_settings(seeded(1, plain.state.max_tokens)).unwrap();
        let families = [family, "qwen2"];
        let cold = families.map(|family| (family, open(&model(family), make_cold))).into();
        Self { families, chat, plain, cold, home, tally }
    }

    fn apply(&mut self, step: usize, Operation { kind, place, size }: Operation) {
        let Self { chat, plain, .. } = self;
        let text = format!("{} {}", text_of(step), "word ".repeat(size % 9));
        let file = (size % 3 == 0).then_some("a file");
        let name = format!("name{step}");
        let count = plain.branch().turns.len();
        // A shift needs a later turn to move.
        let choices = if matches!(kind, Kind::EraseShifted) { count.saturating_sub(1) } else { count };
        // These are indices, and the chat counts turns from 1.
        let first = place % choices.max(1);
        let last = first + size % (choices - first).max(1);
        let identity = plain.branch().turns.get(first).map(|turn| turn.identity);
        let pick = |names: &BTreeMap<String, Branch>| names.keys().nth(place % names.len().max(1)).cloned();

        match if count == 0 && kind.needs_a_turn() { Kind::Send } else { kind } {
            Kind::Send => self.send(step, file, &text),
            Kind::Retry => {
                let reply = chat.retry(first + 1, go_on).unwrap();
                plain.change(None).keep_as_take();
                plain.branch().turns.truncate(first + 1);
                self.take_reply(first, &reply);
            }
            Kind::Replay => {
                let replies = chat.replay(first + 1, go_on).unwrap();
                assert_eq!(replies.len(), count - first);
                plain.change(None).keep_as_take();
                for (index, reply) in (first..).zip(&replies) {
                    self.take_reply(index, reply);
                }
            }
            Kind::Erase => {
                chat.erase(first + 1..=last + 1).unwrap();
                plain.rewrite(None).branch().turns.drain(first..=last);
            }
            Kind::EraseShifted if plain.state.family == "qwen3_5" => {
                assert_eq!(refusal(chat.erase_shifted(first + 1..=last + 1)), ErrorKind::Request);
            }
            Kind::EraseShifted => {
                chat.erase_shifted(first + 1..=last + 1).unwrap();
                plain.rewrite(None).branch().turns.drain(first..=last);
                plain.may_be_shifted = true;
                // Most operations end a shift, so few replies would stand on one by chance.
                if size % 2 == 0 {
                    self.send(step, file, &text);
                }
            }
            Kind::Edit => {
                chat.edit(first + 1, &text).unwrap();
                let now = plain.now();
                let turn = &mut plain.rewrite(identity).branch().turns[first];
                turn.question = question(turn.file, &text);
                turn.age.1 = now;
            }
            Kind::EditReply => {
                chat.edit_reply(first + 1, &text).unwrap();
                let now = plain.now();
                let turn = &mut plain.rewrite(identity).branch().turns[first];
                turn.reply = Message::new(Role::Assistant, &text);
                turn.made = None;
                turn.age.0 = now;
            }
            Kind::Rewind => {
                chat.rewind(first).unwrap();
                plain.rewrite(None).branch().turns.truncate(first);
            }
            Kind::Forget => {
                chat.forget(first + 1..=first + 1).unwrap();
                plain.forget(identity.unwrap());
            }
            Kind::Mistakes => {
                assert_eq!(refusal(chat.erase(count + 1..=count + 1)), ErrorKind::Request);
                assert_eq!(refusal(chat.edit(0, "x")), ErrorKind::Request);
                assert_eq!(refusal(chat.fork("main")), ErrorKind::Request);
            }
            Kind::Mark => {
                chat.mark(&name).unwrap();
                let copy = plain.branch().clone();
                plain.change(None).state.marks.insert(name, copy);
            }
            Kind::Fork => {
                chat.fork(&name).unwrap();
                let copy = plain.branch().clone();
                plain.change(None).state.branches.insert(name.clone(), copy);
                plain.state.current = name;
            }
            Kind::Switch => {
                let branch = pick(&plain.state.branches).unwrap();
                chat.switch(&branch).unwrap();
                if branch != plain.state.current {
                    plain.rewrite(None).state.current = branch;
                }
            }
            Kind::RewindToMark => {
                if let Some(mark) = pick(&plain.state.marks) {
                    chat.rewind_to(&mark).unwrap();
                    *plain.rewrite(None).branch() = plain.state.marks[&mark].clone();
                }
            }
            Kind::SetSystem => {
                chat.set_system(Some(&text)).unwrap();
                plain.rewrite(None).branch().system = Some(text);
            }
            Kind::SetSettings => {
                plain.change(None).state.max_tokens = plain.state.max_tokens % 6 + 1;
                chat.set_settings(seeded(1, plain.state.max_tokens)).unwrap();
            }
            Kind::Undo => self.undo(),
            Kind::Redo => self.redo(),
            Kind::Prepare => chat.prepare(),
            Kind::Restart => {
                // The old runtime must have finished its writes before the new one starts.
                self.chat = Chat::new(self.cold()).unwrap();
                self.chat = Chat::open(&warm(self.plain.state.family, &self.home), &self.plain.state.name).unwrap();
                self.plain.may_be_shifted = false;
            }
            Kind::Continue => self.continue_reply(),
            Kind::RetryAt => self.retry_at(place, (size % 2 == 0).then_some("word")),
            Kind::Takes => self.make_takes(1 + size % 3),
            Kind::Pick => self.pick(place),
            Kind::Inspect => self.inspect(),
            Kind::ForkFrom => {
                let (version, source) = plain.versions().nth(place % plain.versions().count()).unwrap();
                let mut copy = source.clone();
                copy.turns.truncate(size % (source.turns.len() + 1));
                chat.fork_from(version, copy.turns.len()).unwrap();
                plain.state.current = plain.rewrite(None).add_branch("fork", copy);
            }
            Kind::Rename => {
                chat.rename(&name).unwrap();
                plain.change(None).state.name = name;
            }
            Kind::Model => {
                let other = self.families.into_iter().find(|&family| family != plain.state.family).unwrap();
                chat.set_runtime(&warm(other, &self.home)).unwrap();
                plain.rewrite(None).state.family = other;
            }
            Kind::Search => (0..step).for_each(|earlier| self.search(&text_of(earlier))),
            Kind::OtherChat => self.ask_in_another_chat(&format!("other{step}")),
        }
    }

    fn cold(&self) -> &Runtime {
        &self.cold[self.plain.state.family]
    }

    fn search(&self, text: &str) {
        let found = Home::at(self.home.path()).chats().unwrap().search(&Query::new(text).unwrap()).unwrap();
        let own = found.hits.iter().filter(|hit| hit.chat == self.plain.state.name);
        let turns: BTreeSet<usize> = own.map(|hit| hit.turn).collect();
        assert_eq!(turns, self.plain.versions().flat_map(|(_, branch)| branch.turns_with(text)).collect(), "{text}");
        self.tally.found.update(|count| count + turns.len());
    }

    fn undo(&mut self) {
        if self.plain.undo() {
            return self.chat.undo().unwrap();
        }
        // The chat has one change more than the model: the settings that the walk began with.
        self.chat.undo().unwrap();
        assert_eq!(self.chat.settings().max_tokens, None);
        assert_eq!(refusal(self.chat.undo()), ErrorKind::Request);
        self.chat.redo().unwrap();
        self.tally.refused_undos.update(|count| count + 1);
    }

    fn redo(&mut self) {
        if self.plain.redo() {
            return self.chat.redo().unwrap();
        }
        assert_eq!(refusal(self.chat.redo()), ErrorKind::Request);
        self.tally.refused_redos.update(|count| count + 1);
    }

    fn check(&mut self, step: usize) {
        let Self { chat, plain, .. } = self;
        assert_eq!(chat.messages(), plain.branch().messages(), "after step {step}");
        assert_eq!(chat.settings().max_tokens, Some(plain.state.max_tokens), "after step {step}");
        assert_eq!(chat.branch(), plain.state.current, "after step {step}");
        assert_eq!(chat.name(), Some(plain.state.name.as_str()), "after step {step}");
        assert_eq!(chat.runtime().saved_model().name, model(plain.state.family), "after step {step}");
        let versions = chat.history().versions().map(|version| (version.name, version.transcript.messages()));
        let expected = plain.versions().map(|(name, branch)| (name.as_str(), branch.messages()));
        assert_eq!(versions.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "after step {step}");
        let takes: Vec<_> = chat.takes().iter().map(|take| (take.reply.unwrap().to_owned(), take.seed)).collect();
        let expected = plain.takes().into_iter().map(|take| (take.reply.content, take.made.map(|made| made.seed)));
        assert_eq!(takes, expected.collect::<Vec<_>>(), "after step {step}");
        if !plain.may_be_shifted {
            assert!(!chat.is_approximate(), "after step {step}");
        }
    }
}

/// No step's is part of another's.
fn text_of(step: usize) -> String {
    format!("text {step}.")
}

fn warm(family: &str, home: &TempDir) -> Runtime {
    open(&model(family), |options| {
        options.home = Some(Home::at(home.path()));
        options.cache_bytes = Some(100_000);
    })
}
