//! Standard output, and what is shown beside it on a terminal.

use std::io::{self, BufRead, IsTerminal, Write};

use anyhow::{Result, bail};
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use postrider_admin::Usage;
use serde::Serialize;

/// Longer cells are cut; `tasks show` and `--json` have the whole text.
const CELL_CHARACTERS: usize = 70;

/// Unlike `println!`, this does not panic when the reader has gone.
pub(crate) fn print_line(line: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

/// Tells the person, rather than the program that reads standard output.
pub(crate) fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Characters that a terminal obeys, or that reorder the text around them.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Stored text on one line, with nothing in it that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(printable_json(&serde_json::to_string_pretty(value)?))
}

/// The same JSON, with nothing in it that a terminal would obey.
pub(crate) fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        // serde escapes ASCII's control characters only.
        if character > '~' && is_unsafe(character) {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

pub(crate) fn print_table(
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Result<()> {
    let cell = |text: String| match printable(&text) {
        text if text.chars().count() <= CELL_CHARACTERS => text,
        text => text.chars().take(CELL_CHARACTERS - 1).chain(['…']).collect(),
    };
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(cell).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    print_line(table.trim_fmt())
}

/// Drawn on standard error, and only if that is a terminal.
pub(crate) fn progress(total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() {
        "{wide_bar} {human_pos}/{human_len}, {eta} left {msg}"
    } else {
        "{spinner} {human_pos} tasks"
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style)
}

/// Fails unless the person at the terminal agrees.
pub(crate) fn confirm(question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        bail!(Usage(format!("{question} There is no terminal to ask on; pass --yes")));
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        bail!("nothing was changed");
    }
    Ok(())
}
