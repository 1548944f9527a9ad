//! The sheets of an xlsx workbook.

use super::Reading;
use super::file::{Records, WHOLE_FILE_LIMIT_BYTES};
use super::table::{Cells, HEADER_ROWS, under_header};
use crate::error::{Error, Result, Setting};
use calamine::{Data, Reader, Xlsx};
use std::io::{self, Read, Seek};

pub fn workbook(reader: impl Read + Seek, reading: &Reading) -> Result<Records<'static>> {
    let mut book = Xlsx::new(io::BufReader::new(reader)).map_err(damaged)?;
    let names = book.sheet_names();
    if let Some(wanted) = &reading.sheet {
        let name = names.iter().find(|name| name.eq_ignore_ascii_case(wanted));
        let name = name.ok_or_else(|| {
            error!(Request, "there is no sheet `{wanted}`").with_hint(format!("choose among: {}", names.join(", ")))
        })?;
        return under_header(sheet(&mut book, name)?.into_iter().map(Ok), reading);
    }
    let (mut found, mut first_failure) = (Vec::new(), None);
    for name in &names {
        match under_header(sheet(&mut book, name)?.into_iter().map(Ok), reading) {
            Ok(records) => found.push((name, records)),
            Err(cause) => first_failure = first_failure.or(Some(cause)),
        }
    }
    ensure!(
        found.len() < 2,
        error!(Request, "the sheets `{}` and `{}` both have prompts", found[0].0, found[1].0)
            .with_hint(phrase!["choose with ", Setting::Sheet])
    );
    found
        .pop()
        .map(|(_, records)| records)
        .ok_or_else(|| first_failure.unwrap_or_else(|| error!(Request, "it has no sheets").with_hint("add one")))
}

/// Reads cell by cell, since one stray cell far away would make a dense sheet enormous.
fn sheet(book: &mut Xlsx<impl Read + Seek>, name: &str) -> Result<Vec<Cells>> {
    let (mut cells, mut rows, mut bytes) =
        (book.worksheet_cells_reader(name).map_err(damaged)?, Vec::<Cells>::new(), 0);
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let (line, column) = (cell.get_position().0 as usize + 1, cell.get_position().1 as usize);
        let text = match Data::from(cell.get_value().clone()) {
            Data::Empty => continue,
            Data::DateTime(time) if time.is_datetime() => match time.to_ymd_hms_milli() {
                (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
                (year, month, day, hour, minute, second, _) => {
                    format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
                }
            },
            other => other.to_string().replace("\r\n", "\n"),
        };
        if rows.last().is_none_or(|(last, _)| *last != line) {
            rows.push((line, Vec::new()));
        }
        let row = &mut rows.last_mut().expect("a row was just added").1;
        bytes += text.len() + (column + 1).saturating_sub(row.len()) * size_of::<String>();
        ensure!(
            bytes <= WHOLE_FILE_LIMIT_BYTES,
            error!(Request, "the sheet `{name}` is over the limit of 256 MiB").with_hint("save it as CSV")
        );
        row.resize(row.len().max(column + 1), String::new());
        row[column] = text;
    }
    // A sheet has no delimiter to spill over, so a cell beside the table is just one more column.
    let widest = rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
    rows.iter_mut().take(HEADER_ROWS).for_each(|(_, cells)| cells.resize(widest, String::new()));
    Ok(rows)
}

fn damaged(cause: calamine::XlsxError) -> Error {
    error!(Request, "it isn't a readable xlsx workbook ({cause})").with_hint("save it again, or as CSV")
}
