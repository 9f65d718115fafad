//! All that the commands print goes through here, so no text from a cluster can steer the terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::Value;

use super::plugin::respell;

const GUTTER: usize = 3;
/// How often `--watch` looks again. The ledger is written no more often.
pub const REFRESH: Duration = Duration::from_secs(2);

/// Spells out control characters, and those that reorder a line.
fn harmless(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Busy,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Cell {
    text: String,
    tone: Tone,
}

impl Cell {
    pub fn new(text: impl ToString, tone: Tone) -> Self {
        Self { text: harmless(&respell(&text.to_string())), tone }
    }

    pub fn plain(text: impl ToString) -> Self {
        Self::new(text, Tone::Plain)
    }

    /// A dash for nothing.
    pub fn or_dash(text: Option<impl ToString>) -> Self {
        Self::plain(text.map(|text| text.to_string()).filter(|text| !text.is_empty()).unwrap_or("-".into()))
    }
}

/// Text in the making.
#[derive(Debug, Default)]
pub struct Page {
    pub text: String,
    colour: bool,
    /// The columns of the last table, for rows that are added to it later.
    widths: Vec<usize>,
}

impl Page {
    pub fn for_stdout() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { colour: io::stdout().is_terminal() && !refused, ..Self::default() }
    }

    pub fn line(&mut self, text: &str) {
        self.text.push_str(&harmless(&respell(text)));
        self.text.push('\n');
    }

    pub fn table(&mut self, indent: usize, rows: &[Vec<Cell>]) {
        self.widths.clear();
        self.more_rows(indent, rows);
    }

    /// Goes on with the last table. Its columns only ever grow.
    pub fn more_rows(&mut self, indent: usize, rows: &[Vec<Cell>]) {
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.text.chars().count().max(*width);
            }
        }
        for row in rows {
            let mut line = " ".repeat(indent);
            for (Cell { text, tone }, width) in row.iter().zip(&self.widths) {
                let style = if self.colour { tone.style() } else { Style::new() };
                line +=
                    &format!("{style}{text}{style:#}{}", " ".repeat(width + GUTTER - text.chars().count()));
            }
            self.text.push_str(line.trim_end());
            self.text.push('\n');
        }
    }

    /// One JSON or YAML document.
    pub fn document(&mut self, format: Format, value: &impl Serialize) -> io::Result<()> {
        fn disarm(value: &mut Value) {
            match value {
                Value::String(text) => *text = harmless(text),
                Value::Array(items) => items.iter_mut().for_each(disarm),
                Value::Object(fields) => fields.values_mut().for_each(disarm),
                _ => {}
            }
        }
        let mut value = serde_json::to_value(value)?;
        disarm(&mut value);
        let text = match format {
            Format::Json => serde_json::to_string_pretty(&value)?,
            Format::Yaml => format!("---\n{}", serde_saphyr::to_string(&value).map_err(io::Error::other)?),
        };
        self.text.push_str(text.trim_end());
        self.text.push('\n');
        Ok(())
    }

    /// Prints what has been added. Returns whether anyone still reads.
    pub fn flush(&mut self) -> io::Result<bool> {
        print(&std::mem::take(&mut self.text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// How the output of `status` looks.
#[derive(Clone, Copy)]
pub struct Layout {
    /// `None` is a table.
    pub format: Option<Format>,
    pub wide: bool,
    pub headers: bool,
    pub watch: bool,
}

/// Writes to standard output. A closed pipe is no error: the result is then `false`.
pub fn print(text: &str) -> io::Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(io::Error::other(format!("cannot write the output: {error}"))),
    }
}

/// One line on standard error.
pub fn tell(label: &str, text: &str) {
    let _ = writeln!(io::stderr(), "{label}: {}", harmless(&respell(text)));
}

/// Tells each warning once, and again if it comes back.
#[derive(Default)]
pub struct Warnings(Vec<String>);

impl Warnings {
    pub fn set(&mut self, standing: Vec<String>) {
        standing.iter().filter(|text| !self.0.contains(text)).for_each(|text| tell("warning", text));
        self.0 = standing;
    }
}

/// An age as kubectl rounds it: `45s`, `3m20s`, `25m`, `5h`, `12d`.
pub fn age(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match seconds {
        0..120 => format!("{seconds}s"),
        120..600 if !seconds.is_multiple_of(60) => format!("{}m{}s", seconds / 60, seconds % 60),
        120..10_800 => format!("{}m", seconds / 60),
        10_800..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_cluster_cannot_steer_the_terminal_in_any_format() {
        let text = "a\x1b[2J\r\n\u{9b}1A\x07\x7f\u{202e}b";
        let mut page = Page::default();
        page.line(text);
        page.table(0, &[vec![Cell::new(text, Tone::Bad)]]);
        for format in [Format::Json, Format::Yaml] {
            page.document(format, &serde_json::json!({ "items": [text] })).unwrap();
        }
        assert!(page.text.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{:?}", page.text);
        assert_eq!(page.text.lines().filter(|line| line.contains("[2J") && line.contains("1A")).count(), 4);
    }

    #[test]
    fn colour_leaves_the_columns_where_they_are() {
        let rows = [["fresh", "a"], ["restarting", "b"]]
            .map(|[state, name]| vec![Cell::new(state, Tone::Good), Cell::plain(name)]);
        let mut page = Page { colour: true, ..Page::default() };
        page.table(0, &rows);
        assert_eq!(page.text, "\x1b[32mfresh\x1b[0m        a\n\x1b[32mrestarting\x1b[0m   b\n");
    }

    #[test]
    fn ages_get_coarser_as_they_grow() {
        let ages = [0, 119, 120, 200, 601, 10_800, 200_000].map(|seconds| age(Duration::from_secs(seconds)));
        assert_eq!(ages, ["0s", "119s", "2m", "3m20s", "10m", "3h", "2d"]);
    }
}
