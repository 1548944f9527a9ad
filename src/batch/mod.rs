//! Prompt files: text, CSV, TSV, xlsx, JSON Lines and JSON. Their rows run together, and come back in order.
//!
//! ```no_run
//! use retake::batch::{Batch, Destination, Progress, PromptFile, Reading};
//! use retake::{Options, Preset, Runtime};
//! use std::ops::ControlFlow::Continue;
//!
//! let file = PromptFile::open("questions.csv".as_ref(), Reading::default())?;
//! let runtime = Runtime::open(Options::new("smollm2-135m"))?;
//! let batch = Batch::new(&runtime, &file, Preset::new(runtime.settings()), Destination::None)?;
//! let totals = batch.run(|progress| {
//!     if let Progress::Row { row, replies: [Ok(reply)], .. } = progress {
//!         println!("{}: {}", row.id, reply.text);
//!     }
//!     Continue(())
//! })?;
//! println!("{} of {} rows failed", totals.failed, totals.rows);
//! # Ok::<(), retake::Error>(())
//! ```

mod columns;
mod delimited;
mod detect;
mod extras;
mod file;
mod layout;
mod marking;
mod output;
mod own_settings;
mod pump;
mod reading;
mod records;
mod resume;
mod row;
mod run;
mod survey;
mod table;
mod text;
mod workbook;

#[cfg(fuzzing)]
pub(crate) use file::parse_every_way;
pub use file::{PromptFile, UnusedColumn};
pub use marking::Score;
pub use output::{Destination, Existing};
pub use reading::{Format, Reading};
pub use row::Row;
pub use run::{Batch, Progress, Totals};
pub use survey::BadRows;
