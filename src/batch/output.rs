//! Where a batch's records go. They are written a whole row at a time.

use super::file::{PromptFile, Rows};
use super::layout::Layout;
use super::reading::extension;
use super::resume::{self, Done, Origin};
use super::row::Row;
use crate::{Error, Reply, Result, Setting, Settings, platform};
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::iter::Peekable;
use std::path::Path;

/// Where a batch writes its records.
#[non_exhaustive]
pub enum Destination<'a> {
    /// Nowhere: the caller takes the replies as they come.
    None,
    /// JSON Lines.
    Writer(&'a mut dyn Write),
    /// CSV for a name that ends in `.csv` or `.tsv`, or else JSON Lines. A hidden file beside it lets it be resumed.
    File(&'a Path, Existing),
}

/// What to do with an output that is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Existing {
    /// Fail, and leave it.
    Refuse,
    /// Overwrite it.
    Replace,
    /// Keep its whole rows, and run the rest. The input, the model and the settings must be the same.
    Resume,
}

impl Destination<'_> {
    /// Refuses what a batch of this input would refuse, with no need of a model.
    pub fn check(&self, input: &PromptFile) -> Result<()> {
        let &Self::File(path, existing) = self else { return Ok(()) };
        ensure!(
            !["xlsx", "xls"].contains(&extension(path).as_str()),
            error!(Setting, "workbooks can't be written")
                .with_hint("name the output .csv or .jsonl")
                .about(Setting::Output)
        );
        ensure!(
            !platform::is_same_file(path, &input.name),
            error!(Setting, "the output is the input").with_hint("choose another name").about(Setting::Output)
        );
        ensure!(
            existing != Existing::Refuse || !path.is_file(),
            error!(Request, "{} exists already", path.display())
                .with_hint(phrase![
                    "add ",
                    Setting::Resume,
                    " to finish it, or ",
                    Setting::Overwrite,
                    " to overwrite it"
                ])
                .about(Setting::Output)
        );
        Ok(())
    }
}

pub(super) struct Output<'a> {
    out: Box<dyn Write + 'a>,
    layout: Layout,
}

impl<'a> Output<'a> {
    pub fn to_writer(out: &'a mut dyn Write, layout: Layout) -> Self {
        Self { out: Box::new(out), layout }
    }

    pub fn create(path: &Path, layout: Layout, origin: &Origin) -> Result<Self> {
        let mut file = open_alone(path)?;
        // It may also be a pipe or a device.
        if path.is_file() {
            let failed = |cause| Error::io("write", path, cause);
            file.set_len(0).map_err(failed)?;
            origin.note_beside(path).map_err(failed)?;
        }
        file.write_all(&layout.header()).map_err(Error::output)?;
        Ok(Self { out: Box::new(file), layout })
    }

    /// Takes the rows that the file has whole out of `rows`, and cuts off whatever follows them in the file.
    pub fn resume(
        path: &Path,
        layout: Layout,
        origin: &Origin,
        rows: &mut Peekable<Rows>,
        settings: &Settings,
    ) -> Result<(Self, Done)> {
        let file = open_alone(path)?;
        let Some(done) = resume::skip_done(path, &file, &layout, rows, settings)? else {
            drop(file);
            return Ok((Self::create(path, layout, origin)?, Done::default()));
        };
        file.set_len(done.end).map_err(|cause| Error::io("write", path, cause))?;
        Ok((Self { out: Box::new(file), layout }, done))
    }

    /// `is_correct` is said of the last reply.
    pub fn write(&mut self, row: &Row, replies: &[Result<Reply>], is_correct: Option<bool>) -> Result<()> {
        let record = |(index, outcome)| {
            self.layout.record(row, index, outcome, is_correct.filter(|_| index + 1 == replies.len()))
        };
        let records = replies.iter().enumerate().map(record);
        let bytes = records.collect::<Vec<_>>().concat();
        self.out.write_all(&bytes).and_then(|()| self.out.flush()).map_err(Error::output)
    }
}

/// Every write goes to the file's end.
fn open_alone(path: &Path) -> Result<File> {
    let file = OpenOptions::new().read(true).append(true).create(true).open(path);
    let file = file.map_err(|cause| Error::io("write", path, cause))?;
    ensure!(
        !path.is_file() || platform::try_lock(&file),
        error!(Request, "another process is writing {}", path.display()).with_hint("wait for it")
    );
    Ok(file)
}
