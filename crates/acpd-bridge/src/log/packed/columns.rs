//! Sorts the parts of lines into columns, and joins them again to the same bytes, whatever those were.
//!
//! A model's chunk is a few bytes of text in two lines of bookkeeping. Here the texts lie side by side, as prose, a number
//! becomes its difference from the last, and a sum that can be worked out again is left out.

use crate::log::event::EVENT_PREFIX;
use crate::log::sum::{self, BARE_END, OPEN_END, SEAL_BYTES};
use crate::log::writer::COMMIT_PREFIX;
use acpd_wire::LineBuffer;
use memchr::{memchr, memmem};

const TIME_KEY: &str = r#","at":"#;
const READ_KEY: &str = r#","read":"#;
const TEXT_KEY: &str = r#""text":""#;
/// A longer event is left in one piece, where a repeat of it is found more easily.
const CHUNK_BYTES: usize = 1024;

// A line's code is its form plus its ending.
/// It is kept as it is.
const OTHER: u8 = 0;
/// It is a commit of the last event.
const COMMIT: u8 = 1;
/// It is an event with no text.
const EVENT: u8 = 2;
/// It is an event with a text.
const CHUNK: u8 = 3;
/// It differs from the last chunk only in its id, its time and its text.
const NEXT_CHUNK: u8 = 4;
const FORM: u8 = 7;
/// It has a line break or none, as the last line of a block may.
const UNKNOWN: u8 = 0;
const BARE: u8 = 8;
const OPEN: u8 = 16;
const SEALED: u8 = 24;

#[derive(Default)]
pub struct Columns<T> {
    codes: T,
    ids: T,
    times: T,
    reads: T,
    lengths: T,
    texts: T,
    rest: T,
}

/// What both directions remember of the lines so far.
#[derive(Default)]
struct Last<'a> {
    id: u64,
    time: u64,
    read: u64,
    /// The bytes of text since the last commit. The agent's output has grown by that and a steady amount.
    text: u64,
    /// What lay before and after the last chunk's text.
    around: (&'a [u8], &'a [u8]),
    run_start: usize,
}

/// The lengths of the columns, and then each column.
pub fn split(lines: &[u8]) -> [Vec<u8>; 8] {
    let (mut columns, mut last, mut start) = (Columns::<Vec<u8>>::default(), Last::default(), 0);
    let text_key = memmem::Finder::new(TEXT_KEY);
    for line in LineBuffer::split(lines) {
        start += line.len();
        let (ending, end_bytes) = match () {
            _ if sum::has_seal(line) && sum::check(&lines[last.run_start..start]) == sum::Check::Sound => {
                (SEALED, SEAL_BYTES)
            }
            _ if line.ends_with(OPEN_END.as_bytes()) => (OPEN, OPEN_END.len()),
            _ if line.ends_with(BARE_END.as_bytes()) => (BARE, BARE_END.len()),
            _ => (UNKNOWN, 0),
        };
        let form = columns.take(&line[..line.len() - end_bytes], ending, &mut last, &text_key);
        columns.codes.push(form | ending);
        if ending != OPEN {
            last.run_start = start;
        }
    }
    let Columns { codes, ids, times, reads, lengths, texts, rest } = columns;
    let mut sizes = Vec::new();
    [&codes, &ids, &times, &reads, &lengths, &texts].iter().for_each(|column| put(&mut sizes, column.len() as u64));
    [sizes, codes, ids, times, reads, lengths, texts, rest]
}

impl Columns<Vec<u8>> {
    /// Adds a line without its ending, and gives its form.
    fn take<'a>(&mut self, line: &'a [u8], ending: u8, last: &mut Last<'a>, text_key: &memmem::Finder) -> u8 {
        let numbers = |first: &str, second: &str| {
            let (one, rest) = number_after(line, first).filter(|_| ending != UNKNOWN)?;
            number_after(rest, second).map(|(other, rest)| (one, other, rest))
        };
        if let Some((_, read, [])) = numbers(COMMIT_PREFIX, READ_KEY).filter(|(id, ..)| *id == last.id) {
            let expected = last.read.wrapping_add(std::mem::take(&mut last.text));
            put(&mut self.reads, read.wrapping_sub(expected));
            last.read = read;
            return COMMIT;
        }
        let Some((id, time, rest)) = numbers(EVENT_PREFIX, TIME_KEY) else {
            self.put_rest(line.strip_suffix(b"\n").unwrap_or(line), !line.ends_with(b"\n") && ending == UNKNOWN);
            return OTHER;
        };
        put(&mut self.ids, id.wrapping_sub(last.id));
        put(&mut self.times, time.wrapping_sub(last.time));
        (last.id, last.time) = (id, time);
        let Some((before, text, after)) = around_text(rest, text_key) else {
            self.put_rest(rest, false);
            return EVENT;
        };
        put(&mut self.lengths, text.len() as u64);
        self.texts.extend_from_slice(text);
        last.text += text.len() as u64;
        if std::mem::replace(&mut last.around, (before, after)) == (before, after) {
            return NEXT_CHUNK;
        }
        self.put_rest(before, false);
        self.put_rest(after, false);
        CHUNK
    }

    fn put_rest(&mut self, part: &[u8], is_cut: bool) {
        self.rest.extend_from_slice(part);
        self.rest.extend((!is_cut).then_some(b'\n'));
    }
}

/// The number that follows `prefix`, if it is written as it would be again, and what follows that.
fn number_after<'a>(bytes: &'a [u8], prefix: &str) -> Option<(u64, &'a [u8])> {
    let rest = bytes.strip_prefix(prefix.as_bytes())?;
    let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let number = str::from_utf8(digits).ok().filter(|digits| *digits == "0" || !digits.starts_with('0'))?;
    Some((number.parse().ok()?, rest))
}

fn around_text<'a>(event: &'a [u8], text_key: &memmem::Finder) -> Option<(&'a [u8], &'a [u8], &'a [u8])> {
    let (before, rest) =
        event.split_at(text_key.find(Some(event).filter(|it| it.len() < CHUNK_BYTES)?)? + TEXT_KEY.len());
    let (text, after) = rest.split_at(string_length(rest)?);
    Some((before, text, after))
}

/// How far it is to the quote that ends the JSON string in which `rest` begins.
pub fn string_length(rest: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', rest.get(at..)?)?;
        match rest[at] {
            b'"' => return Some(at),
            _ => at += 2,
        }
    }
}

/// Writes seven bits to a byte, so that a small number takes one.
fn put(column: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        column.push(number as u8 | 0x80);
        number >>= 7;
    }
    column.push(number as u8);
}

fn number(column: &mut &[u8]) -> Option<u64> {
    let length = column.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(column.split_off(..length)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn counted<'a>(column: &mut &'a [u8], length: u64) -> Option<&'a [u8]> {
    column.split_off(..usize::try_from(length).ok()?)
}

/// The next part, and whether a line break ended it.
fn part<'a>(column: &mut &'a [u8]) -> (&'a [u8], bool) {
    let (part, rest) = column.split_at(memchr(b'\n', column).unwrap_or(column.len()));
    *column = rest.get(1..).unwrap_or_default();
    (part, !rest.is_empty())
}

/// Gives the lines, or `None` unless they come to `length` bytes.
pub fn join(mut bytes: &[u8], length: usize) -> Option<Vec<u8>> {
    let sizes = [(); 6].map(|()| number(&mut bytes));
    let [codes, ids, times, reads, lengths, texts] = sizes.map(|size| counted(&mut bytes, size?));
    let mut columns = Columns {
        codes: codes?,
        ids: ids?,
        times: times?,
        reads: reads?,
        lengths: lengths?,
        texts: texts?,
        rest: bytes,
    };
    let (mut lines, mut last) = (Vec::with_capacity(length), Last::default());
    for code in columns.codes {
        let has_break = columns.give(code & FORM, &mut last, &mut lines)?;
        match code & !FORM {
            SEALED => lines.extend(sum::seal(crc32fast::hash(&lines[last.run_start..]))),
            OPEN => lines.extend_from_slice(OPEN_END.as_bytes()),
            BARE => lines.extend_from_slice(BARE_END.as_bytes()),
            _ => lines.extend(has_break.then_some(b'\n')),
        }
        if code & !FORM != OPEN {
            last.run_start = lines.len();
        }
        if lines.len() > length {
            return None;
        }
    }
    (lines.len() == length).then_some(lines)
}

impl<'a> Columns<&'a [u8]> {
    /// Adds a line without its ending, and says whether it had a line break.
    fn give(&mut self, form: u8, last: &mut Last<'a>, lines: &mut Vec<u8>) -> Option<bool> {
        let (mut one, mut other) = (itoa::Buffer::new(), itoa::Buffer::new());
        let mut add = |parts: &[&[u8]]| parts.iter().for_each(|part| lines.extend_from_slice(part));
        if form == OTHER {
            let (line, has_break) = part(&mut self.rest);
            add(&[line]);
            return Some(has_break);
        }
        if form == COMMIT {
            last.read = last.read.wrapping_add(std::mem::take(&mut last.text)).wrapping_add(number(&mut self.reads)?);
            add(&[COMMIT_PREFIX, one.format(last.id), READ_KEY, other.format(last.read)].map(str::as_bytes));
            return Some(true);
        }
        last.id = last.id.wrapping_add(number(&mut self.ids)?);
        last.time = last.time.wrapping_add(number(&mut self.times)?);
        add(&[EVENT_PREFIX, one.format(last.id), TIME_KEY, other.format(last.time)].map(str::as_bytes));
        if form == EVENT {
            add(&[part(&mut self.rest).0]);
            return Some(true);
        }
        if form == CHUNK {
            last.around = (part(&mut self.rest).0, part(&mut self.rest).0);
        }
        let text = counted(&mut self.texts, number(&mut self.lengths)?)?;
        last.text += text.len() as u64;
        add(&[last.around.0, text, last.around.1]);
        Some(true)
    }
}
