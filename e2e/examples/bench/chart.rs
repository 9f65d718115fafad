//! The results as an SVG: one small bar chart for each measure, each on a linear scale of its own.

use std::fmt::Write;

use crate::{measure::Results, report::Row};

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 410;
const MARGIN: usize = 20;
const NAME_WIDTH: usize = 70;
const LONGEST_BAR: f64 = 240.0;
const LINE: usize = 20;

pub fn svg(rows: &[Row], results: &[Results]) -> String {
    let panel_height = LINE * (results.len() + 2);
    let (width, height) =
        (COLUMNS * PANEL_WIDTH + MARGIN, rows.len().div_ceil(COLUMNS) * panel_height + MARGIN);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <title>Benchmark results. Shorter is better.</title>\n<rect width='100%' height='100%' rx='6' fill='#fff'/>\n"
    );
    for (index, row) in rows.iter().enumerate() {
        let (x, top) = (MARGIN + index % COLUMNS * PANEL_WIDTH, MARGIN + 10 + index / COLUMNS * panel_height);
        let largest = row.values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let _ = writeln!(svg, "<text x='{x}' y='{top}' font-weight='bold'>{}</text>", row.name);
        for (place, (value, result)) in row.values.iter().zip(results).enumerate() {
            let (y, left, length) = (top + LINE * (place + 1), x + NAME_WIDTH, value / largest * LONGEST_BAR);
            let color = if place == 0 { "#0969da" } else { "#afb8c1" };
            let _ = writeln!(
                svg,
                "<text x='{x}' y='{y}'>{}</text><rect x='{left}' y='{}' width='{length:.1}' height='14' fill='{color}'/><text x='{:.1}' y='{y}'>{}</text>",
                result.program.name(),
                y - 12,
                left as f64 + length + 6.0,
                row.format(*value)
            );
        }
    }
    svg + "</svg>\n"
}
