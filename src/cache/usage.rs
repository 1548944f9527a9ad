//! What a node remembers of its last use. The policy decides it, and the tree queues its leaves by it.

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The request that last used the node.
    pub time: u64,
    pub class: u8,
    pub returns: u8,
}

impl Usage {
    pub const PLAIN_CLASS: u8 = 0;
    /// Part of a page, which the conversation's next turn replaces.
    pub const PARTIAL_CLASS: u8 = 1;
}
