//! Reads tasks from JSON Lines or a JSON array, one at a time.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fmt,
    io::{self, BufRead, BufReader, Read},
};

use anyhow::{Result, anyhow};
use postrider_admin::{enqueue::FileTask, export, task_input::TaskInput, values};
use postrider_schema::internal::MAX_JSON_BYTES;
use serde::{
    Deserializer,
    de::{Error as _, SeqAccess, Visitor},
};
use serde_json::value::RawValue;
use serde_path_to_error::Track;
use uuid::Uuid;

/// Room for the largest payload, even with generous indentation.
const MAX_TASK_BYTES: usize = 8 * MAX_JSON_BYTES;

type FieldError = serde_path_to_error::Error<serde_json::Error>;

/// Calls `accept` for each task, until it returns false.
pub(crate) fn read(file: impl Read, mut accept: impl FnMut(FileTask) -> bool) -> Result<()> {
    let position = Position { line: Cell::new(1), task_bytes: Cell::new(0) };
    let mut text = BufReader::new(file);
    let is_array = position.skip_blank(&mut text)? == Some(b'[');
    let mut json = serde_json::Deserializer::from_reader(Counting { text, position: &position });

    let mut refusal = None;
    let mut each = |raw: Box<RawValue>| {
        position.task_bytes.set(0);
        let line = position.line.get().saturating_sub(raw.get().matches('\n').count());
        match record_of(raw.get()) {
            Ok(record) => accept(FileTask { line, record }),
            Err(error) => {
                let field = match error.path().to_string() {
                    path if path == "." || error.to_string().contains("unknown field") => {
                        String::new()
                    }
                    path => format!("{path}: "),
                };
                let (line, cause) = (
                    line + error.inner().line().saturating_sub(1),
                    values::cause_of(error.inner()),
                );
                refusal = Some(anyhow!("line {line}: {field}{cause}"));
                false
            }
        }
    };
    let result = if is_array {
        json.deserialize_seq(Elements(&mut each)).and_then(|()| json.end())
    } else {
        json.into_iter().try_for_each(|raw| {
            each(raw?).then_some(()).ok_or_else(|| serde_json::Error::custom("stopped"))
        })
    };
    refusal.map_or_else(|| result.map_err(|error| located(position.line.get(), &error)), Err)
}

/// A task as people write it, or as `dead export` does.
fn record_of(text: &str) -> Result<String, FieldError> {
    let whole = |error| FieldError::new(Track::new().path(), error);
    let read = |text: &str| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
    };
    let input: TaskInput = read(text).or_else(|error| {
        match serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
            Ok(mut fields) if export::MARKS.iter().all(|name| fields.contains_key(*name)) => {
                fields.retain(|name, _| !export::is_history(name));
                read(&serde_json::to_string(&fields).map_err(whole)?)
            }
            _ => Err(error),
        }
    })?;
    input.to_record(Uuid::now_v7()).map_err(whole)
}

/// serde's own line number is relative to what it was given.
fn located(line: usize, error: &serde_json::Error) -> anyhow::Error {
    anyhow!("line {line}: {}", values::cause_of(error))
}

struct Elements<F>(F);

impl<'de, F: FnMut(Box<RawValue>) -> bool> Visitor<'de> for Elements<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an array of tasks")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(raw) = elements.next_element()? {
            if !self.0(raw) {
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

struct Position {
    line: Cell<usize>,
    task_bytes: Cell<usize>,
}

impl Position {
    /// Returns the first byte that is not blank, and leaves it unread.
    fn skip_blank(&self, text: &mut impl BufRead) -> io::Result<Option<u8>> {
        loop {
            match text.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.line.update(|line| line + usize::from(byte == b'\n'))
                }
                first => return Ok(first),
            }
            text.consume(1);
        }
    }
}

/// Keeps the position current, and stops a task that is too large before it is in memory.
struct Counting<'a, R> {
    text: R,
    position: &'a Position,
}

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        let Position { line, task_bytes } = self.position;
        line.update(|line| line + buffer[..length].iter().filter(|byte| **byte == b'\n').count());
        task_bytes.update(|bytes| bytes + length);
        if task_bytes.get() > MAX_TASK_BYTES {
            return Err(io::Error::other(
                "the task is larger than the limit; a payload may have 1 MiB",
            ));
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks_in(file: &[u8]) -> Result<Vec<(usize, String)>, String> {
        let mut tasks = Vec::new();
        let accept = |task: FileTask| {
            // Without the id, which differs each time.
            let (_, after_id) = task.record.split_once(r#""id":""#).unwrap();
            tasks.push((task.line, after_id[36..].to_owned()));
            true
        };
        read(crate::text_file::decode(file), accept).map_err(|error| error.to_string())?;
        Ok(tasks)
    }

    #[test]
    fn files_as_people_save_them_give_the_same_tasks() {
        let (first, second) = (
            r#"{"kind":"a","key":7,"max_attempts":5}"#,
            r#"{"kind":"b","payload":[12345678901234567890.10,"é"]}"#,
        );
        let arguments = |file: &[u8]| {
            tasks_in(file).unwrap().into_iter().map(|task| task.1).collect::<Vec<_>>()
        };
        let clean = arguments(format!("{first}\n{second}\n").as_bytes());
        assert!(clean[1].contains("12345678901234567890.10"));

        for spelling in [r#""5""#, "5.0"] {
            assert_eq!(arguments(first.replace('5', spelling).as_bytes())[0], clean[0]);
        }
        let windows = format!("\u{FEFF}\r\n{first}\r\n\r\n{second}");
        assert_eq!(arguments(windows.as_bytes()), clean);
        assert_eq!(
            arguments(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            clean
        );
        assert_eq!(arguments(format!("\n[\n  {first},\n  {second}\n]\n").as_bytes()), clean);
    }

    #[test]
    fn an_error_names_its_line_and_cause() {
        for (third_line, cause) in [
            (r#"{"kind":"a","dealy":"1s"}"#.to_owned(), "unknown field `dealy`"),
            (r#"{"payload":1}"#.to_owned(), "missing field `kind`"),
            (r#"{"kind":"a","timeout":30}"#.to_owned(), "timeout: write a duration like 1500ms"),
            (r#"{"kind":"a","max_attempts":5.5}"#.to_owned(), "max_attempts: write a whole number"),
            (r#"{"kind":"a","payload":"\u0000"}"#.to_owned(), "NUL"),
            (r#"{"kind":"a",}"#.to_owned(), "must be a string"),
            (format!(r#"{{"kind":"a","payload":"{}"}}"#, "x".repeat(MAX_TASK_BYTES)), "1 MiB"),
        ] {
            let error =
                tasks_in(format!("\n{{\"kind\":\"a\"}}\n{third_line}\n").as_bytes()).unwrap_err();
            assert!(error.starts_with("line 3: ") && error.contains(cause), "{error}");
        }
    }
}
