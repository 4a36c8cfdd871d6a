//! Figures by row and column. A cell that is measured several times shows the median.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) title: String,
    pub(crate) has_failed: bool,
    rows: Vec<String>,
    columns: Vec<String>,
    samples: Vec<(usize, usize, f64)>,
}

fn place(names: &mut Vec<String>, name: &str) -> usize {
    names.iter().position(|known| known == name).unwrap_or_else(|| {
        names.push(name.to_owned());
        names.len() - 1
    })
}

/// The value below which this share of the values lies, by nearest rank.
pub(crate) fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}

impl Report {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, row: &str, column: &str, value: f64) {
        self.samples.push((place(&mut self.rows, row), place(&mut self.columns, column), value));
    }

    /// Adds the median, the 99th percentile and the maximum of some milliseconds.
    pub(crate) fn add_spread(&mut self, row: &str, mut millis: Vec<f64>) {
        for (column, share) in [("p50_ms", 0.5), ("p99_ms", 0.99), ("max_ms", 1.0)] {
            quantile(&mut millis, share).into_iter().for_each(|value| self.add(row, column, value));
        }
    }

    fn cell(&self, row: usize, column: usize) -> Option<f64> {
        let samples = self.samples.iter().filter(|sample| (sample.0, sample.1) == (row, column));
        let median = quantile(&mut samples.map(|sample| sample.2).collect::<Vec<_>>(), 0.5)?;
        Some(if median.abs() >= 100.0 { median.round() } else { (median * 100.0).round() / 100.0 })
    }

    pub(crate) fn column(&self, column: usize) -> impl Iterator<Item = (&str, f64)> {
        self.rows
            .iter()
            .enumerate()
            .filter_map(move |(row, name)| Some((name.as_str(), self.cell(row, column)?)))
    }

    pub(crate) fn to_json(&self) -> Value {
        let number =
            |value: f64| if value.fract() == 0.0 { json!(value as i64) } else { json!(value) };
        let cells = |column| {
            self.column(column).map(|(row, value)| (row, number(value))).collect::<Value>()
        };
        let mut object: Value =
            self.columns.iter().enumerate().map(|(column, name)| (name, cells(column))).collect();
        object["title"] = json!(self.title);
        object
    }

    pub(crate) fn to_table(&self) -> String {
        let mut table = Table::new();
        table
            .load_preset(presets::ASCII_MARKDOWN)
            .set_header([String::new()].iter().chain(&self.columns));
        for (row, name) in self.rows.iter().enumerate() {
            let cells = (0..self.columns.len())
                .map(|column| self.cell(row, column).map_or(String::new(), |v| v.to_string()));
            table.add_row([name.clone()].into_iter().chain(cells));
        }
        table
            .column_iter_mut()
            .skip(1)
            .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        format!("{}\n\n{table}", self.title)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_the_median_of_its_samples() {
        let mut report = Report::new("t");
        [9.0, 1.0, 2.5].into_iter().for_each(|value| report.add("a", "per_second", value));
        report.add_spread("b", (1..=200).map(f64::from).collect());
        let expected = json!({"title": "t", "per_second": {"a": 2.5}, "p50_ms": {"b": 100}, "p99_ms": {"b": 198}, "max_ms": {"b": 200}});
        assert_eq!(report.to_json(), expected);
    }
}
