//! What a node remembers of its last use. The policy decides it, and the tree queues its leaves by it.

/// More returns than this count as this many.
const MOST_RETURNS: u8 = 4;
const SIZE_CLASSES: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The number of the request that last used the node.
    pub time: u64,
    pub class: Class,
    /// How often its conversation has come back.
    pub returns: u8,
}

/// Nodes that are expected to be asked for again at the same ages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u8);

impl Class {
    /// Nodes that go by age alone.
    pub const PLAIN: Self = Self(0);
    /// Part of a page, which the conversation's next turn replaces.
    pub const PARTIAL: Self = Self(1);
    /// The rest are a grid, with a row for each count of returns and a column for each size.
    const GRID_START: u8 = 2;
    pub const COUNT: usize = (Self::GRID_START + (MOST_RETURNS + 1) * SIZE_CLASSES) as usize;

    /// The class of a conversation that has come back so often, and whose request added so many pages.
    pub fn of(returns: u8, added_pages: usize) -> Self {
        let row = returns.min(MOST_RETURNS);
        // Each column holds requests four times as large as the one before.
        let column = (added_pages.max(1).ilog2() / 2).min(u32::from(SIZE_CLASSES) - 1) as u8;
        Self(Self::GRID_START + row * SIZE_CLASSES + column)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    /// The believed chance of a return within one age, before any evidence.
    pub fn prior_chance(self) -> f64 {
        match self {
            Self::PLAIN => 0.04,
            Self::PARTIAL => 0.005,
            Self(number) => {
                let returns = (number - Self::GRID_START) / SIZE_CLASSES;
                0.02 * f64::from(1 + returns)
            }
        }
    }
}
