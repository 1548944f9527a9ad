//! What one reading of a whole file finds out about its rows.

use super::extras::Extras;
use super::marking::place_in;
use super::records::{as_text, at_line};
use super::row::Row;
use crate::{Error, Settings};
use indexmap::IndexSet;

const KEPT_FAULTS: usize = 5;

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
    pub bad_rows: BadRows,
}

/// The rows that will fail with any model and any settings. The others still run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BadRows {
    /// How many there are.
    pub count: usize,
    /// The errors of the first few, each of which names its line.
    pub first_errors: Vec<Error>,
}

impl Survey {
    /// For a row that is going to be run.
    pub fn check(&mut self, row: &Row) {
        let fault = match &row.ask {
            Ok(ask) => ask.settings.over(Settings::default()).err().map(|cause| at_line(row.line, cause)),
            Err(cause) => Some(cause.clone()),
        };
        let Some(fault) = fault else { return };
        self.bad_rows.count += 1;
        if self.bad_rows.count <= KEPT_FAULTS {
            self.bad_rows.first_errors.push(fault);
        }
    }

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
            if let Ok(settings) = ask.settings.guiding(Settings::default()) {
                self.extras.add(&settings);
            }
        }
        self.columns.extend(row.carried.into_iter().map(|(name, _)| name));
    }
}
