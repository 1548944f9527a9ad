//! The lock that whoever adds or removes files holds. Its file also notes an upper bound on the folder's size.

use crate::platform;
use std::fs::File;
use std::io;

pub struct Lock(pub File);

impl Lock {
    pub fn noted(&self) -> Option<u64> {
        let mut note = [[0; 8]; 2];
        platform::read_exact_at(&self.0, note.as_flattened_mut(), 0).ok()?;
        let [bytes, inverse] = note.map(u64::from_le_bytes);
        (bytes == !inverse).then_some(bytes)
    }

    pub fn note(&self, bytes: u64) -> io::Result<()> {
        platform::write_all_at(&self.0, [bytes.to_le_bytes(), (!bytes).to_le_bytes()].as_flattened(), 0)
    }
}
