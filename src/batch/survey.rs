//! What one reading of a whole file finds out about its rows.

use super::extras::Extras;
use super::marking::place_in;
use super::records::as_text;
use super::row::Row;
use crate::Settings;
use indexmap::IndexSet;

#[derive(Default)]
pub struct Survey {
    pub rows: usize,
    /// The names of all carried fields.
    pub columns: IndexSet<String>,
    /// Those that some row which is sound has a value in, and does nothing with.
    pub unused: IndexSet<String>,
    /// Whether a row has choices that its prompt doesn't show.
    pub has_own_choices: bool,
    pub expects_any: bool,
    /// The greatest whole number that a row without choices of its own expects.
    pub highest_place: Option<usize>,
    pub extras: Extras,
    pub header_under_titles: Option<usize>,
}

impl Survey {
    pub fn add(&mut self, row: Row) {
        self.rows += 1;
        self.expects_any |= row.expected.is_some();
        if let Ok(ask) = &row.ask {
            self.has_own_choices |= ask.settings.choices().is_some();
            let expected = row.expected.as_ref().filter(|_| ask.settings.choices().is_none());
            self.highest_place = self.highest_place.max(expected.and_then(|label| place_in(as_text(label).trim())));
            let unused =
                row.carried.iter().filter(|(name, value)| !row.used.contains(name) && !as_text(value).is_empty());
            self.unused.extend(unused.map(|(name, _)| name.clone()));
            if let Ok((settings, _)) = ask.settings.guiding(Settings::default()) {
                self.extras.add(&settings);
            }
        }
        self.columns.extend(row.carried.into_iter().map(|(name, _)| name));
    }
}
