//! Tables as text for a terminal, or as Markdown for the manual.

use std::iter;

use super::{Finding, Series, Table, Target, Unit};

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Markdown,
}

impl Format {
    pub fn table(self, table: &Table) -> String {
        let headings = iter::once("").chain(table.columns.iter().map(|column| column.0));
        let rows = table.rows.iter().map(|row| {
            let cells = row
                .cells
                .iter()
                .zip(&table.columns)
                .map(|(cell, column)| spread(cell, column.1));
            iter::once(row.contender.clone()).chain(cells).collect()
        });
        let mut parts = vec![self.heading(&table.title), self.grid(headings, rows)];
        if !table.findings.is_empty() {
            parts.push(self.grid(
                ["", "measured", "target", ""],
                table.findings.iter().map(cells),
            ));
        }
        parts.extend(table.note.iter().map(|note| format!("{note}\n")));
        parts.join("\n")
    }

    /// Every target of the run in one table.
    pub fn targets(self, tables: &[Table]) -> String {
        let mut rows = Vec::new();
        for table in tables {
            for finding in table
                .findings
                .iter()
                .filter(|finding| finding.target.is_some())
            {
                rows.push([vec![table.title.clone()], cells(finding)].concat());
            }
        }
        if rows.is_empty() {
            return String::new();
        }
        [
            self.heading("Targets"),
            self.grid(["work", "figure", "measured", "target", ""], rows),
        ]
        .join("\n")
    }

    fn heading(self, title: &str) -> String {
        match self {
            Self::Text => format!("{title}\n{}", "─".repeat(title.chars().count())),
            Self::Markdown => format!("### {title}\n"),
        }
    }

    fn grid<'a>(
        self,
        headings: impl IntoIterator<Item = &'a str>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> String {
        let headings: Vec<_> = headings.into_iter().map(String::from).collect();
        let columns = headings.len();
        let mut lines: Vec<_> = iter::once(headings).chain(rows).collect();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..columns).filter_map(width).collect();
        if let Self::Markdown = self {
            lines.insert(1, vec!["---".into(); columns]);
        }
        let line = |cells: &Vec<String>| match self {
            Self::Text => {
                let padded: Vec<_> = cells
                    .iter()
                    .zip(&widths)
                    .map(|(cell, width)| format!("{cell:width$}"))
                    .collect();
                format!("  {}\n", padded.join("   ").trim_end())
            }
            Self::Markdown => format!("| {} |\n", cells.join(" | ")),
        };
        lines.iter().map(line).collect()
    }
}

fn spread(series: &Series, unit: Unit) -> String {
    let [median, lowest, highest] =
        [series.median(), series.lowest(), series.highest()].map(|figure| unit.show(figure));
    if lowest == highest {
        median
    } else {
        format!("{median} ({lowest} – {highest})")
    }
}

fn cells(finding: &Finding) -> Vec<String> {
    let Finding {
        subject,
        series,
        unit,
        target,
    } = finding;
    let goal = target.map(|target| match target {
        Target::AtLeast(bound) => format!("≥ {}", unit.show(bound)),
        Target::AtMost(bound) => format!("≤ {}", unit.show(bound)),
        Target::Zero => "always 0".into(),
    });
    let verdict = target.map(|target| {
        if series.meets(target) {
            "met"
        } else {
            "MISSED"
        }
    });
    vec![
        subject.clone(),
        spread(series, *unit),
        goal.unwrap_or_default(),
        verdict.unwrap_or_default().into(),
    ]
}
