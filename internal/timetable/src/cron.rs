//! Cron expressions, on a wall clock that never changes. croner does the matching; this adds the
//! parts of Quartz that it lacks, and refuses to guess between dialects.

use croner::parser::CronParser;
use jiff::civil::{Date, DateTime, Time, Weekday};

use crate::{Dialect, calendar::Calendar};

/// As in Quartz.
pub(crate) const LAST_YEAR: i16 = 2199;
const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const FIELD_NAMES: [&str; 6] = ["second", "minute", "hour", "day", "month", "weekday"];
/// The lowest and highest second, minute, hour, day and month.
const BOUNDS: [(usize, usize); 5] = [(0, 59), (0, 59), (0, 23), (1, 31), (1, 12)];
const DAY: usize = 3;
const WEEKDAY: usize = 5;

#[derive(Debug)]
pub(crate) struct Cron {
    pattern: croner::Cron,
    before_last: Option<BeforeLast>,
    /// Whether it names times of day, rather than a rhythm that goes on through a clock change.
    pub(crate) is_fixed_time: bool,
    /// Set if a step is larger than its field. Release 1 took those, so stored ones still fire.
    pub(crate) step_problem: Option<String>,
}

/// Quartz's `L-3` and `L-3W`.
#[derive(Clone, Copy, Debug)]
struct BeforeLast {
    days: i8,
    is_weekday: bool,
}

impl Cron {
    /// `text` is in upper case.
    pub(crate) fn parse(text: &str, dialect: Option<Dialect>) -> Result<Self, String> {
        let (text, dialect) =
            nickname(text)?.map_or((text, dialect), |meaning| (meaning, Some(Dialect::Unix)));
        let mut fields: Vec<String> = text.split_whitespace().map(str::to_owned).collect();
        let dialect = choose_dialect(&fields, dialect)?;
        if dialect == Dialect::Unix {
            fields.insert(0, "0".to_owned());
        }
        let step_problem = step_problem(&fields);
        if dialect != Dialect::Quartz {
            let parts = fields[WEEKDAY]
                .split(',')
                .map(|part| unwind_weekdays(part).unwrap_or(part.to_owned()));
            fields[WEEKDAY] = parts.collect::<Vec<_>>().join(",");
        }
        for (field, bounds) in fields.iter_mut().zip(BOUNDS) {
            *field = field
                .split(',')
                .map(|part| unwind(part, bounds).unwrap_or(part.to_owned()))
                .collect::<Vec<_>>()
                .join(",");
        }
        match dialect {
            Dialect::Quartz if fields[WEEKDAY] == "L" => fields[WEEKDAY] = "SAT".to_owned(),
            // Spring's week begins on Monday.
            Dialect::Spring => fields[WEEKDAY] = fields[WEEKDAY].replace("*/", "1-7/"),
            _ => {}
        }
        let before_last =
            fields[DAY].contains("L-").then(|| BeforeLast::parse(&fields)).transpose()?;
        if before_last.is_some() {
            fields[DAY] = "*".to_owned();
        }

        // Unix cron takes a day that matches either field, unless one starts with a star.
        let needs_both = dialect != Dialect::Unix
            || [DAY, WEEKDAY].iter().any(|&place| fields[place].starts_with('*'));
        let parser = CronParser::builder().sloppy_ranges(true).dom_and_dow(needs_both);
        let parser = parser.alternative_weekdays(dialect == Dialect::Quartz).build();
        let pattern = parser.parse(&fields.join(" ")).map_err(|error| error.to_string())?;
        Ok(Self {
            pattern,
            before_last,
            step_problem,
            is_fixed_time: !fields[1..=2].iter().any(|field| is_rhythm(field)),
        })
    }

    /// The first match at or after `from`.
    pub(crate) fn first_from(&self, mut from: DateTime, calendar: &Calendar) -> Option<DateTime> {
        loop {
            let found = self
                .pattern
                .find_next_occurrence(&from, true)
                .ok()
                .filter(|found| found.year() <= LAST_YEAR)?;
            if !calendar.excludes(found.date())
                && self.before_last.is_none_or(|rule| rule.matches(found.date()))
            {
                return Some(found);
            }
            from = found.date().tomorrow().ok()?.to_datetime(Time::midnight());
        }
    }
}

fn nickname(text: &str) -> Result<Option<&'static str>, String> {
    Ok(Some(match text {
        "@YEARLY" | "@ANNUALLY" => "0 0 1 1 *",
        "@MONTHLY" => "0 0 1 * *",
        "@WEEKLY" => "0 0 * * SUN",
        "@DAILY" | "@MIDNIGHT" => "0 0 * * *",
        "@HOURLY" => "0 * * * *",
        _ if text.starts_with('@') => {
            return Err(
                "use @yearly, @monthly, @weekly, @daily, @hourly, @every 90s or @after 90s"
                    .to_owned(),
            );
        }
        _ => return Ok(None),
    }))
}

fn is_any(field: &str) -> bool {
    matches!(field, "*" | "?")
}

fn is_rhythm(field: &str) -> bool {
    field.split(',').any(|part| part.starts_with('*') || part.contains('/') && !part.contains('-'))
}

/// Also checks the number of fields.
fn choose_dialect(fields: &[String], given: Option<Dialect>) -> Result<Dialect, String> {
    let has_both_days = || !is_any(&fields[DAY]) && !is_any(&fields[WEEKDAY]);
    let counts_weekdays = || {
        let mut days = fields[WEEKDAY]
            .split(',')
            .map(|part| part.split(['#', '/']).next().unwrap_or_default());
        fields[WEEKDAY].contains("*/")
            || days.any(|day| day.is_empty() || day.bytes().any(|byte| byte.is_ascii_digit()))
    };
    let problem = match (fields.len(), given) {
        (5, None | Some(Dialect::Unix)) => return Ok(Dialect::Unix),
        (6, Some(Dialect::Spring)) => return Ok(Dialect::Spring),
        (6, None) if counts_weekdays() => {
            "a weekday's number means different days in Quartz (1 is Sunday) and in Spring (1 is Monday); \
             write its name, such as MON, or pass --dialect quartz or --dialect spring"
        }
        (6 | 7, None | Some(Dialect::Quartz)) if has_both_days() => {
            "Quartz takes a day of the month or a weekday, and ? for the other; for days that match both, \
             write six fields and pass --dialect spring"
        }
        (6 | 7, None | Some(Dialect::Quartz)) => return Ok(Dialect::Quartz),
        (count, _) => {
            return Err(format!(
                "it has {count} fields, and Unix cron has 5, Spring 6, and Quartz 6 or 7"
            ));
        }
    };
    Err(problem.to_owned())
}

/// Spells out a range that runs past the field's end, such as `22-2` or `NOV-FEB`.
fn unwind(part: &str, (lowest, highest): (usize, usize)) -> Option<String> {
    let (range, step) = part.split_once('/').unwrap_or((part, "1"));
    let value = |text: &str| {
        let month = MONTHS
            .iter()
            .position(|name| *name == text && highest == MONTHS.len())
            .map(|place| place + 1);
        month.or(text.parse().ok()).filter(|value| (lowest..=highest).contains(value))
    };
    let (first, last) = range.split_once('-')?;
    let (first, last, step) =
        (value(first)?, value(last)?, step.parse().ok().filter(|step| *step > 0)?);
    let values =
        (first..=highest).chain(lowest..=last).step_by(step).map(|value| value.to_string());
    (first > last).then(|| values.collect::<Vec<_>>().join(","))
}

/// The same for `FRI-MON` or `5-1`, where both 0 and 7 are Sunday.
fn unwind_weekdays(part: &str) -> Option<String> {
    let number = |day: &str| WEEKDAYS.iter().position(|name| *name == day).or(day.parse().ok());
    let (range, step) = part.split_once('/').unwrap_or((part, "1"));
    let (first, last) = range.split_once('-')?;
    let (first, last) = (number(first)?, number(last)?);
    if first == 7 && last < 7 {
        return Some(format!("0-{last}/{step}"));
    }
    unwind(&format!("{first}-{last}/{step}"), (0, 6))
}

/// A step counts within its field only, so `0/90` in the minutes means every hour.
fn step_problem(fields: &[String]) -> Option<String> {
    let sizes = BOUNDS.iter().map(|(lowest, highest)| highest - lowest + 1).chain([WEEKDAYS.len()]);
    for ((field, size), name) in fields.iter().zip(sizes).zip(FIELD_NAMES) {
        let mut steps =
            field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<usize>().ok());
        if let Some(step) = steps.find(|step| *step > size) {
            let period = match name {
                "month" => format!("{}d", step.saturating_mul(30)),
                "weekday" => format!("{step}d"),
                _ => format!("{step}{}", &name[..1]),
            };
            return Some(format!(
                "a step of {step} is larger than the {name} field, which starts over after {size}; write '@every {period}'"
            ));
        }
    }
    None
}

impl BeforeLast {
    fn parse(fields: &[String]) -> Result<Self, String> {
        let (offset, is_weekday) =
            fields[DAY].strip_suffix('W').map_or((&*fields[DAY], false), |rest| (rest, true));
        let days = offset
            .strip_prefix("L-")
            .and_then(|days| days.parse().ok())
            .filter(|days| (0..=30).contains(days));
        let rule = days.filter(|_| is_any(&fields[WEEKDAY])).map(|days| Self { days, is_weekday });
        rule.ok_or("L-0 to L-30 must stand alone, with * or ? for the weekday".to_owned())
    }

    fn matches(self, date: Date) -> bool {
        let last = date.days_in_month();
        let Ok(target) = Date::new(date.year(), date.month(), last - self.days) else {
            return false;
        };
        // The nearest weekday is never in another month.
        let shift = match target.weekday() {
            _ if !self.is_weekday => 0,
            Weekday::Saturday if target.day() == 1 => 2,
            Weekday::Saturday => -1,
            Weekday::Sunday if target.day() == last => -2,
            Weekday::Sunday => 1,
            _ => 0,
        };
        date.day() == target.day() + shift
    }
}
