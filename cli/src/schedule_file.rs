//! Reads schedules from TOML.
//!
//! Each table goes through JSON text rather than through TOML's own types, which would round a
//! payload's numbers.

use std::collections::{HashMap, HashSet};

use postrider_admin::{
    schedule_input::{Checked, ScheduleInput},
    values,
};
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

const MAX_CALENDAR_DATES: usize = 500_000;

/// Where in the text, and what.
type Problem = (usize, String);
type Calendars = HashMap<String, Vec<String>>;

/// An error names its line.
pub(crate) fn read(text: &str) -> Result<Vec<Checked>, String> {
    schedules_in(text).map_err(|(offset, problem)| {
        format!(
            "line {}: {problem}",
            1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
        )
    })
}

fn schedules_in(text: &str) -> Result<Vec<Checked>, Problem> {
    let file = DeTable::parse(text)
        .map_err(|error| (error.span().unwrap_or_default().start, error.message().to_owned()))?;
    let (mut calendars, mut tables) = (Calendars::new(), &[][..]);
    for (key, value) in file.get_ref() {
        match (&**key.get_ref(), value.get_ref()) {
            ("calendars", DeValue::Table(_)) => {
                calendars = parse(&to_json(value)?, key.span().start)?
            }
            ("schedule", DeValue::Array(array)) => tables = array,
            _ => return Err((key.span().start, "expected [[schedule]] or [calendars]".to_owned())),
        }
    }
    let (mut names, mut dates_left) = (HashSet::new(), MAX_CALENDAR_DATES);
    let check = |table: &Spanned<DeValue<'_>>| {
        let schedule = schedule(table, &calendars, &mut dates_left)?;
        let is_new = names.insert(schedule.name.clone());
        is_new
            .then_some(schedule)
            .ok_or((table.span().start, "an earlier schedule has this name".to_owned()))
    };
    tables.iter().map(check).collect()
}

fn schedule(
    table: &Spanned<DeValue<'_>>,
    calendars: &Calendars,
    dates_left: &mut usize,
) -> Result<Checked, Problem> {
    let start = table.span().start;
    let (mut fields, mut dates) = (Vec::new(), Vec::new());
    for (key, value) in table.get_ref().as_table().ok_or((start, "expected a table".to_owned()))? {
        let (name, offset) = (&**key.get_ref(), key.span().start);
        let json = match (name, value.get_ref()) {
            ("calendar", _) => {
                let calendar: String = parse(&to_json(value)?, offset)?;
                dates.clone_from(
                    calendars
                        .get(&calendar)
                        .ok_or((offset, format!("[calendars] has no {calendar:?}")))?,
                );
                continue;
            }
            ("payload", DeValue::String(json)) => {
                values::json(json).map_err(|problem| (offset, format!("payload: {problem}")))?
            }
            _ => to_json(value)?,
        };
        let field = format!("{}:{json}", quoted(name));
        // Alone first, so that an error gets the field's line.
        parse::<ScheduleInput>(&format!("{{{field}}}"), offset).map_err(|(offset, cause)| {
            match cause.contains(name) {
                true => (offset, cause),
                false => (offset, format!("{name}: {cause}")),
            }
        })?;
        fields.push(field);
    }
    let mut input: ScheduleInput = parse(&format!("{{{}}}", fields.join(",")), start)?;
    *dates_left = dates_left.checked_sub(dates.len()).ok_or_else(|| (start, format!(
"each schedule stores its calendar, and one file may store {MAX_CALENDAR_DATES} dates in all; use ranges, or split the file")))?;
    input.except.extend(dates);
    for (name, value) in [("name", &input.name), ("cron", &input.cron), ("kind", &input.kind)] {
        (!value.is_empty()).then_some(()).ok_or((start, format!("this schedule has no {name}")))?;
    }
    input.check().map_err(|problem| (start, format!("schedule {:?}: {problem}", input.name)))
}

fn parse<T: DeserializeOwned>(json: &str, offset: usize) -> Result<T, Problem> {
    serde_json::from_str(json).map_err(|error| (offset, values::cause_of(&error)))
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn to_json(value: &Spanned<DeValue<'_>>) -> Result<String, Problem> {
    let no_number = || (value.span().start, "JSON has no such number".to_owned());
    Ok(match value.get_ref() {
        DeValue::String(text) => quoted(text),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(time) => quoted(&time.to_string()),
        DeValue::Integer(whole) if whole.radix() == 10 => {
            whole.as_str().trim_start_matches('+').to_owned()
        }
        DeValue::Integer(whole) => u128::from_str_radix(whole.as_str(), whole.radix())
            .map_err(|_| no_number())?
            .to_string(),
        DeValue::Float(number) if number.as_str().contains('n') => return Err(no_number()),
        DeValue::Float(number) => number.as_str().trim_start_matches('+').to_owned(),
        DeValue::Array(items) => {
            format!("[{}]", items.iter().map(to_json).collect::<Result<Vec<_>, _>>()?.join(","))
        }
        DeValue::Table(table) => {
            let members = table
                .iter()
                .map(|(key, value)| Ok(format!("{}:{}", quoted(key.get_ref()), to_json(value)?)));
            format!("{{{}}}", members.collect::<Result<Vec<_>, Problem>>()?.join(","))
        }
    })
}
