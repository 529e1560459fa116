//! The manual's chart: a panel of bars for each charted table, two abreast.

use std::fmt::{self, Write};

use anyhow::{Result, ensure};

use super::Table;

const MARGIN: f64 = 16.0;
const PANEL_WIDTH: f64 = 370.0;
const TITLE_HEIGHT: f64 = 24.0;
const ROW_HEIGHT: f64 = 22.0;
const BAR_START: f64 = 124.0;
const LONGEST_BAR: f64 = 180.0;

/// The background is painted, so that the chart reads the same on a dark page.
const STYLE: &str = "text{font:12px system-ui,sans-serif;fill:#1f2328}.title{font-weight:600}.name{text-anchor:end}\
    .caption{fill:#59636e;font-size:11px}.ours{fill:#d9480f}.peer{fill:#adb5bd}path{stroke:#1f2328}";

pub fn chart(tables: &[Table]) -> Result<String> {
    let charted: Vec<_> = tables.iter().filter(|table| table.is_charted).collect();
    ensure!(
        !charted.is_empty(),
        "nothing to chart: run `hits`, `local` or `misses`"
    );
    let (mut panels, mut top) = (String::new(), MARGIN);
    for pair in charted.chunks(2) {
        let mut bottom = top;
        for (table, left) in pair.iter().zip([MARGIN, MARGIN + PANEL_WIDTH]) {
            bottom = bottom.max(panel(&mut panels, table, left, top)?);
        }
        top = bottom + MARGIN;
    }
    let (width, height) = (2.0 * (MARGIN + PANEL_WIDTH), top + 1.5 * MARGIN);
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>Calls per second, beside the peers</title>
<style>{STYLE}</style>
<rect width="{width}" height="{height}" rx="6" fill="#fff"/>
{panels}<text class="caption" x="{MARGIN}" y="{}">Calls per second; longer is better. Bars are medians, and lines span the rounds. Each panel has its own scale.</text>
</svg>
"##,
        top + MARGIN / 2.0
    ))
}

/// Gives the panel's lower edge.
fn panel(svg: &mut String, table: &Table, left: f64, top: f64) -> Result<f64, fmt::Error> {
    writeln!(
        svg,
        r#"<text class="title" x="{left}" y="{}">{}</text>"#,
        top + 12.0,
        table.title
    )?;
    let most = table
        .rows
        .iter()
        .map(|row| row.cells[0].highest())
        .fold(0.0, f64::max);
    let (start, mut y) = (left + BAR_START, top + TITLE_HEIGHT);
    for row in &table.rows {
        let (name, series) = (&row.contender, &row.cells[0]);
        let [median, lowest, highest] = [series.median(), series.lowest(), series.highest()]
            .map(|figure| figure / most * LONGEST_BAR);
        let class = if name.starts_with("ours") {
            "ours"
        } else {
            "peer"
        };
        let (middle, baseline) = (y + 7.5, y + 12.0);
        writeln!(
            svg,
            r#"<text class="name" x="{}" y="{baseline}">{name}</text>"#,
            start - 8.0
        )?;
        writeln!(
            svg,
            r#"<rect class="{class}" x="{start}" y="{y}" width="{:.1}" height="15"/>"#,
            median.max(1.0)
        )?;
        writeln!(
            svg,
            r#"<path d="M{:.1} {middle}H{:.1}"/>"#,
            start + lowest,
            start + highest
        )?;
        let label = table.columns[0].1.show(series.median());
        writeln!(
            svg,
            r#"<text x="{:.1}" y="{baseline}">{label}</text>"#,
            start + highest + 6.0
        )?;
        y += ROW_HEIGHT;
    }
    Ok(y)
}
