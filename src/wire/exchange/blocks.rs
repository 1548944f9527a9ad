//! A reply as a list of blocks, each of which opens, grows and closes before the next opens.

use crate::Update;

#[derive(Default)]
pub struct Blocks {
    pub all: Vec<Block>,
    is_last_open: bool,
}

pub struct Block {
    pub kind: BlockKind,
    /// For a call, its arguments.
    pub text: String,
    /// Whether it is a call that hasn't ended. If the reply has, a limit cut it.
    pub is_cut: bool,
}

#[derive(PartialEq, Eq)]
pub enum BlockKind {
    Reasoning,
    Text,
    Call { id: String, name: String },
}

/// Each has the block's index.
pub enum Change {
    Opened(usize),
    Grew(usize, String),
    Closed(usize),
}

impl Blocks {
    pub fn add(&mut self, update: Update) -> Vec<Change> {
        match update {
            Update::Reasoning(text) => self.extend(BlockKind::Reasoning, text),
            Update::Text(text) => self.extend(BlockKind::Text, text),
            Update::CallStart { id, name } => self.open(BlockKind::Call { id, name }),
            Update::Arguments(json) => vec![self.grow(json)],
            Update::Call(_) => {
                self.last().is_cut = false;
                self.close().into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// A reply with nothing in it still has a text.
    pub fn finish(&mut self) -> Vec<Change> {
        let mut changes = if self.all.is_empty() { self.open(BlockKind::Text) } else { Vec::new() };
        changes.extend(self.close());
        changes
    }

    fn extend(&mut self, kind: BlockKind, text: String) -> Vec<Change> {
        let goes_on = self.is_last_open && self.last().kind == kind;
        let mut changes = if goes_on { Vec::new() } else { self.open(kind) };
        changes.push(self.grow(text));
        changes
    }

    fn open(&mut self, kind: BlockKind) -> Vec<Change> {
        let closed = self.close();
        let is_cut = matches!(kind, BlockKind::Call { .. });
        self.all.push(Block { kind, text: String::new(), is_cut });
        self.is_last_open = true;
        closed.into_iter().chain([Change::Opened(self.all.len() - 1)]).collect()
    }

    fn grow(&mut self, text: String) -> Change {
        self.last().text += &text;
        Change::Grew(self.all.len() - 1, text)
    }

    fn close(&mut self) -> Option<Change> {
        std::mem::take(&mut self.is_last_open).then(|| Change::Closed(self.all.len() - 1))
    }

    fn last(&mut self) -> &mut Block {
        self.all.last_mut().expect("a block has been opened")
    }
}
