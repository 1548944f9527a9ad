//! The plain model of a history. Undo and redo keep whole copies.

use retake::{Message, Role};
use std::collections::BTreeMap;

pub struct Plain {
    pub state: State,
    undo: Vec<Snapshot>,
    redo: Vec<Snapshot>,
    forgotten: Vec<usize>,
    clock: usize,
    /// Whether the last thing to rewrite the history was a shifted erase, which alone excuses an inexact reply.
    pub may_be_shifted: bool,
}

struct Snapshot {
    state: State,
    /// The one turn that the change made, if that is all that it did.
    only_turn: Option<usize>,
}

#[derive(Clone)]
pub struct State {
    pub current: String,
    pub branches: BTreeMap<String, Branch>,
    pub marks: BTreeMap<String, Branch>,
    pub max_tokens: usize,
    pub name: String,
    pub family: &'static str,
}

#[derive(Clone, Default)]
pub struct Branch {
    pub system: Option<String>,
    pub turns: Vec<Turn>,
}

#[derive(Clone)]
pub struct Turn {
    pub identity: usize,
    /// What the question has before its typed text.
    pub file: Option<&'static str>,
    pub question: Message,
    pub reply: Message,
    /// An edited reply has none.
    pub made: Option<Made>,
    /// When its reply and its question were written.
    pub age: (usize, usize),
}

#[derive(Clone, PartialEq)]
pub struct Made {
    pub family: &'static str,
    pub seed: u64,
    pub max_tokens: usize,
    pub tokens: Vec<u32>,
    pub kept_tokens: usize,
    pub is_complete: bool,
    pub approximate: bool,
}

impl Turn {
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.question, &self.reply, &self.made) == (&other.question, &other.reply, &other.made)
    }
}

impl Plain {
    pub fn new(family: &'static str) -> Self {
        let branches = [("main".into(), Branch::default())].into();
        let state = State {
            current: "main".into(),
            branches,
            marks: BTreeMap::new(),
            max_tokens: 4,
            name: "walk".into(),
            family,
        };
        Self { state, undo: Vec::new(), redo: Vec::new(), forgotten: Vec::new(), may_be_shifted: false, clock: 0 }
    }

    pub fn branch(&mut self) -> &mut Branch {
        self.state.branches.get_mut(&self.state.current).unwrap()
    }

    /// Begins a change that can be undone.
    pub fn change(&mut self, only_turn: Option<usize>) -> &mut Self {
        self.undo.push(Snapshot { state: self.state.clone(), only_turn });
        self.redo.clear();
        self
    }

    /// Begins a change that also ends any shift.
    pub fn rewrite(&mut self, only_turn: Option<usize>) -> &mut Self {
        self.may_be_shifted = false;
        self.change(only_turn)
    }

    pub fn now(&mut self) -> usize {
        self.clock += 1;
        self.clock
    }

    pub fn keep_as_take(&mut self) {
        let copy = self.branch().clone();
        self.add_branch("take", copy);
    }

    /// Returns its name.
    pub fn add_branch(&mut self, stem: &str, branch: Branch) -> String {
        let mut names = (1..).map(|number| format!("{stem}-{number}"));
        let name = names.find(|name| !self.state.branches.contains_key(name)).unwrap();
        self.state.branches.insert(name.clone(), branch);
        name
    }

    pub fn versions(&self) -> impl Iterator<Item = (&String, &Branch)> {
        self.state.branches.iter().chain(&self.state.marks)
    }

    /// The branches and marks that begin with so many of the current branch's turns.
    pub fn sharing(&self, count: usize) -> Vec<&Branch> {
        let own = &self.state.branches[&self.state.current];
        let shares = |other: &&Branch| {
            let same = own.turns.iter().zip(&other.turns).take_while(|(one, other)| one.is_same(other)).count();
            other.system == own.system && same >= count
        };
        self.versions().map(|(_, branch)| branch).filter(shares).collect()
    }

    /// Those of the last turn, oldest first.
    pub fn takes(&self) -> Vec<Turn> {
        let own = &self.state.branches[&self.state.current];
        let Some((last, before)) = own.turns.split_last() else { return Vec::new() };
        let mut all: Vec<&Turn> =
            self.sharing(before.len()).into_iter().filter_map(|branch| branch.turns.get(before.len())).collect();
        all.sort_by_key(|turn| turn.age);
        let mut takes: Vec<Turn> = Vec::new();
        for turn in all {
            if turn.question == last.question && !takes.iter().any(|take| take.is_same(turn)) {
                takes.push(turn.clone());
            }
        }
        takes
    }

    /// Says whether there was anything to undo.
    pub fn undo(&mut self) -> bool {
        let moved = self.state.restore(&mut self.undo, &mut self.redo, &self.forgotten);
        self.may_be_shifted &= !moved;
        moved
    }

    /// Says whether there was anything to redo.
    pub fn redo(&mut self) -> bool {
        let moved = self.state.restore(&mut self.redo, &mut self.undo, &self.forgotten);
        self.may_be_shifted &= !moved;
        moved
    }

    pub fn forget(&mut self, identity: usize) {
        self.forgotten.push(identity);
        self.may_be_shifted = false;
        let kept = self.undo.iter_mut().chain(&mut self.redo).map(|snapshot| &mut snapshot.state);
        for state in kept.chain([&mut self.state]) {
            for branch in state.branches.values_mut().chain(state.marks.values_mut()) {
                branch.turns.retain(|turn| turn.identity != identity);
            }
        }
    }
}

impl State {
    /// Goes back to the top of `from`, passing over changes to forgotten turns alone. Says whether it could.
    fn restore(&mut self, from: &mut Vec<Snapshot>, to: &mut Vec<Snapshot>, forgotten: &[usize]) -> bool {
        let counts = |snapshot: &Snapshot| snapshot.only_turn.is_none_or(|turn| !forgotten.contains(&turn));
        let Some(index) = from.iter().rposition(counts) else { return false };
        for Snapshot { state, only_turn } in from.drain(index..).rev() {
            to.push(Snapshot { state: std::mem::replace(self, state), only_turn });
        }
        true
    }
}

impl Branch {
    pub fn messages(&self) -> Vec<Message> {
        let turns = self.turns.iter().flat_map(|turn| [turn.question.clone(), turn.reply.clone()]);
        self.system.iter().map(|text| Message::new(Role::System, text)).chain(turns).collect()
    }

    /// Their numbers, and 0 for the system prompt.
    pub fn turns_with(&self, text: &str) -> Vec<usize> {
        let has_it = |turn: &Turn| turn.question.content.contains(text) || turn.reply.content.contains(text);
        let in_system = self.system.as_ref().is_some_and(|system| system.contains(text));
        let in_turns = (1..).zip(&self.turns).filter(|(_, turn)| has_it(turn)).map(|(number, _)| number);
        in_system.then_some(0).into_iter().chain(in_turns).collect()
    }

    /// The messages up to the question of the turn at `index`.
    pub fn prompt(&self, index: usize) -> Vec<Message> {
        let mut messages = self.messages();
        messages.truncate(usize::from(self.system.is_some()) + 2 * index + 1);
        messages
    }
}

pub fn question(file: Option<&str>, typed: &str) -> Message {
    Message::new(Role::User, file.map_or(typed.into(), |file| format!("{file}\n\n{typed}")))
}
