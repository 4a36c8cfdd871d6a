//! A bar for each row of a report's first column.

use crate::rig::report::Report;

const LABEL_WIDTH: f64 = 170.0;
const LONGEST_BAR: f64 = 480.0;
const ROW_HEIGHT: usize = 28;
const TOP: usize = 48;

pub(crate) fn draw(report: &Report) -> String {
    let mut bars: Vec<_> = report.column(0).collect();
    bars.sort_by(|a, b| b.1.total_cmp(&a.1));
    let largest = bars.first().map_or(1.0, |bar| bar.1.max(f64::MIN_POSITIVE));
    let height = TOP + bars.len() * ROW_HEIGHT + 12;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 {height}" role="img" font-family="sans-serif" font-size="14" fill="#1f2933">
<title>{title}</title>
<rect width="730" height="{height}" fill="#fff"/>
<text x="16" y="28" font-weight="bold">{title}</text>
"##,
        title = report.title
    );
    for (row, (name, value)) in bars.into_iter().enumerate() {
        let (top, width) = (TOP + row * ROW_HEIGHT, (value / largest * LONGEST_BAR).round());
        let colour = if name.starts_with("postrider") { "#1d6fb8" } else { "#a7b1bc" };
        let (baseline, name_end, value_start) =
            (top + 15, LABEL_WIDTH - 8.0, LABEL_WIDTH + width + 8.0);
        svg += &format!(
            r#"<text x="{name_end}" y="{baseline}" text-anchor="end">{name}</text>
<rect x="{LABEL_WIDTH}" y="{top}" width="{width}" height="20" rx="2" fill="{colour}"/>
<text x="{value_start}" y="{baseline}">{value}</text>
"#
        );
    }
    svg + "</svg>\n"
}
