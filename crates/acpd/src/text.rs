//! Text on its way to a terminal or into a URL.

use clap::builder::styling::{AnsiColor, Style};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// Control characters, and those that reorder a line, which could make one command look like another.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with its newlines and tabs, and with anything else that a terminal would act on spelt out.
pub fn safe(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => safe.push(c),
            c if is_active(c) => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe
}

/// The same on one line.
pub fn safe_line(text: &str) -> String {
    safe(text).replace(['\n', '\t'], " ")
}

/// JSON escapes only the first 32 control characters by itself.
pub fn safe_json(json: &impl Display) -> String {
    json.to_string().chars().fold(String::new(), |mut safe, c| {
        match c {
            ' '..='~' | '\n' | '\t' => safe.push(c),
            c if is_active(c) => _ = write!(safe, "\\u{:04x}", u32::from(c)),
            c => safe.push(c),
        }
        safe
    })
}

/// A string field; empty if it is absent.
pub fn str_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array field; empty if it is absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A line on stderr. Nobody reading it is no reason to stop.
pub fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", safe(&line.to_string())).as_bytes());
}

/// A line on stdout, which the caller has made safe.
pub fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// A table on stdout, whose cells the caller has made safe.
pub fn print_columns<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> io::Result<()> {
    print_rows(&Vec::from_iter([heading.map(String::from)].into_iter().chain(rows)), &mut [0; N])
}

/// A part of a table. Its columns are at least as wide as `widths`, which it widens for the next part.
pub fn print_rows<const N: usize>(rows: &[[String; N]], widths: &mut [usize; N]) -> io::Result<()> {
    lined_up(rows, widths).into_iter().try_for_each(print)
}

/// A line for each row.
pub fn lined_up<const N: usize>(rows: &[[String; N]], widths: &mut [usize; N]) -> Vec<String> {
    *widths = std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).fold(widths[at], usize::max));
    let lines = rows.iter().map(|row| {
        let padded = row.iter().zip(*widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        String::from_iter(padded).trim_end().to_owned()
    });
    lines.collect()
}

/// Colours text, if its stream is a terminal and `NO_COLOR` allows.
#[derive(Clone, Copy)]
pub struct Paint(bool);

impl Paint {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let is = |name, wanted: fn(&str) -> bool| std::env::var(name).is_ok_and(|value| wanted(&value));
        Paint(stream.is_terminal() && !is("NO_COLOR", |value| !value.is_empty()) && !is("TERM", |term| term == "dumb"))
    }

    pub fn is_on(self) -> bool {
        self.0
    }

    pub fn with(self, style: Style, text: impl Display) -> String {
        if self.0 { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}

/// Cuts text to `columns` of a terminal, and marks the cut.
pub fn clip(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// How long ago a time in milliseconds since 1970 was, in its largest unit.
pub fn age(then_ms: i64) -> String {
    match (jiff::Timestamp::now().as_millisecond() - then_ms) / 60_000 {
        ..1 => "now".into(),
        minutes @ 1..60 => format!("{minutes}m"),
        minutes @ 60..1440 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}

/// A time in milliseconds since 1970, in UTC and to the second.
pub fn time(ms: &Value) -> Option<String> {
    Some(format!("{:.0}", jiff::Timestamp::from_millisecond(ms.as_i64()?).ok()?))
}

/// As one segment of a URL's path, or one value of its query.
pub fn encoded(text: &str) -> impl Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_acts_on_is_left() {
        let hostile = "a\u{1b}[2J\u{9b}\u{7}\r\u{7f}\u{202e}é\r\n\tb";
        assert_eq!(safe(hostile), "a\\u{1b}[2J\\u{9b}\\u{7}\\r\\u{7f}\\u{202e}é\n\tb");
        let json = safe_json(&Value::from(hostile));
        assert!(!json.contains(is_active));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), hostile);
    }

    #[test]
    fn clipping_counts_columns() {
        assert_eq!([clip("日本語です", 7), clip("abcdefg", 7)], ["日本語…", "abcdefg"]);
    }
}
