//! Random walks over every operation, against a plain model of the history and a cold run of each reply.

use crate::support::*;
use proptest::prelude::*;
use retake::{Chat, Home, Message, Reply, Role, Runtime};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
struct Turn {
    identity: usize,
    question: Message,
    reply: Message,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Branch {
    system: Option<String>,
    turns: Vec<Turn>,
}

#[derive(Clone, Debug, Default)]
struct State {
    current: String,
    branches: BTreeMap<String, Branch>,
    marks: BTreeMap<String, Branch>,
    max_tokens: usize,
}

/// Undo and redo keep whole copies, each with the one turn that its change made, if that is all that it did.
#[derive(Default)]
struct Model {
    state: State,
    stacks: [Vec<(State, Option<usize>)>; 2],
    forgotten: Vec<usize>,
}

impl Branch {
    fn messages(&self) -> Vec<Message> {
        let turns = self.turns.iter().flat_map(|turn| [turn.question.clone(), turn.reply.clone()]);
        self.system.iter().map(|text| Message::new(Role::System, text)).chain(turns).collect()
    }
}

impl Model {
    fn branch(&mut self) -> &mut Branch {
        self.state.branches.get_mut(&self.state.current).unwrap()
    }

    /// Begins a change that can be undone.
    fn change(&mut self, only: Option<usize>) -> &mut Self {
        self.stacks[0].push((self.state.clone(), only));
        self.stacks[1].clear();
        self
    }

    /// Changes to forgotten turns alone are passed over.
    fn step(&mut self, from: usize) -> bool {
        let Some(index) =
            self.stacks[from].iter().rposition(|(_, only)| !only.is_some_and(|turn| self.forgotten.contains(&turn)))
        else {
            return false;
        };
        for (state, only) in self.stacks[from].split_off(index).into_iter().rev() {
            self.stacks[1 - from].push((std::mem::replace(&mut self.state, state), only));
        }
        true
    }

    fn forget(&mut self, identity: usize) {
        self.forgotten.push(identity);
        for state in self.stacks.iter_mut().flatten().map(|(state, _)| state).chain([&mut self.state]) {
            state
                .branches
                .values_mut()
                .chain(state.marks.values_mut())
                .for_each(|branch| branch.turns.retain(|turn| turn.identity != identity));
        }
    }

    /// Checks a reply to the turn at `index` against a cold run, and takes it.
    fn answered(&mut self, cold: &Runtime, index: usize, reply: &Reply) {
        let messages = Branch { turns: self.branch().turns[..=index].into(), ..self.branch().clone() }.messages();
        let expected =
            cold.reply(&messages[..messages.len() - 1], &seeded(reply.seed, self.state.max_tokens), go_on).unwrap();
        assert!(reply.approximate || bits(reply) == bits(&expected), "turn {index} of {messages:?}");
        self.branch().turns[index].reply = reply.message();
    }
}

fn walk(family: &str, operations: &[(u8, usize, usize)]) {
    let (home, cold) = (tempfile::tempdir().unwrap(), open(&model(family), make_cold));
    let start = || {
        Chat::open(
            &open(&model(family), |options| {
                (options.home, options.cache_bytes) = (Some(Home::at(home.path())), Some(100_000))
            }),
            "walk",
        )
        .unwrap()
    };
    let (mut chat, mut plain) = (start(), Model::default());
    plain.state = State {
        current: "main".into(),
        branches: [("main".into(), Branch::default())].into(),
        max_tokens: 4,
        ..State::default()
    };
    chat.set_settings(seeded(1, 4)).unwrap();

    for (step, &(kind, a, b)) in operations.iter().enumerate() {
        let (count, text) = (plain.branch().turns.len(), format!("text {step} {}", "word ".repeat(b % 9)));
        let (first, name) = (a % count.max(1), format!("name{step}"));
        let (last, identity) =
            (first + b % (count - first).max(1), plain.branch().turns.get(first).map(|turn| turn.identity));
        let pick = |names: &BTreeMap<String, Branch>| names.keys().nth(a % names.len().max(1)).cloned();
        match if count == 0 && (4..=12).contains(&kind) { 0 } else { kind } {
            0..=3 => {
                let reply = chat.send(&text, go_on).unwrap();
                plain.change(Some(step)).branch().turns.push(Turn {
                    identity: step,
                    question: user(&text),
                    reply: user(""),
                });
                plain.answered(&cold, count, &reply);
            }
            4 => {
                let (reply, old) = (chat.retry(first + 1, go_on).unwrap(), plain.branch().clone());
                let take = (1..)
                    .map(|number| format!("take-{number}"))
                    .find(|name| !plain.state.branches.contains_key(name))
                    .unwrap();
                plain.change(None).state.branches.insert(take, old);
                plain.branch().turns.truncate(first + 1);
                plain.answered(&cold, first, &reply);
            }
            5 => {
                plain.change(identity.filter(|_| first + 1 == count));
                chat.replay(first + 1, go_on)
                    .unwrap()
                    .iter()
                    .zip(first..)
                    .for_each(|(reply, index)| plain.answered(&cold, index, reply));
            }
            6 | 7 => {
                if kind == 7 && family != "qwen3_5" {
                    chat.erase_shifted(first + 1..=last + 1)
                } else {
                    chat.erase(first + 1..=last + 1)
                }
                .unwrap();
                plain.change(None).branch().turns.drain(first..=last);
            }
            8 => {
                chat.edit(first + 1, &text).unwrap();
                plain.change(identity).branch().turns[first].question = user(&text);
            }
            9 => {
                chat.edit_reply(first + 1, &text).unwrap();
                plain.change(identity).branch().turns[first].reply = Message::new(Role::Assistant, &text);
            }
            10 => {
                chat.rewind(first).unwrap();
                plain.change(None).branch().turns.truncate(first);
            }
            11 => {
                chat.forget(first + 1..=first + 1).unwrap();
                plain.forget(identity.unwrap());
            }
            12 => assert!(
                chat.erase(count + 1..=count + 1).is_err() && chat.edit(0, "x").is_err() && chat.fork("main").is_err()
            ),
            13 | 14 => {
                let copy = plain.change(None).branch().clone();
                if kind == 13 {
                    chat.mark(&name)
                } else {
                    chat.fork(&name).map(|()| plain.state.current.clone_from(&name))
                }
                .unwrap();
                if kind == 13 { &mut plain.state.marks } else { &mut plain.state.branches }.insert(name, copy);
            }
            15 => {
                let branch = pick(&plain.state.branches).unwrap();
                chat.switch(&branch).unwrap();
                if branch != plain.state.current {
                    plain.change(None).state.current = branch;
                }
            }
            16 => pick(&plain.state.marks).into_iter().for_each(|mark| {
                chat.rewind_to(&mark).unwrap();
                *plain.change(None).branch() = plain.state.marks[&mark].clone();
            }),
            17 => {
                chat.set_system(Some(&text)).unwrap();
                plain.change(None).branch().system = Some(text);
            }
            18 => {
                plain.change(None).state.max_tokens = plain.state.max_tokens % 6 + 1;
                chat.set_settings(seeded(1, plain.state.max_tokens)).unwrap();
            }
            19..=21 => assert!(!plain.step(0) || chat.undo().is_ok()),
            22 | 23 => assert_eq!(chat.redo().is_ok(), plain.step(1)),
            24 => chat.prepare(),
            _ => {
                drop(chat);
                chat = start();
            }
        }
        assert_eq!(
            (chat.messages(), chat.settings().max_tokens),
            (plain.branch().messages(), Some(plain.state.max_tokens)),
            "after step {step}"
        );
        assert_eq!(chat.branch(), plain.state.current);
    }
}

#[test]
fn any_walk_keeps_the_history_right_and_every_reply_exact() {
    for (family, cases) in [("llama", 16), ("qwen3", 5), ("gemma4", 4), ("qwen3_5", 8)] {
        let walks = prop::collection::vec((0..26_u8, 0..100_usize, 0..100_usize), 30..60);
        properties(cases)
            .run(&walks, |operations| {
                walk(family, &operations);
                Ok(())
            })
            .unwrap();
    }
}
