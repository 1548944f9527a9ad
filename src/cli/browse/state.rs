//! Where the user is in the tree, and the ways to move.

use crate::cli::views::{Row, rows};
use crate::{History, Query, Tree};

pub struct Browser<'a> {
    pub tree: Tree<'a>,
    /// The chat's current one.
    pub branch: &'a str,
    pub rows: Vec<Row>,
    /// An index of `rows`, as is `top`.
    pub selected: usize,
    pub top: usize,
    /// How many rows the screen last had room for.
    pub page: usize,
    /// The lines of the preview that have scrolled away.
    pub scrolled: usize,
    /// The node that the selected one is compared with.
    pub compared: Option<usize>,
    /// A search, while it is being typed.
    pub typing: Option<String>,
    pub query: Option<Query>,
    pub shows_keys: bool,
    /// It takes the place of the keys until the next one is pressed.
    pub notice: Option<String>,
}

/// What the user has asked for.
pub struct Choice {
    pub deed: Deed,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deed {
    Leave,
    Go,
    EditQuestion,
    EditReply,
    Retry,
    Erase,
    Undo,
}

/// A node, in terms that outlive its tree.
pub struct Place {
    /// A branch or mark that goes through it.
    pub version: String,
    /// 0 is the start.
    pub turn: usize,
    /// Whether that is a branch, and ends there.
    pub is_end: bool,
}

impl<'a> Browser<'a> {
    /// It begins at a turn of the current branch.
    pub fn new(history: &'a History, turn: usize, notice: Option<String>) -> Self {
        let tree = history.tree();
        let start = tree.path(tree.current).get(turn).copied().unwrap_or(tree.current);
        let mut browser = Self {
            rows: rows(&tree),
            tree,
            branch: history.branch(),
            selected: 0,
            top: 0,
            page: 1,
            scrolled: 0,
            compared: None,
            typing: None,
            query: None,
            shows_keys: false,
            notice,
        };
        browser.select_node(start);
        browser
    }

    pub fn node(&self) -> usize {
        self.rows[self.selected].node
    }

    /// Only going there cares which branch ends at a node. The other deeds stay on the current branch if they can.
    pub fn choose(&self, deed: Deed) -> Choice {
        let node = &self.tree.nodes[self.node()];
        let ending = node.branches.iter().find(|&&name| name == self.branch).or(node.branches.first());
        let ending = ending.copied().filter(|_| deed == Deed::Go);
        let place =
            Place { version: ending.unwrap_or(node.version).into(), turn: node.number, is_end: ending.is_some() };
        Choice { deed, place }
    }

    pub fn move_by(&mut self, rows: isize) {
        self.select(self.selected.saturating_add_signed(rows).min(self.rows.len() - 1));
    }

    /// To the next or the previous of the turns that share this one's place.
    pub fn move_sideways(&mut self, step: isize) {
        let node = self.node();
        let siblings = match self.tree.nodes[node].parent {
            Some(parent) => self.tree.nodes[parent].children.clone(),
            None => self.tree.roots(),
        };
        if siblings.len() == 1 {
            self.notice = Some("there is no other turn in this place".into());
        }
        let own = siblings.iter().position(|&sibling| sibling == node).expect("a node is among its siblings");
        self.select_node(siblings[(own + siblings.len()).saturating_add_signed(step) % siblings.len()]);
    }

    /// To the nearest row after this one, or before it, that the search matches. It goes round at the ends.
    pub fn find(&mut self, step: isize) {
        let Some(query) = &self.query else {
            self.notice = Some("press / to search".into());
            return;
        };
        let hits: Vec<usize> =
            (0..self.rows.len()).filter(|&row| query.is_in(&self.tree.nodes[self.rows[row].node])).collect();
        if hits.is_empty() {
            self.notice = Some("no turn has that text".into());
            return;
        }
        let after = hits.partition_point(|&row| row <= self.selected);
        let before = hits.partition_point(|&row| row < self.selected) + hits.len() - 1;
        let unwrapped = if step > 0 { after } else { before };
        let index = unwrapped % hits.len();
        self.select(hits[index]);
        self.notice = Some(format!("match {} of {}; n goes to the next, N to the one before", index + 1, hits.len()));
    }

    /// Scrolls as little as puts the selected row among the `page` that are shown.
    pub fn fit(&mut self, page: usize) {
        self.page = page.max(1);
        self.top = self.top.clamp((self.selected + 1).saturating_sub(self.page), self.selected);
        self.top = self.top.min(self.rows.len().saturating_sub(self.page));
    }

    fn select_node(&mut self, node: usize) {
        self.select(self.rows.iter().position(|row| row.node == node).expect("every node has a row"));
    }

    fn select(&mut self, row: usize) {
        self.selected = row;
        self.scrolled = 0;
    }
}
